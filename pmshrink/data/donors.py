"""Rows that lend their values to a new row's gaps, one for each posterior draw.

A prediction fills a gap with a mean. Its interval must allow for every value that the gap could
hold, and all the gaps of a row take theirs from one donor, as they may be correlated.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink._base.normals import even_normals
from pmshrink.data.dataset import Dataset
from pmshrink.data.design import Design
from pmshrink.data.inputs import Inputs

# Donors are the same in every call, so an interval for a mean needs no seed.
_SEED = 0
# As many as a fit has draws by default.
_MOST_ROWS = 4000
# With fewer complete donors than this, the tails of an interval would be too short.
_ENOUGH = 50
# An input with less of its variance left than this follows from the earlier ones.
_DETERMINED = 1e-13


@dataclass(frozen=True, eq=False)
class Donors:
    inputs: Inputs
    #: Donors x inputs, NaN at their own gaps.
    values: Floats
    mass: Floats

    @classmethod
    def from_rows(cls, dataset: Dataset) -> Self:
        """The training rows, or an even sample of a long table's."""
        mass = dataset.obs.mass
        rows = np.flatnonzero(mass > 0)
        if len(rows) > _MOST_ROWS:
            # Shuffled, since an even sample of a table with a period could miss a level.
            rows = np.random.default_rng(_SEED).permutation(rows)
            rows, counts = np.unique(rows[even_sample(mass[rows], _MOST_ROWS)], return_counts=True)
            mass = np.bincount(rows, counts)
        inputs = Inputs.of(dataset.design)
        return cls(inputs, inputs.read(dataset.table.iloc[rows]), mass[rows])

    @classmethod
    def from_covariance(cls, design: Design, covariance: Floats, draws: int) -> Self:
        """Made-up rows. Factors and 0/1 columns take real levels; the rest are normal given them.

        Each input is drawn about its regression on the earlier ones.
        """
        inputs = Inputs.of(design)
        means, variances = inputs.means, covariance.diagonal()
        binary = np.isclose(variances, means * (1 - means), rtol=1e-6, atol=0)
        factors = inputs.factors
        numbers = np.ones(len(means), bool)
        for levels in factors:
            numbers[levels] = False
        order = [*np.flatnonzero(numbers & binary), *np.flatnonzero(numbers & ~binary)]

        normals = even_normals(draws, len(means))
        values, expected = np.empty_like(normals), np.tile(means, (draws, 1))
        left = covariance.copy()
        for span in [*factors, *(slice(at, at + 1) for at in order)]:
            first = span.start
            if not numbers[first]:
                shares = expected[:, span].clip(1e-12).cumsum(axis=1)
                level = (shares < ndtr(normals[:, [first]]) * shares[:, -1:]).sum(axis=1)
                values[:, span] = level[:, None] == np.arange(shares.shape[1])
            elif binary[first]:
                values[:, first] = ndtr(normals[:, first]) < expected[:, first]
            else:
                sd = np.sqrt(max(left[first, first], 0))
                values[:, first] = expected[:, first] + sd * normals[:, first]
            for at in range(first, span.stop):
                if left[at, at] > _DETERMINED * variances[at]:
                    slopes = left[at] / left[at, at]
                    expected += np.outer(values[:, at] - expected[:, at], slopes)
                    left -= np.outer(left[at], slopes)
        return cls(inputs, values, np.ones(draws))

    def shifts(self, frame: pd.DataFrame, slopes: Floats) -> Floats:
        """Rows x draws x predictors: how `eta` moves when donors' values replace the means."""
        inputs, draws = self.inputs, len(slopes)
        values = with_ones(inputs.read(frame))
        alike = defaultdict(list)
        for row, gaps in enumerate(np.isnan(values)):
            alike[gaps.tobytes()].append(row)
        shifts = np.zeros((len(frame), draws, slopes.shape[2]))
        shuffled = np.random.default_rng(_SEED).permutation(draws)
        for rows in alike.values():
            gaps = np.isnan(values[rows[0]])
            lent, mass = self._lent(np.flatnonzero(gaps))
            donor = even_sample(mass, draws)[shuffled]
            # A column is a product of known inputs and of gaps. In each, the others count as 1.
            known = np.nan_to_num(values[rows], nan=1)
            lent = with_ones(np.vstack([lent, inputs.means[gaps[:-1]]]))
            place = np.where(gaps, np.cumsum(gaps) - 1, -1)
            touched = np.flatnonzero(gaps[inputs.products].any(axis=1))
            for part in blocks(
                len(touched), max(shifts[0].size, len(rows)) * inputs.products.shape[1]
            ):
                columns = touched[part]
                products = inputs.products[columns]
                cells = lent[:, place[products]].prod(axis=2)
                effects = (cells[:-1] - cells[-1])[donor, :, None] * slopes[:, columns]
                shifts[rows] += np.tensordot(known[:, products].prod(axis=2), effects, (1, 1))
        return shifts

    def _lent(self, gaps: Ints) -> tuple[Floats, Floats]:
        """The donors' values of these inputs, and the donors' mass."""
        values = self.values[:, gaps]
        seen = ~np.isnan(values)
        whole = seen.all(axis=1)
        if whole.any() and whole.sum() >= seen.sum(axis=0).min(initial=_ENOUGH):
            return values[whole], self.mass[whole]
        # Donors then fill their own gaps with means, and are stretched to make up the variance.
        means, share = self.inputs.means[gaps], self.mass @ seen / self.mass.sum()
        return means + np.nan_to_num((values - means) / np.sqrt(share)), self.mass


def with_ones(values: Floats) -> Floats:
    return np.column_stack([values, np.ones(len(values))])


def even_sample(mass: Floats, count: int) -> Ints:
    """Positions in order, each about as often as its share of the mass."""
    totals = np.cumsum(mass)
    return np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count))
