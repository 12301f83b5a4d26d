"""LOO on a long table, where only a sample of the rows get a search of their own.

The others are scored on the full-data path, which is too hopeful where leaving one out would have
changed the terms. The sample shows by how much: this is the difference estimator.
"""

from dataclasses import replace

import numpy as np

from pmshrink.data import Weights
from pmshrink.evaluation.performance import Key, Performance
from pmshrink.validation.scores import Scores


def sample_corrections(performance: Performance) -> dict[Key, tuple[float, float]]:
    """Find what the sample adds to each statistic of the full-data path, and to its variance."""
    everyone, sampled = performance.held_out, performance.sample
    if sampled is None or performance.left_out is None:
        return {}
    rows, counts = sampled.scores.rows, sampled.counts
    exact = replace(sampled.scores, rows=np.arange(len(rows)))
    hopeful = Scores(exact.rows, *(values[rows] for values in everyone.scores.values))
    # The sample is scored as a table of its own. LOO's concordances already cover all rows.
    obs, weights = everyone.obs.take(rows).reweighted(counts), Weights(counts, "sampling")
    held_out = replace(everyone, obs=obs, weights=weights, index=everyone.index[rows])
    models = [model.take(rows) for model in performance.models]
    sample = Performance(models, held_out.once_each(exact), performance.left_out[rows])
    unsearched = sample.with_scores(hopeful).statistics
    outside, corrections = 1 - len(rows) / len(everyone.obs), {}
    for key, searched in sample.statistics.items():
        gap = searched - unsearched[key]
        if np.isfinite(gap.value):
            corrections[key] = gap.value, outside * sample.variance(key[1], gap.influence)
    return corrections
