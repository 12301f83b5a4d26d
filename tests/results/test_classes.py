"""What a result with grades or classes predicts and reports."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import pmshrink as pms
from tests.fakes import CLASSES, GRADES, fake_fit, simulated_fit, simulated_table
from tests.plots.drawn import legend_texts, marked, row_names

both = pytest.mark.parametrize("family", ["ordinal", "multinomial"])
NEW = simulated_table("gaussian", 7, 1).drop(columns="y")
QUIET = {"seed": 1, "progress": False}


def by_hand(result):
    """Rows x draws x classes, from the result's public frames."""
    X = NEW.assign(Intercept=1, **{f"group[T.{g}]": NEW.group == g for g in ("mid", "top")})
    if result.family.name == "multinomial":
        own = [result.draws[label] for label in result.params]
        return softmax(np.dstack([X[x.columns].to_numpy(float) @ x.values.T for x in own]), axis=2)
    eta = X[result.draws.columns].to_numpy(float) @ result.draws.values.T
    return np.diff(expit(result.cutpoints.values - eta[..., None]), prepend=0, append=1)


@both
@pytest.mark.parametrize("terms", [None, ["b", "group"], []])
def test_predictions_are_frames_of_the_classes(family, terms):
    fit, _ = simulated_fit(family)
    result = fit if terms is None else pms.project(fit, terms)
    chances, classes = by_hand(result), GRADES if family == "ordinal" else sorted(CLASSES)
    found, last = result.predict(NEW), classes[-1]
    assert list(found) == classes and found.index.equals(NEW.index)
    assert_allclose(found, chances.mean(axis=1))
    assert_allclose(result.predict_draws(NEW)[last], chances[..., -1])
    ends = result.predict_interval(NEW, 0.2).xs(last, level="class")
    assert_allclose(ends, np.quantile(chances[..., -1], [0.1, 0.9], axis=1).T)
    assert_allclose(result.log_density(NEW, [last] * 7), np.log(found[last]))
    drawn = result.predict_draws(NEW, "outcome", seed=0)
    assert (drawn == last).to_numpy().mean() == pytest.approx(found[last].mean(), abs=0.03)
    assert result.predict(NEW[:0]).shape == (0, len(classes))
    assert "Outcome" in str(result.summary())
    assert pickle.loads(pickle.dumps(result)).predict(NEW).equals(found)


def test_only_grades_have_an_interval_for_the_outcome():
    ends = simulated_fit("ordinal")[0].predict_interval(NEW, 0.5, "outcome", seed=0)
    assert (ends.lower.map(GRADES.index) <= ends.upper.map(GRADES.index)).all()
    with pytest.raises(ValueError, match="Classes have no order"):
        simulated_fit("multinomial")[0].predict_interval(NEW, kind="outcome")


def test_odds_ratios_compare_each_class_with_one():
    fit, _ = simulated_fit("multinomial")
    assert_allclose(fit.params.sum(axis=1), 0, atol=1e-12)
    assert_allclose(fit.bse["lung"], fit.draws["lung"].std())
    assert_allclose(fit.conf_int().loc["lung"], fit.draws["lung"].quantile([0.025, 0.975]).T)
    assert list(fit.effects().index.unique("class")) == ["lung", "skin"]
    gap = fit.draws["bone", "a"] - fit.draws["skin", "a"]
    found = fit.effects(exponentiate=True, against="skin").loc["bone", "a"]
    assert_allclose(found[:3], np.exp([gap.mean(), *gap.quantile([0.025, 0.975])]))
    with pytest.raises(ValueError, match="against='liver' is not a class"):
        fit.effects(against="liver")
    with pytest.raises(ValueError, match="against is for multinomial"):
        simulated_fit("ordinal")[0].effects(against="mild")
    assert not hasattr(fit, "cutpoints")


@both
def test_the_equation_gives_the_probabilities(family):
    small = pms.project(simulated_fit(family)[0], ["a", "b"])
    lines, row = small.equation().splitlines(), NEW.iloc[0].to_dict()
    scores = [eval(line.rpartition(" = ")[2], row) for line in lines if line.startswith("score")]
    chances = softmax(scores)
    if family == "ordinal":
        cutpoints = np.array(re.findall(r"exp\(-\(([-\d.]+) - ", small.equation()), float)
        chances = np.diff(expit(cutpoints - scores[0]), prepend=0, append=1)
    assert_allclose(chances, small.predict(NEW).iloc[0], atol=0.01)


