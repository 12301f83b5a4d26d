from concurrent.futures import CancelledError

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink._base.workers import worker_threads
from pmshrink.data import Dataset
from pmshrink.selection import space
from pmshrink.selection.clusters import cluster_labels, cluster_targets
from pmshrink.selection.references.draws import StoredDraws
from pmshrink.selection.search import forward_search
from tests.selection import plain
from tests.selection.cases import (
    FAMILIES,
    labels_used,
    names,
    projpred_case,
    select,
    simulate,
)

each_family = pytest.mark.parametrize("family", FAMILIES)


def ranking(source, **options):
    return select(source, validate=None, **options).ranking


@each_family
@pytest.mark.parametrize("clusters", [1, 4, None])
def test_screened_and_exhaustive_searches_equal_brute_force(family, clusters):
    case = simulate(family, columns=10, draws=12 if clusters is None else 60, extras=True, seed=3)
    reference = case.reference()
    equal = np.full(case.draws, 1 / case.draws)
    targets = plain.cluster_targets(case, labels_used(reference, clusters), equal)
    expected = names(plain.search(case, targets, 6))
    assert ranking(reference, max_size=6, clusters=clusters) == expected
    assert ranking(reference, max_size=6, clusters=clusters, exhaustive=True) == expected


@pytest.mark.parametrize("name", ["heart", "diabetes", "bodyfat"])
def test_matches_projpred(shared, name):
    reference, expected = projpred_case(shared, name)
    assert ranking(reference, max_size=10, clusters=1) == expected["ranking"]


def test_bodyfat_begins_with_abdomen_and_weight(shared):
    assert ranking(projpred_case(shared, "bodyfat")[0])[:2] == ["abdomen", "weight"]


@given(st.sampled_from(FAMILIES), st.integers(0, 500), st.booleans())
def test_kl_never_rises_and_ends_at_0(family, seed, extras):
    case = simulate(family, rows=30, columns=4, draws=15, seed=seed, extras=extras)
    table = select(case.reference(), validate=None, clusters=3).table
    assert (np.diff(table["kl"]) <= 0).all()
    assert table["kl"].iloc[-1] == pytest.approx(0, abs=1e-12)
    assert_allclose(table["explained"].iloc[[0, -1]], [0, 1])


@given(st.sampled_from(FAMILIES), st.lists(st.floats(-8, 8), min_size=6, max_size=6))
def test_rescaling_columns_changes_no_ranking(family, powers):
    case = simulate(family, draws=20)
    rescaled = (case.X + 100) * 10.0 ** np.array(powers) * [1, -1, 1, -1, 1, -1]
    assert ranking(case.reference(rescaled), clusters=2) == ranking(case.reference(), clusters=2)


@each_family
def test_a_factor_enters_whole(family):
    case = simulate(family, columns=5, seed=2)
    level = np.digitize(case.X[:, 1], [-0.7, 0, 0.7])
    case = case.fitted(X=np.column_stack([np.delete(case.X, 1, 1), level[:, None] == [1, 2, 3]]))
    table = pd.DataFrame(case.X[:, :4], columns=list("abcd")).assign(
        f=np.array(list("pqrs"))[level]
    )
    targets = plain.cluster_targets(case, np.zeros(case.draws), np.ones(case.draws))
    expected = plain.search(case, targets, 5, terms=[[0], [1], [2], [3], [4, 5, 6]])
    selection = select(case.reference(table), validate=None, clusters=1)
    assert selection.ranking == ["abcdf"[t] for t in expected]
    assert selection.submodel(5).draws.shape[1] == 8


def reference_of(formula, table, eta, family="gaussian"):
    y = table.y if family == "gaussian" else table.y > 0
    dataset = Dataset.from_formula(formula, table.assign(y=y))
    named = {"sigma": np.ones(1)} if family == "gaussian" else {}
    return pms.Reference.from_parts(dataset, StoredDraws(np.asarray(eta)[None, :, None], named))


def noise_table(rows=200):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 9)), columns=list("abcdefghy"))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_term_brings_in_its_parents_where_it_pays_for_all_of_them(family):
    table = noise_table()
    others = 0.2 * (table.c + table.d + table.e + table.f)
    strong = ranking(reference_of("y ~ . + a:b", table, table.a * table.b + others, family))
    assert strong[:3] == ["a", "b", "a:b"]
    weak = ranking(reference_of("y ~ . + a:b", table, 0.25 * table.a * table.b + others, family))
    assert set(weak[:4]) == set("cdef") and weak[6] == "a:b"
    reference = reference_of("y ~ . + a:b", table, table.a * table.b + others, family)
    assert set(ranking(reference, max_size=2)) < set("cdef")


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("origin", [0, 200])
def test_a_cubic_is_found_whatever_the_origin(family, origin):
    table = noise_table()
    eta = 0.5 * (table.a**3 - 3 * table.a) + 0.2 * (table.c + table.d)
    formula = "y ~ I(a**3) + I(a**2) + ."
    reference = reference_of(formula, table.assign(a=table.a + 2 * origin), eta, family)
    selection = select(reference, validate=None, max_size=5)
    assert selection.ranking[:3] == ["a", "I(a ** 2)", "I(a ** 3)"]
    assert selection.table.explained.iloc[-1] > 0.95


