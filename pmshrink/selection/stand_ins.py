"""Stand-ins: the terms that could be measured instead of a chosen one."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.workers import Workers, worker_threads
from pmshrink.selection.clusters import cluster_targets
from pmshrink.selection.procedure import Run
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.row_sample import EVEN_ROWS, sampled_space
from pmshrink.selection.search import Path
from pmshrink.selection.space import Basis, TermSpace
from pmshrink.selection.submodels import Origin

#: A stand-in correlates with its term by at least the first, and a close one by the second.
RELATED, CLOSE = 0.5, 0.8
# Only the most correlated are tried. Of thousands of others, some would fit as well by chance.
_MOST_TRIED = 8
_TOLERANCE = 1e-9
_COLUMNS = {"term": str, "stand_in": str} | dict.fromkeys(
    ["correlation", "kl_cost", "kl_drop"], float
)


def stand_ins_by_size(
    origin: Origin, ranking: Sequence[str], sizes: Iterable[int]
) -> list[pd.DataFrame]:
    """Tabulate, for each size, the stand-ins of the ranking's first terms."""
    with worker_threads(1) as workers:
        exchanges = _Exchanges(origin, ranking, workers)
        return [exchanges.table(size) for size in sizes]


def close_stand_ins(run: Run, paths: Sequence[Path]) -> dict[int, list[int]]:
    """List each ranked term's close stand-ins among the paths' terms, closest first."""
    chosen, found = np.array(sorted(set(run.path).union(*paths)), np.intp), {}
    eta = _mean_eta(run.space, run.reference.projecting.draws, run.thinned)
    run.space.axes.expect(np.array(run.path, np.intp))
    for term in run.path:
        sizes = np.abs(run.space.axes.correlations(term, eta, chosen)) * (chosen != term)
        found[term] = chosen[np.argsort(-sizes, kind="stable")[: np.sum(sizes >= CLOSE)]].tolist()
    return found


def _mean_eta(space: TermSpace, draws: ReferenceDraws, which: Ints) -> Floats:
    return draws.mean_eta(which, space.rows) - space.offset[:, None]


class _Exchanges:
    """This class measures what exchanging a chosen term for a stand-in costs.

    The KLs are from the reference's mean prediction, so that each takes one fit.
    """

    def __init__(self, origin: Origin, ranking: Sequence[str], workers: Workers) -> None:
        reference, procedure = origin.reference.projecting, origin.procedure
        space = reference.space(procedure.forced)
        self.path, self.axes = space.design.find(ranking, "ranking"), space.axes
        draws = reference.draws.take(reference.draws.thinned(procedure.max_draws))
        self.eta = _mean_eta(space, draws, np.arange(len(draws)))
        self.axes.expect(np.array(self.path, np.intp))
        self.space = space = sampled_space(space, draws, EVEN_ROWS, tuple(self.path)) or space
        as_one = np.zeros(len(draws), np.intp), np.zeros((1, len(draws)))
        self.solver = cluster_targets(space, draws, *as_one, workers).solver(space, workers)
        self._correlations: dict[int, Floats] = {}

    def table(self, size: int) -> pd.DataFrame:
        space, chosen, rows = self.space, self.path[:size], []
        basis, whole = space.root, None
        for step, term in enumerate(chosen):
            # A line and its curve are exchanged together.
            own = [term, *(t for t in chosen if t == space.design.smooths.get(term))]
            is_with_line = space.design.curves.get(term) in chosen
            if not is_with_line and len(candidates := self._candidates(own, chosen)):
                if whole is None:
                    whole = self._fit(space.extended(space.root, chosen))[1]
                rest = space.extended(basis, [t for t in chosen[step + 1 :] if t not in own])
                rows += self._exchanges(own, candidates, rest, whole)
            basis = space.extended(basis, [term])
        return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)

    def _candidates(self, own: list[int], chosen: Sequence[int]) -> Ints:
        """List the terms most correlated with `own` whose exchange leaves no term an orphan."""
        term, rest = own[0], {*self.space.root.terms, *chosen}.difference(own)
        if any(term in self.space.parents.get(other, ()) for other in rest):
            return np.empty(0, np.intp)
        if term not in self._correlations:
            self._correlations[term] = self.axes.correlations(term, self.eta)
        related = np.abs(self._correlations[term]) >= RELATED
        related[[*own, *rest]] = False
        related[
            [t for t, parents in self.space.parents.items() if not rest.issuperset(parents)]
        ] = False
        found = np.flatnonzero(related)
        sizes = np.abs(self._correlations[term][found]).round(9)
        return found[np.argsort(-sizes, kind="stable")[:_MOST_TRIED]]

    def _exchanges(
        self, own: list[int], candidates: Ints, rest: Basis, whole: float
    ) -> list[tuple]:
        space, vectors = self.space, self.space.vectors(rest)
        start, without = self._fit(rest)
        terms, found, drop = space.design.terms, [], without - whole
        for other in candidates.tolist():
            new = [*dict.fromkeys([other, space.design.smooths.get(other, other)])][: len(own)]
            cost = self._fit(space.extended(rest, new, vectors), start)[1] - whole
            correlation = self._correlations[own[0]][other]
            if abs(correlation) >= CLOSE or cost < drop / 2:
                found.append((terms[own[-1]].name, terms[new[-1]].name, correlation, cost, drop))
        return found

    def _fit(self, basis: Basis, start: Floats | None = None) -> tuple[Floats, float]:
        fit, _ = self.solver.project(self.space.vectors(basis), start, _TOLERANCE)
        return fit.unknowns, float(fit.kl[0])
