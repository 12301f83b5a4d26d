"""The general solver, which projects targets by the kernel's Newton's method."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pmshrink import _proj
from pmshrink._base.arrays import Floats, chunks, times_matrix
from pmshrink._base.workers import Workers
from pmshrink.families import Named
from pmshrink.families.projectors.base import Projector
from pmshrink.selection.groups import GroupTargets
from pmshrink.selection.space import TermSpace

_REACHED = 1e-4  # a KL this small leaves nothing to gain, even where the optimum is at infinity
_ROOT_TOLERANCE = 1e-7  # of the fits that a search starts from
_WORK_PER_CALL = 2**29  # multiplications: well under a second, so that Ctrl-C is answered
_MOST_WORK = 2**32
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
    """Each target's fit to one basis."""

    #: Targets x the layout's unknowns.
    unknowns: Floats
    #: The KL, with the price of moving a block's effects but without any ridge.
    kl: Floats
    #: For hazards, the log of each fit's cumulative hazard in each interval.
    log_baselines: Floats | None = None


class Solver:
    """A solver projects *targets*, the means of draws or of clusters, onto bases of terms.

    This class serves the likelihoods whose target is one mean a row. Others subclass it.
    """

    def __init__(self, space: TermSpace, targets: Floats, named: Named, workers: Workers) -> None:
        """Take the targets, and in `named` their parameters other than intercept and slopes."""
        self.space, self.workers, self.layout = space, workers, self.layout_of(space)
        self.targets, self.named = np.ascontiguousarray(targets), named
        self.blocks = [GroupTargets(block, named) for block in space.blocks]
        self.dispersions = np.ones(len(targets))
        if space.family.has_dispersion:
            self.dispersions = named[space.family.parameters[0].name].flatten()

    @classmethod
    def layout_of(cls, space: TermSpace) -> _proj.Layout:
        """Name the parts of this solver's targets and unknowns."""
        return space.layout(space.family.projection)

    @classmethod
    def targets_of(cls, space: TermSpace, eta: Floats, named: Named) -> Floats:
        """Make the targets of draws from their `eta`, which is draws x rows x predictors."""
        return _proj.means_of(cls.layout_of(space), np.ascontiguousarray(eta.squeeze(-1)))

    @classmethod
    def information(cls, space: TermSpace, eta: Floats, named: Named) -> Floats:
        """Find what one trial in each row tells a projection, as draws x rows."""
        obs = space.dataset.obs.take(space.rows).for_draws()
        return space.family.information(obs, eta.swapaxes(0, 1), named).T

    def fit(
        self, vectors: Floats, start: Floats | None, tolerance: float, ridge: Floats | None = None
    ) -> Solutions:
        """Project the targets onto the basis `vectors`, with their dispersions held fixed.

        `start` is their fits to the first few vectors under the same penalties, if those are known.
        `ridge` is the precision of the coefficients, from `ridge_on`.
        """
        return self._by_newton(vectors, start, tolerance, ridge)

    def project(
        self, vectors: Floats, start: Floats | None, tolerance: float, ridge: Floats | None = None
    ) -> tuple[Solutions, Named]:
        """Fit the targets and then project their other parameters. The KL is under those."""
        fits = self.fit(vectors, start, tolerance, ridge)
        space, own = self.space, self._fitted_parameters(fits)
        moved, price = dict[str, Floats](), np.zeros(len(fits.kl))
        for block in self.blocks:
            moved, price = block.moved(self._unit * fits.unknowns[:, self.layout.moves])
            price[fits.kl == 0] = 0  # from its rounding error

        def eta() -> Floats:
            values = times_matrix(self.on_basis(fits.unknowns), vectors)
            for block in space.blocks:
                block.add_known(values, moved)
            return values.squeeze(-1) + space.offset

        others, kl = self._project_parameters(eta, np.maximum(fits.kl - price, 0))
        return Solutions(fits.unknowns, kl + price), {**own, **others, **moved}

    def on_basis(self, unknowns: Floats) -> Floats:
        """Read the fits' coefficients, as targets x basis vectors x predictors."""
        free = unknowns[:, self.layout.coefficients]
        return self.space.family.axis.from_free(free.reshape(len(free), -1, self.layout.predictors))

    def searches(self, root: Floats) -> Callable[..., _proj.Search]:
        """Prepare the kernel's `Search` from the vectors `root`. Each thread makes its own."""
        start, penalties = self._by_newton(root, None, _ROOT_TOLERANCE), self._block_penalties
        fits = self._saturated, start.unknowns, start.kl
        return lambda *options: _proj.IrlsSearch(
            *fits, *self._problem, root, *options, penalties=[new() for new in penalties]
        )

    def search_weights(self, weights: Floats) -> Floats:
        """Turn the weights of searches x clusters into those of the kernel's targets."""
        return np.ascontiguousarray(weights)

    def _by_newton(
        self, vectors: Floats, start: Floats | None, tolerance: float, ridge: Floats | None = None
    ) -> Solutions:
        layout, count, penalties = self.layout, len(self.targets), self._block_penalties
        if ridge is not None:
            penalties = [partial(_proj.Ridge, ridge * self._unit**2), *penalties]
        unknowns = np.zeros((count, layout.unknowns(len(vectors))))
        first, start = (layout.extras.start, self._null_fit()) if start is None else (0, start)
        unknowns[:, first : first + start.shape[1]] = start
        log_baselines = np.empty((count, layout.cells))

        def solve(part: slice) -> Floats:
            loss, status = _proj.project(
                *(*self._problem, vectors, np.arange(count)[part], unknowns[part], tolerance),
                log_baselines=log_baselines[part],
                penalties=[new() for new in penalties],
            )
            # Separated classes can leave no step to take, with the target already reached.
            status[np.abs(loss - self._saturated[part]) < _REACHED] = 0
            if status.any():
                raise ProjectionError.of(len(vectors), status)
            return loss

        dense = unknowns.shape[1] - layout.extras.start
        work = layout.rows * (dense + 20) ** 2 + layout.width * len(vectors)
        # With many rows, calls of a few targets would spend most of their time on setting up.
        parts = list(chunks(count, work, min(max(_WORK_PER_CALL, 16 * work), _MOST_WORK)))
        kl = np.concatenate(self.workers.map(solve, parts)) - self._saturated
        if ridge is not None:
            coefficients = self.on_basis(unknowns)
            kl -= np.einsum("tak,tak->t", times_matrix(coefficients, ridge), coefficients) / 2
        rounding = _proj.ROUNDING * np.maximum(np.abs(self._saturated), 1)
        return Solutions(unknowns, np.where(kl < rounding, 0, kl), log_baselines)

    @cached_property
    def _block_penalties(self) -> list[Callable[[], _proj.Penalty]]:
        """Makers of the blocks' penalties, as each call of the kernel needs its own."""
        return [block.for_kernel(self._unit) for block in self.blocks]

    @cached_property
    def _saturated(self) -> Floats:
        return _proj.saturated_loss(*self._problem[:-1])

    # What a likelihood may override

    @property
    def _unit(self) -> float:
        """The unit in which the kernel measures the linear predictor."""
        return 1.0

    @cached_property
    def _problem(self) -> tuple[_proj.Layout, Floats, Floats, Floats, Floats]:
        """The layout, targets, dispersions, shares and offset that the kernel is given."""
        return self.layout, self.targets, self.dispersions, self.space.share, self.space.offset

    @cached_property
    def _projector(self) -> Projector:
        return self.space.family.projector(self.targets, self.named, self.space.share)

    def _project_parameters(self, eta: Callable[[], Floats], kl: Floats) -> tuple[Named, Floats]:
        """Project the family's parameters that the kernel did not fit, and update the KL."""
        return self._projector(eta, kl)

    def _fitted_parameters(self, fits: Solutions) -> Named:
        """Read those of the family's parameters that the kernel fitted."""
        return {}

    def _null_fit(self) -> Floats:
        """Guess each target's extras and intercept."""
        space = self.space
        level = np.clip(self.targets @ space.share, 1e-200, None)
        with np.errstate(all="ignore"):
            intercept = np.nan_to_num(space.family.link(level), nan=40, posinf=40)
        return (intercept - space.share @ space.offset)[:, None]
