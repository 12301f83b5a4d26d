"""Selection from real fits, which validation refits."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import pmshrink as pms
from pmshrink.inference import convergence
from tests.selection.cases import select, simulate

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore::UserWarning")]
QUICK = {"draws": 200, "chains": 2, "seed": 1, "progress": False, "n_jobs": 1}


def table(rows=90):
    case = simulate("gaussian", rows=rows, signal=2)
    return pd.DataFrame(case.X, columns=list("abcdef")).assign(y=case.y)


def fitted(data, method="gibbs", **options):
    return pms.Model.from_formula("y ~ .", data, **options).fit(method, **QUICK)


def test_nuts_refits_reuse_the_compiled_model(monkeypatch):
    from pmshrink.inference import density

    fit = fitted(table(), "nuts")
    monkeypatch.setattr(density, "compile_graph", lambda *_, **__: pytest.fail("compiled"))
    selection = select(fit, folds=3)
    assert selection.ranking[:2] == ["a", "b"]
    assert abs(selection.reference_scores["elpd"] - fit.loo().elpd) < 8


def test_an_approximate_fit_gets_kfold():
    model = pms.Model.from_formula("y ~ .", table())
    selection = select(model.fit("advi", **QUICK | {"chains": 1}), max_size=3)
    assert selection.validation == "kfold"
    assert "too rough" in selection.notes[0]


def test_a_fold_imputes_and_standardizes_from_its_training_rows_alone():
    data = table()
    data.loc[[3, 40, 70], "a"] = np.nan
    changed = data.copy()
    changed.loc[10:29, ["a", "y"]] += 50
    before, after = (
        select(fitted(d, missing="impute"), folds=KFold(3)).pointwise["prediction"].unstack()
        for d in (data, changed)
    )
    pd.testing.assert_frame_equal(before[:10], after[:10])
    assert not np.allclose(before[30:], after[30:])


def test_kfold_selects_from_a_table_of_counted_patterns():
    case = simulate("binomial", rows=400, columns=3, signal=3)
    data = pd.DataFrame(case.X > 0, columns=list("abc")).assign(y=case.y)
    selection = select(
        fitted(data.value_counts().reset_index(), weights="count", weight_type="frequency"), folds=5
    )
    assert selection.suggest_size() > 0
    assert selection.table["elpd"][0] == pytest.approx(400 * np.log(0.5), rel=0.03)


def test_groups_may_name_a_column():
    data = table().assign(site=np.arange(90) % 3)
    fit = pms.Model.from_formula("y ~ a + b", data).fit("gibbs", **QUICK)
    named, given = (select(fit, groups=groups).table for groups in ("site", data["site"]))
    pd.testing.assert_frame_equal(named, given)


def test_trouble_in_a_refit_is_reported(monkeypatch):
    fit = fitted(table())
    monkeypatch.setattr(
        convergence, "ess_and_rhat", lambda draws, n_jobs=1: np.full((3, draws.shape[-1]), 2.0)
    )
    assert "2 of 2 refits had sampling trouble" in " ".join(select(fit, folds=2).notes)


def test_default_validation_copes_with_a_poisson_fit_to_the_roaches(shared):
    data = pd.read_csv(shared("data/roaches.csv"))
    offset = np.log(data.pop("exposure2"))
    selection = select(fitted(data, "nuts", family="poisson", offset=offset))
    assert (selection.pareto_k > 0.7).sum() > 5
    assert selection.validation == "kfold"
    assert selection.ranking[0] == "roach1"
    assert np.isfinite(selection.table.drop(columns="term")).all(axis=None)


def test_a_seed_gives_one_answer_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    fit = fitted(table())
    expected = select(fit, validate="kfold").table
    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1}
    with (
        distributed.LocalCluster(threads_per_worker=2, **local) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        found = select(fit, validate="kfold", n_jobs=None).table
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
