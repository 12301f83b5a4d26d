import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score

import pmshrink as pms
from pmshrink.families import FAMILIES
from pmshrink.handover.points.bands import best_cuts
from tests.fakes import grouped_fit, simulated_fit
from tests.handover.cases import case_named, made_up, wide_table

FIT, TABLE = simulated_fit("binomial", missing="impute")
SMALL = pms.project(FIT, ["a", "b", "group"])


def holds(band, value):
    """As a reader would take the band's words."""
    if pd.isna(value) or band == "(missing)":
        return pd.isna(value) and band == "(missing)"
    if isinstance(value, str):
        return band == value
    if found := re.fullmatch(r"(?:(\S+) to )?below (\S+)", band):
        return float(found[1] or "-inf") <= value < float(found[2])
    low, _, high = band.replace(" or more", " to inf").partition(" to ")
    return band == "any" or float(low) <= value <= float(high or low)


def by_hand(score, row):
    total = 0
    for names, lines in score.table.groupby("variable"):
        values = [row[name] for name in names.split(", ")]
        (points,) = lines.points[[all(map(holds, b.split(", "), values)) for b in lines.band]]
        total += points
    return total


def test_the_printed_tables_give_the_totals_and_the_risks():
    table = wide_table("binomial")
    small = made_up("y ~ cr(a, df=3) * group + log(dose) + hour + grade", table, missing="impute")
    score = small.points(table)
    new = pd.concat([table[:20], table[:2].assign(a=np.nan, hour=[np.nan, 99], dose=[1, 1e9])])
    totals = [by_hand(score, row) for row in new.to_dict("records")]
    assert score.total(new).tolist() == totals
    assert_allclose(score.predict(new), score.risks.probability[totals])
    assert (score.table.groupby("variable").points.min() == 0).all()
    assert_allclose(np.diff(logit(score.risks.probability)), score.point)


def test_whole_multiples_of_an_effect_lose_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(200, 3)), columns=["x", "z", "w"])
    eta = -1 + 0.4 * X.to_numpy() @ [1, -2, 3]
    y = rng.binomial(1, expit(eta))
    small = pms.project(pms.Reference(X, y, np.tile(eta, (3, 1)), family="binomial"), list(X))
    score = small.points(max_points=6)
    assert score.table.points.tolist() == [0, 1, 2, 0, 0, 3]
    assert_allclose(score.predict(X), expit(eta), atol=1e-6)


def test_the_accuracy_is_scikit_learns():
    score, equation = SMALL.points(), SMALL.exported().predict(TABLE)
    assert "120 training rows" in score.measured_on and "too hopeful" in str(score)
    found, risks = score.accuracy, score.predict(TABLE)
    for column, chances in ("equation", equation), ("points", risks):
        assert found[column].auc == pytest.approx(roc_auc_score(TABLE.y, chances))
        assert found[column].brier == pytest.approx(brier_score_loss(TABLE.y, chances))
    gaps = (risks - equation).abs()
    assert_allclose(found.points[:2], [gaps.mean(), gaps.max()])
    errors = (TABLE.y - risks) ** 2 - (TABLE.y - equation) ** 2
    assert_allclose(found.loc["brier", ["change", "se"]], [errors.mean(), errors.sem()], rtol=0.01)
    assert_frame_equal(score.accuracy_on(TABLE), found)
    assert len(score.accuracy_on(TABLE.drop(columns="y"))) == 2


def test_more_bands_and_points_cost_less():
    costs = [
        SMALL.points(max_points=points, max_bands=bands).accuracy.points["mean difference"]
        for points, bands in [(4, 2), (20, 6), (200, 30)]
    ]
    assert costs[0] > 1.5 * costs[1] > 3 * costs[2]


def test_weights_count_as_copies():
    table = wide_table("binomial").assign(w=np.resize([1, 3, 0, 2], 120))
    small = made_up("y ~ a + dose + group", table, weights="w", weight_type="frequency")
    weighted = small.points(table)
    copied = small.points(table.loc[table.index.repeat(table.w)].drop(columns="w"))
    assert_frame_equal(weighted.table, copied.table)
    assert_frame_equal(weighted.accuracy, copied.accuracy)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "multinomial"])
def test_a_fine_score_is_near_the_equation_in_every_family(family):
    case, table = case_named(family), wide_table(family)
    score = case.submodel.points(table, max_points=500, max_bands=40, **case.options)
    expected = case._replace(rows=table).expected
    found = score.predict(table).to_numpy().reshape(expected.shape)
    assert np.abs(found - expected).mean() < 0.1 * expected.std(axis=0).mean()
    assert_allclose(score.accuracy.points["largest difference"], np.abs(found - expected).max())
    assert len(score.accuracy) > 2 and "<table" in score._repr_html_()


def test_a_loaded_submodel_says_that_its_rows_are_simulated(tmp_path):
    pms.save(SMALL, tmp_path / "small.nc")
    loaded = pms.load(tmp_path / "small.nc")
    score = loaded.points()
    assert "simulated" in score.measured_on and "auc" not in score.accuracy.index
    assert score.accuracy_on(TABLE).points["mean difference"] < 0.05
    assert_frame_equal(loaded.points(TABLE).table, SMALL.points().table)


