"""The outcome, with its weights, offset and trials: in training and in new data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.text import counted, listed
from pmshrink.data.classes import classes_in, family_of_classes, has_order, spell_numbers
from pmshrink.data.conditions import require_known_values, with_known_values, with_named_labels
from pmshrink.data.follow_up_columns import (
    follow_up_of,
    is_strata,
    named_statuses,
    with_causes,
    with_strata,
)
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.parsing import fixed_expression
from pmshrink.data.formula.syntax import Names
from pmshrink.data.parts import with_text
from pmshrink.data.rounding import differs_by_rounding
from pmshrink.data.tables.columns import (
    distinct,
    gaps_in,
    holds_numbers,
    is_categorical,
    label_of,
    not_numbers,
    numbers_in,
)
from pmshrink.data.tables.frames import as_frame, beside, require_same_index
from pmshrink.data.tables.labels import (
    distinct_labels,
    labels_in_order,
    match_labels,
    places_among,
    refuse_twins,
)
from pmshrink.data.tables.screening import look_like_numbers, refuse_dates
from pmshrink.data.weights import weight_type_of
from pmshrink.families import FAMILIES, Family, Observations, family_named
from pmshrink.families.levels import Levels
from pmshrink.families.outcome_types import constant_error
from pmshrink.families.survival import Survival

_OUTCOME, _NUMBERS = {"y", "status"}, {"weights", "offset", "trials"}
# Whole numbers with no more values than this may be grades.
_FEW_VALUES = 10
# Codes for "refused", "don't know" and the like: how many a column has, and the usual ones.
_MOST_CODES = 4
_NEGATIVE_CODE = re.compile(r"-[789]+")
# Beside 0 and 1, a value this far out is a code. So is -1 or 0.5 in at most this share of rows.
_FAR, _RARE = 5, 0.2


@dataclass(frozen=True, eq=False)
class Outcome:
    """How to read the outcome, offset, trials and weights from a table. It holds no rows."""

    name: str
    family: Family
    #: The label that counts as 1, where one was needed or given.
    event: object | None
    has_offset: bool
    has_trials: bool
    #: The family's classes; or the labels that count as 0, and last the event, which counts as 1.
    labels: tuple[str, ...] | None
    #: By role: the expression that reads it from a table. The roles are y, weights, offset and
    #: trials; and for a time to an event status, entry, id, `strata_roles`, and cause, the column
    #: that a status tests.
    sources: Mapping[str, Expression]
    #: What the training weights mean.
    weight_type: str
    #: The values of the status column that mean censored.
    censored: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls,
        given: Mapping[str, pd.Series],
        sources: Mapping[str, Expression],
        family: str | None,
        event: object,
        weight_type: str | None,
        censored: Any = None,
    ) -> Self:
        """Settle the family, the event and the weights' type, from training rows without gaps."""
        if pd.api.types.is_list_like(event):
            raise TypeError(
                "event is the one label that counts as the event. Pass a column that says which "
                "times are censored as status=."
            )
        if event is None and censored is not None and "status" in given and "cause" not in given:
            named, others = named_statuses(given["status"], censored)
            is_usual = (named, others) in [(["0"], ["1"]), (["False"], ["True"])]
            event = others[0] if len(others) == 1 and not is_usual else None
        y = given.get("status", given["y"])  # the column that may hold labels
        name = str(y.name)
        values = distinct_labels(y)[1]
        numeric = holds_numbers(y)
        if not numeric:
            _check_labels(name, values, is_categorical(y), family)
        if "status" in given:
            family = family or "survival"
        elif family is not None and "status" in family_named(family).outcome_type.options:
            raise ValueError(
                f'family="{family}" needs to know which times are censored. Pass status=, or write '
                'the formula as "Surv(time, status) ~ ...".'
            )
        elif len(values) == 1 and "trials" not in given:
            raise constant_error(name, label_of(values[0]))
        elif numeric and differs_by_rounding(numbers_in(y)):
            raise constant_error(name, f"{float(values[0]):.5g}", " but for rounding")
        if family is None:
            binary = len(values) == 2 or "trials" in given or event is not None
            family = "binomial" if binary else _family_of(y, values, "offset" in given)
        chosen = family_named(family)
        asked = {"event": event, "censored": censored}
        for option in ("status", "trials", "event", "offset", "censored", "entry", "strata", "id"):
            if option in given or asked.get(option) is not None:
                require_option(chosen, option)
        labels = None
        if "trials" in given:
            if event is not None:
                raise ValueError("With trials, y counts successes: leave event out.")
        elif isinstance(chosen, Levels):
            chosen = chosen.with_classes(classes_in(y, chosen))
            labels = tuple(map(label_of, chosen.classes))
        else:
            labels = _levels(chosen, name, values, numeric, event)
        event = event.item() if isinstance(event, np.generic) else event
        if "weights" not in given:
            weight_type = "frequency"
        weight_type = weight_type or weight_type_of(role_numbers("weights", given["weights"]))
        has_offset, has_trials = "offset" in given, "trials" in given
        name = str(given["y"].name)
        found = cls(name, chosen, event, has_offset, has_trials, labels, sources, weight_type)
        if not isinstance(chosen, Survival):
            return found
        is_event = found._coded(y, labels or ("0", "1"))
        if is_event.any():  # otherwise `learnt` has the better message
            chosen, meant = with_causes(chosen, given.get("cause", y), is_event, censored)
            found = replace(found, censored=meant)
        kept = {role: x for role, x in sources.items() if role != "cause" or chosen.axis.labels}
        return replace(found, family=with_strata(chosen, given), sources=kept)

    @property
    def predicted(self) -> str:
        """The name of what a prediction is of, such as `disease = yes`."""
        name = "status" if "status" in self.family.outcome_type.options else self.name
        name = self.sources["status"].label if "status" in self.sources else name
        return name if self.event in (None, 1) else f"{name} = {self.event}"

    @property
    def note(self) -> str | None:
        """What summaries say about the statuses and the rows of a time to an event."""
        notes = []
        if causes := self.family.axis.labels if self.family.axis.is_separate else ():
            notes.append(
                f"Risks are the cumulative incidence of {causes[0]!r}, with {listed(causes[1:])} "
                "competing. Hazard ratios are cause-specific."
            )
        if len(self.censored) > 1:
            notes.append(
                f"The statuses {listed(self.censored)} all count as censored. If one is a "
                "competing event, the risks ignore it: they are too high for people who could have "
                "it first."
            )
        if isinstance(self.family, Survival) and self.family.has_episodes:
            notes.append("People have several rows. A risk holds a row's covariates fixed.")
        return " ".join(notes) or None

    @property
    def strata_sources(self) -> list[Expression]:
        """The expressions that make the strata, in the order of a stratum's labels."""
        return [source for role, source in sorted(self.sources.items()) if is_strata(role)]

    @property
    def row_variables(self) -> list[str]:
        """The columns beside the design's that a prediction reads: the entry's and the strata's."""
        own = (x for role, x in self.sources.items() if role == "entry" or is_strata(role))
        return list(dict.fromkeys(name for source in own for name in source.variables))

    def read(
        self,
        new: Any,
        *,
        y: Any = None,
        status: Any = None,
        weights: Any = None,
        offset: Any = None,
        trials: Any = None,
        need_y: bool,
        need_weights: bool = False,
    ) -> Observations:
        """Read new rows. Each argument defaults to the column that was named at fitting."""
        frame = as_frame(new)
        outcome = outcome_values(y, status, frame) if need_y else {"y": None, "status": None}
        for option, value in (("trials", trials), ("status", outcome["status"])):
            if value is not None:
                require_option(self.family, option)
        if offset is not None and not self.has_offset:
            raise ValueError("offset was given, but the model was fitted without one.")
        passed = {**outcome, "weights": weights, "offset": offset, "trials": trials}
        need_status = need_y and "status" in self.family.outcome_type.options
        named = named_sources(passed, frame, None)
        sources = {role: with_named_labels(source) for role, source in named.items()}
        wanted = {"y": need_y, "status": need_status, "weights": need_weights}
        required = wanted | {
            "weights": need_weights and "weights" in self.sources,
            "offset": self.has_offset,
            "trials": self.has_trials and need_y,
        }
        for role, value in passed.items():
            source = self.sources.get(role)
            if value is not None or not wanted.get(role, True):
                continue
            if source is not None and all(name in frame.columns for name in source.variables):
                sources[role] = source
            elif required[role]:
                what = f"the outcome {self.name!r}" if role == "y" else f"the model's {role}"
                column = f", or include the column {listed(source.variables)}" if source else ""
                raise ValueError(f"This needs {what} for the new rows. Pass {role}={column}.")
        sources |= self._follow_up_sources(frame, need_y)
        require_known_values(sources.values(), frame)
        given = given_series(passed, frame, sources)
        given |= {role: source.series(frame) for role, source in sources.items()}
        for role, series in given.items():
            if (gaps := gaps_in(series)).any():
                raise ValueError(
                    f"{role} ({series.name!r}) has {counted(gaps.sum(), 'missing value')}, in row "
                    f"{listed(frame.index[gaps])}. Fill the gaps, or leave these rows out."
                )
        return self.observations(given, len(frame))

    def _follow_up_sources(self, frame: pd.DataFrame, need_y: bool) -> dict[str, Expression]:
        """Choose the columns that new rows need beside their time and status, or that they have."""
        found, has_episodes = {}, isinstance(self.family, Survival) and self.family.has_episodes
        for role, source in self.sources.items():
            if role in _OUTCOME | _NUMBERS or (role in ("id", "cause") and not need_y):
                continue
            if all(name in frame.columns for name in source.variables):
                found[role] = source
            # A person whose covariates are held fixed is otherwise at risk from the start.
            elif role != "id" and not (role == "entry" and has_episodes):
                raise ValueError(
                    f"This needs the model's {role.split()[0]} for the new rows. Include the "
                    f"column {listed(source.variables)}."
                )
        return found

    def observations(self, given: Mapping[str, pd.Series], rows: int) -> Observations:
        """Check and convert the outcome, weights, offset and trials, from series without gaps."""
        extras = {role: role_numbers(role, given[role]) for role in given.keys() & _NUMBERS}
        if "y" not in given:
            obs = Observations.of(np.zeros(rows), **extras)
        elif "status" in given:
            obs = Observations.of(self._coded(given["status"], self.labels or ("0", "1")), **extras)
        elif self.labels is None or "trials" in given:
            obs = Observations.of(numbers_in(given["y"]), **extras)
        else:
            obs = Observations.of(self._coded(given["y"], self.labels), **extras)
        if isinstance(self.family, Survival):
            obs = replace(obs, follow_up=follow_up_of(self.family, given, obs.y, self.censored))
        if "y" in given:
            self.family.outcome_type.check_values(obs, self.name)
        return obs

    def require_variation(self, obs: Observations, where: str = "") -> None:
        """Refuse an outcome that is the same in all rows of positive weight."""
        obs = obs.take(np.flatnonzero(obs.mass > 0))
        if not len(obs):
            raise ValueError("No row has a positive weight.")
        self.family.outcome_type.check_training(obs, self.name, where)

    def learnt(self, obs: Observations, where: str = "") -> Self:
        """Let the family learn from these training rows, whose outcome must vary."""
        self.require_variation(obs, where)
        return replace(self, family=self.family.learnt(obs))

    def _coded(self, y: pd.Series, labels: tuple[str, ...]) -> Floats:
        if ((found := places_among(y, labels)) < 0).any():
            others = distinct(y[found < 0])[1]
            either = " or ".join(map(repr, labels))
            if len(labels) > 2:
                either = f"one of {listed(labels, 12)}"
            raise ValueError(
                f"The outcome {y.name!r} must be {either}, as in "
                f"training, but it holds {listed(others)}. Recode those rows, or leave them out."
            )
        if not self.family.classes:
            found = found == len(labels) - 1  # the last label is the event
        return found.astype(float)


