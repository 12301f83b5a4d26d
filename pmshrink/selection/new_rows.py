"""The search for new rows: a penalty for the covariance that few rows can't show.

With more columns than rows, some column matches the reference on the training rows by chance. On
new rows it won't, unless the reference gives it an effect too. So a candidate's slopes are also
held near the reference's. See docs/method.md.
"""

import numpy as np
from scipy.special import softmax

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.data.tables.columns import as_slice
from pmshrink.data.term_axes import TermAxes
from pmshrink.selection.clusters import members_of
from pmshrink.selection.costs import Pricing
from pmshrink.selection.gram_search import GramSearch
from pmshrink.selection.search import Path
from pmshrink.selection.space import TermSpace

# Columns that correlate this closely do so on new rows too. They are looked for among the largest
# effects, a few at a time, since comparing all pairs would take the columns squared.
_NEAR_COPY, _COPY = 0.98, 1 - 1e-9
_ROUNDS, _AT_A_TIME = 2, 16


def mean_effects(space: TermSpace, slopes: Floats, labels: Ints, log_weights: Floats) -> Floats:
    """Average each cluster's effects under each row of `log_weights` (searches x draws).

    The result is searches x clusters x axes x predictors. Each mean is multiplied by the root of
    its cluster's weight, so that a search need only add up squares.
    """
    weights, means = softmax(log_weights, axis=1), []
    for own in members_of(labels):
        shares = weights[:, own] / np.sqrt(weights[:, own].sum(axis=1, keepdims=True) + 1e-300)
        by_predictor = [shares @ each[as_slice(own)] for each in np.moveaxis(slopes, 2, 0)]
        means.append(space.axes.effects(np.stack(by_predictor, axis=2)) * space.family.stakes**0.5)
    return np.stack(means, axis=1)


def search_for_new_rows(
    space: TermSpace,
    effects: Floats,
    max_size: int,
    room: int,
    workers: Workers,
    advance: Advance,
    pricing: Pricing | None = None,
) -> list[Path]:
    """Find a path for each search of `mean_effects`, and report one unit of progress a search.

    It matches linear predictors by least squares in every family. Probabilities near 0 and 1, which
    wide data nearly always give, would hide how far each row lies from the boundary.
    """
    forced = space.design.columns_of(space.root.terms)
    prices = np.repeat(0.0 * space.widths if pricing is None else pricing(()).own, space.widths)
    centres = _with_copies_pooled(np.concatenate(effects), space.axes, forced, prices)
    shape = len(effects), -1, effects.shape[2]  # each predictor of a cluster is a target of its own
    targets, centres = effects.mT.reshape(shape), centres.mT.reshape(shape)
    strength = space.penalty_strength

    def run(search: int) -> Path:
        found = GramSearch(
            space, targets[search] @ space.axes.values, strength, centres[search], pricing
        )
        while len(found.path) < max_size and found.step(room):
            workers.stop_if_cancelled()
        advance(1)
        return tuple(found.path[:max_size])

    return workers.map(run, range(len(effects)))


def _with_copies_pooled(effects: Floats, axes: TermAxes, forced: Ints, prices: Floats) -> Floats:
    """Give the effects of near copies to the cheapest, then to the one with most, or the first.

    A posterior spreads a signal over its copies, and the penalty would favour none of them.
    `effects` is targets x axes x predictors.
    """
    effects = np.array(effects.mT, order="C")
    effects[..., forced], values = 0, np.asarray(axes.values)
    sizes = np.abs(effects).max(axis=(0, 1))  # 0 once an axis is dealt with
    for _ in range(_ROUNDS):
        largest = np.argsort(-sizes, kind="stable")[:_AT_A_TIME]
        for axis, with_all in zip(largest, values[largest] * axes.share @ values.T, strict=True):
            if not sizes[axis]:
                continue
            group = np.flatnonzero((np.abs(with_all) >= _NEAR_COPY) & (sizes > 0))
            sizes[group] = 0
            if len(group) > 1:
                signs = np.sign(with_all[group])
                own = effects[..., group]
                pooled, is_cheapest = own @ signs, prices[group] == prices[group].min()
                most = np.where(is_cheapest, np.square(own).sum(axis=1), -1).argmax(axis=1)
                leaders, place = np.unique(most, return_inverse=True)
                alike = values[group[leaders]] * axes.share @ values[group].T
                heir = ((np.abs(alike) >= _COPY) & is_cheapest).argmax(axis=1)[place]
                effects[..., group] = 0
                effects[np.arange(len(effects)), :, group[heir]] = pooled * signs[heir, None]
    return effects.mT
