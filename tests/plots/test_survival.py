import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sksurv.nonparametric import kaplan_meier_estimator

import pmshrink as pms
from tests.censored import cohort, cohort_fit
from tests.plots.results import small_fit

FIT, NEW = cohort_fit(cohort(150)), cohort(400, seed=1)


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
        times, expected = kaplan_meier_estimator(rows.died == 1, rows.time)
        drawn = observed.get_ydata()[np.searchsorted(observed.get_xdata(), times, "right") - 1]
        assert_allclose(drawn, expected, atol=1e-12)
    early = NEW[NEW.time < 3]
    assert pms.plot_survival(FIT, early, risk_groups=2).get_xlim() == (0, early.time.max())
    assert len(pms.plot_survival(pms.project(FIT, "x0")).lines) == 6
    assert len(pms.plot_survival(pms.project(FIT, [])).lines) == 2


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
