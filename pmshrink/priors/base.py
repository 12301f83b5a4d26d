"""The interface that every prior on the penalized coefficients provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink._base.options import positive, suggestion
from pmshrink.data.lazy_columns import Matrix
from pmshrink.families import Family, Observations
from pmshrink.priors.mixture import ScaleMixture
from pmshrink.priors.site import Site

#: The default share of the data's information that `Site.scaled` is told of.
BLENDED = 0.1


@dataclass(frozen=True)
class Prior(ABC):
    """A prior on the penalized coefficients."""

    #: Whether the prior bounds coefficients that the data leave unbounded.
    is_proper: ClassVar[bool] = True
    #: Whether one coefficient's scale can grow far beyond the others'.
    has_local_scales: ClassVar[bool] = False
    #: Whether `add_to` follows a site's `sharing`, which gives blocks and curves their own scales.
    takes_blocks: ClassVar[bool] = False

    def build(self, name: str, *, dims: str | Sequence[str], n: float, noise_scale: Any = 1) -> Any:
        """Add coefficients with this prior to the enclosing PyMC model.

        Parameters
        ----------
        name : str
            The coefficients' name. The prior's other variables start with it: ``beta_tau``.
        dims : str or sequence of str
            The coefficients' dimensions, which the model must already have.
        n : float
            The number of observations.
        noise_scale : float or tensor
            One observation's SD on the link scale: ``sigma`` for a Gaussian outcome, about 2
            for a balanced binary one.

        Returns
        -------
        TensorVariable
            The coefficients. The default scales suit columns of unit SD.
        """
        import pymc as pm

        model = pm.modelcontext(None)
        dims = (dims,) if isinstance(dims, str) else tuple(dims or ())
        if not dims:
            raise ValueError("dims must name the coefficients' dimension.")
        for dim in dims:
            if dim not in model.dim_lengths:
                raise ValueError(
                    f"dims names {dim!r}, which is not among the model's coords."
                    + suggestion(dim, model.dim_lengths)
                )
        p = math.prod(int(model.dim_lengths[dim].eval(mode="FAST_COMPILE")) for dim in dims)
        self.check_count(p)
        if isinstance(noise_scale, Real):
            noise_scale = positive("noise_scale", noise_scale)
        constants = {
            key: np.float64(value) for key, value in self.constants(p, positive("n", n)).items()
        }
        information = BLENDED * n / noise_scale**2
        return self.add_to(Site(name, dims, constants, noise_scale, information))[0]

    @abstractmethod
    def add_to(self, site: Site) -> tuple[Any, Any]:
        """Add the prior's variables to a PyMC model. Return the coefficients and their scale.

        This may read only `structure` from the prior, and must take every number from
        `site.constants`: one compiled model serves all priors of the same structure. Samplers
        start and move best if the coefficients come from `site.scaled`.
        """

    @abstractmethod
    def constants(self, p: int, n: float) -> dict[str, float]:
        """Give the numbers that `add_to` reads, for `p` coefficients and `n` observations."""

    @property
    def structure(self) -> Hashable:
        """A key that is equal for priors whose PyMC variables differ only in their constants."""
        return type(self)

    def for_family(self, family: Family) -> Self:
        """Settle any setting that depends on the kind of outcome."""
        return self

    def for_block(self, count: int, is_of_curves: bool = False) -> Self:
        """Adapt any setting that is meant for all the columns to a block of `count`."""
        return self

    def scale_mixture(self, p: int, n: float) -> ScaleMixture | None:
        """Describe the prior as a global-local mixture of normals, if it is one."""
        return None

    def variances(self, scale: Floats, coefficients: Floats, rng: np.random.Generator) -> Floats:
        """Draw each coefficient's prior variance `v_j`, given draws of what `add_to` returned."""
        return scale**2

    def widening_cost(self, effects: Floats, p: int, n: float, noise_scale: float) -> Floats:
        """Estimate in nats how unlikely the prior finds scales wide enough for these effects.

        The effects lie along the last axis. The cost is 0 if the prior has no scale that can grow.
        """
        return np.zeros(effects.shape[:-1])

    def noise_power(self, count: int) -> float:
        """Give `k`, where the prior density of `count` coefficients falls as `noise_scale^k`."""
        return 0.0

    def check_count(self, p: int) -> None:  # noqa: B027
        """Refuse a number of coefficients that the prior's settings rule out."""

    def check_constant(self, columns: Sequence[str]) -> None:  # noqa: B027
        """Refuse penalized columns that never vary, if the prior can't hold them at 0."""

    def check_proper(  # noqa: B027
        self, X: Matrix, penalized: Bools, obs: Observations, family: Family, columns: Sequence[str]
    ) -> None:
        """Refuse data that leave the posterior improper. `columns` names the penalized ones."""

    def _validate(self, check: Callable[[str, object], float], *names: str) -> None:
        """Check the named fields of a frozen prior, and store them as plain floats."""
        for name in names:
            object.__setattr__(self, name, check(name, getattr(self, name)))
