"""AUC from held-out predictions, comparing only predictions that come from the same fit.

Pooling them is biased: leaving out a case lowers its own prediction, so that a model with an
intercept alone would score 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink.data import Dataset
from pmshrink.families import Observations
from pmshrink.validation.subsample import Subsample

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


class Placements(NamedTuple):
    """For each row: the share of controls that it beats, and the share of cases that beat it."""

    as_case: Floats
    as_control: Floats

    def auc(self, obs: Observations) -> float:
        return float(np.average(self.as_case, weights=obs.weights * obs.y))

    def influence(self, obs: Observations) -> Floats:
        """What a unit of each row's weight adds to the AUC, to first order (DeLong)."""
        auc, failures = self.auc(obs), obs.trials - obs.y
        of_cases = obs.y * (self.as_case - auc) / (obs.weights @ obs.y)
        return of_cases + failures * (self.as_control - auc) / (obs.weights @ failures)


def placements_by_rank(obs: Observations, risk: Floats) -> Placements:
    cases, controls = obs.weights * obs.y, obs.weights * (obs.trials - obs.y)
    return Placements(
        mass_below(risk, controls) / controls.sum(), 1 - mass_below(risk, cases) / cases.sum()
    )


def placements_leaving_out_pairs(obs: Observations, mu: Floats, weights: Floats) -> Placements:
    """Compare each case and control under the product of their rows' importance weights.

    `mu` and `weights` are rows x draws.
    """
    cases, controls = obs.weights * obs.y, obs.weights * (obs.trials - obs.y)
    ones, zeros = np.flatnonzero(cases), np.flatnonzero(controls)
    weighted, found = weights * mu, Placements(*np.full((2, len(obs)), 0.5))
    for part in blocks(len(ones), len(zeros)):
        case = weighted[ones[part]] @ weights[zeros].T
        control = weights[ones[part]] @ weighted[zeros].T
        ahead = np.sign(case - control) * (np.abs(case - control) > _PAIR_TIE * (case + control))
        found.as_case[ones[part]] += ahead @ controls[zeros] / (2 * controls.sum())
        found.as_control[zeros] += cases[ones[part]] @ ahead / (2 * cases.sum())
    return found


def auc_of_all_rows(
    dataset: Dataset, subsample: Subsample, exact: Placements, surrogates: Sequence[Floats]
) -> tuple[float, float]:
    """The difference estimator: a surrogate risk's AUC, corrected by the sample's `exact` pairs.

    It takes the surrogate that leaves the least sampling error, and returns that error too, in
    the AUC's standard errors.
    """
    obs, rows = dataset.obs, subsample.rows
    sample = obs.take(rows).reweighted(obs.weights[rows] * subsample.inflation)

    def correction(risk: Floats) -> tuple[float, float]:
        rough = placements_by_rank(sample, risk[rows])
        errors = obs.weights[rows] * (exact.influence(sample) - rough.influence(sample))
        variance = subsample.variance_of_total(errors[:, None]).item()
        return variance, exact.auc(sample) - rough.auc(sample)

    (variance, shift), risk = min(((correction(r), r) for r in surrogates), key=lambda x: x[0][0])
    everyone = placements_by_rank(obs, risk)
    se = dataset.weights.total(everyone.influence(obs)[:, None])[1].item()
    imprecision = np.sqrt(variance / (se**2 + variance)) if variance > _TIE**2 else 0.0
    return float(np.clip(everyone.auc(obs) + shift, 0, 1)), float(imprecision)
