import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import pmshrink as pms
from pmshrink.data.groups.terms import Grouping
from tests.fakes import grouped_model, grouped_table

TABLE = grouped_table("gaussian")


def dataset(formula, table=TABLE, **options):
    return pms.Model.from_formula(formula, table, **options).dataset


@pytest.mark.parametrize(
    ("written", "names", "sizes"),
    [
        ("(1|site)", ["site"], [8]),
        ("(1 | site) + (1 | rater)", ["site", "rater"], [8, 5]),
        ("(1 | site/ward)", ["site", "site:ward"], [8, 16]),
        ("(1 | site:ward) + (1 || site)", ["site:ward", "site"], [16, 8]),
        ("(1 | site) + (1 | `site`)", ["site"], [8]),
    ],
)
def test_the_ways_to_write_group_terms(written, names, sizes):
    for formula in f"y ~ a + {written}", f"y ~ {written} + a":
        design = dataset(formula).design
        assert [each.name for each in design.blocks[0].terms] == names
        assert [len(each.levels) for each in design.blocks[0].terms] == sizes
        assert design.column_names == ("a",)


def test_a_dot_leaves_out_the_groups_as_the_option_does():
    by_formula = dataset("y ~ . + (1 | site/ward)")
    by_option = pms.Model(TABLE.drop(columns="y"), TABLE.y, group_effects="site/ward").dataset
    assert by_formula.design.column_names == ("a", "b", "c", "size", "rater")
    assert_array_equal(by_formula.X, by_option.X)
    assert_array_equal(by_formula.obs.blocks[0].codes, by_option.obs.blocks[0].codes)


def test_a_bar_in_a_call_or_a_name_is_no_group_term():
    table = TABLE.assign(**{"(1 | x)": TABLE.c})
    design = dataset("y ~ I((a > 0) | (b > 0)) + `(1 | x)`", table).design
    assert len(design.terms) == 2 and not design.blocks


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a * (1 | site)", "brackets of its own"),
        ("y ~ a + (1 | site + rater)", r"\(1 \| a\) \+ \(1 \| b\)"),
        ("y ~ a + (1 | sight)", "no column 'sight'"),
        ("y ~ a + (1 | y)", "also among the predictors"),
        ("y ~ a + (1 | c)", "a level for each row"),
        ("y ~ a + (1 | same)", "single level"),
    ],
)
def test_what_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        dataset(formula, TABLE.assign(same="x"))


def test_options_that_are_refused():
    with pytest.raises(ValueError, match="names the group term 'site'"):
        grouped_model("gaussian", unpenalized="site")
    with pytest.raises(TypeError, match="Add the groups to X"):
        pms.Model(TABLE[["a"]], TABLE.y, group_effects=TABLE.site)
    many = TABLE.assign(**{f"g{k}": np.arange(120) % (k + 2) for k in range(11)})
    with pytest.raises(ValueError, match="limit is 10"):
        dataset("y ~ a" + "".join(f" + (1 | g{k})" for k in range(11)), many)


def test_a_gap_in_the_groups_is_never_imputed():
    table = TABLE.assign(site=TABLE.site.mask(TABLE.index < 3))
    with pytest.raises(ValueError, match=r"missing values \(NaN\) in 'site' \(3\)"):
        dataset("y ~ a + (1 | site)", table)
    for missing in "drop", "impute":
        found = dataset("y ~ a + (1 | site)", table, missing=missing)
        assert_array_equal(found.kept, np.arange(3, 120))
        assert "'site' (3)" in found.notes[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda rater: rater.astype(float),
        lambda rater: rater.astype(str),
        lambda rater: rater.astype("Int64"),
        lambda rater: pd.Categorical(rater, range(9)),
    ],
)
def test_labels_of_another_type_are_the_same_groups(change):
    own, changed = dataset("y ~ a + (1 | rater)"), TABLE.assign(rater=change(TABLE.rater))
    assert_array_equal(own.design.blocks[0].terms[0].codes(changed), own.obs.blocks[0].codes[:, 0])
    assert_array_equal(
        dataset("y ~ a + (1 | rater)", changed).obs.blocks[0].codes, own.obs.blocks[0].codes
    )


