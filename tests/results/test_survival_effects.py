"""Effects with competing risks, strata and delayed entry, against `predict` for the same rows."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmshrink as pms
from tests.designs import people
from tests.handover.cases import made_up

AT = {"age_in": 55, "x1": 0.3}


@cache
def submodel(terms="x0 + x1"):
    table = people(400).assign(sex=lambda x: np.where(x.centre, "m", "f"))
    formula = f"Surv(age_in, age_out, status) ~ {terms} + strata(sex)"
    return made_up(formula, table, event="relapse", censored="alive")


@pytest.mark.parametrize("cause", [None, "death"])
def test_ratios_are_those_of_the_cause(cause):
    small = submodel()
    slopes = small.params[cause or "relapse"]
    assert_allclose(small.effects(cause=cause).estimate, slopes)
    ratio = small.contrast(x0=(0, 2), cause=cause).iloc[0]
    assert ratio.estimate == pytest.approx(np.exp(2 * slopes["x0"]))
    assert ratio.measure == f"hazard ratio for {cause or 'relapse'}"
    assert small.conf_int().index.names == ["cause", "coefficient"]


@pytest.mark.parametrize("options", [{"time": 55.5}, {"within": 0.5, "cause": "death"}])
def test_risks_are_those_of_rows_with_that_stratum_and_entry(options):
    small = submodel("x0:sex + x0 + x1")
    rows = pd.DataFrame({"x0": [0, 1, 0, 1], "sex": [*"ffmm"], **AT})
    risks = small.predict(rows, **options).to_numpy()
    curves = small.effect_curve("x0", [0, 1], by="sex", at=AT, **options)
    assert_allclose(curves.estimate, risks)
    assert curves.measure.iloc[0].endswith("at age_in = 55")
    between = small.contrast("sex", at=AT | {"x0": 1}, **options)
    assert_allclose(between.estimate, risks[3] - risks[1])


def test_a_risk_names_its_stratum_and_asks_for_an_entry():
    found = submodel().contrast(x0=(0, 1), within=1, at=AT)
    assert found.index[0] == "x0: 1 vs 0, at age_in = 55, sex = m"  # who have twice the hazard
    with pytest.raises(ValueError, match=r"at=\{'age_in': \.\.\.\}"):
        submodel().contrast(x0=(0, 1), within=1)
    with pytest.raises(ValueError, match="no training row was at risk"):
        submodel().contrast(x0=(0, 1), within=1, at={"age_in": 20})


def test_strata_have_no_hazard_ratio():
    small = submodel("x0:sex + x0 + x1")
    assert not any(name.startswith("sex") for name in small.effects().index)
    curves = small.effect_curve("x0", [1], by="sex", at={"x0": 1})
    assert_allclose(curves.estimate, 1)
    with pytest.raises(ValueError, match="no hazard ratio"):
        small.contrast(sex=("f", "m"))


def test_a_saved_submodel_keeps_its_effects_and_exports(tmp_path):
    pms.save(small := submodel(), tmp_path / "small.pms")
    loaded = pms.load(tmp_path / "small.pms")
    assert loaded.to_python(within=1) == small.to_python(within=1)
    pd.testing.assert_frame_equal(*(x.contrast("x0", within=1, at=AT) for x in (loaded, small)))
