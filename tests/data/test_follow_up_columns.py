"""Reading causes, entry, strata and people from a table."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pmshrink as pms
from pmshrink.families.follow_up import FollowUp
from tests.designs import in_parts, people

TABLE = people(120).assign(code=lambda x: x.status.map({"alive": 0, "death": 1, "relapse": 2}))
PARTS = in_parts(TABLE)
CAUSES = {"event": "relapse", "censored": "alive"}


def rows_of(formula, table=TABLE, **options):
    return pms.Model.from_formula(formula, table, **options).dataset.obs.followed


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("Surv(time, status)", CAUSES),
        ("Surv(time, status == 'relapse')", {"censored": ["alive"]}),
        ("Surv(time, code == 2)", {"censored": 0}),
        ("Surv(time, code)", {"event": 2, "censored": 0.0}),
    ],
)
def test_the_ways_to_name_competing_causes_agree(formula, options):
    expected = TABLE.status.map({"alive": 0, "relapse": 1, "death": 2})
    np.testing.assert_array_equal(rows_of(f"{formula} ~ x0", **options).status, expected)


def test_other_causes_can_be_censored_or_joined_to_the_event():
    assert (rows_of("Surv(time, code) ~ x0", censored=[0, 1]).status == TABLE.ill).all()
    assert (rows_of("Surv(time, code > 0) ~ x0").status == (TABLE.code > 0)).all()


def test_many_codes_of_causes_are_not_taken_as_censored():
    detailed = TABLE.assign(code=np.arange(len(TABLE)) % 30)
    with pytest.raises(ValueError, match="Say which mean censored"):
        rows_of("Surv(time, code == 3) ~ x0", detailed)


def test_the_event_is_the_one_status_that_is_not_censored():
    assert (rows_of("Surv(time, code) ~ x0", censored=[0, 2]).status == (TABLE.code == 1)).all()


def test_strata_are_found_in_any_bracket():
    assert (rows_of("Surv(time, ill) ~ x0 + (x1 + strata(centre))").strata == TABLE.centre).all()


def test_parts_of_people_are_noticed_in_any_order_but_round_ages_are_not():
    with pytest.raises(ValueError, match="rows enter just when another leaves"):
        rows_of("Surv(start, stop, ill) ~ x0", PARTS.drop(columns="person").sort_values("stop"))
    ages = TABLE.assign(age_in=np.floor(TABLE.age_in), age_out=np.ceil(TABLE.age_out))
    assert rows_of("Surv(age_in, age_out, ill) ~ x0", ages).person is None


def test_options_give_what_a_formula_does():
    written = rows_of(
        "Surv(start, stop, status) ~ x0 + strata(centre)", PARTS, id="person", **CAUSES
    )
    X, named = PARTS[["x0", "start", "centre", "person"]], {"entry": "start", "strata": "centre"}
    model = pms.Model(X, PARTS.stop, status=PARTS.status, id="person", **named, **CAUSES)
    assert model.dataset.design.column_names == ("x0",)
    for name, values in vars(written).items():
        np.testing.assert_array_equal(getattr(model.dataset.obs.followed, name), values)


def test_several_columns_make_strata_and_a_dot_leaves_them_out():
    table = TABLE[["time", "ill", "x0", "centre"]].assign(sex=np.tile(["m", "f"], 60))
    model = pms.Model.from_formula("Surv(time, ill) ~ . + strata(centre, sex)", table)
    assert model.family.stratum_names == ("0, f", "0, m", "1, f", "1, m")
    assert model.dataset.design.column_names == ("x0",)


FEW = np.arange(120) < 3


@pytest.mark.parametrize(
    ("formula", "table", "options", "message"),
    [
        ("Surv(time, status) ~ x0", TABLE, {"event": "relapse"}, "censored='alive' or a list"),
        ("Surv(time, code == 2) ~ x0", TABLE, {}, "'code' has the values '0', '1'. Say which"),
        ("Surv(time, code == 2) ~ x0", TABLE, {"censored": 5}, "censored names '5', which is not"),
        ("Surv(time, code == 2) ~ x0", TABLE, {"censored": 2}, "'2', which is the event"),
        (
            "Surv(time, status) ~ x0",
            TABLE.assign(status=TABLE.status.mask(FEW, "moved")),
            CAUSES,
            "'moved' has 3 events",
        ),
        (
            "Surv(age_in, age_out, ill) ~ x0",
            TABLE.assign(age_in=TABLE.age_in.mask(FEW, 99)),
            {},
            "must come after the entry 'age_in', but doesn't in 3 rows",
        ),
        (
            "Surv(time, ill) ~ x0 + strata(centre)",
            TABLE.assign(centre=TABLE.centre.mask(TABLE.index < 2, 9)),
            {},
            "stratum '9' has under 3 events",
        ),
        ("Surv(time, ill) ~ x0 + strata(x1)", TABLE, {}, "would make 120 strata"),
        ("Surv(time, ill) ~ x0 + centre + strata(centre)", TABLE, {}, "already tell 'centre'"),
        ("Surv(time, ill) ~ x0:strata(centre)", TABLE, {}, "only be added"),
        ("x1 ~ x0 + strata(centre)", TABLE, {}, 'strata needs family="survival"'),
        ("Surv(start, stop, ill) ~ x0", PARTS, {}, "'person' have several rows"),
        ("Surv(start, stop, ill) ~ x0", PARTS.drop(columns="person"), {}, "240 rows enter just"),
        (
            "Surv(start, stop, ill) ~ x0",
            PARTS.assign(start=PARTS.start / 2),
            {"id": "person"},
            "overlap in time",
        ),
        ("Surv(stop, ill) ~ x0", PARTS, {"id": "person"}, r"as Surv\(start, stop, status\)"),
    ],
)
def test_bad_input_is_refused_by_name(formula, table, options, message):
    with pytest.raises(ValueError, match=message):
        rows_of(formula, table, **options)


@given(st.lists(st.tuples(*map(st.integers, (0, 1, 0), (4, 4, 2))), min_size=1, max_size=12))
def test_risk_sets_and_incidence_are_those_of_a_plain_loop(rows):
    entry, length, status = np.array(rows, float).T
    sets, free, incidence = (
        FollowUp(entry + length, status, entry).risk_sets(np.ones(len(rows))),
        1,
        0,
    )
    for time, counted in zip(sets.times, sets.at_risk, strict=True):
        leaves, at_risk = entry + length == time, np.sum((entry < time) & (entry + length >= time))
        assert counted == at_risk
        incidence += free * np.sum(leaves & (status == 1)) / max(at_risk, 1)
        free *= 1 - np.sum(leaves & (status > 0)) / max(at_risk, 1)
        assert sets.without_event.after(time) == pytest.approx(1 - incidence)
        assert sets.survival.after(time) == pytest.approx(free)
