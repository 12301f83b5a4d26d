"""The search for new rows, against its objective written out in full."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.covariance import ledoit_wolf_shrinkage

import pmshrink as pms
from pmshrink.families import FAMILIES
from pmshrink.selection.references.draws import StoredDraws
from pmshrink.selection.shrinkage import ledoit_wolf
from pmshrink.selection.space import TermSpace
from pmshrink.validation.psis import smoothed_weights
from tests.censored import QUIET
from tests.fakes import fake_fit, outcome_of, simulated_table

pytestmark = pytest.mark.filterwarnings("ignore:.*unreliable")
ONCE = {"validate": None, **QUIET}


def wide_table(family, seed=0, rows=24, genes=24):
    table, rng = simulated_table(family, rows, seed), np.random.default_rng(seed)
    noise = rng.normal(size=(rows, genes)) + table[["a"]].values * (np.arange(genes) % 3)
    return table.join(pd.DataFrame(noise, table.index).add_prefix("g"))


def wide_fit(family, table, terms=".", draws=1, **options):
    model = pms.Model.from_formula(
        f"{outcome_of(family)} ~ {terms}", table, family=family, **options
    )
    return fake_fit(model, draws=draws, chains=1, tau=0.25)


def objective(fit, alpha):
    """From a set of terms to the least squared error plus penalty, summed over the draws."""
    X, beta = fit.model.dataset.X, np.hstack(fit.parameters.slopes)
    owner = np.repeat(np.arange(len(fit.design.terms)), np.diff(fit.design.starts))
    free = np.isin(owner, fit.design.find(fit.model.unpenalized, ""))
    covariance = np.cov(X.T, bias=True)
    metric = covariance + alpha * covariance * (owner[:, None] == owner) * ~free

    def least(terms):
        used = np.isin(owner, terms) | free
        gaps = beta.copy()
        gaps[used] -= np.linalg.solve(metric[np.ix_(used, used)], metric[used] @ beta)
        return np.sum(gaps * (metric @ gaps)) / 2

    return least


@pytest.mark.parametrize("family", FAMILIES)
def test_each_step_adds_the_term_that_lowers_the_objective_most(family):
    fit = wide_fit(family, wide_table(family), unpenalized="c")
    least = objective(fit, TermSpace(fit.model.dataset, []).penalty_strength)
    found, path = fit.design.find(pms.select(fit, max_size=3, **ONCE).ranking, ""), []
    for _ in range(3):
        others = [
            t for t, term in enumerate(fit.design.terms) if t not in path and term.name != "c"
        ]
        path.append(min(others, key=lambda term: least([*path, term])))
    assert found == path


@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_with_a_cluster_for_each_draw_it_lowers_their_total(family):
    fit = wide_fit(family, wide_table(family, 1, rows=40, genes=50), draws=4)
    least = objective(fit, TermSpace(fit.model.dataset, []).penalty_strength)
    found = fit.design.find(pms.select(fit, max_size=10, clusters=None, **ONCE).ranking, "")
    for step, term in enumerate(found):
        others = set(range(len(fit.design.terms))) - set(found[:step])
        assert term == min(others, key=lambda other: least([*found[:step], other]))


@pytest.mark.parametrize(("room", "expected"), [(3, {"g0", "g3", "g0:g3"}), (2, {"g6"})])
def test_an_interaction_brings_its_parents_if_there_is_room(room, expected):
    table = wide_table("gaussian")
    fit = wide_fit("gaussian", table, ". + g0:g3")
    slopes, names = fit.parameters.slopes, fit.design.column_names
    slopes[:], slopes[:, names.index("g0:g3")], slopes[:, names.index("g6")] = 0, 5, 1
    ranking = pms.select(fit, max_size=room, **ONCE).ranking
    assert expected <= set(ranking) and (ranking[-1] == "g0:g3") == (room == 3)


@settings(max_examples=6)
@given(st.integers(0, 100))
def test_the_ranking_ignores_units_origins_and_reference_levels(seed):
    table = wide_table("gaussian", seed)
    other = table.assign(
        b=table.b / 1e4 + 30, y=table.y * 1e-6, group=table.group.replace("low", "z")
    )
    fits = [wide_fit("gaussian", each, ". + b:group + I(b**2)") for each in (table, other)]
    # The same draw, in the second table's coding.
    first, second = (np.c_[np.ones(24), fit.model.dataset.X] for fit in fits)
    genes, both = np.arange(6, 30), fits[0].parameters.coefficients()[0]
    rest = np.setdiff1d(np.arange(len(both)), genes)
    both[rest] = np.linalg.lstsq(second[:, rest], first[:, rest] @ both[rest], rcond=1e-30)[0]
    fits[1].parameters.slopes[0], fits[1].parameters.intercept[0] = both[1:] * 1e-6, both[0] * 1e-6
    assert (
        pms.select(fits[0], max_size=12, **ONCE).ranking
        == pms.select(fits[1], max_size=12, **ONCE).ranking
    )


@pytest.mark.parametrize("unit", [1e-12, 1e-8, 1e12])
def test_the_ranking_ignores_an_extreme_unit_of_the_outcome(unit):
    table = wide_table("gaussian", 1, rows=30, genes=60)
    fit, scaled = (wide_fit("gaussian", table.assign(y=table.y * each)) for each in (1, unit))
    scaled.parameters.slopes[:] = fit.parameters.slopes * unit
    scaled.parameters.intercept[:] = fit.parameters.intercept * unit
    expected, found = (pms.select(each, max_size=10, **ONCE).ranking for each in (fit, scaled))
    assert found == expected


def test_it_ends_at_the_rank_and_takes_no_copy_of_a_column():
    table = wide_table("binomial").assign(twin=lambda table: 2 * table.a, flat=1.0)
    selection = pms.select(wide_fit("binomial", table, draws=20), max_size=40, ridge=0, **ONCE)
    largest = selection.submodel(len(selection.ranking))
    assert not {"a", "twin"} <= set(largest.terms) and "flat" not in largest.terms
    assert np.count_nonzero(largest.params) == 24 and largest.kl < 1e-10


def test_submodels_of_counts_stay_exact_projections():
    fit = wide_fit("poisson", wide_table("poisson"), draws=20)
    small = pms.select(fit, max_size=3, **ONCE).submodel(3)
    pd.testing.assert_frame_equal(
        small.draws, pms.project(fit, small.terms, ridge=0).draws, atol=1e-6
    )


def test_it_is_the_default_only_for_a_wide_fit():
    table = wide_table("gaussian", 2)
    fit, tall = (wide_fit("gaussian", table, terms, 30) for terms in (".", "a + b + g0 + g1 + g2"))
    eta = fit.predict_draws(table, "link").T
    reference = pms.Reference(table, "y", eta, family="gaussian", dispersion=fit.dispersion)
    default, plain = pms.select(fit, **ONCE), pms.select(fit, search="plain", **ONCE)
    assert default.ranking == pms.select(fit, search="new_rows", **ONCE).ranking != plain.ranking
    assert pms.select(reference, **ONCE).ranking == plain.ranking
    said = ["for new rows" in " ".join(x.notes) for x in (default, plain, pms.select(tall, **ONCE))]
    assert said == [True, False, False]
    with pytest.raises(ValueError, match="needs the coefficients of a Fit"):
        pms.select(reference, search="new_rows")
    with pytest.raises(ValueError, match="search must be one of"):
        pms.select(fit, search="forward")


def test_loo_aims_each_row_s_search_at_the_effects_without_it():
    table = wide_table("binomial", rows=20)
    fit = wide_fit("binomial", table, draws=200)
    found = pms.select(fit, max_size=2, validate="loo", **QUIET)
    log_lik = fit.to_idata(log_likelihood=True).log_likelihood.y.values[0].T
    firsts, risks = [], fit.predict_draws(table).values
    for weights in np.exp(smoothed_weights(log_lik.copy())[0]):
        eta, slopes = fit.family.link(risks @ weights), weights @ fit.parameters.slopes[..., 0]
        mean = pms.Reference.from_parts(
            fit.model.dataset, StoredDraws(eta[None, :, None], {}, slopes[None, :, None])
        )
        firsts += pms.select(mean, max_size=2, **ONCE).ranking
    shares = found.frequencies.iloc[1]
    assert len(set(firsts)) > 2
    assert shares[shares > 0].to_dict() == pytest.approx(
        (pd.Series(firsts).value_counts() / 20).to_dict()
    )


@pytest.mark.parametrize("blur", [0, 0.05])
def test_a_signal_with_many_copies_still_leads(blur):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 400))
    X[:, 1:10] = (X[:, :1] + blur * X[:, 1:10]) * np.resize([-1, 2], 9)
    model = pms.Model(X, X[:, 0] + 0.6 * X[:, 100] + 0.5 * rng.normal(size=80))
    fit = fake_fit(
        model, draws=50, tau=np.where(np.isin(np.arange(400), [*range(10), 100]), 1, 1e-3)
    )
    first, second = fit.design.find(pms.select(fit, max_size=2, **ONCE).ranking, "")
    assert first < (10 if blur else 1) and second == 100


@given(st.integers(0, 1000), st.floats(0, 2), st.sampled_from([5, 30]))
def test_the_shrinkage_is_scikit_learn_s_on_the_copies(seed, common, columns):
    rng = np.random.default_rng(seed)
    X, copies = (
        rng.normal(size=(12, columns)) + common * rng.normal(size=(12, 1)),
        rng.integers(1, 4, 12),
    )
    expanded = X.repeat(copies, axis=0)
    mean, sd = expanded.mean(0), expanded.std(0)
    found = ledoit_wolf(((X - mean) / sd).T, copies / copies.sum(), copies)
    assert found == pytest.approx(ledoit_wolf_shrinkage((expanded - mean) / sd))
