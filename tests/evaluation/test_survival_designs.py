"""Measures with competing risks, delayed entry, strata and several rows a person."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.families import Observations
from pmshrink.families.follow_up import FollowUp
from pmshrink.families.survival import Survival
from pmshrink.results.draws import ParameterDraws
from pmshrink.validation import censored
from pmshrink.validation.concordance import by_rank, leaving_out_pairs
from tests.designs import model_of, people, rows_for, true_incidence
from tests.evaluation.models import QUIET
from tests.fakes import fake_fit

RNG, TIME = np.random.default_rng(0), 5.0
EXIT, STATUS = RNG.integers(1, 9, 60).astype(float), RNG.integers(0, 3, 60).astype(float)
RISK, WEIGHTS = RNG.integers(1, 8, 60) / 10, RNG.uniform(0.5, 2, 60)
TABLE = people(300)


def tied_rows(weights=WEIGHTS, entry=None):
    ones, exits = np.ones(60), EXIT if entry is None else EXIT + entry
    return Observations(
        1.0 * (STATUS == 1), weights, 0 * ones, ones, FollowUp(exits, STATUS, entry)
    )


def uncensored_before(time):
    def share(s):
        lost = WEIGHTS @ ((s == EXIT) & (STATUS == 0))
        return 1 - lost / (lost + WEIGHTS @ (s < EXIT))

    return np.prod([share(s) for s in range(1, int(time))])


def known(design, table, rates=(0.2, 0.2), slopes=((0.8, -0.5, 0.3), (0, 0.4, -0.4))):
    """A submodel with constant hazards, twice as high in any second stratum."""
    dataset = model_of(design, table).dataset
    family, count = dataset.family, dataset.family.predictors
    strata = np.zeros(family.cell_table.max() + 1)
    strata[family.cell_table[1:]] = np.log(2)
    baseline = (np.log(rates)[:count, None] + strata).reshape(1, -1)
    coefficients = np.vstack([np.zeros(count), np.transpose(slopes[:count])])[None]
    parameters = ParameterDraws.of(coefficients, {"log_baseline_hazard": baseline})
    return pms.Submodel(dataset.design, dataset.outcome, parameters, np.ones(3), kl=0, forced=())


@pytest.mark.parametrize("name", ["harrells_pairs", "unos_pairs", "events_by_then", "split"])
def test_pairs_are_those_of_brute_force(name):
    entry = np.random.default_rng(1).integers(0, 4, 60).astype(float)
    obs, is_split = tied_rows(entry=entry), name == "split"
    family = Survival(has_episodes=True) if is_split else Survival(time=TIME)
    t, u = (obs.followed.exit if is_split else EXIT for _ in range(2))
    t, is_event = t[:, None], STATUS[:, None] == 1
    later = (u > t) | ((u == t) & (STATUS == 0))
    gone, stays = (STATUS == 2) & ~later, np.array([*map(uncensored_before, EXIT.clip(max=TIME))])
    by_then = (is_event & (t <= TIME)) / stays[:, None]
    is_free = (STATUS == 2) | (EXIT > TIME) | ((EXIT == TIME) & (STATUS == 0))
    counts = np.outer(WEIGHTS, WEIGHTS) * {
        "harrells_pairs": is_event * (later | gone),
        "split": is_event * (later | gone) * (entry < t),
        "unos_pairs": by_then * (later / stays[:, None] + gone / stays),
        "events_by_then": by_then * is_free / stays,
    }[name]  # fmt: skip
    expected = np.average((1 + np.sign(RISK[:, None] - RISK)) / 2, weights=counts)
    pairs = getattr(censored, "harrells_pairs" if is_split else name)(family, obs)
    quick = by_rank(pairs, WEIGHTS, RISK)
    slow = leaving_out_pairs(pairs, WEIGHTS, RISK[:, None], np.ones((60, 1)))
    assert_allclose([quick.value, slow.value], expected)
    right = counts * ((1 + np.sign(RISK[:, None] - RISK)) / 2 - expected) / counts.sum()
    for found in quick, slow:
        assert_allclose(found.influence * WEIGHTS, right.sum(0) + right.sum(1), atol=1e-12)


def test_the_observed_risk_and_its_influences():
    def weighted_share(weights):
        return weights @ censored.known_by(Survival(time=TIME), tied_rows(weights)).event

    found, total = censored.observed_risk(tied_rows(), TIME), WEIGHTS.sum()
    events = (STATUS == 1) & (EXIT <= TIME)
    expected = WEIGHTS[events] @ [1 / uncensored_before(time) for time in EXIT[events]] / total
    assert_allclose(found.value, expected)
    slopes = [(weighted_share(WEIGHTS + 1e-6 * e) - expected * total) / 1e-6 for e in np.eye(60)]
    assert_allclose(found.influence, (np.array(slopes) - expected) / total, atol=1e-7)
    terms = censored.known_by(Survival(time=TIME), tied_rows()).event
    assert_allclose(censored.censoring_influence(tied_rows(), TIME)(terms), slopes, atol=1e-5)


def test_true_incidences_are_calibrated():
    options = {"rates": (0.1, 0.4), "centres": 1}
    table, model = people(8000, **options), known("causes", TABLE, options["rates"])
    found = pms.evaluate(model, table, time=4)
    assert_allclose(found.pointwise.prediction, true_incidence(table, 4))
    rows = found.table.loc[["observed_expected", "calibration_slope"]]
    assert (abs(rows.estimate - 1) < 3 * rows.se).all()
    assert abs(found.residuals().residual.mean()) < 0.015
    bins = found.calibration(4)
    assert_allclose(bins.observed, bins.predicted, atol=0.03)
    assert any("weighs the competing" in note for note in found.notes)
    with pytest.raises(ValueError, match="competing causes are none"):
        pms.evaluate(model, table, baseline=known("plain", TABLE))


def test_measures_count_from_entry():
    new = people(400, seed=1, centres=1).query("age_in.between(51, 58)")
    plain = pms.evaluate(known("plain", TABLE), new, time=2)
    entered = pms.evaluate(known("entry", TABLE), new, within=2)
    for part in "table", "decision_curve", "calibration", "residuals":
        ours, theirs = (getattr(x, part) for x in (entered, plain))
        ours, theirs = (
            x.drop("calibration_slope") if part == "table" else x() for x in (ours, theirs)
        )
        assert_allclose(ours, theirs, atol=1e-6)


def test_splitting_rows_changes_no_measure():
    new = people(200, seed=1).query("time < 5")
    rows = rows_for("episodes", new).query("person % 2 == 0 or start > 0")
    # Every other person has two rows in place of three.
    rows.loc[(rows.person % 2 == 1) & ~rows.person.duplicated(), "start"] = 0
    whole = pms.evaluate(known("plain", TABLE), new)
    split = pms.evaluate(known("episodes", TABLE), rows)
    assert_allclose(split.table[["estimate", "se"]], whole.table[["estimate", "se"]])
    by_person = split.residuals().residual.groupby(rows.person).sum()
    assert_allclose(by_person, whole.residuals().residual)


def test_cross_validation_holds_out_whole_people(refits):
    model = model_of("episodes", TABLE)
    found = pms.evaluate(fake_fit(model), groups=False, folds=2, **QUIET)
    folds = found.pointwise.fold.groupby(model.dataset.obs.people)
    assert (folds.nunique() == 1).all()
    assert any("each person as one unit" in note for note in found.notes)


def test_refusals():
    split, rows = known("episodes", TABLE), rows_for("episodes", TABLE)
    for model, data, options, message in [
        (known("entry", TABLE), TABLE, {"time": 60}, "Pass within="),
        (
            known("entry", TABLE),
            TABLE.assign(age_in=TABLE.age_in - 1),
            {"within": 2},
            "no training row was at risk",
        ),
        (split, rows, {"within": 1}, "one row a person. Leave the time out"),
        (split, rows.drop(columns="person"), {"within": 1}, "Include the column 'person'"),
        (split, rows, {"groups": np.arange(900) % 2}, "a person's rows into several"),
    ]:
        with pytest.raises(ValueError, match=message):
            pms.evaluate(model, data, **options)
    whole = rows.groupby("person").last().assign(start=0.0)
    assert "auc" in pms.evaluate(split, whole, within=1).table.index


@pytest.mark.sampling
def test_the_published_validation_of_recurrence(shared):
    table = pd.read_csv(shared("data/recurrence.csv"))
    old, new = (table[table.cohort == name] for name in ("development", "validation"))
    formula, options = "Surv(time, status) ~ age + size + ncat + hr_status", {"prior": pms.Flat()}
    model = pms.Model.from_formula(formula, old, event="rec", censored="censor", **options)
    found = pms.evaluate(model.fit(**QUIET), new, time=5)
    measures, risk = found.table.estimate, found.pointwise.prediction.mean()
    assert_allclose(measures[["c_index", "uno_c", "auc", "brier"]], [0.71] * 3 + [0.09], atol=0.01)
    assert risk == pytest.approx(0.125, abs=0.005)
    assert risk * measures["observed_expected"] == pytest.approx(0.103, abs=0.001)
