"""How a table becomes a matrix. A design holds what was learnt in training, and no rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import starmap
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from pmshrink._base.arrays import Floats, Ints, chunks
from pmshrink._base.options import one_or_many, suggestion
from pmshrink._base.text import counted, listed
from pmshrink.blocks import SparseBlock
from pmshrink.data.column_blocks import OTHER
from pmshrink.data.conditions import require_known_values
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.syntax import quoted
from pmshrink.data.parts import Part
from pmshrink.data.tables.columns import copy_numbers, gaps_in
from pmshrink.data.tables.frames import array_width, as_frame, positions_of
from pmshrink.data.terms import Term
from pmshrink.data.typical import Typical
from pmshrink.families import Observations


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A model's terms and sparse blocks, with all that coding new rows takes."""

    terms: tuple[Term, ...]
    #: What the terms' recipes refer to.
    parts: Mapping[int, Part]
    #: The training mean of each plain numeric column; None unless gaps are imputed.
    fills: Mapping[str, float] | None = None
    average_unseen: bool = False
    #: The number of columns, if the training table was an array without names.
    array_width: int | None = None
    #: The sparse blocks, without rows. The matrix lacks their columns. Restrictions keep them.
    blocks: tuple[SparseBlock, ...] = ()
    #: Typical values of the variables other than factors, in a model that may lose its rows.
    typical: Mapping[str, Typical] | None = None
    #: How many times a fit imputes the training rows' gaps; 0 unless missing="multiple".
    imputations: int = 0
    #: Whether means and densities allow for a row's gaps being collinear or multiplied, as draws
    #: always do. Files from before this was so go on predicting as they did.
    joint_gaps: bool = False
    #: The variables of each of the user's `blocks=`. A restriction keeps every block's name.
    column_blocks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Design({listed(term.name for term in self.terms)})"

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return tuple(column for term in self.terms for column in term.columns)

    @cached_property
    def starts(self) -> Ints:
        """Term `t` owns the matrix columns `starts[t]:starts[t + 1]`."""
        return np.cumsum([0, *(len(term.columns) for term in self.terms)], dtype=np.intp)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The table's columns that a prediction needs."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term.variables))

    @cached_property
    def sloped_terms(self) -> list[int]:
        """The positions of the terms that have group slopes. Every submodel holds them."""
        if not (columns := {x for block in self.blocks for _, own in block.sloped for x in own}):
            return []
        return [t for t, term in enumerate(self.terms) if columns.intersection(term.columns)]

    @cached_property
    def curves(self) -> dict[int, int | None]:
        """By the position of each smooth's curve, that of its straight line if that is here."""

        def expression(t: int) -> Expression:
            recipe, name = self.terms[t].recipe, self.terms[t].variables[0]
            return self.parts[recipe[0][0]].expression if recipe else Expression.column(name)

        found: dict[int, int | None] = {}
        for t, term in enumerate(self.terms):
            if term.recipe and (own := expression(t)).is_curve:
                parents = self.find(term.parents, "parents")
                found[t] = next((p for p in parents if own.is_curve_of(expression(p))), None)
        return found

    @cached_property
    def smooths(self) -> dict[int, int]:
        """By the position of each smooth's straight line, that of its curve."""
        return {line: curve for curve, line in self.curves.items() if line is not None}

    @cached_property
    def block_of_variables(self) -> dict[str, str]:
        """The name of each variable's block, if the user gave blocks."""
        return {name: block for block, own in self.column_blocks.items() for name in own}

    @cached_property
    def block_of_terms(self) -> list[str]:
        """Each term's block. A term whose variables are in several is in that of the others."""
        found = ({self.block_of_variables.get(v, OTHER) for v in t.variables} for t in self.terms)
        return [blocks.pop() if len(blocks) == 1 else OTHER for blocks in found]

    @property
    def relearnt_terms(self) -> list[int]:
        """The terms whose parts a fold learns again. A plain column's curve has only its fill."""
        kept = {curve for line, curve in self.smooths.items() if not self.terms[line].recipe}
        kept = kept if self.fills is None else set()
        return [t for t, term in enumerate(self.terms) if term.recipe and t not in kept]

    @property
    def is_relearnt(self) -> bool:
        """Whether a fold learns its own levels, knots or fills, and so may copy the columns."""
        return bool(self.relearnt_terms) or self.fills is not None

    @property
    def block_variables(self) -> list[str]:
        """The table's columns that give the sparse blocks their levels."""
        return [name for block in self.blocks for name in block.variables]

    @cached_property
    def plain(self) -> tuple[list[str], Ints]:
        """The numeric columns that are used as they stand, and their places in the matrix."""
        at = [t for t, term in enumerate(self.terms) if not term.recipe]
        return [self.terms[t].variables[0] for t in at], self.starts[at]

    @cached_property
    def factors(self) -> dict[str, Part]:
        """The part of each variable that is coded as a factor as it stands."""
        parts = [part for part in self.parts.values() if part.levels and part.expression.is_column]
        return {part.expression.variables[0]: part for part in reversed(parts)}

    @cached_property
    def text_variables(self) -> set[str]:
        """The variables that hold labels, not numbers."""
        return {name for part in self.parts.values() for name in part.expression.text}

    def find(self, names: Any, option: str) -> list[int]:
        """Find the positions of the named terms, each once. Errors name `option`."""
        return list(dict.fromkeys(self._position(str(name), option) for name in one_or_many(names)))

    def find_whole(self, names: Any, option: str) -> list[int]:
        """Do as `find` does, but take `s(x)` for both of its terms, as a formula does."""
        found = (x for t in self.find(names, option) for x in (self.curves.get(t), t))
        return [term for term in dict.fromkeys(found) if term is not None]

    def parents_by_term(self) -> dict[int, list[int]]:
        """Map each term that has parents to their positions, each after its own parents."""
        return {
            at: sorted(self.find(term.parents, "parents"), key=lambda p: len(self.terms[p].parents))
            for at, term in enumerate(self.terms)
            if term.parents
        }

    def columns_of(self, terms: Sequence[int]) -> Ints:
        """List the matrix columns of these terms, in the terms' given order."""
        spans = [range(self.starts[t], self.starts[t + 1]) for t in terms]
        return np.array([column for span in spans for column in span], np.intp)

    def terms_holding(self, columns: Ints) -> list[int]:
        """Find the terms of these columns, together with those that every submodel holds."""
        owners = np.searchsorted(self.starts, columns, "right") - 1
        return sorted({*owners.tolist(), *self.sloped_terms})

    def restrict(self, terms: Sequence[int]) -> Self:
        """Keep only these terms, in this order and with the same coding."""
        chosen = [self.terms[t] for t in terms]
        names = {term.name for term in chosen}
        for at, term in enumerate(chosen):
            if not names.issuperset(term.parents):
                chosen[at] = replace(term, parents=tuple(p for p in term.parents if p in names))
        parts = {number: self.parts[number] for term in chosen for number, _ in term.recipe}
        fills = self.fills
        if fills is not None:
            fills = {t.variables[0]: fills[t.variables[0]] for t in chosen if not t.recipe}
        typical = self.typical
        if typical is not None:
            typical = {v: typical[v] for t in chosen for v in t.variables if v in typical}
        design = replace(self, terms=tuple(chosen), parts=parts, fills=fills, typical=typical)
        if not self.column_blocks:
            return design
        blocks: dict[str, list[str]] = {name: [] for name in self.column_blocks}
        for name in design.variables:
            blocks[self.block_of_variables[name]].append(name)
        return replace(design, column_blocks={name: tuple(own) for name, own in blocks.items()})

    def with_blocks(self, blocks: Sequence[SparseBlock]) -> Self:
        """Take these sparse blocks in place of the design's own, and drop their rows."""
        if not blocks and not self.blocks:
            return self  # with its cached tables, which cost a loop over all terms
        return replace(self, blocks=tuple(block.take(np.empty(0, np.intp)) for block in blocks))

    def read_blocks(self, table: pd.DataFrame, obs: Observations) -> Observations:
        """Give a table's observations their sparse blocks, unless they have them already."""
        if obs.blocks or not self.blocks:
            return obs
        obs = replace(obs, blocks=tuple(block.read(table) for block in self.blocks))
        if not self.sloped_terms:
            return obs
        sloped = self.restrict(self.sloped_terms)
        return sloped.valued(obs, sloped.matrix(table))

    def valued(self, obs: Observations, X: Floats) -> Observations:
        """Give the rows' sparse blocks their slopes' values, from the rows' matrix."""
        blocks = tuple(block.valued(self.column_names, X) for block in obs.blocks)
        return replace(obs, blocks=blocks) if blocks else obs

    def matrix(self, new: Any) -> Floats:
        """Code a table as rows x columns in the user's units, with no intercept and every row."""
        frame = as_frame(new)
        width = array_width(frame)
        if None not in (width, self.array_width) and width != self.array_width:
            raise ValueError(
                f"The array has {counted(frame.shape[1], 'column')}, but the model was made from "
                f"one with {self.array_width}. Pass them all, or a table with the names "
                f"{listed(self.variables)}."
            )
        positions_of(frame, self.variables)
        X = self.coded(frame)
        if self.fills is None:
            self._refuse_gaps(frame, X)
        else:
            self.fill(X)
        return X

    def require_known_codes(self, frame: pd.DataFrame) -> None:
        """Refuse new rows in which a column that a condition tests is coded differently."""
        if not self.average_unseen:
            advice = ', or make the model with unseen="average" if new values are expected'
            require_known_values((part.expression for part in self.parts.values()), frame, advice)

    def coded(self, frame: pd.DataFrame, dtype: DTypeLike = float) -> Floats:
        """Code a table as `matrix` does, but leave NaN at its gaps."""
        X, (names, targets) = np.empty((len(frame), self.starts[-1]), dtype), self.plain
        copy_numbers(frame, names, X, targets)

        def code(number: int, full: bool) -> Floats:
            return self.parts[number].columns(frame, full, self.average_unseen)

        code_once = cache(code)  # only for interactions, which share their parts
        for t, term in enumerate(self.terms):
            if term.recipe:
                sides = starmap(code_once if len(term.recipe) > 1 else code, term.recipe)
                X[:, self.starts[t] : self.starts[t + 1]] = term.product_of(sides)
        return X

    def fill(self, X: Floats) -> None:
        """Put the training means into the gaps of the plain columns."""
        assert self.fills is not None
        names, targets = self.plain
        means = np.zeros(X.shape[1])
        means[targets] = [self.fills[name] for name in names]
        for rows in chunks(*X.shape):
            np.copyto(X[rows], means, where=np.isnan(X[rows]))

    def _refuse_gaps(self, frame: pd.DataFrame, X: Floats) -> None:
        names, targets = self.plain
        gappy = np.isnan(X.min(axis=0, initial=0))[targets]
        suspects = [names[at] for at in np.flatnonzero(gappy)]
        suspects += [name for part in self.parts.values() for name in part.expression.variables]
        for name in dict.fromkeys(suspects):
            if (gaps := gaps_in(frame[name])).any():
                raise ValueError(
                    f"Column {name!r} has {counted(gaps.sum(), 'missing value')} (NaN), in row "
                    f"{listed(frame.index[gaps])}. A prediction never drops a row: fill the gaps, "
                    'leave these rows out, or make the model with missing="impute".'
                )

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {term.name: t for t, term in enumerate(self.terms)}

    @cached_property
    def _by_spelling(self) -> dict[object, list[int]]:
        spellings: dict[object, list[int]] = {}
        for t, term in enumerate(self.terms):
            is_column = term.name in (term.variables[0], quoted(term.variables[0]))
            key = quoted(term.variables[0]) if is_column else _spelling(term.name)
            spellings.setdefault(key, []).append(t)
        return spellings

    def _position(self, name: str, option: str) -> int:
        if name in self._by_name:
            return self._by_name[name]
        for key in (name, _spelling(name)):
            if len(found := self._by_spelling.get(key, [])) == 1:
                return found[0]
        if any(block.is_named(name) for block in self.blocks):
            raise ValueError(
                f"{option} names the group term {name!r}. Leave it out: group effects have their "
                "own prior, and every submodel keeps them."
            )
        readers = [t.name for t in self.terms if name in t.columns or name in t.variables]
        hint = f" It is part of {listed(readers)}." if readers else suggestion(name, self._by_name)
        raise ValueError(f"{option} names {name!r}, which is not a term of the model.{hint}")


def _spelling(name: str) -> tuple[str, ...]:
    """Reduce a term's name to a key that ignores spaces, quotes and the order of its factors."""
    return tuple(sorted(re.sub(r"[\s`]", "", name).replace('"', "'").split(":")))