def is_structured(y: Any) -> bool:
    return getattr(getattr(y, "dtype", None), "names", None) is not None


def outcome_values(y: Any, status: Any, frame: pd.DataFrame) -> dict[str, Any]:
    """Return `y` and `status` by name, taking apart scikit-survival's structured array."""
    if not is_structured(y):
        return {"y": y, "status": status}
    fields = y.dtype.names
    if len(fields) != 2 or y.dtype[0].kind != "b" or status is not None:
        raise ValueError(
            "A structured y must have two fields, a boolean status and then the time, and comes "
            f"without status=. Its fields are {y.dtype}."
        )
    status, time = (beside(frame, y[field], "y").rename(field) for field in fields)
    return {"y": time, "status": status}


def named_sources(
    passed: Mapping[str, Any], frame: pd.DataFrame, context: Mapping[str, Any] | None
) -> dict[str, Expression]:
    """Parse the arguments that are text: a column's name, or an expression such as "log(days)"."""
    sources = {}
    for role, text in passed.items():
        if not isinstance(text, str):
            continue
        if text in frame.columns:
            sources[role] = Expression.column(text)
            continue
        names = Names(frame.columns, context)
        try:
            if "(" not in text and "`" not in text:
                raise names.unknown(text)
            sources[role] = with_text(fixed_expression(names, names.hide(text), "It"), frame)
        except ValueError as error:
            raise ValueError(f"{role}={text!r} can't be read. {error}") from None
    return sources


