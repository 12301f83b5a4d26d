"""Whether each term's odds ratio is the same at every cutpoint."""

import numpy as np
from scipy.special import chdtrc, expit

from pmshrink._base.arrays import Floats, Ints
from pmshrink.families.checks.base import Finding, Fitted, Terms
from pmshrink.families.checks.term_tests import by_term, inverse_and_rank, verdict

# Neighbouring grades are merged into bands, which keeps proportional odds if they hold. A rare
# grade would raise false alarms, and many grades would spread the test thin.
_MOST_BANDS, _FEWEST_IN_A_BAND = 5, 15


def proportional_odds(fitted: Fitted) -> Finding:
    """Warn of terms whose odds ratio differs between the cutpoints."""
    obs, eta, terms = fitted.obs, fitted.eta.squeeze(-1), fitted.terms
    label, (cutpoints,) = "Proportional odds", fitted.named["cutpoints"]
    if len(cutpoints) < 2 or not terms.names:
        return Finding()
    if len(kept := _kept_cuts(np.bincount(obs.codes, obs.weights))) < 2:
        return Finding(None, {label: "too few rows in the grades to check"})
    bands = np.searchsorted(kept, obs.y)
    return verdict(
        label,
        terms,
        p_values(bands, obs.weights, eta, cutpoints[kept], terms),
        "The odds ratio of {terms} differs between the cutpoints ({evidence}), so the model gives "
        'its average. family="multinomial" gives each grade its own coefficients, and evaluate() '
        "can compare the two.",
    )


def p_values(grades: Ints, weights: Floats, eta: Floats, cutpoints: Floats, terms: Terms) -> Floats:
    """Score-test each term against having coefficients of its own at each cutpoint.

    The cutpoints, the scale of `eta` and the term's common coefficients count as estimated.
    """
    rows, cuts, count = len(eta), len(cutpoints), weights.sum()
    scores, information = _by_cutpoint(grades, cutpoints - eta[:, None])
    scores, information = weights[:, None] * scores, weights[:, None, None] * information
    # Rows x cutpoints x the estimated parameters: how each moves a row's log odds.
    scale = (eta - eta.mean()) / (np.ptp(eta) or 1)
    moves = np.dstack([np.tile(np.eye(cuts), (rows, 1, 1)), np.tile(scale[:, None], cuts)])
    shared = information @ moves
    inverse = inverse_and_rank(np.einsum("ika,ikb->ab", moves, shared)[None], count)[0][0]
    scores -= shared @ (inverse @ np.einsum("ika,ik->a", moves, scores))

    def test(columns: Floats) -> Floats:
        _, alike, width = columns.shape
        size, common = cuts * width, np.tile(np.eye(width), cuts)
        score = np.tensordot(scores, columns, (0, 0)).swapaxes(0, 1).reshape(alike, size, 1)
        own = np.einsum("ikl,ita,itb->tkalb", information, columns, columns, optimize=True)
        overlap = np.tensordot(shared, columns, (0, 0)).transpose(2, 0, 3, 1)
        overlap = overlap.reshape(alike, size, -1)
        own = own.reshape(alike, size, size) - overlap @ inverse @ overlap.mT

        def statistic(score: Floats, own: Floats) -> tuple[Floats, Ints]:
            inverse, rank = inverse_and_rank(own, count)
            return (score.mT @ inverse @ score)[:, 0, 0], rank

        free, rank = statistic(score, own)
        held, fewer = statistic(common @ score, common @ own @ common.T)
        return np.where(rank > fewer, chdtrc((rank - fewer).clip(1), (free - held).clip(0)), 1)

    return by_term(terms, test, cells=cuts**2)


def _kept_cuts(counts: Floats) -> Ints:
    """Merge grades into bands, the thinnest first, and give the cutpoints that are left."""
    kept = np.arange(len(counts) - 1)
    while len(kept):
        bands = np.add.reduceat(counts, np.append(0, kept + 1))
        is_thin = np.minimum(bands[:-1], bands[1:]) < _FEWEST_IN_A_BAND
        if len(bands) <= _MOST_BANDS and not is_thin.any():
            break
        kept = np.delete(kept, np.lexsort((bands[:-1] + bands[1:], ~is_thin))[0])
    return kept


def _by_cutpoint(grades: Ints, log_odds: Floats) -> tuple[Floats, Floats]:
    """Give each row's score for its log odds at the cutpoints, and their expected information."""
    (rows, cuts), log_odds = log_odds.shape, log_odds.clip(-30, 30)
    below, above, ones = expit(log_odds), expit(-log_odds), np.ones((len(log_odds), 1))
    widths = np.hstack([ones, -np.expm1(-np.diff(log_odds)), ones])
    chances = (np.hstack([below, ones]) * np.hstack([ones, above]) * widths).clip(min=1e-15)
    # Rows x grades x cutpoints: how a grade's chance changes.
    changes = (below * above)[:, None] * (np.eye(cuts + 1, cuts) - np.eye(cuts + 1, cuts, -1))
    scores = changes / chances[:, :, None]
    return scores[np.arange(rows), grades], changes.mT @ scores
