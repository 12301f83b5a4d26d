"""Predictions for rows, and the log densities of their outcomes, averaged over draws."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints, chunks
from pmshrink.data import Dataset
from pmshrink.families import Family, Named, Observations
from pmshrink.validation.new_levels import log_densities

# A density can underflow to 0. Two that do are taken as equal, and squares stay finite.
_LOWEST_LOG_DENSITY = -1e100

_CACHED_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Scores:
    """Several models' held-out scores, as entries x models.

    On a search's path, the models are the sizes from 0, and last the reference.
    """

    #: Each entry's row. A row has an entry for every fold that scored it.
    rows: Ints
    #: The log density of the outcome of one copy of the row.
    log_density: Floats
    #: The predicted mean per trial, or with a last axis the chance of each class.
    mean: Floats
    #: The mean of the family's `ranked_by`, which still tells rows apart where risks round to 1.
    eta: Floats

    @classmethod
    def zeros(cls, rows: Ints, models: int, family: Family) -> Self:
        shape = len(rows), models
        return cls(rows, np.zeros(shape), np.zeros(shape + family.mean_shape), np.zeros(shape))

    @property
    def values(self) -> tuple[Floats, Floats, Floats]:
        return self.log_density, self.mean, self.eta

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """Join the same models' scores for several sets of rows."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @classmethod
    def side_by_side(cls, parts: Sequence[Self]) -> Self:
        """Join several models' scores for the same rows."""
        return cls(parts[0].rows, *map(np.hstack, zip(*(p.values for p in parts), strict=True)))

    def of_models(self, models: list[int]) -> Self:
        return type(self)(self.rows, *(values[:, models] for values in self.values))

    def updated(self, better: Self) -> Self:
        """Take the scores of `better` for the rows that both have. No row may be there twice."""
        _, ours, theirs = np.intersect1d(self.rows, better.rows, True, return_indices=True)
        result = type(self)(self.rows, *map(np.copy, self.values))
        result.put(ours, (values[theirs] for values in better.values))
        return result

    def put(self, cells: Any, new: Iterable[Floats]) -> None:
        """Overwrite these cells of each of `values`."""
        for values, own in zip(self.values, new, strict=True):
            values[cells] = own

    def differences(self, model: int = -1) -> Floats:
        """Subtract the log density of `model` from every model's."""
        floored = np.maximum(self.log_density, _LOWEST_LOG_DENSITY)
        return floored - floored[:, [model]]


def unfloored(totals: Any) -> Floats:
    """Show totals of `Scores.differences` as infinite where a density had underflowed to 0."""
    is_floored = np.abs(totals) > -_LOWEST_LOG_DENSITY / 1e10
    return np.where(is_floored, np.copysign(np.inf, totals), totals)


def equal_log_weights(draws: int) -> Floats:
    return np.full(draws, -np.log(draws))


@np.errstate(divide="ignore")
def log_average(log_density: Floats, log_weights: Floats) -> Floats:
    """Average each row's density over the draws, in logs. The weights add up to 1."""
    terms = log_weights + log_density
    # By hand, as SciPy's logsumexp costs more in overhead than this does in all.
    top = terms.max(axis=1).clip(min=-np.finfo(float).max)
    terms -= top[:, None]
    return top + np.log(np.exp(terms, out=terms).sum(axis=1))


@np.errstate(over="ignore")  # a row far outside the training rows can have an infinite mean
def average_over_draws(
    family: Family, obs: Observations, eta: Floats, named: Named, log_weights: Floats
) -> tuple[tuple[Floats, Floats, Floats], Floats]:
    """Give the `Scores.values` of each row of `eta`, and its prediction under each draw."""
    family = family.for_rows(obs.for_draws())
    log_density, mu = log_densities(family, obs, eta, named, True), family.prediction(eta, named)
    weights = np.exp(log_weights)
    mean_eta = np.vecdot(weights, family.ranked_by(eta, named, mu))
    # With the classes first, each one's draws lie together.
    mean = np.vecdot(weights, np.moveaxis(mu, 2, 0) if family.classes else mu).T
    mean = mean.clip(*family.mean_range)  # the weights can add up to a little over 1
    return (log_average(log_density, log_weights), mean, mean_eta), mu


def score_rows(
    dataset: Dataset, rows: Ints, eta: Callable[[Ints], Floats], named: Named, log_weights: Floats
) -> Scores:
    """Score one model, a chunk of rows at a time. `eta(rows)` is rows x draws x predictors.

    `log_weights` is rows x draws, or has only the draws' axis where all rows share it.
    """
    scores = Scores.zeros(rows, 1, dataset.family)
    for part in chunks(len(rows), log_weights.shape[-1] * dataset.family.width, _CACHED_CELLS):
        own = log_weights if log_weights.ndim == 1 else log_weights[part]
        obs = dataset.obs.take(rows[part])
        values, _ = average_over_draws(dataset.family, obs, eta(rows[part]), named, own)
        scores.put((part, 0), values)
    return scores
