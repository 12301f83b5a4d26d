"""Which of the fitted candidates wins each search's next step."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.selection.space import Basis

#: Terms this close, relative to the best, are tied: copies of a column differ by rounding.
TIE = 1e-9


class Winner(NamedTuple):
    searches: Ints
    #: With the candidate added; and each of those searches' fits to it, and weighted KL.
    basis: Basis
    fits: Floats
    kl: Floats


class Contest:
    """Searches x candidates. Candidates enter in order, and ties go to the first.

    A candidate of several terms is credited with the drop in KL per term.
    """

    def __init__(self, before: Floats, sizes: Ints) -> None:
        shape = len(before), len(sizes)
        self._before, self._sizes = before, sizes
        self._kl, self._slack = np.full(shape, np.inf), np.zeros(shape)
        self._least = np.full(shape[0], np.inf)
        #: Each search's leader, as a position in `_leaders`.
        self._leader = np.full(shape[0], -1)
        self._leaders: list[Winner] = []

    def enter(
        self, candidate: int, searches: Ints, basis: Basis, fits: Floats, kl: Floats, slack: Floats
    ) -> None:
        credited = kl + (self._before[searches] - kl) * (1 - 1 / self._sizes[candidate])
        self._kl[searches, candidate], self._slack[searches, candidate] = credited, slack
        if (better := credited < self._least[searches] * (1 - TIE)).any():
            self._least[searches[better]] = credited[better]
            self._leader[searches[better]] = len(self._leaders)
            self._leaders.append(Winner(searches[better], basis, fits[better], kl[better]))

    def too_close(self) -> Bools:
        """The candidates that may yet win, in searches where their slack leaves more than one."""
        best_assured = (self._kl + self._slack).min(axis=1, keepdims=True, initial=np.inf)
        rivals = self._kl - self._slack < best_assured
        return rivals & (rivals.sum(axis=1, keepdims=True) > 1)

    def overrule(self, closer: Self) -> None:
        """Take another contest's winners, for the searches that it decided."""
        decided = closer._leader >= 0
        self._leader[decided] = closer._leader[decided] + len(self._leaders)
        self._leaders += closer._leaders

    def winners(self) -> Iterator[Winner]:
        """One for each winning candidate."""
        by_terms: dict[tuple[int, ...], list[Winner]] = {}
        for number, (searches, basis, fits, kl) in enumerate(self._leaders):
            if (won := self._leader[searches] == number).any():
                part = Winner(searches[won], basis, fits[won], kl[won])
                by_terms.setdefault(basis.terms, []).append(part)
        for parts in by_terms.values():
            all_searches, bases, all_fits, kls = zip(*parts, strict=True)
            joined = np.concatenate
            yield Winner(joined(all_searches), bases[0], joined(all_fits), joined(kls))
