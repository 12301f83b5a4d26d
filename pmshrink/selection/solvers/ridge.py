"""A ridge that holds a projection's effects near given ones."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats, times_matrix
from pmshrink.selection.space import Basis, TermSpace


class Ridge(NamedTuple):
    """A ridge adds to a target's KL its strength times half the squared distance from its centres.

    The distance is between effects on the terms' axes, and forced terms are free. A submodel's
    centres are 0. Those of the search for new rows are the reference's mean effects.
    """

    strengths: Floats
    #: Targets x axes x predictors.
    centres: Floats
    #: Basis vectors x axes: each vector's effects. A search finds these as it builds its basis.
    loadings: Floats | None = None

    @classmethod
    def towards_zero(cls, space: TermSpace, basis: Basis, precision: float, targets: int) -> Self:
        """Make the ridge of a normal prior with this `precision`, for fits to one basis."""
        axes = space.design.columns_of(basis.terms[len(space.root.terms) :])
        slopes = np.zeros((len(basis), space.starts[-1], 1))
        slopes[:, basis.columns] = space.in_user_units(basis, np.eye(len(basis))[..., None])[:, 1:]
        return cls(
            np.full(targets, precision / space.dataset.obs.mass.sum()),
            np.zeros((targets, len(axes), space.family.predictors)),
            np.ascontiguousarray(space.axes.effects(slopes)[:, axes, 0]),
        )

    def for_kernel(self, unit: float) -> Callable[[], _proj.Penalty]:
        """Prepare the kernel's penalty, which measures the linear predictor in `unit`."""
        centres = np.ascontiguousarray(self.centres.mT if unit == 1 else self.centres.mT / unit)
        return partial(_proj.Ridge, self.strengths * unit**2, centres, self.loadings)

    def at_zero(self) -> Floats:
        """Compute each target's penalty where it has no effects. The kernel leaves this out."""
        return self.strengths * np.einsum("tak,tak->t", self.centres, self.centres) / 2

    def at(self, coefficients: Floats) -> Floats:
        """Compute each target's penalty at its coefficients of the basis."""
        gaps = times_matrix(coefficients, self.loadings) - self.centres
        return self.strengths * np.square(gaps).sum(axis=(1, 2)) / 2
