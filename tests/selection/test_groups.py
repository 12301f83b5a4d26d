"""Projections beside group effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import xlogy

import pmshrink as pms
from pmshrink.families import FAMILIES
from pmshrink.selection import groups as group_space
from pmshrink.selection.space import TermSpace
from pmshrink.selection.validating.own_pull import OwnPull
from tests.fakes import fake_fit, grouped_fit, grouped_model, grouped_table

TERMS = ["a", "b", "c", "size"]
SINGLE, NESTED, CROSSED = LAYOUTS = "(1 | site)", "(1 | site/ward)", "(1 | site) + (1 | rater)"
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}


def indicators(fit):
    codes = fit.model.dataset.obs.blocks[0].codes
    return np.eye(codes.max() + 1)[codes].sum(axis=1)


def sds_by_level(result, draw):
    return np.repeat(
        result.group_sd.iloc[draw], [len(g.levels) for g in result.design.blocks[0].terms]
    ).to_numpy()


def link(result, table):
    return result.predict_draws(table, "link").to_numpy()


@pytest.mark.parametrize("groups", LAYOUTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_all_terms_give_back_every_draw(family, groups):
    fit, _ = grouped_fit(family, groups, draws=10)
    full = pms.project(fit, TERMS)
    assert full.kl < 1e-12
    assert_allclose(full.parameters.slopes, fit.parameters.slopes, atol=1e-5)
    assert_allclose(full.group_effects, fit.group_effects, atol=1e-5)
    assert_allclose(full.group_sd, fit.group_sd, rtol=1e-9)


@pytest.mark.parametrize("is_filled", [True, False])
@pytest.mark.parametrize("groups", LAYOUTS)
def test_a_gaussian_projection_is_generalized_least_squares(groups, is_filled, monkeypatch):
    monkeypatch.setattr(group_space, "_MOST_FILLED", 100 if is_filled else 0)
    table, weights = grouped_table("gaussian"), 1 + np.arange(120) % 3
    fit = fake_fit(
        grouped_model(
            "gaussian", groups, table, weights=weights, weight_type="frequency", offset=table.c
        ),
        draws=3,
    )
    small, Z = pms.project(fit, ["size", "b"]), indicators(fit)
    X = np.column_stack([np.ones(120), table["size"], table.b])
    for draw, beta in enumerate(fit.draws.to_numpy()):
        target, variances = (
            beta[0] + table[TERMS].to_numpy() @ beta[1:],
            sds_by_level(fit, draw) ** 2,
        )
        precision = np.linalg.inv(
            np.diag(fit.dispersion[draw] ** 2 / weights) + Z * variances @ Z.T
        )
        expected = np.linalg.solve(X.T @ precision @ X, X.T @ precision @ target)
        moves = variances * (Z.T @ precision @ (target - X @ expected))
        assert_allclose(small.draws.iloc[draw], expected, rtol=1e-6)
        assert_allclose(
            small.group_effects.iloc[draw] - fit.group_effects.iloc[draw], moves, atol=1e-6
        )
        left = np.average((target - X @ expected - Z @ moves) ** 2, weights=weights)
        assert_allclose(small.dispersion[draw] ** 2, fit.dispersion[draw] ** 2 + left)
        assert_allclose(small.group_sd.iloc[draw, 0] ** 2, variances[0] + np.mean(moves[:8] ** 2))


@pytest.mark.parametrize("groups", [SINGLE, CROSSED])
@pytest.mark.parametrize("family", ["binomial", "poisson", "ordinal", "multinomial"])
def test_a_projection_is_the_closest_by_brute_force(family, groups):
    table = grouped_table(family, rows=60, sites=4, raters=3)
    fit = fake_fit(grouped_model(family, groups, table), draws=1, chains=1)
    small, dataset = pms.project(fit, ["size", "b"]), fit.model.dataset
    own, sds = fit.parameters, sds_by_level(fit, 0)
    truth = fit.family.prediction(own.eta(dataset.X, dataset.obs), own.named)
    X, free = table[["size", "b"]].to_numpy(), ["Intercept", "group_effects", "cutpoints"]
    start = {"slopes": 0 * small.parameters.slopes} | {
        k: own.named[k] for k in free if k in own.named
    }

    def kl(flat):
        parts = np.split(flat, np.cumsum([x.size for x in start.values()]))
        named = {
            k: part.reshape(x.shape) for (k, x), part in zip(start.items(), parts, strict=False)
        }
        draws = replace(own, slopes=named.pop("slopes"), named={**own.named, **named})
        mean = fit.family.prediction(draws.eta(X, dataset.obs), draws.named)
        total = np.sum(xlogy(truth, truth / mean) - truth + mean)
        if family == "binomial":
            total += np.sum(xlogy(1 - truth, (1 - truth) / (1 - mean)) + truth - mean)
        moves = (named["group_effects"] - own.named["group_effects"])[0].T
        return (total + np.sum((moves / sds) ** 2) / 2) / len(X)

    with np.errstate(invalid="ignore"):
        best = minimize(
            kl, np.concatenate([x.ravel() for x in start.values()]), options={"gtol": 1e-8}
        )
    assert small.kl == pytest.approx(best.fun, abs=1e-8)
    slopes = best.x[: start["slopes"].size].reshape(2, -1)
    slopes -= slopes.mean(axis=1, keepdims=True) if family == "multinomial" else 0
    assert_allclose(small.parameters.slopes.reshape(2, -1), slopes, atol=1e-3)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("family", ["binomial", "ordinal", "multinomial", "poisson", "survival"])
def test_groups_that_each_see_one_outcome_are_projected(family):
    rng, site = np.random.default_rng(1), np.arange(120) % 12
    table = pd.DataFrame(rng.normal(size=(120, 3)), columns=[*"abc"]).assign(site=site)
    table["b"] = rng.normal(size=12)[site]
    table["y"] = site % (4 if family in ("ordinal", "multinomial") else 2)
    formula = "Surv(exp(-c - 3 * y), y) ~ a + b" if family == "survival" else "y ~ a + b + c"
    model = pms.Model.from_formula(f"{formula} + (1 | site)", table, family=family)
    fit = model.fit(draws=200, chains=2, thin=3, **QUIET)
    own, dataset = fit.parameters, model.dataset
    # As in the far tail of a longer run.
    for values in own.slopes, own.named["group_effects"], own.named["group_sd"]:
        values *= 3 if fit.family.classes else 2
    selection, small = pms.select(fit, validate=None, **QUIET), pms.project(fit, ["b"])
    assert selection.submodel(0).kl >= small.kl >= selection.submodel(len(selection.ranking)).kl
    if not fit.family.classes:
        return

    def cross_entropy(draws, X):
        chances = fit.family.prediction(draws.eta(X, dataset.obs), draws.named)
        return -xlogy(truth, chances.clip(1e-300)).sum(axis=2).mean(axis=0)

    # No draw gains by another slope.
    truth = fit.family.prediction(own.eta(dataset.X, dataset.obs), own.named)
    found, X = small.parameters, dataset.table[["b"]].to_numpy()
    for change in np.random.default_rng(0).normal(0, 0.01, (4, *found.slopes.shape)):
        moved = replace(found, slopes=found.slopes + change)
        assert (cross_entropy(moved, X) > cross_entropy(found, X) - 1e-8).all()


@pytest.mark.parametrize("family", ["survival", "negative_binomial", "student_t"])
def test_effects_of_a_wide_prior_are_a_forced_factor(family):
    fit, table = grouped_fit(family, draws=3)
    fit.parameters.named["group_sd"][:] = 1e3
    eta, small = link(fit, table).T, pms.project(fit, ["b"])
    more = {"status": table.died, "cuts": fit.family.cuts} if family == "survival" else {}
    reference = pms.Reference(
        table[["b", "site"]], table.y, eta, family=family, family_draws=fit.family_draws, **more
    )
    fixed = pms.project(reference, ["b", "site"])
    assert small.kl == pytest.approx(fixed.kl, rel=1e-4)
    assert_allclose(small.draws["b"], fixed.draws["b"], rtol=1e-4)


@pytest.mark.parametrize("groups", [SINGLE, CROSSED])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_search_adds_the_term_that_leaves_the_least_kl(family, groups):
    """Unless the score test allowed for the effects, it would pick the site's own columns."""
    table, rng = grouped_table(family, sd=2), np.random.default_rng(0)
    for k in range(6):
        table[f"z{k}"] = table.groupby("site")["size"].transform(lambda s: s + rng.normal() / 2)
    formula = " + ".join([*(f"z{k}" for k in range(6)), groups])
    fit = fake_fit(grouped_model(family, formula, table), draws=1, chains=1, tau=0.3)
    ranking = pms.select(fit, validate=None, max_size=3, **QUIET).ranking
    for size, term in enumerate(ranking):
        others = [t.name for t in fit.design.terms if t.name not in ranking[:size]]
        kl = {other: pms.project(fit, [*ranking[:size], other], n_jobs=1).kl for other in others}
        assert kl[term] <= 1.02 * min(kl.values())


