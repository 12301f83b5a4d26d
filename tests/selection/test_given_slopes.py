"""References with group slopes, from exact draws of a Gaussian model."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import pmshrink as pms

DRAWS, SITES, SDS, CORRELATION = 60, 15, np.array([2.0, 0.5]), -0.6
COVARIANCE = np.outer(SDS, SDS) * [[1, CORRELATION], [CORRELATION, 1]]
PAIR, FORMULA = "Intercept, dose | site", "~ . + (1 + dose | site)"


def simulated():
    rng = np.random.default_rng(0)
    site = rng.permutation(120) % SITES
    table = pd.DataFrame(rng.normal([3, 0, 0], 1, (120, 3)), columns=["dose", "x", "noise"])
    own = rng.multivariate_normal([8, 1], COVARIANCE, SITES)[site]
    y = own[:, 0] + own[:, 1] * table.dose + table.x + rng.normal(size=120)
    return table.assign(site=[f"s{at:02}" for at in site], y=y)


TABLE = simulated()


def drawn(rows=slice(None), seed=0):
    """The posterior given sigma = 1 and the covariance, as `refit` returns it."""
    sites = pd.get_dummies(TABLE.site, dtype=float).to_numpy()
    A = np.column_stack([np.ones(120), TABLE.iloc[:, :3], sites, sites * TABLE[["dose"]].values])
    precision = A[rows].T @ A[rows]
    precision[4:, 4:] += np.kron(np.linalg.inv(COVARIANCE), np.eye(SITES))
    noise = np.linalg.cholesky(precision) @ np.random.default_rng(seed).normal(size=(34, DRAWS))
    draws = np.linalg.solve(precision, A[rows].T @ TABLE[["y"]].values[rows] + noise).T
    effects = {"site": draws[:, 4:19], "dose | site": draws[:, 19:]}
    return draws @ A.T, 1.0, effects, dict(zip(effects, SDS, strict=True)), {PAIR: CORRELATION}


ETA, _, EFFECTS, GROUP_SD, _ = drawn()


def reference_of(**options):
    given = {"formula": FORMULA, "group_effects": EFFECTS, "group_sd": GROUP_SD}
    given |= {"group_correlation": {PAIR: CORRELATION}} | options
    return pms.Reference(TABLE, "y", ETA, family="gaussian", dispersion=1.0, **given)


def unchanged(reference):
    submodel = pms.project(reference, ["x", "noise"])
    assert_allclose(submodel.predict_draws(TABLE, kind="link").T, ETA, atol=1e-6)
    assert_allclose(submodel.group_effects["dose | site"], EFFECTS["dose | site"], atol=1e-6)
    assert_allclose(submodel.group_sd.mean(), SDS)
    assert_allclose(submodel.group_correlation[PAIR], CORRELATION)
    return submodel


def test_all_terms_leave_every_draw_unchanged_and_a_results_own_frames_are_taken():
    result = unchanged(reference_of())
    names = "group_effects", "group_sd", "group_correlation"
    unchanged(reference_of(**{name: getattr(result, name) for name in names}))


def test_from_pymc_names_a_variable_for_each():
    numbers = {"sigma": 1.0, "s0": SDS[0], "s1": SDS[1], "rho": CORRELATION}
    variables = {name: ("draw", np.full(DRAWS, value)) for name, value in numbers.items()}
    variables |= {f"u{at}": (["draw", "site"], x) for at, x in enumerate(EFFECTS.values())}
    reference = pms.Reference.from_pymc(
        xr.Dataset(variables | {"eta": (["draw", "row"], ETA)}),
        TABLE,
        "y",
        eta="eta",
        family="gaussian",
        formula=FORMULA,
        group_effects={"dose | site": "u1", "site": "u0"},
        group_sd={"site": "s0", "dose | site": "s1"},
        group_correlation={PAIR: "rho"},
    )
    unchanged(reference)


def test_a_refit_integrates_out_a_held_out_groups_slope():
    held = (TABLE.site < "s05").to_numpy()
    eta = reference_of(refit=drawn).refitter(1.0 - held, 1, 1).draws.by_draw()[:, held, 0]
    values = np.column_stack([np.ones(held.sum()), TABLE.dose[held]])
    assert_allclose(eta.std(axis=0), np.sqrt((values @ COVARIANCE * values).sum(axis=1)), rtol=0.3)


def renamed(given):
    return {name.replace("dose", "scale(dose)"): x for name, x in given.items()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": None}, r"'dose \| site'.*write all the group terms in formula"),
        *(
            (
                {"formula": formula, "group_effects": {"site": 0}, "group_sd": {"site": 1}},
                r"no draws of 'dose \| site'",
            )
            for formula in ("~ (dose | site)", "~ x + (1 + dose || site)", "~ (0 + dose | site)")
        ),
        ({"group_correlation": None}, r"'Intercept, dose \| site', and group_correlation has none"),
        ({"formula": "~ . + (dose || site)"}, "correlated group terms are none"),
        ({"group_correlation": {PAIR: 1.5}}, "between -1 and 1"),
        ({"group_correlation": {PAIR: np.nan}}, "between -1 and 1"),
        ({"group_correlation": {PAIR: np.zeros(7)}}, "each of the 60 draws"),
        ({"group_effects": EFFECTS | {"dose | site": EFFECTS["dose | site"] + 1}}, "mean slope"),
        (
            {
                "formula": "~ x + (scale(dose) || site)",
                "group_effects": renamed(EFFECTS),
                "group_sd": renamed(GROUP_SD),
                "group_correlation": None,
            },
            r"scale\(dose\) is learnt from the rows",
        ),
    ],
)
def test_wrong_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        reference_of(**options)
