"""`Reference.from_bambi`, against Bambi's own draws, likelihood and design matrices."""

import pickle
from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import pytensor
import pytest

import pmshrink as pms
from pmshrink.selection.references.bambi_dataset import columns_of, predictor_of, read_data
from pmshrink.selection.references.bambi_sampler import Sampler

bmb = pytest.importorskip("bambi")
pytestmark = pytest.mark.sampling

QUIET = {"n_jobs": 1, "progress": False, "seed": 1}
SAMPLING = {"chains": 2, "cores": 1, "random_seed": 1}
SAMPLING |= {"progressbar": False, "compute_convergence_checks": False}
KNOTS = [-0.5, 0.5]


def table_of(rows=160):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 2)), np.arange(rows)[::-1] + 7, ["x", "z"])
    subject = rng.permutation(rows) % 40
    eta = table["x"] + rng.normal(size=40)[subject]
    return table.assign(
        subject=subject + 5,
        treated=subject % 2,
        site=rng.choice(["north", "east", "west"], rows),
        ward=rng.choice([10, 2, 3], rows),
        arm=rng.choice(["b", "a"], rows),
        digits=rng.choice(["1", "2", "5"], rows),
        tied=rng.poisson(1.0, rows) * rng.uniform(1, 2, rows),
        time=(time := rng.uniform(1, 3, rows)),
        w=rng.integers(1, 4, rows),
        n=(n := rng.integers(3, 9, rows)),
        y=eta + 0.5 * rng.normal(size=rows),
        hits=rng.binomial(n, 1 / (1 + np.exp(-eta))),
        count=rng.poisson(time * np.exp(eta / 2)),
        sick=np.where(eta + rng.logistic(size=rows) > 0, "ill", "well"),
        grade=pd.cut(eta + rng.logistic(size=rows), [-99, -1, 1, 99], labels=["lo", "mid", "hi"]),
        **{"body mass": rng.uniform(1, 2, rows)},
    )


def square(x):
    return x**2


def bent(x):
    return np.maximum(x, 0)


def model_of(formula, table=None, **options):
    names = {"bent": bent, "sqrt": square, "KNOTS": KNOTS}
    return bmb.Model(
        formula, table_of() if table is None else table, extra_namespace=names, **options
    )


MODELS = {
    "gaussian": "y ~ x + z + treated + (1|subject)",
    "t": "scale(y) ~ bs(x, df=4) + arm * scale(z)",
    "bernoulli": "sick['ill'] ~ x + (1|site/ward) + (1|subject)",
    "binomial": "p(trials=n, successes=hits) ~ x + C(ward)",
    "poisson": "weighted(count, w) ~ x + z + offset(log(time)) + (1|subject)",
    "negativebinomial": "count ~ x + offset(log(time))",
    "gamma": "time ~ x + z",
    "cumulative": "grade ~ x + site",
    "categorical": "grade ~ x + site + (1|ward)",
}


@cache
def fitted(family):
    table = table_of()
    if family == "poisson":
        table.loc[table.index[[3, 50]], "z"] = np.nan
    link = {"link": "log"} if family == "gamma" else {}
    model = model_of(MODELS[family], table, family=family, dropna=True, **link)
    if family == "poisson":
        model.set_alias({"x": "dose", "Intercept": "a", "1|subject": "u", "sigma": "tau"})
    if family not in ("gaussian", "t", "poisson", "categorical"):
        return model, rough_draws(model)
    # nutpie can't take the comma in a spline's name.
    options = {} if family in ("gaussian", "t") else {"inference_method": "nutpie"}
    return model, model.fit(400 if family == "gaussian" else 100, 300, **SAMPLING, **options)


def rough_draws(model):
    """A short run that compiles nothing, for the identities that hold at any draws."""
    with uncompiled():
        return model.fit(10, 15, inference_method="pymc", nuts={"max_treedepth": 2}, **SAMPLING)


def uncompiled():
    return pytensor.config.change_flags(mode="FAST_COMPILE")


