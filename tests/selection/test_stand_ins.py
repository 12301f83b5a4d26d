import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pmshrink as pms
from pmshrink.families import FAMILIES
from pmshrink.selection.validating.repeated import RepeatedSearch
from pmshrink.selection.validating.tables import found_by_size
from tests.censored import QUIET
from tests.fakes import fake_fit, outcome_of, simulated_table
from tests.storage.make_fixtures import folder_of

pytestmark = pytest.mark.filterwarnings("ignore:.*unreliable")


def table_of(family="gaussian"):
    """`a` has a close stand-in, a mirrored one and a rough one, and so has `group`."""
    table, rng = simulated_table(family, 200), np.random.default_rng(5)
    noise = rng.normal(size=(4, 200))
    return table.assign(
        near=table.a + 0.3 * noise[0],
        mirror=-5 * table.a + 2.5 * noise[1],
        rough=table.a + 1.5 * noise[2],
        score=(table.group == "top") + 0.2 * noise[3],
    )


def fit_of(family="gaussian", terms=".", draws=1):
    model = pms.Model.from_formula(
        f"{outcome_of(family)} ~ {terms}", table_of(family), family=family
    )
    tau = np.where(
        np.isin(model.prior_columns.names, ["near", "mirror", "rough", "score"]), 0.01, 1
    )
    return fake_fit(model, draws=draws, chains=1, tau=tau)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_costs_are_those_of_projecting_onto_each_exchange(family):
    fit, table = fit_of(family), table_of(family)
    selection = pms.select(fit, validate=None, **QUIET)
    small, found = selection.submodel(3), selection.stand_ins(3)
    pairs = list(zip(found.term, found.stand_in, strict=True))
    assert [pair for pair in pairs if pair[0] == "a"] == [("a", "near"), ("a", "mirror")]
    assert ("group", "score") in pairs and len(pairs) == 3
    for term, other, correlation, cost, drop in found.values:
        rest = [name for name in small.terms if name != term]
        assert cost == pytest.approx(pms.project(fit, [*rest, other]).kl - small.kl, abs=1e-7)
        assert drop == pytest.approx(pms.project(fit, rest).kl - small.kl, abs=1e-7)
        means = fit.predict_draws(table, "link").groupby(table.group).transform("mean")
        shared = np.linalg.svd(means - means.mean(), full_matrices=False)[0][:, 0]
        best = table[other].corr(pd.Series(shared, table.index) if term == "group" else table[term])
        assert correlation == pytest.approx(abs(best) if term == "group" else best)


def test_factors_that_share_only_a_rare_level_are_no_stand_ins():
    rng = np.random.default_rng(0)
    dose = rng.integers(0, 2, (100, 12))
    dose[5:, 11], dose[0] = dose[5:, 0], 2
    table = pd.DataFrame(np.array(["AA", "AB", "BB"])[dose]).add_prefix("snp")
    fit = fake_fit(pms.Model(table, dose[:, 0] + rng.normal(0, 0.3, 100)), draws=20)
    found = pms.select(fit, max_size=1, validate=None, **QUIET).stand_ins(1)
    assert found[["term", "stand_in"]].values.tolist() == [["snp0", "snp11"]]


def test_an_exchange_leaves_every_term_its_parents():
    selection = pms.select(fit_of(terms="a + near + b + a:b + near:b"), validate=None, **QUIET)
    for size in range(6):
        terms = set(selection.submodel(size).terms)
        for term, other in selection.stand_ins(size)[["term", "stand_in"]].values:
            after = terms - {term} | {other}
            assert all(after.issuperset(name.split(":")) for name in after)
    assert list(selection.stand_ins(1).stand_in) == ["near"]
    assert selection.stand_ins(0).empty


def test_a_search_finds_a_signal_by_its_term_or_a_close_stand_in():
    dataset = fit_of().model.dataset
    search = RepeatedSearch(None, [(0, 4), (4, 0), (1, 5), (1, 2)], np.array([1, 1, 1, 2.0]), None)
    found = found_by_size(dataset, search, 2, {0: [4, 5], 1: []})
    assert found.to_dict("list") == {"a": [0.4, 0.6], "b": [0.6, 0.6]}


def twins_selection():
    """Twins that take each other's place from one row's search to the next."""
    table = simulated_table("gaussian", 60)
    # They differ only in ways that neither the outcome nor another column favours.
    others = pd.get_dummies(table, dtype=float).to_numpy()
    noise = np.random.default_rng(3).normal(size=60)
    noise = 0.1 * (noise - others @ np.linalg.lstsq(others, noise)[0])
    table = table.assign(a=table.a + noise, twin=table.a - noise)
    fit = fake_fit(pms.Model(table, "y"), draws=2000, tau=0.3)
    return pms.select(fit, validate="loo", **QUIET)


def test_the_stability_plot_counts_them_together():
    selection = twins_selection()
    first, second = sorted(["a", "twin"], key=selection.ranking.index)
    assert (
        selection.frequencies.loc[1, first]
        < 1
        == pytest.approx(selection.signal_frequencies.loc[1, first])
    )
    for stand_ins, share in ((True, 1), (False, selection.frequencies.loc[1, first])):
        ax = pms.plot_stability(selection, max_size=2, stand_ins=stand_ins)
        labels = [label.get_text() for label in ax.get_yticklabels()]
        assert labels[0] == first + " +1" * stand_ins and (second in labels) != stand_ins
        assert ax.collections[0].get_array()[0, 0] == pytest.approx(share)
    labels = [label.get_text() for label in pms.plot_stability(selection).get_yticklabels()]
    assert f"{second} (as {first})" in labels


def test_they_survive_saving_and_pickling(tmp_path):
    selection = twins_selection()
    pms.save(selection, tmp_path / "selection.nc")
    pickled = pickle.dumps(twins_selection())
    for other in (pms.load(tmp_path / "selection.nc"), pickle.loads(pickled), deepcopy(selection)):
        assert_frame_equal(other.signal_frequencies, selection.signal_frequencies)
        for size in (None, *range(6)):
            assert_frame_equal(other.stand_ins(size), selection.stand_ins(size))
    assert len(selection.stand_ins(1)) == 1


def test_what_a_file_doesn_t_hold_is_named():
    rng = np.random.default_rng(0)
    fit = fake_fit(pms.Model(pd.DataFrame(rng.normal(size=(40, 25))), rng.normal(size=40)), draws=5)
    long = pms.select(fit, max_size=25, validate=None, **QUIET)
    asked, long = long.stand_ins(23), pickle.loads(pickle.dumps(long))
    assert_frame_equal(long.stand_ins(23), asked)
    with pytest.raises(ValueError, match="For size 22, select again"):
        long.stand_ins(22)
    old = pms.load(folder_of(1) / "selection.nc")
    with pytest.raises(ValueError, match="file doesn't hold stand_ins"):
        old.stand_ins(1)
    assert not hasattr(old, "signal_frequencies") and pms.plot_stability(old).collections
