"""What the kernel is told of group terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.inference.block_guess import guess_blocks
from pmshrink.inference.gibbs.groups import Groups


def problem_with(terms, origin=0.0):
    """Wards of 1 to 12 rows lie within sites. `arm` is the ward's, and `dose` the row's."""
    rng = np.random.default_rng(0)
    ward = np.repeat(np.arange(120), 1 + np.arange(120) % 12)
    table = pd.DataFrame({"ward": ward, "site": ward // 6, "arm": 1.0 * (ward % 3 == 0)})
    table["dose"] = rng.normal(origin, size=len(ward))
    table["y"] = rng.normal(rng.normal(size=120)[ward] * table.dose)
    return pms.Model.from_formula(f"y ~ dose + arm + {terms}", table).problem


@pytest.mark.parametrize("terms", ["(dose | site/ward)", "(dose + arm || site) + (1 | ward)"])
def test_merged_rows_keep_the_sums_of_squares(terms):
    problem, rng = problem_with(terms), np.random.default_rng(1)
    rows, mass = np.column_stack([problem.X, problem.obs.y]), rng.uniform(0.5, 2, len(problem.X))
    (block,) = problem.obs.blocks
    groups, fewer, weights, unseen = Groups.of(block).merged(rows, mass)
    assert len(fewer) == 120 + 110 + 2  # the wards, those with a slope, and the columns
    whole = np.hstack([block.matrix.toarray(), rows])
    short = np.hstack([groups.matrix.toarray(), fewer])
    found = short.T * weights @ short
    found[-1, -1] += unseen
    assert_allclose(found, whole.T * mass @ whole, atol=1e-9)


@pytest.mark.parametrize(
    ("terms", "count"),
    [
        ("(dose | site/ward)", 2),
        ("(arm | site) + (1 | ward)", 2),
        ("(dose | site) + (1 | ward)", 1),
    ],
)
def test_shifts_between_groupings_change_no_row(terms, count):
    (block,) = problem_with(terms).obs.blocks
    shifts = Groups.of(block).shifts
    assert len(shifts) == count
    for _, _, sets, amounts in shifts:
        assert sets.max() + 1 == 20  # one for each site
        change = amounts * np.random.default_rng(0).normal(size=20)[sets]
        assert_allclose(block.matrix @ change, 0, atol=1e-12)


def test_the_guess_tells_a_slope_far_from_its_origin_from_an_intercept():
    (guess,) = guess_blocks(problem_with("(dose || ward)", origin=5))
    intercept_sd, slope_sd = guess.sds[[0, -1]]
    assert intercept_sd < 0.3 * slope_sd  # the wards differ in their slopes alone
