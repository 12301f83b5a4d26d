import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit

import pmshrink as pms
from pmshrink.estimators.without_rows import FitWithoutRows
from pmshrink.results.estimates import NoIntervalsWarning
from tests.fakes import fake_fit, grouped_fit, outcome_of, simulated_table
from tests.storage.make_fixtures import folder_of

FAMILIES = ["gaussian", "student_t", "binomial", "poisson", "negative_binomial", "survival"]
FAMILIES += ["ordinal", "multinomial", "gamma"]
ENDS = ["estimate", "lower", "upper"]


def fit_of(terms, family="binomial", table=None, **options):
    table = simulated_table(family) if table is None else table
    model = pms.Model.from_formula(
        f"{outcome_of(family)} ~ {terms}", table, family=family, **options
    )
    return fake_fit(model, draws=40)


@cache
def curved(family="binomial"):
    return fit_of("cr(a, df=3) * group + b + I(b**2) + c", family)


def summarized(draws):
    return np.stack([draws.mean(-1), *np.quantile(draws, [0.025, 0.975], axis=-1)], axis=-1)


def drawn(fit, kind, time=None, **values):
    """Classes (or 1) x rows x draws."""
    rows = pd.DataFrame(values)
    found = fit.predict_draws(rows, kind, time=time).to_numpy()
    return found.reshape(len(rows), -1, len(fit.draws)).swapaxes(0, 1)


def test_a_contrast_is_statsmodels_test_of_the_same_difference():
    table, formula = simulated_table("gaussian"), "y ~ a * group + I(a**2) + np.log(b)"
    fit = fake_fit(pms.Model.from_formula(formula, table), draws=4000, tau=1000, jitter=0)
    ols = smf.ols(formula, table).fit()
    change = pd.Series({"a": 3, "a:group[T.top]": 3, "I(a ** 2)": 3, "np.log(b)": np.log(1.5)})
    test = ols.t_test(change.reindex(ols.params.index, fill_value=0).to_numpy())
    found = fit.contrast(a=(-1, 2), b=(400, 600), at={"group": "top"})
    assert found.index.tolist() == ["a: 2 vs -1; b: 600 vs 400, at group = top"]
    expected = [test.effect.item(), *test.conf_int()[0]]
    assert_allclose(found[ENDS].iloc[0], expected, atol=0.15 * test.sd.item())


@pytest.mark.parametrize("family", FAMILIES)
def test_contrasts_and_curves_are_those_of_predictions(family):
    fit, time = curved(family), 0.5 if family == "survival" else None
    at = {"b": 450, "c": 0.3, "group": "mid"}
    means, links = drawn(fit, "mean", time, a=[-1, 1], **at), drawn(fit, "link", a=[-1, 1], **at)
    links = links[1:] - links[0] if family == "multinomial" else links
    for scale, draws in (("mean", means), ("link", links)):
        options = {"at": at, "scale": scale, "time": time if scale == "mean" else None}
        curve, step = fit.effect_curve("a", [-1, 1], **options), fit.contrast(a=(-1, 1), **options)
        assert_allclose(curve[ENDS], summarized(draws).reshape(-1, 3))
        assert_allclose(step[ENDS], summarized(draws[:, 1] - draws[:, 0]))
    usual, expected = fit.contrast(a=(-1, 1), at=at), summarized(links[:, 1] - links[:, 0])
    if fit.family.ratio_label:
        ratios = fit.effect_curve("a", [1], at=at | {"a": -1}, scale="ratio")
        assert_allclose(ratios[ENDS], expected := np.exp(expected))
    assert_allclose(usual[ENDS], expected)
    assert set(usual.measure) == {fit.family.ratio_label or "difference in mean"}


@given(st.lists(st.floats(-2, 2), min_size=3, max_size=3))
def test_contrasts_add_up(values):
    first, middle, last = values
    steps = [(first, middle), (middle, last), (last, first)]
    total = sum(curved().contrast(a=step, scale="link").estimate.iloc[0] for step in steps)
    assert total == pytest.approx(0, abs=1e-9)


def test_others_are_held_at_the_weighted_median_and_commonest_level():
    table = simulated_table("poisson").assign(b=np.resize([1, 2, 3, 4, 5], 120), t=2.0)
    table["w"] = np.where((table.b >= 4) | (table.group == "low"), 3, 1)
    table.loc[table.index[:3], ["b", "group"]] = np.nan
    options = {"weights": "w", "weight_type": "frequency", "offset": "log(t)", "missing": "impute"}
    fit = fit_of("a + b + group", "poisson", table, **options)
    copies = table.loc[table.index.repeat(table.w)]
    assert copies.b.median() != table.b.median()
    row = pd.DataFrame({"a": [1], "b": copies.b.median(), "group": copies.group.mode()})
    for offset in (None, 0.7):
        found = fit.effect_curve("a", [1], offset=offset).estimate
        assert_allclose(found, fit.predict(row, offset=offset or 0))


