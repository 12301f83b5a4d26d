"""The model factory: data and a prior, checked and ready to fit."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.memory import require_memory
from pmshrink._base.options import (
    Seed,
    draw_seed,
    flag,
    generator,
    positive,
    whole_number,
    worker_count,
)
from pmshrink._base.threads import one_blas_thread
from pmshrink.data import Dataset, Scaling
from pmshrink.data.outliers import dominant_value_warning
from pmshrink.families import Family
from pmshrink.inference.convergence import SamplingWarning, sampling_trouble
from pmshrink.inference.interpolation import refuse_interpolation
from pmshrink.inference.methods import resolve, sampler
from pmshrink.inference.prior_columns import PriorColumns
from pmshrink.inference.problem import Posterior, Problem, Settings
from pmshrink.inference.units import Units
from pmshrink.priors import Prior, RegularizedHorseshoe

if TYPE_CHECKING:
    import pymc as pm

    from pmshrink.fit import Fit

_DERIVED = ("scaling", "units", "problem", "pymc_model")


class Model:
    """A regression with a shrinkage prior on its coefficients.

    Parameters
    ----------
    X : data frame or array
        The predictors, without an intercept column. An array's columns are named ``x0``,
        ``x1``, ... Text and categorical columns become factors.
    y : array or Series
        The outcome; with ``trials``, the number of successes.
    family : {"gaussian", "binomial", "poisson", "negative_binomial"}, optional
        By default binomial for an outcome with two values or with ``trials``, and otherwise
        Gaussian. It is required for an outcome that may be counts or grades.
    prior : Prior, optional
        By default ``RegularizedHorseshoe()``.
    unpenalized : str or sequence of str
        Terms that get a wide normal prior in place of shrinkage. Naming every term gives a
        baseline model.
    unpenalized_scale : float
        The prior SD of the intercept and of their coefficients, once their columns are
        standardized and uncorrelated.
    sigma_scale : float
        The scale of a Gaussian ``sigma``'s half-t prior, in SDs of the outcome.
    weights : array, optional
        How much each row counts.
    weight_type : {"frequency", "sampling"}, optional
        Whether the weights count copies of a row, or are survey, case-cohort or
        inverse-probability weights, whose scale means nothing. By default, whole numbers that
        average at most 3 are the first, and fractions that average about 1 the second. Any
        others need it.
    offset : array, optional
        Added to the linear predictor; for counts, the log of the exposure.
    trials : array, optional
        Each row's number of binomial trials.
    event : optional
        The label of a binary outcome that counts as 1, unless it is 0/1 or boolean.
    standardize : bool
        Put the shrinkage prior on columns, and a Gaussian outcome, of unit SD. If False, it is
        in the user's units. Results are in the user's units either way.
    missing : {"raise", "drop", "impute"}
        What to do about gaps in the data.
    unseen : {"raise", "average"}
        What to do about a factor level in new data that training never saw.

    Attributes
    ----------
    prior : Prior
        The prior on the penalized coefficients.
    unpenalized : tuple of str
        The names of the unpenalized terms.
    """

    as_written = False

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        family: str | None = None,
        prior: Prior | None = None,
        unpenalized: str | Iterable[Any] = (),
        unpenalized_scale: float = 5,
        sigma_scale: float = 1,
        weights: Any = None,
        weight_type: str | None = None,
        offset: Any = None,
        trials: Any = None,
        event: Any = None,
        standardize: bool = True,
        missing: str = "raise",
        unseen: str = "raise",
    ) -> None:
        dataset = Dataset.from_arrays(
            X,
            y,
            family=family,
            weights=weights,
            weight_type=weight_type,
            offset=offset,
            trials=trials,
            event=event,
            missing=missing,
            unseen=unseen,
        )
        self._set_up(dataset, prior, unpenalized, unpenalized_scale, sigma_scale, standardize)
        _warn_of_dominant_value(dataset)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        family: str | None = None,
        prior: Prior | None = None,
        unpenalized: str | Iterable[Any] = (),
        unpenalized_scale: float = 5,
        sigma_scale: float = 1,
        weights: Any = None,
        weight_type: str | None = None,
        offset: Any = None,
        trials: Any = None,
        event: Any = None,
        standardize: bool = True,
        missing: str = "raise",
        unseen: str = "raise",
    ) -> Self:
        """A model from a formula such as ``"y ~ ."`` or ``"y ~ age * sex + log(dose)"``.

        Parameters
        ----------
        formula : str
            In formulaic's notation. It may use the caller's own functions and constants.
        data : data frame
            The table that the formula reads.
        weights, offset, trials : array or str, optional
            As for :class:`Model`, like the other options. They may also name columns, which
            ``.`` then leaves out.

        Returns
        -------
        Model
        """
        caller = sys._getframe(1)
        dataset = Dataset.from_formula(
            formula,
            data,
            family=family,
            weights=weights,
            weight_type=weight_type,
            offset=offset,
            trials=trials,
            event=event,
            missing=missing,
            unseen=unseen,
            context=ChainMap(caller.f_locals, caller.f_globals),
        )
        model = cls.__new__(cls)
        model._set_up(dataset, prior, unpenalized, unpenalized_scale, sigma_scale, standardize)
        _warn_of_dominant_value(dataset)
        return model

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        *,
        prior: Prior | None = None,
        unpenalized: str | Iterable[Any] = (),
        unpenalized_scale: float = 5,
        sigma_scale: float = 1,
        standardize: bool = True,
        as_written: bool = False,
        prior_columns: PriorColumns | None = None,
    ) -> Self:
        """A model of rows that are already coded, such as another model's ``dataset``.

        `as_written` puts the priors on the design's own columns, as format 1 fits have them.
        `prior_columns` are those of a saved fit, which another machine might round differently.
        """
        model = cls.__new__(cls)
        model.as_written = as_written
        if prior_columns is not None:
            model.prior_columns = prior_columns
        model._set_up(dataset, prior, unpenalized, unpenalized_scale, sigma_scale, standardize)
        return model

    def fit(
        self,
        method: str = "auto",
        *,
        draws: int = 1000,
        chains: int = 4,
        seed: Seed = None,
        progress: bool = True,
        n_jobs: int | None = None,
        **options: Any,
    ) -> "Fit":
        """Draw from the posterior.

        Parameters
        ----------
        method : {"auto", "nuts", "gibbs", "advi", "fullrank_advi"}
            ``"auto"`` is Gibbs where there are more columns than rows and it supports the
            model, and otherwise NUTS.
        draws : int
            The draws to keep from each chain.
        chains : int
            The number of chains; for ADVI, of independent runs.
        seed : int or numpy.random.Generator, optional
            Repeats a result, whatever ``n_jobs`` is.
        progress : bool
            Show a progress bar.
        n_jobs : int, optional
            How many chains run at once; by default one for each core.
        **options
            The method's own, such as ``tune``, ``target_accept`` and ``max_treedepth`` for
            NUTS. One that it doesn't know is an error.

        Returns
        -------
        Fit

        Warns
        -----
        SamplingWarning
            Once, with what to do, on divergences, a high R-hat or a low effective sample size.
        """
        with whole_imports():
            from pmshrink.fit import Fit

        settings = Settings(
            draws=whole_number("draws", draws),
            chains=whole_number("chains", chains),
            seed=draw_seed(generator(seed)),
            progress=flag("progress", progress),
            n_jobs=worker_count(n_jobs),
        )
        method = resolve(method, self.problem)
        posterior = self.sample(method, settings, options)
        if trouble := sampling_trouble(posterior):
            warnings.warn(" ".join(trouble), SamplingWarning, stacklevel=2)
        return Fit(self, posterior, method=method, settings=settings, options=options)

    def sample(self, method: str, settings: Settings, options: Mapping[str, Any]) -> Posterior:
        """The draws behind `fit`, on the standardized scale and without warnings."""
        run = sampler(method, options)
        draws, columns = settings.draws * settings.chains, len(self.penalized)
        # Coefficients and their variances, then the coefficients twice on the way to user's units.
        require_memory(
            4 * draws * (columns + 1) + 2 * self.dataset.X.size,
            f"Keeping {draws:,} draws of {columns + 1:,} coefficients",
            "Lower draws or chains, or use fewer columns.",
        )
        return run(self.problem, settings)

    @cached_property
    def pymc_model(self) -> "pm.Model":
        """The same posterior as an ordinary PyMC model, with named dims.

        ``Intercept``, ``coefficients`` and the outcome ``y`` are in the user's units. Variables
        on the standardized scale have ``standardized`` in their names. It is for use with PyMC's
        own functions: changing it does not change what `fit` does.
        """
        with whole_imports():
            from pmshrink.inference.user_model import user_model

            return user_model(self)

    def reweighted(self, weights: Floats) -> Self:
        """The same model with other row weights, standardized anew. Weight 0 holds a row out."""
        model = copy(self)
        model.dataset = self.dataset.reweighted(weights)
        vars(model).pop("prior_columns", None)
        return model

    def to_user_units(self, posterior: Posterior) -> tuple[Floats, Floats | None]:
        """Draws of the intercept and every column's coefficient, and of the dispersion."""
        dispersion = posterior.dispersion
        if dispersion is not None and self.family.dispersion_in_outcome_units:
            dispersion = dispersion * self.units.outcome
        return self.units.user_coefficients(posterior.intercept, posterior.coefficients), dispersion

    @property
    def family(self) -> Family:
        return self.dataset.family

    @property
    def sampled(self) -> Bools:
        """Which of the design's columns have a coefficient. The others' is fixed at 0."""
        return np.diff(self.prior_columns.recipes.indptr) > 0

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.dataset.X, self.dataset.obs.mass)

    @cached_property
    def prior_columns(self) -> PriorColumns:
        given = self.dataset, self.scaling, self.penalized, self.standardize
        if self.as_written:
            return PriorColumns.as_written(*given)
        with one_blas_thread():
            return PriorColumns.of(*given, self.prior.is_proper)

    @cached_property
    def units(self) -> Units:
        obs = self.dataset.obs
        outcome = self.family.outcome_unit(obs) if self.standardize else 1.0
        shift = self.family.standardized(obs, outcome)[1]
        return Units(self.scaling.mean, self.prior_columns.recipes, outcome, shift)

    @cached_property
    def problem(self) -> Problem:
        units, rows = self.units, np.flatnonzero(self.dataset.obs.mass > 0)
        # The priors that follow the data's scale do so whether or not the outcome is scaled.
        spread = self.family.outcome_unit(self.dataset.obs) / units.outcome
        obs = self.family.standardized(self.dataset.obs, units.outcome)[0].take(rows)
        problem = Problem(
            X=units.scaled_matrix(self.dataset.X, rows),
            penalized=self.prior_columns.penalized,
            obs=obs,
            family=self.family,
            prior=self.prior,
            intercept_mean=self.family.null_intercept(obs),
            unpenalized_sd=self.unpenalized_scale * spread,
            sigma_scale=self.sigma_scale * spread,
            log_jacobian=-float(obs.weights.sum() * np.log(units.outcome)),
            contrasts=self.prior_columns.identified,
        )
        if problem.penalized.any():
            self.prior.check_proper(problem, self.prior_columns.names[problem.penalized].tolist())
        return problem

    def __repr__(self) -> str:
        rows, columns = self.dataset.X.shape
        return (
            f"<Model of {self.dataset.outcome.name!r}: {self.family.name}, "
            f"{type(self.prior).__name__}, {rows:,} rows, {columns:,} columns>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def _set_up(
        self,
        dataset: Dataset,
        prior: Prior | None,
        unpenalized: str | Iterable[Any],
        unpenalized_scale: float,
        sigma_scale: float,
        standardize: bool,
    ) -> None:
        if not isinstance(prior, Prior | None):
            raise TypeError(f"prior must be a prior such as pmshrink.Horseshoe(), not {prior!r}.")
        self.dataset = dataset
        self.prior = RegularizedHorseshoe() if prior is None else prior
        self.unpenalized_scale = positive("unpenalized_scale", unpenalized_scale)
        self.sigma_scale = positive("sigma_scale", sigma_scale)
        self.standardize = flag("standardize", standardize)
        design = dataset.design
        terms = design.find(unpenalized, "unpenalized")
        self.unpenalized = tuple(design.terms[term].name for term in terms)
        self.penalized: Bools = np.ones(len(design.column_names), bool)
        self.penalized[design.columns_of(terms)] = False

        self.prior.check_constant(self._names(self.penalized & ~self.sampled))
        if count := int(self.prior_columns.penalized.sum()):
            self.prior.check_count(count)
        rows, columns = dataset.X.shape
        require_memory(
            2 * dataset.X.size,
            f"A model of {rows:,} rows and {columns:,} columns",
            "Use fewer rows or columns.",
        )
        # Not for folds: by chance, their share of uneven weights can exceed their share of rows.
        refuse_interpolation(self.problem)

    def _names(self, columns: Bools) -> list[str]:
        return [self.dataset.design.column_names[j] for j in np.flatnonzero(columns)]


def _warn_of_dominant_value(dataset: Dataset) -> None:
    if message := dominant_value_warning(dataset):
        warnings.warn(message, stacklevel=3)
