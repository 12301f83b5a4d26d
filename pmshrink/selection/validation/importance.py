"""Importance weights that leave out each row, from the reference's log-likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from pmshrink.arrays import Floats, Ints, blocks
from pmshrink.progress import Advance
from pmshrink.psis import reliable_k, smoothed_weights
from pmshrink.results.training_rows import has_fractions
from pmshrink.selection.procedure import Run
from pmshrink.selection.validation.scores import Scores, score_run


@dataclass(frozen=True, eq=False)
class Importance:
    #: The rows whose search is repeated, in order, and their log weights on all draws.
    rows: Ints
    log_weights: Floats
    #: For every row.
    pareto_k: Floats
    limit: float
    #: Every row's score on the full-data path, where `rows` is only a sample.
    surrogate: Scores | None

    @property
    def unreliable(self) -> Ints:
        return np.flatnonzero(self.pareto_k > self.limit)


def left_out_weight(weights: Floats) -> Floats:
    """How much of each row is left out at a time: one copy or, if there are none, all of it."""
    return weights if has_fractions(weights) else np.ones_like(weights)


def importance_weights(run: Run, rows: Ints, advance: Advance) -> Importance:
    """`advance` is given 1 for each row of the dataset."""
    dataset, draws = run.reference.dataset, run.reference.draws
    obs, left_out = dataset.obs, left_out_weight(dataset.obs.weights)
    wanted = np.isin(np.arange(len(obs)), rows)
    kept, surrogates, pareto_k = [], [], np.empty(len(obs))
    for part in blocks(len(obs), len(draws), 2**20):
        log_lik = dataset.family.log_density(
            obs.y[part, None], draws.eta(rows=part).T, draws.dispersion, obs.trials[part, None]
        )
        log_lik = np.multiply(log_lik, left_out[part, None], order="C")
        log_weights, pareto_k[part] = smoothed_weights(log_lik)
        kept.append(log_weights[wanted[part]])
        if not wanted.all():
            on_thinned = log_softmax(log_weights[:, run.thinned], axis=1)
            here = np.arange(part.start, part.stop)
            surrogates.append(score_run(run, here, len(run.path), on_thinned))
        advance(len(log_lik))
    surrogate = Scores.stacked(surrogates) if surrogates else None
    return Importance(rows, np.concatenate(kept), pareto_k, reliable_k(len(draws)), surrogate)
