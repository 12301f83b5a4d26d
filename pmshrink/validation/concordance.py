"""How often two rows are ranked rightly, comparing only predictions from the same fit.

Pooling held-out predictions is biased: leaving out an event lowers its own prediction, so that a
model with an intercept alone would score 0.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats, Ints, chunks
from pmshrink._pairs import sums_below
from pmshrink.data import Dataset
from pmshrink.families import Family, Observations
from pmshrink.validation.statistic import Statistic
from pmshrink.validation.subsample import Subsample

_TIE = 1e-12  # equal predictions can differ by rounding
_PAIR_TIE = 1e-6  # and, where a draw was projected twice, by the projection's tolerance
_CACHED_PAIRS = 2**16


class Pairs(NamedTuple):
    """A pair is a row that should get the higher risk, and one that should get the lower."""

    #: How much one copy of each row counts on either side.
    higher: Floats
    lower: Floats
    #: Where the rows have an order, a pair's lower row must come later in it.
    order: Floats | None
    #: The sentence that explains an undefined value, where there is no pair.
    lacking: str
    #: Each row's place in the `order` as a pair's lower row, where that is another.
    lower_order: Floats | None = None
    #: Further pairs, which are counted with these. A negative `lower` takes pairs away.
    more: tuple["Pairs", ...] = ()

    @property
    def orders(self) -> tuple[Floats, Floats] | None:
        """Each row's place as the higher row of a pair, and as the lower."""
        if self.order is None:
            return None
        return self.order, self.order if self.lower_order is None else self.lower_order


type Pairing = Callable[[Family, Observations], Pairs]


def events_and_others(family: Family, obs: Observations) -> Pairs:
    """Pair each event with every non-event, for the AUC."""
    why = "The AUC needs an event and a non-event, and under K-fold both in one fold."
    return Pairs(obs.y, obs.trials - obs.y, None, why)


def higher_and_lower_grades(family: Family, obs: Observations) -> Pairs:
    """Pair each row with every row of a lower grade, for the C index."""
    why = "A C index needs rows of two grades, and under K-fold both in one fold."
    return Pairs(np.ones(len(obs)), np.ones(len(obs)), -obs.y, why)


def by_rank(pairs: Pairs, weights: Floats, risk: Floats, folds: Ints | None = None) -> Statistic:
    """Find the share of pairs that `risk` ranks rightly, among those within one fold."""
    folds = np.zeros(len(risk), np.intp) if folds is None else folds
    by_fold = np.argsort(folds, kind="stable")

    def count(part: Pairs) -> tuple[Floats, Floats]:
        (compared, right), orders = np.empty((2, 2, len(risk))), part.orders
        for at in np.split(by_fold, np.flatnonzero(np.diff(folds[by_fold])) + 1):
            for side, (others, sign) in enumerate([(part.lower, -1), (part.higher, 1)]):
                own = orders and (sign * orders[side][at], sign * orders[1 - side][at])
                found = _below(weights[at] * others[at], risk[at], own)
                right[side, at], compared[side, at] = found
        right[1] = compared[1] - right[1]  # the lower side belongs below its partners
        return compared, right

    return _share_right(pairs, weights, count)


def leaving_out_pairs(pairs: Pairs, weights: Floats, mu: Floats, on_draws: Floats) -> Statistic:
    """Find the share of pairs that are ranked rightly when both of their rows are left out.

    A pair weighs the draws by the product of its rows' importance weights `on_draws`. Those and
    the risks `mu` are rows x draws.
    """
    return _share_right(pairs, weights, lambda part: _count_left_out(part, weights, mu, on_draws))