def learn_sources(
    sources: Mapping[str, Expression], table: pd.DataFrame, notes: list[str]
) -> dict[str, Expression]:
    """Record the training rows' labels in the expressions of the outcome, weights and so on."""
    for source in sources.values():
        for name in () if source.is_column else source.text:
            refuse_twins(name, distinct_labels(table[name])[1])
    return {
        role: with_known_values(source, table, notes, source.quantities, role)
        for role, source in sources.items()
    }


def given_series(
    passed: Mapping[str, Any], frame: pd.DataFrame, sources: Mapping[str, Expression]
) -> dict[str, pd.Series]:
    """Turn the arguments that are values into series under the table's index, named for errors."""
    values = {role: v for role, v in passed.items() if v is not None and role not in sources}
    given = {role: beside(frame, value, role) for role, value in values.items()}
    # An array has no index to check against, but the series must still agree with each other.
    indexed = [(role, v.index) for role, v in values.items() if isinstance(v, pd.Series)]
    for role, index in indexed[1:]:
        require_same_index(indexed[0][1], indexed[0][0], index, role)
    names = {r: str(x.name) for r, x in given.items() if r in _OUTCOME and x.name is not None}
    return {role: series.rename(names.get(role, role)) for role, series in given.items()}


def role_numbers(role: str, series: pd.Series) -> Floats:
    """Read weights, an offset or trials as checked numbers, with NaN at gaps."""
    numbers = numbers_in(series)
    bad = (numbers < 0) & (role != "offset")
    if role == "trials":
        bad |= numbers % 1 > 0
    if bad.any():
        rule = "be whole numbers from 0 up" if role == "trials" else "not be negative"
        column = "" if series.name == role else f" (column {series.name!r})"
        raise ValueError(
            f"{role}{column} must {rule}, but row {listed(series.index[bad][:1])} has "
            f"{numbers[bad][0]:g}."
        )
    return numbers


