"""Small studies that between them use every method, family and kind of term that a file holds."""

import numpy as np
import pandas as pd

import pmshrink as pms

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
_GIBBS = {"method": "gibbs", "draws": 40, "chains": 2, "tune": 100, "thin": 4}
_MULTIPLE = {"missing": "multiple", "imputations": 2}
_POISSON = {"family": "poisson"}
_GENES = [f"gene{number}" for number in range(50)]

#: By name: the formula, the model's options and the fit's.
_OTHERS = {"censored": ["a", "b"]}
_DIED = {"event": "died", **_OTHERS}
STUDIES = {
    "nuts_counts": (
        "count ~ x + z + g",
        {"family": "negative_binomial", "offset": "log(days)", "prior": pms.R2D2()},
        {"method": "nuts", "draws": 40, "chains": 2, "tune": 300},
    ),
    "advi_trials": (
        "hits ~ x + z + h",
        {"trials": "tries", "prior": pms.Lasso()},
        {"method": "advi", "draws": 40, "chains": 2, "check_every": 50},
    ),
    "whole_weights": (
        "y ~ x + z + g",
        {"weights": "whole", "weight_type": "frequency", "prior": pms.Ridge()},
        _GIBBS,
    ),
    # In format 1, which had no weight_type, these were read as frequency weights.
    "fractional_weights": (
        "y ~ x + z + g",
        {"weights": "fractional", "weight_type": "sampling"},
        _GIBBS,
    ),
    "terms": (
        "y ~ x * g + bs(z, df=4) + cr(days, df=3) + year + I(year**2) + tries:g + tries:h + g:h",
        {"unpenalized": ["x", "year"]},
        _GIBBS,
    ),
    "survival": ("Surv(days, fate) ~ x + z + g", _DIED, _GIBBS),
    "ordinal": ("grade ~ x + z + g", {"offset": "log(days)"}, _GIBBS),
    "multinomial": ("fate ~ x * g + z", {"family": "multinomial"}, _GIBBS),
    "groups": ("y ~ x + z + (1 | g/h) + (1 | whole)", {}, _GIBBS),
    "imputations": ("y ~ x + gappy + g", _MULTIPLE, _GIBBS),
    "student_t": ("y ~ x + z + g", {"family": "student_t"}, _GIBBS),
    "poisson_groups": ("count ~ x + z + (1 | site)", {"offset": "log(days)", **_POISSON}, _GIBBS),
    "binary_groups": ('I(fate == "died") ~ x + I(g == "top") + (1 | site)', {}, _GIBBS),
    "survival_groups": ('Surv(days, fate == "died") ~ x + z + (1 | site)', _OTHERS, _GIBBS),
    "ordinal_groups": ("grade ~ x + z + (1 | site)", {}, _GIBBS),
    "multinomial_groups": ("fate ~ x + z + (1 | site)", {"family": "multinomial"}, _GIBBS),
    "slopes": ("y ~ x + z + days + (1 + x | site) + (0 + h || g)", {}, _GIBBS | {"tune": 60}),
    "splines": (
        "y ~ x + cr(tries, df=3) + cc(hour, df=3, lower_bound=0, upper_bound=24) + poly(z, 2)",
        {"unpenalized": ["cr(tries, df=3)"]},
        _GIBBS,
    ),
    "imputed_survival": ("Surv(days, fate) ~ x + gappy", _DIED | _MULTIPLE, _GIBBS),
    "imputed_groups": ("I(hits > 2) ~ x + gappy + (1 | site)", _MULTIPLE, _GIBBS),
    "mean_filled": ("count ~ x + gappy + g", {"missing": "impute", **_POISSON}, _GIBBS),
    "wide": ("y ~ x + z + " + " + ".join(_GENES), {}, _GIBBS),
    "smooths_in_blocks": (
        "y ~ s(x) + s(year, k=4) + z + g",
        {"blocks": {"own": ["x", "g"]}},
        _GIBBS,
    ),
    "causes_in_strata": (
        "Surv(I(0 * days), days, fate) ~ x + z + strata(I(whole > 5))",
        {"event": "died", "censored": "a"},
        _GIBBS,
    ),
    "unstated_period": ("y ~ x + cc(hour, df=3)", {}, _GIBBS),
    "unstated_weights": ("y ~ x + z", {"weights": "copies"}, _GIBBS),
    "labels_alike": ("y ~ x + z + (1 | typed)", {}, _GIBBS),
    "imputed_trials": ("hits ~ x + gappy", {"trials": "copies_and_hits", **_MULTIPLE}, _GIBBS),
}
_OF_FORMAT_1 = ["nuts_counts", "advi_trials", "whole_weights", "fractional_weights", "terms"]
#: The first format that has files of each study.
SINCE = {name: 1 if name in _OF_FORMAT_1 else 2 for name in STUDIES}
SINCE |= dict.fromkeys(["slopes", "smooths_in_blocks", "causes_in_strata"], 3)
#: The last format that has files of a study, where later releases refuse its call or read it anew.
UNTIL = dict.fromkeys(["unstated_period", "unstated_weights", "labels_alike", "imputed_trials"], 2)


