"""The rows of `effects` for variables that interact."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import pmshrink as pms
from tests.fakes import fake_fit, outcome_of, simulated_table
from tests.plots.drawn import row_names

FAMILIES = ["gaussian", "student_t", "binomial", "poisson", "negative_binomial", "survival"]
FAMILIES += ["ordinal", "multinomial", "gamma"]
ENDS = ["estimate", "lower", "upper"]


def table_of(family="gaussian"):
    """Age has the quartiles 50, 60 and 70, and sodium 135, 140 and 145."""
    rng = np.random.default_rng(0)
    return simulated_table(family).assign(
        age=rng.permutation(np.resize([40.0, 50, 60, 70, 80], 120)),
        sodium=rng.permutation(np.resize([130.0, 135, 140, 145, 150], 120)),
        trt=rng.permutation(np.resize([0, 1], 120)),
        sex=rng.permutation(np.resize(["f", "m"], 120)),
    )


def fit_of(terms, family="gaussian", table=None, **options):
    table = table_of(family) if table is None else table
    model = pms.Model.from_formula(f"{outcome_of(family)} ~ {terms}", table, family=family)
    return fake_fit(model, **{"draws": 40} | options)


@pytest.mark.parametrize(
    ("terms", "centred", "rows"),
    [
        (
            "trt * (age + sodium)",
            "trt * (I(age - 60) + I(sodium - 140))",
            {"trt, at age = 60, sodium = 140": "trt", "age, at trt = 0": "I(age - 60)"},
        ),
        ("age * sodium", "age * I(sodium - 140)", {"age, at sodium = 140": "age"}),
        ("sex * log(age)", "sex * np.log(age / 60)", {"sex[T.m], at age = 60": "sex[T.m]"}),
        (
            "sex * group",
            "sex * C(group, Treatment('top'))",
            {"sex[T.m], at group = top": "sex[T.m]"},
        ),
        (
            "group * age * sodium",
            "group * I(age - 60) * I(sodium - 140)",
            {
                "group[T.top], at age = 60, sodium = 140": "group[T.top]",
                "group[T.mid]:age, at sodium = 140": "group[T.mid]:I(age - 60)",
                "age:sodium, at group = low": "I(age - 60):I(sodium - 140)",
                "group[T.top]:age:sodium": "group[T.top]:I(age - 60):I(sodium - 140)",
            },
        ),
        (
            "sex * group * age",
            "sex * group * I(age - 60)",
            {"sex[T.m]:group[T.top], at age = 60": "sex[T.m]:group[T.top]"},
        ),
        ("trt * I(age > 55)", "trt * I(1 * (age < 55))", {"trt, at age = 60": "trt"}),
        ("sex + sex:age", "sex * I(age - 60)", {"sex: m vs f, at age = 60": "sex[T.m]"}),
        ("trt + age + I(trt * age)", "trt * I(age - 60)", {"trt: 1 vs 0, at age = 60": "trt"}),
        (
            "sex + age + I((sex == 'm') * age)",
            "sex * I(age - 60)",
            {"sex: m vs f, at age = 60": "sex[T.m]"},
        ),
    ],
)
def test_a_row_is_statsmodels_coefficient_with_the_partners_centred(terms, centred, rows):
    found = fit_of(terms, draws=2000, tau=1e3, jitter=0).effects()
    ols = smf.ols(f"y ~ {centred}", table_of()).fit()
    for row, name in rows.items():
        expected = [ols.params[name], *ols.conf_int().loc[name]]
        assert_allclose(found.loc[row, ENDS], expected, atol=0.3 * ols.bse[name])


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_s_rows_are_its_contrasts(family):
    fit = fit_of("trt * (age + sodium) + sex * group * age", family)
    found = fit.effects()
    for row, change, at in [
        ("trt, at age = 60, sodium = 140", {"trt": (0, 1)}, {}),
        ("sodium, at trt = 1", {"sodium": (140, 141)}, {"trt": 1}),
        ("group[T.top], at sex = m, age = 60", {"group": ("low", "top")}, {"sex": "m"}),
    ]:
        expected = fit.contrast(change, at=at, scale="link")
        assert_allclose(found.loc[found.index.get_level_values(-1) == row, ENDS], expected[ENDS])


@pytest.mark.parametrize("terms", ["trt * (age + sodium)", "sex * age * sodium", "sex/sodium"])
def test_no_row_depends_on_where_a_scale_starts(terms):
    """Neither its value, nor its step per SD. Under a flat prior, least squares gives the means."""
    moved = table_of().assign(age=lambda t: t.age - 55, sodium=lambda t: t.sodium - 120)
    fits = [fit_of(terms, table=t, draws=2000, tau=1e3, jitter=0) for t in (table_of(), moved)]
    one, other = (fit.effects("sd").to_numpy() for fit in fits)
    assert (np.abs(one - other)[:, :3] < 0.1 * (one[:, [2]] - one[:, [1]])).all()
    assert_allclose(one[:, 3], other[:, 3])


@pytest.mark.parametrize(
    ("terms", "rows"),
    [
        ("trt * age", ["trt, at age = 60", "age, at trt = 0", "age, at trt = 1", "trt:age"]),
        ("I(age / sodium) + trt", ["I(age / sodium)", "trt"]),
        ("age:sodium", ["age: 70 vs 50, at sodium = 140", "sodium: 145 vs 135, at age = 60"]),
        (
            "trt + trt:I(age > 75)",
            ["trt: 1 vs 0, at age = 60", "age: 70 vs 50, at trt = 0", "age: 80 vs 40, at trt = 1"],
        ),
    ],
)
def test_the_rows_and_their_names(terms, rows):
    assert fit_of(terms).effects().index.tolist() == rows


def test_a_name_gives_ten_partners_and_counts_the_rest():
    others = {f"x{k}": np.random.default_rng(k).permutation(120) % 5 for k in range(12)}
    fit = fit_of(f"trt * ({' + '.join(others)})", table=table_of().assign(**others))
    named = ", ".join(f"x{k} = 2" for k in range(10))
    assert fit.effects().index[0] == f"trt, at {named} and 2 more"
    names = fit.contrast("trt", by={"x11": [0, 4]}, at={"x10": 1}).index
    assert [name[:32] for name in names] == [f"trt: 1 vs 0, at x11 = {x}, x10 = 1" for x in (0, 4)]


def test_a_saved_or_pickled_submodel_has_the_same_rows(tmp_path):
    fit = fit_of("sex * age * sodium", "binomial")
    small = pms.project(fit, [term.name for term in fit.design.terms], n_jobs=1)
    pms.save(small, tmp_path / "small.nc")
    for result in (pms.load(tmp_path / "small.nc"), pickle.loads(pickle.dumps(small))):
        assert_frame_equal(result.effects(), fit.effects(), atol=1e-4)


def test_the_forest_plot_draws_them_and_cuts_no_value():
    fit = fit_of("trt * (age + sodium)", "survival")
    labels = {"trt": "Treatment", "age": "Age at entry (years)", "sodium": "Serum sodium (mmol/L)"}
    ax = pms.plot_coefficients(fit, exponentiate=True, terms=["trt", "trt:sodium"], labels=labels)
    name = "Treatment, at Age at entry (years) = 60, Serum sodium (mmol/L) = 140"
    assert row_names(ax)[0].replace("\n", " ") == name
    links = pd.Series(
        [fit.contrast("trt", scale="link").estimate.item(), fit.params["trt:sodium"] * 50**0.5]
    )
    assert_allclose(ax.lines[0].get_xdata(), np.exp(links))
