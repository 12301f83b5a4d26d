"""The ways to project means onto a basis: least squares, and the kernel's IRLS."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pmshrink import _proj
from pmshrink._base.arrays import Floats, blocks
from pmshrink._base.workers import Workers
from pmshrink.families import Named
from pmshrink.families.projectors.base import Projector
from pmshrink.selection.new_rows import Penalty
from pmshrink.selection.space import TermSpace

_REACHED = 1e-7  # a KL this small leaves nothing to gain
_ROOT_TOLERANCE = 1e-7  # of the fits that a search starts from
_WORK_PER_CALL = 2**29  # multiplications: well under a second, so that Ctrl-C is answered
_OVERFLOW = (
    "Some rows' means are too large to compute. Look for extreme values in the reference's linear "
    "predictor, and in the offset if it has one."
)
_NEARLY_FLAT = (
    "This can happen where some draws predict rows with near certainty, as when a column or the "
    "groups separate the outcomes, or put their means many orders of magnitude apart. Refit the "
    "reference with a prior that shrinks more, or without that column or group term."
)


class ProjectionError(RuntimeError):
    """A projection did not converge."""

    @classmethod
    def of(cls, vectors: int, status: NDArray[np.int8]) -> Self:
        worst = _proj.Status(int(status.max()))
        reason = worst.name.lower().replace("_", " ")
        advice = _OVERFLOW if worst == _proj.Status.NOT_FINITE else _NEARLY_FLAT
        return cls(
            f"A projection onto {vectors - 1} columns did not converge for "
            f"{np.count_nonzero(status)} of {len(status)} draws or clusters ({reason}). {advice}"
        )


class Solutions(NamedTuple):
    #: Targets x the kernel's unknowns. Those of a longer basis begin with a shorter one's.
    coefficients: Floats
    kl: Floats


class Solver(ABC):
    """Holds *targets*, the means of draws or clusters."""

    def __init__(self, space: TermSpace, targets: Floats, named: Named, workers: Workers) -> None:
        self.space, self.workers = space, workers
        self.targets, self.named = np.ascontiguousarray(targets), named
        #: The targets without any groups' tail.
        self.means = self.targets[:, : self.width(space)]
        #: One number a target: `sigma` for least squares, and the kernel's dispersion for IRLS.
        scale = named[space.family.parameters[0].name] if space.family.has_dispersion else None
        self.scale = np.ones(len(targets)) if scale is None else scale.flatten()

    @staticmethod
    def mean(space: TermSpace, eta: Floats, named: Named) -> Floats:
        """Draws' targets. Each begins with the rows' means, and a cluster's is their average."""
        return space.family.mean(eta)

    @staticmethod
    def information(space: TermSpace, eta: Floats, named: Named) -> Floats:
        obs = space.dataset.obs.take(space.rows).for_draws()
        return space.family.information(obs, eta.swapaxes(0, 1), named).T

    @staticmethod
    def width(space: TermSpace) -> int:
        """How many numbers a target holds before any groups' tail."""
        return len(space)

    def project(
        self, vectors: Floats, start: Floats | None, tolerance: float
    ) -> tuple[Solutions, Named]:
        """`fit` for draws, with all other parameters projected too, and the KL under those."""
        (fitted, kl), own = self._with_parameters(vectors, start, tolerance)
        space, moved, price = self.space, dict[str, Floats](), np.zeros(len(kl))
        if space.groups is not None:
            moved, price = space.groups.moved(self.named, self._moves(fitted))
            price[kl == 0] = 0  # from its rounding error

        def eta() -> Floats:
            values = self.on_basis(fitted) @ vectors + space.offset
            if space.groups is not None:
                space.groups.block.add_known(np.atleast_3d(values), moved)
            return values

        more, kl = self._parameters(eta, kl, price)
        return Solutions(fitted, kl), {**own, **more, **moved}

    def _with_parameters(
        self, vectors: Floats, start: Floats | None, tolerance: float
    ) -> tuple[Solutions, Named]:
        """`fit`, with those of the family's parameters that the kernel finds."""
        return self.fit(vectors, start, tolerance), {}

    def _parameters(
        self, eta: Callable[[], Floats], kl: Floats, price: Floats
    ) -> tuple[Named, Floats]:
        """The family's others. `price` is the part of the KL that is the group effects'."""
        own, kl = self._projector(eta, np.maximum(kl - price, 0))
        return own, kl + price

    def _moves(self, unknowns: Floats) -> Floats:
        return unknowns

    def on_basis(self, unknowns: Floats) -> Floats:
        """Each fit's coefficients of the basis vectors (x linear predictors)."""
        return unknowns

    @cached_property
    def _projector(self) -> Projector:
        return self.space.family.projector(self.means, self.named, self.space.share)

    @abstractmethod
    def fit(self, vectors: Floats, start: Floats | None, tolerance: float) -> Solutions:
        """Project the targets onto the basis `vectors`.

        `start` has their coefficients for the first few vectors, if those are known.
        """

    @abstractmethod
    def searches(self, root: Floats, penalty: Penalty | None = None) -> Callable[..., _proj.Search]:
        """The kernel's `Search`, with the targets and the vectors `root` already given."""


