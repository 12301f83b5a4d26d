"""Sets of correlated terms that very probably hold an effect, even if no one term clearly does."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pmshrink._base.arrays import Floats, Ints, chunks
from pmshrink._base.text import counted
from pmshrink.data.term_axes import TermAxes
from pmshrink.inference.block_guess import guess_blocks
from pmshrink.inference.problem import Posterior
from pmshrink.inference.specification import Specification
from pmshrink.results.draws import ParameterDraws

type _Bits = NDArray[np.uint8]

_RELATED, _TIGHT, _COPY = 0.5, 0.9, 1 - 1e-9  # correlations
# Where all columns share a factor, enough of them are always active. So a set that starts from a
# smaller share than this, or has more members, must be tight.
_LEAST_LOOSE_SHARE, _MOST_LOOSE_MEMBERS = 0.05, 20
_MOST_SMALL_STARTS = 50
_MOST_SHOWN, _MOST_NAMED = 10, 6
_COLUMNS = {"signal": int, "term": str, "probability": float, "share": float, "effect": float}


def why_no_signals(model: Specification, posterior: Posterior) -> str | None:
    """Say why a fit can't have signals, or give None if it can."""
    problem = model.problem
    if not problem.shrunk:
        return "Signals are found among the penalized terms, and this model has none."
    block = problem.shrunk[0]
    mixture = block.mixture(problem.obs.mass.sum())
    if mixture is None or mixture.local != "half_t":
        return (
            f"{type(block.prior).__name__} gives every term some effect, so it can't say which are "
            "real. Fit with RegularizedHorseshoe(), the default prior."
        )
    if posterior.approximate:
        return (
            "ADVI stays with one of several correlated terms, so its sets would be too sure. Fit "
            'with method="auto".'
        )
    return None


def find_signals(model: Specification, draws: ParameterDraws, level: float) -> pd.DataFrame:
    """Tabulate the sets of correlated terms that hold an effect with probability `level`."""
    axes, design, count = TermAxes.of(model.dataset), model.dataset.design, len(draws)
    active = _activity(model, draws, axes)
    free = np.ones(len(active), bool)
    free[design.find(model.unpenalized, "unpenalized")] = False
    # A smooth is one term, in the place of its line and under the name of its curve.
    curves = {line: curve for line, curve in design.smooths.items() if free[line]}
    is_straight, bent = axes.widths == 1, np.arange(len(active))
    bent[list(curves)] = list(curves.values())
    for line, curve in curves.items():
        is_straight[line] = 2 * _times(active[curve]) < count
        active[line], active[curve], free[curve] = active[line] | active[curve], 0, False
    shares = _times(active) / count
    eta = (axes.effects(draws.slopes.mean(axis=0, keepdims=True))[0].T @ axes.values).T

    def closeness(term: int, others: Ints) -> Floats:
        """Correlate terms. A smooth is as close as the closer of its line and its curve."""
        sides = [others, bent[others]] if curves else [others]
        found = (axes.correlations(own, eta, x) for own in {term, bent[term]} for x in sides)
        return np.abs([*found]).max(axis=0)

    rows, number, starts = [], 0, np.sum(shares >= _LEAST_LOOSE_SHARE) + _MOST_SMALL_STARTS
    firsts = np.argsort(-shares, kind="stable")[: min(starts, np.count_nonzero(shares))]
    axes.expect(firsts)
    for first in firsts:
        if not free[first]:
            continue
        least = _RELATED if shares[first] >= _LEAST_LOOSE_SHARE else _TIGHT
        grow = partial(_grown, first, np.flatnonzero(free), active, closeness, level * count)
        if len(members := grow(least)) > _MOST_LOOSE_MEMBERS and least < _TIGHT:
            members = grow(_TIGHT)
        if members:
            # Nothing in the data tells a member from its exact copies.
            near = np.flatnonzero(free)
            near = near[closeness(members[0], near) >= least]
            members = sorted(
                {*members, *(c for m in members for c in near[closeness(m, near) >= _COPY])}
            )
            number, free[members] = number + 1, False
            probability = _times(np.bitwise_or.reduce(active[members])) / count
            for term in sorted(members, key=lambda term: -shares[term]):
                effect = _effect(term, draws, axes, active[term])
                largest = int(np.abs(effect).argmax())
                size = effect[largest] if is_straight[term] else np.nan
                row = (
                    number,
                    design.terms[curves.get(term, term)].name,
                    probability,
                    shares[term],
                    size,
                )
                rows.append(row + model.family.axis.labels[largest : largest + 1])
    columns = [*_COLUMNS, *model.family.axis.dims]
    return pd.DataFrame(rows, columns=columns).astype(_COLUMNS)


def signal_notes(signals: pd.DataFrame) -> list[str]:
    """Write a summary's sentences on the signals that were found at the default level."""
    if signals.empty:
        return ["No signals (sets of terms with a 95% probability of an effect) were found."]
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
    """Mark where a term's effect exceeds what the rows resolve, as terms x draws, 8 to a byte.

    That is one standard error of a lone column, `s / sqrt(n)`, for each of the term's columns, and
    for each contrast of classes. A column that varies mostly between groups has a larger one.
    """
    obs, family, classes = model.dataset.obs, model.family, model.family.predictors
    noise = family.noise_variance(family.noise_statistic(obs), draws.named)
    # A contrast of unit length has K / (K - 1) times the information of one class's predictor.
    noise = np.broadcast_to(noise * family.axis.free**2 / classes, len(draws))
    least, parts = axes.widths / obs.mass.sum(), []
    for guess in guess_blocks(model.problem):
        left = guess.information_left(lambda part: axes.values[part].T, len(axes.values))
        least = axes.by_term(1 / left[None])[0] / obs.mass.sum()
    for bytes_ in chunks(-(-len(draws) // 8), 8 * len(axes.values) * classes, 2**20):
        part = slice(8 * bytes_.start, 8 * bytes_.stop)
        effects = axes.effects(draws.slopes[part])
        squares = axes.by_term(np.einsum("dap,dap->da", effects, effects))
        parts.append(np.packbits(squares > noise[part, None] * least, axis=0))
    return np.ascontiguousarray(np.concatenate(parts).T)


def _grown(
    first: int,
    candidates: Ints,
    active: _Bits,
    closeness: Callable[[int, Ints], Floats],
    needed: float,
    least: float,
) -> list[int]:
    """Grow a set of terms, correlated by `least`, until it is active in `needed` draws, or fail."""
    members, covered = [first], active[first]
    while _times(covered) < needed:
        candidates = candidates[closeness(members[-1], candidates) >= least]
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


def _effect(term: int, draws: ParameterDraws, axes: TermAxes, active: _Bits) -> Floats:
    """Average a term's effect per SD over the draws in which it is active, by linear predictor.

    For a term of several columns, it is the size of that effect.
    """
    chosen = np.unpackbits(active, count=len(draws)).astype(bool)
    if not chosen.any():
        return np.array([np.nan])
    own = range(axes.starts[term], axes.starts[term + 1])
    means = np.array([axes.effect_on(axis, draws.slopes)[chosen].mean(axis=0) for axis in own])
    return np.asarray(means[0] if len(means) == 1 else np.linalg.norm(means, axis=0))
