"""scikit-learn's own checks."""

import pytest
from sklearn.utils import estimator_checks

import pmshrink as pms

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore:No features were selected")]

SHORT = {"draws": 30, "chains": 1, "fit_options": {"tune": 40}, "random_state": 0}
ESTIMATORS = [
    pms.ShrinkageRegressor(**SHORT),
    pms.ShrinkageClassifier(**SHORT),
    pms.ProjectionSelector(**SHORT, max_size=2, folds=2, clusters=2),
]


def expected_failures(estimator):
    reason = (
        "Weights and repeated rows give the same posterior, but different draws from it: the "
        "results agree to Monte Carlo error, and the check asks for 1e-7."
    )
    if isinstance(estimator, pms.ShrinkageRegressor):
        reason = "The check repeats rows of wide data, which makes a Gaussian posterior improper."
    return {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_its_check_of_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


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
