"""What every metric must do, for every family that lists it. test_censored.py has the others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import somersd
from sklearn import metrics as theirs

from pmshrink.data import Weights
from pmshrink.families import FAMILIES, Observations
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.metrics import METRICS
from pmshrink.validation.scores import Scores
from tests.families.known import KNOWN, family_of

ROWS = 40
SKLEARN = {
    "r2": theirs.r2_score,
    "rmse": theirs.root_mean_squared_error,
    "auc": theirs.roc_auc_score,
    "brier": theirs.brier_score_loss,
    "accuracy": lambda y, mean, **weights: theirs.accuracy_score(y, mean > 0.5, **weights),
    "class_accuracy": lambda y, mean, **weights: theirs.accuracy_score(
        y, mean.argmax(1), **weights
    ),
    "class_brier": theirs.brier_score_loss,
    "rps": lambda y, mean, **weights: np.mean(
        [theirs.brier_score_loss(y > k, mean[:, k + 1 :].sum(1), **weights) for k in range(3)]
    ),
    "grade_c_index": lambda y, mean, sample_weight: (
        (
            1
            + somersd(
                *(x.repeat(sample_weight.astype(int)) for x in (y, mean @ range(4)))
            ).statistic
        )
        / 2
    ),
}
every_metric = pytest.mark.parametrize(
    ("family", "name"),
    [
        (key, name)
        for key in KNOWN
        if not KNOWN[key].is_censored
        for name in FAMILIES[key].outcome_type.metrics
    ],
)


def held_out(name, most_trials=1):
    """Two models: the truth, and the truth with its rows shuffled."""
    family, rng = family_of(name), np.random.default_rng(0)
    eta = rng.normal(0, 1.5, (ROWS, family.predictors)).round(1)  # so that some predictions tie
    trials = (
        rng.integers(1, most_trials + 1 if "trials" in family.outcome_type.options else 2, ROWS)
        * 1.0
    )
    y = family.sample(eta, family.guessed(1.0), trials, rng)
    obs = Observations.of(y, rng.integers(1, 4, ROWS), trials=trials)
    both = np.stack([eta, rng.permutation(eta)], axis=1)
    mean, zeros = family.prediction(both, family.guessed(1.0)), np.zeros((ROWS, 2))
    scores, weights = (
        Scores(np.arange(ROWS), zeros, mean, both[..., 0]),
        Weights(obs.weights),
    )
    return HeldOut("new", family, obs, weights, pd.RangeIndex(ROWS), scores, obs.weights)


@every_metric
def test_selection_and_evaluation_get_scikit_learn_s_value(family, name):
    found, metric = held_out(family, most_trials=4), METRICS[name]
    cases, means = found.cases, found.scores.mean[found.cases.entries].swapaxes(0, 1)
    expected = [SKLEARN[name](cases.obs.y, x, sample_weight=cases.obs.weights) for x in means]
    assert cases.obs.weights.sum() == found.obs.mass.sum()
    assert_allclose(metric.values(found), expected)
    assert_allclose([metric.statistic(found, model).value for model in (0, 1)], expected)
    assert (expected[0] < expected[1]) == metric.lower_is_better
    assert metric.range[0] < min(expected) < max(expected) < metric.range[1]


@every_metric
@pytest.mark.parametrize("folds", [None, np.arange(ROWS) % 3])
def test_the_influence_is_the_derivative_by_each_weight(family, name, folds):
    found, metric = replace(held_out(family), folds=folds), METRICS[name]

    def value(change):
        return metric.statistic(replace(found, counts=found.counts + change), 0).value

    slopes = [(value(step) - value(-step)) / 2e-5 for step in 1e-5 * np.eye(ROWS)]
    assert_allclose(metric.statistic(found, 0).influence, slopes, atol=1e-8)
