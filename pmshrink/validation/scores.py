"""Predictions for rows, and the log densities of their outcomes, averaged over draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink.data import Dataset
from pmshrink.families import Family, Named, Observations

# A density can underflow to 0. Two that do are taken as equal, and squares stay finite.
_LOWEST_LOG_DENSITY = -1e100

_CACHED_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Scores:
    """Entries x models. On a path the models are the sizes from 0, and last the reference."""

    #: Each entry's row. A row has an entry for every fold that scored it.
    rows: Ints
    #: For one copy of the row.
    log_density: Floats
    #: The mean outcome per trial.
    mean: Floats

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The same models' scores for several sets of rows."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @classmethod
    def side_by_side(cls, parts: Sequence[Self]) -> Self:
        """Several models' scores for the same rows."""
        log_density = np.hstack([part.log_density for part in parts])
        return cls(parts[0].rows, log_density, np.hstack([part.mean for part in parts]))

    def of_models(self, models: list[int]) -> Self:
        return type(self)(self.rows, self.log_density[:, models], self.mean[:, models])

    def updated(self, better: Self) -> Self:
        """With the scores of `better` for the rows that both have, each once."""
        _, ours, theirs = np.intersect1d(self.rows, better.rows, True, return_indices=True)
        log_density, mean = self.log_density.copy(), self.mean.copy()
        log_density[ours], mean[ours] = better.log_density[theirs], better.mean[theirs]
        return type(self)(self.rows, log_density, mean)

    def differences(self, model: int = -1) -> Floats:
        """Each model's log density less that of `model`."""
        floored = np.maximum(self.log_density, _LOWEST_LOG_DENSITY)
        return floored - floored[:, [model]]


def unfloored(totals: Any) -> Floats:
    """Totals of `Scores.differences` as they are shown: infinite where the floor made them."""
    return np.where(
        np.abs(totals) > -_LOWEST_LOG_DENSITY / 1e10, np.copysign(np.inf, totals), totals
    )


def equal_log_weights(draws: int) -> Floats:
    return np.full(draws, -np.log(draws))


@np.errstate(divide="ignore")
def log_average(log_density: Floats, log_weights: Floats) -> Floats:
    """The log of each row's density (rows x draws), averaged with weights that add up to 1."""
    terms = log_weights + log_density
    # By hand, as SciPy's logsumexp costs more in overhead than this does in all.
    top = terms.max(axis=1).clip(min=-np.finfo(float).max)
    terms -= top[:, None]
    return top + np.log(np.exp(terms, out=terms).sum(axis=1))


@np.errstate(over="ignore")  # a row far outside the training rows can have an infinite mean
def average_over_draws(
    family: Family, obs: Observations, eta: Floats, named: Named, log_weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each row of `eta` (rows x draws): its log mean density, its mean, and each draw's."""
    log_density, mu = family.log_density(obs.for_draws(), eta, named), family.prediction(eta, named)
    return log_average(log_density, log_weights), np.vecdot(np.exp(log_weights), mu), mu


def score_rows(
    dataset: Dataset, rows: Ints, eta: Callable[[Ints], Floats], named: Named, log_weights: Floats
) -> Scores:
    """One model's scores, a block of rows at a time. `eta(rows)` is rows x draws.

    `log_weights` is the same, or has only the draws' axis where all rows share it.
    """
    scores = Scores(rows, *np.empty((2, len(rows), 1)))
    for part in blocks(len(rows), log_weights.shape[-1], _CACHED_CELLS):
        own = log_weights if log_weights.ndim == 1 else log_weights[part]
        scores.log_density[part, 0], scores.mean[part, 0], _ = average_over_draws(
            dataset.family, dataset.obs.take(rows[part]), eta(rows[part]), named, own
        )
    return scores
