"""Projection, selection and evaluation beside group slopes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit, xlogy

import pmshrink as pms
from pmshrink._base.workers import worker_threads
from pmshrink.families import FAMILIES
from pmshrink.selection import groups as group_space
from pmshrink.selection.clusters import cluster_targets
from pmshrink.selection.one_point import one_point_draw
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.size_notes import absorbed_notes
from pmshrink.selection.space import TermSpace
from pmshrink.selection.validating.own_pull import OwnPull
from pmshrink.validation.new_levels import log_densities
from tests.fakes import _with_outcome, fake_fit, grouped_model, grouped_table
from tests.selection.cases import select

TERMS = ["a", "b", "c", "size"]
CORRELATED, APART, ALONE = "(1 + a | site)", "(1 + a || site)", "(0 + a | site)"
TWO, NESTED, CROSSED = "(a + c | site)", "(a | site/ward)", "(1 | rater) + (a | site)"
LAYOUTS = CORRELATED, APART, ALONE, TWO, NESTED, CROSSED


def table_of(family, **shape):
    """The slope's column has neither mean 0 nor SD 1, so that a wrong basis shows."""
    table = grouped_table(family, **shape)
    return table.assign(a=4 + 3 * table.a)


def sloped_fit(family, groups=CORRELATED, draws=10, table=None, **options):
    table = table_of(family) if table is None else table
    return fake_fit(grouped_model(family, groups, table, **options), draws=draws, chains=1), table


def effect_columns(fit, table):
    """Rows x effects, from the table alone."""
    parts = []
    for term in fit.design.blocks[0].terms:
        cells = table[list(term.variables)].itertuples(index=False, name=None)
        marks = np.eye(len(term.levels))[[term.levels.index(cell) for cell in cells]]
        parts.append(marks * (table[[term.slope]].to_numpy() if term.slope else 1))
    return np.hstack(parts)


def term_covariance(result, draw):
    """Terms x terms, from the tables that users see."""
    (block,), sds = result.design.blocks, result.group_sd.iloc[draw].to_numpy()
    correlations = np.eye(len(sds))
    for at, (a, b) in enumerate(block.pairs):
        correlations[a, b] = correlations[b, a] = result.group_correlation.iloc[draw, at]
    return np.outer(sds, sds) * correlations


def effect_covariance(result, draw):
    (block,), among_terms = result.design.blocks, term_covariance(result, draw)
    return block_diag(
        *(np.kron(among_terms[s, s], np.eye(block.sizes[s.start])) for s in block.sets)
    )


def effects_of(result):
    return result.parameters.named["group_effects"]


def link(result, table):
    return result.predict_draws(table, "link").to_numpy()


@pytest.mark.parametrize("groups", [CORRELATED, APART, NESTED, CROSSED])
@pytest.mark.parametrize("family", FAMILIES)
def test_all_terms_give_back_every_draw(family, groups):
    fit, _ = sloped_fit(family, groups)
    full = pms.project(fit, TERMS, n_jobs=1)
    assert full.kl < 1e-12
    assert_allclose(full.parameters.slopes, fit.parameters.slopes, atol=1e-5)
    assert full.parameters.of_blocks.keys() == fit.parameters.of_blocks.keys()
    for name, values in fit.parameters.of_blocks.items():
        tolerance = 1e-5 if name == "group_effects" else 1e-9
        assert_allclose(full.parameters.named[name], values, atol=tolerance)