class LeastSquares(Solver):
    def fit(self, vectors: Floats, start: Floats | None, tolerance: float) -> Solutions:
        level, gaps, total = self._centred
        share, known = self.space.share, level[:, None] if start is None else start
        coefficients = np.hstack([known, gaps @ (vectors[known.shape[1] :] * share).T])
        slopes = coefficients[:, 1:]
        left = total - np.vecdot(slopes, slopes)
        # Where little is left, that subtraction loses its digits.
        if len(at := np.flatnonzero(left < 1e-4 * total)):
            left[at] = np.square(gaps[at] - slopes[at] @ vectors[1:]) @ share
        kl = np.log1p(left / self.scale**2) / 2
        return Solutions(coefficients, np.where(kl < _proj.ROUNDING, 0, kl))

    @cached_property
    def _centred(self) -> tuple[Floats, Floats, Floats]:
        """Each target's level, its gaps from that, and their mean square."""
        gaps = self.means - self.space.offset
        # Taken out first, a large mean doesn't round away the rest.
        level = gaps @ self.space.share
        gaps -= level[:, None]
        return level, gaps, np.square(gaps) @ self.space.share

    def searches(self, root: Floats, penalty: Penalty | None = None) -> Callable[..., _proj.Search]:
        share, offset = self.space.share, self.space.offset
        if penalty is None:
            return partial(_proj.LeastSquaresSearch, self.means, self.scale, share, offset, root)
        # Newton's method has tolerances for a linear predictor of the order of 1.
        _, gaps, total = self._centred
        unit = np.sqrt(np.mean(total + self.scale**2))
        gaps, sigma = gaps / unit, self.scale / unit
        fits = gaps @ (root * share).T
        start = Solutions(fits, np.square(gaps - fits @ root) @ share / sigma**2 / 2)
        problem = "normal", gaps, sigma, share, np.zeros_like(offset), root
        penalty = penalty._replace(effects=penalty.effects / unit)
        return _irls_searches(problem, np.zeros(len(gaps)), start, penalty, sigma**-2)


class Irls(Solver):
    """A fit's unknowns are any groups' moves, the case's extras, and then the coefficients."""

    def __init__(self, space: TermSpace, targets: Floats, named: Named, workers: Workers) -> None:
        super().__init__(space, targets, named, workers)
        self.lead = 0 if space.groups is None else space.groups.lead
        self._pattern = None if space.groups is None else space.groups.pattern

    def on_basis(self, unknowns: Floats) -> Floats:
        return unknowns[:, self.lead + self._extras :]

    @staticmethod
    def mean(space: TermSpace, eta: Floats, named: Named) -> Floats:
        return _proj.means_of(space.family.projection, np.ascontiguousarray(eta))

    def fit(
        self,
        vectors: Floats,
        start: Floats | None,
        tolerance: float,
        log_baselines: Floats | None = None,
    ) -> Solutions:
        space, which = self.space, np.arange(len(self.means))
        width = self._extras + len(vectors) * max(space.family.predictors - 1, 1)
        coefficients = np.zeros((len(which), self.lead + width))
        first, start = (self.lead, self._null_fit()) if start is None else (0, start)
        coefficients[:, first : first + start.shape[1]] = start

        def solve(part: slice) -> Floats:
            problem = (*self._problem, vectors, which[part], coefficients[part])
            own = None if log_baselines is None else log_baselines[part]
            loss, _, status = _proj.project(
                *problem, tolerance, log_baselines=own, groups=self._pattern
            )
            # Separated classes can leave no step to take, with the target already reached.
            status[np.abs(loss - self._saturated[part]) < _REACHED] = 0
            if status.any():
                raise ProjectionError.of(len(vectors), status)
            return loss

        work = len(space) * (width + 20) ** 2 + self.width(space) * len(vectors)
        parts = list(blocks(len(which), work, _WORK_PER_CALL))
        kl = np.concatenate(self.workers.map(solve, parts)) - self._saturated
        rounding = _proj.ROUNDING * np.maximum(np.abs(self._saturated), 1)
        return Solutions(coefficients, np.where(kl < rounding, 0, kl))

    def searches(self, root: Floats, penalty: Penalty | None = None) -> Callable[..., _proj.Search]:
        start, problem = self.fit(root, None, _ROOT_TOLERANCE), (*self._problem, root)
        searches = _irls_searches(problem, self._saturated, start, penalty, self._mean_weights())
        return partial(searches, groups=self._pattern)

    @property
    def _extras(self) -> int:
        return 0

    @property
    def _problem(self) -> tuple[str, Floats, Floats, Floats, Floats]:
        space = self.space
        return space.family.projection, self.targets, self.scale, space.share, space.offset

    @cached_property
    def _saturated(self) -> Floats:
        space, means = self.space, np.ascontiguousarray(self.means)
        return _proj.saturated_loss(space.family.projection, means, self.scale, space.share)

    def _null_fit(self) -> Floats:
        """A start for the extras and the intercept."""
        space = self.space
        level = np.clip(self.means @ space.share, 1e-200, None)
        with np.errstate(all="ignore"):
            intercept = np.nan_to_num(space.family.link(level), nan=40, posinf=40)
        return (intercept - space.share @ space.offset)[:, None]

    @np.errstate(divide="ignore")
    def _mean_weights(self) -> Floats:
        """Each target's mean IRLS weight, the `w` of a penalty."""
        space = self.space
        named = {name: values.reshape(len(self.means), -1) for name, values in self.named.items()}
        return 1 / space.family.noise_variance(self.means[:, : len(space)], named) @ space.share


def _irls_searches(
    problem: tuple[object, ...],
    saturated: Floats,
    start: Solutions,
    penalty: Penalty | None,
    mean_weights: Floats,
) -> Callable[..., _proj.Search]:
    if penalty is None:
        return partial(_proj.IrlsSearch, saturated, *start, *problem)
    strengths, effects = penalty.strength * mean_weights, np.ascontiguousarray(penalty.effects)
    at_root = strengths * np.vecdot(effects, effects) / 2
    fits = saturated - at_root, start.coefficients, start.kl + at_root
    return partial(_proj.IrlsSearch, *fits, *problem, penalty=(strengths, effects))
