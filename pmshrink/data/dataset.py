"""The training rows: checked, coded and ready for a model."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints, chunks
from pmshrink._base.memory import require_memory
from pmshrink._base.options import suggestion
from pmshrink._base.text import listed
from pmshrink.data.column_blocks import columns_by_block
from pmshrink.data.design import Design
from pmshrink.data.follow_up_columns import refuse_hidden_people, refuse_split_people
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.group_terms import named_group_terms
from pmshrink.data.formula.parsing import Formula, group_effects_of, parse_formula
from pmshrink.data.formula.syntax import Names
from pmshrink.data.groups.by_cause import GroupsByCause
from pmshrink.data.groups.checks import refuse_invented_variation, refuse_unsuitable_groups
from pmshrink.data.groups.learning import learn_groups
from pmshrink.data.kept_rows import KeptRows
from pmshrink.data.lazy_columns import is_large
from pmshrink.data.options import DataOptions
from pmshrink.data.outcome import (
    Outcome,
    given_series,
    learn_sources,
    named_sources,
    outcome_values,
)
from pmshrink.data.parts import with_text
from pmshrink.data.rounding import without_rounding
from pmshrink.data.rows import IMPUTING, choose_rows
from pmshrink.data.scaling import Scaling, observed_means
from pmshrink.data.smooths import with_suitable_curves
from pmshrink.data.tables.columns import as_slice, copy_numbers, distinct, gap_matrix, gaps_in
from pmshrink.data.tables.frames import array_width, as_frame, has_index
from pmshrink.data.tables.labels import label_codes
from pmshrink.data.tables.screening import refuse_row_numbers
from pmshrink.data.tables.trimming import trimmed_columns, trimmed_index
from pmshrink.data.terms import build_terms
from pmshrink.data.weights import Weights
from pmshrink.families import Family, Observations

# The one note that names columns which the model doesn't use.
_EMPTY_COLUMNS = re.compile(r"^(Left out \S+ empty columns?): .*", re.DOTALL)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The training rows' matrix and outcome, with the design that coded them."""

    design: Design
    outcome: Outcome
    obs: Observations
    #: Rows x columns in the user's units; finite and read-only. See `_number_type` for its type.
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
    #: Whether saving or pickling left out columns, so that an unknown name may be no mistake.
    lost_columns: bool = False

    def __post_init__(self) -> None:
        self.X.flags.writeable = False
        # Group slopes multiply columns of `X`, which folds and imputations change.
        object.__setattr__(self, "obs", self.design.valued(self.obs, self.X))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def family(self) -> Family:
        return self.outcome.family

    @property
    def weights(self) -> Weights:
        return Weights(self.obs.weights, self.outcome.weight_type)

    @cached_property
    def scaling(self) -> Scaling:
        """The columns' means and SDs in the training rows."""
        return Scaling.of(self.X, self.obs.mass)

    @property
    def is_wide(self) -> bool:
        return bool(self.X.shape[1] > self.independent_units.sum())

    @property
    def independent_units(self) -> Floats:
        """How many units each row holds, where a person's rows share theirs by time at risk."""
        if (people := self.obs.people) is None:
            return self.weights.units
        spans = self.obs.followed.exit - self.obs.followed.entries
        return self.weights.units * spans / np.bincount(people, spans)[people]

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

    @property
    def kept_rows(self) -> KeptRows:
        return KeptRows(lambda: self.table, self.index, self.kept, self.n_given, self.has_index)

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any,
        *,
        status: Any = None,
        group_effects: object = None,
        formula: str | None = None,
        context: Mapping[str, Any] | None = None,
        **data_options: Any,
    ) -> Self:
        """Build a dataset in which each column of `X` is a term, unless another argument names it.

        A `formula` without an outcome can give the terms instead.
        """
        if y is None:
            raise ValueError("y must hold the outcome, but it is None.")
        frame, options = as_frame(X), DataOptions(**data_options)
        passed = outcome_values(y, status, frame) | options.by_row
        sources = named_sources(passed, frame, None)
        values = given_series(passed, frame, sources)
        names = Names(frame.columns.tolist(), context)
        given = [] if group_effects is None else group_effects
        groups = named_group_terms(given, names, group_effects_of)
        reserved = {name for source in sources.values() for name in source.variables}
        grouping = {name for term in groups for name in term.variables}
        if formula is None:
            plain = [
                name for name in names.columns if name not in reserved and name not in grouping
            ]
            parsed = Formula({}, [(name,) for name in plain], frozenset(plain), [])
        else:
            parsed = parse_formula(formula, names, reserved | grouping, with_outcome=False)
        parsed = parsed.with_groups(groups)
        used = {*parsed.variables, *parsed.grouping}
        for role in passed.keys() & {"y", "status"}:
            if role in sources and used.issuperset(sources[role].variables):
                raise ValueError(f"The outcome {sources[role].label!r} is among the predictors.")
            name = values[role].name if role in values else None
            if name in used and _gives_away(frame[name], values[role], role):
                raise ValueError(f"The outcome {name!r} is also a column of X. Drop it from X.")
        return cls._build(frame, parsed, values, sources, options)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        context: Mapping[str, Any] | None = None,
        **data_options: Any,
    ) -> Self:
        """Build a dataset from a formula. `context` holds the caller's functions and constants."""
        frame, options = as_frame(data), DataOptions(**data_options)
        sources = named_sources(options.by_row, frame, context)
        values = given_series(options.by_row, frame, sources)
        reserved = {name for source in sources.values() for name in source.variables}
        parsed = parse_formula(formula, Names(frame.columns.tolist(), context), reserved)
        return cls._build(frame, parsed, values, sources, options)

    @classmethod
    def _build(
        cls,
        frame: pd.DataFrame,
        parsed: Formula,
        values: Mapping[str, pd.Series],
        sources: Mapping[str, Expression],
        options: DataOptions,
    ) -> Self:
        missing, imputations = options.missing, options.imputation_count
        sources = _all_sources(frame, parsed, sources)
        if frame.shape[1] > max(len(frame), 1000):
            # read_csv keeps each column apart, and pandas then pays per column for every
            # operation. A copy joins them.
            frame = frame.copy()
        implied, grouping = parsed.implied, parsed.grouping
        rows = choose_rows(frame, parsed.variables, implied, values, sources, missing, grouping)
        table = frame if len(rows.kept) == len(frame) else frame.iloc[rows.kept]
        sources = learn_sources(sources, table, rows.notes)
        given = rows.given | {role: source.series(table) for role, source in sources.items()}
        meaning = options.family, options.event, options.weight_type, options.censored
        outcome = Outcome.learn(given, sources, *meaning)
        obs = outcome.observations(given, len(rows.kept))
        if obs.follow_up and "id" not in given:
            refuse_hidden_people(obs.follow_up, table)
        weights = Weights.of(obs.weights, outcome.weight_type)
        obs = obs.reweighted(weights.values)
        outcome = outcome.learnt(obs)

        written = [
            term for term in with_suitable_curves(parsed, table) if rows.empty.isdisjoint(term)
        ]
        table = without_rounding(table, written, rows.notes)
        terms, parts = build_terms(written, table, weights.as_counts * obs.trials, rows.notes)
        built = dict(zip(written, terms, strict=True))
        blocks = learn_groups(parsed.groups, table, built, parts)
        if (axis := outcome.family.axis).is_separate:
            blocks = tuple(GroupsByCause.beside(block, axis) for block in blocks)
        if added := [built[term].name for term in parsed.added]:
            rows.notes.append(f"Added {listed(added)} to the terms, for the groups' mean slope.")
        design = Design(tuple(terms), parts, None, options.unseen == "average", array_width(frame))
        design, obs = design.with_blocks(blocks), replace(obs, blocks=blocks)
        by_block = columns_by_block(options.blocks, parsed.variables, design.variables)
        design = replace(design, column_blocks=by_block)
        plain = design.plain[0]
        refuse_row_numbers(table, [name for name in plain if name in implied])
        shape = (len(table), int(design.starts[-1]))
        job = f"A design of {shape[0]:,} rows x {shape[1]:,} columns"
        dtype = np.dtype(float) if imputations else _number_type(design, table)
        require_memory(shape[0] * shape[1] * dtype.itemsize / 8, job, "Use fewer rows or terms.")
        X = design.coded(table, dtype)
        if missing in IMPUTING:
            design = replace(design, imputations=imputations, joint_gaps=imputations > 0)
            design = _with_fills(design, X, obs.mass)
            design.fill(X)
        if obs.follow_up and obs.follow_up.stratum is not None:
            _refuse_terms_of_strata(design, X, obs.follow_up.stratum)
        dropped = 1 - len(table) / len(frame)
        for block in (block.valued(design.column_names, X) for block in blocks):
            refuse_unsuitable_groups(block, outcome.family, obs, weights, dropped)
            if missing == "impute":
                refuse_invented_variation(block, design, table, X, rows.gappy)

        held = set(plain) - rows.gappy - set(grouping)
        names = tuple(table.columns.tolist())
        rest = table.iloc[:, [at for at, name in enumerate(names) if name not in held]].copy()
        rest.attrs, rest.index = {}, trimmed_index(rest.index)
        notes = tuple(dict.fromkeys(rows.notes))
        return cls(
            design, outcome, obs, X, rows.kept, len(frame), notes, names, rest, has_index(frame)
        )

    def reweighted(self, weights: Floats) -> Self:
        """Reweight the rows, and learn levels, knots and fills from those of positive weight."""
        weights = np.array(weights, float)
        if weights.shape != self.obs.y.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"weights must be {len(self.obs):,} finite numbers from 0 up.")
        scaled = Weights.of(weights, self.outcome.weight_type)
        obs = self.obs.reweighted(scaled.values)
        outcome = self.outcome.learnt(obs, " in the training rows")
        trained = tuple(block.trained_on(np.flatnonzero(obs.mass > 0)) for block in obs.blocks)
        design, obs, X = self.design.with_blocks(trained), replace(obs, blocks=trained), self.X
        if built := design.relearnt_terms:
            table = self.table
            learnt = {
                number: part.relearn(table, scaled.as_counts * obs.trials)
                for number, part in design.restrict(built).parts.items()
                # Where every training row has a gap, the columns are constant whatever is learnt.
                if obs.mass[~gap_matrix(table, part.expression.variables).any(axis=1)].any()
            }
            design = replace(design, parts={**design.parts, **learnt})
            columns = design.columns_of(built)
            coded = design.restrict(built).coded(table, X.dtype)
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

    def restricted(self, terms: Sequence[int]) -> Self:
        """Keep only these terms, and those with group slopes."""
        terms = sorted({*terms, *self.design.sloped_terms})
        design, X = self.design.restrict(terms), self.X[:, self.design.columns_of(terms)]
        held = {*design.plain[0], *self.rest.columns}
        # A column that only X held may still be a side of a kept term.
        sides = self.table[[name for name in design.variables if name not in held]]
        rest = pd.concat([self.rest, sides.copy()], axis=1)
        names = tuple(name for name in self.names if name in held or name in rest)
        return replace(self, design=design, X=np.ascontiguousarray(X), names=names, rest=rest)

    def without_blocks(self) -> Self:
        """Drop the sparse blocks, as an equation for new levels reads none."""
        return replace(self, design=self.design.with_blocks(()), obs=replace(self.obs, blocks=()))

    def with_family(self, family: Family) -> Self:
        """Give the rows another setting of their family, such as the time of its risks."""
        return replace(self, outcome=replace(self.outcome, family=family))

    def trimmed(self, keep: Collection[str] = ()) -> Self:
        """Drop unused categories, and all columns but the model's own and those in `keep`."""
        for name in keep:
            self._require_column(name, "keep")
        sources = self.outcome.sources.values()
        wanted = {*self.design.variables, *keep, *(v for s in sources for v in s.variables)}
        wanted.update(self.design.block_variables)
        names = tuple(name for name in self.names if name in wanted)
        return replace(
            self,
            notes=tuple(_EMPTY_COLUMNS.sub(r"\1.", note) for note in self.notes),
            names=names,
            rest=trimmed_columns(self.rest.loc[:, self.rest.columns.isin(names)]),
            lost_columns=self.lost_columns or len(names) < len(self.names),
        )

    def held_together(self, groups: Any) -> Ints | None:
        """Code the rows that validation must keep together: the user's `groups`, or each person."""
        people = self.obs.people
        if groups is None:
            return people
        codes = self.row_labels(groups, "groups")
        refuse_split_people(codes, people)
        return codes

    def row_labels(self, values: Any, option: str) -> Ints:
        """Number the kept rows' `labels` from 0."""
        name = values if isinstance(values, str) else option
        return label_codes(self.labels(values, option).rename(name))

    def labels(self, values: Any, option: str) -> pd.Series:
        """Label each kept row, from a column's or group term's name or a value for each row."""
        if isinstance(values, str | int) and not set(str(values).split(":")) <= set(self.names):
            self._require_column(str(values), option)
        return self.kept_rows.labels(values, option)

    def _require_column(self, name: str, option: str) -> None:
        if name in self.names:
            return
        hint = suggestion(name, self.names)
        for block in self.design.blocks if "/" in name else ():
            hint = f" The group terms are {listed(dict.fromkeys(block.grouping_names))}."
        if self.lost_columns:
            instead = "" if option == "keep" else f", or pass the column's values as {option}"
            hint += (
                " A saved or pickled fit has only the columns that its model uses. Save the "
                f"original fit with keep=[{name!r}]{instead}."
            )
        raise ValueError(f"{option} names {name!r}, which is not a column.{hint}")


