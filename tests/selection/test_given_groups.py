"""References with a formula and group effects, from exact draws of a Gaussian model."""

from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import softmax

import pmshrink as pms
from pmshrink.data.groups.block import GROUP_EFFECTS
from pmshrink.results.estimates import NoIntervalsWarning
from pmshrink.validation.kfold import FoldError

QUIET = {"n_jobs": 1, "progress": False, "seed": 1}
TERMS = ["x", "noise", "z"]
DRAWS = 200


class Drawn(NamedTuple):
    eta: np.ndarray
    slopes: np.ndarray
    effects: pd.DataFrame
    sd: np.ndarray


def table_of(groups=20, seed=0, sd=1.5):
    """`z` is constant within a site. The rows are in no order."""
    rng = np.random.default_rng(seed)
    site = rng.permutation(120) % groups
    table = pd.DataFrame(rng.normal(size=(120, 2)), columns=["x", "noise"])
    table["z"], table["site"] = rng.normal(size=groups)[site], [f"s{at:02}" for at in site]
    level = rng.normal(0, sd, groups)[site]
    return table.assign(y=8 + table["x"] + table["z"] + level + rng.normal(size=120))


def drawn(table, rows=slice(None), seed=0, sd=1.5):
    """The posterior given sigma = 1, and given each draw's own group SD."""
    rng, sites = np.random.default_rng(seed), pd.get_dummies(table["site"], dtype=float)
    A = np.column_stack([np.ones(len(table)), table[TERMS], sites])
    sds, draws = sd * rng.lognormal(0, 0.1, DRAWS), []
    information, score = A[rows].T @ A[rows], A[rows].T @ table["y"].to_numpy()[rows]
    for each in sds:
        precision = information + np.diag([0.01] * 4 + [each**-2] * sites.shape[1])
        noise = np.linalg.cholesky(precision) @ rng.normal(size=len(precision))
        draws.append(np.linalg.solve(precision, score + noise))
    draws = np.array(draws)
    return Drawn(draws @ A.T, draws[:, 1:4], pd.DataFrame(draws[:, 4:], columns=sites.columns), sds)


TABLE = table_of()
FIT = drawn(TABLE)


def reference_of(table=TABLE, fit=FIT, **options):
    given = {"group_effects": {"site": fit.effects}, "group_sd": {"site": fit.sd}} | options
    return pms.Reference(table, "y", fit.eta, family="gaussian", dispersion=1.0, **given)


def from_pymc(effects, dims, coords, table=TABLE, **options):
    variables = {"eta": (["row"], FIT.eta), "u": (dims, effects), "tau": ([], FIT.sd)}
    variables["sigma"] = [], np.ones(DRAWS)
    posterior = xr.Dataset(
        {
            name: (["chain", "draw", *own], np.asarray(x)[None])
            for name, (own, x) in variables.items()
        },
        coords,
    )
    given = {"group_effects": {"site": "u"}, "group_sd": {"site": "tau"}} | options
    return pms.Reference.from_pymc(posterior, table, "y", eta="eta", family="gaussian", **given)


def assert_unchanged(reference):
    submodel = pms.project(reference, TERMS)
    assert submodel.kl == pytest.approx(0, abs=1e-9) and submodel.has_intervals
    np.testing.assert_allclose(submodel.parameters.slopes[..., 0], FIT.slopes, atol=1e-7)
    np.testing.assert_allclose(submodel.group_effects["site"], FIT.effects, atol=1e-7)
    np.testing.assert_allclose(submodel.group_sd["site"], FIT.sd)


@pytest.mark.parametrize(
    "effects",
    [FIT.effects, FIT.effects.to_numpy(), FIT.effects.iloc[:, ::-1], FIT.effects.assign(other=0.1)],
    ids=["frame", "array", "reversed", "with another level"],
)
def test_all_terms_leave_every_draw_unchanged(effects):
    assert_unchanged(reference_of(group_effects={"site": effects}))


def test_a_results_own_frames_are_taken_as_they_come():
    result = pms.project(reference_of(), TERMS)
    assert_unchanged(reference_of(group_effects=result.group_effects, group_sd=result.group_sd))


@pytest.mark.parametrize("formula", ["~ x + noise + z", "x + noise + z + (1 | site)", "~ ."])
def test_a_formula_may_name_the_group_term(formula):
    assert_unchanged(reference_of(formula=formula))
    assert_unchanged(from_pymc(FIT.effects, ["site"], {}, formula=formula))


