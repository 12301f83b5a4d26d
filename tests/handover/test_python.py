import ast
import subprocess
import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.labels import find_labels
from tests.fakes import simulated_fit
from tests.handover.cases import NAMES, TIME, case_named, made_up, wide_table


@cache
def exported_helpers():
    """The copies in exported code, which has nothing of pmshrink's modules around it."""
    namespace = {}
    exec(case_named("unseen").submodel.to_python(), namespace)
    return namespace


def compiled(submodel, **options):
    namespace = {}
    exec(submodel.to_python(**options), namespace)
    return namespace["predict"]


def predicted(predict, rows, **options):
    found = [predict(row, **options) for row in rows.to_dict("records")]
    return [list(each.values()) if isinstance(each, dict) else [each] for each in found]


@pytest.mark.filterwarnings("ignore:.*(far from|counts as)")
@pytest.mark.parametrize("name", NAMES)
def test_it_predicts_as_the_model_does(name):
    case = case_named(name)
    found = predicted(compiled(case.submodel, **case.groups), case.rows, **case.options)
    assert_allclose(found, case.expected, rtol=1e-9, atol=1e-10)


def test_it_runs_without_any_package(tmp_path):
    case = case_named("survival")
    row = case.rows.iloc[0].to_dict()
    source = case.submodel.to_python(time=TIME) + f"\nprint(predict({row!r}))"
    ast.parse(source, feature_version=(3, 9))
    done = subprocess.run(
        [sys.executable, "-I", "-S"], input=source, capture_output=True, text=True
    )
    assert float(done.stdout) == pytest.approx(case.expected[0, 0], abs=1e-10), done.stderr


def test_a_loaded_submodel_writes_the_same(tmp_path):
    fit, table = simulated_fit("ordinal", missing="impute")
    small = pms.project(fit, ["a", "group"])
    pms.save(small, tmp_path / "small.nc")
    assert pms.load(tmp_path / "small.nc").to_python() == small.to_python()
    chances = compiled(small, labels={"a": "class", ("y", "mild"): "'"})(table.iloc[0])
    assert list(chances) == list(small.family.classes)
    assert_allclose(list(chances.values()), small.predict(table).iloc[0], atol=0.01)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("gaussian", {"group": "high"}, "'group' is 'high', but must be one of"),
        ("gaussian", {"group": "Top "}, "which the model spells 'top'"),
        ("gaussian", {"group": ["top"]}, "must be a label"),
        ("gaussian", {"a": "1.5"}, "'a' must be a finite number"),
        ("gaussian", {"c": np.inf}, "'c' must be a finite number"),
        ("unseen", {"group": "TOP"}, "which the model spells 'top'"),
        ("unseen", {"a": None}, "'a' is missing"),
        ("unseen", {"group": pd.NA}, "'group' is missing"),
        ("groups, binomial", {"site": "S001"}, "which the model spells 's001'"),
        ("groups, binomial", {"site": "x"}, "'x', which is not a group of the original study"),
        ("groups, binomial", {"rater": None}, "'rater' is missing"),
        ("expressions 2, drop", {"group": "Mid"}, "which the model spells 'mid'"),
        ("expressions 3, drop", {"hour": 40}, r"C\(hour // 8\)' is '5'"),
        ("splines 3, impute", {"dose": -1}, r"cr\(log\(dose\), df=3\) can't be computed"),
        ("poisson", {"b": np.nan}, "'b' is missing"),
        ("poisson", {"c": 1e300, "a": 1e308}, "not finite|can't be computed"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*far from")
def test_bad_input_is_named(name, change, message):
    case = case_named(name)
    with pytest.raises(ValueError, match=message):
        compiled(case.submodel, **case.groups)(case.rows.iloc[0].to_dict() | change)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("unseen", {"group": "tpo"}, "'group' is 'tpo'.*counts as the average level"),
        ("groups, gaussian", {"site": "x"}, "'site' is 'x'.*counts as a new group"),
        ("splines 0, drop", {"b": 5}, "'b' is 5, far from"),
    ],
)
def test_a_likely_slip_warns_and_a_training_row_does_not(name, change, message):
    case = case_named(name)
    predict, row = compiled(case.submodel, **case.groups), case.rows.iloc[0].to_dict()
    with warnings.catch_warnings(action="error"):
        predict(row)
    with pytest.warns(UserWarning, match=message) as caught:
        predict(row | change)
    assert {each.filename for each in caught} == {__file__}


def test_an_absent_key_is_no_gap_unless_it_is_a_group():
    with pytest.raises(ValueError, match=r"lacks 'c'\. It has 'C'"):
        compiled(case_named("gaussian").submodel)({"a": 1, "C": 1, "group": "top"})
    small = case_named("groups, gaussian").submodel
    with_groups = compiled(small, known_groups=True)
    assert with_groups({"a": 1}) == compiled(small)({"a": 1})
    with pytest.raises(ValueError, match=r"lacks 'site'\. It has 'Site'"):
        with_groups({"a": 1, "Site": "s001"})