@both
def test_a_gap_widens_the_intervals(family):
    fit, _ = simulated_fit(family, missing="impute")
    for result in (fit, pms.project(fit, ["a", "b"])):
        known, gappy = (result.predict_interval(NEW.assign(a=a)) for a in (0.0, np.nan))
        assert (gappy.upper - gappy.lower).mean() > 1.5 * (known.upper - known.lower).mean()
        drawn = result.predict_draws(NEW.assign(a=np.nan))
        assert_allclose(drawn.T.groupby("draw").sum(), 1)


@both
def test_arviz_gets_the_labels(family):
    posterior = simulated_fit(family)[0].to_idata(posterior_predictive=True)["posterior"]
    if family == "ordinal":
        assert posterior["cutpoint"][0] == "none|mild" and "Intercept" not in posterior
    else:
        assert posterior["coefficients"].sel({"class": "lung", "coefficient": "a"}).ndim == 2


@both
def test_each_class_is_calibrated_as_a_binary_outcome(family):
    import statsmodels.api as sm

    (fit, _), new = simulated_fit(family), simulated_table(family, 300, 2)
    found, chances = pms.evaluate(fit, new, baseline=pms.project(fit, "a")), fit.predict(new)
    for label, own in chances.items():
        logit = sm.add_constant(np.log(own / (1 - own)))
        slope = sm.Logit(new.y == label, logit).fit(disp=0).params.iloc[1]
        assert found.table.estimate[f"calibration_slope[{label}]"] == pytest.approx(slope)
        bins = found.calibration().loc[label]
        assert bins.observed @ bins["count"] == pytest.approx((new.y == label).sum())
        assert_allclose(found.pointwise[f"probability[{label}]"], own)
    assert list(found.pointwise.y) == list(new.y)
    assert list(found.pointwise.prediction) == list(chances.idxmax(axis=1))
    texts = legend_texts(pms.plot_calibration(found, cumulative=False))
    assert texts[0].startswith(f"{chances.columns[0]}: slope")


def test_grades_are_calibrated_by_cumulative_probabilities():
    import statsmodels.api as sm

    (fit, table), new = simulated_fit("ordinal"), simulated_table("ordinal", 300, 2)
    classes = fake_fit(pms.Model.from_formula("y ~ a", table, family="multinomial"))
    found = pms.evaluate(fit, new, baseline=classes)
    ax = pms.plot_calibration(found)
    texts = iter(legend_texts(ax))
    for model, suffix in (fit, ""), (classes, ", baseline"):
        binned = found.calibration(cumulative=True, baseline=bool(suffix))
        assert list(binned.index.unique("class")) == GRADES[1:]
        for grade in GRADES[1:]:
            risk, bins = model.predict(new).loc[:, grade:].sum(axis=1), binned.loc[grade]
            logit = sm.add_constant(np.log(risk / (1 - risk)))
            slope = sm.Logit(new.y >= grade, logit).fit(disp=0).params.iloc[1]
            assert next(texts).startswith(f"≥ {grade}{suffix}: slope {slope:.2f}")
            assert bins.observed @ bins["count"] == pytest.approx((new.y >= grade).sum())
            assert bins.predicted @ bins["count"] == pytest.approx(risk.sum())
    curve = found.calibration_curve(classes="severe", cumulative=True, baseline=True)
    assert_allclose(ax.lines[-2].get_xydata(), curve[["predicted", "observed"]])
    with pytest.raises(ValueError, match="Every row is 'none' or above"):
        pms.plot_calibration(found, classes=["none", "mild"], cumulative=True)
    with pytest.raises(ValueError, match="cumulative is for grades, and this model is multinomial"):
        pms.evaluate(classes, new).calibration(cumulative=True)


def test_the_calibration_of_very_many_grades_spans_them():
    X, y = np.random.default_rng(0).normal(size=(280, 2)), np.arange(280) % 14
    fit = fake_fit(pms.Model(X, y, family="ordinal"), draws=20)
    ax = pms.plot_calibration(fit, data=X + 0.1, y=y, smooth=False)
    grades = [int(text[2:].split(":")[0]) for text in legend_texts(ax)[:-1]]
    assert len(grades) == 7 and grades[0] <= 2 and grades[-1] >= 12
    assert ax.get_legend().get_title().get_text() == "7 of 13 cutpoints"


