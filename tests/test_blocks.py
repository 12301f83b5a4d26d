"""The contract of a sparse block, checked against pandas' dummy columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pmshrink.data import Dataset

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": RNG.normal(size=40),
        "x": RNG.normal(size=40),
        "site": np.repeat(list("abcde"), 8),
        "rater": np.tile(list("pqrs"), 10),
    }
)
DUMMIES = pd.get_dummies(TABLE[["site", "rater"]], dtype=float)
DRAWS = 2000


@pytest.fixture(scope="module")
def block():
    (block,) = Dataset.from_formula("y ~ x + (1 | site) + (1 | rater)", TABLE).obs.blocks
    return block


def draws_of(block):
    rng, shapes = np.random.default_rng(1), block.shapes((1,))
    return {name: rng.uniform(0.5, 1.5, (DRAWS, *shape)) for name, shape in shapes.items()}


def part_of(block, named):
    block.add_to(eta := np.zeros((DRAWS, len(block.codes), 1)), named)
    return eta[..., 0]


def test_a_model_without_groups_has_no_sparse_block():
    dataset = Dataset.from_formula("y ~ x", TABLE)
    assert dataset.obs.blocks == dataset.design.blocks == ()


def test_known_levels_add_their_columns_times_their_effects(block):
    named = draws_of(block)
    assert_array_equal(block.matrix.toarray(), DUMMIES)
    assert_allclose(part_of(block, named), named["group_effects"][..., 0] @ DUMMIES.T)
    assert not block.new_variance(named).any()


def test_new_levels_add_their_prior_variance(block):
    named = draws_of(block) | {"group_sd": np.tile([2.0, 0.5], (DRAWS, 1))}
    named["group_effects"][:] = 0
    new = block.read(pd.DataFrame({"site": ["z", "a", "z"], "rater": ["p", "z", "z"]}))
    expected = [4, 0.25, 4.25]
    assert_allclose(new.new_variance(named)[:, 0], expected)
    assert_allclose(part_of(new, named).var(axis=0), expected, rtol=1e-3)


def test_training_on_some_rows_keeps_only_their_columns(block):
    trained = block.trained_on(np.flatnonzero((TABLE.site != "b") & (TABLE.rater != "s")))
    assert trained.labels == [list("acde"), list("pqr")]
    assert_array_equal(trained.matrix.toarray(), DUMMIES.drop(columns=["site_b", "rater_s"]))
    assert_array_equal(trained.is_new, np.column_stack([TABLE.site == "b", TABLE.rater == "s"]))


def test_a_negated_block_takes_out_what_the_block_adds(block):
    named, partly_new = draws_of(block), block.as_new(RNG.random((40, 2)) < 0.5)
    assert_allclose(part_of(partly_new.negated, named), -part_of(partly_new, named))


@pytest.mark.parametrize("bar", ["|", "||"])
def test_converted_draws_add_the_same_in_other_units(bar):
    (block,) = Dataset.from_formula(f"y ~ (x {bar} site)", TABLE.assign(x=TABLE.x + 3)).obs.blocks
    named, basis = draws_of(block), block.basis(np.ones(40))
    named |= {name: named[name] - 1 for name in named.keys() & {"group_correlation"}}
    converted, standardized = block.converted(named, 7 * basis), block.rebased(basis)
    assert_allclose(part_of(block, converted), 7 * part_of(standardized, named), atol=1e-10)
    variance = standardized.as_new(True).new_variance(named)
    assert_allclose(block.as_new(True).new_variance(converted), 49 * variance)


def test_a_block_knows_the_ways_to_name_its_terms(block):
    assert all(map(block.is_named, ["site", "x | site", "(1 | rater)", "(1 + x || `site`)"]))
    assert not any(map(block.is_named, ["x", "log(site)", "x:site", "(1 | ward)"]))
