"""Times to an event, some of them censored: proportional hazards over a stepwise baseline."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from pmshrink._base.arrays import Floats, Ints, weighted_quantile
from pmshrink.families.base import Family
from pmshrink.families.checks.proportional_hazards import proportional_hazards
from pmshrink.families.cuts import cuts_for
from pmshrink.families.follow_up import FollowUp
from pmshrink.families.observations import Observations
from pmshrink.families.outcome_types import Times
from pmshrink.families.parameters import InterceptRule, Named, Parameter, entry_at
from pmshrink.families.ties import DOUBLE, tied_to

BASELINE = "log_baseline_hazard"
#: Neighbouring intervals' log hazards differ by a Student-t of these degrees of freedom and scale.
#: A wider one fits noise. A tighter one moves slopes away from Cox's, and with heavier tails the
#: sampler sticks on one side of a jump.
STEP_DF, STEP_SCALE = 3.0, 1.0
_CURVE_STEPS = 40
# Past the last follow-up, the hazard is its average over at least this share of the study. The
# last interval alone may be the moment of a final visit.
_LATE = 0.25
_LARGEST_LOG_HAZARD = 300.0  # beyond it, a cumulative hazard's square overflows


def _add_baseline(name: str, data: Named) -> Any:
    """Add the log baseline's prior. It averages 0, as samplers keep its level in the intercept."""
    import pymc as pm
    import pytensor.tensor as pt

    steps = pm.StudentT(f"{name}_steps", nu=STEP_DF, sigma=data["step_scale"], dims="cut")
    walk = pt.concatenate([pt.zeros(1), pt.cumsum(steps)])
    return walk - walk.mean()


class _InBaseline(InterceptRule):
    """Results have no intercept, and the baseline hazard is that of the average row."""

    def while_centred(self, intercept: Any, named: Named) -> tuple[Any, Named]:
        return 0 * intercept, {BASELINE: named[BASELINE] + intercept}


