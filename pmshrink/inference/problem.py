"""What a sampler is given, and what it returns. Both are on the standardized scale."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from pmshrink._base.arrays import Bools, Floats, Ints, times_matrix
from pmshrink.data import Scaling
from pmshrink.data.lazy_columns import Matrix
from pmshrink.families import Family, Observations
from pmshrink.families.binomial import Binomial
from pmshrink.families.causes import Causes
from pmshrink.inference.dense_blocks import DenseBlock
from pmshrink.results.draws import ParameterDraws


@dataclass(frozen=True, eq=False)
class Problem:
    """A regression, ready to sample: no column is constant and no row has weight 0."""

    #: Rows x columns, centred by `obs.mass`, without an intercept column.
    X: Matrix
    #: The blocks of `X`, the largest first. Its other columns are unpenalized.
    shrunk: tuple[DenseBlock, ...]
    obs: Observations
    family: Family
    #: The intercept is Normal(intercept_mean, unpenalized_sd), for each linear predictor.
    intercept_mean: Any
    #: Unpenalized coefficients are Normal(0, unpenalized_sd).
    unpenalized_sd: float
    #: A `sigma`, and each SD of a sparse block, is half-t(3, sigma_scale).
    sigma_scale: float
    #: Added to a log-likelihood of `obs`, this gives that of the outcome in the user's units.
    log_jacobian: float = 0.0
    #: Columns x the combinations of their coefficients that are used, if not each by itself.
    contrasts: sparse.csr_array | Floats | None = None

    @cached_property
    def penalized(self) -> Bools:
        """Which columns of `X` are in a block."""
        marks = np.zeros(self.X.shape[1], bool)
        for block in self.shrunk:
            marks[block.columns] = True
        return marks

    @property
    def block_of(self) -> Ints:
        """Each penalized column's position in `shrunk`."""
        found = np.zeros(self.X.shape[1], np.intp)
        for at, block in enumerate(self.shrunk):
            found[block.columns] = at
        return found[self.penalized]

    @property
    def curve_of(self) -> Ints:
        """A number for each penalized column's curve, or -1 if it is in none."""
        found = np.full(self.X.shape[1], -1)
        for block in self.shrunk:
            found[block.columns] = -1 if block.curves is None else block.curves
        return found[self.penalized]

    @cached_property
    def variances(self) -> Floats:
        """Each column's variance over the rows."""
        return Scaling.of(self.X, self.obs.mass).sd ** 2

    @property
    def levels(self) -> int:
        """The number of columns in the sparse blocks."""
        return sum(block.size for block in self.obs.blocks)

    @property
    def noise_statistic(self) -> float:
        return self.family.noise_statistic(self.obs)

    def restricted(self, used: Bools) -> Self:
        """Keep only the `used` columns of `X`."""
        shrunk = tuple(block.among(used) for block in self.shrunk if used[block.columns].any())
        return replace(self, X=self.X[:, used], shrunk=shrunk)

    def by_predictor(self) -> list["Problem"]:
        """Make a problem for each linear predictor. For classes, it serves only a first guess."""
        if self.family.predictors == 1:
            return [self]
        if isinstance(causes := self.family, Causes):
            return [
                replace(
                    self, family=causes.alone, obs=causes.of_cause(self.obs, k), intercept_mean=x
                )
                for k, x in enumerate(self.intercept_mean)
            ]
        odds, problems = np.exp(self.intercept_mean), []
        for k, own in enumerate(odds):  # each class against the rest
            obs = replace(self.obs, y=1.0 * (self.obs.y == k))
            level = np.log(own / (odds.sum() - own))
            problems.append(replace(self, family=Binomial(), obs=obs, intercept_mean=level))
        return problems


@dataclass(frozen=True)
class Settings:
    """The options that every method takes."""

    draws: int
    chains: int
    seed: int
    progress: bool
    n_jobs: int
    #: A refit for validation: it needs only mean predictions, under looser limits.
    refit: bool = False


@dataclass(frozen=True, eq=False)
class Posterior:
    """A sampler's draws and diagnostics. Arrays outside `parameters` start with chains x draws."""

    #: The draws, with a slope for each column of the problem.
    parameters: ParameterDraws
    #: ... x penalized columns: the prior variances `v_j`, infinite under a flat prior. Those of a
    #: column's linear predictors are added up.
    variances: Floats
    #: The prior's sampled scalars by name, such as `tau`, `slab` (that is, `c`) and `R2`.
    scales: dict[str, Floats]
    #: ArviZ's `sample_stats`. Always holds `lp`, the log density for the outcome in user's units.
    stats: dict[str, np.ndarray]
    #: Whether the draws are from an approximation; R-hat then means nothing.
    approximate: bool = False
    #: The method's own findings: numbers, strings, arrays and data frames.
    diagnostics: dict[str, Any] = field(default_factory=dict)
    #: Lines for the summary's header, by label.
    facts: dict[str, str] = field(default_factory=dict)
    #: Sentences for the summary that are no cause for alarm.
    notes: tuple[str, ...] = ()
    #: What went wrong that R-hat and ESS don't show, a sentence each with what to do.
    trouble: tuple[str, ...] = ()
    #: What to do about a high R-hat or a low ESS under this method.
    mixing_advice: str = ""
    elbo: pd.DataFrame | None = None
    #: The problem's contrasts. Convergence is judged on these: what all levels of a factor share is
    #: never reported, and chains need not agree on it. A refit's are some held-out rows.
    contrasts: sparse.csr_array | Floats | None = None
    #: Imputations x gaps, as `Gaps` lists them. Each chain runs through the imputations in turn.
    donors: Ints | None = None

    def by_chain(self, draws: Floats) -> Floats:
        """Reshape an array of `ParameterDraws` to chains x draws (x ...)."""
        return draws.reshape(*self.variances.shape[:2], *draws.shape[1:])

    def reported(self) -> Floats:
        """Give all linear predictors' slopes or contrasts, as chains x draws x slopes."""
        slopes = self.parameters.slopes
        if self.contrasts is not None:
            slopes = times_matrix(slopes, self.contrasts)
        return self.by_chain(slopes.mT.reshape(len(slopes), -1))
