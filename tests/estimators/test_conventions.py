"""scikit-learn's own checks."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks

import pmshrink as pms

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore:No features were selected")]

SHORT = {"draws": 30, "chains": 1, "fit_options": {"tune": 40}, "random_state": 0}


def as_times(y):
    """Turn a check's numbers into times, of which the longest are censored."""
    if y is None:
        return None
    values = np.asarray(y).real.astype(float).ravel()
    times = 1 + np.abs(values)
    return np.rec.fromarrays([(values < values.max(initial=0)) | (times == 1), times])


class SurvivalOfNumbers(pms.ShrinkageSurvival):
    """The checks know no structured outcome, so this converts theirs. All else is inherited."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, as_times(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(X, as_times(y), sample_weight)


ESTIMATORS = [
    pms.ShrinkageRegressor(**SHORT),
    pms.ShrinkageClassifier(**SHORT),
    SurvivalOfNumbers(**SHORT),
    pms.ProjectionSelector(**SHORT, max_size=2, folds=2, clusters=2),
]


#: The checks that weights equal repeated rows fit 30 columns of noise to 9 rows of positive weight.
#: By estimator: why it can't pass them, and the message that shows that this is the reason.
_DRAWS_DIFFER = (
    "Weights and repeated rows give one posterior but different draws. The check asks for 1e-7.",
    "Not equal to tolerance",
)
UNEQUAL_WEIGHTS = {
    pms.ShrinkageRegressor: (
        "Repeated rows of wide data make a Gaussian posterior improper, which is refused.",
        "The posterior is improper",
    ),
    pms.ShrinkageClassifier: _DRAWS_DIFFER,
    SurvivalOfNumbers: _DRAWS_DIFFER,
    pms.ProjectionSelector: (
        "One class has a single row of positive weight. Validation holds out a weighted row whole, "
        "which leaves a fold with one class, and that is refused. Without validation, the columns "
        "are noise, so Monte Carlo error decides which are kept.",
        "is constant in the training rows of fold",
    ),
}


def expected_failures(estimator):
    reason, _ = UNEQUAL_WEIGHTS[type(estimator)]
    return {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}


def name_of(estimator):
    return type(estimator).__name__


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
def test_its_check_of_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(name_of(estimator), estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
def test_the_check_of_weights_fails_for_the_stated_reason(estimator):
    with pytest.raises((ValueError, AssertionError), match=UNEQUAL_WEIGHTS[type(estimator)][1]):
        estimator_checks.check_sample_weight_equivalence_on_dense_data("it", estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS[1:], ids=name_of)
def test_weights_equal_repeated_rows_to_monte_carlo_error(estimator):
    rng = np.random.default_rng(0)
    X, copies = rng.normal(size=(80, 4)), rng.integers(0, 5, 80)
    y = X[:, 0] + rng.logistic(size=80) / 2
    # Only the weights give the second column its effect, so ignoring them would fail.
    copies[(X[:, 1] > 0) == (y > 0)] //= 3
    y = np.exp(y) if isinstance(estimator, SurvivalOfNumbers) else y > 0
    estimator = clone(estimator).set_params(draws=600, fit_options={"tune": 100})
    if isinstance(estimator, pms.ProjectionSelector):
        estimator.set_params(size=2, folds=None)
    weighted = clone(estimator).fit(X, y, sample_weight=copies)
    repeated = clone(estimator).fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert abs(repeated.coef_.flat[1]) > 1.5 * repeated.fit_.bse["x1"]
    assert np.abs(weighted.coef_ - repeated.coef_).max() < 0.4 * repeated.fit_.bse["x1"]


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_its_checks_of_a_transformers_output(check):
    check("ProjectionSelector", pms.ProjectionSelector(size=2, method="gibbs", **SHORT))
