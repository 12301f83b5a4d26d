"""Scores for rows that the models have not seen, and their totals with standard errors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data import Dataset, Weights
from pmshrink.families import Family, Observations
from pmshrink.validation.cases import Cases, sums_by
from pmshrink.validation.concordance import Pairing
from pmshrink.validation.scores import Scores
from pmshrink.validation.subsample import Subsample

# A model without terms has a ratio of up to 1 in `are_constant`. The rest is for Monte Carlo error.
_MOST_CONSTANT_RATIO = 2

#: Gives entries x models: a value for one copy of each scored row.
type Pointwise = Callable[[Scores], Floats]


class ByPairs(NamedTuple):
    """Each model's concordance, and the most standard errors that a subsample adds to any."""

    values: Floats
    imprecision: float


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Several models' scores on the same held-out rows, with all that their totals need."""

    #: "loo", "kfold" or "new".
    method: str
    family: Family
    #: The outcomes, weights and labels of all rows, scored or not.
    obs: Observations
    weights: Weights
    index: pd.Index
    scores: Scores
    #: How much weight each entry of `scores` stands for.
    counts: Floats
    #: A code for each row, where rows were held out together and so count as one unit.
    held_together: Ints | None = None
    #: Sentences for the summary: what ran and why, and what to beware of.
    notes: tuple[str, ...] = ()
    #: Each entry's fold, for K-fold.
    folds: Ints | None = None
    #: Where LOO scored only a sample of the rows: that sample, and rougher scores for all rows.
    subsample: Subsample | None = None
    surrogate: Scores | None = None
    #: LOO's concordances by their pairing, as they take more than `scores` to find.
    by_pairs: Mapping[Pairing, ByPairs] = field(default_factory=dict)

    @classmethod
    def of(
        cls, method: str, dataset: Dataset, scores: Scores, counts: Floats, **others: Any
    ) -> Self:
        """Hold the scores of a dataset's own rows. `others` are the optional fields."""
        rows = dataset.family, dataset.obs, dataset.weights, dataset.index
        return cls(method, *rows, scores, counts, **others)

    @cached_property
    def cases(self) -> Cases:
        """The scored entries, with each row's trials taken apart by their outcome."""
        rows = self.scores.rows
        entries, y, trials, place = self.family.outcome_type.single_trials(self.obs.take(rows))
        rows = rows[entries]
        obs = Observations.of(y, self.counts[entries] * trials)
        obs = replace(obs, follow_up=self.obs.take(rows).follow_up)
        identity, copies = (place.max() + 1) * rows + place, trials * self.weights.units[rows]
        held_together = None if self.held_together is None else self.held_together[rows]
        return Cases(entries, obs, identity, copies, held_together)

    @property
    def observed(self) -> Floats:
        """Each row's outcome as a prediction would state it: its share of events, or its class."""
        if self.family.classes:
            return np.eye(len(self.family.classes))[self.obs.codes]
        return self.obs.y / self.obs.trials.clip(min=1)

    @cached_property
    def are_constant(self) -> Bools:
        """Which models' chances of a class or event vary no more than holding rows out explains.

        Holding rows out moves an intercept away from their outcomes, by their share of all rows.
        Even a useless term spreads the chances further, by about the root of the number of rows.
        """
        rows, models = self.scores.rows, self.scores.mean.shape[1]
        if self.method == "new":
            return np.zeros(models, bool)
        together, held = self.folds, self.counts
        if together is None:
            together, held = np.arange(len(rows)), self.weights.per_unit[rows]
        trials, observed = self.obs.trials[rows], self.observed[rows].reshape(len(rows), -1)

        def spread(chances: Floats) -> float:
            centred = chances - np.average(chances, 0, self.counts * trials)
            return float(self.counts * trials @ np.square(centred).sum(axis=1))

        def is_constant(chances: Floats) -> bool:
            moves = sums_by(together, held * trials, observed - chances, int(together.max()) + 1)
            explained = spread(moves[together] / self.obs.mass.sum())
            return spread(chances) < _MOST_CONSTANT_RATIO * explained

        by_model = self.scores.mean.reshape(len(rows), models, -1)
        return np.array([is_constant(by_model[:, model]) for model in range(models)])

    def once_each(self, scores: Scores) -> Self:
        """Replace the scores by ones that have a single entry for each row."""
        counts = self.obs.weights
        return replace(self, scores=scores, counts=counts, folds=None, surrogate=None)

    def by_row(self, values: Floats) -> tuple[Ints, Floats]:
        """List the scored rows, and average each one's `values` over its entries."""
        rows, places = np.unique(self.scores.rows, return_inverse=True)
        sums = sums_by(places, self.counts, values.reshape(len(values), -1), len(rows))
        means = sums / np.bincount(places, self.counts)[:, None]
        return rows, means.reshape(len(rows), *values.shape[1:])

    def pointwise(self, has_trials: bool) -> tuple[pd.DataFrame, Floats, Floats]:
        """Give a table of the scored rows, and their predictions and elpds as rows x models."""
        rows, elpd = self.by_row(self.scores.log_density)
        obs = self.obs.take(rows)
        columns = obs.as_given | ({"trials": obs.trials} if has_trials else {})
        table = pd.DataFrame(columns | {"weight": obs.weights}, self.index[rows])
        means = self.by_row(self.scores.mean)[1]
        return table, (obs.trials * means.T).T, elpd

    def total(self, pointwise: Pointwise) -> tuple[Floats, Floats]:
        """Estimate each model's weighted total over all rows, and its standard error."""
        _, values = self.by_row(pointwise(self.scores))
        if self.surrogate is None:
            return self.total_of_rows(values)
        assert self.subsample is not None
        return self.subsample.difference_estimate(values, pointwise(self.surrogate), self.weights)

    def total_of_rows(self, values: Floats) -> tuple[Floats, Floats]:
        """Total each column of all rows' `values`, with its standard error."""
        if (people := self.obs.people) is None or self.held_together is None:
            return self.weights.total(values, self.held_together)
        # The total is for so many people, into however many rows their follow-up is split.
        rows = np.bincount(people)[people]
        shared = replace(self.weights, values=self.weights.values / rows)
        return shared.total(values * rows[:, None], self.held_together)

    def imprecision(self, pointwise: Pointwise, negligible: float = 0) -> float:
        """Find the largest error that sampling the rows adds to a `total`, in its SEs."""
        assert self.subsample is not None and self.surrogate is not None
        rows = self.scores.rows
        gaps = pointwise(self.scores) - pointwise(self.surrogate)[rows]
        error = np.sqrt(self.subsample.variance_of_total(self.weights.values[rows, None] * gaps))
        shows, se = error > negligible, self.total(pointwise)[1]
        return float(np.fmax.reduce(error[shows] / se[shows], initial=0))
