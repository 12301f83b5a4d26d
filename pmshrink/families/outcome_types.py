"""The types of outcome: how each is read, checked, described and scored, under any likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.text import counted, listed
from pmshrink.families.follow_up import Within
from pmshrink.families.observations import Observations
from pmshrink.families.predictors import Label
from pmshrink.families.ties import tied_to

_FEWEST_EVENTS, _FEWEST_IN_STRATUM = 5, 3
_ROUNDING = 1e-12  # of a logarithm
_MOST_COUNTED = 12  # the most levels that a summary's header lists


class SingleTrials(NamedTuple):
    """Rows taken apart by outcome, so that each part stands for trials that all ended alike."""

    rows: Ints
    y: Floats
    #: How many of its row's trials each part stands for, and its place among that row's parts.
    trials: Floats
    place: Ints


class OutcomeType:
    """What holds for an outcome whatever its likelihood. The defaults suit a plain number."""

    #: Families whose types have the same name give scores that can be compared.
    name: ClassVar[str]
    #: The options for reading or predicting an outcome that only some types take.
    options: ClassVar[tuple[str, ...]] = ("offset",)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The columns that tables show beside the elpd, as keys of `validation.metrics.METRICS`."""
        return "rmse", "r2"

    def coded_labels(
        self, name: str, labels: Callable[[], Sequence[str]], numeric: bool, event: int | None
    ) -> tuple[str, ...] | None:
        """Order the outcome's labels with the event last. None means that it holds plain numbers.

        `labels()` gives the training rows' labels in order, and `event` is the position of the
        user's event among them.
        """
        return None

    def check_values(self, obs: Observations, name: str) -> None:
        """Refuse finite values that such an outcome can't have."""

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        """Refuse rows that leave nothing to fit. `where` names them for the message."""
        if np.ptp(obs.y) == 0:
            raise constant_error(name, f"{obs.y[0]:.12g}", where)

    def facts(self, obs: Observations, units: Floats) -> dict[str, str]:
        """Describe the outcome for a summary's header, by label. `units` counts rows' copies."""
        return {}

    def new_rows_notes(self, obs: Observations) -> list[str]:
        """Say what to beware of when these new rows are scored, a sentence each."""
        return []

    def risk(self, mean: Floats) -> Floats:
        """Reduce each prediction to the one number that rows are ranked by."""
        return mean

    def strata(self, obs: Observations) -> Ints:
        """Number from 0 the kinds of row that every fold should have its share of."""
        return np.zeros(len(obs), np.intp)

    def unusualness(self, obs: Observations) -> Floats:
        """Measure how far each row's outcome lies from the usual one."""
        return np.abs(obs.y - obs.trials * obs.mean)

    def single_trials(self, obs: Observations) -> SingleTrials:
        """Take each row's trials apart by their outcome."""
        return SingleTrials(np.arange(len(obs)), obs.y, obs.trials, np.zeros(len(obs), np.intp))

    def open_side(self, obs: Observations) -> Floats:
        """Give 1 or -1 for a row whose likelihood keeps rising as `eta` goes that way, else 0."""
        return np.zeros(len(obs))

    def open_rows(self, X: Floats, obs: Observations) -> tuple[Floats, Floats]:
        """Give rows and their `open_side`, in which to look for columns that separate outcomes.

        Any added columns, which stand for intercepts or cutpoints, come last.
        """
        return X, self.open_side(obs)


class Measurements(OutcomeType):
    """Any real numbers, to which the offset adds directly."""

    name = "measurements"

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        super().check_training(obs, name, where)
        if np.ptp(obs.y - obs.offset) == 0:
            raise constant_error(name, "its offset plus one number", where)


class Amounts(OutcomeType):
    """Numbers above 0, to whose logarithm the offset adds."""

    name = Measurements.name  # both have a density in the outcome's units

    def check_values(self, obs: Observations, name: str) -> None:
        refuse_values(obs.y < 0, obs.y, name, 'must be above 0 for family="gamma"')
        if zeros := int(np.sum(obs.y == 0)):
            raise ValueError(
                f'The outcome {name!r} is 0 in {counted(zeros, "row")}, but family="gamma" needs '
                "values above 0. Use only the rows above 0, and fit whether a row is above 0 with "
                'family="binomial": the product of the two predictions is the mean. Adding a small '
                "number would not do, as the results would depend on it."
            )

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        super().check_training(obs, name, where)
        if np.ptp(np.log(obs.y) - obs.offset) < _ROUNDING:
            raise constant_error(name, "one multiple of exp(offset)", where)


class Counts(OutcomeType):
    """Whole numbers from 0 up."""

    name = "counts"

    def check_values(self, obs: Observations, name: str) -> None:
        rule = "must hold counts: whole numbers from 0 up"
        refuse_values((obs.y < 0) | (obs.y != np.round(obs.y)), obs.y, name, rule)

    def open_side(self, obs: Observations) -> Floats:
        return np.where(obs.y == 0, -1.0, 0.0)


