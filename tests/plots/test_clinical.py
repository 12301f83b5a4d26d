from functools import cache

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score, roc_curve

import pmshrink as pms
from tests.fakes import simulated_table
from tests.plots.drawn import legend_texts, marked
from tests.plots.results import selection_of, small_fit

RISKS = {"binomial": None, "survival": None, "ordinal": "marked", "multinomial": "lung"}
FAMILIES = [*RISKS, "gaussian", "student_t", "poisson", "negative_binomial", "gamma"]


@cache
def scored(family):
    fit, new = small_fit(family), simulated_table(family, seed=1)
    time = 0.5 if family == "survival" else None
    return pms.evaluate(fit, new, baseline=pms.project(fit, "b"), time=time), new


def test_roc_is_scikit_learn_s_for_a_model_that_is_scored_first():
    fit, new = small_fit("binomial"), scored("binomial")[1]
    ax, risk = pms.plot_roc(fit, data=new), fit.predict(new)
    expected = roc_curve(new.y, risk, drop_intermediate=False)[:2]
    assert_allclose(ax.lines[0].get_data(), expected, atol=1e-12)
    assert legend_texts(ax)[0].startswith(f"Model: AUC {roc_auc_score(new.y, risk):.3f} (95%")


def test_each_grade_or_above_has_a_curve_unless_no_row_is_on_one_side():
    fit, new = small_fit("ordinal"), scored("ordinal")[1].query("y != 'severe'")
    labels = {"y": "Grade", ("y", "mild"): "II"}
    ax = pms.plot_roc(fit, data=new, labels=labels)
    auc = roc_auc_score(new.y != "none", 1 - fit.predict(new)["none"])
    assert legend_texts(ax)[::2] == [f"II or above: AUC {auc:.3f}", "severe: no rows to compare"]
    assert ax.get_ylabel() == "Sensitivity for Grade"


@pytest.mark.parametrize(("family", "event"), RISKS.items())
def test_risks_are_drawn_beside_the_baseline_s(family, event):
    found = scored(family)[0]
    ax, table = pms.plot_decision_curve(found, event=event), found.decision_curve(event=event)
    assert legend_texts(ax) == ["Model", "Baseline", "Treat all", "Treat none"]
    assert_allclose([line.get_ydata() for line in ax.lines[:3]], table.iloc[:, :3].T)
    assert_allclose(ax.lines[0].get_xdata(), table.index)
    drawn = pms.plot_roc(found, event=event).lines[1].get_ydata()
    assert_allclose(drawn, found.roc(event=event, baseline=True).sensitivity)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_a_smooth_curve_and_residuals(family):
    (found, new), event = scored(family), RISKS.get(family)
    curve = found.calibration_curve(baseline=True)
    curve = curve.loc[event] if event else curve
    ax = pms.plot_calibration(found, classes=event)
    assert_allclose(ax.lines[-2].get_xydata(), curve[["predicted", "observed"]])
    band = ax.collections[-1].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(curve[["lower", "upper"]]))
    ax = pms.plot_residuals(found, "c", event=event, labels={"c": "Noise"})
    assert_allclose(marked(ax, "o").T, [new.c, found.residuals(event=event).residual])
    assert_allclose(ax.lines[1].get_ydata(), found.residual_trend("c", event=event).residual)
    assert ax.get_xlabel() == "Noise"


def test_the_curve_can_be_left_out():
    assert len(pms.plot_calibration(scored("poisson")[0], smooth=False).lines) == 3


def test_residuals_of_classes_and_against_a_factor():
    ax = pms.plot_residuals(scored("multinomial")[0], "group")
    assert legend_texts(ax)[:3] == ["bone", "bone, baseline", "lung"]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["low", "mid", "top"]


@pytest.mark.parametrize(
    ("plot", "family", "options", "message"),
    [
        ("plot_roc", "poisson", {}, "plot_roc is for the risk of an event"),
        ("plot_roc", "survival", {}, "Pass time="),
        ("plot_decision_curve", "multinomial", {}, "what counts as the event"),
        ("plot_decision_curve", "binomial", {"thresholds": [5, 10]}, "between 0 and 1"),
        ("plot_residuals", "gaussian", {"against": "grup"}, "Did you mean 'group'"),
        ("plot_residuals", "gaussian", {"event": 1}, "event is for grades and classes"),
    ],
)
def test_mistakes_are_refused_before_any_refit(plot, family, options, message, monkeypatch):
    monkeypatch.setattr(pms.Model, "sample", None)
    with pytest.raises(ValueError, match=message):
        getattr(pms, plot)(small_fit(family), **options)
    assert not pyplot.get_fignums()


def test_performance_draws_any_column_beside_the_reference_s():
    selection = selection_of(small_fit("binomial"))
    references = dict(selection.reference_scores, kl=0, explained=1, elpd_diff=0, elpd_diff_se=0)
    references |= {"held_out_kl": 0, "gain_kept": 1, "gain_kept_se": 0}
    for metric, values in selection.table.drop(columns="term").items():
        ax = pms.plot_performance(selection, metric=metric, labels={"a": "Age"})
        assert_allclose(ax.lines[0].get_ydata(), values)
        assert ax.lines[1].get_ydata()[0] == references[metric]
        assert len(ax.collections) == (metric in ("elpd", "elpd_diff", "gain_kept"))
        assert any(tick.get_text().startswith("Age (") for tick in ax.get_xticklabels())
    with pytest.raises(ValueError, match=r"metric must be one of .*'auc'.*not 'rmse'"):
        pms.plot_performance(selection, metric="rmse")
    assert pms.plot_performance(selection_of(small_fit(), 1, None), metric="kl").lines
