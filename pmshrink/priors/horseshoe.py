"""The horseshoe, and the regularized horseshoe of Piironen and Vehtari (2017)."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy.special import gammainc

from pmshrink._base.arrays import Floats
from pmshrink._base.options import positive
from pmshrink.families import Family
from pmshrink.priors.global_scale import GlobalScalePrior, half_t_cost
from pmshrink.priors.mixture import ScaleMixture
from pmshrink.priors.site import Site

_DEFAULT_CEILING = 3.5


@dataclass(frozen=True)
class Horseshoe(GlobalScalePrior):
    """A few large effects among many near zero, with no limit on the large ones.

    ``beta_j ~ Normal(0, tau * lambda_j)``, ``lambda_j ~ half-t(local_df, 1)`` and
    ``tau ~ half-t(global_df, tau0)``. Give at most one of ``expected_nonzero``,
    ``global_scale`` and ``tau``.

    Parameters
    ----------
    expected_nonzero : float, optional
        A guess ``p0`` at how many of the ``p`` penalized columns matter; by default
        ``min(5, p / 2)``. It sets ``tau0 = p0 / (p - p0) * s / sqrt(n)``, with ``s`` the noise
        scale.
    global_scale : float, optional
        ``tau0`` itself.
    global_df, local_df : float
        Degrees of freedom; 1 is the half-Cauchy.
    tau : float, optional
        Fixes ``tau``.
    """

    has_local_scales = True

    expected_nonzero: float | None = None
    global_scale: float | None = None
    global_df: float = 1.0
    local_df: float = 1.0

    def __post_init__(self) -> None:
        choices = ("tau", "global_scale", "expected_nonzero")
        given = [name for name in choices if getattr(self, name) is not None]
        self._validate(positive, *given, "global_df", "local_df")
        self._refuse_together(given)

    @property
    def follows_noise(self) -> bool:
        return self.tau is None and self.global_scale is None

    def check_count(self, p: int) -> None:
        if self.expected_nonzero is not None and self.expected_nonzero >= p:
            raise ValueError(
                f"expected_nonzero must be below the number of penalized columns that vary, "
                f"which is {p}, not {self.expected_nonzero:g}."
            )

    def for_block(self, count: int, is_of_curves: bool = False) -> Self:
        if self.expected_nonzero is None:
            return self
        guess = None if is_of_curves else min(self.expected_nonzero, max(count, 1) / 2)
        return replace(self, expected_nonzero=guess)

    def scale_mixture(self, p: int, n: float) -> ScaleMixture:
        nonzero = self.expected_nonzero or min(5, p / 2)
        # Columns can turn constant in a fold of cross-validation, leaving no more than the guess.
        zero = p - nonzero if nonzero < p else 0.5
        return ScaleMixture(
            "half_t",
            local_df=self.local_df,
            tau=self.tau,
            global_df=self.global_df,
            global_scale=self.global_scale or nonzero / zero / math.sqrt(n),
            follows_noise=self.follows_noise,
        )

    def widening_cost(self, effects: Floats, p: int, n: float, noise_scale: float) -> Floats:
        tau = self.tau or self.scale_mixture(p, n).global_scale
        if self.follows_noise:
            # Below a standard error, tau0 says how few the effects are, and not how small.
            tau = noise_scale * max(tau, 1 / math.sqrt(n))
        each = np.maximum(half_t_cost(effects / tau, self.local_df) - math.log(p), 0).sum(axis=-1)
        if self.tau is not None:
            return each
        return np.minimum(each, half_t_cost(effects.max(axis=-1) / tau, self.global_df))

    def noise_power(self, count: int) -> float:
        return min(self.global_df, count * self.local_df) if self.follows_noise else 0.0

    def add_to(self, site: Site) -> tuple[Any, Any]:
        scale = self._add_scale(site)
        return site.scaled(scale), scale

    def _add_scale(self, site: Site) -> Any:
        tau = self._add_tau(site)
        return site.half_t("lambda", site.common("local_df"), site.local_dims) * tau


@dataclass(frozen=True)
class RegularizedHorseshoe(Horseshoe):
    """A horseshoe whose large effects have a Student-t prior: the default.

    ``beta_j ~ Normal(0, sqrt(v_j))`` with ``1 / v_j = 1 / c^2 + 1 / (tau * lambda_j)^2`` and
    ``c^2 ~ slab_scale^2 * InverseGamma(slab_df / 2, slab_df / 2)``. The slab ``c`` keeps
    coefficients finite where the data don't, as with separated classes.

    Parameters
    ----------
    expected_nonzero, global_scale, global_df, local_df, tau
        As for :class:`Horseshoe`.
    slab_scale : float
        The scale of the effects that escape shrinkage.
    slab_df : float
        The degrees of freedom of their Student-t prior.
    ceiling : float, None or "auto"
        A soft limit on the linear predictor's prior SD, which is about
        ``sqrt(p * tau * slab_scale)``. With ``T`` the ``tau`` at which that SD is ``ceiling``,
        ``tau`` is ``T * asinh(half-t / T)``: the same below ``T``, with an exponential tail above.
        ``"auto"`` is 3.5 for binomial, ordinal, multinomial and survival outcomes if you change
        no other setting, and otherwise None.
    """

    slab_scale: float = 2.0
    slab_df: float = 4.0
    ceiling: float | Literal["auto"] | None = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate(positive, "slab_scale", "slab_df")
        if self.ceiling not in (None, "auto"):
            self._validate(positive, "ceiling")
            self._refuse_together([] if self.tau is None else ["tau", "ceiling"])

    @property
    def structure(self) -> Hashable:
        return super().structure, isinstance(self.ceiling, float)

    def for_family(self, family: Family) -> Self:
        # Once classes are separated, their likelihood does nothing to hold tau down.
        is_automatic = family.mean_range == (0, 1) and self == type(self)()
        return replace(self, ceiling=_DEFAULT_CEILING) if is_automatic else self

    def scale_mixture(self, p: int, n: float) -> ScaleMixture:
        mixture = super().scale_mixture(p, n)
        if isinstance(self.ceiling, float):
            mixture = replace(mixture, tau_ceiling=self.ceiling**2 / (p * self.slab_scale))
        return replace(mixture, slab_scale=self.slab_scale, slab_df=self.slab_df)

    def widening_cost(self, effects: Floats, p: int, n: float, noise_scale: float) -> Floats:
        shape = self.slab_df / 2
        chance = gammainc(shape, shape * (self.slab_scale / effects.max(axis=-1)) ** 2)
        slab = -np.log(np.maximum(chance, np.finfo(float).tiny))
        return super().widening_cost(effects, p, n, noise_scale) + slab

    def _add_scale(self, site: Site) -> Any:
        import pymc as pm

        unbounded = super()._add_scale(site)
        shape = site.common("slab_df") / 2
        variance = pm.InverseGamma(site.label("slab_raw"), shape, shape)
        slab = site.report("slab", pm.math.sqrt(variance) * site.common("slab_scale"))
        return unbounded / pm.math.sqrt(1 + (unbounded / slab) ** 2)
