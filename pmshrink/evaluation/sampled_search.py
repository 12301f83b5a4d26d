"""LOO on a long table, where only a sample of the rows get a search of their own.

The others are scored on the full-data path, which is too hopeful where leaving one out would have
changed the terms. The sample shows by how much: this is the difference estimator.
"""

from dataclasses import replace

import numpy as np

from pmshrink.data import Weights
from pmshrink.evaluation.scorecard import Key, Scorecard
from pmshrink.validation.scores import Scores


def sample_corrections(card: Scorecard) -> dict[Key, tuple[float, float]]:
    """What to add to each statistic of the full-data path, and to its variance."""
    if card.sample is None or card.left_out is None:
        return {}
    everyone, rows, counts = card.held_out, card.sample.scores.rows, card.sample.counts
    exact = replace(card.sample.scores, rows=np.arange(len(rows)))
    hopeful = Scores(exact.rows, *(values[rows] for values in everyone.scores.values))
    # The sample as a table of its own. It keeps LOO's concordances, which are for all rows already.
    obs, weights = everyone.obs.take(rows).reweighted(counts), Weights(counts, "sampling")
    held_out = replace(everyone, obs=obs, weights=weights, index=everyone.index[rows])
    sample = Scorecard(
        card.models, card.offsets[rows], held_out.once_each(exact), card.left_out[rows]
    )
    unsearched = sample.with_scores(hopeful).statistics()
    outside, corrections = 1 - len(rows) / len(everyone.obs), {}
    for key, searched in sample.statistics().items():
        gap = searched - unsearched[key]
        if np.isfinite(gap.value):
            corrections[key] = gap.value, outside * sample.variance(key[1], gap.influence)
    return corrections
