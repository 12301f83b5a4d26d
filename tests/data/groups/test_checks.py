import numpy as np
import pandas as pd
import pytest

import pmshrink as pms
from tests.data.examples import build

FORMULA = "y ~ x + (1 | set)"
REFUSAL = r"\(1 \| set\) are matched sets.*ConditionalLogit.*groups='set'"


def matched(sets=40, size=2):
    rows = np.arange(sets * size)
    x = np.random.default_rng(0).normal(size=len(rows))
    return pd.DataFrame({"y": 1 * (rows % size == 0), "x": x, "set": rows // size})


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize(
    "options", [{}, {"event": 0}, {"family": "ordinal"}, {"family": "multinomial"}]
)
def test_sets_of_one_case_are_refused(size, options):
    with pytest.raises(ValueError, match=REFUSAL):
        pms.Model(matched(size=size), "y", group_effects="set", **options)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda t: t.assign(y=t.y * (1 + t.set % 2)), {"family": "multinomial"}),
        (lambda t: t.assign(n=4 - 3 * t.y), {"trials": "n"}),
        (lambda t: t.assign(w=4 - 3 * t.y), {"weights": "w", "weight_type": "frequency"}),
        (lambda t: t.assign(w=1 + t.set % 3), {"weights": "w", "weight_type": "frequency"}),
        (lambda t: t.assign(w=np.exp(t.x)), {"weights": "w", "weight_type": "sampling"}),
        (lambda t: t.drop(index=[0, 3, 6, 10, 11]), {}),
        (lambda t: t.assign(set=t.set.clip(1)), {}),
        (lambda t: t.assign(x=t.x.mask(t.x > 0.5)), {"missing": "drop"}),
    ],
    ids=["subtypes", "trials", "copies", "copied sets", "survey", "lost", "merged", "dropped"],
)
def test_they_are_seen_in_other_forms(change, options):
    with pytest.raises(ValueError, match=REFUSAL):
        build(FORMULA, change(matched(60, 3)), **options)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (matched(3), {}),
        (matched().assign(set=np.arange(80)), {}),
        (matched().assign(w=np.arange(80) % 7 + 2), {"weights": "w", "weight_type": "frequency"}),
        (matched(100, 4).assign(y=lambda t: t.y * (t.set % 2)), {}),
    ],
    ids=["tiny", "a row each", "counts of each outcome", "periods until an event or censoring"],
)
def test_designs_that_only_look_alike_are_taken(table, options):
    assert build(FORMULA, table, **options).design.blocks[0].terms


def test_chance_seldom_passes_for_matching():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(100):
        table = matched(rng.integers(4, 12), rng.integers(2, 5))
        table["y"] = rng.permutation(table.y)  # as many cases as sets, which is the worst case
        try:
            build(FORMULA, table)
        except ValueError:
            refused += 1
    assert refused <= 2


def test_a_real_matched_study_is_refused_and_the_advice_can_be_followed(shared):
    table = pd.read_csv(shared("data/infert.csv"))
    with pytest.raises(ValueError, match="83 of the 83 hold exactly one case"):
        pms.Model.from_formula("y ~ induced + spontaneous + (1 | stratum)", table)
    matching = ["age", "parity", "education"]
    model = pms.Model.from_formula("y ~ . - stratum - pooled_stratum", table, unpenalized=matching)
    assert model.dataset.row_labels("stratum", "groups").max() == 82