def _check_labels(name: str, values: list[Any], are_declared: bool, family: str | None) -> None:
    refuse_dates(name, values)
    labels = sorted(map(label_of, values))
    are_declared |= family == "multinomial" and spell_numbers(labels)
    if len(labels) > 2 and not are_declared and look_like_numbers(labels):
        raise ValueError(not_numbers(name, values))
    refuse_twins(name, values)


def _family_of(y: pd.Series, values: list[Any], has_offset: bool) -> str:
    """Choose the default family for an outcome of three or more values, or ask for one."""
    if has_order(y):
        return family_of_classes(y)
    if holds_numbers(y):
        return _family_of_numbers(y, has_offset)
    raise ValueError(
        f"The outcome {y.name!r} has {len(values):,} values "
        f'({listed(sorted(map(label_of, values)), 8)}). Say family="multinomial" for classes, or '
        'for grades make it an ordered pandas.Categorical, which gets family="ordinal". If it '
        "should have two values, recode the others or mark them as missing."
    )


def _family_of_numbers(y: pd.Series, has_offset: bool) -> str:
    numbers = numbers_in(y)
    values, counts = np.unique(numbers, return_counts=True)
    if (stray := _stray_codes(values, counts, has_offset)).any():
        rest = values[~stray]
        raise ValueError(
            f"The outcome {y.name!r} is {rest[0]:g} {'or' if len(rest) == 2 else 'to'} "
            f"{rest[-1]:g}, but for {', '.join(map(label_of, values[stray]))} in row "
            f"{listed(y.index[np.isin(numbers, values[stray])])}. If that is a code for a gap, "
            'replace it with NaN and use missing="drop". If it is a real value, say '
            'family="gaussian"; or "poisson" or "negative_binomial" for counts, "ordinal" for '
            'grades, or "multinomial" for classes.'
        )
    if _may_be_counts(values, has_offset):
        raise ValueError(
            f"The outcome {y.name!r} holds whole numbers from {values[0]:g} to {values[-1]:g} "
            f"({len(values)} values), which may be counts, grades or classes. Say which: "
            'family="poisson" or "negative_binomial" for counts, family="ordinal" for grades, '
            'family="multinomial" for classes without an order, or family="gaussian" for a '
            "measurement. For present against absent, make the outcome 0 or 1."
        )
    return "gaussian"