@pytest.mark.parametrize("is_filled", [True, False])
@pytest.mark.parametrize("groups", LAYOUTS)
def test_a_gaussian_projection_is_generalized_least_squares(groups, is_filled, monkeypatch):
    monkeypatch.setattr(group_space, "_MOST_FILLED", 100 if is_filled else 0)
    table, weights = table_of("gaussian"), 1 + np.arange(120) % 3
    options = {"weights": weights, "weight_type": "frequency", "offset": table.c}
    fit, _ = sloped_fit("gaussian", groups, 3, table, **options)
    small, Z = pms.project(fit, ["size"], n_jobs=1), effect_columns(fit, table)
    X, (block,) = sm.add_constant(table[small.draws.columns[1:]]).to_numpy(), fit.design.blocks
    for draw, beta in enumerate(fit.draws.to_numpy()):
        target, S = beta[0] + table[TERMS].to_numpy() @ beta[1:], effect_covariance(fit, draw)
        precision = np.linalg.inv(np.diag(fit.dispersion[draw] ** 2 / weights) + Z @ S @ Z.T)
        expected = np.linalg.solve(X.T @ precision @ X, X.T @ precision @ target)
        moves = S @ Z.T @ precision @ (target - X @ expected)
        assert_allclose(small.draws.iloc[draw], expected, rtol=1e-5)
        assert_allclose((effects_of(small) - effects_of(fit))[draw, :, 0], moves, atol=1e-5)
        left = np.average((target - X @ expected - Z @ moves) ** 2, weights=weights)
        assert_allclose(small.dispersion[draw] ** 2, fit.dispersion[draw] ** 2 + left, rtol=1e-6)
        by_term = np.split(moves, block.starts[1:-1])
        added = block_diag(*(np.inner(by_term[s], by_term[s]) for s in block.sets)) / block.sizes
        assert_allclose(term_covariance(small, draw), term_covariance(fit, draw) + added, atol=1e-5)


@pytest.mark.parametrize("groups", [CORRELATED, APART, CROSSED])
@pytest.mark.parametrize(
    "family", ["binomial", "poisson", "negative_binomial", "ordinal", "multinomial"]
)
def test_a_projection_is_the_closest_by_brute_force(family, groups):
    fit, table = sloped_fit(family, groups, 1, table_of(family, rows=60, sites=4, raters=3))
    small, own = pms.project(fit, ["size"], n_jobs=1), fit.parameters
    X, Z = sm.add_constant(table[["a", "size"]]).to_numpy(), effect_columns(fit, table)
    truth = fit.family.prediction(
        own.eta(table[TERMS].to_numpy(), fit.model.dataset.obs), own.named
    )
    root, width = np.linalg.cholesky(effect_covariance(fit, 0)), fit.family.predictors
    cutpoints = own.named.get("cutpoints", np.empty((1, 0)))

    def unpacked(flat):
        """The coefficients, the whitened moves and any cutpoints."""
        coefficients, moves, shifts = np.split(flat, [3 * width, (3 + len(root)) * width])
        return coefficients.reshape(3, -1), moves.reshape(-1, width), cutpoints + shifts

    def kl(flat):
        coefficients, moves, cutpoints = unpacked(flat)
        eta = X @ coefficients + Z @ (effects_of(fit)[0] + root @ moves)
        mean = fit.family.prediction(eta[:, None], {**own.named, "cutpoints": cutpoints})
        total = xlogy(truth, truth / mean)
        if family == "binomial":
            total += xlogy(1 - truth, (1 - truth) / (1 - mean))
        elif family == "negative_binomial":
            phi = own.named["phi"]
            total -= (truth + phi) * np.log((truth + phi) / (mean + phi))
        else:
            total += mean - truth
        return (total.sum() + np.sum(moves**2) / 2) / len(X)

    with np.errstate(all="ignore"):
        start = np.zeros((3 + len(root)) * width + cutpoints.size)
        best = minimize(kl, start, options={"gtol": 1e-7})
    coefficients, moves, _ = unpacked(best.x)
    assert small.kl == pytest.approx(best.fun, abs=1e-7)
    assert_allclose(
        small.parameters.slopes[0], fit.family.axis.centred(coefficients[1:]), atol=1e-3
    )
    moves = root @ moves
    assert_allclose((effects_of(small) - effects_of(fit))[0], moves, atol=2e-3)
    # The last term is the slope. Classes share its SD, and have one free predictor fewer.
    added = np.sum(moves[-4:] ** 2) / (4 * fit.family.axis.free)
    assert small.group_sd.iloc[0, -1] ** 2 - fit.group_sd.iloc[0, -1] ** 2 == pytest.approx(
        added, rel=0.02
    )


