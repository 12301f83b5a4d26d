"""Times to an event, some of them censored: proportional hazards over a stepwise baseline."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from pmshrink._base.arrays import Floats, Ints, weighted_quantile
from pmshrink.families.base import Family
from pmshrink.families.checks.proportional_hazards import proportional_hazards
from pmshrink.families.cuts import cuts_for
from pmshrink.families.follow_up import FollowUp, Within
from pmshrink.families.observations import Observations
from pmshrink.families.outcome_types import Times
from pmshrink.families.parameters import InterceptRule, Named, Parameter, entry_at
from pmshrink.families.stretches import cells_in, require_covered, stretches_of
from pmshrink.families.ties import DOUBLE, tied_to

BASELINE = "log_baseline_hazard"
#: Neighbouring intervals' log hazards differ by a Student-t of these degrees of freedom and scale.
#: A wider one fits noise. A tighter one moves slopes away from Cox's, and with heavier tails the
#: sampler sticks on one side of a jump.
STEP_DF, STEP_SCALE = 3.0, 1.0
_BETWEEN_STRATA = 10.0  # in place of that scale, so that each stratum's level is its own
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
    return walk - walk @ data["cell_shares"]


class _InBaseline(InterceptRule):
    """Results have no intercept, and the baseline hazard is that of the average row."""

    def while_centred(self, intercept: Any, named: Named) -> tuple[Any, Named]:
        baseline = named[BASELINE]
        if isinstance(intercept, np.ndarray):  # each cause has an intercept, and its own cells
            return 0 * intercept, {BASELINE: baseline + _spread(intercept, baseline.shape[-1])}
        return 0 * intercept, {BASELINE: baseline + intercept}


def _spread(values: Floats, length: int) -> Floats:
    return np.repeat(values, length // values.shape[-1], axis=-1) if values.ndim else values


def _flat(table: Floats) -> Floats:
    return table.reshape(*table.shape[:-2], -1)


@dataclass(frozen=True)
class Survival(Family):
    """The hazard is `exp(eta + log_baseline_hazard[j])` in the j-th cell.

    A *cell* is an interval of time, with its end, in one stratum. `obs.y` is 1 for the event. The
    mean outcome is its risk by the `horizon`, for a row that is free of it at entry.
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
    #: The cells' shares of the events, under which a sampler's log baseline averages 0. Under equal
    #: ones, a cell without events would drag the intercept about.
    cell_shares: tuple[float, ...] = ()
    #: The earliest entry, or None without delayed entry.
    first_entry: float | None = None
    #: Whether some people have several rows.
    has_episodes: bool = False
    #: The labels of each stratum, one for each of the columns that make them.
    strata: tuple[tuple[str, ...], ...] = ()
    #: With entry or strata: the cell of each stratum's intervals in turn. An interval without
    #: anyone at risk shares the cell before it, or the stratum's first.
    cells: tuple[int, ...] = ()
    #: Likewise, a stratum, first and last time for each stretch in which someone was at risk.
    stretches: tuple[tuple[int, float, float], ...] = ()
    #: The rows that `for_rows` was given.
    rows: FollowUp | None = field(default=None, compare=False, repr=False)

    @property
    def outcome_type(self) -> Times:
        return Times(self.last_follow_up, self.time, strata_names=self.stratum_names)

    @property
    def stratum_names(self) -> tuple[str, ...]:
        return tuple(map(", ".join, self.strata))

    @property
    def is_plain(self) -> bool:
        """Whether there is one baseline for all rows, with no entry and no competing cause."""
        return not self.cells and self.predictors == 1

    @property
    def horizon(self) -> float:
        return self.median_event_time if self.time is None else self.time

    @property
    def ends(self) -> Floats:
        """The ends of the intervals, from the `start` to the last follow-up."""
        return np.array([self.start, *self.cuts, self.last_follow_up])

    @property
    def start(self) -> float:
        """The time after which the first training row was at risk."""
        return self.first_entry or 0.0

    @property
    def cell_table(self) -> Ints:
        """The cell of each stratum (or the only one) and interval."""
        count = len(self.cuts) + 1
        return np.reshape(self.cells or range(count), (-1, count))

    @property
    def cell_places(self) -> Ints:
        """For each cell, the flat position in `cell_table` of the interval that is its own."""
        if not self.cells:
            return np.arange(len(self.cuts) + 1)
        is_own = np.zeros(self.cell_table.shape, bool)
        for stratum, first, last in self.stretches:
            is_own[stratum] |= (self.ends[:-1] < last) & (self.ends[1:] > first)
        order = np.argsort(~is_own.ravel(), kind="stable")
        return order[np.unique(np.take(self.cells, order), return_index=True)[1]]

    @property
    def step_scales(self) -> Floats:
        """The scale of the prior on the step from each cell's log hazard to the next's."""
        scales = np.full(self.cell_table.max(), STEP_SCALE)
        scales[self.cell_table[:-1, -1]] = _BETWEEN_STRATA
        return scales

    @property
    def level_shares(self) -> Floats:
        """The weights under which a sampler's log baseline averages 0."""
        count = 1 + self.cell_table.max()
        return np.array(self.cell_shares) if self.cell_shares else np.full(count, 1 / count)

    @property
    def curve_times(self) -> Floats:
        """Times that are close enough for straight lines between them to draw a survival curve."""
        even = np.linspace(self.start, self.last_follow_up, _CURVE_STEPS + 1)
        return np.union1d(even, self.cuts)

    # The intervals and the horizon

    def learnt(self, obs: Observations) -> Self:
        if self.keeps_cuts:
            return self
        obs = obs.take(np.flatnonzero(obs.weights > 0))
        rows = obs.followed
        last, instant = float(rows.exit.max()), float(rows.exit[rows.exit > 0].min() / 2)
        rows = rows.with_zeros_at(instant)
        sets = rows.with_events(rows.status > 0).risk_sets(obs.weights)
        cuts, is_tied = cuts_for(sets), sets.tied > 0
        if (rows.status > 1).any():
            cuts = cuts_for(rows.with_events(obs.y > 0).risk_sets(obs.weights), cuts)
        since = rows.exit - (rows.entries if rows.person is None else sets.start)
        found = replace(
            self,
            cuts=tuple(cuts.tolist()),
            last_follow_up=last,
            median_event_time=float(weighted_quantile(since, 0.5, obs.weights * obs.y)),
            instant=instant,
            tied_times=tuple(sets.times[is_tied].tolist()),
            untied_times=tuple(sets.untied(cuts)[is_tied].tolist()),
            first_entry=None if rows.entry is None else sets.start,
            has_episodes=rows.person is not None,
        )
        cells, shares = cells_in(found.at_risk(obs), obs.weights, cuts, len(self.strata) or 1)
        if rows.entry is None and not self.strata:
            return replace(found, cell_shares=shares)
        return replace(found, cells=cells, cell_shares=shares, stretches=stretches_of(rows))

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
        return replace(self, cuts=tuple(given.tolist()), cell_shares=(), keeps_cuts=True)

    def at(self, time: Any) -> Self:
        """Set the `horizon`: a time on the model's own scale, or one that is `Within`."""
        if time is None:
            since = "" if self.first_entry is None else " Or pass within=, from each row's entry."
            raise ValueError(
                "A survival model gives the risk of the event by a time. Pass time=, from "
                f"{self.start:.12g} to the last follow-up, {self.last_follow_up:.12g}.{since}"
            )
        if np.ndim(time):
            raise TypeError(f"time must be one number, not {time!r}. predict_survival takes many.")
        if not isinstance(time, Within):
            return replace(self, time=float(self.checked_times(time, "time")[0]))
        if self.first_entry is None:
            return replace(self, time=float(self.checked_times(time, "within")[0]))
        if time > (longest := self.last_follow_up - self.start):
            raise ValueError(
                f"within must be at most {longest:.12g}, from the first entry to the last "
                f"follow-up, not {time:.12g}."
            )
        return replace(self, time=time)

    def timed_like(self, other: Family) -> Self:
        assert isinstance(other, Survival)
        timed = replace(self, time=other.time, median_event_time=other.median_event_time)
        return replace(timed, has_episodes=other.has_episodes)

    def checked_times(self, times: Any, option: str) -> Floats:
        """Check that the user's `option` holds times within the follow-up."""
        given = np.atleast_1d(times)
        if given.dtype.kind not in "fiu" or given.ndim != 1 or not len(given):
            raise TypeError(f"{option} must hold numbers, in the outcome's unit, not {times!r}.")
        known = self._as_known(given)
        if (bad := ~((known >= self.start) & (known <= self.last_follow_up))).any():
            since = " For a time from each row's entry, use within=." * (option == "time")
            raise ValueError(
                f"{option} must lie from {self.start:.12g} to the last follow-up, "
                f"{self.last_follow_up:.12g}, not {given[bad][0]:.12g}. The training rows say "
                f"nothing about other times.{since if self.start else ''}"
            )
        return given.astype(float)

    def for_rows(self, obs: Observations) -> Self:
        return replace(self, rows=obs.followed) if self.cells else self

    @property
    def window(self) -> tuple[Floats, Floats, Ints]:
        """The time after which each row's risk is counted, the time until when, and its stratum.

        Without a user's time, it is as long as the typical wait for an event. Rows that are parts
        of people then all get the same one.
        """
        first, strata = np.array(self.start), np.zeros((), np.intp)
        if self.cells:
            assert self.rows is not None, "for_rows must come first"
            strata = self.rows.strata
            if self.rows.entry is not None and not (self.has_episodes and self.time is None):
                first = self.rows.entry
        is_from_entry = self.time is None or isinstance(self.time, Within)
        return first, np.maximum(first * is_from_entry + self.horizon, first), strata

    def require_predictable(self, obs: Observations, index: Any) -> None:
        if self.cells and self.time is not None:
            first, last, strata = np.broadcast_arrays(*self.for_rows(obs).window)
            option = "within" if isinstance(self.time, Within) else "time"
            last = self._as_known(last if option == "within" else np.full(len(obs), self.time))
            asked = FollowUp(last, np.zeros(len(obs)), self._as_known(first), strata)
            said = f"{option}={self.time:.12g}"
            require_covered(self.stretches, asked, self.stratum_names, index, said)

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
        first, last, strata = self.window
        return np.log(self.cumulative_hazard(last, named, strata, first))

    def chances(
        self, eta: Floats, named: Named, first: Floats, last: Floats, strata: Ints
    ) -> tuple[Floats, Floats]:
        """Give the chance of the event from `first` to `last`, and that of staying free of all."""
        before, after = (self.cumulative_hazard(times, named, strata) for times in (first, last))
        relative = np.exp(np.minimum(eta.squeeze(-1), _LARGEST_LOG_HAZARD))
        free = np.exp(relative * np.minimum(before - after, 0))
        return 1 - free, free

    def cumulative_hazard(
        self, times: Floats, named: Named, strata: Any = 0, since: Floats | None = None
    ) -> Floats:
        """Give the cumulative baseline hazard until `times`, from the `start` or `since` others.

        All arrays broadcast against the baseline's draws.
        """
        hazard = np.exp(self.log_hazards(named, np.max(times, initial=0)))
        count, starts = hazard.shape[-1], self.ends[: hazard.shape[-1]]
        before = np.zeros_like(hazard)
        np.cumsum(hazard[..., :-1] * np.diff(starts), axis=-1, out=before[..., 1:])

        def until(times: Floats) -> Floats:
            interval = np.searchsorted(starts[1:], times)
            sums, own = (entry_at(_flat(x), strata * count + interval) for x in (before, hazard))
            return sums + own * (times - starts[interval])

        if since is None or self.first_entry is None:
            return until(times)
        return np.maximum(until(times) - until(since), 0)

    def log_hazards(self, named: Named, until: float = 0) -> Floats:
        """Give the log baseline as ... x strata x intervals, and one more `until` a later time."""
        baseline = named[BASELINE][..., self.cell_table]
        if until <= self.last_follow_up:
            return baseline
        ends = self.ends
        late = np.diff(ends.clip(min=min(ends[-2], ends[-1] - _LATE * (ends[-1] - ends[0]))))
        later = logsumexp(baseline, axis=-1, b=late / late.sum(), keepdims=True)
        return np.concatenate([baseline, later], axis=-1)

    def by_interval(self, named: Named, strata: Ints, until: float = 0) -> Iterator[Floats]:
        """Yield the baseline hazard of these strata, in each of `log_hazards`' intervals."""
        for own in np.moveaxis(np.exp(self.log_hazards(named, until)), -1, 0):
            yield entry_at(own, strata) if self.strata else own[..., 0]

    def interval(self, times: Floats) -> Ints:
        """Number from 0 the interval that each time lies in."""
        return np.searchsorted(self.cuts, times)

    def at_risk(self, obs: Observations) -> FollowUp:
        """Give the rows' follow-up as the likelihood counts it, with zeros and ties moved."""
        follow_up = obs.followed.with_zeros_at(self.instant)
        exits = self._as_known(follow_up.exit)
        if self.tied_times:
            at = np.searchsorted(self.tied_times, exits).clip(max=len(self.tied_times) - 1)
            is_tied = (exits == np.take(self.tied_times, at)) & (follow_up.status > 0)
            earlier, entries = np.take(self.untied_times, at), follow_up.entries
            earlier = np.where(earlier > entries, earlier, (entries + exits) / 2)
            exits = np.where(is_tied, earlier, exits)
        return replace(follow_up, exit=exits)

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        rows = self.at_risk(obs)
        table = self.log_hazards(named, rows.exit.max(initial=0))
        interval = np.searchsorted(self.ends[1 : table.shape[-1]], rows.exit)
        log_hazard = entry_at(_flat(table), rows.strata * table.shape[-1] + interval)
        return obs.y * (eta.squeeze(-1) + log_hazard) - self.information(obs, eta, named)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        expected = self.information(obs, eta, named)
        return (obs.y - expected)[..., None], expected[..., None]

    def information(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """Give the row's own cumulative hazard: its expectation needs the law of the censoring."""
        rows = self.at_risk(obs)
        baseline = self.cumulative_hazard(rows.exit, named, rows.strata, rows.entry)
        return np.exp(eta.squeeze(-1)) * baseline

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        """Simulate uncensored times of the event, which are infinite past the last follow-up."""
        first, _, strata = replace(self, time=0.0).window
        return self._simulated(eta.squeeze(-1), self.by_interval(named, strata), first, rng)

    @np.errstate(over="ignore")
    def _simulated(
        self, eta: Floats, hazards: Iterable[Floats], entry: Floats, rng: np.random.Generator
    ) -> Floats:
        left, times = (
            rng.standard_exponential(eta.shape) * np.exp(-eta),
            entry + np.zeros(eta.shape),
        )
        for hazard, (start, end) in zip(hazards, pairwise([0, *self.ends[1:]]), strict=True):
            width = np.maximum(end - np.maximum(start, entry), 0)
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

        rows, starts = obs.followed, np.append(0, self.cuts)
        ends = np.append(self.cuts, np.inf)

        def logp(time: Any, eta: Any, status: Any, weights: Any, moved: Any, *others: Any) -> Any:
            (entry, baseline), time = others, (time + moved)[..., None]
            exposure = pt.maximum(pt.minimum(time, ends) - pt.maximum(entry[..., None], starts), 0)
            log_hazard = eta + (baseline * ((time > starts) & (time <= ends))).sum(axis=-1)
            expected = pt.exp(eta) * (exposure * pt.exp(baseline)).sum(axis=-1)
            return weights * (status * log_hazard - expected)

        def random(eta: Any, *others: Any, rng: Any, size: Any) -> Any:
            return self._simulated(eta, np.moveaxis(np.exp(others[-1]), -1, 0), others[-2], rng)

        strata = pm.Data("stratum", rows.strata, dims="row") if self.strata else 0
        pm.CustomDist(
            "y",
            eta,
            pm.Data("status", obs.y, dims="row"),
            pm.Data("weights", obs.weights, dims="row"),
            pm.Data("time_moved", self.at_risk(obs).exit - rows.exit, dims="row"),
            0.0 if rows.entry is None else pm.Data("entry", rows.entry, dims="row"),
            named[BASELINE][self.cell_table][strata],
            logp=logp,
            random=random,
            signature="(),(),(),(),(),(j)->()",
            observed=rows.exit,
            dims="row",
        )

    def graph_data(self, obs: Observations) -> dict[str, tuple[Floats, str | None]]:
        rows = self.at_risk(obs)
        cells, exposure = self.cell_table[rows.strata], np.zeros((len(obs), len(self.level_shares)))
        np.add.at(exposure, (np.arange(len(obs))[:, None], cells), rows.exposure(self.cuts))
        return {
            "exposure": (exposure, None),
            "interval": (
                self.cell_table[rows.strata, self.interval(rows.exit)].astype(float),
                None,
            ),
            "step_scale": (self.step_scales, "cut"),
            "cell_shares": (self.level_shares, None),
        }

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        log_hazard = eta + named[BASELINE][named["interval"].astype("int64")]
        return obs.y * log_hazard - pt.exp(eta) * (named["exposure"] @ pt.exp(named[BASELINE]))

    # First estimates from the training rows

    def guessed(self, scale: float) -> dict[str, Any]:
        return {BASELINE: np.zeros(len(self.level_shares) * self.predictors)}

    def null_intercept(self, obs: Observations) -> Any:
        """Fit the log of the constant hazard that is likeliest."""
        top, rows = obs.offset.max(), self.at_risk(obs)
        exposure = obs.weights @ ((rows.exit - rows.entries) * np.exp(obs.offset - top))
        return float(np.log(obs.weights @ obs.y / exposure) - top)
