import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pmshrink.data import Dataset
from pmshrink.storage.designs import OUTCOME
from tests.data.examples import build, clean, term_names
from tests.storage.round_trips import round_trip


def of(values, **options):
    return Dataset.from_arrays(clean()[["x"]], np.resize(np.array(values), 60), **options)


@pytest.mark.parametrize(
    ("values", "options", "family", "start"),
    [
        ([0, 1], {}, "binomial", [0, 1]),
        ([True, False], {}, "binomial", [1, 0]),
        ([0.0, 1.0], {"event": 0}, "binomial", [1, 0]),
        ([True, False], {"event": 1}, "binomial", [1, 0]),
        ([1.0, 2.0], {"event": 2}, "binomial", [0, 1]),
        (["ill", "well"], {"event": "ill"}, "binomial", [1, 0]),
        ([3, 0, 5], {"trials": 5}, "binomial", [3, 0]),
        ([2], {"trials": 5}, "binomial", [2, 2]),
        ([0.5, 1, 2], {}, "gaussian", [0.5, 1]),
        ([-1, 0, 1], {}, "gaussian", [-1, 0]),
        (range(100, 160), {}, "gaussian", [100, 101]),
        ([1, 2], {"family": "gaussian"}, "gaussian", [1, 2]),
        ([0, 10**6, 3], {"family": "poisson"}, "poisson", [0, 10**6]),
    ],
)
def test_family_and_coding(values, options, family, start):
    dataset = of(values, **options)
    assert dataset.family.name == family
    assert_array_equal(dataset.obs.y[:2], start)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2, 3], {}, "family="),
        (range(60), {}, "family="),
        (range(100, 160), {"offset": 1.0}, "family="),
        ([1, 2], {}, "values 1, 2. Say which of them is the event, with event=.$"),
        (["no", "yes"], {}, "'no', 'yes'. Say which of them is the event, with event=.$"),
        (["no", "yes"], {"event": "Yes"}, "event='Yes' is not a value"),
        (["no", "yes", "Yes"], {"event": "yes"}, "differ only in case"),
        (["a", "b", "c"], {"event": "a"}, "3 values"),
        (["1.5", "2", "<1"], {}, "should hold numbers.*'<1'"),
        (["no", "yes"], {"family": "gaussian"}, "should hold numbers"),
        ([0, 1, 2], {"family": "binomial"}, "3 values"),
        ([0, 1], {"family": "gaussian", "event": 1}, "event needs"),
        ([0, 1], {"family": "poisson", "trials": 2}, "trials needs"),
        ([0, 1], {"family": "logistic"}, "family must be one of"),
        ([0, 1], {"missing": "omit"}, "missing must be one of"),
        ([0, 1], {"unseen": "zero"}, "unseen must be one of"),
        ([0, 6], {"trials": 5}, "count successes.*6"),
        ([0, 1], {"trials": 2.5}, "trials must be whole.*2.5"),
        ([0, 1], {"trials": 0}, "where trials is 0"),
        ([0, 1], {"weights": -1}, "weights must not be negative"),
        ([0, 1], {"weights": 0}, "no rows"),
        ([0, 1], {"weights": "w"}, "weights='w'.*no column"),
        ([0, 1], {"offset": np.inf}, "'offset' holds an infinite"),
        ([0, 1, -2], {"family": "poisson"}, "counts.*-2"),
        ([0, 1, 2.5], {"family": "negative_binomial"}, "counts.*2.5"),
        ([3.5], {}, "constant"),
        (["yes"], {"event": "yes"}, "constant"),
        ([5], {"trials": 5}, "constant"),
        ([0, 1], {"weights": [0, 1] * 30}, "constant"),
        ([0.5, 1.5, 3], {"offset": [0.5, 1.5, 3] * 20}, "constant"),
    ],
)
def test_bad_outcomes_are_refused(values, options, message):
    with pytest.raises(ValueError, match=message):
        of(values, **options)


def test_the_outcome_may_name_a_column_of_x_but_not_stay_in_it():
    table = clean()
    assert term_names(Dataset.from_arrays(table, "y", weights="x", weight_type="frequency")) == [
        "z",
        "g",
        "h",
    ]
    with pytest.raises(ValueError, match="'y' is also a column of X"):
        Dataset.from_arrays(table, table.y)


@pytest.fixture
def trial():
    return clean().assign(y=np.arange(60) % 4, n=np.arange(60) % 3 + 3, w=np.arange(60) % 2 + 1)


def test_named_columns_are_left_out_of_the_dot_and_read_again_in_new_data(trial):
    dataset = build(table=trial, weights="w", weight_type="frequency", offset="log(x)", trials="n")
    assert term_names(dataset) == ["z", "g", "h"]
    outcome = round_trip(dataset.outcome, OUTCOME)
    new = trial.iloc[5:9]
    obs = outcome.read(new, need_y=True, need_weights=True)
    assert_allclose(
        [obs.y, obs.weights, obs.offset, obs.trials], [new.y, new.w, np.log(new.x), new.n]
    )
    obs = outcome.read(new[["z"]], offset="z", need_y=False)
    assert_allclose(
        [obs.y, obs.weights, obs.offset, obs.trials], [[0] * 4, [1] * 4, new.z, [1] * 4]
    )


@pytest.mark.parametrize(("absent", "role"), [("x", "offset"), ("n", "trials"), ("y", "y")])
def test_new_data_must_hold_what_is_needed(trial, absent, role):
    outcome = build(table=trial, offset="x", trials="n").outcome
    with pytest.raises(ValueError, match=f"Pass {role}=, or include the column '{absent}'"):
        outcome.read(trial.drop(columns=absent), need_y=True)
    with pytest.raises(ValueError, match=f"{role} .* 60 missing values"):
        outcome.read(trial.assign(**{absent: np.nan}), need_y=True)


def test_the_name_of_a_series_is_not_trusted_to_name_a_column():
    table = clean()
    outcome = build("y ~ z", offset=np.log(table.x)).outcome
    with pytest.raises(ValueError, match=r"Pass offset=\.$"):
        outcome.read(table, need_y=False)


def test_an_offset_or_trials_that_the_model_lacks_are_refused():
    for role in ["offset", "trials"]:
        with pytest.raises(ValueError, match=role):
            build().outcome.read(clean(), need_y=False, **{role: 2})


def test_new_labels_are_coded_as_in_training():
    outcome = build("h ~ x", event="u").outcome
    assert_array_equal(outcome.read({"h": ["v", "v"]}, need_y=True).y, [0, 0])
    assert_array_equal(outcome.read({"x": [1, 2]}, y=pd.Series(["v", "u"]), need_y=True).y, [0, 1])
    with pytest.raises(ValueError, match=r"must be 'v' or 'u'.*'U'"):
        outcome.read({"h": ["v", "U"]}, need_y=True)
