"""Ordered grades, under proportional odds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from pmshrink._base.arrays import Floats
from pmshrink.families.checks.proportional_odds import proportional_odds
from pmshrink.families.levels import Levels
from pmshrink.families.observations import Observations
from pmshrink.families.outcome_types import Grades
from pmshrink.families.parameters import InterceptRule, Named, Parameter, entry_at

CUTPOINTS = "cutpoints"
#: The distance from the first cutpoint to the last is exponential with this mean, and the gaps take
#: uniform shares of it. Independent gaps would all but fix the span of many grades, and with it
#: the scale of the slopes.
CUTPOINT_SPAN = 10.0
_LARGEST_LOG_ODDS = 300.0  # a product of two odds must not overflow


def _add_cutpoints(name: str, data: Named) -> Any:
    """Add the cutpoints' prior. They average 0, as samplers keep their level in the intercept."""
    import pymc as pm
    import pytensor.tensor as pt
    from pymc.logprob.transforms import LogTransform

    class JointLog(LogTransform):
        """A log transform for a joint density. PyMC's own is for independent entries."""

        def log_jac_det(self, value: Any, *inputs: Any) -> Any:
            return value.sum(axis=-1)

    def logp(gaps: Any, mean_gaps: Any) -> Any:
        span, count = gaps.sum(axis=-1), pt.cast(gaps.shape[-1], "float64")
        of_shares = pt.gammaln(count) - (count - 1) * pt.log(span)
        of_span = pm.logp(pm.Exponential.dist(scale=mean_gaps.sum(axis=-1)), span)
        return pt.switch(count > 0, of_span + of_shares, 0)  # one graph serves two grades too

    def random(mean_gaps: Floats, rng: np.random.Generator, size: Any) -> Floats:
        shares = rng.dirichlet(np.ones(mean_gaps.shape[-1]), size)
        mean_span = mean_gaps.sum(axis=-1, keepdims=True)
        return shares * rng.exponential(mean_span, shares[..., :1].shape)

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


class _InCutpoints(InterceptRule):
    """Results have no intercept, and hold the overall level in the cutpoints."""

    def reported(self, intercept: Any, named: Named) -> tuple[Any, Named]:
        return 0 * intercept, {CUTPOINTS: named[CUTPOINTS] - intercept}

    def anchored(self, named: Named) -> tuple[Any, Named]:
        level = -named[CUTPOINTS].mean(axis=-1)
        return level, {CUTPOINTS: named[CUTPOINTS] + level[..., None]}


@dataclass(frozen=True)
class Ordinal(Levels):
    """`P(y <= k) = expit(cutpoints[k] - eta)`, so a higher `eta` means a higher grade."""

    name = "ordinal"
    link_name = "cumulative_logit"
    parameters = (
        Parameter(
            CUTPOINTS,
            _add_cutpoints,
            lambda at: np.log(np.diff(at)),
            is_vector=True,
            is_increasing=True,
        ),
    )
    link_label = "score"
    has_intercept = False
    intercept_rule = _InCutpoints()
    checks = (proportional_odds,)
    is_ordered = True
    projection = "grades"
    augmentation = "grades"

    @property
    def outcome_type(self) -> Grades:
        return Grades(self.labels, self.shares)

    @property
    def cutpoint_names(self) -> list[str]:
        """The cutpoints' names, each made of the two grades that it parts."""
        return [f"{low}|{high}" for low, high in zip(self.labels, self.labels[1:], strict=False)]

    # The likelihood

    def mean(self, eta: Floats) -> Floats:
        """Give the chance of a grade above a cutpoint at 0."""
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

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        eta, ends, grade = eta.squeeze(-1), _with_ends(named), obs.codes
        above, below = eta - entry_at(ends, grade), entry_at(ends, grade + 1) - eta
        widths = entry_at(np.log(-np.expm1(-np.diff(ends))), grade)
        near = (1 + np.exp(-np.abs(above))) * (1 + np.exp(-np.abs(below)))
        return widths + np.minimum(above, 0) + np.minimum(below, 0) - np.log(near)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        eta, ends, grade = eta.squeeze(-1), _with_ends(named), obs.codes
        low, high = entry_at(ends, grade) - eta, eta - entry_at(ends, grade + 1)
        curvature = expit(low) * expit(-low) + expit(high) * expit(-high)
        return (expit(low) - expit(high))[..., None], curvature[..., None]

    def information(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        chances = self.prediction(eta, named)
        return (1 - np.einsum("...k,...k,...k->...", chances, chances, chances)) / 3

    def noise_statistic(self, obs: Observations) -> float:
        return float(1 - np.sum((self.counts(obs) / obs.weights.sum()) ** 3)) / 3

    # The likelihood in PyMC

    def graph_data(self, obs: Observations) -> dict[str, tuple[Floats, str | None]]:
        gaps = len(self.labels) - 2
        return {"mean_gap": (np.full(gaps, CUTPOINT_SPAN) / gaps, "gap")}

    def log_chances(self, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        grades = pt.arange(len(self.labels), dtype="int64")
        return _log_chance(grades, eta[:, None], named[CUTPOINTS])

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        return _log_chance(obs.y.astype("int64"), eta, named[CUTPOINTS])

    # First estimates from the training rows

    def guessed(self, scale: float) -> dict[str, Any]:
        return {CUTPOINTS: self._null_cutpoints - self._null_cutpoints.mean()}

    def null_intercept(self, obs: Observations) -> float:
        return float(-self._null_cutpoints.mean() - np.average(obs.offset, weights=obs.weights))

    @property
    def _null_cutpoints(self) -> Floats:
        return logit(np.cumsum(self.shares)[:-1])


def _odds(log_odds: Floats) -> Floats:
    return np.exp(np.clip(log_odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))


def _with_ends(named: Named) -> Floats:
    """Put the cutpoints between two infinite ones, so that each grade has one on either side."""
    ends = np.full((*named[CUTPOINTS].shape[:-1], 1), np.inf)
    return np.concatenate([-ends, named[CUTPOINTS], ends], axis=-1)


def _log_chance(grade: Any, eta: Any, cutpoints: Any) -> Any:
    """Give a grade's log chance on tensors. Infinite ends would make the gradient NaN."""
    import pytensor.tensor as pt

    zero = pt.zeros(1)
    ends = pt.concatenate([zero, cutpoints, zero])
    widths = pt.concatenate([zero, pt.log1mexp(cutpoints[:-1] - cutpoints[1:]), zero])
    above = pt.gt(grade, 0) * pt.softplus(ends[grade] - eta)
    below = pt.lt(grade, cutpoints.shape[0]) * pt.softplus(eta - ends[grade + 1])
    return widths[grade] - above - below
