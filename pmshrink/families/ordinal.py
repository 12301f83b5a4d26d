"""Ordered grades, under proportional odds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from pmshrink._base.arrays import Floats
from pmshrink.families.base import Check, Family, Terms
from pmshrink.families.levels import Levels
from pmshrink.families.multinomial import Multinomial
from pmshrink.families.observations import Observations
from pmshrink.families.parameters import Named, Parameter, entry_at
from pmshrink.families.proportional_odds import proportional_odds

CUTPOINTS = "cutpoints"
#: The distance from the first cutpoint to the last is exponential with this mean, and the gaps take
#: uniform shares of it. Independent gaps would all but fix the span of many grades, and with it
#: the scale of the slopes.
CUTPOINT_SPAN = 10.0
_LARGEST_LOG_ODDS = 300.0  # a product of two odds must not overflow


def _add_cutpoints(name: str, data: Named) -> Any:
    """They average 0, as samplers keep their level in the intercept."""
    import pymc as pm
    import pytensor.tensor as pt
    from pymc.logprob.transforms import LogTransform

    class JointLog(LogTransform):
        """PyMC's own is only for independent entries."""

        def log_jac_det(self, value: Any, *inputs: Any) -> Any:
            return value.sum(axis=-1)

    def logp(gaps: Any, mean_gaps: Any) -> Any:
        span, count = gaps.sum(axis=-1), pt.cast(gaps.shape[-1], "float64")
        of_shares = pt.gammaln(count) - (count - 1) * pt.log(span)
        of_span = pm.logp(pm.Exponential.dist(scale=mean_gaps.sum(axis=-1)), span)
        return pt.switch(count > 0, of_span + of_shares, 0)  # one graph serves two grades too

    def random(mean_gaps: Floats, rng: np.random.Generator, size: Any) -> Floats:
        shares = rng.dirichlet(np.ones(mean_gaps.shape[-1]), size)
        return shares * rng.exponential(
            mean_gaps.sum(axis=-1, keepdims=True), shares[..., :1].shape
        )

    if "gap" not in pm.modelcontext(None).dim_lengths:  # two grades
        return pt.zeros(1)
    gaps = pm.CustomDist(
        f"{name}_gaps",
        data["mean_gap"],
        logp=logp,
        random=random,
        support_point=lambda gaps, size, mean_gaps: mean_gaps,
        signature="(k)->(k)",
        default_transform=JointLog(),
        dims="gap",
    )
    cutpoints = pt.concatenate([pt.zeros(1), pt.cumsum(gaps)])
    return cutpoints - cutpoints.mean()


