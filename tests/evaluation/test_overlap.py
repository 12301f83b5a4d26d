import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pmshrink import Model, evaluate, project, select
from pmshrink.data import Dataset, Weights
from pmshrink.evaluation.overlap import training_rows_among
from tests.evaluation.models import QUIET, fixed
from tests.fakes import fake_fit, simulated_fit, simulated_table


@pytest.fixture(scope="module")
def chosen():
    fit, table = simulated_fit("binomial")
    return select(fit, max_size=2, validate=None, **QUIET).submodel(2), fit, table


def discrete(rows, columns, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(0, 2, (rows, columns))).add_prefix("x")
    return table.assign(y=rng.binomial(1, expit(3 * table.x0 - 2)))


def found_in(training, new, **options):
    dataset = Dataset.from_formula("y ~ .", training, weight_type="frequency", **options)
    obs = dataset.outcome.read(new, need_y=True, need_weights=True)
    return training_rows_among(
        dataset, dataset.design.variables[:2], new, obs, Weights(obs.weights)
    )


FRESH = simulated_table("binomial", 200, seed=1)
DISGUISES = {
    "as they are": lambda t: t,
    "shuffled": lambda t: t.sample(frac=1, random_state=0).reset_index(drop=True),
    "a few": lambda t: t[5:9].reset_index(drop=True),
    "own columns": lambda t: t[["y", "b", "a"]].reset_index(drop=True),
    "other columns changed": lambda t: t.assign(c=0.0).reset_index(drop=True),
    "float32": lambda t: t.astype({"a": "float32", "b": "float32"}).reset_index(drop=True),
    "through a file": lambda t: pd.read_csv(io.StringIO(t.to_csv(index=False))),
    "among new rows": lambda t: pd.concat([FRESH, t[:30]], ignore_index=True),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_selected_submodel_refuses_the_rows_that_chose_it(chosen, disguise):
    submodel, _, table = chosen
    with pytest.raises(ValueError, match=r"rows that chose it.*Leave data out"):
        evaluate(submodel, DISGUISES[disguise](table))


def test_so_does_a_selected_baseline(chosen):
    submodel, fit, table = chosen
    with pytest.raises(ValueError, match="baseline is a selected submodel"):
        evaluate(fit, table, baseline=submodel)


def test_arrays_are_recognized():
    table = simulated_table("gaussian")
    X, y = table[["a", "b", "c"]].to_numpy(), table.y.to_numpy()
    submodel = select(fake_fit(Model(X[:80], y[:80])), validate=None, **QUIET).submodel(1)
    assert evaluate(submodel, X[80:], y[80:]).notes == ()
    with pytest.raises(ValueError, match="about 20 of the 60 rows"):
        evaluate(submodel, X[60:], y[60:])


def test_other_overlaps_get_a_note(chosen):
    submodel, fit, table = chosen
    for model in (fit, project(fit, ["a"])):
        assert "all 120 rows are among" in evaluate(model, table).summary().as_text()
    assert "about 2 of the 202" in evaluate(submodel, pd.concat([FRESH, table[:2]])).notes[0]
    assert "not checked" in evaluate(fixed("y ~ a", table, [0, 1]), table).notes[0]
    assert evaluate(submodel, FRESH).notes == ()


@pytest.mark.parametrize("columns", [2, 5, 9, 13])
@pytest.mark.parametrize(("old", "new"), [(40, 1000), (300, 300), (300, 15)])
def test_chance_coincidences_are_no_overlap(columns, old, new):
    for seed in range(2):
        assert not found_in(discrete(old, columns, seed), discrete(new, columns, 100 + seed))


@pytest.mark.parametrize("columns", [3, 9, 13])
def test_discrete_training_rows_are_found(columns):
    table = discrete(300, columns, 0)
    shuffled = table.sample(frac=1, random_state=0)
    assert found_in(table, shuffled.reset_index(drop=True)) == 300
    assert found_in(table, shuffled[:100]) == 100


def test_unlabelled_discrete_rows_are_counted_beyond_chance():
    table = discrete(300, 10, 0)
    mixed = pd.concat([discrete(150, 10, 1), table[:150]], ignore_index=True)
    assert found_in(table, mixed) == pytest.approx(150, abs=50)


@pytest.mark.parametrize("table", [discrete(200, 12, 0), simulated_table("binomial")])
def test_a_repeated_experiment_is_new(table):
    flipped = np.random.default_rng(1).random(len(table)) < 0.15
    assert not found_in(table, table.assign(y=table.y ^ flipped))


def test_tables_of_counted_patterns_are_told_apart():
    old, new = (discrete(400, 4, s).value_counts(sort=False).reset_index(name="n") for s in (0, 1))
    assert not found_in(old, new, weights="n")
    assert found_in(old, old[::-1].reset_index(drop=True), weights="n") == len(old)


def test_labels_are_matched_as_a_model_matches_them():
    old = simulated_table("binomial")[["group", "a", "y"]]
    assert found_in(old, old.assign(group=old.group + " ")) == len(old)
