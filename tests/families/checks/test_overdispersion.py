import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pmshrink import Model
from pmshrink.data import Weights
from pmshrink.families import FAMILIES, Observations
from pmshrink.families.checks.base import Fitted
from tests.fakes import fake_fit

POISSON, BINOMIAL = FAMILIES["poisson"], FAMILIES["binomial"]


def note_of(family, obs, eta, parameters):
    (check,) = family.checks
    return check(Fitted(obs, eta, {}, None, parameters)).warning


def counts(name, rng, level, ratio=1.0, rows=200):
    """Outcomes whose variance is `ratio` times the family's, and their true linear predictor."""
    eta, trials = level + rng.normal(size=rows), np.full(rows, 30.0 if name == "binomial" else 1.0)
    mean = FAMILIES[name].mean(eta)
    if name == "poisson":
        y = rng.poisson(rng.gamma(mean / (ratio - 1), ratio - 1) if ratio > 1 else mean)
    else:
        size = 29 / (ratio - 1) - 1 if ratio > 1 else None
        y = rng.binomial(30, rng.beta(size * mean, size * (1 - mean)) if size else mean)
    return Observations.of(y, trials=trials), eta[:, None]


@pytest.mark.parametrize("name", ["poisson", "binomial"])
@pytest.mark.parametrize("level", [-7, -5, -3, 1])
@pytest.mark.parametrize("survey", [False, True])
def test_a_true_model_is_seldom_blamed_however_sparse(name, level, survey):
    rng, notes = np.random.default_rng(0), 0
    for _ in range(300):
        obs, eta = counts(name, rng, level)
        if survey:
            obs = obs.reweighted(Weights.of(rng.lognormal(7, 1, len(obs)), "sampling").values)
        notes += note_of(FAMILIES[name], obs, eta, 0) is not None
    assert notes <= 3


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_the_note_gives_the_ratio_of_variances(name):
    rng = np.random.default_rng(0)
    obs, eta = counts(name, rng, 0, ratio=4, rows=20_000)
    # A survey that takes a fifth of the rows that are near their mean.
    near = abs(obs.y - obs.trials * FAMILIES[name].mean(eta[:, 0])) < 2
    rows = np.flatnonzero(~near | (rng.random(len(obs)) < 0.2))
    survey = obs.take(rows).reweighted(Weights.of(1.0 + 4 * near[rows], "sampling").values)
    for arguments in ((obs, eta), (survey, eta[rows])):
        note = note_of(FAMILIES[name], *arguments, 0)
        assert float(re.search(r"is (\S+) times", note)[1]) == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_frequency_weights_are_copies(name):
    rng = np.random.default_rng(0)
    obs, eta = counts(name, rng, 0, ratio=3)
    copies = rng.integers(1, 4, len(obs))
    rows = np.repeat(np.arange(len(obs)), copies)
    note = note_of(FAMILIES[name], obs.reweighted(copies), eta, 20)
    assert note is not None and note == note_of(FAMILIES[name], obs.take(rows), eta[rows], 20)


@pytest.mark.parametrize("family", [POISSON, BINOMIAL])
def test_an_outcome_of_0_and_1_is_never_overdispersed(family):
    y = np.arange(100) % 2
    assert note_of(family, Observations.of(y), np.where(y, -8.0, 4.0)[:, None], 2) is None


def test_the_advice_on_overdispersed_trials_can_be_followed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(150, 40))).add_prefix("x")
    events = rng.binomial(500, expit(rng.normal(-3, 0.7, 150)))

    def false_findings(model):
        fit = fake_fit(model)
        ends = fit.conf_int().iloc[1:]
        return (ends.lower * ends.upper > 0).mean(), "overdispersed" in str(fit.summary())

    share, noted = false_findings(Model(X, events, trials=np.full(150, 500)))
    assert share > 0.4 and noted
    for model in (
        Model(X, events / 500, family="gaussian"),
        Model(X, events, family="negative_binomial", offset=np.full(150, np.log(500))),
    ):
        share, noted = false_findings(model)
        assert share < 0.2 and not noted
