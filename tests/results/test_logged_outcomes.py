import numpy as np
import pytest
from scipy.stats import gmean

import pmshrink as pms
from tests.fakes import fake_fit, simulated_table

TABLE = simulated_table("gaussian").assign(cost=lambda x: np.exp(x.y / 10))


def fit_of(outcome):
    model = pms.Model.from_formula(f"{outcome} ~ group", TABLE)
    return fake_fit(model, draws=2000, tau=100, jitter=0)


@pytest.mark.parametrize("log", ["log", "np.log", "log2", "log10"])
def test_ratios_are_those_of_geometric_means(log, tmp_path):
    fit, means = fit_of(f"{log}(cost)"), TABLE.groupby("group").cost.agg(gmean)
    ratio = pytest.approx(means["top"] / means["low"], rel=0.02)
    pms.save(pms.project(fit, ["group"], max_draws=None, n_jobs=1), tmp_path / "small.nc")
    for model in fit, pms.load(tmp_path / "small.nc"):
        assert model.effects(exponentiate=True).estimate["group[T.top]"] == ratio
    for average in False, True:
        row = fit.contrast(group=("low", "top"), scale="ratio", average=average).iloc[0]
        assert (row.estimate, row.measure) == (ratio, "ratio of geometric means")
    assert fit.effect_curve("group", scale="ratio").estimate["top"] == ratio


def test_plots_name_the_ratio():
    fit = fit_of("log(cost)")
    assert "Ratio of geometric means" in pms.plot_coefficients(fit, exponentiate=True).get_xlabel()
    assert "Ratio of geometric means" in pms.plot_effect(fit, scale="ratio").get_ylabel()


@pytest.mark.parametrize("outcome", ["cost", "sqrt(cost)", "I(log(cost) ** 2)"])
def test_other_outcomes_have_no_ratios(outcome):
    with pytest.raises(ValueError, match=r"as in log\(cost\)"):
        fit_of(outcome).effects(exponentiate=True)
