"""Do evaluate's cross-validated 95% intervals cover what the model does on new rows?

    python -m benchmarks.coverage [tuning] [report] [loo] [survey] [gibbs] [--runs N]

The truth is each measure of the model that was fitted to all rows, on a large population. Most
settings replace the samplers by a closed form, or Laplace's, under a normal prior. "Before" is the
interval that counts only the sampling of the scored rows, as it would for new ones.
"""

import argparse
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import pmshrink as pms
from pmshrink.evaluation.cross_validation import cross_validated
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.results.draws import ParameterDraws

POPULATION, QUIET = 4000, {"progress": False, "n_jobs": 1}
#: The prior SDs of a standardized slope that a ridge averages over, and a wide one.
PRIORS = {"ridge": (0.02, 0.06, 0.12, 0.25, 0.5), "wide": (1.0,)}


@dataclass(frozen=True)
class Setting:
    rows: int
    columns: int
    #: The SD of the true linear predictor: in noise SDs, or in units of 2 on the log odds.
    signal: float
    #: One of PRIORS, or "gibbs" for the default horseshoe, really sampled.
    prior: str = "ridge"
    #: Evaluate the selected submodel of this size, not the fit.
    size: int | None = None
    correlation: float = 0.0
    intercept: float = -0.4
    folds: int | None = None
    loo: bool = False
    survey: bool = False


SETTINGS = {
    "tuning": {
        "noise": Setting(100, 10, 0),
        "weak": Setting(100, 10, 0.3),
        "weak, unshrunk": Setting(100, 10, 0.3, "wide"),
        "weak, selected": Setting(100, 20, 0.35, size=2),
        "faint": Setting(200, 5, 0.15),
        "strong": Setting(100, 10, 1.2),
        "overfitted": Setting(80, 25, 0.6, "wide"),
        "weak, LOO": Setting(120, 8, 0.25, loo=True),
        "weak, selected, LOO": Setting(120, 8, 0.25, size=2, loo=True),
    },
    "report": {
        "noise": Setting(150, 20, 0, correlation=0.5),
        "weak": Setting(150, 20, 0.25, correlation=0.5),
        "weak, unshrunk": Setting(120, 8, 0.2, "wide", correlation=0.3),
        "weak, selected": Setting(150, 12, 0.3, size=3, correlation=0.3),
        "weak, 10 folds": Setting(300, 8, 0.2, intercept=-1.5, folds=10),
        "strong": Setting(400, 8, 1.0, correlation=0.3),
    },
    "loo": {
        "weak": Setting(150, 12, 0.2, correlation=0.3, loo=True),
        "weak, selected": Setting(150, 10, 0.3, size=3, correlation=0.3, loo=True),
    },
    "survey": {"weak": Setting(400, 8, 0.3, survey=True)},
    "gibbs": {"weak": Setting(100, 30, 0.35, "gibbs", correlation=0.3)},
}


class NormalModel(pms.Model):
    """Normal priors on the slopes, with equal prior weight on each of `prior_sds`."""

    prior_sds: tuple[float, ...]

    def sample(self, method: str, settings: Settings, options: Any) -> Posterior:
        problem, rng = self.problem, np.random.default_rng(settings.seed)
        Z = np.column_stack([np.ones(len(problem.X)), problem.X])
        binary = self.family.name == "binomial"
        sds = [sd * (1 + binary) for sd in self.prior_sds]
        fits = [laplace(Z, problem.obs.y, problem.obs.weights, sd, binary) for sd in sds]
        modes, roots, sigmas, evidence = map(np.array, zip(*fits, strict=True))
        # Evenly spaced, and in pairs of opposite sign, so that few draws have little noise.
        pairs = settings.draws // 2
        which = np.searchsorted(np.cumsum(softmax(evidence)), (np.arange(pairs) + 0.5) / pairs)
        noise = np.einsum("sj,sjk->sk", rng.normal(size=(pairs, Z.shape[1])), roots[which])
        beta = np.vstack([modes[which] + noise, modes[which] - noise])
        parameters = ParameterDraws.of(beta, {} if binary else {"sigma": np.tile(sigmas[which], 2)})
        variances = np.ones_like(parameters.slopes)[None]
        return Posterior(parameters, variances, {}, {}, approximate=True)


