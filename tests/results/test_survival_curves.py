import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pmshrink as pms
from tests.censored import baseline_of, cohort, cohort_fit, cumulative
from tests.fakes import simulated_fit

TABLE = cohort(300).assign(x1=lambda table: 2005 + table.x1)
FIT, NEW, TIMES = cohort_fit(TABLE), TABLE.iloc[[7, 2, 5], :3], [0, 0.5, 3, 8]


def test_predictions_equal_those_by_hand():
    relative = np.exp((NEW - TABLE.iloc[:, :3].mean()) @ FIT.draws.T).values
    baselines = [cumulative(FIT.family.cuts, baseline_of(FIT, draw), TIMES) for draw in range(100)]
    draws = np.exp(-relative[:, None] * np.transpose(baselines))
    curves, ends = FIT.predict_survival(NEW, TIMES), np.quantile(draws, [0.1, 0.9], axis=2)
    assert curves.index.equals(NEW.index) and list(curves) == TIMES
    assert_allclose(curves, draws.mean(axis=2))
    assert_allclose(FIT.predict_survival_interval(NEW, TIMES, 0.2).loc[2], ends[:, 1].T)
    assert_allclose(FIT.predict(NEW, time=3), 1 - curves[3])
    assert_allclose(FIT.predict(NEW, time=0), 0)
    assert_allclose(FIT.predict_draws(NEW, time=3), 1 - draws[:, 2])
    assert_allclose(FIT.predict_interval(NEW, 0.2, time=3), 1 - ends[::-1, :, 2].T)
    assert_allclose(FIT.effects(exponentiate=True).estimate, np.exp(FIT.draws.mean()))
    assert list(FIT.params.index) == list(FIT.conf_int().index) == ["x0", "x1", "x2"]
    assert FIT.dispersion is None and "Intercept" not in FIT.idata.posterior


def test_a_colleague_can_compute_a_risk_from_the_printed_equation():
    small = pms.project(FIT, ["x0", "x1"])
    score, risk, baseline = small.equation().splitlines()[:3]
    assert risk == "risk by time t = 1 - exp(-H0(t) * exp(log relative hazard(died)))"
    scores, table = (
        TABLE.eval(score.partition(" = ")[2]),
        re.findall(r"S0\((.*?)\) = ([\d.]+)", baseline),
    )
    assert len(table) >= 4
    for time, survival in np.array(table, float):
        assert_allclose(1 - survival ** np.exp(scores), small.predict(TABLE, time=time), atol=0.015)
        assert small.exported().baseline_survival(time).item() == pytest.approx(survival, abs=5e-5)
    assert repr(pms.project(FIT, [])).startswith("log relative hazard(died) = 0")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT.predict(NEW), "Pass time=, from 0 to the last follow-up, 12"),
        (lambda: FIT.predict(NEW, time=50), "to the last follow-up, 12.*not 50"),
        (lambda: FIT.predict(NEW, time=np.nan), "not nan"),
        (lambda: FIT.predict(NEW, time="5"), "time must hold numbers"),
        (lambda: FIT.predict(NEW, time=[1, 2]), "predict_survival takes many"),
        (lambda: FIT.predict_survival(NEW, [1, -1]), "times must lie from 0.*not -1"),
        (lambda: FIT.predict_draws(NEW, "link", time=1), 'which is kind="mean"'),
        (lambda: simulated_fit()[0].predict(NEW, time=1), "time is for survival models"),
        (lambda: simulated_fit()[0].predict_survival(NEW), "is for survival models"),
    ],
)
def test_a_wrong_time_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