def _gives_away(column: pd.Series, outcome: pd.Series, role: str) -> bool:
    """Tell whether a column is the outcome, or the source of a status as in `status == 2`."""
    if role == "y":
        return column.astype(object).equals(outcome.astype(object))
    codes = distinct(column)[0], distinct(outcome)[0]
    return len(set(zip(*codes, strict=True))) == len(set(codes[0]))


def _all_sources(
    frame: pd.DataFrame, parsed: Formula, named: Mapping[str, Expression]
) -> dict[str, Expression]:
    """Add a formula's sources to those of the options, and the column that a status tests."""
    if both := sorted(named.keys() & parsed.outcome.keys()):
        raise ValueError(f"The formula gives the {both[0]}, so leave out {both[0]}=.")
    found = {**named, **{role: with_text(part, frame) for role, part in parsed.outcome.items()}}
    if (status := found.get("status")) and not status.is_column and len(status.variables) == 1:
        (name,) = status.variables
        if not gaps_in(frame[name])[~gaps_in(status.series(frame))].any():
            found["cause"] = Expression.column(name)
    return found


def _refuse_terms_of_strata(design: Design, X: Floats, strata: Ints) -> None:
    """Refuse terms that vary only between the strata, whose baselines leave them no meaning."""
    firsts, varies = X[np.unique(strata, return_index=True)[1]], np.zeros(X.shape[1], bool)
    for part in chunks(*X.shape):
        varies |= (X[part] != firsts[strata[part]]).any(axis=0)
    is_told = ~varies & (np.ptp(firsts, axis=0) > 0)
    if found := [
        t.name for at, t in enumerate(design.terms) if is_told[design.columns_of([at])].any()
    ]:
        raise ValueError(
            f"The strata already tell {listed(found)}, so it has no hazard ratio. Take it out of "
            "the terms, or out of the strata."
        )


def _number_type(design: Design, table: pd.DataFrame) -> np.dtype:
    """Choose float32 for a large table that mostly has that type, if it holds the rest exactly."""
    single, double = np.dtype(np.float32), np.dtype(float)
    if not is_large(len(table), design.starts[-1]):
        return double
    kinds = table.dtypes.to_dict()
    others = [t for t, x in enumerate(design.terms) if x.recipe or kinds[x.variables[0]] != single]
    rest = design.restrict(others)
    if rest.starts[-1] > design.starts[-1] / 4:
        return double
    coded = rest.coded(table)
    with np.errstate(over="ignore"):
        return single if np.array_equal(coded, coded.astype(single), equal_nan=True) else double


def _with_fills(design: Design, X: Floats, mass: Floats) -> Design:
    """Learn the plain columns' means from `X`, which is NaN at their gaps."""
    (names, targets), means = design.plain, observed_means(X, mass)
    return replace(design, fills=dict(zip(names, means[targets].tolist(), strict=True)))
