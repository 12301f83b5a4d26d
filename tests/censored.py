"""Censored outcomes: simulated, from the public data, and worked out the slow way."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import pmshrink as pms
from tests.fakes import fake_fit

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}


def cohort(rows=80, effects=(0.8, -0.5, 0.4), seed=0):
    """Columns `x0`, `x1`, ..., a Weibull `time`, and `died`. About a third are censored."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, len(effects)))).add_prefix("x")
    event = 5 * rng.weibull(1.5, rows) * np.exp(-(X @ np.array(effects)) / 1.5)
    censoring = rng.uniform(1, 13, rows)
    return X.assign(time=np.minimum(event, censoring), died=1 * (event <= censoring))


def cohort_fit(table, draws=50, **options):
    model = pms.Model.from_formula("Surv(time, died) ~ .", table, **options)
    return fake_fit(model, draws=draws, jitter=0.2)


def baseline_of(result, draw):
    return np.exp(result.family_draws.iloc[draw].to_numpy())


def cumulative(cuts, hazards, times):
    starts, ends = np.r_[0, cuts], np.r_[cuts, np.inf]
    return np.clip(np.asarray(times)[..., None] - starts, 0, ends - starts) @ hazards


def uncensored_after(obs, time):
    """The reverse Kaplan-Meier curve, one censoring time after another."""
    chance = 1.0
    for moment in np.unique(obs.followed.exit[(obs.y == 0) & (obs.followed.exit <= time)]):
        leaving = obs.weights @ ((obs.followed.exit == moment) & (obs.y == 0))
        chance *= 1 - leaving / (leaving + obs.weights @ (obs.followed.exit > moment))
    return chance


def expected_follow_up(fit, draw):
    """Rows x intervals: the time at risk and the events, integrated exactly piece by piece."""
    obs, cuts, hazards = fit.model.dataset.obs, fit.family.cuts, baseline_of(fit, draw)
    eta = fit.parameters.eta(fit.model.dataset.X, obs)[:, draw, 0]
    moments, relative = np.unique(np.r_[0, obs.followed.exit, cuts]), np.exp(eta)[:, None]
    survival = np.exp(-relative * cumulative(cuts, hazards, moments))
    pieces = -np.diff(survival) * [uncensored_after(obs, start) for start in moments[:-1]]
    events = pieces @ np.eye(len(hazards))[np.searchsorted(cuts, moments[1:])]
    return events / (relative * hazards), events


def closest(dataset, columns, at_risk, events):
    """The slopes and log baseline of least KL, by a general optimizer, and that KL."""
    obs, share = dataset.obs, dataset.obs.weights / dataset.obs.weights.sum()
    X = dataset.X[:, columns] - share @ dataset.X[:, columns]
    scale = np.r_[np.ones(len(columns)), np.sqrt(share @ events)]  # so that BFGS finishes

    def kl(scaled):
        slopes, baseline = np.split(scaled / scale, [len(columns)])
        fitted = at_risk * np.exp((X @ slopes + obs.offset)[:, None] + baseline)
        gaps = share[:, None] * (fitted - events)
        value = share @ (events * np.log(events / fitted)).sum(axis=1) + gaps.sum()
        return value, np.r_[gaps.sum(axis=1) @ X, gaps.sum(axis=0)] / scale

    start = np.r_[np.zeros(len(columns)), np.log(share @ events / (share @ at_risk))]
    found = minimize(kl, start * scale, jac=True, method="BFGS", tol=1e-10)
    return *np.split(found.x / scale, [len(columns)]), found.fun


def rotterdam_and_gbsg(rotterdam, gbsg):
    """As McLernon et al. (2023) prepared them, in years. The model is `Surv(years, event) ~ .`."""
    days = rotterdam.rtime.where((rotterdam.recur == 1) | (rotterdam.death == 0), rotterdam.dtime)
    sizes = pd.cut(gbsg["size"], [0, 20, 50, np.inf], labels=["<=20", "20-50", ">50"]).astype(str)

    def prepared(table, size, days, event):
        years, nodes = days / 365.25, table.nodes.clip(upper=19)
        cubes = [np.maximum(nodes - knot, 0) ** 3 for knot in (0, 1, 9)]
        columns = {"medium": size == "20-50", "large": size == ">50", "grade3": table.grade == 3}
        columns |= {"nodes": nodes, "bend": (cubes[0] - cubes[1] * 9 / 8 + cubes[2] / 8) / 81}
        return 1 * pd.DataFrame(columns).assign(
            years=years.clip(upper=5), event=event & (years <= 5)
        )

    either = (rotterdam.recur == 1) | (rotterdam.death == 1)
    return (
        prepared(rotterdam, rotterdam["size"], days, either),
        prepared(gbsg, sizes, gbsg.rfstime, gbsg.status == 1),
    )