@dataclass(frozen=True)
class Ordinal(Levels):
    """`P(y <= k) = expit(cutpoints[k] - eta)`, so a higher `eta` means a higher grade."""

    name = "ordinal"
    parameters = (
        Parameter(CUTPOINTS, _add_cutpoints, lambda at: np.log(np.diff(at)), is_vector=True),
    )
    link_label = "score"
    has_intercept = False
    is_ordered = True
    projection = "grades"
    augmentation = "grades"

    @property
    def metrics(self) -> tuple[str, ...]:
        return "grade_c_index", "rps", "class_brier", "class_accuracy"

    @property
    def cutpoint_names(self) -> list[str]:
        """Each by the two grades that it parts."""
        return [f"{low}|{high}" for low, high in zip(self.labels, self.labels[1:], strict=False)]

    def check_draws(self, named: Named) -> None:
        if not (rising := (np.diff(named[CUTPOINTS]) > 0).all(axis=1)).all():
            raise ValueError(
                f"cutpoints must rise within each draw, but draw {rising.argmin()} has "
                f"{np.round(named[CUTPOINTS][rising.argmin()], 4).tolist()}."
            )

    # The likelihood

    def mean(self, eta: Floats) -> Floats:
        """The chance of a grade above a cutpoint at 0."""
        return expit(eta)

    def link(self, mu: Floats) -> Floats:
        return logit(mu)

    def shift(self, named: Named) -> Floats:
        return -named[CUTPOINTS].mean(axis=-1)

    def prediction(self, eta: Floats, named: Named) -> Floats:
        eta, cutpoints = eta.squeeze(-1), np.moveaxis(named[CUTPOINTS], -1, 0)
        # One exponential serves all cutpoints, unless they lie too far apart for that.
        level = cutpoints.mean(axis=0)
        are_close = np.abs(cutpoints - level).max(initial=0) < _LARGEST_LOG_ODDS / 2
        shared = _odds(eta - level)
        chances = np.empty((len(cutpoints) + 1, *shared.shape))
        chances[0] = 1
        # As a product, a small chance keeps its digits.
        for k, cutpoint in enumerate(cutpoints):
            odds = shared * np.exp(level - cutpoint) if are_close else _odds(eta - cutpoint)
            below = np.divide(1, total := np.asarray(odds + 1), out=total)
            np.multiply(odds, below, out=chances[k + 1, ...])
            chances[k] *= below
            if k:
                chances[k] *= -np.expm1(cutpoints[k - 1] - cutpoint)
        return np.moveaxis(chances, 0, -1)

    def risk(self, mean: Floats) -> Floats:
        """The mean grade, from 0 to 1."""
        return np.einsum("...k,k->...", mean, np.linspace(0, 1, len(self.labels)))

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        eta, ends, grade = eta.squeeze(-1), _with_ends(named), self.strata(obs)
        above, below = eta - entry_at(ends, grade), entry_at(ends, grade + 1) - eta
        widths = entry_at(np.log(-np.expm1(-np.diff(ends))), grade)
        near = (1 + np.exp(-np.abs(above))) * (1 + np.exp(-np.abs(below)))
        return widths + np.minimum(above, 0) + np.minimum(below, 0) - np.log(near)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        eta, ends, grade = eta.squeeze(-1), _with_ends(named), self.strata(obs)
        low, high = entry_at(ends, grade) - eta, eta - entry_at(ends, grade + 1)
        curvature = expit(low) * expit(-low) + expit(high) * expit(-high)
        return (expit(low) - expit(high))[..., None], curvature[..., None]

    def information(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        chances = self.prediction(eta, named)
        return (1 - np.einsum("...k,...k,...k->...", chances, chances, chances)) / 3

    def noise_statistic(self, obs: Observations) -> float:
        return float(1 - np.sum((self.counts(obs) / obs.weights.sum()) ** 3)) / 3

    def open_rows(self, X: Floats, obs: Observations) -> tuple[Floats, Floats]:
        """A row for each row and cutpoint beside it. The intercept serves as the first cutpoint.

        Only grades with rows count, as those rows are what keeps the cutpoints in order.
        """
        grades, own = np.unique(obs.y, return_inverse=True)
        above, below = np.flatnonzero(own > 0), np.flatnonzero(own < len(grades) - 1)
        rows, cutpoints = np.append(above, below), np.append(own[above] - 1, own[below])
        is_at = cutpoints[:, None] == np.arange(1, len(grades) - 1)
        return np.hstack([X[rows], is_at]), np.repeat([1.0, -1.0], [len(above), len(below)])

    def check(self, obs: Observations, eta: Floats, named: Named, terms: Terms) -> Check | None:
        return proportional_odds(obs, eta.squeeze(-1), named[CUTPOINTS][0], terms)

    # For samplers

    def graph_data(self, obs: Observations) -> dict[str, tuple[Floats, str | None]]:
        gaps = len(self.labels) - 2
        return {"mean_gap": (np.full(gaps, CUTPOINT_SPAN) / gaps, "gap")}

    def log_chances(self, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        grades = pt.arange(len(self.labels), dtype="int64")
        return _log_chance(grades, eta[:, None], named[CUTPOINTS])

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        return _log_chance(obs.y.astype("int64"), eta, named[CUTPOINTS])

    def guessed(self, scale: float) -> dict[str, Any]:
        return {CUTPOINTS: self._null_cutpoints - self._null_cutpoints.mean()}

    def null_intercept(self, obs: Observations) -> float:
        return float(-self._null_cutpoints.mean() - np.average(obs.offset, weights=obs.weights))

    def reported(self, intercept: Any, named: Named) -> tuple[Any, Named]:
        return 0 * intercept, {CUTPOINTS: named[CUTPOINTS] - intercept}

    def anchored(self, named: Named) -> tuple[Any, Named]:
        level = self.shift(named)
        return level, {CUTPOINTS: named[CUTPOINTS] + level[..., None]}

    # For selection and validation

    @property
    def of_predictions(self) -> Family:
        return Multinomial(self.labels, self.shares)

    def pooled(self, shares: Floats, named: Named, spread: Callable[[], Floats]) -> Named:
        return {CUTPOINTS: shares @ named[CUTPOINTS]}

    @property
    def _null_cutpoints(self) -> Floats:
        return logit(np.cumsum(self.shares)[:-1])


def _odds(log_odds: Floats) -> Floats:
    return np.exp(np.clip(log_odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))


def _with_ends(named: Named) -> Floats:
    """The cutpoints between two infinite ones, so that each grade has one on either side."""
    ends = np.full((*named[CUTPOINTS].shape[:-1], 1), np.inf)
    return np.concatenate([-ends, named[CUTPOINTS], ends], axis=-1)


def _log_chance(grade: Any, eta: Any, cutpoints: Any) -> Any:
    """On tensors. An infinite cutpoint would make the gradient NaN, so the ends are masked."""
    import pytensor.tensor as pt

    zero = pt.zeros(1)
    ends = pt.concatenate([zero, cutpoints, zero])
    widths = pt.concatenate([zero, pt.log1mexp(cutpoints[:-1] - cutpoints[1:]), zero])
    above = pt.gt(grade, 0) * pt.softplus(ends[grade] - eta)
    below = pt.lt(grade, cutpoints.shape[0]) * pt.softplus(eta - ends[grade + 1])
    return widths[grade] - above - below
