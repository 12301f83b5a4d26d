"""The training rows: checked, coded and ready for a model."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink._base.memory import require_memory
from pmshrink._base.options import one_of, suggestion
from pmshrink._base.text import counted, listed
from pmshrink.data.design import Design
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.parsing import Written, parse_formula, variables_of
from pmshrink.data.formula.syntax import Names
from pmshrink.data.outcome import Outcome, given_series, named_sources, outcome_values
from pmshrink.data.parts import with_text
from pmshrink.data.rounding import without_rounding
from pmshrink.data.rows import choose_rows
from pmshrink.data.tables.columns import as_slice, copy_numbers, distinct, gap_matrix
from pmshrink.data.tables.frames import (
    array_width,
    as_frame,
    as_series,
    has_index,
    require_same_index,
)
from pmshrink.data.tables.screening import refuse_row_numbers
from pmshrink.data.tables.trimming import trimmed_columns, trimmed_index
from pmshrink.data.terms import build_terms
from pmshrink.data.weights import Weights, checked_weight_type
from pmshrink.families import Family, Observations, family_named

# The one note that names columns which the model doesn't use.
_EMPTY_COLUMNS = re.compile(r"^(Left out \S+ empty columns?): .*", re.DOTALL)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    design: Design
    outcome: Outcome
    obs: Observations
    #: Rows x columns in the user's units; finite and read-only.
    X: Floats
    #: The positions of these rows among the `n_given` rows of the user's table.
    kept: Ints
    n_given: int
    #: Sentences for the summary: what was dropped or imputed.
    notes: tuple[str, ...]
    #: The names of all the user's columns, and those of them that `X` doesn't hold as they are.
    names: tuple[str, ...]
    rest: pd.DataFrame
    #: Whether the index is the user's own, so that a series beside the table must match it.
    has_index: bool
    #: Whether some of the user's columns were left out, as they are from a saved fit.
    is_trimmed: bool = False

    def __post_init__(self) -> None:
        self.X.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def family(self) -> Family:
        return self.outcome.family

    @property
    def weights(self) -> Weights:
        return Weights(self.obs.weights, self.outcome.weight_type)

    @property
    def is_wide(self) -> bool:
        return bool(self.X.shape[1] > self.weights.units.sum())

    @property
    def index(self) -> pd.Index:
        """The user's labels of the kept rows."""
        return self.rest.index

    @property
    def table(self) -> pd.DataFrame:
        """The kept rows of the user's table, with their gaps. It shares memory with `X`."""
        names, targets = self.design.plain
        held = ~pd.Index(names).isin(self.rest.columns)
        numbers = pd.DataFrame(
            self.X[:, as_slice(targets[held])], self.index, pd.Index(names)[held], copy=False
        )
        return pd.concat([numbers, self.rest], axis=1)[list(self.names)]

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any,
        *,
        status: Any = None,
        family: str | None = None,
        weights: Any = None,
        weight_type: str | None = None,
        offset: Any = None,
        trials: Any = None,
        event: object = None,
        missing: str = "raise",
        unseen: str = "raise",
    ) -> Self:
        """Every column of `X` is a term, but for those that another argument names."""
        if y is None:
            raise ValueError("y must hold the outcome, but it is None.")
        frame = as_frame(X)
        passed = {
            **outcome_values(y, status, frame),
            "weights": weights,
            "offset": offset,
            "trials": trials,
        }
        sources = named_sources(passed, frame, None)
        values = given_series(passed, frame, sources)
        for role in values.keys() & {"y", "status"}:
            name = values[role].name
            if name in frame.columns and _gives_away(frame[name], values[role], role):
                raise ValueError(f"The outcome {name!r} is also a column of X. Drop it from X.")
        reserved = {name for source in sources.values() for name in source.variables}
        names = [name for name in frame.columns.tolist() if name not in reserved]
        terms = [(name,) for name in names]
        return cls._build(
            frame, terms, set(names), values, sources, family, event, weight_type, missing, unseen
        )

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        family: str | None = None,
        weights: Any = None,
        weight_type: str | None = None,
        offset: Any = None,
        trials: Any = None,
        event: object = None,
        missing: str = "raise",
        unseen: str = "raise",
        context: Mapping[str, Any] | None = None,
    ) -> Self:
        """`context` holds the caller's own functions and constants, by name."""
        frame = as_frame(data)
        passed = {"weights": weights, "offset": offset, "trials": trials}
        sources = named_sources(passed, frame, context)
        values = given_series(passed, frame, sources)
        reserved = {name for source in sources.values() for name in source.variables}
        parsed = parse_formula(formula, Names(frame.columns.tolist(), context), reserved)
        sources |= {role: with_text(part, frame) for role, part in parsed.outcome.items()}
        return cls._build(
            frame,
            parsed.terms,
            parsed.implied,
            values,
            sources,
            family,
            event,
            weight_type,
            missing,
            unseen,
        )

    @classmethod
    def _build(
        cls,
        frame: pd.DataFrame,
        written: Sequence[Written],
        implied: Collection[str],
        values: Mapping[str, pd.Series],
        sources: Mapping[str, Expression],
        family: str | None,
        event: object,
        weight_type: str | None,
        missing: str,
        unseen: str,
    ) -> Self:
        one_of("missing", missing, ["raise", "drop", "impute"])
        one_of("unseen", unseen, ["raise", "average"])
        checked_weight_type(weight_type)
        if family is not None:
            family_named(family)
        if frame.shape[1] > max(len(frame), 1000):
            # read_csv keeps each column apart, and pandas then pays per column for every
            # operation. A copy joins them.
            frame = frame.copy()
        used = dict.fromkeys(v for term in written for f in term for v in variables_of(f))
        rows = choose_rows(frame, list(used), implied, values, sources, missing)
        outcome = Outcome.learn(rows.given, sources, family, event, weight_type)
        obs = outcome.observations(rows.given, len(rows.kept))
        weights = Weights.of(obs.weights, outcome.weight_type)
        obs = obs.reweighted(weights.values)
        outcome = outcome.learnt(obs)

        table = frame if len(rows.kept) == len(frame) else frame.iloc[rows.kept]
        outcome = outcome.with_censored(table, rows.given, obs)
        written = [term for term in written if rows.empty.isdisjoint(term)]
        table = without_rounding(table, written, rows.notes)
        terms, parts = build_terms(written, table, weights.as_counts * obs.trials, rows.notes)
        design = Design(tuple(terms), parts, None, unseen == "average", array_width(frame))
        plain, targets = design.plain
        refuse_row_numbers(table, [name for name in plain if name in implied])
        shape = (len(table), int(design.starts[-1]))
        job = f"A design of {shape[0]:,} rows x {shape[1]:,} columns"
        require_memory(shape[0] * shape[1], job, "Use fewer rows or terms.")
        X = np.empty(shape)
        copy_numbers(table, plain, X, targets)
        design.write_built(table, X)
        if missing == "impute":
            design = _with_fills(design, X, obs.mass)
            design.fill(X)

        held = set(plain) - rows.gappy
        names = tuple(table.columns.tolist())
        rest = table.iloc[:, [at for at, name in enumerate(names) if name not in held]].copy()
        rest.attrs, rest.index = {}, trimmed_index(rest.index)
        notes = tuple(dict.fromkeys(rows.notes))
        return cls(
            design, outcome, obs, X, rows.kept, len(frame), notes, names, rest, has_index(frame)
        )

    def reweighted(self, weights: Floats) -> Self:
        """The same rows and columns, with all that is learnt taken from positive weights."""
        weights = np.array(weights, float)
        if weights.shape != self.obs.y.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"weights must be {len(self.obs):,} finite numbers from 0 up.")
        scaled = Weights.of(weights, self.outcome.weight_type)
        obs = self.obs.reweighted(scaled.values)
        outcome = self.outcome.learnt(obs, " in the training rows")
        design, X = self.design, self.X
        if design.parts:
            table = self.table
            learnt = {
                number: part.relearn(table, scaled.as_counts * obs.trials)
                # Where every training row has a gap, the columns are constant whatever is learnt.
                if obs.mass[~gap_matrix(table, part.expression.variables).any(axis=1)].any()
                else part
                for number, part in design.parts.items()
            }
            design = replace(design, parts=learnt)
            built = [t for t, term in enumerate(design.terms) if term.recipe]
            columns = design.columns_of(built)
            coded = np.empty((len(X), len(columns)))
            design.restrict(built).write_built(table, coded)
            if not np.array_equal(coded, X[:, as_slice(columns)]):
                X = X.copy()
                X[:, columns] = coded
        if design.fills is not None:
            names, targets = design.plain
            gappy = np.flatnonzero(pd.Index(names).isin(self.rest.columns))
            if len(gappy):
                X = X.copy() if X is self.X else X
                copy_numbers(self.rest, [names[at] for at in gappy], X, targets[gappy])
            design = _with_fills(design, X, obs.mass)
            if len(gappy):
                design.fill(X)
        return replace(self, design=design, outcome=outcome, obs=obs, X=X)

    def with_family(self, family: Family) -> Self:
        """The same rows, under another setting of their family, such as the time of its risks."""
        return replace(self, outcome=replace(self.outcome, family=family))

    def trimmed(self, keep: Collection[str] = ()) -> Self:
        """With no column but the model's own and those in `keep`, and no unused category."""
        for name in keep:
            self._require_column(name, "keep")
        sources = self.outcome.sources.values()
        wanted = {*self.design.variables, *keep, *(v for s in sources for v in s.variables)}
        names = tuple(name for name in self.names if name in wanted)
        return replace(
            self,
            notes=tuple(_EMPTY_COLUMNS.sub(r"\1.", note) for note in self.notes),
            names=names,
            rest=trimmed_columns(self.rest.loc[:, self.rest.columns.isin(names)]),
            is_trimmed=self.is_trimmed or len(names) < len(self.names),
        )

    def row_labels(self, values: Any, option: str) -> Ints:
        """Codes from 0 per kept row, from a column's name or a label per given or kept row."""
        if isinstance(values, str | int):
            self._require_column(str(values), option)
            labels = self.table[str(values)]
        else:
            labels = as_series(values, option)
            if len(labels) == self.n_given:
                labels = labels.iloc[self.kept]
            elif len(labels) != len(self.kept):
                raise ValueError(
                    f"{option} has {counted(len(labels), 'value')}, but the table has "
                    f"{counted(self.n_given, 'row')}."
                )
            if isinstance(values, pd.Series) and self.has_index:
                require_same_index(self.index, "the table", labels.index, option)
        codes = distinct(labels.rename(option))[0]
        if (codes < 0).any():
            raise ValueError(f"{option} is missing in row {listed(self.index[codes < 0])}.")
        return codes

    def _require_column(self, name: str, option: str) -> None:
        if name in self.names:
            return
        hint = suggestion(name, self.names)
        if self.is_trimmed:
            instead = "" if option == "keep" else f", or pass the column's values as {option}"
            hint += (
                " A saved or pickled fit has only the columns that its model uses. Save the "
                f"original fit with keep=[{name!r}]{instead}."
            )
        raise ValueError(f"{option} names {name!r}, which is not a column.{hint}")


def _gives_away(column: pd.Series, outcome: pd.Series, role: str) -> bool:
    """A status may be computed from its column, as `table.status == 2` is."""
    if role == "y":
        return column.astype(object).equals(outcome.astype(object))
    codes = distinct(column)[0], distinct(outcome)[0]
    return len(set(zip(*codes, strict=True))) == len(set(codes[0]))


def _with_fills(design: Design, X: Floats, mass: Floats) -> Design:
    """Learn the plain columns' means from `X`, which is NaN at their gaps."""
    totals, seen = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for rows in blocks(*X.shape):
        present = ~np.isnan(X[rows])
        totals += mass[rows] @ np.where(present, X[rows], 0)
        seen += mass[rows] @ present
    means = np.divide(totals, seen, out=np.zeros_like(totals), where=seen > 0)
    names, targets = design.plain
    return replace(design, fills=dict(zip(names, means[targets].tolist(), strict=True)))