def full(reference):
    terms = [term.name for term in reference.dataset.design.terms]
    return pms.project(reference, terms, max_draws=None)


def test_a_subject_level_covariate_keeps_bambis_interval():
    model, idata = fitted("gaussian")
    before = deepcopy(idata), str(model), model.data.copy()
    reference = pms.Reference.from_bambi(model, idata)
    theirs = np.quantile(idata.posterior["treated"], [0.025, 0.975])
    np.testing.assert_allclose(full(reference).conf_int().loc["treated"], theirs, atol=1e-6)
    for options in {"validate": "loo"}, {"groups": "subject", "folds": 3}:
        selection = pms.select(reference, **options, **QUIET)
        assert selection.ranking[: selection.suggest_size(tolerance=4)] == ["x"]
    assert idata.identical(before[0]) and str(model) == before[1] and model.data.equals(before[2])
    assert len(model.backend.model.observed_RVs) == 1 and not model.backend.model.potentials


@pytest.mark.parametrize("family", MODELS)
def test_the_reference_and_its_full_projection_predict_as_bambi_does(family, tmp_path):
    model, idata = fitted(family)
    reference = pms.Reference.from_bambi(model, idata)
    assert not reference.approximate
    submodel = full(reference)
    assert submodel.kl == pytest.approx(0, abs=1e-7) and submodel.has_intervals
    pms.save(submodel, tmp_path / "submodel.pms")
    rows = table_of().iloc[reference.dataset.kept]
    ours = np.asarray(pms.load(tmp_path / "submodel.pms").predict(rows))
    means = model.predict(idata, inplace=False).posterior[model.family.likelihood.parent]
    theirs = means.mean(["chain", "draw"]).to_numpy()
    np.testing.assert_allclose(ours, theirs * rows["n"] if family == "binomial" else theirs, 1e-3)


@pytest.mark.parametrize(
    "family", ["gaussian", "bernoulli", "binomial", "negativebinomial", "gamma"]
)
def test_the_likelihood_is_bambis(family):
    model, idata = fitted(family)
    reference = pms.Reference.from_bambi(model, idata)
    dataset, draws = reference.dataset, reference.draws
    named = draws.named_of(np.arange(len(draws))[:, None])
    ours = dataset.family.log_density(dataset.obs, draws.by_draw(), named)
    with uncompiled():
        (theirs,) = model.compute_log_likelihood(idata, inplace=False).log_likelihood.values()
    np.testing.assert_allclose(ours, theirs.to_numpy().reshape(ours.shape), atol=1e-7)


@pytest.mark.parametrize("family", ["t", "poisson", "categorical"])
def test_a_refit_to_all_rows_repeats_the_fit(family):
    reference = pickle.loads(pickle.dumps(pms.Reference.from_bambi(*fitted(family))))
    eta, again = reference.draws.by_draw(), reference.refitter(reference.dataset.obs.weights, 1, 1)
    gaps = (again.draws.by_draw().mean(axis=0) - eta.mean(axis=0)) / eta.std(axis=0)
    assert np.abs(gaps).max() < 0.6
    assert again.draws.by_draw().std(axis=0).mean() == pytest.approx(
        eta.std(axis=0).mean(), rel=0.15
    )


def test_a_held_out_outcome_never_reaches_a_refit():
    _, idata = fitted("poisson")
    table = fitted("poisson")[0].data
    held = table["subject"] < 15
    refits = []
    swapped = table["count"].copy()
    swapped[held] = swapped[held].to_numpy()[::-1]
    for counts in table["count"], swapped:
        # Not built, as a model is whose draws come from a file.
        model = model_of(
            MODELS["poisson"], table.assign(count=counts), family="poisson", dropna=True
        )
        model.set_alias({"x": "dose", "Intercept": "a", "1|subject": "u", "sigma": "tau"})
        reference = pms.Reference.from_bambi(model, idata, unpenalized="dose")
        refits.append(reference.refitter(1.0 - held.to_numpy()[reference.dataset.kept], 1, 1))
        assert not model.built and reference.unpenalized == ("x",)
    assert len(refits[0].dataset.design.blocks[0].terms[0].levels) == 30
    np.testing.assert_allclose(refits[0].draws.by_draw(), refits[1].draws.by_draw())