def table(rows=48, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    g, h = np.resize(["low", "mid", "top"], rows), np.resize(["a", "a", "b", "b"], rows)
    eta, days, tries = (
        0.8 * x + 0.6 * (g == "top"),
        rng.uniform(1, 3, rows),
        rng.integers(2, 9, rows),
    )
    columns = {"x": x, "z": z, "g": g, "h": h, "days": days, "tries": tries}
    return pd.DataFrame(columns).assign(
        gappy=np.where(np.arange(rows) % 4, z, np.nan),
        year=rng.integers(1990, 2025, rows),
        whole=rng.integers(3, 9, rows),
        fractional=rng.uniform(1.5, 4.5, rows),
        y=10 + 2 * eta + rng.normal(size=rows),
        count=rng.poisson(days * np.exp(eta) * rng.gamma(3, 1 / 3, rows)),
        hits=rng.binomial(tries, 1 / (1 + np.exp(-eta))),
        fate=np.where(rng.random(rows) < 1 / (1 + np.exp(-2 * eta)), "died", h),
        grade=pd.cut(
            eta + rng.logistic(size=rows), [-99, -1, 1, 99], labels=["low", "fair", "high"]
        ),
        site=np.resize(["007", "011", "023", "042", "105"], rows),
        typed=np.resize(["1", "1.0", "2", "3", "4"], rows),
        hour=np.arange(rows) * 7 % 24,
        copies=np.resize([1, 2, 1], rows),
        copies_and_hits=lambda table: table.copies + table.hits,
        **dict(zip(_GENES, rng.normal(size=(len(_GENES), rows)), strict=True)),
    )


NEW_ROWS = table(rows=4, seed=1)


def study_results(name):
    formula, model_options, fit_options = STUDIES[name]
    fit = pms.Model.from_formula(formula, table(), **model_options).fit(**fit_options, **QUIET)
    selection = pms.select(fit, max_size=2, folds=2, clusters=2, **QUIET)
    submodel = pms.project(fit, [term.name for term in fit.design.terms], n_jobs=1)
    return {"fit": fit, "selection": selection, "submodel": submodel}


def _by_name(values):
    if values.ndim == 1:
        return values.to_dict()
    return {f"{name} ({label})": value for (name, label), value in values.stack().items()}


def study_values(fit, selection, submodel=None):
    new, small = NEW_ROWS.copy(), selection.submodel(2)
    when = {"time": 2} if fit.family.name == "survival" else {}
    values = {
        "params": _by_name(fit.params),
        "bse": _by_name(fit.bse),
        "dispersion": None if fit.dispersion is None else fit.dispersion.mean(),
        "kappa": fit.kappa.to_dict(),
        "weights": fit.model.dataset.obs.weights[:5].tolist(),
        "loo": None if fit.model.gaps else fit.loo().elpd,
        "lp": float(fit.idata["sample_stats"]["lp"].mean()),
        "prior sd": float(fit.idata["posterior"]["prior_sd_standardized"].mean()),
        "trouble": list(fit.diagnostics["trouble"]),
        "predictions": fit.predict(new, **when).to_numpy().ravel().tolist(),
        "log density": fit.log_density(new).tolist(),
        "ranking": selection.ranking,
        "elpd": selection.table.elpd.tolist(),
        "elpd_diff_se": selection.table.elpd_diff_se.tolist(),
        "submodel predictions": small.predict(new, **when).to_numpy().ravel().tolist(),
        "submodel log density": small.log_density(new).tolist(),
    }
    if submodel is not None:
        values["whole submodel"] = submodel.predict(new, **when).to_numpy().ravel().tolist()
        values["exported"] = _by_name(submodel.exported_params)
        values["suggestion"] = repr(selection)
    return values
