"""Exports with competing risks, strata, delayed entry and several rows a person."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pmshrink as pms
from tests.designs import in_parts, people
from tests.handover.cases import AWKWARD, made_up
from tests.handover.test_sheet import needs_office, recalculate

EVENT, CENTRES = AWKWARD[1], AWKWARD[:2]
CAUSES = {"event": EVENT, "censored": "alive"}
#: Each case's formula, options and time.
CASES = {
    "causes": ("Surv(time, status) ~ cr(x0, df=2) + x1", CAUSES, {"time": 2.2}),
    "strata": ("Surv(time, ill) ~ x0 + x1:centre + strata(centre, x2 > 0)", {}, {"time": 1.5}),
    "entry": ("Surv(age_in, age_out, ill) ~ x0 + age_in", {"missing": "impute"}, {"time": 60.5}),
    "within": ("Surv(age_in - 40, age_out - 40, status) ~ x0", CAUSES, {"within": 2}),
    "all": (
        "Surv(start, stop, status) ~ x0 + strata(centre) + (1 | ward)",
        CAUSES | {"id": "person"},
        {"time": 3},
    ),
}


@cache
def case_of(name):
    formula, options, time = CASES[name]
    table = people(300).assign(ward=np.resize([*"abcdef"], 300))
    table = table.replace({"status": {"relapse": EVENT}})
    table["centre"] = np.take(CENTRES, table.centre)
    table = in_parts(table) if "id" in options else table
    small = made_up(formula, table, **options)
    # A low baseline keeps the risks away from 1.
    named = small.parameters.named
    lower = replace(small.parameters, named={**named, "Intercept": named["Intercept"] - 2})
    small = pms.Submodel(small.design, small.outcome, lower, small.column_sd, kl=0, forced=())
    return small, table[1:30:4], time


def compiled(source):
    exec(source, namespace := {})
    return namespace["predict"]


@pytest.mark.parametrize("name", CASES)
def test_the_code_predicts_as_the_one_point_does(name):
    small, rows, time = case_of(name)
    for known in {False, bool(small.design.blocks)}:
        predict = compiled(small.to_python(**time, known_groups=known))
        expected = small.exported(known).predict(rows, **time)
        assert_allclose([predict(row) for _, row in rows.iterrows()], expected, 1e-10)


def test_the_text_holds_all_that_the_incidence_needs():
    small, rows, time = case_of("within")
    text, row = small.equation(12), rows.iloc[0]

    def numbers(start):
        return np.array(re.search(f"{start} (.*)", text)[1].split(", "), float)

    etas = [eval(x, {"x0": row.x0}) for x in re.findall(r"^log relative.* = (.*)", text, re.M)]
    rates = np.array([numbers("h1:"), numbers("h2:")]) * np.exp(etas)[:, None]
    # By brute force, in small steps from the entry.
    step, middles = 2 / 200_000, row.age_in - 40 + (np.arange(200_000) + 0.5) / 100_000
    rates = rates[:, np.searchsorted(numbers("intervals between"), middles) - 1] * step
    found = rates[0] @ np.exp(-rates.sum(axis=0).cumsum())
    assert found == pytest.approx(small.exported().predict(rows, **time).iloc[0], rel=1e-4)


def test_the_code_refuses_what_predict_does_and_says_what_is_held():
    small, rows, _ = case_of("all")
    predict, row = compiled(source := small.to_python(time=3)), rows.iloc[0].to_dict()
    assert "covariates fixed" in source and "covariates fixed" in small.equation()
    without = rows.drop(columns="start")
    assert predict(without.iloc[0]) == pytest.approx(small.exported().predict(without, time=3)[1])
    with pytest.raises(ValueError, match="must be one of"):
        predict(row | {"centre": "new"})
    with pytest.raises(ValueError, match="before the entry"):
        predict(row | {"start": 4})
    with pytest.raises(ValueError, match="No row like this was followed at 7"):
        compiled(small.to_python(within=3))(row | {"start": 4})


@needs_office
def test_libreoffice_computes_the_risks_and_refuses_other_times(tmp_path):
    paths, expected = [tmp_path / f"{name}.xlsx" for name in [*CASES, "late", "new"]], []
    for path, name in zip(paths, CASES, strict=False):
        small, rows, time = case_of(name)
        known = bool(small.design.blocks)
        small.to_excel(path, row=rows.iloc[0], **time, known_groups=known)
        expected.append(small.exported(known).predict(rows[:1], **time))
    small.to_excel(paths[-2], row=rows.iloc[0].to_dict() | {"start": 4}, within=3)
    small.to_excel(paths[-1], row=rows.iloc[0].to_dict() | {"centre": "new"}, time=3)
    *good, late, new = (results for _, results in recalculate(paths, tmp_path))
    assert_allclose(good, expected, 1e-9)
    assert late == new == ["#N/A"]


def test_points_have_a_risk_for_each_stratum_or_are_refused():
    small, _, time = case_of("strata")
    table = people(300).assign(centre=lambda x: np.take(CENTRES, x.centre))
    score = small.points(table, **time, max_points=200, max_bands=30)
    assert score.risks.shape[1] == 4
    gaps = score.predict(table) - small.exported().predict(table, **time)
    assert gaps.abs().mean() == pytest.approx(score.accuracy.points.iloc[0])
    assert gaps.abs().mean() < 0.02
    for name, reason in ("causes", "a score for each cause"), ("entry", "depends on the entry"):
        with pytest.raises(ValueError, match=reason):
            case_of(name)[0].points()
