from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pmshrink._base import arrays
from pmshrink.families import FAMILIES
from pmshrink.model import Model
from pmshrink.results import loo
from tests.fakes import fake_fit, outcome_of, simulated_table

pytestmark = pytest.mark.filterwarnings("ignore:.*(Pareto|shape parameter)")


@pytest.mark.parametrize("family", FAMILIES)
def test_it_equals_arviz(family, monkeypatch):
    monkeypatch.setattr(loo, "chunks", partial(arrays.chunks, budget=7000))
    table = simulated_table(family, rows=40)
    offset = table.c / 10 if "offset" in FAMILIES[family].outcome_type.options else None
    fit = fake_fit(
        Model.from_formula(f"{outcome_of(family)} ~ a + b", table, family=family, offset=offset)
    )
    ours, theirs = fit.loo(), az.loo(fit.to_idata(log_likelihood=True), pointwise=True, reff=1)
    assert type(ours) is type(theirs)
    for name in ("elpd", "se", "p", "elpd_i", "pareto_k", "good_k", "n_data_points", "warning"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-9)
    assert list(ours.elpd_i.row) == list(table.index)
    assert str(ours) == str(theirs)


@pytest.mark.parametrize("weights", [np.arange(40) % 3 + 1.0, np.linspace(2.1, 0.3, 40)])
def test_it_equals_exact_refits(weights):
    table = simulated_table("gaussian", rows=40)
    model = Model.from_formula("y ~ a", table, weights=weights, weight_type="frequency")
    fit = fake_fit(model, tau=np.inf, jitter=0, draws=2000)
    whole = weights[0] == 1
    Z, y, sigma = np.c_[np.ones(40), table.a], table.y.values, fit.dispersion[0]
    exact = []
    for row in range(40):
        left = weights.copy()
        left[row] = left[row] - 1 if whole else 0
        inverse = np.linalg.inv(Z.T @ (left[:, None] * Z))
        mean, spread = Z[row] @ inverse @ Z.T @ (left * y), 1 + Z[row] @ inverse @ Z[row]
        score = stats.norm.logpdf(y[row], mean, sigma * np.sqrt(spread))
        exact += [score] * int(weights[row]) if whole else [weights[row] * score]
    np.testing.assert_allclose(fit.loo().elpd_i, exact, rtol=0.01)


def test_weights_compare_as_the_expanded_table_does():
    table, weights = simulated_table("binomial", rows=30), np.arange(30) % 4
    expanded = table.iloc[np.repeat(np.arange(30), weights)]

    def comparison(data, **options):
        models = {f: Model.from_formula(f, data, **options) for f in ("y ~ a", "y ~ c")}
        return az.compare({f: fake_fit(m).loo() for f, m in models.items()}, round_to="none")

    pd.testing.assert_frame_equal(
        comparison(table, weights=weights, weight_type="frequency"), comparison(expanded), atol=1e-5
    )


def test_arviz_counts_copies_in_the_log_likelihood_too():
    table, weights = simulated_table("gaussian", rows=20), np.arange(20) % 3
    fit = fake_fit(Model.from_formula("y ~ a", table, weights=weights, weight_type="frequency"))
    ours, theirs = fit.loo(), az.loo(fit.to_idata(log_likelihood=True), reff=1)
    assert (ours.elpd, ours.se) == pytest.approx((theirs.elpd, theirs.se))
    assert list(ours.elpd_i.row_label) == list(table.index.repeat(weights))


def test_unreliable_rows_are_reported():
    table = simulated_table("gaussian", rows=30)
    table.loc["row4", ["a", "y"]] = [40, -50]
    with pytest.warns(UserWarning, match="1 of 30 observations have a Pareto k above"):
        result = fake_fit(Model.from_formula("y ~ a", table)).loo()
    assert result.warning
    assert result.pareto_k.idxmax() == "row4"


@pytest.mark.filterwarnings("ignore:Column 'a'")
# One row of classes can't hold its own log odds: they only ever gain from growing.
@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "multinomial"])
def test_a_row_with_leverage_near_1_is_reported_whatever_its_k(family, monkeypatch):
    monkeypatch.setattr(loo, "reliable_k", lambda draws: np.inf)
    table = simulated_table(family).assign(n=1)
    table.loc["row4", "a"] = 9999
    table.loc["row4", ["y", "n"]] = {"gaussian": [40, 1], "ordinal": ["mild", 1]}.get(
        family, [3, 6]
    )
    trials = "n" if family == "binomial" else None
    if family == "survival":
        table.loc["row4", "died"] = 1
    formula = f"{outcome_of(family)} ~ a"
    fit = fake_fit(Model.from_formula(formula, table, family=family, trials=trials))
    with pytest.warns(UserWarning, match=r"leverage is above 0.7 in row 'row4'\."):
        assert fit.loo().warning


def test_an_approximate_posterior_warns():
    model = Model.from_formula("y ~ a", simulated_table("gaussian", rows=20))
    with pytest.warns(UserWarning, match="only approximate"):
        assert fake_fit(model, approximate=True).loo().warning


def test_too_many_copies_are_refused():
    table = simulated_table("gaussian", rows=20)
    fit = fake_fit(
        Model.from_formula("y ~ a", table, weights=np.full(20, 1e12), weight_type="frequency")
    )
    assert fit.idata.observed_data["y"].size == 20
    with pytest.raises(ValueError, match="copies that the weights stand for"):
        fit.loo()
