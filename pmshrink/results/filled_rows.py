"""Rows whose gaps a gap model has filled, and what those gaps could add to a linear predictor."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Floats, Pick
from pmshrink.data import Design
from pmshrink.data.imputation.gap_model import Filling
from pmshrink.families import Observations
from pmshrink.results.draws import ParameterDraws


class FilledRows:
    """The matrix `X` and the `obs` of some rows, with a gap model's values in their gaps.

    `fill` asks the gap model for these rows, given the regression's mean `slopes`.
    """

    def __init__(
        self,
        design: Design,
        X: Floats,
        obs: Observations,
        slopes: Floats,
        fill: Callable[[Floats], Filling],
    ) -> None:
        self._names, self._sloped = design.column_names, design.columns_of(design.sloped_terms)
        self._filling = fill(self._extended(slopes))
        self.X = X + self._filling.change
        self.obs = design.valued(obs, self.X)

    def shifts(self, parameters: ParameterDraws, rows: Pick, *, apart: bool = False) -> Floats:
        """Find what these rows' gaps could add, as rows x draws x predictors."""
        noise = self._filling.noise(self._extended(parameters.slopes), rows)
        shifts, moves = np.split(noise, [parameters.slopes.shape[2]], axis=2)
        for at, column in enumerate(self._sloped):
            slopes = np.zeros(shifts.shape)
            for block in (block.take(rows) for block in self.obs.blocks):
                per_unit = np.broadcast_to(block.recipes(self._names)[1][column], block.codes.shape)
                own = replace(block, slope_values=per_unit)
                own.add_to(slopes.swapaxes(0, 1), parameters.named, apart=apart)
            shifts += moves[..., at, None] * slopes
        return shifts

    def _extended(self, slopes: Floats) -> Floats:
        """Add each column with group slopes as a linear predictor, to learn how it could move."""
        if not len(self._sloped):
            return slopes
        units = np.zeros((*slopes.shape[:-1], len(self._sloped)))
        units[..., self._sloped, np.arange(len(self._sloped))] = 1
        return np.concatenate([slopes, units], axis=-1)
