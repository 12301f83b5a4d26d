"""One Gibbs chain: where it is, how it is run, and what it records."""

import math
from typing import NamedTuple, Self

import numpy as np

from pmshrink._base.arrays import CACHED_CELLS, Floats, chunks
from pmshrink._gibbs import FixedSurrogate, Record, State
from pmshrink.inference.gibbs.plan import Survey, SweepPlan
from pmshrink.inference.gibbs.regression import Regression
from pmshrink.inference.gibbs.sweep import Moves
from pmshrink.priors.mixture import ScaleMixture

# More slopes or variances are kept in single precision, which is far finer than Monte Carlo error.
_MOST_DOUBLES = 2**23


class Point(NamedTuple):
    """A chain's parameters. Those of several linear predictors come one after another."""

    beta: Floats
    local: Floats
    tau: float
    #: Infinite, and `sigma` 1, where the model has none.
    slab: float
    sigma: float
    #: The family's other parameters, end to end.
    parameters: Floats
    effects: Floats = np.empty(0)
    effect_sds: Floats = np.empty(0)
    effect_correlations: Floats = np.empty(0)
    #: Each block's tau over the first one's. It multiplies the block's `local` scales.
    units: Floats = np.ones(1)


class Draws(NamedTuple):
    """What chains record. The comments give each array's axes after those of the draws."""

    #: Blocks. Under R2D2, this is R2.
    tau: Floats
    slab: Floats
    sigma: Floats
    #: The log joint density, less the family's `log_constant`.
    lp: Floats
    #: Linear predictors: each intercept's distance from its prior mean.
    intercepts: Floats
    #: Linear predictors x the problem's columns.
    slopes: Floats
    #: Penalized columns: the prior variances, summed over the linear predictors.
    variances: Floats
    #: The family's parameters but for `sigma`, end to end.
    parameters: Floats
    #: Linear predictors x levels; terms; and pairs of correlated terms.
    effects: Floats
    effect_sds: Floats
    effect_correlations: Floats

    @classmethod
    def empty(cls, regression: Regression, prior: ScaleMixture, *shape: int) -> Self:
        count, likelihood = len(regression.by_predictor), regression.likelihood
        axes = {
            "tau": [1 + len(prior.further)],
            "intercepts": [count],
            "slopes": [count, len(regression.position)],
            "variances": [len(regression.column_size)],
            "parameters": [likelihood.parameter_count],
            "effects": [count, likelihood.groups.count],
            "effect_sds": [len(likelihood.groups.codes)],
            "effect_correlations": [len(likelihood.groups.pairs)],
        }

        def array(name: str) -> np.ndarray:
            own = [*shape, *axes.get(name, [])]
            is_huge = name in ("slopes", "variances") and math.prod(own) > _MOST_DOUBLES
            return np.empty(own, np.float32 if is_huge else float)

        return cls(*map(array, cls._fields))


class Chain:
    """A chain, which must `follow` a plan and be given a `place` before it runs."""

    def __init__(
        self, regression: Regression, prior: ScaleMixture, rng: np.random.Generator
    ) -> None:
        likelihood = regression.likelihood
        terms = likelihood.groups.terms(len(likelihood.mass), regression.sigma_scale)
        self._regression, self._state = regression, State(regression, prior, terms, rng)
        self.control, self._prior = self._state.control, prior
        self.moves = Moves(self._state, regression, prior, terms)

    @property
    def sweeps(self) -> int:
        """The number of sweeps so far, which another thread may read."""
        return self._state.sweeps

    def follow(self, *plans: SweepPlan) -> None:
        """Sweep as these plans say from now on: one for each linear predictor, or one for all."""
        count = len(self._state.predictors)
        self._sweep = self.moves.sweep(plans * (count // len(plans)))

    def place(self, point: Point) -> None:
        self._state.place(point)

    def point(self) -> Point:
        return Point(*self._state.values())

    def fixed_surrogates(self) -> list[FixedSurrogate]:
        """Give each linear predictor's fixed surrogate, with its offsets up to date."""
        self._state.run(self.moves.turns(), 1)
        return [each for each in self.moves.surrogates if isinstance(each, FixedSurrogate)]

    def run(self, sweeps: int) -> None:
        self._state.run(self._sweep, sweeps)

    def warm_up(self, sweeps: int) -> list[Survey]:
        """Run while the moves tune themselves. Return each predictor's survey under its plan."""
        self._state.warm_up(self._sweep, sweeps)
        return [Survey(*surveyor.sums()) for surveyor in self.moves.surveyors]

    def record(self, gaps: Floats, draws: Draws) -> None:
        """Fill in `draws`, making as many sweeps before each as `gaps` says."""
        for chunk in chunks(len(gaps), draws.slopes[:1].size, CACHED_CELLS):
            part = Draws.empty(self._regression, self._prior, len(gaps[chunk]))
            record = Record(self.moves.joint, self._regression.position, part)
            self._state.record(self._sweep, gaps[chunk], record)
            if self.control.is_interrupted:
                return
            if self._regression.is_softmax:
                for array in part.intercepts, part.slopes, part.effects:
                    array -= array.mean(axis=1, keepdims=True)  # which changes no chance
            for array, values in zip(draws, part, strict=True):
                array[chunk] = values
