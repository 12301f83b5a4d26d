import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from pmshrink.model import Model
from tests.fakes import fake_fit, simulated_fit, simulated_table


def test_estimates_are_in_the_users_units():
    table = simulated_table("gaussian")
    model = Model.from_formula("y ~ a + b + c", table)
    fit = fake_fit(model, draws=4000, tau=np.inf, jitter=0)
    ols = smf.ols("y ~ a + b + c", table).fit()
    assert list(fit.draws) == ["Intercept", "a", "b", "c"]
    assert (abs(fit.params - ols.params) < 0.05 * ols.bse).all()
    np.testing.assert_allclose(fit.bse, ols.bse, rtol=0.05)
    assert (
        0.15 * ols.bse.values > abs(fit.conf_int(0.1).values - ols.conf_int(0.1).values).T
    ).all()
    assert fit.dispersion.name == "sigma"
    np.testing.assert_allclose(fit.dispersion, np.sqrt(ols.ssr / len(table)), rtol=1e-4)


def test_draws_run_chain_after_chain():
    fit, table = simulated_fit("binomial")
    second_chain = fit.posterior.by_chain(fit.posterior.parameters.slopes)[
        1, :, 0, 0
    ] / table.a.std(ddof=0)
    np.testing.assert_allclose(fit.draws.a[250:], second_chain)
    assert fit.dispersion is None


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_a_ratio_is_the_change_in_the_prediction(family):
    fit, table = simulated_fit(family)
    row = table.iloc[:1].assign(group="low")

    def log_ratio(changed):
        return (fit.predict_draws(changed, "link") - fit.predict_draws(row, "link")).values[0]

    for per, position, changed in [
        ("unit", 1, row.assign(b=row.b + 1)),
        ("sd", 1, row.assign(b=row.b + table.b.std(ddof=0))),
        ("unit", 4, row.assign(group="top")),
    ]:
        draws = log_ratio(changed)
        effect = fit.effects(per, exponentiate=True, alpha=0.1).iloc[position]
        expected = np.exp([draws.mean(), *np.quantile(draws, [0.05, 0.95])])
        np.testing.assert_allclose(effect[["estimate", "lower", "upper"]], expected)


def test_effects_per_sd_use_weighted_sds_and_ignore_units():
    table = simulated_table("gaussian")
    weights = np.arange(120) % 3 + 1
    weighted = fake_fit(
        Model.from_formula("y ~ .", table, weights=weights, weight_type="frequency")
    )
    expanded = table.iloc[np.repeat(np.arange(120), weights)].assign(b=lambda t: t.b * 1e6)
    first, second = (
        weighted.effects("sd"),
        fake_fit(Model.from_formula("y ~ .", expanded)).effects("sd"),
    )
    pd.testing.assert_frame_equal(first.drop(columns="step"), second.drop(columns="step"))
    assert first.step["a"] == pytest.approx(expanded.a.std(ddof=0))


def test_bad_effect_options_are_refused():
    fit, _ = simulated_fit("gaussian")
    with pytest.raises(ValueError, match=r"exponentiate.*gaussian"):
        fit.effects(exponentiate=True)
    with pytest.raises(ValueError, match="per must be"):
        fit.effects("SD")


def test_changing_a_returned_frame_changes_no_result():
    fit, table = simulated_fit("gaussian")

    def results():
        frames = [fit.draws, fit.params, fit.bse, fit.dispersion, fit.kappa, fit.column_sd]
        return [*frames, fit.conf_int(), fit.effects("sd"), fit.log_density(table)]

    before = [frame.copy() for frame in results()]
    for frame in results():
        frame.iloc[:] = 7.0
    for group in fit.idata.children.values():
        for variable in group.data_vars.values():
            variable.values[...] = 1
    fit.diagnostics.clear()
    assert all(old.equals(new) for old, new in zip(before, results(), strict=True))
    assert fit.diagnostics["divergences"] == 0
    assert fit.model.dataset.obs.y[0] == table.y.iloc[0]