def _may_be_counts(values: Floats, has_offset: bool) -> bool:
    whole = values[0] >= 0 and (values == np.round(values)).all()
    return bool(whole and (len(values) <= _FEW_VALUES or values[0] == 0 or has_offset))


def _stray_codes(values: Floats, counts: Ints, has_offset: bool) -> Bools:
    """Mark the sorted values that keep the rest from being a binary outcome, grades or counts."""
    for pair in ((0, 1), (1, 2), (-1, 1)):
        others = ~np.isin(values, pair)
        if others.sum() == len(values) - 2 <= _MOST_CODES:
            odd = ((values < 0) | (values % 1 > 0)) & (counts <= _RARE * counts.sum())
            if (odd | (np.abs(values) >= _FAR))[others].all():
                return others
    negative = values < 0
    coded = negative.sum() <= min(_MOST_CODES, len(values) - 2) and all(
        _NEGATIVE_CODE.fullmatch(label_of(value)) for value in values[negative]
    )
    return negative & (coded and _may_be_counts(values[~negative], has_offset))


def require_option(family: Family, option: str) -> None:
    if option not in family.outcome_type.options:
        takers = " or ".join(
            f'"{name}"' for name, f in FAMILIES.items() if option in f.outcome_type.options
        )
        raise ValueError(f"{option} needs family={takers}, not {family.name!r}.")


def _levels(
    family: Family, name: str, values: list[Any], numeric: bool, event: object
) -> tuple[str, ...] | None:
    def labels() -> tuple[str, ...]:  # on request, as a measurement has one for every row
        return tuple(labels_in_order(values, numeric))

    at = None if event is None else int(match_labels([label_of(event)], labels())[0])
    if at == -1 and (len(values) == 2 or "status" in family.outcome_type.options):
        shown = ", ".join(labels()) if numeric else listed(labels())
        raise ValueError(f"event={event!r} is not a value of the outcome {name!r}: {shown}.")
    return family.outcome_type.coded_labels(name, labels, numeric, at)