SLOPES = {
    "gaussian": "y ~ x + scale(time) + (scale(time)|subject) + (0 + z + arm|site)",
    "categorical": "grade ~ site + (site|ward)",
}


@cache
def sloped(family):
    model = model_of(SLOPES[family], family=family, center_predictors=False)
    idata = rough_draws(model)
    means = model.predict(idata, inplace=False).posterior[model.family.likelihood.parent]
    return pms.Reference.from_bambi(model, idata), idata, means.mean(["chain", "draw"])


@pytest.mark.parametrize("family", SLOPES)
def test_group_slopes_predict_as_bambis_do(family):
    reference, _, means = sloped(family)
    submodel = full(reference)
    assert submodel.kl == pytest.approx(0, abs=1e-7)
    np.testing.assert_allclose(submodel.predict(table_of()), means, 1e-3)


def test_each_slope_has_bambis_sd_and_no_correlation():
    reference, idata, _ = sloped("gaussian")
    submodel = full(reference)
    by_arm = idata.posterior["arm|site_sigma"].sel(arm__expr_dim="b")
    for name, theirs in ("z | site", idata.posterior["z|site_sigma"]), ("arm[b] | site", by_arm):
        np.testing.assert_allclose(submodel.group_sd[name], np.ravel(theirs), 1e-6)
    assert "group_correlation" not in submodel.parameters.named


def test_a_refit_keeps_bambis_units_of_a_slope(monkeypatch):
    """The fit's own draws stand in for a refit's, so the training rows' predictions must stay."""
    (reference, idata, means), table = sloped("gaussian"), table_of()
    monkeypatch.setattr(Sampler, "sample", lambda *_: idata)
    training = ((table.time < 2.5) & (table.subject > 9)).to_numpy()
    submodel = full(reference.refitter(1.0 * training, 1, 1))
    np.testing.assert_allclose(submodel.predict(table[training]), means[training], atol=1e-6)
    assert len(submodel.group_effects["subject"].columns) == table.subject[training].nunique()


def test_other_candidates_keep_the_rows_that_bambi_fitted():
    reference = pms.Reference.from_bambi(*fitted("poisson"), formula="~ cr(x, df=3)")
    assert np.setdiff1d(np.arange(160), reference.dataset.kept).tolist() == [3, 50]


def test_a_gaussian_process_stays_in_the_reference_beside_given_candidates(monkeypatch):
    import pymc as pm

    # Bambi 0.21 passes an option that PyMC 6 has dropped.
    process = pm.gp.HSGP
    monkeypatch.setattr(pm.gp, "HSGP", lambda drop_first, **options: process(**options))
    model = model_of("y ~ z + hsgp(x, m=4, c=1.5)")
    idata = rough_draws(model)
    with pytest.raises(ValueError, match=r"hsgp\(x.*Gaussian process.*formula="):
        pms.Reference.from_bambi(model, idata)
    reference = pms.Reference.from_bambi(model, idata, formula="~ z + x")
    means = model.predict(idata, inplace=False).posterior["mu"]
    np.testing.assert_allclose(
        reference.draws.by_draw()[..., 0], np.concatenate(means.to_numpy()), atol=1e-8
    )
    assert not full(reference).has_intervals


