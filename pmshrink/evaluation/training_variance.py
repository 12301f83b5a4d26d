"""The error that a cross-validated measure has beyond that of sampling the scored rows.

It is an error about the model in hand, fitted to all rows. Each refit shows how far the predictions
for *other* rows move when some rows are left out. Moving the held-out predictions that far, once
each way, gives both parts of the error:

- Each row is scored once and also trains the other folds' fits, so the folds' errors are
  correlated. The sum of those covariances is the variance of the first-order change in the rows'
  influences, which is half the difference between the two moves.
- The refits have fewer rows than the model, so they fall short of it by what such a move costs.
  That is the second-order change in the measure, which is the mean of the two moves.

A refit's score on its own training rows is no guide to either, as it is far too good on wide data.
benchmarks/coverage.py measures the result.
"""

from collections.abc import Iterator

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.evaluation.calibration import bounded_link
from pmshrink.evaluation.scorecard import Key, Scorecard, Sensitivity
from pmshrink.families import Family
from pmshrink.families.multinomial import Multinomial
from pmshrink.validation.scores import Scores
from pmshrink.validation.statistic import Statistic

#: Changes are scaled to those of leaving out this share, since not every measure is smooth.
USUAL_SHARE = 0.2
CONCORDANCES = "auc", "c_index", "uno_c"
_SHARES = "accuracy", "sensitivity", "specificity", "ppv", "npv", "positive", "net_benefit"
# The covariances' multiplier. It would be 1 for normal errors, but a weak model's are skewed.
_FACTOR = 1.5
_OWN_FACTORS = {
    # A rank or a class jumps, which adds variance that the folds don't share: margin enough.
    **dict.fromkeys((*CONCORDANCES, *_SHARES), 1.0),
    # A ratio, whose tails are long.
    "calibration_slope": 2.5,
}
_MOST_DAMPING = 2.0  # a fit that all but interpolates its rows would give no limit


def training_variances(card: Scorecard, statistics: dict[Key, Statistic]) -> dict[Key, float]:
    """Find what to add to the variance of each of the card's `statistics`."""
    if (refits := card.sensitivity) is None:
        return {}
    squares, costs = dict.fromkeys(statistics, 0.0), dict.fromkeys(statistics, 0.0)
    for moves, counts in zip(_moved_both_ways(card, refits), refits.shows_shortfall, strict=True):
        towards, away = (card.with_scores(scores).statistics() for scores in moves)
        for key, unmoved in statistics.items():
            # A move may leave a measure undefined, as when no row reaches a threshold.
            if np.isfinite(towards[key].value + away[key].value):
                squares[key] += card.variance(key[1], (towards[key] - away[key]).influence / 2)
                costs[key] += counts * (unmoved.value - (towards[key].value + away[key].value) / 2)
    # Each refit moves only the rows that it was trained on. Leaving out a share q gives a change
    # of q / (1 - q) times the model's variance, and a refit has 1 / (1 - q) times that variance.
    per_move = 1 / np.mean(refits.trained, axis=1).sum() / _odds(USUAL_SHARE)
    to_covariance = per_move * (1 - USUAL_SHARE) / (1 - refits.left_out)
    to_shortfall = per_move * _odds(refits.left_out) / (np.mean(refits.shows_shortfall) or 1)
    return {
        key: _OWN_FACTORS.get(key[1].partition("[")[0], _FACTOR) * to_covariance * squares[key]
        + np.square(to_shortfall * costs[key])
        for key in statistics
    }


def _moved_both_ways(card: Scorecard, refits: Sensitivity) -> Iterator[list[Scores]]:
    """For each refit, move the held-out scores as far as it lies from the model, and in reverse."""
    family, scores = _of_predictions(card.held_out.family), card.held_out.scores

    def linked(means: Floats) -> Floats:
        """Find the linear predictors, as entries x models x predictors, of these predictions."""
        return bounded_link(family, np.atleast_3d(means))

    eta, full = linked(scores.mean), linked(refits.full.mean[scores.rows])
    slopes = _slopes(card, eta)
    # A training row holds its own prediction in place, by the factor by which its residual shrinks.
    unseen, seen = (
        np.tensordot(card.held_out.counts, np.abs(x), 1).sum(axis=1)
        for x in (slopes, _slopes(card, full))
    )
    damping = np.divide(unseen, seen, out=np.ones(len(seen)), where=seen > 0).clip(1, _MOST_DAMPING)
    trained = np.array(refits.trained)[:, scores.rows, None]
    changes = np.array([linked(x.mean[scores.rows]) - full for x in refits.scores])
    changes *= (trained * damping)[..., None]
    gains = (slopes * changes).sum(axis=3)
    # A predictive density is flatter than the family's, above all in a new group, so the gains are
    # scaled to fit the refits' own. Those are damped twice, in the residual and in the move.
    real = [(x.log_density - refits.full.log_density)[scores.rows] for x in refits.scores]
    fitted, squares = (
        np.sum(gains * x, axis=(0, 1)) for x in (np.where(trained, real, 0) * damping**2, gains)
    )
    gains *= np.divide(fitted, squares, out=np.ones(len(squares)), where=squares > 0)
    scale = np.sqrt(_odds(USUAL_SHARE) / _odds(refits.left_out))
    for change, gain in zip(scale * changes, scale * gains, strict=True):
        # To second order, a density that still adds up to 1 loses half the square of its gain.
        log_density = scores.log_density - gain**2 / 2
        yield [
            Scores(
                scores.rows,
                log_density + sign * gain,
                family.mean(eta + sign * change).reshape(scores.mean.shape),
                scores.eta if family.classes else scores.eta + sign * change[..., 0],
            )
            for sign in (1, -1)
        ]


def _slopes(card: Scorecard, eta: Floats) -> Floats:
    """Find the slope of each entry's log density under each model, at these linear predictors."""
    obs, slopes = card.held_out.obs.take(card.held_out.scores.rows), np.empty_like(eta)
    for number, model in enumerate(card.models):
        family, named = _of_predictions(card.family(number)), model.named
        own = eta[:, number] - np.expand_dims(family.shift(named), -1)
        slopes[:, number] = family.derivatives(obs, own, named)[0]
    return slopes


def _of_predictions(family: Family) -> Family:
    """Find the family whose `link` and `mean` take this one's predictions there and back."""
    return Multinomial(family.classes) if family.classes else family


def _odds(share: float) -> float:
    return share / (1 - share)