def test_a_formulas_submodel_predicts_from_raw_columns():
    reference = reference_of(formula="~ cr(x, df=3) + noise * z")
    submodel = pms.project(reference, ["cr(x, df=3)", "noise", "z", "noise:z"])
    np.testing.assert_allclose(submodel.predict(TABLE), FIT.eta.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("effects", [FIT.effects.iloc[:, ::-1], FIT.effects.assign(a=0.1)])
def test_from_pymc_finds_levels_by_label(effects):
    assert_unchanged(from_pymc(effects, ["site"], {"site": list(effects)}))


def test_from_pymc_takes_a_range_for_positions():
    numbered = TABLE.assign(site=TABLE["site"].str[1:].astype(int) + 1)
    assert_unchanged(from_pymc(FIT.effects, ["site"], {"site": range(20)}, numbered))


def test_from_pymc_names_a_level_that_it_lacks():
    labels = ["a", "b", *FIT.effects.columns[1:]]
    with pytest.raises(ValueError, match="none with the label 's00'"):
        from_pymc(FIT.effects.assign(a=0.1), ["site"], {"site": labels})
    with pytest.raises(ValueError, match="'v', which is not in the posterior"):
        from_pymc(FIT.effects, ["site"], {}, group_effects={"site": "v"})


@pytest.mark.parametrize("groups", [2, 3, 5, 60])
@pytest.mark.parametrize("sd", [0.02, 1.5, 20])
def test_right_input_is_never_refused(groups, sd):
    for seed in range(3):
        fit = drawn(table := table_of(groups, seed, sd), sd=sd)
        for formula in None, "~ x", "~ noise":
            for effects in fit.effects, fit.effects.to_numpy():
                reference_of(table, fit, formula=formula, group_effects={"site": effects})


@pytest.mark.parametrize("groups", [3, 4])
def test_a_few_effects_in_another_order_are_refused(groups):
    fit = drawn(table := table_of(groups))
    with pytest.raises(ValueError, match="in the order"):
        reference_of(table, fit, group_effects={"site": fit.effects.to_numpy()[:, ::-1]})


def test_a_fixed_sd_may_be_far_wider_than_the_effects():
    table = table_of(60, sd=0.1)
    reference_of(table, drawn(table, sd=50), group_sd={"site": 50})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_sd": None}, "only one has 'site'"),
        ({"group_effects": FIT.effects.to_numpy()}, "must be a mapping"),
        ({"group_effects": {"site": "u"}}, "array of numbers"),
        (
            {"group_effects": {"cite": FIT.effects}, "group_sd": {"cite": FIT.sd}},
            "no column 'cite'",
        ),
        (
            {"group_effects": None, "group_sd": None, "formula": "~ x + (1 | site)"},
            "Give the draws",
        ),
        ({"group_effects": {"site": FIT.effects.T.to_numpy()}}, "draws x levels"),
        ({"group_effects": {"site": FIT.effects.iloc[:, 1:]}}, r"no draws for 'site\[s00\]'"),
        ({"group_effects": {"site": FIT.effects.assign(s03=np.nan)}}, "must be finite"),
        ({"group_effects": {"site": FIT.effects + 8}}, "without the intercept"),
        ({"group_effects": {"site": FIT.effects.to_numpy()[:, ::-1]}}, "in the order"),
        (
            {"group_effects": {"site": FIT.effects.set_axis(FIT.effects.columns[::-1], axis=1)}},
            "doesn't hold",
        ),
        ({"group_sd": {"site": FIT.sd / 20}}, "doesn't fit Normal"),
        ({"group_sd": {"site": -FIT.sd}}, "must be positive"),
        ({"group_sd": {"site": FIT.sd[:7]}}, "each of the 200 draws"),
        (
            {"fit": FIT._replace(eta=8 + FIT.slopes @ TABLE[TERMS].to_numpy().T)},
            "must include them",
        ),
        ({"formula": "y ~ x"}, "only the terms"),
        ({"formula": "~ x + (0 + x | site)"}, r"no draws of 'x \| site'.*Give the draws"),
        ({"group_correlation": {"site": 0.1}}, "correlated group terms are none"),
    ],
)
def test_wrong_input_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        reference_of(**options)


