"""The default size, which the held-out KL decides, and what the summary says that it costs."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pmshrink as pms
from pmshrink.selection.size_notes import cost_notes
from pmshrink.selection.sizes import SizeRule
from pmshrink.selection.validating.comparisons import Comparison
from pmshrink.selection.validating.held_out_kl import HeldOutKl
from pmshrink.selection.validating.kfold import MOST_DEALS
from tests.selection.cases import select, simulate
from tests.selection.test_sizes import falling_short, text, with_effects


def rule_of(kl, diff, se=20.0):
    """With so large a standard error, every size passes by its elpd."""
    diff = np.array(diff, float)
    errors = np.full(len(diff), se)
    comparisons = (Comparison.untrimmed(each, errors) for each in (diff, diff - diff.max()))
    return SizeRule(*comparisons, np.array(kl, float))


def test_where_the_elpd_can_tell_no_size_apart_the_kl_does():
    rule = rule_of([0.2, 0.1, 0.05, 0.009, 0.001, 0], [-15, -8, -5, -1, 0, 0])
    assert (rule.suggest(), rule.suggest(tolerance=4)) == ((3, None), (0, None))
    assert rule.about_as_good(3) == range(3, 6)


@pytest.mark.parametrize(("gain", "size"), [(3.9, 0), (4.1, 2)])
def test_it_needs_a_gain_beyond_chance_from_the_reference_or_from_any_size(gain, size):
    assert rule_of([0.2, 0.1, 0], [-gain, -1, -1]).suggest()[0] == size
    assert rule_of([0.2, 0.1, 0], [0, gain, 0]).suggest()[0] == size


def test_it_stops_at_a_size_that_clearly_beats_the_reference():
    kl = [0.3, 0.2, 0.1, 0.05, 0]
    assert rule_of(kl, [-10, 3, 12, 6, 0], se=3).suggest()[0] == 2
    assert rule_of(kl, [-10, 3, 12, 6, 0], se=13).suggest()[0] == 4


def test_the_warning_calls_a_size_the_smallest_only_if_it_is():
    rule = rule_of([0.3, 0.2, 0.1, 0.1], [-60, -21, -20, -20], se=1)
    assert "Size 2 was chosen by the held-out KL" in rule.suggest()[1]
    assert "Size 1 is the smallest that predicts" in rule.suggest(tolerance=4)[1]


def test_a_size_whose_elpd_is_far_lower_does_not_do_about_as_well():
    rule = rule_of([0.3, 0.1, 0.1, 0.1], [-40, -25, 0, 0], se=3)
    assert (rule.suggest()[0], rule.about_as_good(2)) == (2, range(2, 4))


def test_one_lucky_size_does_not_set_the_standard():
    kl = np.r_[0.3, 0.2, 0.1, np.full(18, 0.04)]
    kl[15] = 0
    assert rule_of(kl, np.r_[-15, np.zeros(20)]).suggest()[0] == 3


def test_the_search_goes_on_past_a_hump_but_not_up_a_slope():
    hump = np.interp(range(21), [0, 2, 10, 20], [0.2, 0.1, 0.16, 0.11])
    slope = np.interp(range(21), [0, 2, 20], [0.2, 0.1, 0.2])
    diff = np.r_[-15, np.full(20, -10)]
    assert rule_of(hump, diff).wants_more_terms
    assert not rule_of(slope, diff).wants_more_terms


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(-30, 10)), min_size=1, max_size=25))
def test_the_size_s_elpd_is_near_the_best_size_s(path):
    rule = rule_of(*zip(*path, strict=True), se=2)
    size, diff = rule.suggest()[0], rule.against_reference.table["diff"]
    assert diff[size] >= diff.max() - 4 - 1e-9 or not rule.has_evidence
    assert size in rule.about_as_good(size)


def test_an_elpd_that_creeps_up_to_the_limit_does_not_set_the_size():
    kl, diff = np.r_[0.4, 0.2, np.zeros(19)], np.r_[-40, -20, np.linspace(-7, -3.9, 19)]
    rule = rule_of(kl, diff, se=1)
    assert (rule.suggest()[0], rule.suggest(tolerance=4)[0]) == (2, 20)


@pytest.mark.parametrize(("slow", "in_doubt"), [(0, False), (-6, True), (-9, False)])
def test_a_size_that_only_the_elpd_demands_is_in_doubt_unless_plainly(slow, in_doubt):
    kl, diff = np.r_[0.4, 0.2, np.zeros(19)], np.r_[-40, -20, np.full(10, slow), np.zeros(9)]
    assert rule_of(kl, diff, se=1).is_in_doubt(np.tile(kl, (5, 1))) == in_doubt


def test_several_modest_effects_are_all_kept_and_the_summary_says_what_less_would_cost():
    effects = np.r_[1.5, 0.7, 0.4, 0.3, np.zeros(3)]
    selection = select(with_effects(effects, rows=120).reference())
    size, table = selection.suggest_size(), selection.table
    assert set(selection.ranking[:size]) >= {"x0", "x1", "x2", "x3"}
    found = re.search(r"size (\d+) gives up (\d+)% .*? interval (\d+)% to (\d+)%", text(selection))
    lost, error = 100 * (1 - table.gain_kept[size]), 196 * table.gain_kept_se[size]
    expected = np.clip([size, lost, lost - error, lost + error], 0, 100)
    assert [*map(int, found.groups())] == pytest.approx(expected, abs=0.5)
    smaller = (table.gain_kept >= 0.9).idxmax()
    assert smaller < size
    assert f"Size {smaller} keeps at least 90% of that gain" in text(selection)
    assert "gain_kept" in selection._repr_html_()
    assert "full fit" not in text(selection)


def test_where_no_panel_comes_close_it_says_to_use_the_full_fit():
    found = text(select(falling_short().reference()))
    assert re.search("No size up to 4 comes close .* Use the full fit", found)


@pytest.mark.parametrize("on_all_rows", [-2, -50])
def test_no_evidence_owns_up_to_a_gain_that_only_swamping_rows_give(on_all_rows):
    rule = rule_of([0.2, 0], [-2, 0])
    rule.against_reference.table.loc[0, "diff"] = on_all_rows
    (note,) = cost_notes(rule, HeldOutKl(rule.kl, np.arange(2.0), np.zeros(2), None, ()), 0)
    assert ("without the rows that swamp" in note) == (on_all_rows < -4)


def test_size_0_is_not_said_to_keep_most_of_a_loss():
    rule = rule_of([0.2, 0.3], [-30, 0], se=1)
    notes = cost_notes(rule, HeldOutKl(rule.kl, np.array([0, -0.5]), np.zeros(2), None, ()), 1)
    assert "No smaller size keeps 90% of that gain." in notes


def test_noise_gets_no_term_and_no_claim_that_none_matters():
    found = text(select(with_effects(np.zeros(8)).reference()))
    assert "which is not evidence that they don't" in found
    assert "gives up" not in found


@pytest.mark.parametrize(
    ("effect", "options", "deals"),
    [
        (0.3, {}, MOST_DEALS),
        (0.3, {"folds": 5}, 1),
        (0.3, {"groups": np.arange(150) % 5}, 1),
        (3, {}, 1),
    ],
)
def test_the_default_folds_are_dealt_again_while_the_size_is_in_doubt(effect, options, deals):
    case, held = with_effects([effect, 0], draws=30), []

    def refit(rows, seed):
        held.append(np.setdiff1d(np.arange(150), rows))
        return case.refit(rows, seed)

    selection = select(case.reference(refit=refit), validate="kfold", **options)
    assert len({tuple(rows) for rows in held}) == len(held) == 5 * deals
    assert (np.bincount(np.concatenate(held)) == deals).all()
    # Each row still counts once.
    assert selection.table.elpd[0] == pytest.approx(selection.pointwise.elpd.unstack()[0].sum())
    assert (f"dealt into folds {MOST_DEALS} times" in text(selection)) == (deals > 1)


def test_on_wide_data_loo_s_kl_is_that_on_fresh_rows():
    """With the row left in the search, it would be about half of that."""
    reported, fresh = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1040, 200))
        mean = X[:, :30].sum(axis=1) / 5
        y, eta = mean[:40] + rng.normal(size=40), mean[:40] + rng.normal(0, 1e-3, (20, 1))
        reference = pms.Reference(X[:40], y, eta, family="gaussian", dispersion=np.ones(20))
        selection = select(reference, max_size=6, clusters=1)
        missed = np.mean((mean[40:] - selection.submodel(6).predict(X[40:])) ** 2)
        fresh.append(np.log1p(missed / np.mean((y - mean[:40]) ** 2)) / 2)
        reported.append(selection.table.held_out_kl[6])
    assert selection.validation == "loo"
    assert np.mean(reported) == pytest.approx(np.mean(fresh), rel=0.2)


def test_wide_data_that_can_be_refitted_gets_k_fold():
    case = simulate("gaussian", rows=20, columns=25, draws=20, prior_sd=0.01)
    selection = select(case.reference(refit=case.refit), max_size=1, clusters=1)
    assert "K-fold, because LOO flatters" in text(selection)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrong", [60, 1000])
def test_one_wrong_predictor_does_not_take_over_the_kl_of_counts(wrong):
    case = with_effects([0.6, 0.4, 0.2, 0.15, 0, 0, 0, 0], family="poisson", draws=50)
    clean = select(case.reference(refit=case.refit), folds=5)
    case.X[7, 6] = wrong
    case = case.fitted()
    found = select(case.reference(refit=case.refit), folds=5)
    assert found.table.gain_kept.tolist() == pytest.approx(clean.table.gain_kept.tolist(), abs=0.05)
    assert "KL leaves out row 7" in text(found)
    assert "leaves out row" not in text(clean)


def test_on_wide_data_the_elpd_does_not_raise_the_size():
    kl, diff = np.r_[0.4, 0.2, np.zeros(19)], np.r_[-40, -20, np.full(10, -9), np.zeros(9)]
    rule = rule_of(kl, diff, se=1)
    assert (rule.suggest()[0], replace(rule, is_wide=True).suggest()[0]) == (12, 2)


def test_the_search_goes_on_while_the_kl_falls_even_far_above_0():
    kl = np.interp(range(21), [0, 9, 20], [0.6, 0.07, 0.05])
    assert rule_of(kl, np.r_[-40, np.zeros(20)]).wants_more_terms


@pytest.mark.parametrize(("bend", "goes_on"), [(10, False), (20, True)])
def test_a_long_search_of_wide_data_goes_on_only_for_a_size_far_along_it(bend, goes_on):
    kl = np.interp(range(41), [0, bend, 40], [0.6, 0.08, 0.06])
    rule = rule_of(kl, np.r_[-40, np.zeros(40)])
    assert rule.wants_more_terms
    assert replace(rule, is_wide=True).wants_more_terms == goes_on