@each_family
@pytest.mark.parametrize("exhaustive", [False, True])
def test_ties_go_to_the_first_column_and_the_span_is_skipped(family, exhaustive):
    case = simulate(family, draws=20)
    copies = [case.X[:, 0] * scale + 1 for scale in (3, -7, 0.1, 11)]
    X = np.column_stack([case.X, *copies, np.ones(60)])
    assert ranking(case.reference(X), exhaustive=exhaustive) == ranking(case.reference())


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_wide_search_ends_at_the_rank(family):
    case = simulate(family, rows=110, columns=150, draws=4, prior_sd=0.1)
    selection = select(case.reference(), validate=None, max_size=150, clusters=1)
    assert len(selection.ranking) == 109
    assert selection.table["kl"].iloc[-1] == pytest.approx(0, abs=1e-10)
    assert len(ranking(case.reference())) == 20


@each_family
@pytest.mark.parametrize("clusters", [1, 5])
def test_screening_many_candidates_finds_the_exhaustive_path(family, clusters):
    reference = simulate(family, rows=91, columns=150, draws=20, prior_sd=0.1).reference()
    options = {"max_size": 10, "clusters": clusters}
    assert ranking(reference, **options) == ranking(reference, exhaustive=True, **options)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_column_that_adds_too_little_for_single_precision_is_still_found(family):
    table = noise_table()
    eta = 2 * table.a + table.b + 0.1 * (table.c + table.d + table.e + table.f + table.g)
    reference = reference_of("y ~ .", table.assign(b=table.a + 1e-4 * table.b), eta, family)
    assert set(ranking(reference, max_size=2)) == {"a", "b"}


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_factors_that_fill_several_blocks_are_all_scored(family):
    levels = np.random.default_rng(0).choice(list("pqrst"), (300, 40))
    table = pd.DataFrame(levels).add_prefix("f").assign(y=noise_table(300).y)
    eta = 2.0 * (table.f39 == "q") + 1.2 * (table.f16 == "r") + 0.6 * (table.f3 == "s")
    assert ranking(reference_of("y ~ .", table, eta, family), max_size=3) == ["f39", "f16", "f3"]


def test_a_cancelled_search_stops_within_a_step():
    reference = simulate("binomial", rows=200, columns=300, draws=50, prior_sd=0.1).reference()
    terms = space.TermSpace(reference.dataset, ())
    with worker_threads(1) as workers:
        targets = cluster_targets(terms, reference.draws, np.arange(50), np.zeros((1, 50)), workers)
        workers.cancelled = True
        workers.map = lambda task, items: [*map(task, items)]  # leaves the check to the kernel
        with pytest.raises(CancelledError):
            forward_search(terms, targets, 1, True, workers)


def test_a_separating_reference_gives_a_finite_path():
    case = simulate("binomial", draws=10)
    case.eta = 700 * np.sign(case.eta)
    table = select(case.reference(), validate=None).table
    assert np.isfinite(table["kl"]).all()
    assert (np.diff(table["kl"]) <= 1e-12).all()


def test_forced_terms_are_left_out_of_the_ranking():
    case = simulate("binomial")
    selection = select(case.reference(unpenalized=["x0"]), validate=None)
    assert sorted(selection.ranking) == names(range(1, 6))
    assert_allclose(selection.table["kl"][0], pms.project(case.reference(), ["x0"]).kl)


def test_clusters_separate_the_modes_of_a_posterior():
    case = simulate("gaussian", draws=100)
    case.eta[::2] += 20 * case.X[:, 3]
    labels = labels_used(case.reference(), 6)
    assert not set(labels[::2]) & set(labels[1::2])


@pytest.mark.parametrize("seed", range(6))
def test_a_nearly_separating_reference_on_wide_data_converges(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 60))
    eta = (rng.standard_cauchy((30, 60)) * 5 + 200 * np.eye(60)[0]) @ X.T
    table = select(pms.Reference(X, X[:, 0] > 0, eta, family="binomial"), validate=None).table
    assert (np.diff(table["kl"]) <= 1e-9).all()


@pytest.mark.filterwarnings("error")
def test_repeated_draws_share_a_cluster_and_leave_none_empty():
    case = simulate("binomial", draws=5)
    case.eta = np.tile(case.eta, (12, 1))
    reference = case.reference()
    rng = np.random.default_rng(0)
    labels = cluster_labels(space.TermSpace(reference.dataset, ()), reference.draws, 20, rng)
    assert (labels.reshape(12, 5) == labels[:5]).all()
    assert sorted(labels[:5]) == list(range(5))
