import csv
import io

import arviz as az
import numpy as np
import pandas as pd
import pytest

from pmshrink.model import Model
from pmshrink.priors import RegularizedHorseshoe
from tests.fakes import fake_fit, simulated_fit, simulated_table


def rows_of(summary):
    rows = csv.reader(io.StringIO(summary.as_csv()), quoting=csv.QUOTE_NONNUMERIC)
    return {row[0]: row[1:] for row in rows if row}


def words(summary):
    return " ".join(summary.as_text().split())


def test_the_table_holds_the_fits_numbers():
    prior = RegularizedHorseshoe(expected_nonzero=2)
    fit, _ = simulated_fit("gaussian", unpenalized=["a"], prior=prior)
    rows = rows_of(fit.summary(alpha=0.1))
    by_chain = fit.draws.b.values.reshape(2, -1)
    mixing = [
        az.ess(by_chain),
        az.ess(by_chain, method="tail", prob=(0.05, 0.95)),
        az.rhat(by_chain),
    ]
    expected = [
        fit.params.b,
        fit.bse.b,
        *fit.conf_int(0.1).loc["b"],
        *map(float, mixing),
        fit.kappa.b,
    ]
    assert rows["b"] == pytest.approx(expected, rel=1e-3)
    assert rows["a"][-1] == rows["Intercept"][-1] == ""
    assert rows["sigma"][0] == pytest.approx(fit.dispersion.mean())
    assert rows["tau"][0] == pytest.approx(fit.posterior.scales["tau"].mean())
    assert rows["log density"][0] == pytest.approx(fit.posterior.stats["lp"].mean())
    assert rows["Prior"] == ["RegularizedHorseshoe(expected_nonzero=2)"]
    assert rows["Rows"] == [120]


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_numbers_stay_readable_in_any_units(unit):
    table = simulated_table("gaussian").assign(a=lambda t: t.a * unit, c=lambda t: t.c / unit)
    fit = fake_fit(Model.from_formula("y ~ .", table))
    lines = fit.summary().as_text().splitlines()
    assert max(map(len, lines)) <= 100
    mean, sd = next(line.split()[1:3] for line in lines if line.startswith("a "))
    assert (float(mean), float(sd)) == pytest.approx((fit.params.a, fit.bse.a), rel=0.01, abs=0)


def test_an_approximate_fit_shows_no_rhat_and_adds_its_own_lines():
    model = Model.from_formula("y ~ a", simulated_table("gaussian"))
    extras = {
        "facts": {"Pareto k": "0.42"},
        "notes": ("Approximate.",),
        "trouble": ("Run 2 failed.",),
    }
    text = words(fake_fit(model, method="advi", approximate=True, **extras).summary())
    assert "R-hat" not in text and "ESS" not in text
    assert all(
        part in text for part in ["Pareto k: 0.42", "* Approximate.", "Warning: Run 2 failed."]
    )


def test_many_coefficients_show_the_unpenalized_and_the_largest_per_sd():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 70))
    y = X[:, 50] - 3 * X[:, 9] + rng.normal(size=200)
    X[:, 9] *= 1e6
    fit = fake_fit(Model(X, y, unpenalized=["x30"]), draws=50)
    summary = fit.summary(max_rows=3)
    assert [name for name in rows_of(summary) if name.startswith("x")] == ["x30", "x9", "x50"]
    assert "3 largest of 70 coefficients" in words(summary)
    assert "60 largest" in words(fit.summary())
    assert "largest of" not in words(fit.summary(max_rows=None))


def test_notes_tell_of_the_data():
    table = simulated_table("binomial").assign(
        y=lambda t: t.y.map({0: "well", 1: "ill"}), site=3.0, w=np.linspace(0.5, 1.5, 120)
    )
    table.loc["row3", "a"] = np.nan
    model = Model.from_formula(
        "y ~ .", table, event="ill", weights="w", weight_type="sampling", missing="drop"
    )
    text = words(fake_fit(model).summary())
    for part in [
        "Event: ill",
        "Rows: 119",
        "fixed at 0: 'site'.",
        "whole rows",
        model.dataset.notes[0],
    ]:
        assert part in text


@pytest.mark.parametrize(
    ("truth", "family", "noted"),
    [
        ("negative_binomial", "poisson", True),
        ("poisson", "poisson", False),
        ("negative_binomial", "negative_binomial", False),
    ],
)
def test_overdispersion_is_noted(truth, family, noted):
    fit = fake_fit(Model.from_formula("y ~ .", simulated_table(truth), family=family))
    assert ("overdispersed" in words(fit.summary())) == noted


def test_names_stay_text():
    table = simulated_table("gaussian")
    X = pd.DataFrame({"<script>": table.a, "=cmd_1": 1.0})
    summary = fake_fit(Model(X, table.y.rename("<script>y"))).summary()
    assert "<script>" not in summary.as_html()
    assert "'=cmd_1" in rows_of(summary)
    assert "cmd_1" not in summary.as_latex()
