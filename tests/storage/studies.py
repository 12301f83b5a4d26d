"""Small studies that between them use every method, family and kind of term that a file holds."""

import numpy as np
import pandas as pd

import pmshrink as pms

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
_GIBBS = {"method": "gibbs", "draws": 40, "chains": 2, "tune": 100, "thin": 4}

#: By name: the formula, the model's options and the fit's.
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
    "survival": ("Surv(days, fate) ~ x + z + g", {"event": "died"}, _GIBBS),
    "ordinal": ("grade ~ x + z + g", {"offset": "log(days)"}, _GIBBS),
    "multinomial": ("fate ~ x * g + z", {"family": "multinomial"}, _GIBBS),
    "groups": ("y ~ x + z + (1 | g/h) + (1 | whole)", {}, _GIBBS),
    "imputations": ("y ~ x + gappy + g", {"missing": "multiple", "imputations": 2}, _GIBBS),
}
#: The first format that can hold a study, if it isn't 1.
SINCE = {"survival": 2, "ordinal": 2, "multinomial": 2, "groups": 2, "imputations": 2}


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
    )


def study_results(name):
    formula, model_options, fit_options = STUDIES[name]
    fit = pms.Model.from_formula(formula, table(), **model_options).fit(**fit_options, **QUIET)
    return {"fit": fit, "selection": pms.select(fit, max_size=2, folds=2, clusters=2, **QUIET)}


def _by_name(values):
    if values.ndim == 1:
        return values.to_dict()
    return {f"{name} ({label})": value for (name, label), value in values.stack().items()}


def study_values(fit, selection):
    new, small = table(rows=4, seed=1), selection.submodel(2)
    when = {"time": 2} if fit.family.name == "survival" else {}
    return {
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