def _count_left_out(
    pairs: Pairs, weights: Floats, mu: Floats, on_draws: Floats
) -> tuple[Floats, Floats]:
    higher, lower = weights * pairs.higher, weights * pairs.lower
    firsts, seconds = np.flatnonzero(higher), np.flatnonzero(lower)
    (compared, right), weighted = np.zeros((2, 2, len(weights))), on_draws * mu
    order, lower_order = pairs.orders or np.zeros((2, len(weights)))
    firsts = firsts[np.argsort(order[firsts], kind="stable")]
    seconds = seconds[np.argsort(lower_order[seconds], kind="stable")]
    lower_draws, lower_weighted = on_draws[seconds], weighted[seconds]
    for part in chunks(len(firsts), len(seconds), _CACHED_PAIRS):
        at, later = firsts[part], slice(None)
        if pairs.order is not None:  # in chunks along it, most pairs that don't count are skipped
            later = slice(np.searchsorted(lower_order[seconds], order[at[0]], "right"), None)
        others = seconds[later]
        first, second = weighted[at] @ lower_draws[later].T, on_draws[at] @ lower_weighted[later].T
        gap, tie = first - second, _PAIR_TIE * (first + second)
        ahead, counts = ((gap > tie) + 1.0 * (gap >= -tie)) / 2, np.ones_like(gap)
        if pairs.order is not None:
            counts *= order[at, None] < lower_order[others]
        for sums, of_pairs in ((compared, counts), (right, counts * ahead)):
            sums[0, at] = of_pairs @ lower[others]
            sums[1, others] += higher[at] @ of_pairs
    return compared, right


def of_all_rows(
    pairing: Pairing,
    dataset: Dataset,
    subsample: Subsample,
    exact: Statistic,
    surrogates: Sequence[Floats],
) -> tuple[float, float]:
    """Estimate all rows' concordance from a surrogate risk's, corrected by the sample's `exact`.

    It takes the surrogate that leaves the least sampling error, and returns that error too, in
    the value's standard errors.
    """
    obs, rows, sample = dataset.obs, subsample.rows, subsample.inflated(dataset.obs)
    sampled = pairing(dataset.family, sample)

    def correction(risk: Floats) -> tuple[float, float]:
        gap = exact - by_rank(sampled, sample.weights, risk[rows])
        errors = obs.weights[rows] * gap.influence
        return subsample.variance_of_total(errors[:, None]).item(), gap.value

    (variance, shift), risk = min(((correction(r), r) for r in surrogates), key=lambda x: x[0][0])
    everyone = by_rank(pairing(dataset.family, obs), obs.weights, risk)
    se = dataset.weights.total(everyone.influence[:, None])[1].item()
    imprecision = np.sqrt(variance / (se**2 + variance)) if variance > _TIE**2 else 0.0
    return float(np.clip(everyone.value + shift, 0, 1)), float(imprecision)


def _share_right(
    pairs: Pairs, weights: Floats, count: Callable[[Pairs], tuple[Floats, Floats]]
) -> Statistic:
    """Find the share of pairs that are right, with the influences of DeLong's variance.

    `count` gives `compared` and `right` for some pairs, without their `more`. `compared[0]` is the
    weight of the rows that each row should be above, and `right[0]` that of those it is above.
    `compared[1]` and `right[1]` are for the rows that it should be below.
    """
    parts = [np.multiply(count(part), [part.higher, part.lower]) for part in (pairs, *pairs.more)]
    compared, right = np.sum(parts, axis=0)
    # Where all pairs are taken away again, rounding leaves a little.
    if (total := weights @ compared[0]) <= _TIE * (weights @ parts[0][0, 0]):
        return Statistic.undefined(len(weights), pairs.lacking)
    value = float(np.clip(weights @ right[0] / total, 0, 1))
    return Statistic(value, (right - value * compared).sum(axis=0) / total)


def _below(
    mass: Floats, risk: Floats, orders: tuple[Floats, Floats] | None
) -> tuple[Floats, Floats]:
    """For each row, sum the mass of the rows of lower risk, and the mass of all rows.

    A tie counts for half. With `orders`, only those count whose place in the second comes before
    the row's own in the first.
    """
    count, by_risk = len(risk), np.argsort(risk)
    ranks, ranked = np.empty(count, np.intp), risk[by_risk]
    ranks[by_risk] = np.arange(count)
    limits = np.full((count, 3), count)
    limits[by_risk, 0] = np.searchsorted(ranked, ranked * (1 - _TIE), "left")
    limits[by_risk, 1] = np.searchsorted(ranked, ranked * (1 + _TIE), "right")
    if orders is None:
        sums = np.append(0, np.cumsum(mass[by_risk]))[limits]
    else:
        (asking, adding), sums = map(np.argsort, orders), np.empty((count, 3))
        earlier = np.searchsorted(orders[1][adding], orders[0][asking], "left")
        sums[asking] = sums_below(mass[adding], ranks[adding], earlier, limits[asking])
    return sums[:, :2].mean(axis=1), sums[:, 2]
