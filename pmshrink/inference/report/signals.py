"""Sets of correlated terms that very probably hold an effect, even if no one term clearly does."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink._base.text import counted
from pmshrink.data.term_axes import TermAxes
from pmshrink.inference.problem import Posterior
from pmshrink.inference.specification import Specification
from pmshrink.results.draws import ParameterDraws

type _Bits = NDArray[np.uint8]

_LEAST_CORRELATION = 0.5
_LEAST_FIRST_SHARE = 0.05  # a set spread more thinly than this would point to nothing
_MOST_SHOWN, _MOST_NAMED = 10, 6
_COLUMNS = {"signal": int, "term": str, "probability": float, "share": float, "effect": float}


def why_no_signals(model: Specification, posterior: Posterior) -> str | None:
    problem = model.problem
    if not problem.penalized.any():
        return "Signals are found among the penalized terms, and this model has none."
    mixture = model.prior.scale_mixture(int(problem.penalized.sum()), problem.obs.mass.sum())
    if mixture is None or mixture.local != "half_t":
        return (
            f"{type(model.prior).__name__} gives every term some effect, so it can't say which are "
            "real. Fit with RegularizedHorseshoe(), the default prior."
        )
    if posterior.approximate:
        return (
            "ADVI stays with one of several correlated terms, so its sets would be too sure. Fit "
            'with method="auto".'
        )
    return None


def find_signals(model: Specification, draws: ParameterDraws, level: float) -> pd.DataFrame:
    axes, design, count = TermAxes.of(model.dataset), model.dataset.design, len(draws)
    active = _activity(model, draws, axes)
    shares = _times(active) / count
    free = shares > 0
    free[design.find(model.unpenalized, "unpenalized")] = False
    rows, number = [], 0
    for first in np.argsort(-shares, kind="stable")[: np.sum(shares >= _LEAST_FIRST_SHARE)]:
        if free[first] and (members := _grown(first, free, active, axes, level * count)):
            number, free[members] = number + 1, False
            probability = _times(np.bitwise_or.reduce(active[members])) / count
            for term in sorted(members, key=lambda term: -shares[term]):
                effect = _effect(term, draws, axes, active[term])
                rows.append((number, design.terms[term].name, probability, shares[term], effect))
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def signal_notes(signals: pd.DataFrame) -> list[str]:
    """For a summary, at the default level."""
    if signals.empty:
        return [
            "No signals: no term, nor set of correlated terms, has an effect with 95% probability."
        ]
    count = signals["signal"].max()
    notes = [
        f"{counted(count, 'signal')}. Each is a set of correlated terms, of which one or more has "
        "an effect with 95% probability. A term's own probability is in brackets. See signals()."
    ]
    for number, members in signals[signals["signal"] <= _MOST_SHOWN].groupby("signal"):
        named = [f"{term} ({share:.2f})" for term, share in members[["term", "share"]].values]
        more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
        notes.append(f"Signal {number}: {', '.join(named[:_MOST_NAMED])}{more}.")
    return notes


def _activity(model: Specification, draws: ParameterDraws, axes: TermAxes) -> _Bits:
    """Terms x draws, eight to a byte: whether the effect exceeds what the rows could resolve.

    That is one standard error of a lone column, `s / sqrt(n)`, for each of the term's columns.
    """
    obs = model.dataset.obs
    noise = np.broadcast_to(model.family.noise_variance(obs.mean, draws.named), len(draws))
    least, parts = axes.widths / obs.mass.sum(), []
    for bytes_ in blocks(-(-len(draws) // 8), 8 * len(axes.values), 2**20):
        part = slice(8 * bytes_.start, 8 * bytes_.stop)
        squares = axes.by_term(np.square(axes.effects(draws.slopes[part])))
        parts.append(np.packbits(squares > noise[part, None] * least, axis=0))
    return np.ascontiguousarray(np.concatenate(parts).T)


def _grown(
    first: int, free: NDArray[np.bool_], active: _Bits, axes: TermAxes, needed: float
) -> list[int]:
    """A set that is active in so many draws, or none."""
    members, covered, candidates = [first], active[first], np.flatnonzero(free)
    while _times(covered) < needed:
        related = np.abs(axes.correlations(members[-1], candidates)) >= _LEAST_CORRELATION
        candidates = candidates[related]
        added = active[candidates] & ~covered
        if _times(covered | np.bitwise_or.reduce(added)) < needed:
            return []
        gains = _times(added)
        members.append(candidates[gains.argmax()])
        covered, candidates = covered | active[members[-1]], candidates[gains > 0]
    # A later member may have made an earlier one needless.
    for term in members[::-1]:
        others = [other for other in members if other != term]
        if _times(np.bitwise_or.reduce(active[others])) >= needed:
            members = others
    return members


def _times(bits: _Bits) -> Ints:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.intp)


def _effect(term: int, draws: ParameterDraws, axes: TermAxes, active: _Bits) -> Floats | float:
    """A single column's mean effect per SD, in the draws where it has one."""
    if axes.widths[term] != 1:
        return np.nan
    chosen = np.unpackbits(active, count=len(draws)).astype(bool)
    return axes.effect_on(axes.starts[term], draws.slopes)[chosen].mean()
