"""The rows that LOO validates, where there are too many to take them all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data import Weights
from pmshrink.families import Family, Observations

#: The most standard errors that sampling the rows should add to a metric.
IMPRECISION = 1 / 3


@dataclass(frozen=True, eq=False)
class Subsample:
    """A simple random sample from each of two strata: the unusual outcomes, and the rest.

    The unusual ones sway a search the most. Without strata, a sample can miss every rare event,
    and then finds no fault with the full-data path.
    """

    #: The sampled rows' positions, in rising order.
    rows: Ints
    #: For each sampled row: its stratum, and how many rows it stands for.
    unusual: Bools
    inflation: Floats

    @classmethod
    def of(cls, family: Family, obs: Observations, size: int, rng: np.random.Generator) -> Self:
        """Sample `size` of the rows, up to half of them from the unusual ones."""
        count = len(obs)
        if size >= count:
            return cls(np.arange(count), np.zeros(count, bool), np.ones(count))
        # Unusual rows are those furthest from the usual outcome, until they add up to half of all
        # the distances. For a binary outcome that is the rarer class.
        deviation = obs.weights * family.outcome_type.unusualness(obs)
        order = np.argsort(-deviation, kind="stable")
        running = np.cumsum(deviation[order])
        edge = max(1, int(np.searchsorted(running, running[-1] / 2 * (1 + 1e-9))))
        taken = min(edge, size // 2)
        of_unusual = rng.choice(order[:edge], taken, replace=False)
        of_others = rng.choice(order[edge:], min(size - taken, count - edge), replace=False)
        rows = np.append(of_unusual, of_others)
        unusual = np.argsort(rows) < taken
        inflation = np.where(unusual, edge / taken, (count - edge) / (len(rows) - taken))
        return cls(np.sort(rows), unusual, inflation)

    def inflated(self, obs: Observations) -> Observations:
        """Take the sampled rows, weighted to stand for all rows."""
        return obs.take(self.rows).reweighted(obs.weights[self.rows] * self.inflation)

    def size_for(self, imprecision: float) -> int:
        """Choose a size, at least double, that should bring this imprecision under the limit."""
        size, count = len(self.rows), self.inflation.sum()
        # The sampling variance goes with 1 / size - 1 / count.
        shrink = (0.75 * IMPRECISION / imprecision) ** 2
        return max(2 * size, round(1 / (1 / count + shrink * (1 / size - 1 / count))))

    def variance_of_total(self, values: Floats) -> Floats:
        """Estimate the sampling variance of `inflation @ values`, for each column."""
        variance = np.zeros(values.shape[1])
        for stratum in (self.unusual, ~self.unusual):
            if (each := self.inflation[stratum][0]) > 1:
                variance += stratum.sum() * each * (each - 1) * values[stratum].var(axis=0, ddof=1)
        return variance

    def difference_estimate(
        self, exact: Floats, surrogate: Floats, weights: Weights
    ) -> tuple[Floats, Floats]:
        """Correct the surrogate's total by the sample's exact values (Magnusson et al. 2020).

        The standard error holds both the data's variance and the sampling's.
        """
        rows, count = self.rows, weights.units.sum()
        errors = weights.values[rows, None] * (exact - surrogate[rows])
        totals = weights.values @ surrogate + self.inflation @ errors
        corrected = surrogate.copy()
        corrected[rows] = exact
        before, after = (weights.squared_deviations(x, totals) for x in (surrogate, corrected))
        squares = before.sum(axis=0) + self.inflation @ (after - before)[rows]
        sampling = self.variance_of_total(errors)
        return totals, np.sqrt(count / (count - 1) * np.maximum(squares, 0) + sampling)
