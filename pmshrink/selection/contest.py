"""Which of the fitted candidates wins each search's next step."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from pmshrink.arrays import Bools, Floats, Ints
from pmshrink.selection.space import Basis

#: Terms this close, relative to the best, are tied: copies of a column differ by rounding.
TIE = 1e-9


class Contest:
    """Searches x candidates. Candidates enter in order, and ties go to the first."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._kl, self._slack = np.full(shape, np.inf), np.zeros(shape)
        self._least = np.full(shape[0], np.inf)
        #: Each search's leader, as a position in `_leaders`.
        self._leader = np.full(shape[0], -1)
        self._leaders: list[tuple[Ints, Basis, Floats]] = []

    def enter(
        self, candidate: int, searches: Ints, basis: Basis, fits: Floats, kl: Floats, slack: Floats
    ) -> None:
        self._kl[searches, candidate], self._slack[searches, candidate] = kl, slack
        if (better := kl < self._least[searches] * (1 - TIE)).any():
            self._least[searches[better]] = kl[better]
            self._leader[searches[better]] = len(self._leaders)
            self._leaders.append((searches[better], basis, fits[better]))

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

    def winners(self) -> Iterator[tuple[Ints, Basis, Floats]]:
        """For each winning term: its searches, its basis and their fits."""
        by_terms: dict[tuple[int, ...], list[tuple[Ints, Basis, Floats]]] = {}
        for number, (searches, basis, fits) in enumerate(self._leaders):
            if (won := self._leader[searches] == number).any():
                by_terms.setdefault(basis.terms, []).append((searches[won], basis, fits[won]))
        for parts in by_terms.values():
            all_searches, bases, all_fits = zip(*parts, strict=True)
            yield np.concatenate(all_searches), bases[0], np.concatenate(all_fits)
