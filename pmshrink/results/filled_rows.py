"""Rows whose gaps a gap model has filled, and what those gaps could add to a linear predictor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Floats, Pick
from pmshrink.blocks import SparseBlock
from pmshrink.data.imputation.gap_model import GapModel
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.families import Observations
from pmshrink.results.draws import ParameterDraws


class FilledRows:
    """The matrix `X` and the `obs` of some rows, with a gap model's values in their gaps.

    `values` are the rows' `inputs`, and `slopes` the regression's mean ones. The levels in `known`
    say what was imputed for the rows' groups.
    """

    def __init__(
        self,
        X: Floats,
        obs: Observations,
        inputs: Inputs,
        values: Floats,
        gap_model: GapModel,
        known: Sequence[SparseBlock],
        slopes: Floats,
    ) -> None:
        design = inputs.source
        self._names, self._sloped = design.column_names, design.columns_of(design.sloped_terms)
        self._filling = gap_model.filling(inputs, values, self._extended(slopes), known)
        self.X = X + self._filling.change
        self.obs = design.valued(obs, self.X)

    def shifts(self, parameters: ParameterDraws, rows: Pick, *, apart: bool = False) -> Floats:
        """Find what these rows' gaps could add, as rows x draws x predictors."""
        noise = self._filling.noise(self._extended(parameters.slopes), rows)
        shifts, moves = np.split(noise, [parameters.slopes.shape[2]], axis=2)
        for at, column in enumerate(self._sloped):
            # The mean slope and a group's own are correlated, so both are taken draw by draw.
            slopes = np.tile(parameters.slopes[:, column], (len(shifts), 1, 1))
            for block in (block.take(rows) for block in self.obs.blocks):
                per_unit = np.broadcast_to(block.recipes(self._names)[1][column], block.codes.shape)
                own = replace(block, slope_values=per_unit)
                own.add_to(slopes.swapaxes(0, 1), parameters.named, apart=apart)
            shifts += moves[..., at, None] * slopes
        return shifts

    def _extended(self, slopes: Floats) -> Floats:
        """Make each column with group slopes a linear predictor by itself, to see how it moves."""
        if not len(self._sloped):
            return slopes
        units = np.zeros((*slopes.shape[:-1], len(self._sloped)))
        units[..., self._sloped, np.arange(len(self._sloped))] = 1
        others = np.where(units.any(axis=-1, keepdims=True), 0, slopes)
        return np.concatenate([others, units], axis=-1)
