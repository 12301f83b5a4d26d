import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import as_integrated_brier_score_scorer, concordance_index_censored
from sksurv.util import Surv

import pmshrink as pms
from tests.censored import QUIET, cohort
from tests.designs import in_parts, people

pytestmark = pytest.mark.sampling

TABLE = cohort(200, (0.9, -0.7, 0, 0, 0))
X, Y = TABLE.iloc[:, :5], Surv.from_dataframe("died", "time", TABLE)
SHORT = {"draws": 300, "chains": 2, "random_state": 1}


def test_it_is_the_model_s_fit_under_scikit_survival_s_conventions():
    found = pms.ShrinkageSurvival(**SHORT).fit(X, Y)
    fit = pms.Model(TABLE, "time", status="died").fit(draws=300, chains=2, **QUIET)
    assert_array_equal(found.coef_, fit.params)
    assert_allclose(found.predict(X), (X - X.mean()) @ fit.params)
    expected = concordance_index_censored(Y["died"], Y["time"], found.predict(X))[0]
    assert found.score(X, Y) == pytest.approx(expected)
    curves = [curve([1, 5]) for curve in found.predict_survival_function(X[:9])]
    assert_allclose(curves, fit.predict_survival(X[:9], [1, 5]), atol=0.002)
    curve, times = found.predict_survival_function(X[:1])[0], found.unique_times_
    assert curve.domain == (0, TABLE.time.max()) and np.isnan(curve(99))
    assert_array_equal([curve.x, curve(curve.x)], [times, curve.a * curve.y + curve.b])
    survival = found.predict_survival_function(X, return_array=True)
    assert_allclose(survival, fit.predict_survival(X, times))
    assert_allclose(np.exp(-found.predict_cumulative_hazard_function(X, True)), survival)
    loaded = pickle.loads(pickle.dumps(found))
    assert_array_equal(loaded.predict(X), found.predict(X))
    assert str(loaded.fit_.summary()) == str(found.fit_.summary())


@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_all_designs_at_once_pass_through_a_pipeline_and_a_pickle():
    rows = in_parts(people(150, (1.2, 0), (0, 0)), 2)
    rows["person"] = "patient " + rows.person.astype(str)
    X, y = rows[["x0", "x1", "start", "centre", "person"]], rows[["status", "stop"]]
    y = y.to_records(index=False)
    design = {"event": "relapse", "censored": "alive", "entry": "start", "strata": "centre"}
    design |= {"id": "person"}
    short = {"draws": 50, "chains": 1, "random_state": 1}
    steps = (
        pms.ProjectionSelector(size=1, **design, **short),
        pms.ShrinkageSurvival(**design, **short),
    )
    pipeline = clone(make_pipeline(*steps)).fit(X, y)
    kept, found = pipeline[0].transform(X), pipeline[1]
    assert list(kept) == ["x0", "start", "centre", "person"]
    model = pms.Model(kept, rows.stop, status=rows.status, **design)
    fit = model.fit(draws=50, chains=1, **QUIET)
    assert_array_equal(found.coef_[:, :1], fit.params.T)
    pickled = pickle.dumps(pipeline)
    assert b"patient 1" not in pickled
    assert_array_equal(pickle.loads(pickled).predict(X), found.predict(kept))
    curve = found.predict_cumulative_incidence_function(kept[1:2], cause="death")[0]
    assert curve(rows.start[1]) == 0
    assert_allclose([curve.y], fit.predict_incidence(kept[1:2], curve.x, cause="death"))


def test_it_works_in_cross_validation_and_scikit_survival_s_scorers():
    assert cross_val_score(pms.ShrinkageSurvival(**SHORT), X.values, Y, cv=2).min() > 0.7
    scorer = as_integrated_brier_score_scorer(pms.ShrinkageSurvival(**SHORT), times=[2, 4, 6])
    assert -0.2 < scorer.fit(X, Y).score(X, Y) < 0


def test_the_selector_takes_the_structured_outcome():
    pipeline = make_pipeline(pms.ProjectionSelector(**SHORT), CoxPHSurvivalAnalysis()).fit(X, Y)
    assert list(pipeline[0].get_feature_names_out()) == ["x0", "x1"]
    assert_allclose(pipeline[0].coef_[:2], pipeline[1].coef_, atol=0.1)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (TABLE.time, "requires y to be a structured array"),
        (Y[:50], "inconsistent numbers of samples"),
        (np.rec.fromarrays([TABLE.time, TABLE.died]), "a boolean status and then the time"),
    ],
)
def test_another_outcome_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        pms.ShrinkageSurvival().fit(X, y)
