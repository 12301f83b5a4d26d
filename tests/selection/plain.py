"""The method in plain NumPy and SciPy, one draw at a time, sharing no code with the package."""

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit, logsumexp, rel_entr, xlogy

from tests.frozen import Frozen


def mean(family, eta):
    return {"gaussian": lambda x: x, "binomial": expit}.get(family, np.exp)(eta)


def distribution(family, mu, dispersion, trials=1):
    if family == "gaussian":
        return Frozen(stats.norm, mu, dispersion)
    if family == "binomial":
        return Frozen(stats.binom, np.asarray(trials, int), mu)
    if family == "poisson":
        return Frozen(stats.poisson, mu)
    return Frozen(stats.nbinom, dispersion, dispersion / (dispersion + mu))


def log_density(family, y, mu, dispersion, trials=1):
    frozen = distribution(family, mu, dispersion, trials)
    return frozen.logpdf(y) if family == "gaussian" else frozen.logpmf(y)


def irls_weights(family, mu, phi):
    """The weight of a residual in the score, and the IRLS weight."""
    if family == "gamma":
        return phi / mu, phi * np.ones_like(mu)
    factor = phi / (phi + mu) if family == "negative_binomial" else np.ones_like(mu)
    return factor, factor * mu * (1 - mu if family == "binomial" else 1)


def fit(family, Z, target, mass, offset, dispersion):
    """Coefficients of the closest GLM on Z."""
    if family == "gaussian":
        root = np.sqrt(mass)
        return np.linalg.lstsq(Z * root[:, None], (target - offset) * root)[0]
    eta = np.log(target / (1 - target)) if family == "binomial" else np.log(target)
    for _ in range(200):
        mu = mean(family, eta)
        factor, weight = irls_weights(family, mu, dispersion)
        working = eta - offset + factor * (target - mu) / weight
        weighted = Z.T * (mass * weight)
        beta = np.linalg.solve(weighted @ Z, weighted @ working)
        eta, before = Z @ beta + offset, eta
        if np.abs(eta - before).max() < 1e-9:
            return beta
    raise AssertionError("the plain IRLS did not converge")


def kl(family, target, mu, mass, dispersion):
    if family == "gaussian":
        return np.log1p(np.average((target - mu) ** 2, weights=mass) / dispersion**2) / 2
    if family == "binomial":
        each = rel_entr(target, mu) + rel_entr(1 - target, 1 - mu)
    elif family == "poisson":
        each = rel_entr(target, mu) - target + mu
    elif family == "gamma":
        each = dispersion * (target / mu - 1 - np.log(target / mu))
    else:
        each = rel_entr(target, mu) - xlogy(
            target + dispersion, (target + dispersion) / (mu + dispersion)
        )
    return np.average(each, weights=mass)


def projected_dispersion(family, target, mu, mass, dispersion):
    if family == "gaussian":
        return np.sqrt(dispersion**2 + np.average((target - mu) ** 2, weights=mass))
    if family != "negative_binomial":
        return np.nan
    truth = distribution(family, target, dispersion)
    counts = np.arange(truth.isf(1e-13).max() + 1)[:, None]
    probability = truth.pmf(counts) * mass

    def loss(log_phi):
        phi = np.exp(log_phi)
        return -(probability * stats.nbinom.logpmf(counts, phi, phi / (phi + mu))).sum()

    start = np.log(dispersion)
    return np.exp(minimize_scalar(loss, (start - 1, start), tol=1e-9).x)


def score_statistics(family, Z, terms, target, mass, offset, dispersion):
    """For each term's columns, the score statistic of adding them to Z."""
    mu = mean(family, Z @ fit(family, Z, target, mass, offset, dispersion) + offset)
    factor, weight = irls_weights(family, mu, dispersion)
    share = mass / mass.sum()
    W, statistics = np.diag(share * weight), []
    for x in terms:
        u = x.T @ (share * factor * (target - mu))
        information = x.T @ W @ x - x.T @ W @ Z @ np.linalg.solve(Z.T @ W @ Z, Z.T @ W @ x)
        statistics.append(u @ np.linalg.solve(information, u))
    return np.array(statistics)


