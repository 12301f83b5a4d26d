"""Forward search: add, one at a time, the term that leaves the least weighted KL."""

from dataclasses import dataclass

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints, blocks
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.selection.clusters import Targets
from pmshrink.selection.contest import TIE, Contest
from pmshrink.selection.solvers import Solver, solver_for
from pmshrink.selection.space import Basis, Candidates, TermSpace

type Path = tuple[int, ...]

# IRLS tolerances for a first comparison of candidates, and for a second of the near ties. The last
# step's gain is known to second order, so the close one leaves an error in the KL near 1e-10.
_ROUGH, _CLOSE = 1e-4, 1e-7
_DROP_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class _Branch:
    """Searches that have chosen the same terms so far, and take the next step as one batch."""

    searches: Ints
    basis: Basis
    #: Searches x clusters x basis vectors.
    coefficients: Floats
    #: Each search's weighted KL.
    kl: Floats
    #: Each column's variance beyond the first `counted` basis vectors.
    unexplained: Floats
    counted: int


def forward_search(
    space: TermSpace,
    targets: Targets,
    max_size: int,
    exhaustive: bool,
    workers: Workers,
    advance: Advance = lambda amount: None,
    room: int | None = None,
) -> list[Path]:
    """Each search's terms in order of entry. Reports one unit of progress a search."""
    count, clusters, rows = targets.means.shape
    solver = solver_for(space, targets.means.reshape(-1, rows), targets.named, workers)
    start, kl, _ = solver.fit(space.vectors(space.root), np.arange(count * clusters), None, _CLOSE)
    kl = (kl.reshape(count, clusters) * targets.weights).sum(axis=1)
    start = start.reshape(count, clusters, -1)
    stack = [_Branch(np.arange(count), space.root, start, kl, space.variances, 1)]
    paths: list[Path] = [()] * count
    while stack:
        branch = stack.pop()
        path = branch.basis.terms[len(space.root.terms) :]
        children, left = [], None if room is None else room - len(path)
        if len(path) < max_size:
            children = _step(solver, targets.weights, branch, exhaustive, left)
        stack += children
        for child in children:
            size = min(len(child.basis.terms) - len(space.root.terms), max_size)
            advance(len(child.searches) * (size - len(path)) / max_size)
        if not children:
            for search in branch.searches:
                paths[search] = path[:max_size]
    return paths


def _step(
    solver: Solver, weights: Floats, branch: _Branch, exhaustive: bool, room: int | None
) -> list[_Branch]:
    """The branches one candidate further on; none where the design's rank is reached."""
    space, clusters = solver.space, weights.shape[1]
    vectors = space.vectors(branch.basis)
    unexplained = branch.unexplained - space.explained_by(vectors[branch.counted :])
    candidates = space.candidates(branch.basis, unexplained, room)
    weights = weights[branch.searches]
    targets = branch.searches[:, None] * clusters + np.arange(clusters)
    if exhaustive or len(candidates) <= solver.shortlist:
        listed = np.ones((len(weights), len(candidates)), bool)
    else:
        promise = _promise(solver, vectors, targets, weights, branch.coefficients, candidates)
        listed = _best_few(promise / candidates.sizes, solver.shortlist)

    def contest(listed: Bools, tolerance: float) -> Contest:
        result = Contest(branch.kl, candidates.sizes)
        for at in np.flatnonzero(listed.any(axis=0)):
            trying = np.flatnonzero(listed[:, at])
            basis = space.extended(branch.basis, candidates[int(at)], vectors)
            # Cluster by cluster: leaving out another row hardly changes a cluster's fit.
            start = branch.coefficients[trying].swapaxes(0, 1).reshape(-1, len(vectors))
            which = targets[trying].T.ravel()
            fits = solver.fit(space.vectors(basis), which, start, tolerance, len(trying))
            fitted, kl, slack = (x.reshape(clusters, len(trying), -1).swapaxes(0, 1) for x in fits)
            kl, slack = ((x[:, :, 0] * weights[trying]).sum(axis=1) for x in (kl, slack))
            result.enter(int(at), trying, basis, fitted, kl, slack)
        return result

    # Rough fits settle most contests. Where they leave a doubt, the rivals are fitted closely.
    result = contest(listed, _ROUGH)
    if (rivals := result.too_close()).any():
        result.overrule(contest(rivals, _CLOSE))
    return [
        _Branch(branch.searches[won], basis, fitted, kl, unexplained, len(vectors))
        for won, basis, fitted, kl in result.winners()
    ]


def _promise(
    solver: Solver,
    vectors: Floats,
    targets: Ints,
    weights: Floats,
    coefficients: Floats,
    candidates: Candidates,
) -> Floats:
    """Searches x candidates: the drop in KL to expect, averaged over clusters."""
    space = solver.space

    def of_block(block: tuple[Ints, Ints]) -> Floats:
        columns, starts = space.columns[block[0]], block[1]
        averages = []
        # Averaged a few searches at a time: searches x clusters x candidates is never held.
        for part in blocks(len(weights), weights.shape[1] * len(columns), _DROP_CELLS):
            fits = coefficients[part].reshape(-1, len(vectors))
            drops = solver.promise(vectors, targets[part].ravel(), fits, columns, starts)
            averages.append(weights[part, None, :] @ drops.reshape(*weights[part].shape, -1))
        return np.concatenate(averages)[:, 0]

    return np.hstack(solver.workers.map(of_block, list(space.candidate_blocks(candidates))))


def _best_few(promise: Floats, count: int) -> Bools:
    listed = np.zeros(promise.shape, bool)
    for _ in range(count):
        open_promise = np.where(listed, -1, promise)
        tied = open_promise >= open_promise.max(axis=1, keepdims=True) * (1 - TIE) - 1e-20
        listed[np.arange(len(listed)), tied.argmax(axis=1)] = True
    return listed
