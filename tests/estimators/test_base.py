"""What the three estimators do alike."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from packaging.version import Version
from sklearn.feature_selection import RFE, SelectFromModel

import pmshrink as pms

pytestmark = pytest.mark.sampling

SHORT = {"draws": 100, "chains": 1, "fit_options": {"tune": 60}, "random_state": 0}
ESTIMATORS = {
    "regressor": partial(pms.ShrinkageRegressor, method="gibbs", **SHORT),
    "classifier": partial(pms.ShrinkageClassifier, method="gibbs", **SHORT),
    "selector": partial(pms.ProjectionSelector, size=2, method="gibbs", **SHORT),
}
each_estimator = pytest.mark.parametrize("kind", ESTIMATORS)
RFE_TAKES_TEXT = pytest.mark.skipif(
    Version(sklearn.__version__) < Version("1.10"), reason="RFE turns the table into numbers first"
)


def study(kind, site_effect=0.0, rows=200):
    """A factor comes first, so that a slope for each level would shift the other columns'."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["signal", "noise", "more noise"])
    X.insert(0, "site", rng.choice(["east", "north", "west"], rows))
    y = 2 * X.signal + site_effect * (X.site == "east") + rng.normal(size=rows)
    return X, y > y.median() if kind == "classifier" else y


@each_estimator
@pytest.mark.parametrize(("site_effect", "real"), [(0, ["signal"]), (3, ["site", "signal"])])
@pytest.mark.parametrize("tool", [SelectFromModel, pytest.param(RFE, marks=RFE_TAKES_TEXT)])
def test_scikit_learns_selectors_find_the_real_columns_after_a_factor(
    kind, site_effect, real, tool
):
    X, y = study(kind, site_effect)
    estimator = ESTIMATORS[kind](**({"size": len(real)} if kind == "selector" else {}))
    selector = tool(estimator, **({"n_features_to_select": len(real)} if tool is RFE else {}))
    assert selector.fit(X, y).get_feature_names_out().tolist() == real
    assert selector.transform(X).shape == (len(X), len(real))


def test_a_factors_slope_is_the_range_of_its_levels_effects():
    X, y = study("regressor", site_effect=3)
    X["arm"] = np.resize(["placebo", "treated"], len(X))
    fitted = ESTIMATORS["regressor"]().fit(X, y - 2 * (X.arm == "treated") - (X.site == "west"))
    assert fitted.coef_names_.tolist() == ["site", *X.columns[1:4], "arm[T.treated]"]
    by_site = [fitted.predict(X[:1].assign(site=site)) for site in X.site.unique()]
    assert fitted.coef_[0] == pytest.approx(np.ptp(by_site))
    assert fitted.coef_[-1] == pytest.approx(-2, abs=0.4)


@pytest.mark.parametrize("kind", ["regressor", "selector"])
def test_the_scale_of_sampling_weights_means_nothing(kind):
    X, y = study(kind)
    weights = np.random.default_rng(1).integers(500, 3000, len(y))
    large, small = (
        ESTIMATORS[kind](weight_type="sampling").fit(X, y, sample_weight=weights / unit)
        for unit in (1, 2**20)
    )
    np.testing.assert_array_equal(large.coef_, small.coef_)
    kish = weights.sum() ** 2 / (weights**2).sum()
    assert large.fit_.model.dataset.obs.weights.sum() == pytest.approx(kish)


@each_estimator
def test_weights_add_evidence_but_rows_stay_whole(kind):
    X, y = study(kind, rows=100)
    plain = ESTIMATORS[kind](draws=2000).fit(X, y)
    copied = ESTIMATORS[kind](draws=2000).fit(X, y, sample_weight=4)
    assert copied.fit_.bse["signal"] == pytest.approx(plain.fit_.bse["signal"] / 2, rel=0.3)
    assert copied.fit_.model.dataset.weights.units.sum() == 100
    with pytest.raises(ValueError, match="weight_type must be one of"):
        ESTIMATORS[kind](weight_type="survey").fit(X, y)
