"""Rows far outside the others, whose risks round to 0 or 1, or whose means overflow."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import brier_score_loss, roc_auc_score

import pmshrink as pms
from tests.evaluation.models import QUIET
from tests.fakes import fake_fit, outcome_of, simulated_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RISKS = ["binomial", "ordinal", "multinomial", "survival"]


def fit_to(table, family, terms="a + b"):
    model = pms.Model.from_formula(f"{outcome_of(family)} ~ {terms}", table, family=family)
    return fake_fit(model, draws=55)


def with_far_rows(family, far):
    table = simulated_table(family, 60, seed=1)
    table.loc[["row0", "row1"], "a"] = far, -far
    return table


def on_far_rows(family, far):
    table, time = simulated_table(family), 0.5 if family == "survival" else None
    fit, baseline = fit_to(table, family), fit_to(table, family, "a")
    return pms.evaluate(fit, with_far_rows(family, far), baseline=baseline, time=time)


def draw_everything(found):
    plots = [pms.plot_calibration, pms.plot_residuals]
    plots += [pms.plot_roc, pms.plot_decision_curve] * (found.family.name in RISKS)
    for plot in plots:
        by_event = found.family.classes and plot is pms.plot_decision_curve
        event = {"event": found.family.classes[1]} if by_event else {}
        ax = plot(found, ax=Figure().subplots(), **event)
        assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
    assert "Predictive performance" in str(found.summary())


@pytest.mark.parametrize("draws", [9, 11, 20, 55])
def test_a_risk_that_rounds_to_one_is_scored(draws):
    """Equal weights on some numbers of draws add up to a little over 1."""
    model = pms.Model.from_formula("y ~ a + b", simulated_table("binomial"))
    fit, new = fake_fit(model, draws=draws, chains=1), with_far_rows("binomial", 1e4)
    risk, table = fit.predict(new), pms.evaluate(fit, new).table
    assert (risk.min(), risk.max()) == (0, 1)
    assert np.isfinite(table).all(axis=None)
    assert table.estimate["auc"] == pytest.approx(roc_auc_score(new.y, risk))
    assert table.estimate["brier"] == pytest.approx(brier_score_loss(new.y, risk))


@pytest.mark.parametrize("family", RISKS)
def test_certain_risks_leave_every_measure_finite(family):
    found = on_far_rows(family, 150)
    assert np.isfinite(found.table).all(axis=None)
    event = found.family.classes[1] if found.family.classes else None
    assert np.isfinite(found.at_threshold(0.4, event=event).estimate).all()
    draw_everything(found)


@pytest.mark.parametrize(("family", "far"), [("poisson", 400), ("poisson", 1e4), ("survival", 1e4)])
def test_an_overflow_is_traced_to_its_row(family, far):
    found = on_far_rows(family, far)
    assert "result's prediction is astronomically wrong in row 'row0'," in " ".join(found.notes)
    if family != "survival" and far == 1e4:
        assert found.table.estimate["rmse"] == np.inf
        assert found.table.estimate.filter(like="calibration").isna().all()
    draw_everything(found)


@pytest.mark.filterwarnings("ignore:Column 'a' has the value")
@pytest.mark.parametrize("family", ["binomial", "negative_binomial", "survival"])
def test_a_far_row_can_be_held_out(family, refits):
    table = with_far_rows(family, 3000)
    table.loc["row1", "a"] = 0
    table.loc["row0", "y"] = 1
    found = pms.evaluate(fit_to(table, family), **QUIET)
    assert np.isfinite(found.pointwise.elpd.drop("row0")).all()
    assert np.isfinite(found.table).all(axis=None) or "'row0'" in " ".join(found.notes)
