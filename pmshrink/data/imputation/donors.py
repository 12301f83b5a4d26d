"""The gap models of missing="impute": a mean fills a gap, and donors show what it could hold.

A *donor* is a row that gives its values to another row's gaps. Each posterior draw has its own,
and all the gaps of a row take their values from it, as they may be correlated.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from pmshrink._base.arrays import Bools, Floats, Ints, Pick, chunks
from pmshrink._base.normals import even_normals
from pmshrink.blocks import SparseBlock
from pmshrink.data.dataset import Dataset
from pmshrink.data.design import Design
from pmshrink.data.imputation.covariance import covariance_of
from pmshrink.data.imputation.gap_model import Filling, GapModel, in_new_groups
from pmshrink.data.imputation.inputs import Inputs, with_ones

# Donors are the same in every call, so an interval for a mean needs no seed.
_SEED = 0
# A fit has this many draws by default, so more donors would go unused.
_MOST_DONORS = 4000
# With fewer complete donors than this, the tails of an interval would be too short.
_ENOUGH = 50
# An input with less of its variance left than this follows from the earlier ones.
_DETERMINED = 1e-13


class Donors(NamedTuple):
    #: Donors x inputs, NaN at their own gaps.
    values: Floats
    mass: Floats

    def noise(self, inputs: Inputs, values: Floats, slopes: Floats, is_new: Bools) -> Floats:
        """Find how the rows' linear predictors move when donors' values replace the means.

        `is_new` marks the rows of new groups.
        """
        draws, _, predictors = slopes.shape
        values, by_pattern = with_ones(values), defaultdict(list)
        for row, gaps in enumerate(np.isnan(values)):
            by_pattern[gaps.tobytes(), bool(is_new[row])].append(row)
        noise = np.zeros((len(values), draws, predictors))
        # The first order is also that of a new group's normals, which sorted donors would follow.
        usual, other = (np.random.default_rng(_SEED + k).permutation(draws) for k in range(2))
        for (_, new), rows in by_pattern.items():
            gaps = np.isnan(values[rows[0]])
            given, mass = self._of_inputs(np.flatnonzero(gaps), inputs.means)
            donor = even_sample(mass, draws)[other if new else usual]
            # A column is a product of known inputs and of gaps. In each, the others count as 1.
            known = np.nan_to_num(values[rows], nan=1)
            given = with_ones(np.vstack([given, inputs.means[gaps[:-1]]]))
            place = np.where(gaps, np.cumsum(gaps) - 1, -1)
            touched = np.flatnonzero(gaps[inputs.products].any(axis=1))
            size = max(draws * predictors, len(rows)) * inputs.products.shape[1]
            for part in chunks(len(touched), size):
                columns = touched[part]
                products = inputs.products[columns]
                cells = given[:, place[products]].prod(axis=2)
                effects = (cells[:-1] - cells[-1])[donor, :, None] * slopes[:, columns]
                noise[rows] += np.tensordot(known[:, products].prod(axis=2), effects, (1, 1))
        return noise

    def _of_inputs(self, at: Ints, means: Floats) -> "Donors":
        """Choose donors that have a value for each of the inputs at these positions."""
        values, means = self.values[:, at], means[at]
        seen = ~np.isnan(values)
        whole = seen.all(axis=1)
        if whole.any() and whole.sum() >= seen.sum(axis=0).min(initial=_ENOUGH):
            return Donors(values[whole], self.mass[whole])
        # Too few do. So all fill their own gaps with means, and stretch to make up the variance.
        share = self.mass @ seen / self.mass.sum()
        return Donors(means + np.nan_to_num((values - means) / np.sqrt(share)), self.mass)


class DonorModel(GapModel):
    def filling(
        self, inputs: Inputs, values: Floats, slopes: Floats, sparse: Sequence[SparseBlock] = ()
    ) -> Filling:
        donors, is_new = cache(partial(self.donors, inputs)), in_new_groups(sparse, len(values))

        def noise(slopes: Floats, rows: Pick) -> Floats:
            return donors(len(slopes)).noise(inputs, values[rows], slopes, is_new[rows])

        return Filling(0.0, noise)

    @abstractmethod
    def donors(self, inputs: Inputs, draws: int) -> Donors:
        """Find donors for so many posterior draws."""


@dataclass(frozen=True, eq=False)
class TrainingDonors(DonorModel):
    """The gap model of a fit, whose donors are its training rows, or an even sample of many."""

    dataset: Dataset

    def donors(self, inputs: Inputs, draws: int) -> Donors:
        mass = self.dataset.obs.mass
        rows = np.flatnonzero(mass > 0)
        if len(rows) > _MOST_DONORS:
            # Shuffled, since an even sample of a table with a period could miss a level.
            rows = np.random.default_rng(_SEED).permutation(rows)
            sample = rows[even_sample(mass[rows], _MOST_DONORS)]
            rows, counts = np.unique(sample, return_counts=True)
            mass = np.bincount(rows, counts)
        return Donors(inputs.read(self.dataset.table.iloc[rows]), mass[rows])


@dataclass(frozen=True, eq=False)
class SimulatedDonors(DonorModel):
    """The gap model of a result without training rows, which keeps only the inputs' covariance."""

    covariance: Floats

    @classmethod
    def of(cls, design: Design, dataset: Dataset) -> Self:
        """Learn from the training rows, for a design of some of their terms."""
        inputs, rows = Inputs.of(design), dataset.obs.mass > 0
        values, mass = inputs.read(dataset.table)[rows], dataset.obs.mass[rows]
        return cls(covariance_of(values, mass, np.ones(len(mass)), inputs.spans))

    def donors(self, inputs: Inputs, draws: int) -> Donors:
        """Draw each input about its regression on the earlier ones.

        Factors and 0/1 columns come first, and take real levels. The rest are normal given those.
        """
        means, variances = inputs.means, self.covariance.diagonal()
        binary = np.isclose(variances, means * (1 - means), rtol=1e-6, atol=0)
        factors = inputs.factors
        numbers = np.ones(len(means), bool)
        for levels in factors:
            numbers[levels] = False
        order = [*np.flatnonzero(numbers & binary), *np.flatnonzero(numbers & ~binary)]

        normals = even_normals(draws, len(means))
        values, expected = np.empty_like(normals), np.tile(means, (draws, 1))
        left = self.covariance.copy()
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
        return Donors(values, np.ones(draws))


def even_sample(mass: Floats, count: int) -> Ints:
    """Choose `count` positions in order, each about as often as its share of the mass."""
    totals = np.cumsum(mass)
    return np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count))
