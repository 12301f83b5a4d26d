"""Importance weights that leave out each row, from the reference's log-likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from pmshrink.arrays import Floats, Ints, blocks
from pmshrink.progress import Advance
from pmshrink.psis import reliable_k, smoothed_weights
from pmshrink.selection.procedure import Run
from pmshrink.selection.validation.scores import Scores, score_run
from pmshrink.selection.validation.subsample import Subsample

# A row that every draw predicts almost surely has a heavy tail of weights, and so a high k, but on
# a scale too small to matter: no draw has this much more than an equal share of the weight.
_HARMLESS_EXCESS = 2.5e-4


@dataclass(frozen=True, eq=False)
class Importance:
    #: The rows whose search is repeated, and their log weights on all draws.
    subsample: Subsample
    log_weights: Floats
    #: For every row.
    pareto_k: Floats
    limit: float
    #: The rows above that limit whose weights are not all but equal.
    unreliable: Ints
    #: Every row's score on the full-data path, where only some are in the subsample.
    surrogate: Scores | None


def importance_weights(run: Run, subsample: Subsample, advance: Advance) -> Importance:
    """`advance` is given 1 for each row of the dataset."""
    dataset, draws = run.reference.dataset, run.reference.draws
    obs, left_out = dataset.obs, dataset.weights.per_unit
    wanted = np.isin(np.arange(len(obs)), subsample.rows)
    kept, surrogates = [], []
    pareto_k, excess = np.empty((2, len(obs)))
    for part in blocks(len(obs), len(draws), 2**20):
        log_lik = dataset.family.log_density(
            obs.y[part, None], draws.eta(rows=part).T, draws.dispersion, obs.trials[part, None]
        )
        log_lik = np.multiply(log_lik, left_out[part, None], order="C")
        log_weights, pareto_k[part] = smoothed_weights(log_lik)
        largest = 1 / np.exp(log_lik.min(axis=1, keepdims=True) - log_lik).sum(axis=1)
        excess[part] = largest - 1 / len(draws)
        kept.append(log_weights[wanted[part]])
        if not wanted.all():
            on_thinned = log_softmax(log_weights[:, run.thinned], axis=1)
            here = np.arange(part.start, part.stop)
            surrogates.append(score_run(run, here, len(run.path), on_thinned))
        advance(len(log_lik))
    surrogate = Scores.stacked(surrogates) if surrogates else None
    limit = reliable_k(len(draws))
    unreliable = np.flatnonzero((pareto_k > limit) & (excess > _HARMLESS_EXCESS))
    return Importance(subsample, np.concatenate(kept), pareto_k, limit, unreliable, surrogate)
