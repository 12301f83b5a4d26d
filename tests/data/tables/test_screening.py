import re

import numpy as np
import pandas as pd
import pytest

from pmshrink.data import Dataset
from tests.data.examples import build, clean, term_names, with_column

NUMBERS = [f"{value:.2f}" for value in np.linspace(1, 9, 60)]
DAYS = pd.date_range("2020-01-13", periods=6).repeat(10)


@pytest.mark.parametrize("odd", ["1,5", "<0.5", "?", "2.5 ", "1 234", "12%", "n.d.", "1-2"])
@pytest.mark.parametrize("others", [NUMBERS[1:], ["0", "1"] * 30, [0.5, 1.5, 7] * 20])
def test_numbers_that_arrived_as_text_are_refused_by_column_and_value(odd, others):
    with pytest.raises(ValueError, match=f"'v' should hold numbers.*{re.escape(repr(odd))}"):
        build(table=with_column([odd, *others]))


@pytest.mark.parametrize(
    "values",
    [
        NUMBERS,
        pd.Categorical(NUMBERS[:30] * 2),
        [number.replace(".", ",") for number in NUMBERS[:5] * 12],
        [f"${number}" for number in NUMBERS[:5] * 12],
        [f"{number} kg" for number in NUMBERS[:25] * 4],
    ],
)
def test_whole_columns_of_text_numbers_are_refused(values):
    for formula in ["y ~ .", "y ~ log(v)", "y ~ v:x"]:
        with pytest.raises(ValueError, match="'v' should hold numbers"):
            build(formula, with_column(values))


@pytest.mark.parametrize(
    "values",
    [
        DAYS,
        DAYS.tz_localize("UTC"),
        DAYS.date,
        DAYS - DAYS[0],
        DAYS.to_period("D"),
        *(
            DAYS.strftime(style)
            for style in ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%Y", "%B %d, %Y", "%FT%T"]
        ),
    ],
)
def test_dates_are_refused(values):
    with pytest.raises(ValueError, match="'v' holds dates or times, such as"):
        build(table=with_column(values))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("v", [f"P{i:03}" for i in range(60)]),
        ("v", [f"P{i:03}" for i in range(10)]),
        ("v", pd.Categorical([f"P{i:03}" for i in range(60)])),
        ("id", np.arange(60)),
        ("Unnamed: 0", np.arange(60.0)[::-1]),
        ("PatientID", np.arange(60) * 17 + 1000),
        ("patient_id", np.arange(60) // 2),
    ],
)
def test_ids_are_refused_unless_left_out(name, values):
    table = with_column(values, name)
    with pytest.raises(ValueError, match=f"'{name}' looks like an ID"):
        Dataset.from_arrays(table.drop(columns="y"), table.y)
    with pytest.raises(ValueError, match=f"'{name}' looks like an ID"):
        build(table=table)
    assert term_names(build(f"y ~ . - `{name}`", table)) == ["x", "z", "g", "h"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", np.arange(1960, 2020)),
        ("ID_0042", np.arange(60)),
        ("lipid", np.arange(60)),
        ("heat_index", np.arange(60)),
        ("index", np.linspace(0, 1, 60)),
        ("has_id", [0, 1] * 30),
        ("age", ["<18", "18-65", ">65"] * 20),
        ("age", pd.cut(np.arange(60), 3)),
        ("dose", ["10 mg", "20 mg", "placebo"] * 20),
        ("month", ["May", "June", "March"] * 20),
        ("stage", pd.Categorical(["1", "2", "3+"] * 20)),
        ("site", [f"site {i}" for i in range(25)] * 4),
    ],
)
def test_real_predictors_pass(name, values):
    assert term_names(build(table=with_column(values, name)))[-1] == name


def test_a_formula_can_insist():
    assert term_names(build("y ~ . + id", with_column(np.arange(60), "id")))[-1] == "id"
    dataset = build("y ~ C(v)", with_column(["1", "2", "3+"] * 20))
    assert dataset.design.column_names == ("C(v)[T.2]", "C(v)[T.3+]")


@pytest.mark.parametrize("twin", ["Male", "ma le", "male.", "\uff4dale", "male\u200b"])
def test_labels_that_differ_in_case_or_spaces_are_refused(twin):
    with pytest.raises(
        ValueError, match=f"'v' has labels that differ only.*{re.escape(repr(twin))}"
    ):
        build(table=with_column(["male", "female", twin] * 20))


def test_doubtful_levels_of_a_declared_factor_are_pointed_out():
    dataset = build("y ~ v", with_column(pd.Categorical(["AA", "Aa", "aa", "?"] * 15)))
    assert dataset.X.shape[1] == 3
    assert "'?'" in dataset.notes[0]
    assert "'AA', 'Aa', 'aa'" in dataset.notes[1]


@pytest.mark.parametrize("missing", ["raise", "drop", "impute"])
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ bs(x, df=4)", "x ~ z", "y ~ C(x)"])
def test_infinities_are_refused(missing, formula):
    table = clean()
    table.loc[7, "x"] = -np.inf
    with pytest.raises(ValueError, match=r"'x' holds an infinite value \(-inf\) in row 7"):
        build(formula, table, missing=missing)


@pytest.mark.parametrize("value", [1j, [1, 2], {"a": 1}])
def test_other_objects_are_refused(value):
    with pytest.raises((TypeError, ValueError), match="olumn 'v' holds"):
        build(table=with_column([value] * 60))


def test_the_raw_cleveland_file(shared):
    path = shared("data/processed.cleveland.data")
    raw = pd.read_csv(path, header=None)
    with pytest.raises(ValueError, match=r"'11' should hold numbers.*'\?'.*na_values"):
        Dataset.from_arrays(raw.iloc[:, :13], raw[13] > 0)
    table = pd.read_csv(path, header=None, na_values="?")
    with pytest.raises(ValueError, match=r"missing.*'11' \(4\), '12' \(2\)"):
        build("I(`13` > 0) ~ .", table)
    with pytest.raises(ValueError, match=r"from 0 to 4.*family="):
        build("`13` ~ .", table, missing="drop")
    with pytest.raises(ValueError, match=r"5 values \(0, 1, 2, 3, 4\)"):
        build("`13` ~ .", table, missing="drop", family="binomial")
    dataset = build("I(`13` > 0) ~ .", table, missing="drop")
    assert (dataset.X.shape, dataset.obs.y.sum()) == ((297, 13), 137)
    assert dataset.family.name == "binomial"