@pytest.mark.parametrize("family", ["survival", "student_t"])
def test_slopes_of_a_wide_prior_are_a_forced_interaction(family):
    fit, table = sloped_fit(family, APART, draws=3)
    fit.parameters.named["group_sd"][:] = 1e3
    eta, small = link(fit, table).T, pms.project(fit, ["c"], n_jobs=1)
    more = {"status": table.died, "cuts": fit.family.cuts} if family == "survival" else {}
    more |= {"family_draws": fit.family_draws, "formula": "~ c + a * site"}
    reference = pms.Reference(table[["a", "c", "site"]], table.y, eta, family=family, **more)
    fixed = pms.project(reference, ["c", "a", "site", "a:site"], n_jobs=1)
    assert small.kl == pytest.approx(fixed.kl, rel=1e-3)
    assert_allclose(small.draws["c"], fixed.draws["c"], rtol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_slope_s_origin_and_unit_change_no_prediction(family):
    fit, table = sloped_fit(family)
    years, other = sloped_fit(family, table=table.assign(a=2000 + table.a / 10))
    ours, theirs = (pms.project(each, ["size"], n_jobs=1) for each in (fit, years))
    assert theirs.kl == pytest.approx(ours.kl, rel=1e-5)
    assert_allclose(link(theirs, other), link(ours, table), atol=1e-4)


def test_an_uncorrelated_slope_far_from_its_origin_keeps_its_mean():
    table = table_of("gaussian").assign(a=2000 + np.arange(120) % 3)
    fit, _ = sloped_fit("gaussian", APART, table=table)
    fit.parameters.named["group_sd"][:] = 5e4, 25
    full = pms.project(fit, TERMS, n_jobs=1)
    assert_allclose(full.parameters.slopes, fit.parameters.slopes, atol=1e-5)


@pytest.mark.parametrize(("name", "value"), [("group_correlation", -1), ("group_sd", 0)])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_singular_covariance_allows_moves_only_in_its_span(family, name, value):
    fit, _ = sloped_fit(family, draws=3)
    fit.parameters.named[name][:, 0] = value
    small = pms.project(fit, [], n_jobs=1)
    for draw, moves in enumerate((effects_of(small) - effects_of(fit)).reshape(3, 2, -1)):
        outside, inside = np.abs(np.linalg.eigh(term_covariance(fit, draw))[1].T @ moves).max(1)
        assert outside < 1e-4 * inside


def test_a_cluster_averages_its_draws_covariances():
    fit, _ = sloped_fit("poisson", TWO, draws=4)
    reference, shares = fit.as_reference(), np.array([0.1, 0.2, 0.3, 0.4])
    space, labels = TermSpace(reference.dataset, ()), np.zeros(4, np.intp)
    with worker_threads(1) as workers:
        named = cluster_targets(space, reference.draws, labels, np.log([shares]), workers).named
    found = fit.design.blocks[0].covariances({name: x[0] for name, x in named.items()})
    assert_allclose(found[0], sum(w * term_covariance(fit, s) for s, w in enumerate(shares)))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_search_adds_the_term_that_leaves_the_least_kl(family):
    """Unless the score test allowed for the slopes, it would pick columns that they can mimic."""
    table, rng = table_of(family), np.random.default_rng(0)
    site, named = pd.factorize(table.site)[0], [f"z{k}" for k in range(10)]
    for name in named:
        table[name] = (table.a - 4) * rng.normal(size=8)[site]
    fit = fake_fit(
        grouped_model(family, " + ".join([*named, CORRELATED]), table), draws=1, chains=1, tau=0.3
    )
    ranking = select(fit, validate=None, max_size=3).ranking
    for size, term in enumerate(ranking):
        others = {t.name for t in fit.design.terms} - {"a", *ranking[:size]}
        kl = {other: pms.project(fit, [*ranking[:size], other], n_jobs=1).kl for other in others}
        assert kl[term] <= 1.02 * min(kl.values())


def test_a_slope_s_term_is_in_every_submodel():
    fit, table = sloped_fit("gaussian")
    for forced in None, [], ["c"], ["c", "a"]:
        expected = ["a", "c"] if forced else ["a"]
        selection = select(fit, validate=None, forced=forced)
        assert selection.forced == expected and "a" not in selection.ranking
        for terms in ["b"], ["b", "a"]:
            small = pms.project(fit, terms, forced=forced, n_jobs=1)
            assert (small.forced, small.terms) == (tuple(expected), ["b"])
    fit, _ = sloped_fit("gaussian", "(0 + b:c | site)", table=table)
    assert pms.project(fit, [], forced=[], n_jobs=1).forced == ("b", "c", "b:c")


def test_stand_ins_cost_what_their_projections_do():
    table, rng = table_of("poisson"), np.random.default_rng(0)
    table["c"], table["size"] = table.b + rng.normal(0, 0.4, 120), table.a + table.b
    fit, _ = sloped_fit("poisson", draws=1, table=table)
    selection = select(fit, validate=None, max_size=1)
    found, whole = selection.stand_ins(1), selection.submodel(1).kl
    assert len(found) and "a" not in {*found.term, *found.stand_in}
    for row in found.itertuples():
        assert row.kl_cost == pytest.approx(pms.project(fit, [row.stand_in]).kl - whole, abs=1e-7)


def without_row(fit, row):
    reference = fit.as_reference()
    rows = reference.dataset.reweighted(1.0 * (np.arange(len(reference.dataset.obs)) != row))
    return pms.Reference.from_parts(rows.with_family(fit.family), reference.draws)


@pytest.mark.parametrize(
    ("family", "groups"),
    [
        *((family, CORRELATED) for family in ["gaussian", "poisson", "survival", "ordinal"]),
        ("gaussian", APART),
        ("gaussian", ALONE),
    ],
)
def test_loo_scores_a_row_as_a_projection_without_it_does(family, groups):
    table = table_of(family, rows=150, sites=30)
    table.loc[0, "a"] = 0  # without an intercept, its group adds nothing to this row
    fit, _ = sloped_fit(family, groups, table=table)
    reference, rows, small = fit.as_reference(), np.arange(20), pms.project(fit, [], n_jobs=1)

    def level(model, at):
        return link(model, table.iloc[at]) + fit.family.shift(model.parameters.named)

    exact = [level(pms.project(without_row(fit, row), [], n_jobs=1), [row]).mean() for row in rows]
    shift, named = fit.family.intercept_rule.anchored(small.parameters.of_family)
    eta = (link(small, table.iloc[rows]) + shift)[..., None]
    pull = OwnPull(TermSpace(reference.dataset, ()), reference.draws)
    corrected = pull.removed(eta, named, rows, np.arange(10))[..., 0] + fit.family.shift(named)
    before, after = (np.abs(x.mean(axis=1) - exact).mean() for x in (level(small, rows), corrected))
    assert after < 0.3 * before


@pytest.mark.parametrize("dose", [0.0, 9.0])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_new_site_s_slope_is_integrated_out_of_a_row_s_score(family, dose):
    fit, table = sloped_fit(family, ALONE, draws=1)
    new = table.iloc[:1].assign(site="new", a=dose, y=3)
    draws = fit.parameters.take(np.zeros(400, np.intp))
    draws.named["group_sd"][:] = 2
    obs = fit.design.read_blocks(new, fit.outcome.read(new, need_y=True))
    X = fit.design.matrix(new)
    found = np.exp(log_densities(fit.family, obs, draws.eta(X, obs), draws.named)).mean()
    slopes = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000, 0, 2)
    eta = fit.params.iloc[0] + X[0] @ fit.params.iloc[1:] + dose * slopes
    given = stats.poisson(np.exp(eta)).pmf if family == "poisson" else None
    given = given or stats.norm(eta, fit.dispersion[0]).pdf
    assert found == pytest.approx(given(3).mean(), rel=0.03)