class Events(OutcomeType):
    """The number of a row's trials in which an event happened."""

    name = "events"
    options = "offset", "trials", "event"
    metrics = "auc", "brier", "accuracy"

    def coded_labels(
        self, name: str, labels: Callable[[], Sequence[str]], numeric: bool, event: int | None
    ) -> tuple[str, ...] | None:
        found = labels()
        shown = ", ".join(found[:8]) if numeric else listed(found[:8])
        if len(found) != 2:
            raise ValueError(
                f"The outcome {name!r} has {len(found):,} values ({shown}"
                f"{', ...' if len(found) > 8 else ''}), but a binary outcome has two, such as 0 "
                f"and 1. Recode it{', or give trials if it counts successes' if numeric else ''}. "
                'For grades use family="ordinal", and for classes family="multinomial".'
            )
        if event is not None:
            return found[1 - event], found[event]
        if numeric and found[0] in ("0", "False") and found[1] in ("1", "True"):
            return None
        raise ValueError(
            f"The outcome {name!r} has the values {shown}. Say which of them is the event, "
            "with event=."
        )

    def check_values(self, obs: Observations, name: str) -> None:
        y, trials = obs.y, obs.trials
        rule = "must be 0 or 1" if np.all(trials == 1) else "must count successes, from 0 to trials"
        refuse_values((y < 0) | (y > trials) | (y != np.round(y)), y, name, rule)

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        if not obs.y.any() or (obs.y == obs.trials).all():
            raise constant_error(name, "an event" if obs.y.any() else "a non-event", where)

    def strata(self, obs: Observations) -> Ints:
        return obs.codes if np.all(obs.trials == 1) else super().strata(obs)

    def single_trials(self, obs: Observations) -> SingleTrials:
        both = np.column_stack([obs.trials - obs.y, obs.y])
        rows, events = np.nonzero(both)
        return SingleTrials(rows, events.astype(float), both[rows, events], events)

    def open_side(self, obs: Observations) -> Floats:
        return (obs.y == obs.trials).astype(float) - (obs.y == 0)


@dataclass(frozen=True)
class _Levels(OutcomeType):
    """One of several `labels`, of which the training rows had these `shares`."""

    name = "levels"

    labels: tuple[Label, ...]
    shares: tuple[float, ...]

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        if np.ptp(obs.y) == 0:
            raise constant_error(name, repr(self.labels[int(obs.y[0])]), where)

    def facts(self, obs: Observations, units: Floats) -> dict[str, str]:
        counts = np.bincount(obs.codes, units, len(self.labels))
        each = [f"{label} ({rows:,.0f})" for label, rows in zip(self.labels, counts, strict=True)]
        if len(each) > _MOST_COUNTED:
            return {"Levels": f"{len(each)}, the rarest {each[counts.argmin()]}"}
        return {"Levels": ", ".join(each)}

    def strata(self, obs: Observations) -> Ints:
        return obs.codes

    def unusualness(self, obs: Observations) -> Floats:
        return 1 - np.take(self.shares, obs.codes)


class Grades(_Levels):
    """Levels that have an order."""

    metrics = "grade_c_index", "rps", "class_brier", "class_accuracy"

    def risk(self, mean: Floats) -> Floats:
        """Give the mean grade, scaled to run from 0 to 1."""
        return np.einsum("...k,k->...", mean, np.linspace(0, 1, len(self.labels)))

    def open_rows(self, X: Floats, obs: Observations) -> tuple[Floats, Floats]:
        """Give a row for each row and cutpoint next to it. The intercept is the first cutpoint.

        Only grades that have rows count, as those rows are what keeps the cutpoints in order.
        """
        grades, own = np.unique(obs.y, return_inverse=True)
        above, below = np.flatnonzero(own > 0), np.flatnonzero(own < len(grades) - 1)
        rows, cutpoints = np.append(above, below), np.append(own[above] - 1, own[below])
        is_at = cutpoints[:, None] == np.arange(1, len(grades) - 1)
        return np.hstack([X[rows], is_at]), np.repeat([1.0, -1.0], [len(above), len(below)])


class Classes(_Levels):
    """Levels without an order. They take no offset, as one that all classes share would cancel."""

    options = ()
    metrics = "class_brier", "class_accuracy"

    def open_rows(self, X: Floats, obs: Observations) -> tuple[Floats, Floats]:
        """Give a row for each row's own class against each other, in all classes' coefficients.

        The first class's coefficients are 0. A last row of zeros rules out a constant that is
        common to all rows.
        """
        classes, own = np.eye(len(self.labels))[:, 1:], obs.codes
        rows, other = np.nonzero(own[:, None] != np.arange(len(classes)))
        X, gaps = np.column_stack([X, np.ones(len(X))]), classes[own[rows]] - classes[other]
        pairs = (X[rows, :, None] * gaps[:, None]).reshape(len(rows), -1)
        return np.vstack([pairs, np.zeros(pairs.shape[1])]), np.append(np.ones(len(rows)), 0)


