import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest

from pmshrink.inference.report.shrinkage import effective_coefficients
from pmshrink.model import Model
from tests.fakes import fake_fit, simulated_fit, simulated_table


@pytest.mark.parametrize("standardize", [True, False])
def test_kappa_is_the_share_by_which_an_orthogonal_column_shrinks(standardize):
    rng = np.random.default_rng(0)
    X = np.linalg.qr(np.c_[np.ones(50), rng.normal(size=(50, 3))])[0][:, 1:] * [3, 7, 12]
    y = X @ [9, -6, 2] + rng.normal(0, 2, 50)
    model = Model(X, y, standardize=standardize)
    fit = fake_fit(model, tau=0.1 if standardize else 1.0, jitter=0, draws=5000)
    least_squares = np.linalg.lstsq(X, y)[0]
    np.testing.assert_allclose(fit.kappa, 1 - fit.params[1:] / least_squares, atol=0.01)
    assert fit.kappa.between(0.02, 0.98).all()


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_kappa_counts_weights_and_uses_the_familys_noise(family):
    table, weights = simulated_table(family), np.arange(120) % 4
    model = Model.from_formula(
        "y ~ a + b + c",
        table,
        family=family,
        weights=weights,
        weight_type="frequency",
        unpenalized=["b"],
    )
    fit = fake_fit(model, tau=np.array([0.02, 0.3]), jitter=0)
    m = np.average(table.y, weights=weights)
    noise = {"binomial": 1 / (m * (1 - m)), "poisson": 1 / m, "negative_binomial": 1 / m + 1 / 2}
    expected = 1 / (1 + weights.sum() * np.array([0.02, 0.3]) ** 2 / noise[family])
    assert fit.kappa.to_dict() == pytest.approx(dict(zip("ac", expected, strict=True)))


@pytest.mark.parametrize(("rows", "columns"), [(60, 8), (20, 300)])
def test_effective_coefficients_are_the_trace_of_the_hat_matrix(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + 2 * rng.normal(size=(rows, 1))
    model = Model(X, rng.normal(size=rows), unpenalized="x0", unpenalized_scale=1e6)
    fit = fake_fit(model, tau=0.1, jitter=0, draws=5)
    Z = np.column_stack([np.ones(rows), (X - X.mean(axis=0)) / X.std(axis=0)])
    ridge = np.r_[
        0, 0, np.full(columns - 1, (fit.posterior.parameters.named["sigma"][0] / 0.1) ** 2)
    ]
    hat = Z @ np.linalg.solve(Z.T @ Z + np.diag(ridge), Z.T)
    assert fit.diagnostics["effective_coefficients"] == pytest.approx(np.trace(hat) - 2)


def test_rows_that_are_all_but_certain_add_no_effective_coefficients():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 200))
    X[:, 0] += np.repeat([-8, 8], 20)
    fit = fake_fit(Model(X, X[:, 0] > 0), tau=np.r_[30, np.full(199, 0.03)], jitter=0, draws=5)
    certain = fit.posterior
    certain.parameters.intercept[:], certain.parameters.slopes[:, 0] = 0, 8
    assert (1 - fit.kappa).sum() > 2.5
    assert 0.8 < effective_coefficients(fit.model.problem, certain).sum() < 1.1


def test_kappa_is_0_under_a_flat_prior_and_1_for_a_constant_column():
    table = simulated_table("gaussian").assign(b=4.0)
    fit = fake_fit(Model.from_formula("y ~ a + b + c", table), tau=np.inf)
    assert fit.kappa.to_dict() == {"a": 0, "b": 1, "c": 0}
    assert "kappa" not in fit.idata.posterior


def test_a_baseline_model_has_no_kappa():
    fit, _ = simulated_fit("binomial", unpenalized=["a", "b", "c", "group"])
    assert fit.kappa.empty
    assert "kappa" not in fit.summary().as_text()
    assert set(fit.idata.posterior) == {"Intercept", "coefficients"}


def test_diagnostics_find_a_stuck_chain_and_count_divergences():
    good, _ = simulated_fit("gaussian")
    parameters = good.posterior.parameters.mapped(np.copy)
    coefficients = good.posterior.by_chain(parameters.slopes)
    coefficients[1, :, 2] += 1
    stats = good.posterior.stats | {"diverging": np.arange(500).reshape(2, -1) < 3}
    found = fake_fit(
        good.model, parameters=parameters, stats=stats, diagnostics={"step_size": 0.1}
    ).diagnostics
    assert found["max_rhat"] == pytest.approx(az.rhat(coefficients[:, :, 2, 0]))
    assert found["min_ess_bulk"] == pytest.approx(az.ess(coefficients[:, :, 2, 0]), rel=0.05)
    assert (found["divergences"], found["step_size"]) == (3, 0.1)
    assert any("R-hat" in sentence for sentence in found["trouble"])


def test_only_advi_has_an_elbo():
    fit, _ = simulated_fit("gaussian")
    with pytest.raises(ValueError, match="'nuts' has no ELBO"):
        _ = fit.elbo
    assert not hasattr(fit, "elbo")
    history = pd.DataFrame({"run": [0], "iteration": [100], "elbo": [-5.0], "elbo_se": [0.1]})
    advi = fake_fit(fit.model, method="advi", approximate=True, elbo=history)
    assert advi.elbo.equals(history) and advi.elbo is not history
    assert "max_rhat" not in advi.diagnostics


def test_a_fit_survives_pickle_without_its_caches():
    fit, table = simulated_fit("negative_binomial")
    size = len(pickle.dumps(fit))
    assert "kappa" in fit.idata.posterior
    assert len(pickle.dumps(fit)) == size
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.predict(table).equals(fit.predict(table))
    assert loaded.summary().as_text() == fit.summary().as_text()
    assert repr(loaded) == (
        "<Fit of 'y': negative_binomial, RegularizedHorseshoe(), 6 coefficients, 500 draws by nuts>"
    )
