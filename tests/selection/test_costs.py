import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, rel_entr

import pmshrink as pms

QUIET = {"seed": 1, "progress": False, "validate": None}
NAMES = list("abcdef")


def reference(slopes, family="gaussian", rows=400, seed=0, copy=False, **options):
    """Draws that all have these slopes. With `copy`, the second column is nearly the first."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, len(NAMES))), columns=NAMES)
    X["b"] = X.a + 0.05 * X.b if copy else X.b
    eta = np.tile(X.to_numpy() @ slopes, (20, 1))
    y = rng.normal(eta[0]) if family == "gaussian" else rng.binomial(1, expit(eta[0]))
    own = {"dispersion": np.ones(20)} if family == "gaussian" else {}
    return pms.Reference(X, y, eta, family=family, **own, **options), X, eta[0]


def kl_of(family, X, eta, names):
    columns = np.column_stack([np.ones(len(X)), X[names]])
    if family == "gaussian":
        return np.log1p(np.mean(sm.OLS(eta, columns).fit().resid ** 2)) / 2
    p = expit(eta)
    q = sm.GLM(p, columns, sm.families.Binomial()).fit().mu
    return np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


@pytest.mark.filterwarnings("ignore:Perfect separation")
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_terms_are_ranked_by_kl_removed_per_cost(family):
    costs = dict(zip(NAMES, [30, 1, 4, 9, 2, 100], strict=True))
    found, X, eta = reference([0.9, 0.3, -0.5, 0.5, 0.25, 0.7], family, rows=4000)
    path = []
    for _ in NAMES:
        left = kl_of(family, X, eta, path)
        rest = [name for name in NAMES if name not in path]
        path.append(max(rest, key=lambda x: (left - kl_of(family, X, eta, [*path, x])) / costs[x]))
    selection = pms.select(found, costs=costs, **QUIET)
    assert selection.ranking == path != pms.select(found, **QUIET).ranking
    assert selection.table.cost.tolist() == np.cumsum([0, *map(costs.get, path)]).tolist()


@given(
    st.integers(0, 999), st.sampled_from(["gaussian", "binomial"]), st.sampled_from([0, 0.1, 70])
)
def test_equal_costs_leave_the_ranking_as_it_was(seed, family, cost):
    slopes, formula = np.random.default_rng(seed).normal(0, 0.5, 6), "~ s(a) + b * c + d + e + f"
    found = reference(slopes, family, 100, seed, formula=formula)[0]
    plain = pms.select(found, max_size=6, **QUIET).ranking
    assert pms.select(found, max_size=6, costs={"*": cost}, **QUIET).ranking == plain


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("costs", [{"a": 2}, {"*": 1, "a": 1.2}])
def test_of_two_near_copies_the_cheaper_is_chosen(family, costs):
    found = reference([1, 0, 0.3, 0, 0, 0], family, copy=True)[0]
    assert pms.select(found, **QUIET).ranking[0] == "a"
    assert pms.select(found, costs=costs, **QUIET).ranking[:2] == ["b", "c"]


def test_a_block_is_paid_for_once_and_forced_terms_count_from_size_0():
    found = reference([1, 0.8, 0.6, 0.5, 0, 0], blocks={"assay": ["a", "b"]})[0]
    selection = pms.select(found, costs={"assay": 300, "b": 2, "d": 7}, forced="d", **QUIET)
    table = selection.table.set_index("term")
    assert table.cost[[None, "c", "a", "b"]].tolist() == [7, 7, 307, 309]
    assert table.block[["c", "a"]].tolist() == ["other", "assay"]


def test_free_noise_does_not_come_before_a_dear_effect():
    rankings = [
        pms.select(
            reference([1, 0, 0, 0, 0, 0], rows=100, seed=seed)[0],
            costs={"a": 50, "b": 5},
            max_size=1,
            **QUIET,
        ).ranking
        for seed in range(20)
    ]
    assert rankings.count(["a"]) >= 15


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"a": -1}, "The cost of 'a' must be a number from 0 up, not -1"),
        ({"a": np.nan}, "from 0 up"),
        ({"a": "5"}, "from 0 up"),
        ({"z*": 1}, "neither a variable nor a block"),
        ({"*": 1, "?": 2}, "Two patterns"),
        ([1, 2], "must be a mapping"),
    ],
)
def test_wrong_costs_are_refused(costs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pms.select(reference(np.ones(6))[0], costs=costs, **QUIET)
