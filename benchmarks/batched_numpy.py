"""The baseline: the same logistic projection and score-test search, batched in NumPy.

It has warm starts, the kernel's stopping rules and shortlist, and BLAS for every product. It scores
every candidate exactly, and in double precision.
"""

import numpy as np
from scipy.special import expit, xlogy

from pmshrink._base.arrays import Floats

_BATCH = 256  # draws at a time, so that the temporaries stay in cache


def irls(Z: Floats, targets: Floats, beta: Floats, tolerance: float) -> Floats:
    """Newton's method for all targets at once; `Z` is rows x columns, with unit variances."""
    size, beta = Z.shape[1], beta.copy()
    upper = np.triu_indices(size)
    products = Z[:, upper[0]] * Z[:, upper[1]]
    active = np.arange(len(beta))
    while len(active):
        mu = expit(beta[active] @ Z.T)
        hessians = np.empty((len(active), size, size))
        hessians[:, *upper] = hessians[:, *upper[::-1]] = (mu * (1 - mu)) @ products
        step = np.linalg.solve(hessians, ((targets[active] - mu) @ Z)[:, :, None])[:, :, 0]
        beta[active] += step
        active = active[(step**2).sum(axis=1) >= tolerance]
    return beta


def loss(Z: Floats, targets: Floats, beta: Floats) -> Floats:
    eta = beta @ Z.T
    return (np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))) - targets * eta).mean(axis=1)


def null_fit(targets: Floats, size: int) -> Floats:
    beta, level = np.zeros((len(targets), size)), targets.mean(axis=1)
    beta[:, 0] = np.log(level / (1 - level))
    return beta


def project(X: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """Each draw's coefficients on the standardized columns, and its KL."""
    Z = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)])
    typical = expit(eta[:_BATCH]).mean(axis=0, keepdims=True)
    start, fits, kls = irls(Z, typical, null_fit(typical, Z.shape[1]), 1e-7), [], []
    for first in range(0, len(eta), _BATCH):
        targets = expit(eta[first : first + _BATCH])
        fits.append(irls(Z, targets, start.repeat(len(targets), axis=0), 1e-11))
        entropy = -(xlogy(targets, targets) + xlogy(1 - targets, 1 - targets)).mean(axis=1)
        kls.append(loss(Z, targets, fits[-1]) - entropy)
    return np.concatenate(fits), np.concatenate(kls)


def search(X: Floats, targets: Floats, weights: Floats, size: int) -> list[int]:
    """A forward search on standardized columns, for clusters with these targets and weights."""
    squares, path = X**2, []
    Z, beta = np.ones((len(X), 1)), null_fit(targets, 1)
    for _ in range(size):
        mu = expit(beta @ Z.T)
        variance = mu * (1 - mu)
        weighted = variance[:, None, :] * Z.T
        overlap = (weighted.reshape(-1, len(X)) @ X).reshape(len(mu), Z.shape[1], -1)
        whitened = np.linalg.inv(np.linalg.cholesky(weighted @ Z)) @ overlap
        information = variance @ squares - (whitened**2).sum(axis=1)
        information[:, path] = np.inf
        statistic = weights @ (((targets - mu) @ X) ** 2 / information)
        tried = []
        for column in np.argsort(-statistic)[: min(3, X.shape[1] - len(path))]:
            wider = np.column_stack([Z, X[:, column]])
            fit = irls(wider, targets, np.pad(beta, ((0, 0), (0, 1))), 1e-7)
            tried.append((weights @ loss(wider, targets, fit), int(column), wider, fit))
        _, column, Z, beta = min(tried, key=lambda entry: entry[0])
        path.append(column)
    return path
