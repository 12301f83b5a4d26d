"""The error that a cross-validated measure has beyond that of sampling the scored rows.

It is an error about the model in hand, fitted to all rows, and has two parts:

- Each row is scored once and also trains the other folds' fits, so the folds' errors are
  correlated. The sum of those covariances is about the variance that the training rows' luck
  gives to the rows' scores, and the refits show that luck.
- The refits have fewer rows than the model. Scoring both on all rows shows what that costs
  (Burman's correction, used here as an error and not added to the estimate).

The factors were set on settings like the tuning ones of benchmarks/coverage.py, and those of
the measures at a threshold on other seeds of benchmarks/clinical.py.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import along_first
from pmshrink.evaluation.calibration import bounded_link
from pmshrink.evaluation.scorecard import Key, Scorecard, Sensitivity
from pmshrink.validation.scores import Scores
from pmshrink.validation.statistic import Statistic

#: Changes are scaled to those of leaving out this share, since not every measure is smooth.
USUAL_SHARE = 0.2
CONCORDANCES = "auc", "c_index", "uno_c"
# Theory gives 1 for normal errors, but a weak model's errors are skewed.
_FACTOR = 1.5
_OWN_FACTORS = {
    # A rank or a class jumps, and most of the jumps' variance is not shared between folds.
    **dict.fromkeys(CONCORDANCES, 0.75),
    "accuracy": 0.6,
    **dict.fromkeys(("sensitivity", "specificity", "ppv", "npv", "positive", "net_benefit"), 0.25),
    # A ratio, whose tails are long. It has no second part, as training rows can be separable.
    "calibration_slope": 2.5,
}
# LOO's AUC compares rows across searches, so that a change of terms moves many pairs at once.
_LOO_FACTORS = _OWN_FACTORS | dict.fromkeys(CONCORDANCES, 2.0)
_MOST_DAMPING = 2.0  # a fit that all but interpolates its rows would give no limit


def training_variances(card: Scorecard, statistics: dict[Key, Statistic]) -> dict[Key, float]:
    if card.sensitivity is None:
        return {}
    shortfalls = _shortfalls(card, card.sensitivity)
    factors = _LOO_FACTORS if card.held_out.method == "loo" else _OWN_FACTORS
    return {
        key: factors.get(key[1].partition("[")[0], _FACTOR) * variance
        + shortfalls.get(key, 0.0) ** 2
        for key, variance in _between_folds(card, card.sensitivity, statistics).items()
    }


def _between_folds(
    card: Scorecard, refits: Sensitivity, statistics: dict[Key, Statistic]
) -> dict[Key, float]:
    squares = dict.fromkeys(statistics, 0.0)
    for scores in _moved(card, refits):
        for key, moved in card.with_scores(scores).statistics().items():
            if np.isfinite(moved.value):
                squares[key] += card.variance(key[1], (moved - statistics[key]).influence)
    # Each refit moves only the rows that it was trained on. Leaving out a share q gives a change
    # of q / (1 - q) times the model's variance, and a refit has 1 / (1 - q) times that variance.
    moves = np.mean(refits.trained, axis=1).sum()
    scale = (1 - USUAL_SHARE) ** 2 / USUAL_SHARE / (1 - refits.left_out) / moves
    return {key: scale * value for key, value in squares.items()}


def _moved(card: Scorecard, refits: Sensitivity) -> Iterator[Scores]:
    """For each refit: the held-out predictions, moved as far as it lies from the model."""
    held_out, family = card.held_out, card.held_out.family.of_predictions
    scores, obs = held_out.scores, held_out.obs.take(held_out.scores.rows)
    eta, full = (bounded_link(family, x) for x in (scores.mean, refits.full.mean[scores.rows]))
    slopes, damping = np.empty_like(eta), np.ones(eta.shape[1])
    for number, model in enumerate(card.models):
        own, named = card.family(number).of_predictions, model.named
        slopes[:, number], fitted = (
            own.derivatives(obs, at[:, number] - own.shift(named), named)[0] for at in (eta, full)
        )
        # A row holds its own prediction in place, by the factor by which its residual shrinks.
        if residual := np.sum(held_out.counts @ np.abs(fitted)):
            damping[number] = np.sum(held_out.counts @ np.abs(slopes[:, number])) / residual
    odds = USUAL_SHARE / (1 - USUAL_SHARE) * (1 - refits.left_out) / refits.left_out
    scale = np.sqrt(odds) * damping.clip(1, _MOST_DAMPING)
    for refit, trained in zip(refits.scores, refits.trained, strict=True):
        change = bounded_link(family, refit.mean[scores.rows]) - full
        change *= along_first(scale * trained[scores.rows, None], change)
        log_density = scores.log_density + np.atleast_3d(slopes * change).sum(axis=2)
        moved = scores.eta if family.eta_shape else scores.eta + change
        yield Scores(scores.rows, log_density, family.mean(eta + change), moved)


def _shortfalls(card: Scorecard, refits: Sensitivity) -> dict[Key, float]:
    def on_all_rows(scores: Scores) -> dict[Key, float]:
        in_sample = replace(card, held_out=replace(card.held_out.once_each(scores), by_pairs={}))
        return {key: found.value for key, found in in_sample.statistics(calibrate=False).items()}

    full, others = on_all_rows(refits.full), [on_all_rows(scores) for scores in refits.scores]
    gaps = {key: value - np.mean([one[key] for one in others]) for key, value in full.items()}
    # A refit may leave a measure undefined, as when no row reaches a threshold.
    return {key: float(gap) for key, gap in gaps.items() if not np.isnan(gap)}
