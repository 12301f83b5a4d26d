import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator

import pmshrink as pms
from pmshrink.data.weights import Weights
from pmshrink.plots import risk_groups
from tests.censored import QUIET, cohort, cohort_fit
from tests.designs import model_of, people, rows_for
from tests.fakes import fake_fit
from tests.plots.results import small_fit

FIT, NEW = cohort_fit(cohort(150)), cohort(400, seed=1)


def at(line, times):
    return line.get_ydata()[np.searchsorted(line.get_xdata(), times, "right") - 1]


def band_of(ax, number=0):
    return np.unique(ax.collections[number].get_paths()[0].vertices[:, 1].round(9))


def test_rows_are_drawn_with_their_bands():
    ax = pms.plot_survival(FIT, NEW[:2])
    assert_allclose([line.get_ydata() for line in ax.lines], FIT.predict_survival(NEW[:2]))
    band = FIT.predict_survival_interval(NEW[1:2]).to_numpy()
    assert_allclose(np.unique(ax.collections[1].get_paths()[0].vertices[:, 1]), np.unique(band))


def test_risk_groups_are_drawn_beside_kaplan_meier():
    ax = pms.plot_survival(FIT, NEW, risk_groups=2)
    for number, rows in NEW.groupby(pd.qcut(NEW.iloc[:, :3] @ FIT.params, 2, labels=False)):
        predicted, observed = ax.lines[2 * number : 2 * number + 2]
        assert_allclose(predicted.get_ydata(), FIT.predict_survival(rows).mean(), atol=0.003)
        times, expected, band = kaplan_meier_estimator(
            rows.died == 1, rows.time, conf_type="log-log"
        )
        assert_allclose(at(observed, times), expected, atol=1e-12)
        assert_allclose(band_of(ax, number), np.union1d(band.round(9), 1), atol=1e-8)
        counts = [int(text.get_text()) for text in ax.texts if text.get_text().isdigit()]
        expected = [(rows.time >= time).sum() for time in ax.get_xticks()]
        assert np.reshape(counts, (2, -1))[number].tolist() == expected
    early = NEW[NEW.time < 3]
    assert pms.plot_survival(FIT, early, risk_groups=2).get_xlim() == (0, early.time.max())
    assert len(pms.plot_survival(pms.project(FIT, "x0")).lines) == 6
    assert len(pms.plot_survival(pms.project(FIT, [])).lines) == 2


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("design", ["causes", "entry", "strata", "all"])
def test_each_design_s_predicted_curve_follows_the_observed_one(design):
    table = people(600)
    fit = model_of(design, table).fit(draws=30, chains=1, tune=60, thin=1, **QUIET)
    competes = design in ("causes", "all")
    ax = pms.plot_survival(fit, risk_groups=1, cause="death" if competes else None)
    predicted, observed = ax.lines
    if competes:
        codes = table.status.map({"alive": 0, "death": 1, "relapse": 2}).to_numpy()
        times, (_, expected, _) = cumulative_incidence_competing_risks(codes, table.time)
    else:
        times, expected = kaplan_meier_estimator(table.ill, table.time)
    assert_allclose(at(observed, times + 1e-9), expected, atol=1e-9)
    early = np.linspace(0.5, 4, 8)
    assert_allclose(np.interp(early, *predicted.get_data()), at(observed, early), atol=0.03)
    row = rows_for(design, table)[1:2]
    times, drawn = pms.plot_survival(fit, row).lines[0].get_data()
    assert times[0] == row.get("start", row.age_in * (design == "entry")).item()
    times, drawn = times[~np.isnan(drawn)], drawn[~np.isnan(drawn)]
    risks = fit.predict_incidence(row, times).iloc[0]
    assert_allclose(drawn, risks if competes else 1 - risks, atol=1e-9)


def test_a_band_is_the_same_for_split_rows_and_for_weights_of_any_scale():
    table = people(80).assign(w=7.0)
    bands = [
        band_of(pms.plot_survival(fake_fit(model, draws=5), risk_groups=1))
        for model in (
            model_of("plain", table),
            model_of("plain", table, weights="w", weight_type="sampling"),
        )
    ]
    assert_allclose(*bands, atol=1e-8)
    rows = model_of("episodes", table).dataset.obs.followed
    ends = risk_groups.observed(rows, Weights(np.ones(len(rows.exit))), 0, 0.05)[1][1:]
    assert_allclose(np.unique((1 - ends).round(9)), bands[0], atol=1e-8)


def test_the_other_plots_and_a_short_summary_need_no_intercept():
    selection = pms.select(FIT, validate=None, progress=False)
    for result in (FIT, selection, selection.submodel(3)):
        ax = pms.plot_coefficients(result, exponentiate=True)
        assert [label.get_text() for label in ax.get_yticklabels()] == ["x0", "x1", "x2"]
        assert "azard ratio" in ax.get_xlabel()
    assert len(pms.plot_shrinkage(FIT).get_yticklabels()) == 3
    assert pms.plot_path(selection).lines
    short = str(FIT.summary(max_rows=1))
    assert "x0" in short and "x1" not in short and "3 coefficients" in repr(FIT)


def test_calibration_is_drawn_at_a_time():
    ax = pms.plot_calibration(FIT, data=NEW, time=4)
    table = pms.evaluate(FIT, NEW, time=4).calibration()
    assert_allclose(ax.lines[0].get_xydata(), table[["predicted", "observed"]])
    assert ax.get_xlabel() == "Predicted risk of died by 4 (time)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pms.plot_survival(FIT, NEW), "400 rows.*pass risk_groups=3"),
        (lambda: pms.plot_survival(FIT, risk_groups=9), "at most 7"),
        (lambda: pms.plot_survival(FIT, y="time"), "y describes the rows of data"),
        (lambda: pms.plot_survival(small_fit()), "is for survival models"),
        (lambda: pms.plot_calibration(FIT), "Pass time="),
    ],
)
def test_what_can_t_be_drawn_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