def test_group_effects_are_zero():
    fit, _ = grouped_fit("binomial")
    found = fit.effect_curve("a", [1], at={"b": 0, "c": 0, "size": 0})
    assert_allclose(found.estimate, expit(fit.draws.Intercept + fit.draws.a).mean())
    with pytest.raises(ValueError, match="average group"):
        fit.effect_curve("a", by="site")


def test_by_gives_levels_quartiles_or_given_values():
    fit, table = curved(), simulated_table("binomial")
    curves = fit.effect_curve("a", by="group")
    assert_frame_equal(curves.loc["top"], fit.effect_curve("a", at={"group": "top"}))
    assert table.a.min() < curves.loc["top"].index[0] < table.a.quantile(0.06)
    quartiles = fit.effect_curve("group", by="b").index.unique("b")
    assert_allclose(quartiles, table.b.quantile([0.25, 0.5, 0.75]), rtol=0.02)
    found = fit.contrast("group", by={"a": [0]})
    assert found.index.tolist() == ["group: mid vs low, at a = 0", "group: top vs low, at a = 0"]


def test_a_contrast_s_name_says_where_an_interaction_is_held():
    fit, commonest = curved(), simulated_table("binomial").group.mode().item()
    assert_frame_equal(fit.contrast(a=(0, 1)), fit.contrast(a=(0, 1), by={"group": [commonest]}))
    assert fit.contrast(a=(0, 1), group=("low", "top")).index[0] == "a: 1 vs 0; group: top vs low"
    assert fit.contrast(c=(0, 1), at={"group": "top"}).index[0] == "c: 1 vs 0"


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_effects_after_multiple_imputation_compare_the_observed_quartiles():
    table = simulated_table("gaussian")
    table["b"] = table.b.mask(np.arange(120) % 3 == 0)
    model = pms.Model.from_formula("y ~ a + b + I(b**2)", table, missing="multiple", imputations=2)
    fit = model.fit(draws=40, chains=2, tune=30, thin=1, seed=0, progress=False, n_jobs=1)
    low, high = fit.variables.typical("b").quartiles
    assert_allclose([low, high], table.b.quantile([0.25, 0.75]), rtol=0.02)
    change = fit.draws.iloc[:, 2:].to_numpy() @ [high - low, high**2 - low**2]
    expected = summarized(np.array([fit.draws.a, change]))
    assert_allclose(fit.effects()[ENDS], expected)
    small = pms.project(fit, [term.name for term in fit.design.terms], n_jobs=1)
    assert_allclose(small.effects()[ENDS], expected, atol=1e-3)


def test_any_column_can_be_named():
    table = simulated_table("gaussian").rename(columns={"a": "time", "b": "blood pressure"})
    fit = fit_of(".", "gaussian", table)
    found = fit.contrast({"time": (0, 2), "blood pressure": (400, 500)}).estimate.iloc[0]
    assert found == pytest.approx(2 * fit.params["time"] + 100 * fit.params["blood pressure"])
    with pytest.raises(ValueError, match=r"write contrast\(\{'time': \(0, 2\)\}\)"):
        fit.contrast(time=(0, 2))
    arrays = fake_fit(pms.Model(table[["time", "c"]].to_numpy(), table.y.to_numpy()), draws=20)
    assert_allclose(arrays.contrast(x1=(0, 1)).estimate, arrays.params["x1"])
    assert len(arrays.effect_curve("x0")) > 100


def test_codes_booleans_and_compared_labels():
    table = simulated_table("gaussian")
    table = table.assign(stage=np.resize([0, 0.5, 1], 120), on=table.c > 0, flag=table.b > 500)
    fit = fit_of(
        "C(stage) + a:stage + on + C(flag) + a:flag + I(group == 'top')", "gaussian", table
    )
    rows = {"stage": [0, 0.5], "on": [False, True], "flag": [False, True], "group": ["low", "top"]}
    means = drawn(fit, "mean", a=1, **rows)[0]
    assert_allclose(fit.contrast(rows, at={"a": 1})[ENDS].iloc[0], summarized(means[1] - means[0]))
    assert fit.effect_curve("on").index.tolist() == [0, 1]
    assert fit.effect_curve("group").index.tolist() == ["low", "mid", "top"]


