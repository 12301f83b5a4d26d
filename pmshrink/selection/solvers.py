"""The two ways to project means onto a basis: least squares, and the kernel's IRLS."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink._base.options import one_of
from pmshrink._base.workers import Workers
from pmshrink.families import Named
from pmshrink.selection.draws import ReferenceDraws
from pmshrink.selection.space import IN_SPAN, TermSpace

_ROUNDING = 1e-14  # a KL below this is 0
_COLD_RUN = 256
_WORK_PER_CALL = 2**29  # multiplications: well under a second, so that Ctrl-C is answered


class ProjectionError(RuntimeError):
    """A projection did not converge."""


class Solutions(NamedTuple):
    coefficients: Floats
    kl: Floats
    #: How far each KL may be from that of a fit to the last digit.
    slack: Floats


class Solver(ABC):
    """Holds *targets*, the means of draws or clusters. `which` picks some of them."""

    #: How many of the most promising terms must be fitted to find the best.
    shortlist: ClassVar[int]

    def __init__(self, space: TermSpace, means: Floats, named: Named, workers: Workers) -> None:
        self.space, self.workers = space, workers
        self.means = np.ascontiguousarray(means)
        #: One number a target: `sigma` for least squares, and the kernel's dispersion for IRLS.
        scale = space.family.projection_scale(named)
        self.scale = np.ones(len(means)) if scale is None else scale.flatten()

    @staticmethod
    def mean(space: TermSpace, eta: Floats) -> Floats:
        return space.family.mean(eta)

    @abstractmethod
    def fit(
        self, vectors: Floats, which: Ints, start: Floats | None, tolerance: float, alike: int = 1
    ) -> Solutions:
        """Project the targets `which` onto the basis `vectors`.

        `start` has their coefficients for the first few vectors, if those are known. `alike` says
        that they come in runs of this many that hardly differ, and so can share work.
        """

    @abstractmethod
    def promise(
        self, vectors: Floats, which: Ints, coefficients: Floats, columns: Floats, starts: Ints
    ) -> Floats:
        """Targets x terms: about how far each term of `columns` would lower each fit's KL."""


class LeastSquares(Solver):
    shortlist = 1

    def fit(
        self, vectors: Floats, which: Ints, start: Floats | None, tolerance: float, alike: int = 1
    ) -> Solutions:
        share, gaps = self.space.share, self.means[which] - self.space.offset
        # Taken out first, a large mean doesn't round away the rest.
        level = gaps @ share
        gaps -= level[:, None]
        coefficients = gaps @ (vectors * share).T
        gaps -= coefficients @ vectors
        coefficients[:, 0] += level
        kl = np.log1p(np.square(gaps, out=gaps) @ share / self.scale[which] ** 2) / 2
        return Solutions(coefficients, np.where(kl < _ROUNDING, 0, kl), np.zeros(len(kl)))

    def promise(
        self, vectors: Floats, which: Ints, coefficients: Floats, columns: Floats, starts: Ints
    ) -> Floats:
        """Exact, from the part of each term that is orthogonal to the basis."""
        share, widths = self.space.share, np.diff(starts)
        rest = columns - (columns @ (vectors * share).T) @ vectors
        # The columns of a term are made orthogonal; their gains then add up.
        for width in np.unique(widths[widths > 1]):
            at = starts[:-1][widths == width, None] + np.arange(width)
            term = rest[at]
            rest[at] = np.linalg.eigh((term * share) @ term.mT).eigenvectors.mT @ term
        variances = np.square(rest) @ share
        rest /= np.sqrt(np.where(variances > IN_SPAN / 10, variances, np.inf))[:, None]

        def drop(part: slice) -> Floats:
            gaps = self.means[which[part]] - self.space.offset - coefficients[part] @ vectors
            weighted = gaps * share
            variance = self.scale[which[part]] ** 2 + np.einsum("ij,ij->i", weighted, gaps)
            gain = np.square(weighted @ rest.T)
            if len(columns) > len(widths):
                gain = np.add.reduceat(gain, starts[:-1], axis=1)
            gain /= -variance[:, None]
            return np.log1p(gain.clip(min=_ROUNDING - 1)) / -2

        parts = list(blocks(len(which), rest.size, _WORK_PER_CALL))
        return np.concatenate(self.workers.map(drop, parts))


