"""Each family as SciPy knows it. One entry here gives a new family all the contract tests."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, softmax

from pmshrink.families import FAMILIES, Observations
from pmshrink.families.survival import Survival
from tests.frozen import Frozen

#: The survival study's intervals, its end, at which all rows left are censored, and a horizon.
CUTS, END, HORIZON = (0.3, 0.8), 1.5, 1.0


class Known(NamedTuple):
    #: From `eta`, `trials` and the parameters by name, to a frozen SciPy distribution.
    distribution: Callable
    parameters: dict
    #: The family whose KL the coefficients of a projection minimize, if it is another.
    located_as: str | None = None
    #: Whether a projection's KL is taken once its dispersion has been projected too.
    kl_follows_dispersion: bool = True
    #: How many grades or classes the tests use.
    levels: int = 0
    is_censored: bool = False
    is_positive: bool = False


class Chances:
    """A frozen distribution over 0, 1, ..., from their chances along the last axis."""

    def __init__(self, chances):
        self.chances, self.dist = chances, self

    def mean(self):
        return self.chances

    def pmf(self, y):
        return (self.chances * (np.expand_dims(y, -1) == np.arange(self.isf(0) + 1))).sum(axis=-1)

    def logpmf(self, y):
        return np.log(self.pmf(y))

    def cdf(self, y):
        return sum(self.pmf(k) * (k <= y) for k in range(self.isf(0) + 1))

    def isf(self, chance):
        return np.int64(self.chances.shape[-1] - 1)

    def rvs(self, random_state):
        return random_state.multinomial(1, self.chances).argmax(axis=-1)


class ExitTimes:
    """A frozen distribution of times until `END`. An event's cumulative hazard is exponential."""

    def __init__(self, eta, trials, log_baseline_hazard):
        self.hazards, self.dist = np.exp(np.expand_dims(eta, -1) + log_baseline_hazard), self
        self.starts, self.widths = np.r_[0, CUTS], np.diff([0, *CUTS, END])

    def cumulative(self, y):
        return np.vecdot(np.clip(np.expand_dims(y, -1) - self.starts, 0, self.widths), self.hazards)

    def mean(self):
        return stats.expon.cdf(self.cumulative(HORIZON))

    def logpdf(self, y):
        hazard = np.vecdot(np.eye(len(self.starts))[np.searchsorted(CUTS, y)], self.hazards)
        # The exponential's density is also its survival function, which a censored row has.
        return stats.expon.logpdf(self.cumulative(y)) + (y < END) * np.log(hazard)

    def cdf(self, y):
        return np.where(y < END, stats.expon.cdf(self.cumulative(y)), 1)

    def rvs(self, random_state):
        left = random_state.exponential(size=(len(self.hazards), 1))
        before = np.cumsum(self.hazards * self.widths, axis=1) - self.hazards * self.widths
        times = np.clip((left - before) / self.hazards, 0, self.widths).sum(axis=1)
        return np.where(left[:, 0] < self.cumulative(END), times, END)

    def outcomes(self):
        """Gauss's rule within each interval, and the censoring at the end."""
        nodes, weights = np.polynomial.legendre.leggauss(16)
        y = np.append(self.starts[:, None] + np.outer(self.widths, nodes + 1) / 2, END)
        shape = -1, *[1] * (self.hazards.ndim - 1)
        weights = np.append(np.outer(self.widths, weights) / 2, 1).reshape(shape)
        return y.reshape(shape), weights * np.exp(self.logpdf(y.reshape(shape)))


def _grades(eta, trials, cutpoints):
    gaps = np.asarray(cutpoints) - np.expand_dims(eta, -1)
    # From whichever tail keeps its digits.
    below = np.diff(stats.logistic.cdf(gaps), prepend=0, append=1)
    above = -np.diff(stats.logistic.sf(gaps), prepend=1, append=0)
    return Chances(np.where(gaps[..., :1] > 0, above, below))


KNOWN = {
    "gaussian": Known(
        lambda eta, trials, sigma, **_: Frozen(stats.norm, eta, sigma), {"sigma": 0.8}
    ),
    "binomial": Known(lambda eta, trials: Frozen(stats.binom, np.int64(trials), expit(eta)), {}),
    "poisson": Known(lambda eta, trials: Frozen(stats.poisson, np.exp(eta)), {}),
    "negative_binomial": Known(
        lambda eta, trials, phi: Frozen(stats.nbinom, phi, phi / (phi + np.exp(eta))),
        {"phi": 2.7},
        kl_follows_dispersion=False,
    ),
    "student_t": Known(
        lambda eta, trials, sigma, nu: Frozen(stats.t, nu, eta, sigma),
        {"sigma": 0.8, "nu": 5.0},
        located_as="gaussian",
    ),
    "gamma": Known(
        lambda eta, trials, shape: Frozen(stats.gamma, shape, 0, np.exp(eta) / shape),
        {"shape": 4.5},
        is_positive=True,
    ),
    "ordinal": Known(_grades, {"cutpoints": np.array([-0.9, 0.2, 0.7])}, levels=4),
    "multinomial": Known(lambda eta, trials: Chances(softmax(eta, axis=-1)), {}, levels=3),
    "survival": Known(
        ExitTimes, {"log_baseline_hazard": np.array([-0.5, 0.6, -0.1])}, is_censored=True
    ),
}


def family_of(name):
    if KNOWN[name].is_censored:
        return Survival(CUTS, END).at(HORIZON)
    levels = KNOWN[name].levels
    return FAMILIES[name].with_classes(range(levels)) if levels else FAMILIES[name]


def status_of(name, y):
    """The option that says which of these outcomes are censored, if any can be."""
    return {"status": 1 * (y < END)} if KNOWN[name].is_censored else {}


def observed(name, y, trials):
    if KNOWN[name].is_censored:
        return Observations.of(y < END, time=y)
    return Observations.of(y, trials=trials)


def chance_of_exactly(frozen, y):
    if isinstance(frozen, ExitTimes):
        return np.where(y < END, 0, np.exp(frozen.logpdf(END)))
    return frozen.pmf(y) if is_discrete(frozen) else 0


def is_discrete(frozen):
    return hasattr(frozen.dist, "pmf")


def log_density(frozen, y):
    return frozen.logpmf(y) if is_discrete(frozen) else frozen.logpdf(y)


def outcomes(frozen):
    """Outcomes x rows, and their probabilities, for expectations by brute force."""
    if isinstance(frozen, ExitTimes):
        return frozen.outcomes()
    if is_discrete(frozen):
        counts = np.arange(frozen.isf(1e-13).max() + 1)[:, None]
        return counts, frozen.pmf(counts)
    # The trapezoid rule on normal scores, which reaches far into heavy tails.
    scores = np.linspace(-7, 7, 141)[:, None]
    lower = frozen.ppf(stats.norm.cdf(-np.abs(scores)))
    y = np.where(scores < 0, lower, frozen.isf(stats.norm.sf(np.abs(scores))))
    return y, stats.norm.pdf(scores) / stats.norm.pdf(scores).sum()