@pytest.mark.parametrize("family", ["gaussian", "poisson", "survival", "ordinal"])
def test_loo_scores_a_row_as_a_projection_without_it_does(family):
    fit, table = grouped_fit(family, draws=10, rows=150, sites=50)
    reference, rows, small = fit.as_reference(), np.arange(25), pms.project(fit, ["b"])

    def level(model, at):
        return link(model, table.iloc[at]) + fit.family.shift(model.parameters.named)

    exact = []
    for row in rows:
        without = reference.dataset.reweighted(1.0 * (np.arange(150) != row))
        without = pms.Reference.from_parts(without.with_family(fit.family), reference.draws)
        exact.append(level(pms.project(without, ["b"], n_jobs=1), [row]).mean())
    named, eta = small.parameters.named, link(small, table.iloc[rows])
    if family == "ordinal":  # as projections hold them, before they are reported
        shift, named = fit.family.intercept_rule.anchored(named)
        eta = eta + shift
    corrected = OwnPull(TermSpace(reference.dataset, ()), reference.draws).removed(
        eta[..., None], named, rows, np.arange(20)
    ).squeeze(-1) + fit.family.shift(named)
    before, after = (np.abs(x.mean(axis=1) - exact).mean() for x in (level(small, rows), corrected))
    assert after < 0.35 * before


def test_the_summary_says_which_question_loo_answered():
    fit, _ = grouped_fit("gaussian", draws=500)
    text = " ".join(pms.select(fit, validate="loo", **QUIET).notes)
    assert "new rows from known groups of 'site'" in text
    assert "pass groups='site'" in text


def test_a_search_for_new_rows_in_wide_data():
    table, rng = grouped_table("gaussian", rows=60), np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(60, 80))).add_prefix("n")
    model = pms.Model(
        pd.concat([table[["a", "site"]], noise], axis=1), table.y, group_effects="site"
    )
    fit = fake_fit(model, tau=np.r_[1, np.full(80, 0.01)], draws=20)
    assert pms.select(fit, validate=None, max_size=2, **QUIET).ranking[0] == "a"