@pytest.mark.parametrize("groups", [CORRELATED, ALONE, CROSSED])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_equation_matches_predictions_with_the_slope_integrated_out(family, groups):
    fit, table = sloped_fit(family, groups, draws=400)
    for name, values in fit.parameters.of_blocks.items():
        values[:] = values if name == "group_effects" else values[0]
    small, new = pms.project(fit, TERMS, n_jobs=1), table[TERMS]
    likelihood = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    X, predicted = sm.add_constant(new), small.predict(new)
    wide = X.assign(square=new.a**2)
    glm = sm.GLM(predicted, wide, likelihood).fit()
    assert_allclose(small.exported_params, glm.params, atol=1e-5)

    z = np.column_stack(
        [table.get(term.slope, np.ones(120)) for term in fit.design.blocks[0].terms]
    )
    sds = np.sqrt(np.vecdot(z @ term_covariance(fit, 0), z))
    normals, weights = np.polynomial.hermite_e.hermegauss(20)
    eta = (X.to_numpy() @ fit.draws.to_numpy().T)[..., None] + sds[:, None, None] * normals
    truth = (expit if family == "binomial" else np.exp)(eta).mean(1) @ weights / weights.sum()
    expected = sm.GLM(truth, wide, likelihood).fit().predict()
    assert_allclose(small.exported().predict(new), expected, rtol=0.1, atol=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_equation_for_known_sites_has_their_slopes(family):
    fit, table = sloped_fit(family, draws=40)
    small = pms.project(fit, ["b"], n_jobs=1)
    time = {"time": 0.5} if family == "survival" else {}
    gaps = np.array(small.exported(True).predict(table, **time) - small.predict(table, **time))
    assert np.abs(gaps).mean() < 0.05 * np.array(small.predict(table, **time)).std()
    if family in ("binomial", "poisson"):  # under a canonical link, the score equations are sums
        assert_allclose(gaps @ effect_columns(fit, table), 0, atol=0.02)


def test_a_fold_in_which_a_slope_s_column_is_constant_has_an_equation():
    table = table_of("binomial").assign(a=np.arange(120) > 3)
    fit, _ = sloped_fit("binomial", "(1 + I(1 * a) | site)", draws=50, table=table)
    small, whole = pms.project(fit, ["b"], n_jobs=1), fit.model.dataset
    draws = replace(small.parameters, slopes=small.parameters.slopes[:, 1:])
    fold = whole.reweighted(1.0 * table.a)
    point = one_point_draw(fold, draws, whole.design.columns_of(whole.design.find("b", "terms")))
    small.parameters.slopes[:, 0] = 0
    rows = table[["a", "b"]][4:]
    expected = sm.GLM(small.predict(rows), sm.add_constant(rows.b), sm.families.Binomial()).fit()
    assert_allclose(point.coefficients().ravel(), expected.params, atol=1e-5)


@pytest.mark.parametrize(
    ("left_out", "words"),
    [("size", "differ at the means of their slopes'"), ("moderated", "differ in the slope of 'a'")],
)
def test_a_note_names_what_known_sites_effects_stand_in_for(left_out, words):
    table = table_of("gaussian", rows=600, sites=40)
    table["moderated"], table["a"] = (table.a - 4) * table["size"] / 3, table.a + 100
    fit, _ = sloped_fit("gaussian", f"moderated + {CORRELATED}", table=table)
    fit.parameters.slopes[:, 1:] = 0
    fit.parameters.slopes[:, fit.design.column_names.index(left_out)] = 15
    with worker_threads(1) as workers:
        run = Procedure((0,), 2, None).run(fit.as_reference(), np.random.default_rng(0), workers)
    (note,) = absorbed_notes(run, 0)
    assert f"leaves out {left_out!r}" in note and words in note


def site_study(family, rows=160, sites=16):
    """`b` matters, `c` doesn't, and the sites' slopes of `a` differ by far more than the noise."""
    rng, site = np.random.default_rng(0), np.arange(rows) % sites
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=TERMS).assign(site=site)
    eta = table.b + rng.normal(size=sites)[site] * table.a + rng.normal(0, 0.5, sites)[site]
    return _with_outcome(table.assign(a=table.a + 5), family, eta, rng)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.filterwarnings("ignore:.*unreliable for LOO")
