"""What variables and blocks cost to measure, and so the price of each term in a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtri

from pmshrink._base.arrays import Bools, Floats
from pmshrink._base.options import suggestion
from pmshrink.data import Dataset, Design
from pmshrink.data.column_blocks import matching

# Beside free variables, a term with nothing to pay counts as this share of the lowest cost.
_FREE_SHARE = 0.1
# Any column removes some KL by luck, which would put cheap noise ahead of a dear effect. So the
# drop that so many terms of noise would exceed has nearly the dearest term's price: the ratio of
# prices counts only to this power.
_LUCKY_TERMS, _LUCK_POWER = 0.2, 0.25


@dataclass(frozen=True)
class Costs:
    """The positive costs of variables and of blocks, by name. All others are free."""

    variables: tuple[tuple[str, float], ...]
    blocks: tuple[tuple[str, float], ...]

    @classmethod
    def of(cls, given: Any, design: Design) -> Self | None:
        """Read `costs=`. A variable's own entry overrides a pattern that matches it."""
        if given is None:
            return None
        if not isinstance(given, Mapping | pd.Series):
            raise TypeError(f'costs must be a mapping such as {{"il6": 5}}, not {given!r}.')
        known, blocks = dict.fromkeys(design.variables), design.column_blocks
        named, matched, of_blocks = dict[str, float](), dict[str, float](), dict[str, float]()
        for key, cost in given.items():
            name = str(key)
            if (
                isinstance(cost, bool)
                or not isinstance(cost, Real)
                or not 0 <= float(cost) < np.inf
            ):
                raise ValueError(f"The cost of {name!r} must be a number from 0 up, not {cost!r}.")
            if name in blocks and name in known and blocks[name] != (name,):
                raise ValueError(f"costs names {name!r}, a block and a column. Rename the block.")
            if name in blocks or name in known:
                (of_blocks if name in blocks else named)[name] = float(cost)
            elif not (columns := matching(name, known)):
                raise ValueError(
                    f"costs names {name!r}, which is neither a variable nor a block of the model."
                    + suggestion(name, [*blocks, *known])
                )
            else:
                for column in set(columns) - set(map(str, given.keys())):
                    if matched.setdefault(column, float(cost)) != float(cost):
                        raise ValueError(f"Two patterns in costs match {column!r}. Name it too.")
        parts = sorted((matched | named).items()), of_blocks.items()
        return cls(*(tuple(pair for pair in part if pair[1]) for part in parts))


class Prices(NamedTuple):
    """What each term's drop in KL is divided by. Each is at least the number of terms it brings."""

    own: Floats
    #: For the part of a drop that a column of noise could give.
    for_luck: Floats
    #: That part, as a share of the KL that is left.
    luck: Floats

    def credit(self, drops: Floats, left: float) -> Floats:
        lucky = np.minimum(drops, self.luck * left)
        return (drops - lucky) / self.own + lucky / self.for_luck


class Pricing:
    """Prices a design's terms. A variable or a block is paid for once, by its first term."""

    def __init__(self, costs: Costs, dataset: Dataset, forced: Sequence[int]) -> None:
        design, items = dataset.design, [*costs.variables, *costs.blocks]
        self._costs, self._forced = np.array([cost for _, cost in items], float), list(forced)
        variables = {name: at for at, (name, _) in enumerate(costs.variables)}
        blocks = {name: len(variables) + at for at, (name, _) in enumerate(costs.blocks)}
        by_variable = {
            name: [variables.get(name), blocks.get(design.block_of_variables.get(name, ""))]
            for name in design.variables
        }
        needs = ({x for v in term.variables for x in by_variable[v]} for term in design.terms)
        self._needs = _marks([[x for x in own if x is not None] for own in needs], len(items))
        parents, count = design.parents_by_term(), len(design.terms)
        self._parents = _marks([parents.get(t, []) for t in range(count)], count)
        self._widths, self._rows = np.diff(design.starts), dataset.independent_units.sum()

        paid = {name for t in forced for name in design.terms[t].variables}
        own = [cost for name, cost in costs.variables if name not in paid]
        if own and paid.union(variables).issuperset(design.variables):
            self._unit = min(own)
        else:
            self._unit = _FREE_SHARE * self._costs.min(initial=np.inf)

    def __call__(self, path: Sequence[int]) -> Prices:
        """Price each term, with its missing parents, beside the forced terms and this path."""
        is_open = 1 - self._taken(path)
        counts = 1 + self._parents @ is_open
        unpaid = self._needs @ np.where(self._bought(path), 0, self._costs)
        own = np.maximum(unpaid / self._unit, counts)
        dearest = counts * np.max(own / counts * is_open, initial=1)
        widths, at = np.unique(
            self._widths + self._parents @ (self._widths * is_open), return_inverse=True
        )
        luck = chdtri(widths, _LUCKY_TERMS / len(own))[at] / self._rows
        return Prices(own, dearest * (own / dearest) ** _LUCK_POWER, luck)

    def running(self, path: Sequence[int]) -> Floats:
        """Add up the cost of the forced terms and the path's first ones, for each size from 0."""
        return np.array([self._costs @ self._bought(path[:n]) for n in range(len(path) + 1)])

    def _taken(self, path: Sequence[int]) -> Floats:
        taken = np.zeros(len(self._widths))
        taken[[*self._forced, *path]] = 1
        return taken

    def _bought(self, path: Sequence[int]) -> Bools:
        return self._taken(path) @ self._needs > 0


def _marks(lists: Sequence[Sequence[int]], width: int) -> sparse.csr_array:
    """Make a matrix with a row for each list, and 1 in the columns that it holds."""
    columns = np.array([*chain(*lists)], np.intp)
    starts = np.cumsum([0, *map(len, lists)])
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(lists), width))
