"""Importance weights that leave out each row, from the reference's log-likelihood."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink._base.progress import Advance
from pmshrink.selection.procedure import Run
from pmshrink.selection.reference import Reference
from pmshrink.selection.validating.scores import Scores, score_run
from pmshrink.validation.psis import HIGH_LEVERAGE, leverage, reliable_k, smoothed_weights
from pmshrink.validation.subsample import Subsample

# A row that every draw predicts almost surely has a heavy tail of weights, and so a high k, but on
# a scale too small to matter: no draw has this much more than an equal share of the weight.
_HARMLESS_EXCESS = 2.5e-4
_BLOCK_CELLS = 2**20
_KEPT_CELLS = 2**24  # 130 MB; more weights than this are computed again when they are needed


@dataclass(frozen=True, eq=False)
class Importance:
    #: The rows whose search is repeated, and their log weights on all draws.
    subsample: Subsample
    log_weights: Floats
    #: For every row.
    pareto_k: Floats
    limit: float
    #: The rows of high leverage, and those above the limit whose weights are not all but equal.
    unreliable: Ints
    #: Every row's log weights on the thinned draws, where a surrogate needs them and they are few.
    on_thinned: Floats | None

    def for_subsample(self, reference: Reference, subsample: Subsample) -> Self:
        parts = blocks(len(subsample.rows), len(reference.draws), _BLOCK_CELLS)
        log_weights = [_log_weights(reference, subsample.rows[part]) for part in parts]
        return replace(self, subsample=subsample, log_weights=np.concatenate(log_weights))

    def surrogate(self, run: Run) -> Scores | None:
        """Every row's score on the full-data path, where only some are in the subsample."""
        rows, scores = np.arange(len(self.pareto_k)), []
        if len(self.subsample.rows) == len(rows):
            return None
        for part in blocks(len(rows), len(run.reference.draws), _BLOCK_CELLS):
            if self.on_thinned is None:
                log_weights = _log_weights(run.reference, rows[part])[:, run.thinned]
            else:
                log_weights = self.on_thinned[part]
            scores.append(score_run(run, rows[part], len(run.path), log_softmax(log_weights, 1)))
        return Scores.stacked(scores)


def importance_weights(run: Run, subsample: Subsample, advance: Advance) -> Importance:
    """Reports one unit of progress for each row of the dataset."""
    dataset, draws = run.reference.dataset, run.reference.draws
    rows = np.arange(len(dataset.obs))
    wanted, kept = np.isin(rows, subsample.rows), []
    shape = len(rows), len(run.thinned)
    on_thinned = None if wanted.all() or np.prod(shape) > _KEPT_CELLS else np.empty(shape)
    pareto_k, excess, leverages = np.empty((3, len(rows)))
    sizes = dataset.weights.per_unit * dataset.obs.trials
    for part in blocks(len(rows), len(draws), _BLOCK_CELLS):
        eta = draws.eta(rows=part).T
        log_lik = _log_likelihood(run.reference, rows[part], eta)
        log_weights, pareto_k[part] = smoothed_weights(log_lik)
        largest = 1 / np.exp(log_lik.min(axis=1, keepdims=True) - log_lik).sum(axis=1)
        excess[part] = largest - 1 / len(draws)
        leverages[part] = leverage(dataset.family, eta, draws.named, sizes[part])
        kept.append(log_weights[wanted[part]])
        if on_thinned is not None:
            on_thinned[part] = log_weights[:, run.thinned]
        advance(len(log_lik))
    limit = reliable_k(len(draws))
    heavy_tailed = (pareto_k > limit) & (excess > _HARMLESS_EXCESS)
    unreliable = np.flatnonzero(heavy_tailed | (leverages > HIGH_LEVERAGE))
    return Importance(subsample, np.concatenate(kept), pareto_k, limit, unreliable, on_thinned)


def _log_weights(reference: Reference, rows: Ints) -> Floats:
    eta = reference.draws.eta(rows=rows).T
    return smoothed_weights(_log_likelihood(reference, rows, eta))[0]


def _log_likelihood(reference: Reference, rows: Ints, eta: Floats) -> Floats:
    """Rows x draws, of what is left out: one unit of each row."""
    dataset, obs = reference.dataset, reference.dataset.obs
    log_density = dataset.family.log_density(obs.for_draws(rows), eta, reference.draws.named)
    return np.multiply(log_density, dataset.weights.per_unit[rows, None], order="C")
