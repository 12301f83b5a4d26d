"""What an ADVI fit records, and how its runs repeat, fail and stop."""

import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import pmshrink as pms
from pmshrink.inference.advi import method as advi
from pmshrink.inference.advi.normal import Normal
from pmshrink.inference.advi.steps import Steps
from pmshrink.inference.convergence import SamplingWarning

pytestmark = pytest.mark.sampling


def simulated(rows=60, columns=5, unit=1, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return pms.Model(X, unit * (2 * X[:, 0] + rng.normal(size=rows)), **options)


def fit(model, method="advi", **options):
    return model.fit(method, **{"seed": 1, "progress": False, "n_jobs": 1} | options)


@pytest.fixture(scope="module")
def result():
    return fit(simulated())


def test_the_history_and_diagnostics_describe_every_run(result):
    history, found = result.elbo, result.diagnostics
    assert list(history) == ["run", "iteration", "elbo", "elbo_se"]
    last = history.groupby("run").last()
    np.testing.assert_array_equal(last["elbo"], found["final_elbo"])
    np.testing.assert_array_equal(last["iteration"], found["iterations"])
    np.testing.assert_array_equal(found["step_history"].groupby("run").size(), found["iterations"])
    assert found["elbo"] == last["elbo"].max() == last["elbo"][found["best_run"]]
    assert list(found["status"]) == ["converged"] * 4
    assert found["run_correlations"].shape == (4, 4)
    assert found["run_correlations"].min() > 0.999
    assert found["step_history"].query("iteration == 1")["loss"].std() > 1
    assert result.posterior.reported().shape == (1, 4000, 5)


def test_standard_errors_match_the_scatter_of_the_settled_points(result):
    settled = result.elbo.groupby("run").nth(slice(-12, -1))
    assert settled["elbo"].std() == pytest.approx(settled["elbo_se"].mean(), rel=0.35)


def test_the_summary_says_approximate_and_has_no_rhat(result):
    text = " ".join(str(result.summary()).split())
    assert "posterior is approximate" in text
    assert f"Pareto k: {result.diagnostics['pareto_k']:.2f}" in text
    for absent in ["R-hat", "not comparable", "Warning", "more columns than rows"]:
        assert absent not in text


@pytest.mark.parametrize("method", ["advi", "fullrank_advi"])
def test_a_seed_repeats_across_jobs_threads_and_other_fits(method):
    models = [simulated(), simulated(40, 7)]
    alone = [fit(model, method) for model in models]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda model: fit(model, method, n_jobs=2), models * 2))
    for first, second in zip(alone * 2, together, strict=True):
        assert first.draws.equals(second.draws)
        assert first.elbo.equals(second.elbo)
    assert not fit(models[0], method, seed=2).draws.equals(alone[0].draws)


def test_a_fit_pickles_without_compiled_code(result):
    stored = pickle.dumps(result)
    assert b"numba" not in stored
    assert pickle.loads(stored).elbo.equals(result.elbo)


def test_refits_compile_nothing(result):
    from numba.core import event

    model = result.model.reweighted(1.0 * (np.arange(60) % 5 > 0))
    with event.install_recorder("numba:compile") as compiled:
        refit = model.sample("advi", replace(result.settings, refit=True), {})
        whole = fit(model)
        fit(simulated(30, 9), "fullrank_advi", chains=1)
    assert not compiled.buffer
    assert refit.parameters.slopes.shape == (4000, 5, 1)
    assert not refit.trouble
    np.testing.assert_allclose(
        refit.parameters.mean().slopes, whole.posterior.parameters.mean().slopes, atol=0.01
    )


def test_selection_validates_an_advi_fit_by_k_fold(result):
    selection = pms.select(result, seed=1, progress=False, n_jobs=1)
    assert selection.ranking[0] == "x0"
    assert selection.suggest_size() == 1
    assert "fold" in str(selection.summary()).lower()


@pytest.mark.parametrize("method", ["advi", "fullrank_advi"])
@pytest.mark.parametrize("limit", [1, 450])
def test_a_run_that_hits_the_limit_says_so(method, limit):
    with pytest.warns(SamplingWarning, match=f"4 of 4 ADVI runs reached the limit of {limit} "):
        cut = fit(simulated(), method, max_iterations=limit)
    assert list(cut.diagnostics["iterations"]) == [limit] * 4
    assert not cut.diagnostics["converged"].any()
    assert "max_iterations=" in str(cut.summary())


def overflow(monkeypatch, runs):
    starts = advi.starts

    def spoilt(*arguments):
        return [
            Normal(start.mean + 1e4, start.factor) if run in runs else start
            for run, start in enumerate(starts(*arguments))
        ]

    monkeypatch.setattr(advi, "starts", spoilt)


def test_a_run_that_goes_to_nan_says_so_and_gives_no_draws(monkeypatch, result):
    overflow(monkeypatch, {0})
    with pytest.warns(SamplingWarning, match="NaN in 1 of 4"):
        rest = fit(simulated())
    assert list(rest.diagnostics["status"]) == ["nan"] + ["converged"] * 3
    assert np.isnan(rest.diagnostics["final_elbo"][0])
    np.testing.assert_allclose(rest.params, result.params, atol=0.02)


def test_nan_in_every_run_is_an_error(monkeypatch):
    overflow(monkeypatch, range(4))
    with pytest.raises(FloatingPointError, match="every run"):
        fit(simulated())


def test_draws_come_from_the_better_of_two_optima_and_a_lone_best_run_warns():
    model = simulated(unit=1e6, prior=pms.Ridge(), standardize=False)
    confirmed = fit(model)
    assert np.ptp(confirmed.diagnostics["final_elbo"]) > 10
    assert confirmed.params["x0"] == pytest.approx(2e6, rel=0.2)
    assert "2 settled elsewhere" in " ".join(confirmed.posterior.notes)
    with pytest.warns(SamplingWarning, match="runs disagree"):
        fit(model, chains=2)


def test_one_column_one_run_and_one_draw():
    tiny = fit(simulated(columns=1), "fullrank_advi", chains=1, draws=1)
    assert tiny.draws.shape == (1, 2)
    assert tiny.diagnostics["pareto_k"] == np.inf


def test_wide_data_get_a_caution_and_full_rank_counts_local_scales():
    wide = fit(simulated(20, 30), chains=1)
    assert "more columns than rows" in " ".join(wide.posterior.notes)
    with pytest.raises(ValueError, match="600 columns need 1,204"):
        fit(simulated(20, 600), "fullrank_advi")


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_raises_and_stops_the_runs_within_a_leg(monkeypatch):
    main, ascend, legs = threading.get_ident(), Steps.ascend, []

    def interrupted(self, *arguments, **options):
        legs.append("begun")
        if len(legs) == 3:
            signal.pthread_kill(main, signal.SIGINT)
            options["count"] = 10**6
        found = ascend(self, *arguments, **options)
        legs[-1] = "ended"
        return found

    monkeypatch.setattr(Steps, "ascend", interrupted)
    signal.siginterrupt(signal.SIGINT, False)  # as some libraries leave it
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(simulated())
    finally:
        signal.siginterrupt(signal.SIGINT, True)
    assert legs == ["ended", "ended", "begun"]


def test_the_progress_bar_fills_exactly(monkeypatch):
    left = []

    @contextmanager
    def counting(label, total, show):
        left.append(total)
        yield lambda amount: left.append(-amount)

    monkeypatch.setattr(advi, "progress_bar", counting)
    fit(simulated(), "fullrank_advi", chains=2, progress=True)
    assert len(left) > 2
    assert sum(left) == 0