@dataclass(frozen=True)
class Times(OutcomeType):
    """Times to an event, some of them censored. `time` is the user's horizon, if there is one."""

    name = "times to an event"
    options = "offset", "status", "event", "time", "cuts", "censored", "entry", "strata", "id"

    last_follow_up: float
    time: float | None
    strata_names: tuple[str, ...] = ()
    #: The event and the causes that compete with it, if any do.
    causes: tuple[str, ...] = ()

    @property
    def metrics(self) -> tuple[str, ...]:
        at_time = () if self.time is None else ("uno_c", "censored_auc", "censored_brier")
        return "c_index", *at_time

    def coded_labels(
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
            f"The status {name!r} has the values {shown}. Say which is the event with event="
            + (", and which mean censored with censored=." if len(found) > 2 else ".")
        )

    def check_values(self, obs: Observations, name: str) -> None:
        refuse_values(obs.followed.exit < 0, obs.followed.exit, name, "must be a time from 0 up")

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        if not obs.y.any():
            advice = "Check which status marks the event, and name it with event=."
            raise ValueError(
                f"The outcome {name!r} has no events{where}: every time is censored. "
                f"{'There are too few to hold any out.' if where else advice}"
            )
        self._require_events(obs, where)
        if np.ptp(exits := obs.followed.exit) == 0 == np.ptp(obs.followed.entries):
            raise ValueError(
                f"The time {name!r} is always {exits[0]:.12g}{where}, so only the status "
                'varies. Fit that as the outcome, with family="binomial".'
            )

    def _require_events(self, obs: Observations, where: str) -> None:
        """Refuse a cause or a stratum with too few events. A fold may have fewer than all rows."""
        rows = obs.followed
        for status, cause in enumerate(self.causes, 1):
            count, fewest = (
                obs.weights @ (rows.status == status),
                1e-300 if where else _FEWEST_EVENTS,
            )
            if count < fewest:
                raise ValueError(
                    f"The cause {cause!r} has {count:.3g} events{where}, and needs "
                    f"{_FEWEST_EVENTS}. Merge it with another cause, or add it to censored=."
                )
        counts = np.bincount(rows.strata, obs.weights * (rows.status > 0), len(self.strata_names))
        if where and len(lost := np.setdiff1d(range(len(self.strata_names)), rows.strata)):
            raise ValueError(
                f"Nobody of the stratum {self.strata_names[lost[0]]!r} is left{where}, so its "
                "baseline hazard is unknown there. Hold out groups that cut across the strata, or "
                "use a group term such as (1 | centre) in place of strata."
            )
        if self.strata_names and not where and (few := counts < _FEWEST_IN_STRATUM).any():
            raise ValueError(
                f"The stratum {listed(np.array(self.strata_names)[few].tolist())} has under "
                f"{_FEWEST_IN_STRATUM} events, too few for a baseline hazard of its own. Merge it "
                "with another, or use a group term such as (1 | centre) in place of strata."
            )

    def facts(self, obs: Observations, units: Floats) -> dict[str, str]:
        rows, facts = obs.followed, {"Events": f"{units @ obs.y:.10g}"}
        if self.causes:
            facts["Competing events"] = f"{units @ (rows.status > 1):.10g}"
        if self.strata_names:
            facts["Strata"] = str(len(self.strata_names))
        if rows.person is not None:
            facts["People"] = str(len(np.unique(rows.person[units > 0])))
        elif (median := rows.since_entry().risk_sets(obs.weights).uncensored.median) is not None:
            facts["Median follow-up"] = _shown_time(median)
        if rows.entry is not None:
            facts["First entry"] = _shown_time(rows.entry.min())
        facts["Last follow-up"] = _shown_time(rows.exit.max())
        by = "Risks within" if isinstance(self.time, Within) else "Risks by"
        return facts if self.time is None else facts | {by: f"{self.time:.6g}"}

    def new_rows_notes(self, obs: Observations) -> list[str]:
        last = self.last_follow_up
        if not (later := np.count_nonzero(tied_to(np.array([last]), obs.followed.exit) > last)):
            return []
        return [
            f"{later:,} of these times are past the model's last follow-up, {last:.6g}. The elpd "
            "assumes that its late hazard goes on."
        ]

    def strata(self, obs: Observations) -> Ints:
        status = obs.followed.status.astype(np.intp)
        return np.where(status > 0, status + status.max() * obs.followed.strata, 0)

    def open_side(self, obs: Observations) -> Floats:
        return np.where(obs.y == 0, -1.0, 0.0)


def constant_error(name: str, value: str, where: str = "") -> ValueError:
    """Make the error for an outcome that is always `value`."""
    return ValueError(
        f"The outcome {name!r} is constant{where}: it is always {value}. With one class or "
        "value there is nothing to predict."
    )


def refuse_values(bad: Bools, y: Floats, name: str, rule: str) -> None:
    """Raise an error that shows a few of the `bad` values of `y`, if it has any."""
    if bad.any():
        shown = ", ".join(f"{value:g}" for value in np.unique(y[bad])[:5])
        raise ValueError(f"The outcome {name!r} {rule}, but it holds {shown}.")


def _shown_time(time: float) -> str:
    return f"{time:.0f}" if time >= 1000 else f"{time:.4g}"