@pytest.mark.parametrize(
    "terms",
    [
        "bs(x, df=6)", "bs(tied, df=7)", "bs(x, 5, degree=2, intercept=True)", "bs(x, knots=KNOTS)",
        "bs(x, df=4):z", "bs(x, df=4) * arm", "bs(log(time), df=4)", "poly(x, 3) + center(z):x",
        "I((x + z) * time) + {x / (time + 1)}", "np.log(`body mass`) + `body mass`", "0 + site + x",
        "site:arm", "site:x", "site / x", "site * arm * x", "digits", "C(ward) + S(site)",
        "T(site, 'west')", "C(site, Treatment('north')):x + x", "B(site, 'west') + binary(arm)",
        "I(x > 0) + standardize(z)", "x + offset(z) + offset(2)", "x + offset(2)",
        "x + offset(2 * z)", "x + offset(`body mass`)",
    ],
)  # fmt: skip
def test_the_candidates_span_what_bambis_terms_do(terms):
    model = model_of(f"y ~ {terms}")
    dataset, predictor = read_data(model, None).dataset, predictor_of(model)
    theirs = np.hstack([np.ones((160, 1)), *map(columns_of, predictor.common_terms.values())])
    ours = np.hstack([np.ones((160, 1)), dataset.design.matrix(table_of())])
    ranks = {np.linalg.matrix_rank(X, 1e-8) for X in (ours, theirs, np.hstack([ours, theirs]))}
    assert len(ranks) == 1
    offset = sum(term.data for term in predictor.offset_terms.values())
    np.testing.assert_allclose(dataset.obs.offset, offset)


@pytest.mark.parametrize(
    ("outcome", "family"),
    [
        ("sick", "bernoulli"), ("sick['well']", "bernoulli"), ("site['north']", "bernoulli"),
        ("treated", "bernoulli"), ("log(time)", "gaussian"), ("`body mass`", "gaussian"),
        ("p(hits, 9)", "binomial"), ("site", "cumulative"), ("C(ward)", "categorical"),
        ("scale(y)", "gaussian"), ("center(log(time))", "gaussian"), ("bent(y)", "gaussian"),
        ("sqrt(time)", "gaussian"), ("I(scale(y) - z)", "gaussian"),
        ("C(np.round(time))", "cumulative"),
    ],
)  # fmt: skip
def test_the_outcome_is_coded_as_bambi_codes_it(outcome, family):
    model = model_of(f"{outcome} ~ x", family=family)
    theirs = model.response_term.data.reshape(160, -1)[:, 0]
    np.testing.assert_allclose(read_data(model, None).dataset.obs.y, theirs)


@pytest.mark.parametrize(
    ("outcome", "family", "role"),
    [
        ("weighted(y, 1 / w)", "gaussian", "weights"),
        ("weighted(weights=w, x=y - z)", "gaussian", "weights"),
        ("weighted(scale(y), np.sqrt(w) / 2)", "gaussian", "weights"),
        ("p(hits, n)", "binomial", "trials"),
        ("prop(trials=n + w, successes=hits)", "binomial", "trials"),
        ("p(hits, trials=9)", "binomial", "trials"),
    ],
)
def test_weights_and_trials_are_bambis_in_training_and_in_new_rows(outcome, family, role):
    table = table_of().assign(w=lambda t: t.w.mask(t.index == 20), n=lambda t: t.n.mask(t.z > 2))
    model = model_of(f"{outcome} ~ x + offset(scale(time))", table, family=family, dropna=True)
    dataset, (offset,) = read_data(model, None).dataset, predictor_of(model).offset_terms.values()
    theirs = np.column_stack([model.response_term.data, offset.data])
    constant = {"trials": 9} if "9" in outcome else {}
    few = table.iloc[dataset.kept[:5]]
    for obs in (dataset.obs, dataset.outcome.read(few, need_y=True, need_weights=True, **constant)):
        ours = np.column_stack([obs.y, getattr(obs, role), obs.offset])
        np.testing.assert_allclose(ours, theirs[: len(ours)])
    assert len(dataset.obs) == len(theirs)
    assert role == "trials" or not dataset.weights.splits_rows


def test_what_only_bambi_can_compute_keeps_its_values():
    model = model_of("weighted(y, bent(z)) ~ x + offset(sqrt(time))")
    obs, table = read_data(model, None).dataset.obs, table_of().query("z > 0")
    seen = obs.weights > 0
    np.testing.assert_allclose(obs.weights[seen], table.z)
    np.testing.assert_allclose(obs.offset[seen], table.time**2)  # this sqrt squares


