import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.data.indicators import indicators_implied_by
from pmshrink.data.scaling import Scaling
from pmshrink.estimators.without_rows import FitWithoutRows
from tests.fakes import fake_fit
from tests.plots.drawn import marked, row_names
from tests.storage.make_fixtures import folder_of

FORMULA = "y ~ share + smoker + male + sex + copies + g + I(share > 0.5) + male:g + share:g"
MEASURED = {"share": "share", "copies": "copies", "share:g[T.b]": "share", "share:g[T.c]": "share"}


def patients(rows=90):
    rng = np.random.default_rng(0)
    columns = {
        "share": np.r_[0, 1, rng.random(rows - 2)],
        "smoker": rng.random(rows) < 0.2,
        "male": 1.0 * rng.integers(0, 2, rows),
        "sex": rng.integers(1, 3, rows),
        "copies": rng.integers(0, 3, rows) / 2,
        "g": rng.choice(list("abc"), rows),
    }
    return pd.DataFrame(columns).assign(y=rng.integers(0, 2, rows), w=rng.uniform(1, 9, rows))


def assert_steps(result, measured):
    """`measured` says whose SD a coefficient is drawn per. The others are per level."""
    ax, per_unit = pms.plot_coefficients(result), result.effects().estimate
    names = row_names(ax)
    assert sorted(names) == sorted(per_unit.index)
    columns = [name.split(", at ")[0] for name in names]
    steps = [result.column_sd[measured[name]] if name in measured else 1 for name in columns]
    assert_allclose(marked(ax, "o")[:, 0], per_unit[names] * steps)


@pytest.mark.parametrize("awkward", [False, True])
def test_levels_are_drawn_whole_by_every_kind_of_result(awkward, tmp_path):
    table, options = patients(), {}
    if awkward:
        table.loc[5:9, ["male", "g"]] = np.nan
        options = {"missing": "impute", "weights": "w", "weight_type": "sampling"}
    fit = fake_fit(pms.Model.from_formula(FORMULA, table, **options), draws=30)
    submodel = pms.project(fit, [term.name for term in fit.design.terms], n_jobs=1)
    pickled = pickle.loads(pickle.dumps(submodel))
    pms.save(submodel, tmp_path / "small.nc")
    results = [fit, submodel, pickled, pms.load(tmp_path / "small.nc")]
    for result in results if awkward else [*results, FitWithoutRows(fit)]:
        assert_steps(result, MEASURED)


def test_the_label_says_what_is_drawn_and_per_sd_keeps_its_meaning():
    fit = fake_fit(pms.Model.from_formula(FORMULA, patients()), draws=30)
    for options, label, step in [
        ({"terms": "smoker"}, "per level", 1),
        ({"terms": "smoker", "per": "sd"}, "per SD", patients().smoker.std(ddof=0)),
        ({"terms": "copies"}, "per SD", patients().copies.std(ddof=0)),
    ]:
        ax = pms.plot_coefficients(fit, exponentiate=True, **options)
        assert ax.get_xlabel() == f"Odds ratio {label} (95% interval)"
        assert_allclose(marked(ax, "o")[:, 0], np.exp(step * fit.params[options["terms"]]))


@pytest.mark.parametrize("study", ["advi_trials", "fractional_weights"])
def test_a_submodel_of_format_1_knows_its_levels(study):
    selection = pms.load(folder_of(1) / study / "selection.nc")
    assert_steps(selection.submodel(2), {"x": "x", "z": "z"})


@given(st.integers(0, 1000), st.integers(2, 20_000), st.floats(0, 1))
def test_the_sd_alone_tells_an_indicator_from_a_measurement(seed, rows, share):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.r_[0, 1, rng.random(rows - 2) < share], rng.random(rows)])
    sd = Scaling.of(X, 1.0 * rng.integers(1, 4, rows)).sd
    assert indicators_implied_by(TWO_NUMBERS, sd).tolist() == [True, False]


TWO_NUMBERS = pms.Model.from_formula("y ~ male + share", patients()).dataset.design