def test_it_holds_no_rows_and_no_groups():
    fit, table = grouped_fit("binomial")
    score = pms.project(fit, ["a"]).points(labels={"a": "Age"})
    stored = pickle.dumps(score)
    assert b"s003" not in stored and table.a[0].tobytes() not in stored
    assert "for a new 'site'" in " ".join(str(pickle.loads(stored)).split())


def test_known_groups_get_points_of_their_own():
    fit, table = grouped_fit("binomial")
    small = pms.project(fit, ["a"])
    score = small.points(known_groups=True, max_points=200, max_bands=30)
    assert score.total(table).tolist() == [by_hand(score, row) for _, row in table.iterrows()]
    assert (score.predict(table) - small.predict(table)).abs().mean() < 0.02
    assert (small.points().predict(table) - small.predict(table)).abs().mean() > 0.05
    with pytest.raises(ValueError, match="'site' names no known group in row 0"):
        score.total(table[:1].assign(site="x"))
    with pytest.raises(ValueError, match=r"Pass some: points\(data, known_groups=True\)"):
        pickle.loads(pickle.dumps(small)).points(known_groups=True)


@pytest.mark.parametrize("cuts", [[0.7], np.float32([0.7])])
def test_a_value_at_a_cut_is_above_it_in_any_precision(cuts):
    score = SMALL.points(cuts={"a": cuts}, max_points=50)
    assert score.table.band[:2].tolist() == ["below 0.7", "0.7 or more"]
    below, above = score.total(TABLE[:1].loc[["row0"] * 2].assign(a=[0.6999, 0.7]))
    assert below != above
    for value in np.float32(0.7), float(np.float32(0.7)), np.nextafter(0.7, 0):
        assert score.total(TABLE[:1].assign(a=value)).item() == above


def test_no_risk_is_printed_as_certain():
    X = pd.DataFrame({"x": np.linspace(-1, 1, 50)})
    eta = np.tile(25 * X.x, (3, 1))
    score = pms.project(pms.Reference(X, X.x > 0, eta, family="binomial"), ["x"]).points()
    lines = score.summary().as_text().partition("probability")[2].partition("=")[0].splitlines()[2:]
    assert len(lines) == len(score.risks) and lines[-1].endswith("above 0.9999")
    assert all(0 < float(line.split()[-1]) < 1 for line in lines)


def test_own_cuts_and_labels():
    score = SMALL.points(cuts={"b": [450, 550]}, labels={"b": "<b>", ("group", "top"): "highest"})
    bands = score.table.groupby("variable").band.agg(list)
    assert bands["<b>"] == ["below 450", "450 to below 550", "550 or more", "(missing)"]
    assert "highest" in bands["group"] and "<b>" not in score._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: case_named("multinomial").submodel.points(), "a score for each class"),
        (lambda: case_named("no terms").submodel.points(), "takes 1 to 100 variables"),
        (lambda: case_named("splines 4, impute").submodel.points(), "act together.*limit is 100"),
        (lambda: case_named("survival").submodel.points(time=0), "time must be above 0"),
        (lambda: SMALL.points(time=1), "time is for survival models"),
        (lambda: SMALL.points(max_points=10**9), "max_points must be at most"),
        (lambda: SMALL.points(max_bands=1), "max_bands must be at least 2"),
        (lambda: SMALL.points(cuts={"B": [1]}), "Did you mean 'b'"),
        (lambda: SMALL.points(cuts={"b": [500, 400]}), "must be finite and rise"),
        (lambda: SMALL.points(cuts={"b": [1]}), "No row has 'b' in the band 'below 1'"),
        (lambda: SMALL.points(cuts={"group": [1]}), "which is a factor"),
        (lambda: SMALL.points(TABLE[:0]), "no row"),
        (lambda: SMALL.points().total(TABLE.assign(group="x")), "has points only for"),
        (lambda: SMALL.points().total(TABLE.drop(columns="a")), "'a'"),
        (
            lambda: case_named("unseen").submodel.points().total(wide_table().assign(a=np.nan)),
            "'a' is missing",
        ),
    ],
)
def test_what_has_no_score_is_named(call, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        call()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    origin=st.sampled_from([0, -3, 2000, 1e9]),
    unit=st.sampled_from([1e-6, 1, 37, 1e7]),
    skew=st.floats(0.01, 3),
    zeros=st.sampled_from([0, 100, 198]),
    most=st.integers(2, 12),
)
def test_every_band_holds_rows(origin, unit, skew, zeros, most):
    values = np.exp(skew * np.random.default_rng(0).normal(size=200))
    values = unit * (origin + np.where(np.arange(200) < zeros, 0, values))
    cuts = best_cuts(values, values, np.ones(200), most)
    counts = np.bincount(np.searchsorted(cuts, values, "right"), minlength=len(cuts) + 1)
    assert 2 <= len(counts) <= most and counts.all()
