"""Projection of draws onto the prefixes of one or many paths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmshrink._base.arrays import Floats, Ints, chunks
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.data import Dataset
from pmshrink.results.draws import ParameterDraws
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.ridges import ridge_on
from pmshrink.selection.search import Path
from pmshrink.selection.solvers.table import solver_for, target_width, targets_of
from pmshrink.selection.space import Basis, TermSpace

# IRLS stops at a step this small in mean square. Taking that step leaves an error under 1e-7.
TOLERANCE = 1e-11
# The size of a chunk of draws, as draws x rows. With many paths the threads divide the sets of
# terms, so chunks can be large. With one path they divide the chunks, so those must be small.
_CELLS_FOR_MANY, _CELLS_FOR_ONE = 2**23, 2**17
_MOST_DRAWS_FOR_ONE = 200
_FEWEST_DRAWS = 16  # each chunk has its overheads


@dataclass(frozen=True, eq=False)
class Projected:
    """Draws projected onto one set of terms, in the user's units."""

    #: The design's columns that have a coefficient; the terms' others are in their span.
    columns: Ints
    parameters: ParameterDraws
    kl: Floats

    def eta(self, dataset: Dataset, rows: Ints) -> Floats:
        """Compute the linear predictor of some of a dataset's rows, as rows x draws."""
        return self.parameters.eta(dataset.X[np.ix_(rows, self.columns)], dataset.obs.take(rows))


@dataclass(frozen=True, eq=False)
class Visit:
    """One chunk of draws, projected onto a set that some of the paths reach."""

    draws: slice
    #: A position in `sizes`, and positions in `paths`.
    step: int
    paths: Ints
    projected: Projected


def project_prefixes[R](
    space: TermSpace,
    draws: ReferenceDraws,
    which: Ints,
    paths: Sequence[Path],
    sizes: Sequence[int],
    keep: Callable[[Visit], R],
    workers: Workers,
    advance: Advance = lambda amount: None,
    ridge: float = 0,
    tolerance: float = TOLERANCE,
) -> list[R]:
    """Project the draws `which` once onto each distinct set of terms; return what `keep` keeps.

    A path shorter than a size stays at its last set. A `ridge` is the precision of a normal prior
    on the effects of the terms that are not forced. Reports one unit of progress a path.
    """
    # A longer basis begins with a shorter one's vectors, so one path needs only its last's.
    if is_single := len(paths) == 1 and len(sizes) > 0:
        added = [t for t in paths[0][: sizes[-1]] if t not in space.root.terms]
        whole = space.vectors(longest := space.extended(space.root, added))

    def extended(basis: Basis, terms: list[int]) -> tuple[Basis, Floats]:
        if is_single:
            return (basis := space.cut(longest, len(basis.terms) + len(terms))), whole[: len(basis)]
        return (basis := space.extended(basis, terms)), space.vectors(basis)

    def of_chunk(chunk: slice) -> list[R]:
        targets = targets_of(space, draws, which[chunk])
        solver = solver_for(space, targets, draws.named_of(which[chunk]), workers)
        # Where each path stands: a basis and a fit to it, the warm start of its next set.
        states: list[tuple[Basis, Floats | None]] = [(space.root, None)] * len(paths)

        def of_set(task: tuple[int, list[int]]) -> R:
            step, members = task
            basis, start = states[members[0]]
            added = [t for t in paths[members[0]][: sizes[step]] if t not in basis.terms]
            basis, vectors = extended(basis, added)
            penalty = ridge_on(space, basis, ridge) if ridge else None
            (fitted, kl, _), own = solver.project(vectors, start, tolerance, penalty)
            for member in members:
                states[member] = basis, fitted
            parameters = ParameterDraws.of(space.in_user_units(basis, solver.on_basis(fitted)), own)
            advance(len(members) * len(targets) / len(which) / len(sizes))
            return keep(
                Visit(chunk, step, np.array(members), Projected(basis.columns, parameters, kl))
            )

        kept = []
        for step, size in enumerate(sizes):
            sets: dict[frozenset[int], list[int]] = {}
            for member, path in enumerate(paths):
                sets.setdefault(frozenset(path[:size]), []).append(member)
            kept += workers.map(of_set, [(step, members) for members in sets.values()])
        return kept

    cells = _CELLS_FOR_MANY * len(space) // target_width(space)
    if len(paths) == 1:
        cells = min(_CELLS_FOR_ONE // space.family.width, _MOST_DRAWS_FOR_ONE * len(space))
    parts = list(chunks(len(which), len(space), max(cells, _FEWEST_DRAWS * len(space))))
    return [result for results in workers.map(of_chunk, parts) for result in results]


def project_path(
    space: TermSpace,
    draws: ReferenceDraws,
    which: Ints,
    path: Path,
    sizes: Sequence[int],
    workers: Workers,
    advance: Advance = lambda amount: None,
    ridge: float = 0,
    tolerance: float = TOLERANCE,
) -> list[Projected]:
    """Project the draws `which` onto the path's first terms, for each of `sizes`."""
    pieces = project_prefixes(
        space,
        draws,
        which,
        [path],
        sizes,
        lambda visit: visit.projected,
        workers,
        advance,
        ridge,
        tolerance,
    )
    return [_joined(pieces[step :: len(sizes)]) for step in range(len(sizes))]


def _joined(pieces: list[Projected]) -> Projected:
    parameters = ParameterDraws.joined([piece.parameters for piece in pieces])
    for name, effects in parameters.block_effects.items():  # they are read a few levels at a time
        by_level = np.ascontiguousarray(effects.swapaxes(0, 1)).swapaxes(0, 1)
        parameters = replace(parameters, named={**parameters.named, name: by_level})
    return Projected(pieces[0].columns, parameters, np.concatenate([piece.kl for piece in pieces]))