@dataclass(frozen=True)
class Survival(Family):
    """The hazard is `exp(eta + log_baseline_hazard[j])` in the j-th interval of time.

    `obs.y` is 1 for an event, and 0 for a censored time. An interval includes its end. The mean
    outcome is the risk of the event by `horizon`.
    """

    name = "survival"
    link_name = "log_hazard"
    parameters = (Parameter(BASELINE, _add_baseline, np.diff, is_vector=True),)
    ratio_label = "hazard ratio"
    link_label = "log relative hazard"
    mean_labels = "risk", "risk"
    checks = (proportional_hazards,)
    has_intercept = False
    intercept_rule = _InBaseline()
    mean_range = 0.0, 1.0
    largest_eta = 30.0
    projection = "hazards"
    augmentation = "hazards"
    calibration = "risks"

    #: Where one interval ends and the next begins.
    cuts: tuple[float, ...] = ()
    last_follow_up: float = np.inf
    median_event_time: float = 1.0
    #: What a time of 0 counts as. An event without time at risk would have an unbounded likelihood.
    instant: float = 0.0
    #: The times that many events share, and when each one's events are taken to have come.
    tied_times: tuple[float, ...] = ()
    untied_times: tuple[float, ...] = ()
    #: Whether the cuts are those of the user's own model, so that no fold may move them.
    keeps_cuts: bool = False
    #: The horizon, where the user has asked for one.
    time: float | None = None

    @property
    def outcome_type(self) -> Times:
        return Times(self.last_follow_up, self.time)

    @property
    def horizon(self) -> float:
        return self.median_event_time if self.time is None else self.time

    @property
    def ends(self) -> Floats:
        """The ends of the intervals, from 0 to the last follow-up."""
        return np.array([0, *self.cuts, self.last_follow_up])

    @property
    def curve_times(self) -> Floats:
        """Times that are close enough for straight lines between them to draw a survival curve."""
        even = np.linspace(0, self.last_follow_up, _CURVE_STEPS + 1)
        return np.union1d(even, self.cuts)

    # The intervals and the horizon

    def learnt(self, obs: Observations) -> Self:
        if self.keeps_cuts:
            return self
        obs = obs.take(np.flatnonzero(obs.weights > 0))
        exits = obs.followed.exit
        last, instant = float(exits.max()), float(exits[exits > 0].min() / 2)
        sets = obs.followed.with_zeros_at(instant).risk_sets(obs.weights)
        cuts, is_tied = cuts_for(sets), sets.tied > 0
        return replace(
            self,
            cuts=tuple(cuts.tolist()),
            last_follow_up=last,
            median_event_time=float(weighted_quantile(sets.times, 0.5, sets.events)),
            instant=instant,
            tied_times=tuple(sets.times[is_tied].tolist()),
            untied_times=tuple(sets.untied(cuts)[is_tied].tolist()),
        )

    def with_cuts(self, cuts: Any) -> Self:
        """Take the intervals of the user's own model, which no fold may then move."""
        if cuts is None:
            raise ValueError(
                "A survival reference needs cuts=, the times at which its baseline hazard changes."
            )
        given = np.atleast_1d(np.asarray(cuts, float))
        if given.ndim != 1 or not (np.diff([0, *given, self.last_follow_up]) > 0).all():
            raise ValueError(
                "cuts must rise from above 0 to below the last follow-up, "
                f"{self.last_follow_up:.12g}, but they are {cuts!r}. Leave out both ends."
            )
        return replace(self, cuts=tuple(given.tolist()), keeps_cuts=True)

    def at(self, time: Any) -> Self:
        if time is None:
            raise ValueError(
                "A survival model gives the risk of the event by a time. Pass time=, from 0 to the "
                f"last follow-up, {self.last_follow_up:.12g}."
            )
        if np.ndim(time):
            raise TypeError(f"time must be one number, not {time!r}. predict_survival takes many.")
        return replace(self, time=float(self.checked_times(time, "time")[0]))

    def timed_like(self, other: Family) -> Self:
        assert isinstance(other, Survival)
        return replace(self, time=other.time, median_event_time=other.median_event_time)

    def checked_times(self, times: Any, option: str) -> Floats:
        """Check that the user's `option` holds times within the follow-up."""
        given = np.atleast_1d(times)
        if given.dtype.kind not in "fiu" or given.ndim != 1 or not len(given):
            raise TypeError(f"{option} must hold numbers, in the outcome's unit, not {times!r}.")
        if (bad := ~((given >= 0) & (self._as_known(given) <= self.last_follow_up))).any():
            raise ValueError(
                f"{option} must lie from 0 to the last follow-up, {self.last_follow_up:.12g}, not "
                f"{given[bad][0]:.12g}. The training rows say nothing about other times."
            )
        return given.astype(float)

    def _as_known(self, times: Floats) -> Floats:
        """Tie the times to the model's own, where they differ only by rounding."""
        # Among continuous times, some lie as near to a cut as a float32's rounding would.
        times = tied_to(self.ends, times, DOUBLE)
        times = np.minimum(times, tied_to(self.ends[-1:], times))
        return tied_to(np.array(self.tied_times), times) if self.tied_times else times

    # The likelihood

    def mean(self, eta: Floats) -> Floats:
        """Turn the log of the cumulative hazard into the risk."""
        return -np.expm1(-np.exp(np.minimum(eta, _LARGEST_LOG_HAZARD)))

    def link(self, mu: Floats) -> Floats:
        return np.log(-np.log1p(-np.minimum(mu, np.nextafter(1, 0))))

    @np.errstate(divide="ignore")
    def shift(self, named: Named) -> Floats:
        return np.log(self.cumulative_hazard(np.array(self.horizon), named))

    def cumulative_hazard(self, times: Floats, named: Named) -> Floats:
        """Give the cumulative baseline hazard at `times`, which broadcast against its draws."""
        log_hazard, interval = self._log_hazards(times, named)
        hazard, starts = np.exp(log_hazard), self.ends[: log_hazard.shape[-1]]
        before = np.zeros_like(hazard)
        np.cumsum(hazard[..., :-1] * np.diff(starts), axis=-1, out=before[..., 1:])
        return entry_at(before, interval) + entry_at(hazard, interval) * (times - starts[interval])

    def _log_hazards(self, times: Floats, named: Named) -> tuple[Floats, Ints]:
        """Give the log baseline and each time's interval. Times past follow-up get one more."""
        baseline, is_later = named[BASELINE], times > self.last_follow_up
        if is_later.any():
            late = np.diff(self.ends.clip(min=min(self.ends[-2], (1 - _LATE) * self.ends[-1])))
            later = logsumexp(baseline, axis=-1, b=late / late.sum(), keepdims=True)
            baseline = np.concatenate([baseline, later], axis=-1)
        return baseline, self.interval(times) + is_later

    def interval(self, times: Floats) -> Ints:
        """Number from 0 the interval that each time lies in."""
        return np.searchsorted(self.cuts, times)

    def at_risk(self, obs: Observations) -> FollowUp:
        """Give the rows' follow-up as the likelihood counts it, with zeros and ties moved."""
        follow_up = obs.followed.with_zeros_at(self.instant)
        exits = self._as_known(follow_up.exit)
        if self.tied_times:
            at = np.searchsorted(self.tied_times, exits).clip(max=len(self.tied_times) - 1)
            is_tied = (exits == np.take(self.tied_times, at)) & (follow_up.status == 1)
            exits = np.where(is_tied, np.take(self.untied_times, at), exits)
        return replace(follow_up, exit=exits)

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        log_hazard = eta.squeeze(-1) + entry_at(*self._log_hazards(self.at_risk(obs).exit, named))
        return obs.y * log_hazard - self.information(obs, eta, named)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        expected = self.information(obs, eta, named)
        return (obs.y - expected)[..., None], expected[..., None]

    def information(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """Give the row's own cumulative hazard: its expectation needs the law of the censoring."""
        return np.exp(eta.squeeze(-1)) * self.cumulative_hazard(self.at_risk(obs).exit, named)

    @np.errstate(over="ignore")
    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        """Simulate uncensored times of the event, which are infinite past the last follow-up."""
        eta = eta.squeeze(-1)
        left, times = rng.standard_exponential(eta.shape) * np.exp(-eta), np.zeros(eta.shape)
        hazards = np.moveaxis(np.exp(named[BASELINE]), -1, 0)
        for hazard, width in zip(hazards, np.diff(self.ends), strict=True):
            times += np.clip(left / hazard, 0, width)
            left -= hazard * width
        return np.where(left > 0, np.inf, times)

    def noise_variance(self, mean: Any, named: Named) -> Any:
        """Invert the share of rows with an event, as each event brings one unit of information."""
        return 1 / mean

    # The likelihood in PyMC

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        starts, widths = self.ends[:-1], np.append(np.diff(self.ends[:-1]), np.inf)

        def logp(time: Any, eta: Any, status: Any, weights: Any, moved: Any, baseline: Any) -> Any:
            baseline, time = baseline.ravel(), time + moved
            exposure = pt.clip(time[..., None] - starts, 0, widths)
            log_hazard = eta + baseline[(time[..., None] > starts[1:]).sum(axis=-1)]
            return weights * (status * log_hazard - pt.exp(eta) * (exposure @ pt.exp(baseline)))

        def random(eta: Any, *others: Any, rng: Any, size: Any) -> Any:
            return self.sample(eta[..., None], {BASELINE: others[-1]}, np.ones(1), rng)

        pm.CustomDist(
            "y",
            eta,
            pm.Data("status", obs.y, dims="row"),
            pm.Data("weights", obs.weights, dims="row"),
            pm.Data("time_moved", self.at_risk(obs).exit - obs.followed.exit, dims="row"),
            named[BASELINE],
            logp=logp,
            random=random,
            signature="(),(),(),(),(j)->()",
            observed=obs.followed.exit,
            dims="row",
        )

    def graph_data(self, obs: Observations) -> dict[str, tuple[Floats, str | None]]:
        follow_up = self.at_risk(obs)
        return {
            "exposure": (follow_up.exposure(self.cuts), None),
            "interval": (self.interval(follow_up.exit).astype(float), None),
            "step_scale": (np.full(len(self.cuts), STEP_SCALE), "cut"),
        }

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        log_hazard = eta + named[BASELINE][named["interval"].astype("int64")]
        return obs.y * log_hazard - pt.exp(eta) * (named["exposure"] @ pt.exp(named[BASELINE]))

    # First estimates from the training rows

    def guessed(self, scale: float) -> dict[str, Any]:
        return {BASELINE: np.zeros(len(self.cuts) + 1)}

    def null_intercept(self, obs: Observations) -> float:
        """Fit the log of the constant hazard that is likeliest."""
        top = obs.offset.max()
        exposure = obs.weights @ (self.at_risk(obs).exit * np.exp(obs.offset - top))
        return float(np.log(obs.weights @ obs.y / exposure) - top)
