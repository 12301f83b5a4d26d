"""A problem as the Gibbs kernel takes it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink._gibbs import Augmentation, OneClass
from pmshrink.inference.block_guess import BlockGuess, guess_blocks
from pmshrink.inference.gibbs.augmentations import AUGMENTATIONS, Likelihood, with_all_rows
from pmshrink.inference.gibbs.columns import column_order
from pmshrink.inference.problem import Problem

# Relative to the outcome's spread. Further down, the residuals are rounding error.
_SMALLEST_SIGMA = 1e-9


@dataclass(frozen=True, eq=False)
class Regression:
    """A regression whose columns are the intercept, the unpenalized and the penalized ones."""

    kernel: type[Augmentation]
    likelihood: Likelihood
    #: The problem's position of each column after the intercept.
    position: Ints
    #: How many columns come before the penalized ones, and their coefficients' prior SD.
    free: int
    free_sd: float
    #: The variance of each penalized column.
    column_size: Floats
    #: Each one's block, and the first penalized column of its curve, or -1 if it is in none.
    block_of: Ints
    leaders: Ints
    #: The number of single observations, and the SD of one on the link scale before fitting.
    mass: float
    noise_sd: float
    noise_statistic: float
    #: The scale of the prior on `sigma`, and the floor under it.
    sigma_scale: float
    smallest_sigma: float
    group_guess: BlockGuess | None = None

    @property
    def is_softmax(self) -> bool:
        return self.kernel is OneClass

    @property
    def by_predictor(self) -> list["Regression"]:
        """The regression of each linear predictor, given the others."""
        return [self] if self.likelihood.y.ndim == 1 else self._classes

    @cached_property
    def _classes(self) -> list["Regression"]:
        likelihood = self.likelihood
        return [
            replace(self, likelihood=likelihood.of_predictor(k)) for k in range(len(likelihood.y))
        ]


def regression_of(problem: Problem, has_rows: bool = True) -> Regression:
    """Prepare a problem for the kernel. Unless it `has_rows`, it still needs its fixed ones."""
    family, obs = problem.family, problem.obs
    assert family.augmentation is not None
    kernel, prepare = AUGMENTATIONS[family.augmentation]
    likelihood = with_all_rows(prepare(problem), problem) if has_rows else prepare(problem)
    return Regression(
        kernel,
        likelihood,
        position=column_order(problem),
        free=1 + int(np.sum(~problem.penalized)),
        free_sd=problem.unpenalized_sd,
        column_size=problem.variances[problem.penalized],
        block_of=problem.block_of,
        leaders=_leaders(problem.curve_of),
        mass=float(obs.mass.sum()),
        noise_sd=float(
            np.sqrt(family.noise_variance(problem.noise_statistic, likelihood.parameters))
        ),
        noise_statistic=problem.noise_statistic,
        sigma_scale=problem.sigma_scale,
        smallest_sigma=_SMALLEST_SIGMA * float(likelihood.parameters.get("sigma", 0)),
        group_guess=next(iter(guess_blocks(problem)), None),
    )


def _leaders(curves: Ints) -> Ints:
    _, firsts, inverse = np.unique(curves, return_index=True, return_inverse=True)
    return np.where(curves < 0, -1, firsts[inverse])
