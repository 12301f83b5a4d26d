"""Times to an event, some of them censored: proportional hazards over a stepwise baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.text import listed
from pmshrink.families.base import Check, Family, Terms, refuse_values
from pmshrink.families.cuts import cuts_for, event_quantiles
from pmshrink.families.follow_up import RiskSets, follow_up_facts
from pmshrink.families.observations import Observations
from pmshrink.families.parameters import Named, Parameter, entry_at
from pmshrink.families.proportionality import proportionality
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
    """It averages 0, as samplers keep its level in the intercept."""
    import pymc as pm
    import pytensor.tensor as pt

    steps = pm.StudentT(f"{name}_steps", nu=STEP_DF, sigma=data["step_scale"], dims="cut")
    walk = pt.concatenate([pt.zeros(1), pt.cumsum(steps)])
    return walk - walk.mean()


@dataclass(frozen=True)
class Survival(Family):
    """The hazard is `exp(eta + log_baseline_hazard[j])` in the j-th interval of time.

    `obs.y` is 1 for an event, and 0 for a censored time. An interval includes its end. The mean
    outcome is the risk of the event by `horizon`.
    """

    name = "survival"
    parameters = (Parameter(BASELINE, _add_baseline, np.diff, is_vector=True),)
    ratio_label = "hazard ratio"
    link_label = "log relative hazard"
    mean_labels = "risk", "risk"
    outcome_kind = "times to an event"
    options = "offset", "status", "event", "time", "cuts"
    has_intercept = False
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
    def metrics(self) -> tuple[str, ...]:
        at_time = () if self.time is None else ("uno_c", "censored_auc", "censored_brier")
        return "c_index", *at_time

    @property
    def horizon(self) -> float:
        return self.median_event_time if self.time is None else self.time

    @property
    def ends(self) -> Floats:
        """Of the intervals, from 0 to the last follow-up."""
        return np.array([0, *self.cuts, self.last_follow_up])

    @property
    def curve_times(self) -> Floats:
        """Close enough for straight lines between them to draw a survival curve."""
        even = np.linspace(0, self.last_follow_up, _CURVE_STEPS + 1)
        return np.union1d(even, self.cuts)

    # Reading the outcome

    def levels(
        self, name: str, labels: Callable[[], Sequence[str]], numeric: bool, event: int | None
    ) -> tuple[str, ...] | None:
        found = list(labels())
        if event is not None:
            return *found[:event], *found[event + 1 :], found[event]
        if numeric and set(found) <= {"0", "1", "False", "True"}:
            return None
        shown = ", ".join(found[:8]) if numeric else listed(found[:8])
        if len(found) > 8:
            raise ValueError(
                f"The status {name!r} has {len(found):,} values ({shown}, ...). The time comes "
                "first, and then the status. If they are in that order, name the event with event=."
            )
        raise ValueError(
            f"The status {name!r} has the values {shown}. Say which is the event with event=. The "
            "others then count as censored."
        )

    def check_outcome(self, obs: Observations, name: str) -> None:
        refuse_values(obs.times < 0, obs.times, name, "must be a time from 0 up")

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        if not obs.y.any():
            advice = "Check which status marks the event, and name it with event=."
            raise ValueError(
                f"The outcome {name!r} has no events{where}: every time is censored. "
                f"{'There are too few to hold any out.' if where else advice}"
            )
        if np.ptp(obs.times) == 0:
            raise ValueError(
                f"The time {name!r} is always {obs.times[0]:.12g}{where}, so only the status "
                'varies. Fit that as the outcome, with family="binomial".'
            )

    def learnt(self, obs: Observations) -> Self:
        if self.keeps_cuts:
            return self
        obs = obs.take(np.flatnonzero(obs.weights > 0))
        last, instant = float(obs.times.max()), float(obs.times[obs.times > 0].min() / 2)
        sets = RiskSets.of(replace(obs, time=np.where(obs.times > 0, obs.times, instant)))
        cuts, is_tied = cuts_for(sets), sets.tied > 0
        return replace(
            self,
            cuts=tuple(cuts.tolist()),
            last_follow_up=last,
            median_event_time=float(event_quantiles(sets, np.array([0.5]))[0]),
            instant=instant,
            tied_times=tuple(sets.times[is_tied].tolist()),
            untied_times=tuple(sets.untied(cuts)[is_tied].tolist()),
        )

    def with_cuts(self, cuts: Any) -> Self:
        """With the intervals of the user's own model."""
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

    def new_rows_notes(self, obs: Observations) -> list[str]:
        if not (later := np.count_nonzero(self._as_known(obs.times) > self.last_follow_up)):
            return []
        return [
            f"{later:,} of these times are past the model's last follow-up, "
            f"{self.last_follow_up:.6g}. The elpd assumes that its late hazard goes on."
        ]

    def checked_times(self, times: Any, option: str) -> Floats:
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
        """The risk, from the log of the cumulative hazard."""
        return -np.expm1(-np.exp(np.minimum(eta, _LARGEST_LOG_HAZARD)))

    def link(self, mu: Floats) -> Floats:
        return np.log(-np.log1p(-np.minimum(mu, np.nextafter(1, 0))))

    @np.errstate(divide="ignore")
    def shift(self, named: Named) -> Floats:
        return np.log(self.cumulative_hazard(np.array(self.horizon), named))

    def cumulative_hazard(self, times: Floats, named: Named) -> Floats:
        """The baseline's. `times` broadcasts against its draws."""
        log_hazard, interval = self._log_hazards(times, named)
        hazard, starts = np.exp(log_hazard), self.ends[: log_hazard.shape[-1]]
        before = np.zeros_like(hazard)
        np.cumsum(hazard[..., :-1] * np.diff(starts), axis=-1, out=before[..., 1:])
        return entry_at(before, interval) + entry_at(hazard, interval) * (times - starts[interval])

    def _log_hazards(self, times: Floats, named: Named) -> tuple[Floats, Ints]:
        """The log baseline and each time's interval, with one more for times past follow-up."""
        baseline, is_later = named[BASELINE], times > self.last_follow_up
        if is_later.any():
            late = np.diff(self.ends.clip(min=min(self.ends[-2], (1 - _LATE) * self.ends[-1])))
            later = logsumexp(baseline, axis=-1, b=late / late.sum(), keepdims=True)
            baseline = np.concatenate([baseline, later], axis=-1)
        return baseline, self.interval(times) + is_later

    def interval(self, times: Floats) -> Ints:
        return np.searchsorted(self.cuts, times)

    def at_risk_until(self, obs: Observations) -> Floats:
        times = self._as_known(np.where(obs.times > 0, obs.times, self.instant))
        if not self.tied_times:
            return times
        at = np.searchsorted(self.tied_times, times).clip(max=len(self.tied_times) - 1)
        is_tied = (times == np.take(self.tied_times, at)) & (obs.y == 1)
        return np.where(is_tied, np.take(self.untied_times, at), times)

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        log_hazard = eta.squeeze(-1) + entry_at(*self._log_hazards(self.at_risk_until(obs), named))
        return obs.y * log_hazard - self.information(obs, eta, named)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        expected = self.information(obs, eta, named)
        return (obs.y - expected)[..., None], expected[..., None]

    def information(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """The row's own cumulative hazard, as the expectation would need the censoring's law."""
        return np.exp(eta.squeeze(-1)) * self.cumulative_hazard(self.at_risk_until(obs), named)

    @np.errstate(over="ignore")
    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        """Times of the event, without censoring; infinite past the last follow-up."""
        eta = eta.squeeze(-1)
        left, times = rng.standard_exponential(eta.shape) * np.exp(-eta), np.zeros(eta.shape)
        hazards = np.moveaxis(np.exp(named[BASELINE]), -1, 0)
        for hazard, width in zip(hazards, np.diff(self.ends), strict=True):
            times += np.clip(left / hazard, 0, width)
            left -= hazard * width
        return np.where(left > 0, np.inf, times)

    def noise_variance(self, mean: Any, named: Named) -> Any:
        """Each event brings one unit of information, and `mean` is the share of rows with one."""
        return 1 / mean

    def open_side(self, obs: Observations) -> Floats:
        return np.where(obs.y == 0, -1.0, 0.0)

    def facts(self, obs: Observations, units: Floats) -> dict[str, str]:
        return follow_up_facts(obs, units) | (
            {} if self.time is None else {"Risks by": f"{self.time:.6g}"}
        )

    def check(self, obs: Observations, eta: Floats, named: Named, terms: Terms) -> Check:
        return proportionality(obs, eta.squeeze(-1), terms)

    # For samplers

    @property
    def _open_intervals(self) -> tuple[Floats, Floats]:
        """Their starts and widths, with the last going on for ever."""
        return self.ends[:-1], np.append(np.diff(self.ends[:-1]), np.inf)

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        starts, widths = self._open_intervals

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
            pm.Data("time_moved", self.at_risk_until(obs) - obs.times, dims="row"),
            named[BASELINE],
            logp=logp,
            random=random,
            signature="(),(),(),(),(j)->()",
            observed=obs.times,
            dims="row",
        )

    def graph_data(self, obs: Observations) -> dict[str, tuple[Floats, str | None]]:
        times, (starts, widths) = self.at_risk_until(obs), self._open_intervals
        return {
            "exposure": (np.clip(times[:, None] - starts, 0, widths), None),
            "interval": (self.interval(times).astype(float), None),
            "step_scale": (np.full(len(self.cuts), STEP_SCALE), "cut"),
        }

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        log_hazard = eta + named[BASELINE][named["interval"].astype("int64")]
        return obs.y * log_hazard - pt.exp(eta) * (named["exposure"] @ pt.exp(named[BASELINE]))

    def log_constant(self, obs: Observations) -> Floats:
        return np.zeros(len(obs))

    def guessed(self, scale: float) -> dict[str, Any]:
        return {BASELINE: np.zeros(len(self.cuts) + 1)}

    def null_intercept(self, obs: Observations) -> float:
        """The log of the constant hazard that fits best."""
        top = obs.offset.max()
        exposure = obs.weights @ (self.at_risk_until(obs) * np.exp(obs.offset - top))
        return float(np.log(obs.weights @ obs.y / exposure) - top)

    def levelled(self, intercept: Any, named: Named) -> tuple[Any, Named]:
        return 0 * intercept, {BASELINE: named[BASELINE] + intercept}

    # For selection and validation

    def pooled(self, shares: Floats, named: Named, spread: Callable[[], Floats]) -> Named:
        return {BASELINE: shares @ named[BASELINE]}

    def projection_scale(self, named: Named) -> None:
        return None

    def strata(self, obs: Observations) -> Ints:
        return obs.y.astype(np.intp)
