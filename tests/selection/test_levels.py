"""Projection, search and validation for grades and classes."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.model_selection import StratifiedKFold

import pmshrink as pms
from benchmarks.rivals import level_projections
from pmshrink import _proj
from pmshrink._base.workers import worker_threads
from pmshrink.selection.solvers.table import solver_for, targets_of
from pmshrink.selection.space import TermSpace
from pmshrink.validation.folds import make_folds
from tests.censored import QUIET
from tests.fakes import fake_fit, simulated_fit, simulated_table

pytestmark = pytest.mark.filterwarnings("ignore:.*unreliable")
both = pytest.mark.parametrize("family", ["ordinal", "multinomial"])


def with_noise(family, rows=100, columns=25, seed=0, **options):
    table, rng = simulated_table(family, rows, seed), np.random.default_rng(seed)
    noise = rng.normal(size=(rows, columns)) + table[["a"]].values * (np.arange(columns) % 3)
    table = table.join(pd.DataFrame(noise, table.index).add_prefix("g"))
    return pms.Model.from_formula("y ~ .", table, family=family, **options), table


def chances_of(result, table):
    """Rows x classes, under its first draw."""
    return result.predict_draws(table).xs(0, axis=1, level="draw").to_numpy()


@both
def test_a_projection_is_r_s_fit_to_the_weighted_expanded_table(family):
    libraries = ["Rscript", "-e", "library(MASS); library(nnet)"]
    if not shutil.which("Rscript") or subprocess.run(libraries, capture_output=True).returncode:
        pytest.skip("R with MASS and nnet is absent")
    table, weights = simulated_table(family), np.resize([1, 3, 2], 120)
    fit = fake_fit(
        pms.Model.from_formula(
            "y ~ .", table, family=family, weights=weights, weight_type="frequency"
        ),
        draws=1,
    )
    ours, expanded = (
        pms.project(fit, ["a", "c"]).parameters,
        chances_of(fit, table) * weights[:, None],
    )
    (theirs,) = level_projections(family, table[["a", "c"]], expanded, [[0, 1]], 1e-14)
    if family == "ordinal":
        found = np.append(ours.slopes[0], ours.named["cutpoints"][0])
    else:
        found = (ours.coefficients()[0] - ours.coefficients()[0, :, :1])[:, 1:].ravel()
    assert_allclose(found, theirs[2:], atol=1e-5)


@both
@pytest.mark.parametrize("portable", [False, True])
def test_the_score_test_is_the_drop_in_kl_to_second_order(family, portable):
    fit = fake_fit(with_noise(family, columns=3)[0], draws=1, chains=1)
    fit.parameters.slopes[:, 0] *= 2
    fit.parameters.slopes[:, 1:] /= 50
    reference = fit.as_reference()
    space, count = TermSpace(reference.dataset, [0]), len(fit.design.terms)
    _proj.use_portable_loops(portable)
    try:
        with worker_threads(1) as workers:
            solver = solver_for(
                space, targets_of(space, reference.draws, np.arange(1)), {}, workers
            )
            options = np.ones(count, np.uint8), np.ones((1, 1)), 2, False, lambda: None
            search = solver.searches(space.vectors(space.root))(space.candidates, *options)
            screened, exact = search.first_promises(0)
        kl = [pms.project(fit, ["a", term.name]).kl for term in fit.design.terms]
    finally:
        _proj.use_portable_loops(False)
    assert_allclose(exact[1:], kl[0] - np.array(kl[1:]), rtol=0.02)
    assert_allclose(screened[-3:], exact[-3:], rtol=0.5)


@both
@pytest.mark.parametrize(("rows", "search"), [(100, "plain"), (40, "plain"), (40, "new_rows")])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_what_fitting_every_candidate_does(family, rows, search, seed):
    fit = fake_fit(with_noise(family, rows, 60, seed)[0], draws=30, tau=0.4)
    options = {"max_size": 6, "validate": None, "clusters": 1 + 2 * seed, "search": search}
    quick, whole = (pms.select(fit, exhaustive=x, **options, **QUIET) for x in (False, True))
    assert quick.ranking == whole.ranking


def reference_of(family, change=lambda eta, cutpoints: (eta, cutpoints), recode=lambda y: y):
    fit, table = simulated_fit(family)
    eta = fit.as_reference().draws
    eta, cutpoints = change(fit.family.axis.dropped(eta.by_draw()), eta.named.get("cutpoints"))
    given = {"family_draws": {"cutpoints": cutpoints}} if family == "ordinal" else {}
    return pms.Reference(table.drop(columns="y"), recode(table.y), eta, family=family, **given)


@both
def test_reversing_the_levels_changes_nothing(family):
    def reverse(eta, cutpoints):
        return (
            (eta[..., ::-1] + 7, None) if cutpoints is None else (7 - eta, 7 - cutpoints[:, ::-1])
        )

    def recode(y):
        y = y.astype("category")
        return y.cat.reorder_categories(y.cat.categories[::-1])

    ours, theirs = (
        pms.select(x, **QUIET)
        for x in (reference_of(family), reference_of(family, reverse, recode))
    )
    pd.testing.assert_frame_equal(ours.table, theirs.table, atol=1e-6)
    new = simulated_table(family, 5, 1)
    one, other = (x.submodel(2).predict(new) for x in (ours, theirs))
    assert list(one) == list(other)[::-1]
    assert_allclose(one, other[one.columns], atol=1e-7)


def test_draws_of_the_wrong_kind_are_refused():
    with pytest.raises(ValueError, match="cutpoints must rise"):
        reference_of("ordinal", lambda eta, cutpoints: (eta, cutpoints[:, ::-1]))
    with pytest.raises(ValueError, match=r"120 rows x the classes 'bone', 'lung', 'skin'"):
        reference_of("multinomial", lambda eta, _: (eta[..., :2], None))


def test_a_posterior_s_classes_are_found_by_their_labels():
    fit, table = simulated_fit("multinomial")
    chances = fit.family.mean(fit.as_reference().draws.by_draw())[None, ..., [2, 0, 1]].swapaxes(
        2, 3
    )
    dims, coords = ("chain", "draw", "kind", "obs"), {"kind": ["skin", "bone", "lung"]}
    given = table.drop(columns="y"), table.y
    posterior = xr.Dataset({"p": (dims, chances)}, coords)
    reference = pms.Reference.from_pymc(posterior, *given, mean="p", family="multinomial")
    assert_allclose(pms.project(reference, "a").params, pms.project(fit, "a").params, atol=1e-7)


def test_a_rare_grade_s_chance_keeps_its_digits():
    def narrow(eta, cutpoints):
        return eta, cutpoints[:, [0, 0, 2]] + [0, 1e-9, 0]

    reference, table = reference_of("ordinal", narrow), simulated_table("ordinal")
    found = pms.project(reference, ["a", "b", "c", "group"], max_draws=20)
    assert_allclose(np.diff(found.cutpoints)[:, 0], 1e-9, rtol=1e-4)
    assert np.isfinite(found.log_density(table, table.y)).all()


@both
def test_folds_share_the_levels(family):
    dataset = simulated_fit(family)[0].model.dataset
    folds = make_folds(dataset, 5, None, True, np.random.default_rng(0))
    counts = [dataset.family.counts(dataset.obs.take(fold.rows)) for fold in folds]
    assert np.ptp(counts, axis=0).max() <= 1


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore")
def test_draws_that_separate_glioma_s_classes_are_projected(shared):
    """One of these draws reaches its target with coefficients of 1e4, and no step left to take."""
    table = pd.read_csv(shared("data/glioma.csv.gz"))
    rows = next(StratifiedKFold(5, shuffle=True, random_state=0).split(table, table.y))[0]
    model = pms.Model(table.iloc[rows], "y", family="multinomial")
    fit = model.fit("gibbs", chains=2, tune=70, draws=100, thin=3, **QUIET)
    kl = pms.select(fit, search="plain", validate=None, **QUIET).table.kl
    assert (np.diff(kl) < 1e-7).all()
    assert kl[20] < 0.05 * kl[0]