def test_a_scaled_outcome_keeps_its_name():
    assert read_data(model_of("scale(y) ~ x"), None).dataset.outcome.name == "scale(y)"


@pytest.mark.parametrize(
    ("family", "dim", "padded"),
    [
        ("cumulative", "threshold_dim", [0, 0, 1, 0]),
        ("categorical", "grade_reduced_dim", [1, 0, 1, 0]),
    ],
)
def test_levels_that_no_row_has_are_left_out(family, dim, padded):
    """The draws of a fit without them, with other values in their places, give the same model."""
    model, idata = fitted(family)
    grades = model.data.grade.cat.set_categories(["lo", "between", "mid", "hi", "above"])
    wider = model_of(MODELS[family], model.data.assign(grade=grades), family=family)
    draws = idata.copy()
    draws["posterior"] = idata.posterior.to_dataset().isel({dim: padded})
    ours, expected = (pms.Reference.from_bambi(*fit) for fit in [(wider, draws), (model, idata)])
    assert ours.dataset.family.classes == ("lo", "mid", "hi")
    np.testing.assert_allclose(ours.draws.by_draw(), expected.draws.by_draw())
    for name, values in expected.draws.named.items():
        np.testing.assert_allclose(ours.draws.named[name], values)


def test_a_factor_keeps_its_chosen_reference_level():
    columns = read_data(model_of("y ~ T(site, 'west')"), None).dataset.design.column_names
    assert not any("[west]" in name for name in columns)


HEAVY = {"1|site": bmb.Prior("StudentT", nu=3, mu=0, sigma=bmb.Prior("HalfNormal", sigma=1))}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("time ~ x", {"family": "wald"}, "wald family.*gaussian, t"),
        ("time ~ x", {"family": "gamma"}, 'link="log"'),
        ("sick ~ x", {"family": "bernoulli", "link": "probit"}, 'probit.*link="logit"'),
        (bmb.Formula("y ~ x", "sigma ~ z"), {}, "formula for 'sigma'"),
        ("censored(time, status) ~ x", {}, "censored outcome"),
        ("truncated(time, 0) ~ x", {}, "truncated outcome"),
        ("y ~ x + (sqrt(time)|site)", {}, r"computes \(sqrt\(time\)\|site\) otherwise.*a column"),
        ("y ~ x + (bent(x)|site)", {}, r"\(bent\(x\)\|site\) can't be read.*a column"),
        ("y ~ x + (1|site)", {"priors": HEAVY}, "StudentT"),
        ("y ~ bent(x)", {}, r"bent\(x\) can't be a candidate.*formula="),
        ("y ~ sqrt(time)", {}, r"computes 'sqrt\(time\)' otherwise"),
    ],
)
def test_other_models_are_refused_by_name(formula, options, message):
    model = model_of(formula, table_of().assign(status="none"), **options)
    with pytest.raises(ValueError, match=message):
        pms.Reference.from_bambi(model, None)


def test_other_arguments_are_refused():
    model, idata = fitted("gaussian")
    with pytest.raises(TypeError, match=r"bambi\.Model"):
        pms.Reference.from_bambi(idata, model)
    with pytest.raises(TypeError, match=r"model\.fit\(\) returns"):
        pms.Reference.from_bambi(model, None)
    with pytest.raises(ValueError, match="posterior has no 'time'"):
        pms.Reference.from_bambi(model_of("y ~ x + time"), idata)
    with pytest.raises(ValueError, match="don't fit 'y'"):
        pms.Reference.from_bambi(
            model_of(MODELS["gaussian"], table_of().assign(x=lambda t: -9 * t.x)), idata
        )
    with pytest.raises(ValueError, match="only the terms"):
        pms.Reference.from_bambi(model, idata, formula="y ~ x")
    with pytest.raises(ValueError, match=r"effects of 'site'.*lacks"):
        pms.Reference.from_bambi(model, idata, formula="~ x + (1 | site)")
