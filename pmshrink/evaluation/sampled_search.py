"""LOO on a long table, where only a sample of the rows get a search of their own.

The others are scored on the full-data path, which is too hopeful where leaving one out would have
changed the terms. The sample shows by how much: this is the difference estimator.
"""

from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data import Weights
from pmshrink.evaluation.measured import Key, Measured
from pmshrink.evaluation.scored import Scored, one_entry_a_row
from pmshrink.selection.validating.held_out import HeldOut
from pmshrink.selection.validating.scores import Scores


def sample_corrections(measured: Measured, sample: HeldOut) -> dict[Key, tuple[float, float]]:
    """What to add to each measure of the full-data path, and to its variance."""
    scored, rows = measured.scored, sample.scores.rows
    assert scored.left_out is not None
    left_out, hopeful = scored.left_out[rows], scored.held_out.scores

    def on_sample(log_density: Floats, mean: Floats) -> Measured:
        scores = Scores(np.arange(len(rows)), log_density, mean)
        inflated = replace(
            scored,
            obs=scored.obs.take(rows).reweighted(sample.counts),
            weights=Weights(sample.counts, "sampling"),
            offsets=scored.offsets[rows],
            # LOO's own AUC is for all rows already.
            held_out=one_entry_a_row(scores, sample.counts, scored.held_out.auc),
            left_out=left_out,
        )
        return Measured.of(inflated, measured.models)

    searched = on_sample(sample.scores.log_density, sample.scores.mean)
    unsearched = on_sample(hopeful.log_density[rows], hopeful.mean[rows])
    outside, corrections = 1 - len(rows) / len(scored.obs), {}
    for key, measure in searched.measures.items():
        gap = measure - unsearched.measures[key]
        if np.isfinite(gap.value):
            corrections[key] = gap.value, outside * searched.variance(key[1], gap.influence)
    return corrections


def with_sample(scored: Scored) -> Scored:
    """Each row's best scores: those of its own search, if it had one."""
    if scored.sample is None:
        return scored
    own, scores = scored.sample.scores, scored.held_out.scores
    log_density, mean = scores.log_density.copy(), scores.mean.copy()
    log_density[own.rows], mean[own.rows] = own.log_density, own.mean
    return scored.with_scores(Scores(scores.rows, log_density, mean))
