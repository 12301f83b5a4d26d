import numpy as np
import pandas as pd
import pytest

import pmshrink as pms

NAMES = ["age", "sex", "mrna_1", "mrna_2", "mrna_[3]", "il6", "a*b", "axb"]
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 9)), columns=[*NAMES, "y"])


def model(blocks, formula="y ~ .", **options):
    return pms.Model.from_formula(formula, TABLE, blocks=blocks, **options)


def test_names_and_patterns_make_blocks_and_the_rest_make_one_more():
    blocks = {"clinical": ["age", "se?"], "mrna": "mrna_*", "odd": "a*b"}
    assert model(blocks).dataset.design.column_blocks == {
        "clinical": ("age", "sex"),
        "mrna": ("mrna_1", "mrna_2", "mrna_[3]"),
        "odd": ("a*b",),
        "other": ("il6", "axb"),
    }


def test_a_term_of_two_blocks_is_in_neither_and_curves_have_their_own():
    found = model({"c": ["age", "sex"], "m": "mrna_1"}, "y ~ s(age) + age * sex + age * mrna_1")
    names = found.prior_columns.names
    by_block = {block.name: names[block.columns].tolist() for block in found.problem.shrunk}
    assert by_block == {
        "c": ["age", "sex", "age:sex"],
        "m": ["mrna_1"],
        "other": ["age:mrna_1"],
        "curves": [f"s(age)[{at}]" for at in range(1, 7)],
    }


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"m": "mirna_*"}, r"'mirna_\*', which matches no predictor"),
        ({"m": "mrna_"}, r"write 'mrna_\*'"),
        ({"c": ["agee"]}, "Did you mean 'age'"),
        ({"c": "y"}, "matches no predictor"),
        ({"c": []}, "names no column"),
        ({"c": "age", "d": "a*"}, "Column 'age' is in two blocks, 'c' and 'd'"),
        ({"other": "age"}, "needs another name"),
        ({1: "age"}, "must be text"),
        (["age"], "must be a mapping"),
        ({f"b{at}": "age" for at in range(61)}, "the limit is 60"),
    ],
)
def test_wrong_blocks_are_refused(blocks, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model(blocks)


def test_a_guess_at_the_nonzero_columns_suits_each_block():
    prior = pms.RegularizedHorseshoe(expected_nonzero=4)
    blocks = model({"c": ["age", "sex"]}, "y ~ . + s(age)", prior=prior).problem.shrunk
    assert {x.name: x.prior.expected_nonzero for x in blocks} == {
        "other": 3,
        "c": 1,
        "curves": None,
    }


def test_a_restricted_model_is_the_model_of_those_terms():
    whole = model(
        {"c": ["age", "sex"]}, "y ~ s(age) + sex + il6 + age:il6", unpenalized=["sex", "il6"]
    )
    part = whole.restricted(whole.dataset.design.find(["age", "s(age)", "sex"], "terms"))
    alone = model({"c": ["age", "sex"]}, "y ~ s(age) + sex", unpenalized="sex")
    np.testing.assert_allclose(part.problem.X, alone.problem.X)
    assert part.unpenalized == ("sex",)
    assert part.dataset.table["age"].equals(TABLE["age"])
