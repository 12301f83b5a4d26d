"""AUC from held-out predictions, comparing only predictions that come from the same fit.

Pooling them is biased: leaving out a case lowers its own prediction, so that a model with an
intercept alone would score 0.
"""

import numpy as np

from pmshrink.arrays import Floats, Ints, blocks
from pmshrink.families import Observations

_TIE = 1e-12  # equal predictions can differ by rounding
_PAIR_TIE = 1e-6  # and, where a draw was projected twice, by the projection's tolerance


def auc_within_folds(obs: Observations, mean: Floats, folds: Ints) -> Floats:
    """Each model's AUC over the pairs that share a fold; `mean` is rows x models.

    It is NaN where no fold holds both a case and a control.
    """
    cases, controls = obs.weights * obs.y, obs.weights * (obs.trials - obs.y)
    concordant, pairs = np.zeros(mean.shape[1]), 0.0
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        pairs += cases[rows].sum() * controls[rows].sum()
        for model, risk in enumerate(mean[rows].T):
            concordant[model] += cases[rows] @ mass_below(risk, controls[rows])
    return concordant / pairs if pairs else np.full(mean.shape[1], np.nan)


def mass_below(risk: Floats, mass: Floats) -> Floats:
    """For each row, the mass of the rows of lower risk, and half that of its ties."""
    order = np.argsort(risk)
    running = np.concatenate([[0], np.cumsum(mass[order])])
    below = np.searchsorted(risk[order], risk * (1 - _TIE), "left")
    through = np.searchsorted(risk[order], risk * (1 + _TIE), "right")
    return (running[below] + running[through]) / 2


def auc_leaving_out_pairs(obs: Observations, mu: Floats, weights: Floats) -> float:
    """Compare each case and control under the product of their rows' importance weights.

    `mu` and `weights` are rows x draws.
    """
    cases, controls = obs.weights * obs.y, obs.weights * (obs.trials - obs.y)
    ones, zeros = np.flatnonzero(cases), np.flatnonzero(controls)
    if not len(ones) or not len(zeros):
        return np.nan
    weighted, net = weights * mu, 0.0
    for part in blocks(len(ones), len(zeros)):
        case = weighted[ones[part]] @ weights[zeros].T
        control = weights[ones[part]] @ weighted[zeros].T
        ahead = np.sign(case - control) * (np.abs(case - control) > _PAIR_TIE * (case + control))
        net += cases[ones[part]] @ ahead @ controls[zeros]
    return float(0.5 + net / (2 * cases.sum() * controls.sum()))