@pytest.mark.parametrize(
    ("terms", "rows"),
    [
        ("poly(b, 3) + c", ["b: 570 vs 430", "c"]),
        ("poly(b, 1)", ["b: 570 vs 430"]),
        ("c + b + I(b**2) + group", ["c", "b: 570 vs 430", "group[T.mid]", "group[T.top]"]),
        ("b + log(b)", ["b: 570 vs 430"]),
        ("log(b) + a + I(a > 0) + I(a * c > 1)", ["log(b)", "a", "I(a > 0)", "I(a * c > 1)"]),
        (
            "bs(b, df=5) * on",
            ["b: 570 vs 430, at on = 0", "b: 570 vs 430, at on = 1", "on: 1 vs 0, at b = 500"],
        ),
    ],
)
def test_effects_has_a_contrast_where_a_column_cannot_move_alone(terms, rows):
    table = simulated_table("binomial").assign(on=np.resize([0, 1, 1], 120))
    table["b"] = 360 + 280 * (table.b.rank() - 0.5) / 120
    assert fit_of(terms, table=table).effects().index.tolist() == rows


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_those_rows_are_the_contrasts_whatever_the_step(family):
    fit = curved(family)
    contrasts = pd.concat([fit.contrast("a", by="group"), fit.contrast("b")])
    for per in ("unit", "sd"):
        found = fit.effects(per, exponentiate=True)
        assert_allclose(found.loc[contrasts.index, ENDS], contrasts[ENDS])
    low, high = fit.variables.typical("b").quartiles
    assert found.step[contrasts.index[-1]] == high - low
    assert not found.index.get_level_values(-1).isin(fit.design.column_names[:3]).any()


def test_results_without_rows_give_the_same_effects(tmp_path):
    fit = curved()
    small = pms.project(fit, [term.name for term in fit.design.terms], n_jobs=1)
    pms.save(small, tmp_path / "small.nc")
    others = [pms.load(tmp_path / "small.nc"), pickle.loads(pickle.dumps(small))]
    for result in [*others, pickle.loads(pickle.dumps(FitWithoutRows(fit)))]:
        assert_frame_equal(result.effects(), fit.effects(), atol=1e-5)
        assert_frame_equal(*(x.effect_curve("a", by="b") for x in (result, fit)), atol=1e-5)


def test_a_submodel_of_format_1_needs_its_values_given():
    small, fit = (pms.load(folder_of(1) / f"{name}.nc") for name in ("submodel", "fit"))
    links = drawn(
        small,
        "link",
        **dict.fromkeys(small.design.variables, 1) | {"a": [0, 1], "group": "top"},
    )
    step = small.contrast(a=(0, 1), scale="link", at={"group": "top"})
    assert_allclose(step[ENDS], summarized(links[:, 1] - links[:, 0]))
    with pytest.raises(ValueError, match=r"file doesn.t hold.*values=\[...\]"):
        small.effect_curve("a")
    at = {name: 1.0 for name in small.design.variables if name not in small.design.factors}
    assert len(small.effect_curve("a", [0, 1], at=at)) == 2
    assert len(fit.effect_curve("a")) > 100
    selection = pms.load(folder_of(1) / "terms" / "selection.nc")
    with pytest.warns(UserWarning, match="holds no quartiles"):
        largest = selection.submodel(len(selection.ranking))
        assert len(largest.effects()) == len(largest.column_sd)


def test_a_submodel_without_intervals_gives_none():
    small = pms.project(curved(), ["c"], n_jobs=1)
    small.has_intervals = False
    for call in (small.contrast, small.effect_curve):
        with pytest.warns(NoIntervalsWarning):
            assert call("c")[ENDS].isna().all().tolist() == [False, True, True]


def test_a_value_far_from_the_rows_warns():
    with pytest.warns(UserWarning, match="'b' = 5000 is far outside") as caught:
        curved().contrast(b=(500, 5000))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a variable"),
        ({"grup": ("low", "top")}, "Did you mean 'group'"),
        ({"a": (0, 1), "alhpa": 0.1}, "Did you mean 'alpha'"),
        ({"cr(a, df=3)": (0, 1)}, "Name the table's column: 'a'"),
        ({"a": 1}, "two values"),
        ({"a": (0, 1, 2)}, "two values"),
        ({"a": (0, "1")}, "finite numbers"),
        ({"a": (0, np.nan)}, "single values"),
        ({"group": ("low", "Top")}, "not among its levels"),
        ({"a": (0, 1), "at": {"b": [1, 2]}}, "single values"),
        ({"a": (0, 1), "by": "a"}, "second variable"),
        ({"a": (0, 1), "by": {"c": np.linspace(0, 1, 2001)}}, "limit is 2,000"),
        ({"a": (0, 1), "scale": "response"}, "scale must be"),
        ({"a": (0, 1), "time": 5}, "time is for survival"),
        ({"a": (0, 1), "offset": 1}, "has none"),
        ({"a": (0, 1), "against": 1}, "multinomial"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        curved().contrast(**options)


def test_a_scale_that_a_family_lacks_is_refused():
    with pytest.raises(ValueError, match="no ratios"):
        curved("gaussian").contrast("a", scale="ratio")
    with pytest.raises(ValueError, match="Pass time="):
        curved("survival").contrast("a", scale="mean")
