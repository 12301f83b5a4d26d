"""The kernel against plain NumPy, under each instruction set."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, khatri_rao
from scipy.special import expit

from pmshrink import _proj
from pmshrink.selection import groups
from tests.selection import plain

CASES = {"logistic": "binomial"} | {x: x for x in ("poisson", "negative_binomial", "gamma")}
each_case = pytest.mark.parametrize("case", CASES)


@pytest.fixture(autouse=True, scope="module", params=["fastest", "portable"])
def loops(request):
    _proj.use_portable_loops(request.param == "portable")
    assert request.param == "fastest" or _proj.instruction_set() == "baseline"
    yield
    _proj.use_portable_loops(False)


class Problem:
    def __init__(self, case, rows=45, size=4, targets=3, seed=0, equal=False):
        rng = np.random.default_rng(seed)
        self.case, self.family = case, CASES[case]
        self.X = rng.normal(size=(rows, size + 5))
        self.share = np.full(rows, 1 / rows) if equal else rng.dirichlet(np.full(rows, 5.0))
        self.offset = rng.normal(0, 0.3, rows)
        root = np.sqrt(self.share)[:, None]
        Z = plain.with_intercept(self.X, range(size - 1))
        self.basis = np.ascontiguousarray((np.linalg.qr(Z * root)[0] / root).T)
        eta = rng.normal(0, 1 / np.sqrt(size + 5), (targets, size + 5)) @ self.X.T
        self.means, self.phi = plain.mean(self.family, eta), rng.uniform(0.5, 8, targets)

    @property
    def arguments(self):
        targets = _proj.Layout(self.case, len(self.share)), self.means, self.phi, self.share
        return *targets, self.offset, self.basis, np.arange(len(self.means))

    def project(self, start=0.0, **options):
        coefficients = np.full((len(self.means), len(self.basis)), start)
        loss, status = _proj.project(*self.arguments, coefficients, 1e-12, **options)
        return coefficients, loss - _proj.saturated_loss(*self.arguments[:4]), status

    def promises(self, candidates, starts, weights, blur=0.0):
        """The screened drop in KL for each column, and the exact one for each term."""
        none, places = np.zeros(len(starts), np.intp), np.arange(len(candidates))
        columns = _proj.Columns(np.ascontiguousarray(candidates), places, starts, none[:0], none)
        basis = self.basis * self.basis[0, 0]  # the constant must be positive
        fits, kl, _ = self.project()
        start = _proj.saturated_loss(*self.arguments[:4]), fits * self.basis[0, 0] + blur, kl
        options = np.ones(len(starts) - 1, np.uint8), np.array([weights], float), 1, False, int
        search = _proj.IrlsSearch(*start, *self.arguments[:5], basis, columns, *options)
        return search.first_promises(0)

    def half_scores(self, terms):
        """Targets x terms."""
        given = self.family, self.basis.T
        return np.array(
            [
                plain.score_statistics(*given, terms, target, self.share, self.offset, phi) / 2
                for target, phi in zip(self.means, self.phi, strict=True)
            ]
        )


@each_case
@given(st.integers(30, 70) | st.just(1100), st.integers(1, 14), st.integers(0, 1000), st.booleans())
def test_fits_and_kl_match_plain_irls(case, rows, size, seed, equal):
    p = Problem(case, rows, size, 2, seed, equal)
    coefficients, kl, status = p.project()
    assert not status.any()
    for target, phi, found, found_kl in zip(p.means, p.phi, coefficients, kl, strict=True):
        beta = plain.fit(p.family, p.basis.T, target, p.share, p.offset, phi)
        assert_allclose(found, beta, atol=1e-6)
        mu = plain.mean(p.family, beta @ p.basis + p.offset)
        assert_allclose(found_kl, plain.kl(p.family, target, mu, p.share, phi), atol=1e-12)


@each_case
@pytest.mark.parametrize("size", [1, 3, 8])
def test_score_statistic_matches_its_formula(case, size):
    p = Problem(case, size=size)
    candidates, starts = p.X[:, size - 1 :], np.array([0, 1, 4, 6])
    weights = np.array([0.2, 0.5, 0.3])
    _, found = p.promises(candidates.T, starts, weights)
    expected = weights @ p.half_scores(np.split(candidates, starts[1:-1], axis=1))
    assert_allclose(found, expected, rtol=1e-5)


@each_case
@pytest.mark.parametrize(("size", "targets"), [(1, 1), (2, 1), (3, 1), (3, 2), (5, 1), (9, 4)])
@pytest.mark.parametrize("blur", [0, 1e-4])
def test_the_screen_is_the_score_where_clusters_have_the_same_weights(case, size, targets, blur):
    p = Problem(case, size=size, targets=targets)
    p.means[:], p.phi[:] = p.means[0], p.phi[0]
    candidates = np.random.default_rng(1).normal(size=(70, 45))
    found = p.promises(candidates, np.arange(71), np.full(targets, 1 / targets), blur)
    expected = p.half_scores(candidates[:, :, None])[0]
    assert_allclose(found, [expected, expected], atol=(1e-5 + 5 * blur) * expected.max())


def test_columns_in_the_span_add_nothing_to_the_score():
    p = Problem("logistic")
    old, new = p.X[:, 0] - 2 * p.X[:, 1], p.X[:, 5]
    candidates = np.array([old, new, new, old + new])
    _, found = p.promises(candidates, np.array([0, 1, 2, 4]), np.full(3, 1 / 3))
    assert found[0] == 0
    assert_allclose(found[2], found[1], rtol=1e-9)


@each_case
@pytest.mark.parametrize("start", [-25.0, 8.0])
def test_step_halving_recovers_from_a_wild_start(case, start):
    p = Problem(case)
    coefficients, _, status = p.project(start)
    assert not status.any()
    assert_allclose(coefficients, p.project()[0], atol=1e-6)


@each_case
@pytest.mark.parametrize(("rows", "size"), [(45, 1), (45, 7), (301, 4), (301, 19)])
def test_batches_reach_the_optima_of_single_fits(case, rows, size):
    p = Problem(case, rows, size, targets=21)
    coefficients, kl, status = p.project()
    assert not status.any()
    for target in range(21):
        alone = np.zeros((1, size))
        _proj.project(*p.arguments[:-1], np.array([target]), alone, 1e-16)
        assert_allclose(coefficients[target], alone[0], atol=1e-6)
        mu = plain.mean(p.family, alone[0] @ p.basis + p.offset)
        expected = plain.kl(p.family, p.means[target], mu, p.share, p.phi[target])
        assert_allclose(kl[target], expected, atol=1e-12)


@each_case
def test_single_precision_leaves_a_batch_few_steps_to_take(case):
    p = Problem(case, rows=301, size=10, targets=8)
    p.means[:], p.phi[:] = p.means[0], p.phi[0]
    alone = *p.arguments[:-1], np.array([0])
    too_few = max(
        steps for steps in range(20) if _proj.project(*alone, np.zeros((1, 10)), 1e-12, steps)[1]
    )
    assert not p.project(max_iterations=too_few - 1)[2].any()


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_means_beyond_single_precision_are_still_fitted(scale):
    p = Problem("poisson", targets=8)
    expected = p.project()[0]
    p.means, p.offset = p.means * scale, p.offset + np.log(scale)
    coefficients, _, status = p.project()
    assert not status.any()
    if scale > 1:  # else there is no KL to gain, and any start has converged
        assert_allclose(coefficients, expected, atol=1e-6)


@pytest.mark.parametrize("extreme", [700.0, np.inf])
def test_means_of_exactly_0_and_1_stay_finite(extreme):
    p = Problem("logistic")
    separable, random = np.sign(p.X[:, 0]), np.sign(p.X[:, 6])
    p.means = expit(extreme * np.array([separable, random, np.ones(45)]))
    coefficients, kl, status = p.project()
    assert not status.any()
    assert np.isfinite(coefficients).all()
    assert_allclose(kl[[0, 2]], 0, atol=1e-10)
    mu = expit(coefficients[1] @ p.basis + p.offset)
    assert_allclose(kl[1], plain.kl("binomial", p.means[1], mu, p.share, None))


def test_a_huge_phi_is_a_poisson():
    p = Problem("negative_binomial")
    p.phi[:] = 1e12
    for found, expected in zip(p.project(), Problem("poisson").project(), strict=True):
        assert_allclose(found, expected, atol=1e-7)


def test_each_target_has_its_own_status():
    p = Problem("logistic")
    p.means[1, 7] = np.nan
    assert p.project()[2].tolist() == [0, _proj.Status.NOT_FINITE, 0]
    assert p.project(max_iterations=1)[2][0] == _proj.Status.ITERATION_LIMIT


def test_wrong_shapes_are_refused_before_memory_is_touched():
    *targets, offset, basis, which = Problem("logistic").arguments
    with pytest.raises(ValueError, match="wrong length"):
        _proj.project(*targets, offset[:-1], basis, which, np.zeros((3, 4)), 1e-9)
    with pytest.raises(ValueError, match="wrong shape"):
        _proj.project(*targets, offset, basis, which, np.zeros((3, 5)), 1e-9)
    with pytest.raises(ValueError, match="doesn't exist"):
        _proj.project(*targets, offset, basis, which + 1, np.zeros((3, 4)), 1e-9)
    with pytest.raises(ValueError, match="don't match the layout"):
        _proj.saturated_loss(_proj.Layout("grades", 45, levels=3), *targets[1:])


def test_a_ridge_in_batches_leaves_few_steps_and_reaches_the_optimum():
    p, rng = Problem("logistic", rows=301, size=6, targets=8), np.random.default_rng(1)
    loadings = rng.normal(size=(6, 3))
    # From 0, double precision alone needs more steps than this.
    ridge = _proj.Ridge(loadings @ loadings.T)
    found, _, status = p.project(max_iterations=4, penalties=[ridge])
    assert not status.any()
    gradient = (p.means - expit(found @ p.basis + p.offset)) * p.share @ p.basis.T
    pull = found @ loadings @ loadings.T
    assert_allclose(gradient, pull, atol=1e-6)


def test_a_penalty_serves_one_call():
    p = Problem("logistic")
    ridge = _proj.Ridge(np.eye(4))
    p.project(penalties=[ridge])
    with pytest.raises(ValueError, match="already in use"):
        p.project(penalties=[ridge])


@pytest.mark.parametrize(("crossed", "most_filled"), [(False, 0), (True, 0), (True, 100)])
def test_correlated_group_columns_and_a_ridge_match_dense_least_squares(
    crossed, most_filled, monkeypatch
):
    monkeypatch.setattr(groups, "_MOST_FILLED", most_filled)
    p, rng, ones = Problem("poisson", targets=1), np.random.default_rng(1), np.ones(45)
    terms = [groups.GroupColumns(6, np.arange(45) % 5, np.array([ones, p.X[:, 7]]))]
    terms += [groups.GroupColumns(3, rng.integers(3, size=45), ones[None])] * crossed
    covariances = [np.array([[4, 2.7], [2.7, 2]]), np.array([[3.0]])][: len(terms)]
    Z = np.hstack([khatri_rao(np.eye(t.size)[:, t.levels], t.values).T for t in terms])
    count, covariance = Z.shape[1], block_diag(*covariances)
    effects, loadings = rng.normal(size=count), rng.normal(size=(4, 2))

    penalties = [
        _proj.Ridge(0.3 * loadings @ loadings.T),
        _proj.GroupPenalty(
            groups.group_pattern(terms, 1),
            effects[None],
            np.linalg.inv(covariance)[None],
            covariance.diagonal()[None].copy(),
        ),
    ]
    layout = _proj.Layout("normal", 45, group_effects=count)
    found = np.zeros((1, layout.unknowns(4)))
    problem = layout, p.means, np.ones(1), *p.arguments[3:]
    # The loss is quadratic, so with the right Hessian a second step only confirms the first.
    *_, status = _proj.project(*problem, found, 1e-12, 2, penalties=penalties)
    assert not status.any()

    prior = block_diag(
        *(np.kron(np.eye(t.size), S) for t, S in zip(terms, covariances, strict=True))
    )
    whole = np.hstack([Z, p.basis.T])
    hessian = whole.T * p.share @ whole + block_diag(
        np.linalg.inv(prior), 0.3 * loadings @ loadings.T
    )
    gradient = whole.T * p.share @ (p.means[0] - p.offset - Z @ effects)
    found[:, layout.moves] *= np.sqrt(count)
    assert_allclose(found[0], np.linalg.solve(hessian, gradient), atol=1e-7)


def test_loading_the_kernel_leaves_subnormals_alone():
    assert np.float64(1e-300) * 1e-15 > 0


def test_wild_starts_do_not_mislead_later_fits():
    p = Problem("poisson", targets=19)
    coefficients = np.zeros((19, 4))
    coefficients[:8, 0] = -690 * p.basis[0, 0]
    *_, status = _proj.project(*p.arguments, coefficients, 1e-12, 100)
    assert not status.any()
    assert_allclose(coefficients, p.project()[0], atol=1e-6)


@each_case
def test_means_match_scipy(case):
    eta = np.linspace(-490, 490, 3 * 701).reshape(3, -1)
    assert_allclose(
        _proj.means_of(_proj.Layout(case, 701), eta), plain.mean(CASES[case], eta), rtol=2e-15
    )


@each_case
@given(st.integers(0, 1000), st.sampled_from([2, 20]))
def test_a_search_s_tolerance_leaves_the_loss_all_but_exact(case, seed, targets):
    p = Problem(case, targets=targets, seed=seed)
    p.means = p.means[0] + 0.1 * (p.means - p.means[0])
    rough, exact = (
        _proj.project(*p.arguments, np.zeros((targets, 4)), t)[0] for t in (1e-7, 1e-14)
    )
    assert_allclose(rough, exact, rtol=0, atol=1e-8)
