"""The AUC of held-out predictions, comparing only those that come from the same fit.

Pooling them is biased: leaving out an event lowers its own prediction, so that a model with an
intercept alone would score 0.
"""

from collections.abc import Sequence

import numpy as np

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink.data import Dataset
from pmshrink.families import Observations
from pmshrink.validation.statistic import Statistic
from pmshrink.validation.subsample import Subsample

_TIE = 1e-12  # equal predictions can differ by rounding
_PAIR_TIE = 1e-6  # and, where a draw was projected twice, by the projection's tolerance


def auc_by_rank(obs: Observations, risk: Floats, folds: Ints | None = None) -> Statistic:
    """Over the pairs of an event and a non-event that share a fold."""
    events, others = _events_and_others(obs)
    pairs, right = np.empty((2, 2, len(obs)))
    folds = np.zeros(len(obs), np.intp) if folds is None else folds
    order = np.argsort(folds, kind="stable")
    for at in np.split(order, np.flatnonzero(np.diff(folds[order])) + 1):
        pairs[:, at] = [others[at].sum()], [events[at].sum()]
        right[:, at] = _mass_below(risk[at], np.array([others[at], events[at]]))
    right[1] = pairs[1] - right[1]  # a non-event belongs below the events
    return _auc(obs, pairs, right)


def auc_leaving_out_pairs(obs: Observations, mu: Floats, weights: Floats) -> Statistic:
    """Compare each event and non-event under the product of their rows' importance weights.

    `mu` and `weights` are rows x draws.
    """
    events, others = _events_and_others(obs)
    ones, zeros = np.flatnonzero(events), np.flatnonzero(others)
    pairs = np.repeat([[others.sum()], [events.sum()]], len(obs), axis=1)
    weighted, right = weights * mu, pairs / 2
    for part in blocks(len(ones), len(zeros)):
        event = weighted[ones[part]] @ weights[zeros].T
        other = weights[ones[part]] @ weighted[zeros].T
        ahead = np.sign(event - other) * (np.abs(event - other) > _PAIR_TIE * (event + other))
        right[0, ones[part]] += ahead @ others[zeros] / 2
        right[1, zeros] += events[ones[part]] @ ahead / 2
    return _auc(obs, pairs, right)


def auc_of_all_rows(
    dataset: Dataset, subsample: Subsample, exact: Statistic, surrogates: Sequence[Floats]
) -> tuple[float, float]:
    """The difference estimator: a surrogate risk's AUC, corrected by the sample's `exact` one.

    It takes the surrogate that leaves the least sampling error, and returns that error too, in
    the AUC's standard errors.
    """
    obs, rows = dataset.obs, subsample.rows

    def correction(risk: Floats) -> tuple[float, float]:
        gap = exact - auc_by_rank(subsample.inflated(obs), risk[rows])
        errors = obs.weights[rows] * gap.influence
        return subsample.variance_of_total(errors[:, None]).item(), gap.value

    (variance, shift), risk = min(((correction(r), r) for r in surrogates), key=lambda x: x[0][0])
    everyone = auc_by_rank(obs, risk)
    se = dataset.weights.total(everyone.influence[:, None])[1].item()
    imprecision = np.sqrt(variance / (se**2 + variance)) if variance > _TIE**2 else 0.0
    return float(np.clip(everyone.value + shift, 0, 1)), float(imprecision)


def _auc(obs: Observations, pairs: Floats, right: Floats) -> Statistic:
    """The AUC, with the influences of DeLong's variance. Both arrays are 2 x rows.

    `pairs[0]` is the weight of the non-events that an event in each row is compared with, and
    `right[0]` that of those it is ranked rightly against. Their second rows are for a non-event.
    """
    events, _ = _events_and_others(obs)
    if not (total := events @ pairs[0]):
        why = "The AUC needs an event and a non-event, and under K-fold both in one fold."
        return Statistic.undefined(len(obs), why)
    value = min(float(events @ right[0] / total), 1.0)
    as_event, as_other = (right - value * pairs) / total
    return Statistic(value, obs.y * as_event + (obs.trials - obs.y) * as_other)


def _events_and_others(obs: Observations) -> tuple[Floats, Floats]:
    return obs.weights * obs.y, obs.weights * (obs.trials - obs.y)


def _mass_below(risk: Floats, masses: Floats) -> Floats:
    """For each of `masses` and each row: that of the rows of lower risk, and half of its ties'."""
    order = np.argsort(risk)
    running = np.pad(np.cumsum(masses[:, order], axis=1), ((0, 0), (1, 0)))
    below = np.searchsorted(risk[order], risk * (1 - _TIE), "left")
    through = np.searchsorted(risk[order], risk * (1 + _TIE), "right")
    return (running[:, below] + running[:, through]) / 2