@pytest.mark.parametrize("groups", [3, 10])
def test_multinomial_effects_are_found_by_class_and_level(groups):
    rng, table, classes = np.random.default_rng(0), table_of(groups), ["a", "b", "c"]
    codes, sites = pd.factorize(table["site"], sort=True)
    effects = rng.normal(size=(groups, 3)) + rng.normal(0, 0.2, (50, groups, 3))
    eta = effects[:, codes] + table["x"].to_numpy()[:, None] * rng.normal(
        [1, 0, -1], 0.1, (50, 1, 3)
    )
    table["y"] = [rng.choice(classes, p=p) for p in softmax(eta[0], axis=1)]
    options = {"family": "multinomial", "group_sd": {"site": np.ones(50)}}
    plain = pms.Reference(table, "y", eta, group_effects={"site": effects}, **options)
    expected = effects - effects.mean(axis=2, keepdims=True)
    assert pms.project(plain, ["x"]).kl == pytest.approx(0, abs=1e-8)

    (site,) = plain.dataset.design.blocks[0].terms
    columns = pd.MultiIndex.from_product(
        [["site"], classes, site.labels], names=["term", "class", "level"]
    )
    frame = pd.DataFrame(effects.mT.reshape(50, -1), columns=columns)
    shuffled = frame.iloc[:, rng.permutation(3 * groups)]
    posterior = xr.Dataset(
        {
            "eta": (["draw", "row", "class"], eta),
            "u": (["draw", "class", "site"], effects.swapaxes(1, 2)),
            "tau": ("draw", np.ones(50)),
        },
        {"class": classes},
    )
    names = {"eta": "eta", "group_effects": {"site": "u"}, "group_sd": {"site": "tau"}}
    for reference in (
        plain,
        pms.Reference(table, "y", eta, group_effects=shuffled, **options),
        pms.Reference.from_pymc(posterior, table, "y", family="multinomial", **names),
        pms.Reference.from_pymc(
            posterior.assign_coords(site=list(sites)).isel(site=slice(None, None, -1)),
            table,
            "y",
            family="multinomial",
            **names,
        ),
    ):
        np.testing.assert_allclose(reference.draws.named[GROUP_EFFECTS], expected, atol=1e-12)
    with pytest.raises(ValueError, match=r"one \(class, level\) column"):
        pms.Reference(table, "y", eta, group_effects=frame.iloc[:, 1:], **options)


def refit(rows, seed):
    fit = drawn(TABLE, rows, seed)
    return fit.eta, 1.0, {"site": fit.effects}, {"site": fit.sd}


def refit_without_held_out(rows, seed):
    fit = drawn(TABLE, rows, seed)
    held = ~TABLE["site"].isin(trained := TABLE["site"].iloc[rows].unique()).to_numpy()
    eta = fit.eta - held * fit.effects[TABLE["site"]].to_numpy()
    return eta, 1.0, {"site": fit.effects[trained]}, {"site": fit.sd}


def test_a_held_out_groups_effect_is_integrated_out_however_it_is_given():
    held = (TABLE["site"] < "s05").to_numpy()
    both, neither = (
        reference_of(refit=each).refitter(1.0 - held, 1, 1).draws.by_draw()
        for each in (refit, refit_without_held_out)
    )
    np.testing.assert_allclose(both, neither)
    assert both[:, held].std(axis=0).min() > 1.4 and both[:, ~held].std(axis=0).max() < 0.7


def test_selection_for_new_groups_finds_the_real_terms():
    selection = pms.select(reference_of(refit=refit), groups="site", **QUIET)
    assert set(selection.ranking[:2]) == {"x", "z"}
    assert selection.suggest_size(tolerance=4) <= 2
    assert selection.table.gain_kept[2] > 0.9


def test_a_refit_must_return_the_groups():
    with pytest.raises(FoldError, match="group_effects, group_sd"):
        pms.select(reference_of(refit=lambda *given: refit(*given)[:2]), groups="site", **QUIET)


def test_evaluate_scores_a_reference():
    def elpd(reference, **options):
        return pms.evaluate(reference, **options, **QUIET).table.loc["elpd"].iloc[0]

    reference = reference_of(refit=refit)
    known = elpd(reference, folds=10)
    assert elpd(reference_of()) == pytest.approx(known, rel=0.05)
    assert elpd(reference, groups="site") < 1.15 * known < 0
    assert (
        len(pms.evaluate(reference, groups="site", by="site", **QUIET).by_group.index.unique(0))
        == 20
    )
    with pytest.raises(ValueError, match="refit"):
        elpd(reference_of(), groups="site")
    with pytest.raises((TypeError, ValueError), match="Reference"):
        pms.evaluate(reference, TABLE)


def test_intervals_are_withheld_where_the_groups_are_not_given(tmp_path):
    reference = reference_of(TABLE.drop(columns="site"), group_effects=None, group_sd=None)
    selection = pms.select(reference, validate=None, **QUIET)
    pms.save(selection, tmp_path / "selection.pms")
    pms.save(submodel := pms.project(reference, TERMS), tmp_path / "submodel.pms")
    loaded = pms.load(tmp_path / "submodel.pms"), pms.load(tmp_path / "selection.pms").submodel(2)
    for each in submodel, *loaded:
        assert not each.has_intervals and "no intervals" in str(each.summary())
        with pytest.warns(NoIntervalsWarning):
            assert each.conf_int().isna().all(axis=None)
        assert "No intervals" in pms.plot_coefficients(each).get_xlabel()
        plt.close("all")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("level", [0, 1e4])
def test_a_plain_linear_reference_keeps_its_intervals(dtype, level):
    offset = np.sin(np.arange(120))
    eta = (level + offset + FIT.slopes @ TABLE[TERMS].to_numpy().T).astype(dtype)
    reference = pms.Reference(
        TABLE[TERMS], TABLE["y"] + level, eta, family="gaussian", dispersion=2, offset=offset
    )
    submodel = pms.project(reference, ["x"])
    assert submodel.has_intervals and submodel.conf_int().notna().all(axis=None)
