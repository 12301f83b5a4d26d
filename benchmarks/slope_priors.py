"""What the prior on a slope's covariance does to SEs: `python -m benchmarks.slope_priors`.

In a balanced study such as sleepstudy, each subject's own line is normal with the covariance
`V = S + sigma^2 (X'X)^-1`, and under a flat prior the mean line's variance is the posterior mean of
`V / subjects`. So importance sampling of `V` gives any prior's SEs, with no Markov chain.
"""

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.common import read

DAYS = np.arange(10.0)
#: The intercept and the standardized day, on which the prior is set.
X = np.column_stack([np.ones(10), (DAYS - DAYS.mean()) / DAYS.std()])
#: The mean line's first day, its last day and its slope.
TARGETS = pd.DataFrame([X[0], X[-1], [0, 1]], ["day 0", "day 9", "slope"])
#: The LKJ's shape, the half-t's scale in SDs of the outcome, and where the intercept is taken.
PRIORS = {
    "The default: LKJ(2), scale 1": (2, 1, 0),
    "LKJ(2), scale 0.5": (2, 0.5, 0),
    "LKJ(2), scale 0.1": (2, 0.1, 0),
    "LKJ(1), scale 1": (1, 1, 0),
    "LKJ(1), scale 0.5": (1, 0.5, 0),
    "LKJ(2) at day 0, scale 1": (2, 1, X[0, 1]),
}
RUNS = 400


def log_prior(S: np.ndarray, shape: float, scale: float, origin: float) -> np.ndarray:
    """The log density of covariance matrices, from their SDs and correlation at this origin."""
    moved = np.array([[1, origin], [0, 1]])
    S = moved @ S @ moved.T
    variances = S.diagonal(0, 1, 2)
    lkj = (shape - 1) * np.log1p(-(S[:, 0, 1] ** 2) / variances.prod(axis=1))
    return lkj - np.sum(2 * np.log1p(variances / scale**2 / 3) + np.log(variances), axis=1)


def standard_errors(y: np.ndarray, rng: np.random.Generator, draws: int) -> pd.DataFrame:
    """Give priors x targets of SEs for subjects x days of outcomes. The last row is REML's."""
    count, lines = len(y), y @ X / len(X)
    scatter, df = np.cov(lines.T) * (count - 1), count - 4
    noise = np.sum((y - lines @ X.T) ** 2) / rng.chisquare(y.size - lines.size, draws)
    proposal = stats.invwishart(df, scatter * df / (count - 1))
    V = proposal.rvs(draws, random_state=rng)
    S = V - noise[:, None, None] * np.eye(2) / len(X)
    is_valid = (np.linalg.det(S) > 0) & (S[:, 0, 0] > 0)
    V, S = V[is_valid], S[is_valid]
    # The lines' Wishart likelihood over the proposal's density.
    trace = np.einsum("dab,ab->d", np.linalg.inv(V), scatter) * (1 - df / (count - 1))
    base = ((df + 4 - count) * np.log(np.linalg.det(V)) - trace) / 2
    found = {}
    for name, (shape, scale, origin) in PRIORS.items():
        logs = base + log_prior(S, shape, scale * y.std(), origin)
        found[name] = np.average(V, 0, np.exp(logs - logs.max()))
    found["REML"] = scatter / (count - 1)
    errors = {name: np.diag(TARGETS @ V @ TARGETS.T / count) ** 0.5 for name, V in found.items()}
    return pd.DataFrame(errors, TARGETS.index).T


def coverage(correlation: float, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate studies like sleepstudy, and count how often two SEs reach the true mean line."""
    sds, covered = np.array([37, 17]), []
    S = np.outer(sds, sds) * [[1, correlation], [correlation, 1]]
    for _ in range(RUNS):
        y = rng.multivariate_normal([0, 0], S, 18) @ X.T + 25.6 * rng.normal(size=(18, 10))
        misses = np.abs(TARGETS @ (y @ X / len(X)).mean(axis=0))
        covered.append(2 * standard_errors(y + 30 * X[:, 1], rng, 4000) > misses)
    return sum(covered) / RUNS


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    y = read("sleepstudy").pivot(index="Subject", columns="Days", values="y").to_numpy()
    errors = standard_errors(y, rng, 400_000)
    print("SEs over REML's, on sleepstudy", (errors / errors.loc["REML"]).round(2), sep="\n")
    for correlation in 0, 0.75:
        print(f"Coverage where the correlation at the mean day is {correlation}")
        print(coverage(correlation, rng).round(3))
