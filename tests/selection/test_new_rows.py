"""The search for new rows, against its objective written out in full."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit, xlogy
from sklearn.covariance import ledoit_wolf_shrinkage

import pmshrink as pms
from pmshrink import _proj
from pmshrink._base.workers import worker_threads
from pmshrink.families import FAMILIES
from pmshrink.selection.new_rows import ledoit_wolf
from pmshrink.selection.references.draws import StoredDraws
from pmshrink.selection.solvers.ridge import Ridge
from pmshrink.selection.solvers.table import solver_for, targets_of
from pmshrink.selection.space import TermSpace
from pmshrink.validation.psis import smoothed_weights
from tests.censored import QUIET, expected_follow_up
from tests.fakes import fake_fit, outcome_of, simulated_table
from tests.families.known import KNOWN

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
    """From a set of terms to the least KL plus penalty, for the fit's one draw."""
    dataset, name = fit.model.dataset, fit.family.name
    X, own, dropped = (
        dataset.X - dataset.X.mean(0),
        fit.family_draws.mean(),
        fit.family.axis.dropped,
    )
    beta = dropped(fit.parameters.slopes[0])
    eta = dropped(fit.parameters.eta(dataset.X, dataset.obs)[:, 0])
    owner = np.repeat(np.arange(len(fit.design.terms)), np.diff(fit.design.starts))
    free = np.isin(owner, fit.design.find(fit.model.unpenalized, ""))
    blocks = np.cov(X.T, bias=True) * (owner[:, None] == owner) * ~free
    extras = 0  # parameters that are fitted beside the slopes
    if name == "survival":
        at_risk, events = expected_follow_up(fit, 0)
        weight = events.sum(1).mean()

        def kl(other):
            fitted = at_risk * np.exp(other)[:, None]
            return xlogy(events, events / fitted * fitted.sum(0) / events.sum(0)).sum(1).mean()
    elif fit.family.classes:
        named = {key: x[0] for key, x in fit.parameters.of_family.items()}
        truth, count = KNOWN[name].distribution(eta, 1, **named).mean(), fit.family.width
        weight = (
            (1 - (truth**3).sum(1).mean()) / 3
            if named
            else (1 - (truth**2).sum(1).mean()) / (count - 1)
        )
        extras = len(named) * (count - 2)

        def kl(other, *logs):
            moved = {k: x[0] + np.cumsum([0, *np.diff(x) * np.exp(logs)]) for k, x in named.items()}
            chances = KNOWN[name].distribution(other, 1, **moved).mean()
            return xlogy(truth, truth / chances).sum(1).mean()
    elif name in ("gaussian", "student_t"):
        weight = own.sigma**-2

        def kl(other):
            return weight * np.mean((eta - other) ** 2) / 2
    else:
        # All three are logistic models with these successes and failures.
        phi, mu = own.get("phi", 1e7), expit(eta) if name == "binomial" else np.exp(eta)
        others, shift = (1 - mu, 0) if name == "binomial" else (phi, np.log(phi))
        weight = np.mean(mu * others / (mu + others))

        def kl(other):
            def loss(z):
                return np.mean(mu * np.logaddexp(0, -z) + others * np.logaddexp(0, z))

            return loss(other - shift) - loss(eta - shift)

    def least(terms):
        used = np.isin(owner, terms) | free

        def total(unknowns):
            b, scaled = np.zeros_like(beta), unknowns[extras:].reshape(-1, *beta.shape[1:])
            b[used] = (scaled[1:].T / X.std(0)[used]).T
            penalty = alpha * weight / 2 * np.sum((b - beta) * (blocks @ (b - beta)))
            return kl(eta.mean(0) + scaled[0] + X @ b, *unknowns[:extras]) + penalty

        return minimize(total, np.zeros(extras + (1 + used.sum()) * fit.family.predictors)).fun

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


@pytest.mark.parametrize("family", ["gaussian", "binomial", "survival"])
@pytest.mark.parametrize("portable", [False, True])
def test_the_screen_and_the_score_test_include_the_penalty(family, portable):
    fit = wide_fit(family, wide_table(family), unpenalized="c")
    fit.parameters.slopes[:] /= 20  # so that the objective is all but quadratic
    space, least = TermSpace(fit.model.dataset, [2]), objective(fit, 0.7)
    draws, options = fit.as_reference().draws, (np.ones((1, 1)), 2, False, lambda: None)
    _proj.use_portable_loops(portable)
    try:
        with worker_threads(1) as workers:
            solver = solver_for(space, targets_of(space, draws, np.arange(1)), draws.named, workers)
            penalty = Ridge(0.7 * solver.mean_weights(), space.axes.effects(draws.slopes))
            search = solver.searches(space.vectors(space.root), penalty)
            kernel = search(space.candidate_axes, np.ones(28, np.uint8), *options)
            screened, exact = kernel.first_promises(0)
    finally:
        _proj.use_portable_loops(False)
    drops = np.array([least([]) - least([term]) for term in (0, 1, 3, 4, 5)])
    assert exact[[0, 1, 3, 4, 5]] == pytest.approx(drops, rel=0.03, abs=1e-8)
    assert screened[5:] == pytest.approx(exact[4:], rel=0.02)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "negative_binomial", "survival"])
@pytest.mark.parametrize("clusters", [1, 4])
def test_it_finds_what_fitting_every_candidate_does(family, clusters):
    fit = wide_fit(family, wide_table(family, 1, rows=40, genes=150), draws=40)
    quick, slow = (
        pms.select(fit, max_size=10, clusters=clusters, exhaustive=each, **ONCE).ranking
        for each in (False, True)
    )
    assert quick == slow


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


def test_it_ends_at_the_rank_and_takes_no_copy_of_a_column():
    table = wide_table("binomial").assign(twin=lambda table: 2 * table.a, flat=1.0)
    selection = pms.select(wide_fit("binomial", table, draws=20), max_size=40, **ONCE)
    largest = selection.submodel(len(selection.ranking))
    assert not {"a", "twin"} <= set(largest.terms) and "flat" not in largest.terms
    assert np.count_nonzero(largest.params) == 24 and largest.kl < 1e-10


def test_submodels_stay_exact_projections():
    fit = wide_fit("poisson", wide_table("poisson"), draws=20)
    small = pms.select(fit, max_size=3, **ONCE).submodel(3)
    pd.testing.assert_frame_equal(small.draws, pms.project(fit, small.terms).draws, atol=1e-6)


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