def test_validation_uses_known_sites_slopes_and_integrates_out_new_ones():
    table, quiet = site_study("gaussian", 480, 80), {"seed": 1, "progress": False, "n_jobs": 1}
    fit = grouped_model("gaussian", CORRELATED, table).fit(chains=2, tune=200, draws=400, **quiet)
    loo, known = select(fit, validate="loo"), select(fit, validate="kfold")
    new = select(fit, groups="site")
    assert loo.submodel().terms == known.submodel().terms == new.submodel().terms == ["b"]
    assert sum("known groups of 'site'" in note for note in known.notes) == 1

    # The study's noise has an SD of 5, and a new site adds 10 for each unit of `a` from 5.
    mean = 40 + 10 * table.b
    sd = np.sqrt(5**2 + 5**2 + (10 * (table.a - 5)) ** 2)
    true_elpd = stats.norm.logpdf(table.y, mean, sd).sum()
    # This much is lost by a model that has the right variance only on average.
    gap = true_elpd - stats.norm.logpdf(table.y, mean, np.sqrt(np.mean(sd**2))).sum()
    elpd = [each.table["elpd"][1] for each in (loo, known, new)]
    assert elpd[2] == pytest.approx(true_elpd, abs=gap / 2)
    assert elpd[0] > elpd[1] > elpd[2] + 50  # the folds train on fewer of each site's rows

    report = pms.evaluate(new.submodel(), **quiet)
    assert report.pointwise["elpd"].sum() == pytest.approx(true_elpd, abs=gap / 2)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_evaluated_for_new_sites(family):
    table, quiet = site_study(family), {"seed": 1, "progress": False, "n_jobs": 1}
    fit = grouped_model(family, CORRELATED, table).fit(chains=1, tune=100, draws=100, **quiet)
    small = pms.project(fit, ["b"], n_jobs=1)
    report = pms.evaluate(small, groups="site", by="site", folds=4, **quiet)
    assert sum("new groups of 'site'" in note for note in report.notes) == 1
    assert len(report.by_group.xs("elpd", level="measure")) == 16
    # A new site's slope is unknown, so its rows score as they do without their labels.
    unlabelled = pms.evaluate(small, table.drop(columns="site"), **quiet).pointwise["elpd"]
    labelled = pms.evaluate(small, table, **quiet).pointwise["elpd"]
    held_out = report.pointwise["elpd"]
    assert (held_out - unlabelled).abs().mean() < 0.6 * (held_out - labelled).abs().mean()


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_validation_fills_a_slope_s_gaps_as_the_submodel_does():
    """`rare` is constant in the fold without site 0, and so gets no coefficient there."""
    table = site_study("gaussian", 80, 8)
    table["rare"], table.loc[::7, "a"] = (table.site == 0) * table.c, np.nan
    model = grouped_model("gaussian", "(a + rare || site)", table, missing="multiple")
    fit = model.fit(chains=1, tune=50, draws=50, seed=1, progress=False, n_jobs=1)
    small, reference = pms.project(fit, ["size"], n_jobs=1), fit.as_reference()
    columns = fit.design.columns_of(fit.design.find(["a", "rare", "size"], "terms"))
    scored = reference.draws_of(small.parameters, columns).by_row()[..., 0]
    assert_allclose(scored.mean(axis=1), small.predict(table), atol=1e-6)
    assert_allclose(scored.std(axis=1), link(small, table).std(axis=1), rtol=0.2)
    assert select(fit, groups="site", folds=2, max_size=1).ranking == ["b"]
