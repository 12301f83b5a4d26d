"""A dataset with its prior, and the way from them to a sampler and back."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink._base.memory import require_memory
from pmshrink._base.options import flag, positive
from pmshrink._base.threads import one_blas_thread
from pmshrink.data import Dataset, Scaling
from pmshrink.data.imputation.blank_groups import BlankGroups
from pmshrink.data.imputation.gaps import Gaps
from pmshrink.data.imputation.stacking import stacked
from pmshrink.families import Family
from pmshrink.families.parameters import rescaled
from pmshrink.inference.causes import sample_causes
from pmshrink.inference.dense_blocks import dense_blocks
from pmshrink.inference.interpolation import refuse_interpolation
from pmshrink.inference.methods import sampler
from pmshrink.inference.pooling import sample_imputations
from pmshrink.inference.prior_columns import PriorColumns
from pmshrink.inference.problem import Posterior, Problem, Settings
from pmshrink.inference.units import Units
from pmshrink.priors import Prior, RegularizedHorseshoe
from pmshrink.results.draws import ParameterDraws

_JUDGED_ROWS = 16
OWN_OUTCOME = (
    "a row's outcome helped to fill its gaps, so leave-one-out would be too hopeful. Use "
    "evaluate(fit), which imputes again in each fold."
)


class Specification:
    """The part of a `Model` that fitting and refitting need."""

    def __init__(
        self,
        dataset: Dataset,
        prior: Prior | None = None,
        unpenalized: str | Iterable[Any] = (),
        unpenalized_scale: float = 5,
        sigma_scale: float = 1,
        standardize: bool = True,
        prior_columns: PriorColumns | None = None,
    ) -> None:
        if not isinstance(prior, Prior | None):
            raise TypeError(f"prior must be a prior such as pmshrink.Horseshoe(), not {prior!r}.")
        self.dataset = dataset
        if prior_columns is not None:
            self.prior_columns = prior_columns
        self.prior = RegularizedHorseshoe() if prior is None else prior
        self.unpenalized_scale = positive("unpenalized_scale", unpenalized_scale)
        self.sigma_scale = positive("sigma_scale", sigma_scale)
        self.standardize = flag("standardize", standardize)
        design = dataset.design
        if design.column_blocks and self.prior.is_proper and not self.prior.takes_blocks:
            raise ValueError(
                f"{type(self.prior).__name__} can't give each block a scale of its own. Leave out "
                "blocks, or use one of pmshrink's priors."
            )
        # A line that is named alone keeps its curve shrunk.
        named = design.find_whole(unpenalized, "unpenalized")
        # The mean of a group slope is to the slopes what the intercept is to the groups' own.
        terms = list(dict.fromkeys(named + design.sloped_terms))
        self.unpenalized = tuple(design.terms[term].name for term in terms)
        self.penalized: Bools = np.ones(len(design.column_names), bool)
        self.penalized[design.columns_of(terms)] = False

        if self.gaps is not None and prior_columns is None:  # a saved fit was checked when made
            self.gaps.refuse_unsuitable()
        self.prior.check_constant(self._names(self.penalized & ~self.sampled))
        if count := int(self.prior_columns.penalized.sum()):
            self.prior.check_count(count)
        rows, columns = dataset.X.shape
        require_memory(
            2 * dataset.X.nbytes / 8,
            f"A model of {rows:,} rows and {columns:,} columns",
            "Use fewer rows or columns.",
        )
        # Not for folds: by chance, their share of uneven weights can exceed their share of rows.
        refuse_interpolation(self.problem)

    def sample(self, method: str, settings: Settings, options: Mapping[str, Any]) -> Posterior:
        """Run a sampler, and give its draws on the standardized scale, without warnings."""
        run = sampler(method, options)
        run = partial(sample_causes, run) if self.family.axis.is_separate else run
        draws = settings.draws * settings.chains
        columns = (len(self.penalized) + self.problem.levels) * self.family.predictors
        # Coefficients and their variances, then the coefficients twice on the way to user's units.
        require_memory(
            4 * draws * (columns + 1) + 2 * self.dataset.X.nbytes / 8,
            f"Keeping {draws:,} draws of {columns + 1:,} coefficients",
            "Lower draws or chains, or use fewer columns.",
        )
        problem = self.problem
        if settings.refit:  # it is judged by its predictions for some held-out rows
            rows = np.argsort(self.dataset.obs.mass, kind="stable")[:_JUDGED_ROWS]
            predicted = self.units.scaled_matrix(self.evenly_filled.X, rows)
            problem = replace(problem, contrasts=np.transpose(predicted))
        if self.gaps is None:
            return run(problem, settings)
        return sample_imputations(run, problem, self.units, self.gaps, settings)

    def reweighted(self, weights: Floats) -> Self:
        """Copy the model with other row weights, standardized anew. Weight 0 holds a row out."""
        model = copy(self)
        model.dataset = self.dataset.reweighted(weights)
        vars(model).pop("prior_columns", None)
        return model

    def restricted(self, terms: Sequence[int]) -> Self:
        """Copy the model with only these terms, and those with group slopes."""
        dataset, model = self.dataset.restricted(terms), copy(self)
        names = {term.name for term in dataset.design.terms}
        model.dataset, model.unpenalized = dataset, tuple(x for x in self.unpenalized if x in names)
        model.penalized = self.penalized[
            np.isin(self.dataset.design.column_names, dataset.design.column_names)
        ]
        model.prior = self.prior.for_block(int(model.penalized.sum()))
        vars(model).pop("prior_columns", None)
        return model

    def trimmed(self, keep: Collection[str] = ()) -> Self:
        """Copy the model with only its own columns of the table, and those in `keep`."""
        model = copy(self)
        # What was derived still holds, as none of the model's own columns goes.
        vars(model).update(vars(self), dataset=self.dataset.trimmed(keep))
        for name in "gaps", "evenly_filled":  # they hold the whole table
            vars(model).pop(name, None)
        return model

    def imputed(self, posterior: Posterior) -> Dataset:
        """Give the rows as the sampler saw them, under the first of any imputations."""
        if self.gaps is None or posterior.donors is None:
            return self.dataset
        return self.gaps.filled(posterior.donors[0])

    def stacked(self, posterior: Posterior) -> tuple[Dataset, Floats]:
        """Stack the rows of all imputations, and give the units of weight that each holds."""
        if self.gaps is None or posterior.donors is None:
            return self.dataset, self.dataset.weights.units
        return stacked(self.gaps, posterior.donors)

    def blank_groups(self, posterior: Posterior) -> BlankGroups | None:
        """Summarize what was imputed for the groups that lack a column altogether."""
        if self.gaps is None or posterior.donors is None:
            return None
        return BlankGroups.of(self.gaps, posterior.donors)

    def refuse_imputed(self, what: str, advice: str) -> None:
        if self.gaps is not None:
            raise ValueError(f'{what} is not available with missing="multiple": {advice}')

    def to_user_units(self, posterior: Posterior) -> ParameterDraws:
        """Convert a posterior's draws to the user's units, with a slope for each design column."""
        draws, units = posterior.parameters, self.units
        intercept, named = self.family.intercept_rule.while_centred(draws.intercept, draws.named)
        coefficients = units.user_coefficients(intercept, draws.slopes)
        named = rescaled(self.family.parameters, named, units.outcome)
        named |= units.block_draws(self.dataset.design.blocks, draws.named, to_user=True)
        return ParameterDraws.of(coefficients, named).reported(self.family)

    @property
    def family(self) -> Family:
        return self.dataset.family

    @property
    def sampled(self) -> Bools:
        """Which of the design's columns have a coefficient. The others' is fixed at 0."""
        return np.diff(self.prior_columns.recipes.indptr) > 0

    @cached_property
    def gaps(self) -> Gaps | None:
        return Gaps.of(self.dataset)

    @cached_property
    def evenly_filled(self) -> Dataset:
        """The rows that set the prior's scales. Means in the gaps would understate a spread."""
        return self.dataset if self.gaps is None else self.gaps.evenly_filled()

    @property
    def scaling(self) -> Scaling:
        return self.evenly_filled.scaling

    @cached_property
    def prior_columns(self) -> PriorColumns:
        given = self.evenly_filled, self.scaling, self.penalized, self.standardize
        with one_blas_thread():
            return PriorColumns.of(*given, self.prior.is_proper)

    @cached_property
    def units(self) -> Units:
        obs = self.dataset.obs
        outcome = self.family.outcome_unit(obs) if self.standardize else 1.0
        shift = self.family.null_intercept(obs) if self.family.has_identity_link else 0.0
        bases = tuple(block.basis(obs.mass) for block in self.evenly_filled.obs.blocks)
        return Units(self.scaling.mean, self.prior_columns.recipes, outcome, shift, bases)

    @cached_property
    def problem(self) -> Problem:
        units, rows = self.units, np.flatnonzero(self.dataset.obs.mass > 0)
        # The priors that follow the data's scale do so whether or not the outcome is scaled.
        spread = self.family.outcome_unit(self.dataset.obs) / units.outcome
        obs = units.scaled_rows(self.evenly_filled.obs.take(rows))
        if self.family.has_identity_link:
            y = (obs.y - obs.offset - units.shift) / units.outcome
            obs = replace(obs, y=y, offset=np.zeros(len(obs)))
        columns, design = self.prior_columns, self.dataset.design
        prior = self.prior.for_family(self.family)
        problem = Problem(
            X=units.scaled_matrix(self.evenly_filled.X, rows),
            shrunk=dense_blocks(columns.penalized, prior, design, columns.terms(design)),
            obs=obs,
            family=self.family,
            intercept_mean=self.family.null_intercept(obs),
            unpenalized_sd=self.unpenalized_scale * spread,
            sigma_scale=self.sigma_scale * spread,
            log_jacobian=-float(obs.weights.sum() * np.log(units.outcome)),
            contrasts=columns.identified,
        )
        for block in problem.shrunk:
            own = np.isin(np.arange(problem.X.shape[1]), block.columns)
            names = columns.names[own].tolist()
            for each in problem.by_predictor() if self.family.axis.is_separate else [problem]:
                block.prior.check_proper(each.X, own, each.obs, each.family, names)
        return problem

    def __getstate__(self) -> dict[str, Any]:
        derived = "gaps", "evenly_filled", "units", "problem", "pymc_model"
        return {name: value for name, value in vars(self).items() if name not in derived}

    def _names(self, columns: Bools) -> list[str]:
        return [self.dataset.design.column_names[j] for j in np.flatnonzero(columns)]
