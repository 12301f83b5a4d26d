"""The scored observations, and the standard error of anything computed from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data import Weights
from pmshrink.families import Observations


@dataclass(frozen=True, eq=False)
class Cases:
    """The scored observations. A *case* is those trials of a scored row that ended alike.

    Taking the trials apart lets a table of counts give the same figures as one of single trials.
    """

    #: Each case's position among the entries of the `Scores`.
    entries: Ints
    #: One trial for each case, weighted by how many trials it stands for.
    obs: Observations
    #: A code that the same observations have in every fold that scored them.
    identity: Ints
    #: How many independent observations have each case's code.
    copies: Floats
    #: A code for each case, where rows were held out together and so count as one unit.
    held_together: Ints | None

    def take(self, at: Ints) -> Self:
        """Keep the cases at these positions."""
        held_together = (
            None
            if self.held_together is None
            else np.unique(self.held_together[at], return_inverse=True)[1]
        )
        return type(self)(
            self.entries[at], self.obs.take(at), self.identity[at], self.copies[at], held_together
        )

    def with_outcome(self, y: Floats) -> Self:
        """Give the cases a plain number as their outcome, such as a residual."""
        return replace(self, obs=Observations.of(y, self.obs.weights))

    @property
    def observations(self) -> float:
        """The number of distinct observations, however many folds scored them."""
        return float(self.copies[self._distinct[0]].sum())

    @property
    def effective_observations(self) -> float:
        """The number of equally weighted observations that the cases are worth."""
        first, kind = self._distinct
        return effective_units(np.bincount(kind, self.obs.weights), self.copies[first])

    @property
    def units(self) -> float:
        """How many independent units there are."""
        return (
            self.effective_observations
            if self.held_together is None
            else float(self.held_together.max() + 1)
        )

    def standard_error(self, influence: Floats) -> float:
        """Find a statistic's SE by the infinitesimal jackknife, from each case's influence."""
        first, kind = self._distinct
        copies = self.copies[first]
        each = np.bincount(kind, self.obs.weights * influence) / copies
        held_together = None if self.held_together is None else self.held_together[first]
        with np.errstate(divide="ignore", invalid="ignore"):  # one unit has no spread
            return float(Weights(copies).total(each[:, None], held_together)[1][0])

    def covariance(self, influences: Sequence[Floats]) -> Floats:
        """Find the covariance matrix of several statistics, from the variances of their sums."""
        sums = np.empty((len(influences),) * 2)
        for i, j in combinations_with_replacement(range(len(influences)), 2):
            sums[i, j] = sums[j, i] = self.standard_error(influences[i] + influences[j]) ** 2
        own = np.diag(sums) / 4
        return (sums - own - own[:, None]) / 2

    @cached_property
    def _distinct(self) -> tuple[Ints, Ints]:
        """The first case of each identity, and each case's place among those."""
        return np.unique(self.identity, return_index=True, return_inverse=True)[1:]


def effective_units(weights: Floats, copies: Floats) -> float:
    """Find Kish's effective sample size, where each weight is shared among its `copies`."""
    shares = weights / weights.sum()
    return float(1 / (shares @ (shares / copies)))


def sums_by(codes: Ints, weights: Floats, values: Floats, count: int) -> Floats:
    """For each of `count` codes, add up the weighted rows of `values` that have it."""
    return csc_array((weights, codes, np.arange(len(codes) + 1)), (count, len(codes))) @ values
