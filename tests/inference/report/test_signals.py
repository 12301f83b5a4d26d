from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pmshrink as pms
from pmshrink.results.draws import ParameterDraws
from tests.censored import QUIET
from tests.fakes import fake_fit

ROWS, DRAWS = 50, 203  # not a whole number of bytes


def table_of(columns=60):
    """Modules of three, `m0a` to `m0c` and so on. The third runs the other way, in large units."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, columns // 3)).repeat(3, 1) + 0.2 * rng.normal(size=(ROWS, columns))
    names = [f"m{module}{member}" for module in range(columns // 3) for member in "abc"]
    table = pd.DataFrame(X * np.resize([1, 1, -100], columns), columns=names)
    return table.assign(site=np.resize(list("xyz"), ROWS), y=np.arange(ROWS) % 2)


def fit_with(effects, table=None, **options):
    """Draws with these effects per SD, by column. Others are far too small to be active."""
    fit = fake_fit(
        pms.Model(table_of() if table is None else table, "y", **options), draws=DRAWS, chains=1
    )
    per_sd = pd.DataFrame(effects, range(DRAWS)).reindex(
        columns=fit.column_sd.index, fill_value=0.01
    )
    draws = ParameterDraws((per_sd / fit.column_sd).to_numpy()[..., None], fit.parameters.named)
    return pms.Fit(
        fit.model, fit.posterior, method="gibbs", settings=fit.settings, options={}, saved=draws
    )


def during(start, stop, size=1.0):
    return size * np.isin(np.arange(DRAWS), range(start, stop))


EFFECTS = {
    "m0a": during(0, 120),
    "m0c": during(110, 200, -2),
    "m0b": during(200, 202),
    "m1b": during(0, DRAWS, -0.5),
    # Together always active, but unrelated.
    "m2a": during(0, 100),
    "m3a": during(100, DRAWS),
    # A logistic model of 50 even rows resolves 2 / sqrt(50) = 0.283.
    "m4a": during(0, DRAWS, 0.28),
    "m5a": during(4, DRAWS, 0.29),
}


def test_sets_of_correlated_terms_that_take_turns():
    expected = pd.DataFrame(
        {
            "signal": [1, 2, 3, 3],
            "term": ["m1b", "m5a", "m0a", "m0c"],
            "probability": np.array([203, 199, 200, 200]) / DRAWS,
            "share": np.array([203, 199, 120, 90]) / DRAWS,
            "effect": [-0.5, 0.29, 1, -2],
        }
    )
    fit = fit_with(EFFECTS)
    pd.testing.assert_frame_equal(fit.signals(), expected)
    assert list(fit.signals(0.99).term) == ["m1b", "m0a", "m0c", "m0b"]
    assert list(fit_with(EFFECTS, unpenalized="m1b").signals().term) == ["m5a", "m0a", "m0c"]
    assert fit_with({}).signals().empty


@pytest.mark.parametrize(("blur", "members"), [(0, 40), (0.2, 39), (0.6, 0)])
def test_a_set_that_is_thinly_spread_must_be_tight(blur, members):
    table = table_of()
    many = table.columns[:40]
    table[many] = table[["m0a"]].values + blur * np.random.default_rng(1).normal(size=(ROWS, 40))
    turns = {name: during(5 * at, 5 * at + 5) for at, name in enumerate(many)}
    assert len(fit_with(turns, table).signals()) == members


def test_a_factor_is_active_by_the_spread_of_its_levels():
    assert list(fit_with({"site[T.y]": during(0, DRAWS, 0.41)}).signals().term) == ["site"]
    assert fit_with({"site[T.y]": during(0, DRAWS, 0.39)}).signals().empty


@given(st.integers(0, 1000), st.floats(0.3, 0.99))
def test_every_set_is_pure_sure_enough_and_as_small_as_it_can_be(seed, level):
    rng, table = np.random.default_rng(seed), table_of(12)
    active = pd.DataFrame(rng.random((DRAWS, 12)) < rng.random(12), columns=table.columns[:12])
    found = fit_with(1.0 * active, table).signals(level)
    assert found.term.is_unique and set(active.columns[active.mean() >= level]) <= set(found.term)
    for _, members in found.groupby("signal"):
        own = active[members.term]
        assert members.probability.values == pytest.approx(own.any(axis=1).mean())
        assert own.any(axis=1).mean() >= level and (table[members.term].corr().abs() >= 0.5).all(
            axis=None
        )
        assert all(own.drop(columns=term).any(axis=1).mean() < level for term in own)


def test_a_wide_fit_s_summary_lists_them():
    text = " ".join(str(fit_with(EFFECTS).summary()).split())
    assert "3 signals." in text and "Signal 3: m0a (0.59), m0c (0.44)." in text
    assert "No signals" in str(fit_with({}).summary())
    assert "ignal" not in str(fit_with(EFFECTS, table_of(18)).summary())


def test_the_plot_has_a_bar_for_each_member():
    ax = pms.plot_signals(fit := fit_with(EFFECTS))
    bars = sorted((bar for group in ax.containers for bar in group), key=lambda bar: bar.get_y())
    assert [bar.get_width() for bar in bars] == pytest.approx(fit.signals().share)
    assert [text.get_text() for text in ax.texts] == [
        "Signal 1: 100%",
        "Signal 2: 98%",
        "Signal 3: 99%",
    ]
    assert "1 more" in pms.plot_signals(fit, max_rows=3).texts[-1].get_text()
    assert "No set" in pms.plot_signals(fit_with({})).texts[0].get_text()


def test_a_fit_that_can_t_tell_is_refused():
    with pytest.raises(ValueError, match="Ridge gives every term some effect"):
        fit_with({}, prior=pms.Ridge()).signals()
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        fit_with({}).signals(95)
    fit = fit_with({})
    fit.posterior = replace(fit.posterior, approximate=True)
    with pytest.raises(ValueError, match="ADVI stays with one"):
        fit.signals()


@pytest.mark.sampling
def test_a_real_fit_finds_its_modules_and_keeps_them_in_a_file(tmp_path):
    table = table_of(150)
    noise = np.random.default_rng(1).normal(size=ROWS)
    fit = pms.Model(table.assign(y=2 * table.m3a - 2 * table.m7b + noise), "y").fit(**QUIET)
    assert sorted(fit.signals().groupby("signal").term.first().str[:2]) == ["m3", "m7"]
    pms.save(fit, tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pms.load(tmp_path / "fit.nc").signals(), fit.signals())
    assert pms.Model(table.assign(y=noise), "y").fit(**QUIET).signals().empty