class Irls(Solver):
    shortlist = 3

    def __init__(self, space: TermSpace, means: Floats, named: Named, workers: Workers) -> None:
        super().__init__(space, means, named, workers)
        self._targets = (space.family.projection, self.means, self.scale, space.share)
        self._saturated = _proj.saturated_loss(*self._targets)

    @staticmethod
    def mean(space: TermSpace, eta: Floats) -> Floats:
        return _proj.means_of(space.family.projection, np.ascontiguousarray(eta))

    def fit(
        self, vectors: Floats, which: Ints, start: Floats | None, tolerance: float, alike: int = 1
    ) -> Solutions:
        space = self.space
        coefficients = np.zeros((len(which), len(vectors)))
        if start is None:
            level = np.clip((self.means[which[0]] @ space.share), 1e-200, None)
            with np.errstate(all="ignore"):
                intercept = np.nan_to_num(space.family.link(level), nan=40, posinf=40)
            # The other targets' fits are a better start than the intercept alone.
            alike = min(len(which), _COLD_RUN)
            coefficients[:, 0] = intercept - space.share @ space.offset
        else:
            coefficients[:, : start.shape[1]] = start

        def solve(part: slice) -> Floats:
            problem = (*self._targets, space.offset, vectors, which[part], coefficients[part])
            loss, slack, status = _proj.project(*problem, tolerance, alike)
            if status.any():
                reason = _proj.Status(int(status.max())).name.lower().replace("_", " ")
                raise ProjectionError(
                    f"A projection onto {len(vectors) - 1} columns did not converge for "
                    f"{np.count_nonzero(status)} of {len(status)} draws or clusters ({reason}). "
                    "Look for extreme values in the reference's draws and in the offset."
                )
            return np.array([loss, slack])

        work = len(space) * (len(vectors) + 20) ** 2
        runs = blocks(-(-len(which) // alike), work * alike, _WORK_PER_CALL)
        parts = [slice(part.start * alike, part.stop * alike) for part in runs]
        loss, slack = np.hstack(self.workers.map(solve, parts))
        kl = loss - self._saturated[which]
        rounding = _ROUNDING * np.maximum(np.abs(self._saturated[which]), 1)
        return Solutions(coefficients, np.where(kl < rounding, 0, kl), slack)

    def promise(
        self, vectors: Floats, which: Ints, coefficients: Floats, columns: Floats, starts: Ints
    ) -> Floats:
        """Half the score statistic."""
        offset = self.space.offset

        def score(part: slice) -> Floats:
            return _proj.score(
                *self._targets, offset, vectors, which[part], coefficients[part], columns, starts
            )

        parts = list(blocks(len(which), columns.size * (len(vectors) + 2), _WORK_PER_CALL))
        return np.concatenate(self.workers.map(score, parts)) / 2


#: By `Family.projection`.
SOLVERS: dict[str, type[Solver]] = {
    "least_squares": LeastSquares,
    **dict.fromkeys(["logistic", "poisson", "negative_binomial"], Irls),
}


def means_of(space: TermSpace, draws: ReferenceDraws, which: Ints) -> Floats:
    """These draws' means on the training rows."""
    return _solver_class(space).mean(space, draws.eta(which, space.rows))


def solver_for(space: TermSpace, means: Floats, named: Named, workers: Workers) -> Solver:
    return _solver_class(space)(space, means, named, workers)


def _solver_class(space: TermSpace) -> type[Solver]:
    return SOLVERS[one_of("A family's projection", space.family.projection, SOLVERS)]
