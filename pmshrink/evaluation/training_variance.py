"""The error that a cross-validated measure has beyond that of sampling the scored rows.

Each refit shows how far leaving out a fold moves the predictions for the *other* rows. The held-out
predictions are moved that far, once each way, and each measure is computed again:

- Half the difference of the two is the first-order change. Its variance is the sum of the
  covariances between folds, which arise as each scored row also trains the other folds' fits.
- Their mean is the second-order change: how far the refits fall short for having fewer rows.

docs/evaluation-method.md has the formulas, and benchmarks/coverage.py measures the result.
"""

from collections.abc import Iterator

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.evaluation.calibration import bounded_link
from pmshrink.evaluation.performance import Key, Performance, Refits
from pmshrink.families import Family
from pmshrink.families.multinomial import Multinomial
from pmshrink.validation.scores import Scores

#: Moves are scaled to those of leaving out this share of the rows, as not every measure is smooth.
USUAL_SHARE = 0.2
CONCORDANCES = "auc", "c_index", "uno_c"
_SHARES = "accuracy", "sensitivity", "specificity", "ppv", "npv", "positive", "net_benefit"
# The covariances' multiplier, chosen by coverage with five folds. Normal errors would need
# 1 / (1 - USUAL_SHARE), but a weak model's are skewed.
_FACTOR = 1.5
_OWN_FACTORS = {
    # Ranks and classes change in jumps, which already overstates what the folds share.
    **dict.fromkeys((*CONCORDANCES, *_SHARES), 1.0),
    # The slope is a ratio, so its errors have long tails.
    "calibration_slope": 2.5,
}
_MOST_DAMPING = 2.0  # without a limit, a fit that all but interpolates would have no bound


def training_variances(performance: Performance) -> dict[Key, float]:
    """Find what cross-validation adds to the variance of each of the statistics."""
    if (refits := performance.refits) is None:
        return {}
    statistics, moves = performance.statistics, _moved_both_ways(performance, refits)
    squares, costs = dict.fromkeys(statistics, 0.0), dict.fromkeys(statistics, 0.0)
    for both_ways, shows_shortfall in zip(moves, refits.shows_shortfall, strict=True):
        towards, away = (performance.with_scores(scores).statistics for scores in both_ways)
        for key, unmoved in statistics.items():
            # A move may leave a measure undefined, as when no row reaches a threshold.
            if np.isfinite(middle := (towards[key].value + away[key].value) / 2):
                first_order = (towards[key] - away[key]).influence / 2
                squares[key] += performance.variance(key[1], first_order)
                costs[key] += shows_shortfall * (unmoved.value - middle)
    # Each refit moves only the rows that it was trained on. Leaving out a share q gives a change
    # of q / (1 - q) times the model's variance, and a refit has 1 / (1 - q) times that variance.
    per_move = 1 / np.mean(refits.trained, axis=1).sum() / _odds(USUAL_SHARE)
    to_covariance = per_move * (1 - USUAL_SHARE) / (1 - refits.share_left_out)
    to_shortfall = per_move * _odds(refits.share_left_out) / (np.mean(refits.shows_shortfall) or 1)
    return {
        key: _OWN_FACTORS.get(key[1].partition("[")[0], _FACTOR) * to_covariance * squares[key]
        + np.square(to_shortfall * costs[key])
        for key in statistics
    }


def _moved_both_ways(performance: Performance, refits: Refits) -> Iterator[list[Scores]]:
    """For each refit, move the held-out scores as far as it lies from the model, and in reverse."""
    family, scores = _of_predictions(performance.held_out.family), performance.held_out.scores

    def linked(means: Floats) -> Floats:
        """Find the linear predictors, as entries x models x predictors, of these predictions."""
        return bounded_link(family, np.atleast_3d(means))

    eta, full = linked(scores.mean), linked(refits.full.mean[scores.rows])
    slopes = _slopes(performance, eta)
    # A training row damps the move of its own prediction, by the factor by which its residual
    # shrinks. A held-out row's prediction would move that much further.
    unseen, seen = (
        np.tensordot(performance.held_out.counts, np.abs(x), 1).sum(axis=1)
        for x in (slopes, _slopes(performance, full))
    )
    damping = np.divide(unseen, seen, out=np.ones(len(seen)), where=seen > 0).clip(1, _MOST_DAMPING)
    trained = np.array(refits.trained)[:, scores.rows, None]
    changes = np.array([linked(x.mean[scores.rows]) - full for x in refits.scores])
    changes *= (trained * damping)[..., None]
    # A gain is the first-order change in an entry's log density.
    gains = (slopes * changes).sum(axis=3)
    # A predictive density is flatter than the family's, above all in a new group, so the gains are
    # scaled to the refits' real gains. Those are damped twice: in the residual and in the move.
    real = [(x.log_density - refits.full.log_density)[scores.rows] for x in refits.scores]
    undamped = np.where(trained, real, 0) * damping**2
    fitted, squares = (np.sum(gains * x, axis=(0, 1)) for x in (undamped, gains))
    gains *= np.divide(fitted, squares, out=np.ones(len(squares)), where=squares > 0)
    if family.axis.is_separate:  # one cause's risk doesn't show how the others' densities moved
        gains = undamped
    scale = np.sqrt(_odds(USUAL_SHARE) / _odds(refits.share_left_out))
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


def _slopes(performance: Performance, eta: Floats) -> Floats:
    """Find the slope of each entry's log density under each model, at these linear predictors."""
    held_out, slopes = performance.held_out, np.empty_like(eta)
    for number, model in enumerate(performance.models):
        obs = model.in_own_strata(held_out.obs).take(held_out.scores.rows)
        family, named = _of_predictions(model.family).for_rows(obs), model.named
        own = eta[:, number] - np.expand_dims(family.shift(named), -1)
        # Of several causes only the first is predicted, and the others don't change its slope.
        own = np.broadcast_to(own, (len(own), family.predictors))
        slopes[:, number] = family.derivatives(obs, own, named)[0][:, : eta.shape[2]]
    return slopes


def _of_predictions(family: Family) -> Family:
    """Find the family whose `link` and `mean` take this one's predictions there and back."""
    return Multinomial(family.classes) if family.classes else family


def _odds(share: float) -> float:
    return share / (1 - share)
