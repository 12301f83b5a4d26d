"""A design's *inputs*: its columns before interactions multiply them. A gap blanks some inputs."""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.design import Design
from pmshrink.data.tables.columns import gap_matrix
from pmshrink.data.terms import Term


@dataclass(frozen=True, eq=False)
class Inputs:
    #: A term for each numeric column, basis and factor. A factor has all its levels.
    design: Design
    #: What fills each input's gaps.
    means: Floats
    #: The model's columns x the inputs that each multiplies, padded with `len(means)`.
    products: Ints
    #: The model's own design.
    source: Design

    @classmethod
    def of(cls, design: Design) -> Self:
        assert design.fills is not None
        terms = [term for term in design.terms if not term.recipe]
        means = [design.fills[term.variables[0]] for term in terms]
        plain = {term.variables[0]: range(at, at + 1) for at, term in enumerate(terms)}
        spans = {}
        for number, part in design.parts.items():
            expression = part.expression
            if part.levels is None and expression.is_column and expression.variables[0] in plain:
                spans[number] = plain[expression.variables[0]]
                continue
            spans[number] = range(len(means), len(means) + len(part.means))
            means += part.means
            columns = tuple(part.suffixes(full=True))
            terms.append(
                Term(expression.label, columns, expression.variables, recipe=((number, True),))
            )

        order = max([1, *(len(term.recipe) for term in design.terms)])
        products = np.full((design.starts[-1], order), len(means))
        for start, term in zip(design.starts, design.terms, strict=False):
            # As in `Design.coded`, reference levels and cells are the first.
            sides = [spans[n][-len(design.parts[n].suffixes(full)) :] for n, full in term.recipe]
            sides = sides or [plain[term.variables[0]]]
            cells = list(product(*sides))[-len(term.columns) :]
            products[start : start + len(cells), : len(sides)] = cells
        return cls(replace(design, terms=tuple(terms)), np.array(means), products, design)

    def read(self, frame: pd.DataFrame) -> Floats:
        """Read a table as rows x inputs, with NaN at gaps."""
        design = self.design
        values = design.matrix(frame)
        gaps = gap_matrix(frame, design.variables)
        place = {name: at for at, name in enumerate(design.variables)}
        for at in np.flatnonzero([bool(term.recipe) for term in design.terms]):
            rows = gaps[:, [place[name] for name in design.terms[at].variables]].any(axis=1)
            values[rows, design.starts[at] : design.starts[at + 1]] = np.nan
        names, targets = design.plain
        blank, columns = np.nonzero(gaps[:, [place[name] for name in names]])
        values[blank, targets[columns]] = np.nan
        return values

    def positions_in(self, whole: Self) -> Ints:
        """Find these inputs among those of the design that theirs was restricted from."""
        spans = {
            term.recipe or term.variables: span
            for term, span in zip(whole.design.terms, whole.spans, strict=True)
        }
        # A numeric column that only an interaction reads here may be a term of its own there.
        own = (spans.get(term.recipe) or spans[term.variables] for term in self.design.terms)
        return np.r_[(np.zeros(0, np.intp), *own)]

    @property
    def spans(self) -> list[slice]:
        """The positions of each term's inputs."""
        return [slice(*ends) for ends in pairwise(self.design.starts)]

    @property
    def variables(self) -> list[tuple[str, ...]]:
        """The table's columns that each input reads."""
        return [term.variables for term in self.design.terms for _ in term.columns]

    @property
    def factors(self) -> list[slice]:
        """The positions of each factor's inputs."""
        design = self.design
        return [
            span
            for span, term in zip(self.spans, design.terms, strict=True)
            if term.recipe and design.parts[term.recipe[0][0]].levels is not None
        ]


def with_ones(values: Floats) -> Floats:
    """Append a column of ones, such as the padding of `Inputs.products` points to."""
    return np.column_stack([values, np.ones(len(values))])
