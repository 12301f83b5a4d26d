"""Rank-normalized R-hat and effective sample sizes, as in ArviZ, for many variables at once."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtri

from pmshrink._base.arrays import CHUNK_CELLS, Floats, chunks
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.workers import worker_threads
from pmshrink._mixing import figures
from pmshrink.data import BLOCK_EFFECTS
from pmshrink.families import scalars_of
from pmshrink.inference.problem import Posterior

MAX_RHAT, MIN_ESS = 1.02, 400
# A refit's limits: for its typical prediction, and then for its typical other parameter, whose
# Monte Carlo error hardly shows in a held-out score.
REFIT_MAX_RHAT, REFIT_MIN_ESS = np.array([1.15, 1.5]), np.array([20, 6])
_FEWEST_DRAWS = 4
_SLOPE = "a coefficient"
_EFFECTS = {name: f"a {word}'s effect" for name, word in BLOCK_EFFECTS.items()}
# Of a sparse block's effects, only this many are judged: they mix faster than their SD.
_MOST_EFFECTS = 200


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior. The message says what to do."""


class Mixing(NamedTuple):
    """The convergence diagnostics of each scalar parameter and each coefficient."""

    names: np.ndarray
    bulk: Floats
    tail: Floats
    rhat: Floats


_known: WeakKeyDictionary[Posterior, Mixing] = WeakKeyDictionary()


def ess_and_rhat(draws: Floats, n_jobs: int = 1) -> tuple[Floats, Floats, Floats]:
    """Compute the bulk ESS, tail ESS and split R-hat of chains x draws x variables.

    They are NaN for a constant, and for chains of fewer than four draws.
    """
    chains, length, count = draws.shape
    bulk, tail, rhat = found = np.full((3, count), np.nan)
    if length < _FEWEST_DRAWS:
        return bulk, tail, rhat
    # Ties share their mean rank, so ranks are whole or half.
    ranked = 2 * chains * (length // 2)
    scores = ndtri((np.arange(2 * ranked - 1) / 2 + 5 / 8) / (ranked + 1 / 4))

    def fill(chunk: slice) -> None:
        # Copied first, so that the transposition stays within the cache.
        columns = np.array(draws[:, :, chunk], float).reshape(chains * length, -1)
        found[:, chunk] = figures(np.ascontiguousarray(columns.T), chains, scores)

    with worker_threads(n_jobs) as workers:
        workers.map(fill, list(chunks(count, chains * length, CHUNK_CELLS // 64)))
    return bulk, tail, rhat


def mixing_in(posterior: Posterior, draws: Floats, n_jobs: int = 1) -> tuple[Floats, ...]:
    """Compute `ess_and_rhat` of draws ranked within each imputation, as imputations may differ."""
    if posterior.donors is not None:
        with whole_imports():
            from scipy.stats import rankdata

        chains, length, count = draws.shape
        parts = draws.reshape(chains, len(posterior.donors), length // len(posterior.donors), count)
        ranks = np.empty(parts.shape)
        for at, own in enumerate(parts.swapaxes(0, 1)):
            flat = own.reshape(own.shape[0] * own.shape[1], count)
            ranks[:, at] = rankdata(flat, axis=0).reshape(own.shape)
        draws = ranks.reshape(draws.shape)
    return ess_and_rhat(draws, n_jobs)


def mixing_of(posterior: Posterior, n_jobs: int = 1) -> Mixing:
    """Diagnose the convergence of a posterior's parameters. The result is cached."""
    if posterior not in _known:
        draws = posterior.parameters
        # A sampler's vectors average 0, so one of a single entry never moves.
        own = {name: x for name, x in draws.of_family.items() if x.shape[1:] != (1,)}
        own |= draws.block_scales
        intercept = draws.intercept if draws.intercept.shape[1] > 1 else draws.intercept[:, 0]
        scalars = scalars_of({"the intercept": intercept, **own})
        named = {name: posterior.by_chain(x) for name, x in scalars.items()} | posterior.scales
        many = {_SLOPE: posterior.reported()}
        for name, effects in draws.block_effects.items():
            effects = posterior.by_chain(effects.reshape(len(draws), -1))
            step = -(-effects.shape[2] // _MOST_EFFECTS)
            many[_EFFECTS[name]] = effects[..., ::step]
        judged = np.stack(list(named.values()), axis=-1), *many.values()
        found = [mixing_in(posterior, values, n_jobs) for values in judged]
        names = [*named, *(name for name, values in many.items() for _ in range(values.shape[2]))]
        _known[posterior] = Mixing(np.array(names), *np.hstack(found))
    return _known[posterior]


def judged_mixing(posterior: Posterior, refit: bool, n_jobs: int = 1) -> Mixing:
    """Give the diagnostics that the limits are on: all of a fit's, and two medians of a refit's.

    Validation averages a refit's predictions over many rows, so the worst one hardly matters.
    """
    mixing = mixing_of(posterior, n_jobs)
    if not refit:
        return mixing
    varies = ~np.isnan(mixing.bulk) | np.isnan(mixing.bulk).all()
    predicts = np.isin(mixing.names, [_SLOPE, "the intercept"])
    others = ~predicts & ~np.isin(mixing.names, [*posterior.scales, *_EFFECTS.values()])
    kinds = [each if each.any() else varies for each in (predicts & varies, others & varies)]
    bulk, rhat = (np.array([np.median(x[k]) for k in kinds]) for x in (mixing.bulk, mixing.rhat))
    return Mixing(np.array(["a typical prediction", "a typical parameter"]), bulk, bulk, rhat)


def limits(refit: bool) -> tuple[Floats | float, Floats | float]:
    """Give the highest R-hat and the lowest ESS that `judged_mixing` may show."""
    return (REFIT_MAX_RHAT, REFIT_MIN_ESS) if refit else (MAX_RHAT, MIN_ESS)


def sampling_trouble(
    posterior: Posterior, *, refit: bool = False, n_jobs: int = 1
) -> tuple[str, ...]:
    """Say what is wrong with a posterior's draws and what to do, in a sentence each."""
    if posterior.approximate:
        return posterior.trouble
    names, bulk, tail, rhat = judged_mixing(posterior, refit, n_jobs)
    ess = np.nan_to_num(np.fmin(bulk, tail))  # a variable that never moved has no effective draws
    rhat = np.nan_to_num(rhat, nan=1.0, posinf=np.inf)
    max_rhat, min_ess = (np.broadcast_to(limit, len(names)) for limit in limits(refit))
    findings = []
    if rhat[at := np.argmax(rhat - max_rhat)] > max_rhat[at]:
        findings.append(
            f"The chains disagree: R-hat is {rhat[at]:.3f} for {names[at]}, "
            f"and should be at most {max_rhat[at]}."
        )
    if ess[at := np.argmin(ess / min_ess)] < min_ess[at]:
        findings.append(
            f"The effective sample size is {int(ess[at])} for {names[at]}, "
            f"and should be at least {min_ess[at]}."
        )
    if findings and posterior.mixing_advice:
        findings.append(posterior.mixing_advice)
    return (*posterior.trouble, *findings)
