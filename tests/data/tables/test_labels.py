"""A table as people type it gives the clean table's result, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pmshrink.data import Dataset
from pmshrink.data.tables.labels import find_labels, label_codes, match_labels

ROWS = 24


def table(**columns):
    rng = np.random.default_rng(0)
    cells = {name: pd.Series(np.resize(np.array(x, object), ROWS)) for name, x in columns.items()}
    numbers = {"x": rng.normal(size=ROWS), "y": rng.normal(size=ROWS), "t": np.arange(ROWS) + 1.0}
    return pd.DataFrame(numbers | cells).infer_objects()


USES = [
    ("y ~ x + s", {}),
    ("y ~ x + I(s == 'Dead')", {}),
    ("y ~ x + I(s != 'Dead')", {}),
    ("y ~ x + isin(s, ['Dead'])", {}),
    ("y ~ x + (1 | s)", {}),
    ("s ~ x", {"event": "Dead"}),
    ("s ~ x", {"family": "multinomial"}),
    ("I(s == 'Dead') ~ x", {}),
    ("I(s != 'Dead') ~ x", {}),
    ("isin(s, ['Dead']) ~ x", {}),
    ("Surv(t, s == 'Dead') ~ x", {}),
    ("Surv(t, s) ~ x", {"event": "Dead"}),
    ("y ~ x", {"offset": "where(s == 'Dead', 1, 0)"}),
]


def read(dataset, new):
    obs, groups = (
        dataset.outcome.read(new, need_y=True),
        [block.read(new).codes for block in dataset.design.blocks],
    )
    dataset.design.require_known_codes(new)
    columns = [dataset.design.matrix(new), obs.y, obs.offset]
    return np.column_stack([*columns, *groups])


@pytest.mark.parametrize(("formula", "options"), [*USES, ("y ~ C(s, reference='Not dead ')", {})])
def test_spaces_around_a_label_change_nothing(formula, options):
    clean = table(s=["Dead", "Not dead", "Dead"])
    typed = table(s=["Dead ", "Not dead", " Dead", "Dead", "Not  dead\xa0", "Dead\t"])
    ours, theirs = (Dataset.from_formula(formula, each, **options) for each in (typed, clean))
    assert ours.design.column_names == theirs.design.column_names
    assert_array_equal(ours.X, theirs.X)
    assert_array_equal(ours.obs.y, theirs.obs.y)
    assert_array_equal(ours.obs.offset, theirs.obs.offset)
    assert_array_equal(read(ours, clean), read(theirs, clean))
    assert_array_equal(read(theirs, typed), read(theirs, clean))


@pytest.mark.parametrize(("formula", "options"), USES)
def test_a_label_in_another_case_is_refused_in_training_and_in_new_rows(formula, options):
    with pytest.raises(ValueError, match=r"'s'.*'Dead', 'dead'"):
        Dataset.from_formula(formula, table(s=["Dead", "Alive", "dead"]), **options)
    dataset = Dataset.from_formula(formula, table(s=["Dead", "Alive"]), unseen="average", **options)
    with pytest.raises(ValueError, match=r"'s'.*'dead'"):
        read(dataset, table(s=["dead", "Alive"]))


def test_a_condition_passed_with_new_rows_matches_labels_too():
    outcome = Dataset.from_formula("s ~ x", table(s=[0, 1])).outcome
    found = outcome.read(table(r=["Dead ", "Alive"]), y="I(r == 'Dead')", need_y=True)
    assert_array_equal(found.y, np.resize([1, 0], ROWS))
    with pytest.raises(ValueError, match="'dead', which the model spells 'Dead'"):
        outcome.read(table(r=["dead", "Alive"]), y="I(r == 'Dead')", need_y=True)


@pytest.mark.parametrize(
    "formula",
    [
        "Surv(t, s == 1) ~ x",
        "Surv(t, s > 0) ~ x",
        "Surv(t, ~s) ~ x",
        "I(s != 0) ~ x",
        "isin(s, [1]) ~ x",
        "isin(s, [1, 2]) ~ x",
        "y ~ x + I(s == 1)",
        "y ~ x + I(s > 0.5)",
        "y ~ C(s == 1)",
        "y ~ where(s == 1, x, 0)",
    ],
)
def test_a_conditions_column_in_another_coding_is_refused(formula):
    dataset = Dataset.from_formula(formula, table(s=[0, 1]))
    assert_array_equal(read(dataset, table(s=[False, True])), read(dataset, table(s=[0, 1])))
    with pytest.raises(ValueError, match=r"'s' has the value 2, but .* was fitted to 0, 1,"):
        read(dataset, table(s=[1, 2]))


@pytest.mark.parametrize(
    ("formula", "values", "options"),
    [
        ("y ~ s + I(s == 0)", [0, 1, 2], {}),
        ("y ~ I(s == 0)", range(12), {}),
        ("y ~ I(s > 0)", [0, 1, 2], {}),
        ("y ~ I(s == 0)", [0, 1, 2], {}),
        ("y ~ I(s == 0)", [0, 3], {}),
        ("y ~ I(s == 0)", [0, 1], {"unseen": "average"}),
    ],
)
def test_a_tested_quantity_may_take_new_values(formula, values, options):
    dataset = Dataset.from_formula(formula, table(s=list(values)), **options)
    assert set(read(dataset, table(s=[0, 99]))[:2, -3]) == {0, 1}


def test_a_new_label_is_just_another_in_a_predictor_with_three():
    sites, new = table(s=["York", "Hull", "Bath"]), table(s=["York", "Ely"])
    assert_array_equal(read(Dataset.from_formula("y ~ I(s == 'York')", sites), new)[:2, 0], [1, 0])
    two = table(s=["York", "Hull"])
    for formula, rows in ("I(s == 'York') ~ x", sites), ("y ~ I(s == 'York')", two):
        with pytest.raises(ValueError, match=r"'Ely', but .* coded differently"):
            read(Dataset.from_formula(formula, rows), new)


def test_a_condition_on_many_labels_keeps_none_of_the_others():
    dataset = Dataset.from_formula("y ~ I(s == 'a')", table(s=list("abcdefghijkl")))
    assert dataset.design.parts[0].expression.known == {"s": ("a",)}
    assert_array_equal(read(dataset, table(s=["a ", "z"]))[:2, 0], [1, 0])


def test_a_categorical_keeps_genotypes_apart_in_a_condition():
    cells = table(s=["AA", "Aa", "aa"]).astype({"s": "category"})
    dataset = Dataset.from_formula("y ~ I(s == 'aa')", cells)
    assert_array_equal(read(dataset, table(s=["AA", "Aa", "aa"]))[:3, 0], [0, 0, 1])


def test_a_listed_label_may_be_absent_but_not_misspelt():
    cells = table(s=["a", "b", "c"])
    assert "'z', which no row" in Dataset.from_formula("y ~ isin(s, ['a', 'z'])", cells).notes[0]
    with pytest.raises(ValueError, match="'B', which no row holds"):
        Dataset.from_formula("isin(s, ['a', 'B']) ~ x", cells)


def test_codes_are_not_compared_with_text():
    with pytest.raises(ValueError, match="compares text with a number"):
        Dataset.from_formula("y ~ I(s == 'Dead')", table(s=[False, True]))


def test_two_compared_columns_must_be_spelt_alike():
    dataset = Dataset.from_formula("y ~ I(r == s)", table(r=["a ", "b "], s=["a", "a", "b", "b"]))
    assert_array_equal(dataset.X[:4, 0], [1, 0, 0, 1])
    with pytest.raises(ValueError, match="'A', 'a'"):
        Dataset.from_formula("y ~ I(r == s)", table(r=["A", "b"], s=["a", "a", "b", "b"]))


def test_a_float32_equals_the_code_that_it_was_made_from():
    cells = table(s=[0.1, 0.7]).astype({"s": "float32"})
    assert_array_equal(Dataset.from_formula("y ~ I(s == 0.7)", cells).X[:2, 0], [0, 1])


@pytest.mark.parametrize("right", ["I(s >= 0.7)", "I(0.7 <= s) + s", "I(0.7 <= s < 9)"])
def test_a_float32_is_not_below_the_threshold_that_it_was_made_from(right):
    cells = table(s=np.arange(24) / 10)
    single = cells.astype({"s": "float32"})
    for training in cells, single:
        dataset = Dataset.from_formula(f"y ~ {right}", training)
        assert_array_equal(dataset.X[:, 0], np.arange(24) >= 7)
        assert_array_equal(read(dataset, single)[:, 0], np.arange(24) >= 7)


@pytest.mark.parametrize("formula", ["y ~ x + (1 | s)", "y ~ x + C(s)"])
@pytest.mark.parametrize("spellings", [["007", "011"], ["7.0", "11.0"], [" 7", "11"]])
def test_a_number_matches_however_another_table_writes_it(formula, spellings):
    text, numbers = table(s=spellings), table(s=[7, 11])
    for training, new in (text, numbers), (numbers, text):
        dataset = Dataset.from_formula(formula, training)
        assert_array_equal(read(dataset, new), read(dataset, training))


@pytest.mark.parametrize("twin", ["1.0", "01", "+1", "True"])
def test_two_spellings_of_a_number_in_one_column_are_refused(twin):
    cells = table(s=["1", twin, "2"])
    with pytest.raises(ValueError, match="the way a number is written"):
        Dataset.from_formula("y ~ x + (1 | s)", cells)
    with pytest.raises(ValueError, match="the way a number is written"):
        Dataset.from_formula("y ~ x", cells).row_labels("s", "groups")


def test_a_number_that_could_be_either_of_two_levels_is_refused():
    assert_array_equal(find_labels("s", ["1.10", "1.1"], ["1.1", "1.10"]), [1, 0])
    with pytest.raises(ValueError, match="'7', which the model spells '07' or '007'"):
        find_labels("s", ["7"], ["07", "007"])


def test_long_ids_and_wells_stay_apart():
    labels = ["12345678901234567890123456789012", "12345678901234567890123456789013", "1E2", "100"]
    assert_array_equal(label_codes(pd.Series(labels)), [0, 1, 2, 3])


@pytest.mark.parametrize("by", ["s", "s:r", "values"])
def test_groups_for_validation_join_a_patients_visits(by):
    cells = table(s=["P7", "P8", "P7 ", " P8"], r=["a"])
    dataset = Dataset.from_formula("y ~ x", cells)
    codes = dataset.row_labels(cells.s.tolist() if by == "values" else by, "groups")
    assert_array_equal(codes, np.resize([0, 1], ROWS))
    cells = table(s=["P7", "P8", "p7"], r=["a"])
    with pytest.raises(ValueError, match="'P7', 'p7'"):
        Dataset.from_formula("y ~ x", cells).row_labels(cells.s if by == "values" else by, "groups")


def test_a_site_is_found_in_the_index():
    cells = table(s=["Lyon", "Oslo", "Rome"])
    dataset = Dataset.from_formula("y ~ x + (1 | s)", cells)
    (block,) = dataset.design.blocks
    for new in cells.set_index("s"), cells.set_index(["t", "s"]):
        assert_array_equal(block.read(new).codes, dataset.obs.blocks[0].codes)
    with pytest.raises(ValueError, match="the index 'S'"):
        block.read(cells.set_index("s").rename_axis("S"))
    with pytest.raises(ValueError, match=r"rename_axis\('s'\)"):
        block.read(cells.set_index("s").rename_axis(None))
    assert (block.read(cells.drop(columns="s")).codes < 0).all()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("aA 01.", min_size=1, max_size=3), min_size=1, max_size=6, unique=True))
def test_a_level_matches_itself_and_no_match_depends_on_other_rows(levels):
    assert_array_equal(match_labels(levels, levels), range(len(levels)))
    others = [f" {level}0" for level in levels]
    assert match_labels(others, levels).tolist() == [match_labels([x], levels)[0] for x in others]