def with_intercept(X, columns):
    return np.column_stack([np.ones(len(X)), X[:, list(columns)]])


def cluster_targets(case, labels, draw_weights):
    """(weight, target, dispersion) for each cluster."""
    mu, clusters = mean(case.family, case.eta), []
    for label in np.unique(labels):
        own = labels == label
        share = draw_weights[own] / draw_weights[own].sum()
        target, dispersion = share @ mu[own], None
        if case.family == "gaussian":
            within = np.average(share @ (mu[own] - target) ** 2, weights=case.mass)
            dispersion = np.sqrt(share @ case.dispersion[own] ** 2 + within)
        if case.family == "negative_binomial":
            dispersion = 1 / (share @ (1 / case.dispersion[own]))
        clusters.append((draw_weights[own].sum(), target, dispersion))
    return clusters


def search(case, clusters, size, terms=None):
    """Fit every candidate at every step. `terms` lists each term's columns."""
    terms, path = terms or [[j] for j in range(case.X.shape[1])], []

    def left(term):
        Z, total = with_intercept(case.X, [j for t in [*path, term] for j in terms[t]]), 0
        for weight, target, dispersion in clusters:
            beta = fit(case.family, Z, target, case.mass, case.offset, dispersion)
            mu = mean(case.family, Z @ beta + case.offset)
            total += weight * kl(case.family, target, mu, case.mass, dispersion)
        return total

    for _ in range(size):
        path.append(min((t for t in range(len(terms)) if t not in path), key=left))
    return path


def project(case, columns, draws):
    """Each draw's coefficients, means and dispersion."""
    Z, results = with_intercept(case.X, columns), []
    for draw in draws:
        target = mean(case.family, case.eta[draw])
        dispersion = None if case.dispersion is None else case.dispersion[draw]
        beta = fit(case.family, Z, target, case.mass, case.offset, dispersion)
        mu = mean(case.family, Z @ beta + case.offset)
        results.append(
            (beta, mu, projected_dispersion(case.family, target, mu, case.mass, dispersion))
        )
    return [np.array(part) for part in zip(*results, strict=True)]


def leave_one_out(case, labels, size, thinned, whole_rows=False):
    """Each row's path, and its log density at each size and (last) under the reference."""
    mu, everything = mean(case.family, case.eta), np.arange(len(case.eta))
    paths, scores, projections, rows = [], [], {}, []
    heavy = np.zeros(len(everything), bool)
    for i, y in enumerate(case.y):
        log_lik = log_density(case.family, y, mu[:, i], case.dispersion, case.trials[i])
        log_weights, _ = array_stats.psislw(log_lik * (case.weights[i] if whole_rows else 1))
        kept = np.exp(log_weights[thinned])
        rows.append((log_lik, log_weights, few := kept.sum() ** 2 / (kept**2).sum() < 100))
        heavy |= few & (np.exp(log_weights) * len(everything) / len(thinned) > 1 / 100)
    copies = 1.0 * heavy
    light = [draw for draw in thinned if not heavy[draw]]
    copies[light or ~heavy] = np.sum(~heavy) / len(light) if light else 1
    for i, (y, (log_lik, log_weights, few)) in enumerate(zip(case.y, rows, strict=True)):
        path = search(case, cluster_targets(case, labels, np.exp(log_weights)), size)
        draws = np.flatnonzero(copies) if few else thinned
        log_weights = log_weights[draws] + (np.log(copies[draws]) if few else 0)
        log_weights -= logsumexp(log_weights)
        densities = []
        for k in range(size + 1):
            key = frozenset(path[:k]), len(draws)
            if key not in projections:
                projections[key] = project(case, path[:k], draws)
            _, means, dispersion = projections[key]
            densities.append(log_density(case.family, y, means[:, i], dispersion, case.trials[i]))
        paths.append(path)
        scores.append(logsumexp(log_weights + np.array([*densities, log_lik[draws]]), axis=1))
    return paths, np.array(scores)