def test_a_time_and_an_offset_are_asked_for():
    small, rows = case_named("survival")
    predict, row = compiled(small), rows.iloc[0]
    assert predict(row, 0) == 0
    for time, message in (None, "needs the time"), (99, "must lie from 0"), (-1, "must lie"):
        with pytest.raises(ValueError, match=message):
            predict(row, time)
    with pytest.raises(ValueError, match="time is for survival models"):
        case_named("gaussian").submodel.to_python(time=1)
    predict = compiled(
        made_up("y ~ a", wide_table("poisson"), family="poisson", offset=np.ones(120))
    )
    assert predict(row, offset=2) == pytest.approx(np.e * predict(row, offset=1))
    with pytest.raises(ValueError, match="needs the offset"):
        predict(row)


def test_a_function_of_the_users_own_is_refused_but_still_prints(tmp_path):
    small = made_up("y ~ a + twice(c)", wide_table(), context={"twice": lambda x: 2 * x})
    assert "twice(c) is not written out" in repr(small)
    for write in small.to_python, lambda: small.to_excel(tmp_path / "small.xlsx"):
        with pytest.raises(ValueError, match=r"can't write twice\(c\).*function of your own"):
            write()


@pytest.mark.filterwarnings("ignore:.*far from")
def test_a_condition_reads_its_column_as_predict_does():
    table = wide_table().assign(grade=np.resize([0.1, 0.2, 0.7], 120))
    right = "I(grade == 0.7) + I(a >= 0.7) + I(flag == 1) + I(group == 'top') + I(group == other)"
    small, single = made_up(f"y ~ {right}", table), np.float32(0.7)
    rows = table[:6].assign(grade=single, a=single, group=[" top", "low "] * 3)
    predict = compiled(small)
    assert_allclose(np.ravel(predicted(predict, rows)), small.predict(rows))
    with pytest.warns(UserWarning, match="'high', which is unknown and counts as just another"):
        found = predict(rows.iloc[0].to_dict() | {"group": "high"})
    assert found == pytest.approx(small.predict(rows[:1].assign(group="high")).item())
    for change in {"flag": 2}, {"other": "mid"}:
        with pytest.raises(ValueError, match="coded differently"):
            small.predict(table[:1].assign(**change))
        with pytest.raises(ValueError, match="must be one of"):
            predict(table.iloc[0].to_dict() | change)


def test_text_in_order_is_for_python_alone(tmp_path):
    small = made_up("y ~ I(group >= 'mid')", table := wide_table())
    assert_allclose(predicted(compiled(small), table[:9]), small.predict(table[:9]).to_frame())
    with pytest.raises(ValueError, match="puts text in order"):
        small.to_excel(tmp_path / "small.xlsx")


@pytest.mark.filterwarnings("ignore:.*far from")
@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    origin=st.floats(-1e6, 1e6),
    unit=st.sampled_from([1e-3, 1, 1e6]),
    skew=st.sampled_from([0.1, 3]),
    basis=st.sampled_from(["cr(x, df=6)", "bs(x, df=8)", "cc(x, 4, None, {}, {})", "poly(x, 6)"]),
)
def test_a_basis_keeps_its_digits_on_any_scale(origin, unit, skew, basis):
    x, y = np.random.default_rng(0).normal(size=(2, 80))
    table = pd.DataFrame({"x": unit * (origin + np.exp(skew * x)), "y": y})
    small = made_up(f"y ~ {basis.format(table.x.min(), table.x.max() + unit)}", table)
    found = np.ravel(predicted(compiled(small), table))
    assert_allclose(found, small.predict(table), atol=1e-8, rtol=0)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.floats(-1e30, 1e30) | st.floats(-1, 1, width=32) | st.integers() | st.booleans() | st.text()
)
def test_labels_are_spelt_as_in_pmshrink(value):
    assert exported_helpers()["label_of"](value) == label_of(value)


SPELLINGS = st.text("aA 01.+e-", min_size=1, max_size=4) | st.sampled_from(
    [
        "True",
        "1",
        "007",
        "7.0",
        "7",
        "0.1",
        "0.123456789",
        "0.1234568",
        "0.12345679104328156",
        "2024-01-01",
        "2024-01-01 00:00:00",
    ]
)


@pytest.mark.filterwarnings("ignore:.*counts as")
@settings(max_examples=300)
@given(SPELLINGS, st.lists(SPELLINGS, min_size=1, max_size=8, unique=True))
def test_labels_are_matched_as_in_pmshrink(label, levels):
    try:
        (at,) = find_labels("x", [label], levels)
    except ValueError:
        with pytest.raises(ValueError, match="which the model spells"):
            exported_helpers()["_level"]("x", label, levels, "new")
    else:
        assert exported_helpers()["_level"]("x", label, levels, "new") == [*levels, None][at]
