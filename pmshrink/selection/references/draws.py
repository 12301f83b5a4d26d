"""A reference model's draws of its linear predictor, read a block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import ALL, Floats, Ints, Pick, chunks, evenly_spaced
from pmshrink.blocks import SparseBlock
from pmshrink.data.imputation.conditional import ConditionalModel
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.data.lazy_columns import Matrix, is_large
from pmshrink.families import Named, Observations
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.filled_rows import FilledRows

_STORED_CELLS = 2**25  # 270 MB; more are computed when they are read
_STORED_IF_LARGE = 2**22  # as K-fold keeps every refit's
_MOST_STORED_IF_WIDE = 1600  # draws


class ReferenceDraws(ABC):
    """A reference model's draws of its linear predictor and of its other parameters."""

    #: The family's parameters and the blocks', with the draws first.
    named: Named
    #: Draws x the design's columns x predictors, where the reference is a regression on them.
    slopes: Floats | None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def by_draw(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        """Give the linear predictor as draws x rows x predictors, with offset and all blocks.

        A new level's effects are spread evenly over the draws that are asked for.
        """

    @abstractmethod
    def take(self, draws: Ints) -> "ReferenceDraws":
        """Copy some of the draws, to project and score but not to search."""

    @property
    @abstractmethod
    def cells(self) -> int:
        """How many numbers the draws hold, apart from the dataset's."""

    def by_row(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        """Give the linear predictor as rows x draws x predictors."""
        return self.by_draw(draws, rows).swapaxes(0, 1)

    def mean_eta(self, draws: Ints, rows: Pick) -> Floats:
        """Average the linear predictor of training rows over some draws, as rows x predictors."""
        parts = chunks(len(draws), self.by_draw(draws[:1], rows).size)
        sums = (self.by_draw(draws[part], rows).sum(axis=0) for part in parts)
        return reduce(np.add, sums) / len(draws)

    def filled_as(self, blocks: Sequence[SparseBlock]) -> "ReferenceDraws":
        """Fill gaps as if the rows had these blocks' levels. The blocks' effects stay."""
        return self

    def named_of(self, draws: Pick) -> dict[str, Floats]:
        return {name: values[draws] for name, values in self.named.items()}

    def thinned(self, max_draws: int | None) -> Ints:
        """Choose the positions of at most `max_draws` evenly spaced draws."""
        return evenly_spaced(len(self), max_draws)


@dataclass(frozen=True, eq=False)
class StoredDraws(ReferenceDraws):
    """Draws whose linear predictor is held in memory."""

    values: Floats
    named: Named
    slopes: Floats | None = None
    #: The rows' sparse blocks. `values` hold the effects of their known levels only.
    blocks: tuple[SparseBlock, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def by_draw(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        if isinstance(draws, slice) or isinstance(rows, slice):
            eta = self.values[draws, rows]
        else:
            eta = self.values[np.ix_(draws, rows)]
        for block in self.blocks:
            if (own := block.take(rows)).is_new.any():
                own.add_new(eta := eta.copy(), self.named_of(draws))
        return eta

    def take(self, draws: Ints) -> ReferenceDraws:
        return StoredDraws(self.values[draws], self.named_of(draws), blocks=self.blocks)

    @property
    def cells(self) -> int:
        return self.values.size + sum(values.size for values in self.named.values())


class LinearDraws(ReferenceDraws):
    """A regression's draws, whose linear predictor is computed when it is read."""

    def __init__(self, parameters: ParameterDraws, X: Matrix, obs: Observations) -> None:
        self.parameters, self.X, self.obs = parameters, X, obs
        self.named, self.slopes = parameters.of_family | parameters.of_blocks, parameters.slopes

    def __len__(self) -> int:
        return len(self.parameters)

    def by_draw(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        eta = self.parameters.take(draws).eta(self.X, self.obs.take(rows), rows, by_draw=True)
        return eta.swapaxes(0, 1)

    def mean_eta(self, draws: Ints, rows: Pick) -> Floats:
        return self.parameters.take(draws).mean().eta(self.X, self.obs.take(rows), rows)[:, 0]

    def take(self, draws: Ints) -> ReferenceDraws:
        return LinearDraws(self.parameters.take(draws), self.X, self.obs)

    @property
    def cells(self) -> int:
        return self.parameters.cells

    def stored_if_small(self) -> ReferenceDraws:
        """Store the linear predictor if it is small: a selection reads it several times."""
        # Wide data get K-fold, which reads only the thinned draws.
        is_mostly_unread = self.X.shape[1] > len(self.X) and len(self) > _MOST_STORED_IF_WIDE
        most = _STORED_IF_LARGE if is_large(*self.X.shape) else _STORED_CELLS
        if is_mostly_unread or self.parameters.intercept.size * len(self.X) > most:
            return self
        obs = self.obs
        eta = self.parameters.eta(self.X, replace(obs, blocks=()), by_draw=True).swapaxes(0, 1)
        for block in obs.blocks:
            block.add_known(eta, self.named)
        return StoredDraws(eta, self.named, self.slopes, obs.blocks)


class GappyRows(NamedTuple):
    """A dataset's rows as a regression on some of its terms reads them."""

    X: Floats
    obs: Observations
    inputs: Inputs
    #: Rows x inputs, NaN at gaps.
    values: Floats
    gap_model: ConditionalModel
    #: The blocks of the levels whose imputed values fill the gaps.
    blocks: Sequence[SparseBlock]


class DrawsOverGaps(LinearDraws):
    """A regression's draws that vary with what each gap could hold, as a new row's would."""

    def __init__(self, parameters: ParameterDraws, rows: GappyRows) -> None:
        super().__init__(parameters, rows.X, rows.obs)
        self.rows, self._slopes = rows, parameters.slopes.mean(axis=0)

    def by_draw(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        X, obs, inputs, values, gap_model, blocks = self.rows
        blocks = [block.take(rows) for block in blocks]
        filled = FilledRows(
            X[rows], obs.take(rows), inputs, values[rows], gap_model, blocks, self._slopes
        )
        parameters = self.parameters.take(draws)
        eta = parameters.eta(filled.X, filled.obs)
        return (eta + filled.shifts(parameters, ALL)).swapaxes(0, 1)

    def take(self, draws: Ints) -> ReferenceDraws:
        return DrawsOverGaps(self.parameters.take(draws), self.rows)

    def filled_as(self, blocks: Sequence[SparseBlock]) -> ReferenceDraws:
        return DrawsOverGaps(self.parameters, self.rows._replace(blocks=blocks))