def test_grades_can_be_compared_with_classes():
    table, new = simulated_table("ordinal"), simulated_table("ordinal", 200, 1)
    grades, classes = (
        fake_fit(pms.Model.from_formula("y ~ .", table, family=name))
        for name in ("ordinal", "multinomial")
    )
    found = pms.evaluate(grades, new, baseline=classes).table
    assert found.baseline["elpd"] == pytest.approx(classes.log_density(new).sum())
    other = fake_fit(
        pms.Model.from_formula("y ~ .", table.astype({"y": str}), family="multinomial")
    )
    with pytest.raises(ValueError, match="The baseline's levels are"):
        pms.evaluate(grades, new, baseline=other)


@both
@pytest.mark.filterwarnings("ignore:.*unreliable")
def test_the_plots_take_them(family):
    fit, _ = simulated_fit(family)
    selection = pms.select(fit, validate="loo", **QUIET)
    for plot in (pms.plot_path, pms.plot_performance, pms.plot_stability, pms.plot_coefficients):
        assert plot(selection).has_data()
    assert pms.plot_shrinkage(fit).has_data()
    assert not pms.plot_coefficients(selection.submodel(0)).has_data()
    if family == "multinomial":
        ax = pms.plot_coefficients(fit, per="unit", terms="a", against="skin")
        assert legend_texts(ax) == ["bone against skin", "lung against skin"]
        assert row_names(ax) == ["a"]
        assert marked(ax, "s")[0, 0] == fit.effects(against="skin").estimate["lung", "a"]


def test_rows_may_have_any_labels():
    new = NEW.set_axis(pd.MultiIndex.from_arrays([[1, 1, 1, 2, 2, 2, 2], list("aabbccc")]))
    assert len(simulated_fit("ordinal")[0].predict_interval(new)) == 7 * 4


def test_against_leaves_other_families_in_a_plot_alone():
    fits = {family: simulated_fit(family)[0] for family in ("ordinal", "multinomial")}
    ax = pms.plot_coefficients(fits, against="skin", classes="lung")
    assert legend_texts(ax) == ["ordinal", "multinomial: lung against skin"]
    for option in ("against", "classes"):
        with pytest.raises(ValueError, match=f"{option} is for multinomial models"):
            pms.plot_coefficients(fits["ordinal"], **{option: GRADES[0]})


def test_plots_of_many_classes_show_the_commonest_or_those_named():
    y = np.append(np.arange(120) % 30, np.arange(70) % 7 + 20)
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    fit = fake_fit(pms.Model(X, y, family="multinomial"), draws=20)
    ax = pms.plot_coefficients(fit)
    assert legend_texts(ax) == [f"{label} against 0" for label in range(20, 27)]
    assert ax.get_legend().get_title().get_text() == "Commonest 7 of 29"
    found = pms.evaluate(fit, X + 0.1, y=y)
    for classes, expected in [(None, range(20, 27)), ([9, 3], [9, 3])]:
        texts = legend_texts(pms.plot_calibration(found, classes=classes))[:-1]
        assert [int(text.split(":")[0]) for text in texts] == list(expected)
    with pytest.raises(ValueError, match="classes=30 is not a class"):
        pms.plot_calibration(found, classes=30)


@pytest.mark.parametrize(
    ("family", "counts"),
    [
        ("binomial", [45, 45]),
        ("binomial", [45, 46]),
        ("multinomial", [30, 30, 30]),
        ("multinomial", [30, 31, 29]),
        ("ordinal", [30, 30, 30]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*unreliable")
def test_without_terms_the_loo_accuracy_is_the_commonest_class_s_share(family, counts):
    y = np.arange(len(counts)).repeat(counts)
    X = 2 * y[:, None] + np.random.default_rng(0).normal(size=(len(y), 2))
    fit = fake_fit(pms.Model(X, y, family=family))
    selection = pms.select(fit, validate="loo", **QUIET)
    assert selection.table.accuracy[0] == pytest.approx(max(counts) / len(y))
    assert selection.table.accuracy[1] > max(counts) / len(y) + 0.1


@pytest.mark.filterwarnings("ignore:.*unreliable")
def test_a_baseline_without_terms_keeps_its_accuracy_under_loo():
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    X = y[:, None] + rng.normal(size=(90, 2))
    eta = np.log(rng.dirichlet([30] * 3, 500))[:, None].repeat(90, axis=1)
    reference = pms.Reference(X, y, eta=eta, family="multinomial")
    null = pms.select(reference, validate=None, max_size=1, **QUIET).submodel(0)
    found = pms.evaluate(null, baseline=null, **QUIET).table.loc["accuracy"]
    assert_allclose(found[["estimate", "baseline"]], 1 / 3)