def test_a_polars_table():
    formula = "y ~ a + (1 | site/ward)"
    assert_array_equal(
        dataset(formula, pl.from_pandas(TABLE)).obs.blocks[0].codes,
        dataset(formula).obs.blocks[0].codes,
    )


def test_a_misspelt_group_is_no_new_one():
    (grouping,) = dataset("y ~ a + (1 | site)").design.blocks[0].terms
    with pytest.raises(ValueError, match="'S001', which the model spells 's001'"):
        grouping.codes(pd.DataFrame({"site": ["S001"]}))
    with pytest.raises(ValueError, match="Spell them alike"):
        dataset("y ~ a + (1 | site)", TABLE.assign(site=TABLE.site.mask(TABLE.index == 0, "S001")))


pairs = st.lists(st.tuples(st.sampled_from("pqr"), st.integers(0, 3)), min_size=1, max_size=12)


@given(pairs, pairs)
def test_rows_share_a_code_just_when_they_share_their_labels(trained, new):
    trained = [("p", 0), ("q", 0), *trained]
    grouping = Grouping.learn(["u", "v"], pd.DataFrame(trained, columns=["u", "v"]))
    codes = grouping.codes(pd.DataFrame(new, columns=["u", "v"]))
    for code, row in zip(codes, new, strict=True):
        assert grouping.levels[code] == row if row in trained else code < 0
    assert len(set(zip(codes, new, strict=True))) == len(set(codes)) == len(set(new))


def test_a_fold_knows_only_its_training_groups():
    whole = dataset("y ~ a + (1 | site/ward)")
    held = (TABLE.site == "s002").to_numpy()
    fold, alone = whole.reweighted(1.0 * ~held), dataset("y ~ a + (1 | site/ward)", TABLE[~held])
    assert [g.levels for g in fold.design.blocks[0].terms] == [
        g.levels for g in alone.design.blocks[0].terms
    ]
    assert_array_equal(fold.obs.blocks[0].codes[~held], alone.obs.blocks[0].codes)
    assert (fold.obs.blocks[0].codes[held] < 0).all()


@pytest.mark.parametrize("column", [TABLE["size"], np.where(TABLE["size"] > 0, "big", "small")])
def test_a_group_s_own_column_is_not_imputed_within_groups(column):
    table, formula = TABLE.assign(own=column), "y ~ a + own + (1 | site)"
    gappy = table.assign(own=table.own.mask(table.index % 20 == 0))
    with pytest.raises(ValueError, match="'own' varies largely between the groups of 'site'"):
        dataset(formula, gappy, missing="impute")
    mended = gappy.assign(own=gappy.own.fillna(gappy.groupby(["site"]).own.transform("first")))
    assert_array_equal(dataset(formula, mended, missing="impute").X, dataset(formula, table).X)
    unmeasured = table.assign(own=table.own.mask(table.site == "s001"))
    assert len(dataset(formula, unmeasured, missing="impute").X) == 120


def test_other_columns_are_imputed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2000))).mask(rng.random((120, 2000)) < 0.3)
    model = pms.Model(
        X.assign(site=np.arange(120) // 4), TABLE.y, group_effects="site", missing="impute"
    )
    assert np.isfinite(model.dataset.X).all()


def test_known_groups_do_not_pass_for_new_ones():
    days = pd.Series(pd.to_datetime("2020-01-01") + pd.to_timedelta(TABLE.rater, "D"))
    own = dataset("y ~ a + (1 | day)", TABLE.assign(day=days))
    for again in days.dt.date, days.astype(str):
        assert_array_equal(
            own.design.blocks[0].terms[0].codes(again.to_frame("day")),
            own.obs.blocks[0].codes[:, 0],
        )
    with pytest.raises(ValueError, match=r"'Day'\. Name it 'day'"):
        own.design.blocks[0].terms[0].codes(days.to_frame("Day"))


def test_labels_with_colons_stay_apart():
    table = TABLE.assign(site=["a", "a:b"] * 60, ward=["b:c", "c"] * 60)
    own = dataset("y ~ a + (1 | site:ward)", table)
    assert own.design.blocks[0].terms[0].labels == ["a:`b:c`", "`a:b`:c"]
    assert_array_equal(own.row_labels("site:ward", "groups"), own.obs.blocks[0].codes[:, 0])
