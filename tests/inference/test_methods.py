import sys

import numpy as np
import pytest

from pmshrink import Model
from pmshrink.inference.gibbs import method as gibbs
from pmshrink.inference.methods import resolve


def model(rows=10, columns=3, **options):
    rng = np.random.default_rng(0)
    return Model(rng.normal(size=(rows, columns)), rng.normal(size=rows), **options)


@pytest.mark.parametrize(
    ("columns", "options", "method"),
    [
        (3, [], "gibbs"),
        (11, [], "gibbs"),
        (3, ["tune"], "gibbs"),
        (3, ["tune", "target_accept"], "nuts"),
        (11, ["max_treedepth"], "nuts"),
    ],
)
def test_auto_is_gibbs_unless_an_option_belongs_to_nuts(columns, options, method):
    assert resolve("auto", model(10, columns).problem, options) == method


def test_auto_leaves_to_nuts_what_gibbs_refuses(monkeypatch):
    monkeypatch.setattr(gibbs, "unsupported", lambda problem: "Not covered.")
    assert resolve("auto", model(10, 11).problem) == "nuts"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mcmc"}, "method must be one of"),
        ({"target_acept": 0.9}, "Did you mean 'target_accept'"),
        ({"chain": 2}, "Did you mean 'chains'"),
        ({"method": "advi", "tune": 10}, "'advi' has no option 'tune'"),
        ({"target_accept": 1}, "target_accept"),
        ({"tune": 0}, "tune"),
        ({"max_treedepth": 2.5}, "max_treedepth"),
        ({"mass_matrix": "dense"}, "mass_matrix"),
        ({"parameterization": None}, "parameterization"),
        ({"draws": 0}, "draws"),
        ({"chains": 1.0}, "chains"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"progress": "no"}, "progress"),
        ({"draws": 10**12}, "GB of memory.*Lower draws"),
        ({"thin": 2, "target_accept": 0.9}, "'nuts' has no option 'thin'"),
        ({"method": "nuts", "tune": 10**12}, "GB of memory.*Lower draws, tune"),
    ],
)
def test_bad_options_are_refused_before_compiling(options, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "pmshrink.inference.density", None)
    with pytest.raises((ValueError, TypeError), match=message):
        model().fit(**options)
