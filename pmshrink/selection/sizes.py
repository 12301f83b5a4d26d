"""Which size to suggest, and whether to search further or repeat the folds before saying so."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink.selection.validating.comparisons import Comparison, compare
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import unfloored

#: Without `max_size`, the search goes to the first of these sizes, and on while terms help.
SEARCH_SIZES = (20, 40, 60, 80)
#: A difference in elpd below this many nats is too small to matter, and pure noise can give it.
TOLERANCE = 4
_LEAST_RISE = 1  # terms of pure noise move the elpd by about this much
# Another deal of the folds can carry a gain within these bounds across `TOLERANCE`.
_DOUBTFUL_GAINS = 1, 8
# A held-out KL is near the lowest within the smaller of these nats and this share of size 0's.
_MOST_SLACK, _SLACK_SHARE = 0.01, 0.05
_PART_AGAIN = 1 / 3  # the slack also grows by up to this share of the lowest KL
_SMOOTHING = 0.3  # a size's KL is the median over the sizes within this share of it
_FAR_ALONG = 0.4  # a size beyond this share of a long path could still grow with the path
_CLEARLY = 3  # standard errors
_DOUBTFUL_RATIO = 1.5  # a size is in doubt if it could change by this factor and one term


@dataclass(frozen=True, eq=False)
class SizeRule:
    """The size rule of docs/method.md, with the held-out results that it reads."""

    against_reference: Comparison
    #: Each size against the best. None where the user's `max_size` cut the search short.
    against_best: Comparison | None
    #: Each size's held-out KL. An older file has none, and the elpd alone then decides.
    kl: Floats | None
    #: With more columns than rows, a few rows would decide at which size the elpd passes.
    is_wide: bool = False

    @classmethod
    def of(cls, held_out: HeldOut, kl: Floats, is_cut: bool, is_wide: bool) -> Self:
        """Compare the sizes with the reference and, unless the search `is_cut`, with the best."""
        found = compare(held_out, -1)
        return cls(found, None if is_cut else compare(held_out, found.best), kl, is_wide)

    def suggest(self, tolerance: float | None = None) -> tuple[int, str | None]:
        """Give the size, and a warning where no size predicts as well as the reference.

        With a `tolerance` the elpd alone decides, as in projpred.
        """
        by_kl = tolerance is None and self.kl is not None
        if by_kl and not self.has_evidence:
            return 0, None
        tolerance, found = TOLERANCE if tolerance is None else tolerance, self.against_reference
        none = f"No size up to {len(found.table) - 1} predicts as well as the reference"
        reaches, best = found.qualifies(tolerance), self.against_best
        standard = found if best is None or reaches.any() else best
        if not (passing := self._passing if by_kl else standard.qualifies(tolerance)).any():
            raise ValueError(
                f"{none}; the best is size {found.best}, {self._shortfall(found.best, tolerance)}. "
                "Raise max_size or leave it out, or choose a size from the table and call "
                "submodel(size)."
            )
        size = self._choose(passing, by_kl)
        if reaches.any():
            return size, None
        why = f"is the smallest that predicts as well as the best one, size {found.best}"
        if size != standard.qualifies(tolerance).argmax():
            why = "was chosen by the held-out KL"
        return size, f"{none}. Size {size} {why}. It is {self._shortfall(size, tolerance)}."

    @property
    def gain(self) -> float:
        """The most elpd by which the reference or any size beats size 0, without swamping rows."""
        scores = self.against_reference.table["score"]
        return float(max(scores.max(), 0) - scores[0])

    @property
    def has_evidence(self) -> bool:
        """Whether the terms raise the elpd by more than chance would."""
        return self.gain > TOLERANCE

    @property
    def falls_short(self) -> bool:
        """Whether the terms help, and yet no size's elpd is near the reference's."""
        return self.has_evidence and not self.against_reference.qualifies(TOLERANCE).any()

    @property
    def wants_more_terms(self) -> bool:
        """Whether the second half of the path still improves the held-out predictions."""
        found, excess, last = self.against_reference, self._excess, len(self._excess) - 1
        # On wide data the KL often creeps down long after it has stopped moving the size.
        if self.is_wide and last > SEARCH_SIZES[0] and self._size_by_kl <= _FAR_ALONG * last:
            return False
        scores, half = found.table["score"], (len(excess) + 1) // 2
        rises = scores.max() - scores.iloc[:half].max() > _LEAST_RISE
        if rises and not found.qualifies(TOLERANCE).any():
            return True
        # From the midpoint, as many weak effects can make a hump after the first few terms.
        falls = excess[half - 1] - excess[half - 1 :].min() > self._least_slack
        return bool(falls and self.has_evidence and not self._beats_reference[:half].any())

    def is_in_doubt(self, kl_by_fold: Floats) -> bool:
        """Say whether another deal could well give another size. The KLs are folds x sizes."""
        if self.gain < _DOUBTFUL_GAINS[1]:
            return self.gain > _DOUBTFUL_GAINS[0]
        excess = self._excess
        above_best = kl_by_fold - kl_by_fold[:, [excess.argmin()]]
        error = 2 * np.sqrt(above_best.var(axis=0, ddof=1) / len(kl_by_fold))
        fewest, most = (np.argmax(excess + shift <= self._slack) for shift in (-error, error))
        # The elpd is far noisier than the KL, so a size that it alone demands is in doubt too,
        # unless many rows have made the demand plain.
        by_both = by_kl = self._size_by_kl
        if self.against_best is not None:
            diff, se = self.against_best.table.loc[by_kl, ["diff", "se"]]
            by_both = by_kl if -diff > _CLEARLY * se + TOLERANCE else self.suggest()[0]
        return bool(most > _DOUBTFUL_RATIO * fewest + 1 or by_both > _DOUBTFUL_RATIO * by_kl + 1)

    def about_as_good(self, size: int) -> range:
        """Find the sizes around `size` whose elpd passes, with a KL at most one slack higher."""
        excess = self._excess
        worse = np.flatnonzero(~self._passing | (excess > excess[size] + self._slack))
        return range(
            worse[worse < size].max(initial=-1) + 1, worse[worse > size].min(initial=len(excess))
        )

    def _choose(self, passing: Bools, by_kl: bool) -> int:
        """Choose the first size whose elpd passes and, if `by_kl`, whose KL is low enough."""
        if by_kl:
            excess = np.where(passing, self._excess, np.inf)
            passing = passing & ((excess <= max(self._slack, excess.min())) | self._beats_reference)
        return int(passing.argmax())

    @property
    def _size_by_kl(self) -> int:
        """The size if every elpd passed, as all do on wide data."""
        return self._choose(np.ones(len(self._excess), bool), True)

    @property
    def _passing(self) -> Bools:
        """Which sizes have an elpd that leaves the choice to the held-out KL."""
        if self.against_best is None:
            return self.against_reference.qualifies(TOLERANCE)
        # Against the reference, an elpd that creeps up slowly passes at a size that chance decides.
        return self.against_best.qualifies(TOLERANCE) | self.is_wide

    @property
    def _beats_reference(self) -> Bools:
        """Which sizes are the best yet, and clearly better than the reference.

        Coming any closer to the reference is then no gain.
        """
        table = self.against_reference.table
        clearly = table["trimmed_diff"] > np.maximum(table["trimmed_se"], TOLERANCE)
        return np.asarray(clearly & (table["score"] >= table["score"].max() - _LEAST_RISE))

    @property
    def _slack(self) -> float:
        """How far a size's KL may lie above the lowest.

        The slack is wider where even the lowest KL is well above 0, which saves terms there.
        """
        first, lowest = self._smooth_kl[0], self._smooth_kl.min()
        best_share = 1 - lowest / first if first > 0 else 0
        return float(self._least_slack + _PART_AGAIN * lowest * best_share)

    @property
    def _least_slack(self) -> float:
        """The smallest difference in KL that matters."""
        return float(min(_MOST_SLACK, _SLACK_SHARE * self._smooth_kl[0]))

    @property
    def _excess(self) -> Floats:
        """How far each size's smoothed KL lies above the lowest."""
        return self._smooth_kl - self._smooth_kl.min()

    @cached_property
    def _smooth_kl(self) -> Floats:
        """The KL's running median, which keeps the bend of a falling curve."""
        assert self.kl is not None
        sizes = np.arange(len(self.kl))
        reach = np.minimum(_SMOOTHING * sizes, sizes[::-1]).astype(int)
        return np.array([np.median(self.kl[s - r : s + r + 1]) for s, r in enumerate(reach)])

    def _shortfall(self, size: int, tolerance: float) -> str:
        found = self.against_reference
        prefix = "trimmed_" if found.passes(tolerance)[size] else ""
        diff, se = found.table.loc[size, [f"{prefix}diff", f"{prefix}se"]]
        where = ", without the rows that swamp the comparison" if prefix else ""
        return f"{nats(-diff)} (SE {nats(se)}) below the reference in elpd{where}"


def nats(value: float) -> str:
    """Format an elpd, or a difference of two, for a sentence or a table."""
    value = float(unfloored(value))
    return f"{value:z.1f}" if abs(value) < 1e6 else f"{value:.1e}"
