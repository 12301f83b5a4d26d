"""The ridge that keeps a submodel of wide classes from chasing its training rows.

With more columns than rows, a draw gives most rows a probability near 0 or 1. Many sets of slopes
then match it about equally well, and the exact projection takes a huge one that fails on new rows.
"""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.selection.space import Basis, TermSpace

#: The projections whose targets are probabilities.
_OF_PROBABILITIES = "logistic", "grades", "classes"
#: Where no panel comes near the reference, `select` tries these ridges in turn.
STRONGER_RIDGES = (3.0, 30.0, 300.0)


def settled_ridge(asked: float | None, space: TermSpace, for_new_rows: bool) -> float:
    """Give the ridge that was asked for, or else the automatic one: 0, or at most 1/2.

    The automatic one is weaker for near copies of columns, as in spectra, which need large slopes.
    """
    if asked is None and for_new_rows and space.family.projection in _OF_PROBABILITIES:
        return min(space.penalty_strength, 1) / 2
    return asked or 0.0


def ridge_on(space: TermSpace, basis: Basis, ridge: float) -> Floats:
    """Express a ridge as the precision of a basis's coefficients, per observation.

    The ridge is on the effects along the terms' axes, and forced terms are free.
    """
    axes = space.design.columns_of(basis.terms[len(space.root.terms) :])
    slopes = basis.transform[:, 1:] / space.scaling.sd[basis.columns]
    effects = slopes @ space.axes.loadings(basis.columns, axes)
    return ridge / space.dataset.obs.mass.sum() * np.inner(effects, effects)