def laplace(Z: np.ndarray, y: np.ndarray, w: np.ndarray, sd: float, binary: bool) -> tuple:
    """The mode, a root of the covariance, sigma and the log evidence. Exact for a Gaussian."""
    prior, mode = np.r_[0.01, np.full(Z.shape[1] - 1, sd**-2)], np.zeros(Z.shape[1])
    for _ in range(30):
        mean = expit(Z @ mode) if binary else Z @ mode
        precision = (Z.T * (w * mean * (1 - mean) if binary else w)) @ Z + np.diag(prior)
        step = np.linalg.solve(precision, Z.T @ (w * (y - mean)) - prior * mode)
        mode += step
        if not binary or np.abs(step).max() < 1e-3:
            break
    eta, factor, penalty = Z @ mode, np.linalg.cholesky(precision), prior @ mode**2
    if binary:
        sigma, height = 1.0, w @ (y * eta - np.logaddexp(0, eta)) - penalty / 2
    else:
        sigma = np.sqrt((w @ (y - eta) ** 2 + penalty) / (w.sum() - 1))
        height = -(w.sum() - 1) * np.log(sigma)
    evidence = height + np.log(prior).sum() / 2 - np.log(np.diag(factor)).sum()
    return mode, sigma * np.linalg.inv(factor), sigma, evidence


def columns_and_eta(setting: Setting, binary: bool, noise: np.ndarray) -> tuple:
    lags = np.abs(np.subtract.outer(*[np.arange(setting.columns)] * 2))
    covariance = setting.correlation**lags
    X = noise @ np.linalg.cholesky(covariance).T
    eta = X[:, :3].sum(axis=1) / np.sqrt(covariance[:3, :3].sum())
    return pd.DataFrame(X).add_prefix("x"), setting.intercept + setting.signal * (1 + binary) * eta


def sample_rows(setting: Setting, binary: bool, rng: np.random.Generator) -> tuple:
    """In a survey, the chance of being taken rises up to fivefold with the outcome and with x0."""
    rows = setting.rows * (10 if setting.survey else 1)
    X, eta = columns_and_eta(setting, binary, rng.normal(size=(rows, setting.columns)))
    y = rng.binomial(1, expit(eta)) if binary else eta + rng.normal(size=rows)
    if not setting.survey:
        return X, y, {}
    chance = 0.2 + 0.4 * (y > 0) + 0.4 * (X["x0"].to_numpy() > 0.5)
    taken = np.flatnonzero(rng.random(rows) < chance)[: setting.rows]
    return X.iloc[taken], y[taken], {"weights": 600 / chance[taken], "weight_type": "sampling"}


def fitted(setting: Setting, X: pd.DataFrame, y: np.ndarray, seed: int, **options: Any) -> Any:
    if setting.prior == "gibbs":
        return pms.Model(X, y, **options).fit("gibbs", draws=400, chains=2, seed=seed, **QUIET)
    model = NormalModel(X, y, **options)
    model.prior_sds = PRIORS[setting.prior]
    settings = Settings(draws=800 if setting.loo else 200, chains=1, seed=seed, **QUIET)
    posterior = model.sample("", settings, {})
    source = fit = pms.Fit(model, posterior, method="nuts", settings=settings, options={})
    if setting.loo:
        eta = fit.predict_draws(X, "link").to_numpy().T
        source = pms.Reference(X, y, eta, family=fit.family.name, dispersion=fit.dispersion)
    if setting.size is not None:
        return pms.select(
            source, max_size=setting.size, validate=None, seed=seed, **QUIET
        ).submodel(setting.size)
    return pms.project(source, X.columns, n_jobs=1) if setting.loo else fit


