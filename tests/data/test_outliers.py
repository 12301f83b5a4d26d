import re

import numpy as np
import pandas as pd
import pytest

from pmshrink import Model
from pmshrink.data import Dataset
from pmshrink.data.outliers import dominant_value_warning
from tests.data.examples import build, clean


def warning_for(X, **options):
    return dominant_value_warning(Dataset.from_arrays(X, np.linspace(0, 1, len(X)), **options))


@pytest.mark.parametrize("value", [9999, -99, 1e15])
@pytest.mark.parametrize("rows", [[17], [17, 40]])
def test_the_warning_names_column_row_and_value(value, rows):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3))).add_prefix("x")
    X.iloc[rows, 1] = value
    shown = ", ".join(str(row + 1000) for row in rows)
    warning = warning_for(X.set_axis(X.index + 1000))
    assert f"Column 'x1' has the value {int(value)} in row {shown}, which" in warning


def test_the_share_is_the_variance_lost_without_the_value_and_weights_are_copies():
    rng = np.random.default_rng(0)
    x, copies = np.append(rng.normal(size=99), 70), rng.integers(1, 4, 100)
    full = x.repeat(copies)
    rest = full[full != 70]
    expected = 1 - len(rest) * rest.var() / (len(full) * full.var())
    share = re.search(
        r"([\d.]+)%", warning_for(x[:, None], weights=copies, weight_type="frequency")
    )[1]
    assert float(share) / 100 == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    "terms", ["x", "scale(x)", "poly(x, 2)", "bs(x, df=4)", "x:g", "I(x**2)", "x + x:z"]
)
def test_any_term_that_the_value_dominates_is_seen_even_beside_gaps(terms):
    table = clean()
    table.loc[5, "x"], table.loc[:2, "x"] = 9999, np.nan
    warning = dominant_value_warning(build(f"y ~ {terms}", table, missing="impute"))
    assert warning.count("Column") == 1
    assert "'x' has the value 9999 in row 5," in warning


@pytest.mark.parametrize("terms", ["z", "1", "clip(x, 0, 6)", "I(x > 3)", "C(round(x))"])
def test_a_value_that_the_formula_tames_gets_no_warning(terms):
    table = clean()
    table.loc[5, "x"] = 9999
    assert dominant_value_warning(build(f"y ~ {terms}", table)) is None


@pytest.mark.parametrize("rows", [8, 30, 200])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.lognormal(0, 1, shape),
        lambda rng, shape: rng.lognormal(0, 2.5, shape),
        lambda rng, shape: rng.exponential(size=shape),
        lambda rng, shape: rng.negative_binomial(0.3, 0.02, shape),
        lambda rng, shape: rng.binomial(1, 0.01, shape),
        lambda rng, shape: np.ones(shape),
    ],
)
def test_ordinary_columns_get_no_warning(draw, rows):
    assert warning_for(draw(np.random.default_rng(0), (rows, 500))) is None


def test_a_common_value_is_a_group_and_no_outlier():
    rng = np.random.default_rng(0)
    assert warning_for(rng.binomial(1, 0.8, (200, 5)) * rng.normal(100, 1, (200, 5))) is None


def test_many_columns_share_one_short_warning_with_the_worst_first():
    X = np.random.default_rng(0).normal(size=(50, 300))
    X[3] = 999
    X[3, 250] = 99999
    warning = warning_for(X)
    assert warning.startswith("Column 'x250'")
    assert warning.count("Column") == 3
    assert "297 more columns" in warning


def test_a_misplaced_decimal_point_in_real_data(shared):
    table = pd.read_csv(shared("data/bodyfat.csv"))
    assert dominant_value_warning(build("siri ~ .", table)) is None
    table.loc[100, "abdomen"] *= 10
    assert re.search("'abdomen' .* row 100,", dominant_value_warning(build("siri ~ .", table)))


@pytest.mark.parametrize(
    ("formula", "options", "subject"),
    [
        ("y ~ x", {"family": "gaussian"}, "The outcome 'y'"),
        ("y ~ x", {"family": "student_t"}, "The outcome 'y'"),
        ("y ~ x", {"family": "negative_binomial"}, "The outcome 'y'"),
        ("Surv(y, z > 0) ~ x", {}, "The time 'y'"),
        ("Surv(y / 365.25, z > 0) ~ x", {}, "Column 'y'"),
    ],
)
@pytest.mark.parametrize("rows", [[5], range(5, 25)])
def test_a_code_in_the_outcome_is_seen(formula, options, subject, rows):
    table = clean().assign(y=np.ceil(np.random.default_rng(0).uniform(0, 5000, 60)))
    assert dominant_value_warning(build(formula, table, **options)) is None
    table.loc[rows, "y"] = 9999
    with pytest.warns(UserWarning, match=f"{subject} has the value 9999 in row 5,"):
        Model.from_formula(formula, table, **options)


def test_a_slip_in_the_outcome_is_seen():
    table = clean()
    table.loc[5, "y"] *= 100
    assert "row 5, which holds 100.0% of" in dominant_value_warning(build("y ~ x", table))


@pytest.mark.parametrize(
    ("name", "formula", "family"),
    [
        ("pbc", "Surv(time, status > 0)", None),
        ("mgus2", "Surv(time, status > 0)", None),
        ("cgd", "Surv(time, status)", None),
        ("gbsg", "Surv(rfstime, status)", None),
        ("rotterdam", "Surv(dtime, death)", None),
        ("bodyfat", "siri", "gaussian"),
        ("sleepstudy", "y", "student_t"),
        ("roaches", "y", "poisson"),
        ("medexp", "y", "gaussian"),
    ],
)
def test_real_outcomes_get_a_warning_only_with_a_code(shared, name, formula, family):
    table = pd.read_csv(shared(f"data/{name}.csv"))
    dataset = build(f"{formula} ~ 1", table, family=family)
    assert dominant_value_warning(dataset) is None
    table.loc[3, dataset.outcome.name] = code = 99999 if name == "medexp" else 9999
    warning = dominant_value_warning(build(f"{formula} ~ 1", table, family=family))
    assert f"value {code} in row 3," in warning
