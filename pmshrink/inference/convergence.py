"""Rank-normalized R-hat and effective sample sizes, as in ArviZ, for many variables at once."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import fft
from scipy.special import ndtri

from pmshrink._base.arrays import BLOCK_CELLS, Floats, blocks
from pmshrink.inference.problem import Posterior

MAX_RHAT, MIN_ESS = 1.02, 400
REFIT_MAX_RHAT, REFIT_MIN_ESS = 1.05, 100
_FEWEST_DRAWS = 4


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior. The message says what to do."""


class Mixing(NamedTuple):
    """A value for each scalar and each coefficient."""

    names: np.ndarray
    bulk: Floats
    tail: Floats
    rhat: Floats


_known: WeakKeyDictionary[Posterior, Mixing] = WeakKeyDictionary()


def ess_and_rhat(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Bulk ESS, tail ESS and split R-hat of chains x draws x k.

    They are NaN for a constant, and for chains of fewer than four draws.
    """
    chains, length, count = draws.shape
    bulk, tail, rhat = np.full((3, count), np.nan)
    if length < _FEWEST_DRAWS:
        return bulk, tail, rhat
    for block in blocks(count, chains * length, BLOCK_CELLS // 32):
        whole = np.ascontiguousarray(np.moveaxis(draws[:, :, block], 2, 0))
        halves = np.concatenate([whole[..., : length // 2], whole[..., -(length // 2) :]], axis=1)
        # Sorting is vectorized, and makes the quantiles all but free.
        ordered = np.sort(whole.reshape(len(whole), -1))
        low, high = np.quantile(ordered, [0.05, 0.95], axis=1)[..., None, None]
        ordered = ordered if length % 2 == 0 else np.sort(halves.reshape(len(whole), -1))
        middle = ordered.shape[1] // 2
        folded = np.abs(halves - ordered[:, middle - 1 : middle + 1].mean(axis=1)[:, None, None])
        scores = _normal_scores(halves)
        with np.errstate(divide="ignore", invalid="ignore"):
            bulk[block] = _ess(scores)
            tail[block] = np.fmin(_ess(1.0 * (halves <= low)), _ess(1.0 * (halves <= high)))
            rhat[block] = np.fmax(_rhat(scores), _rhat(_normal_scores(folded)))
    return bulk, tail, rhat


def mixing_of(posterior: Posterior) -> Mixing:
    """Computed once for each posterior: on wide data it takes seconds."""
    if posterior not in _known:
        draws = posterior.parameters
        scalars = {"the intercept": draws.intercept, **draws.of_family}
        named = {name: posterior.by_chain(x) for name, x in scalars.items()} | posterior.scales
        figures = np.hstack(
            [
                ess_and_rhat(np.stack(list(named.values()), axis=-1)),
                ess_and_rhat(reported := posterior.reported()),
            ]
        )
        names = np.array([*named, *["a coefficient"] * reported.shape[2]])
        _known[posterior] = Mixing(names, *figures)
    return _known[posterior]


def sampling_trouble(posterior: Posterior, *, refit: bool = False) -> tuple[str, ...]:
    """Sentences on what is wrong with the draws and what to do; none if all is well."""
    if posterior.approximate:
        return posterior.trouble
    mixing = mixing_of(posterior)
    judged = ~np.isin(mixing.names, list(posterior.scales) if refit else [])
    names, bulk, tail, rhat = (values[judged] for values in mixing)
    # A refit is used for means alone. A variable that never moved has no effective draws.
    ess = np.nan_to_num(bulk if refit else np.fmin(bulk, tail))
    rhat = np.nan_to_num(rhat, nan=1.0, posinf=np.inf)
    max_rhat, min_ess = (REFIT_MAX_RHAT, REFIT_MIN_ESS) if refit else (MAX_RHAT, MIN_ESS)
    findings = []
    if rhat.max() > max_rhat:
        findings.append(
            f"The chains disagree: R-hat is {rhat.max():.3f} for {names[rhat.argmax()]}, "
            f"and should be at most {max_rhat}."
        )
    if ess.min() < min_ess:
        findings.append(
            f"The effective sample size is {int(ess.min())} for {names[ess.argmin()]}, "
            f"and should be at least {min_ess}."
        )
    if findings and posterior.mixing_advice:
        findings.append(posterior.mixing_advice)
    return (*posterior.trouble, *findings)


def _normal_scores(chains: Floats) -> Floats:
    """Ties share their mean rank. Ranks are whole or half, so their scores come from a table."""
    values = chains.reshape(len(chains), -1)
    size = values.shape[1]
    table = ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(values.shape)
    for row, out in zip(values, scores, strict=True):
        order = row.argsort()
        ordered = row[order]
        edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        out[order] = table[edges[:-1] + edges[1:] - 1].repeat(edges[1:] - edges[:-1])
    scores[np.isnan(values).any(axis=1)] = np.nan
    return scores.reshape(chains.shape)


def _rhat(chains: Floats) -> Floats:
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    between = chains.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt(1 - 1 / chains.shape[2] + between / within)


def _ess(chains: Floats) -> Floats:
    """Geyer's initial monotone sequence estimate, for variables x chains x draws."""
    count, n_chains, length = chains.shape
    means = chains.mean(axis=2)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(chains - means[..., None], padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    autocovariance = fft.irfft(power, padded)[:, :length] / length
    variance = autocovariance[:, :1]
    pooled = variance + means.var(axis=1, ddof=1, keepdims=True)
    rho = 1 - (variance * length / (length - 1) - autocovariance) / pooled
    rho[:, 0] = 1

    last = max(0, (length - 3) // 2)
    pairs = rho[:, : 2 * last + 2].reshape(count, -1, 2).sum(axis=2)
    ends = pairs <= 0
    ends[:, last] = True
    stop, each = ends.argmax(axis=1), np.arange(count)
    kept = np.minimum.accumulate(pairs, axis=1) * (np.arange(last + 1) < stop[:, None])
    leftover = rho[each, 2 * stop]
    leftover = np.where(pairs[each, stop] < 0, np.maximum(leftover, 0), leftover)
    total = n_chains * length
    time = np.maximum(2 * kept.sum(axis=1) + leftover - 1, 1 / np.log10(total))
    return np.where(pooled[:, 0] > 0, total / time, np.nan)