def truth(model: Any, X: pd.DataFrame, eta: np.ndarray, rows: float) -> pd.Series:
    """Each measure on the population, with the outcome integrated out. It uses no evaluate()."""
    every = slice(None, None, max(1, len(model.draws) // 200))
    draws = model.draws.iloc[every]
    link = X[draws.columns[1:]].to_numpy() @ draws.to_numpy()[:, 1:].T + draws.to_numpy()[:, 0]
    if model.family.name == "gaussian":
        sigma, mean = model.dispersion.to_numpy()[every], link.mean(axis=1)
        # The predictive mixture is all but normal.
        variance, squares = link.var(axis=1) + (sigma**2).mean(), 1 + (eta - mean) ** 2
        return pd.Series(
            {
                "elpd": -rows * np.mean(squares / variance + np.log(2 * np.pi * variance)) / 2,
                "r2": 1 - squares.mean() / (1 + eta.var()),
                "rmse": np.sqrt(squares.mean()),
                "calibration_slope": np.cov(eta, mean, ddof=0)[0, 1] / mean.var(),
                "calibration_intercept": np.mean(eta - mean),
            }
        )
    risk, mean = expit(eta), expit(link).mean(axis=1)
    x, ranked = np.log(mean / (1 - mean)), risk[np.argsort(mean)]
    below = np.cumsum(1 - ranked) - (1 - ranked) / 2
    return pd.Series(
        {
            "elpd": rows * np.mean(risk * x + np.log1p(-mean)),
            "auc": ranked @ below / risk.sum() / (1 - risk).sum(),
            "brier": np.mean(risk * (1 - mean) ** 2 + (1 - risk) * mean**2),
            "accuracy": np.mean(np.where(mean > 0.5, risk, 1 - risk)),
            "calibration_slope": logistic(
                np.column_stack([np.ones(len(x)), x - x.mean()]), risk, 0
            ),
            "calibration_intercept": logistic(np.ones((len(x), 1)), risk, x),
        }
    )


def logistic(Z: np.ndarray, risk: np.ndarray, offset: Any) -> float:
    beta = np.zeros(Z.shape[1])
    for _ in range(8):
        mean = expit(offset + Z @ beta)
        beta += np.linalg.solve((Z.T * mean * (1 - mean)) @ Z, Z.T @ (risk - mean))
    return beta[-1]


def simulation(setting: Setting, binary: bool, population: tuple, seed: list[int]) -> pd.DataFrame:
    """The baseline knows x0 alone, which holds a part of the signal."""
    rng = np.random.default_rng(seed)
    X, y, options = sample_rows(setting, binary, rng)
    result = fitted(setting, X, y, seed[-1], **options)
    plain = replace(setting, size=None, prior="gibbs" if setting.prior == "gibbs" else "wide")
    baseline = fitted(plain, X[["x0"]], y, seed[-1], **options)
    # The steps of evaluate(), so that one set of refits gives both kinds of interval.
    models = {"result": result, "baseline": baseline}
    card = cross_validated(models, setting.folds, None, result.family, rng, 1, False)
    true, base = (
        truth(model, *population, card.held_out.obs.weights.sum()) for model in models.values()
    )
    found = {}
    for when, one in (("before", replace(card, sensitivity=None)), ("now", card)):
        table = pms.Evaluation(one, 0.05).table
        for name, value, prefix in (("own", true, ""), ("diff", true - base, "diff_")):
            lower, upper = table[f"{prefix}lower"], table[f"{prefix}upper"]
            found[name, when] = 100.0 * value.between(lower, upper)
            found[name, f"width {when}"] = upper - lower
    return pd.DataFrame(found)


def coverage(setting: Setting, binary: bool, runs: int, seed: int) -> pd.DataFrame:
    """By measure, in percent, with the median ratio of the intervals' widths."""
    noise = np.random.default_rng(0).normal(size=(POPULATION // 2, setting.columns))
    noise = noise @ np.linalg.inv(np.linalg.cholesky(noise.T @ noise / len(noise))).T
    population = columns_and_eta(setting, binary, np.vstack([noise, -noise]))
    found = pd.concat(simulation(setting, binary, population, [seed, run]) for run in range(runs))
    table = {}
    for name in ("own", "diff"):
        part = found[name]
        table |= {(name, k): part[k].groupby(level=0, sort=False).mean() for k in ("before", "now")}
        ratio = part["width now"] / part["width before"]
        table[name, "wider by"] = ratio.groupby(level=0, sort=False).median()
    return pd.DataFrame(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["report"], help=", ".join(SETTINGS))
    parser.add_argument("--runs", type=int, default=400)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pms.SamplingWarning)
    for group in arguments.sets:
        for number, (name, setting) in enumerate(SETTINGS[group].items()):
            for binary in (False, True):
                seed = 100 * list(SETTINGS).index(group) + 2 * number + binary
                print(f"\n{group}: {name}, {'binomial' if binary else 'Gaussian'}")
                table = coverage(setting, binary, arguments.runs, seed)
                print(table.round(2).to_string(), flush=True)
