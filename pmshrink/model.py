"""`Model`: the training data and a prior, checked and ready to fit."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from pmshrink._base.interrupts import whole_imports
from pmshrink._base.options import Seed, draw_seed, flag, generator, whole_number, worker_count
from pmshrink.data import Dataset
from pmshrink.data.options import data_options
from pmshrink.data.outliers import dominant_value_warning
from pmshrink.fit import Fit
from pmshrink.inference.convergence import SamplingWarning, sampling_trouble
from pmshrink.inference.methods import resolve
from pmshrink.inference.problem import Settings
from pmshrink.inference.report.model import model_summary
from pmshrink.inference.specification import Specification
from pmshrink.priors import Prior

if TYPE_CHECKING:
    import pymc as pm


class Model(Specification):
    """A regression with a shrinkage prior on its coefficients.

    Parameters
    ----------
    X : data frame or array
        The predictors, without an intercept column. An array's columns are named ``x0``,
        ``x1``, ... Text and categorical columns become factors.
    y : array or Series
        The outcome; with ``trials``, the number of successes; with ``status``, the time.
    status : array, optional
        For a time to an event: 1 or True where the event happened then, and 0 or False where the
        row was censored.
    family : str, optional
        One of the :ref:`families <families>`. By default survival with ``status``, binomial for an
        outcome with two values or with ``trials``, ordinal for an ordered categorical, and
        otherwise Gaussian. It is required for an outcome that may be counts, grades or classes.
    prior : Prior, optional
        By default ``RegularizedHorseshoe()``.
    unpenalized : str or sequence of str
        Terms that get a wide normal prior in place of shrinkage. Naming every term gives a
        baseline model.
    unpenalized_scale : float
        The prior SD of the intercept and of their coefficients, once their columns are
        standardized and uncorrelated.
    sigma_scale : float
        The scale of the half-t prior on ``sigma`` and on each group SD: in SDs of a continuous
        outcome, and otherwise on the link scale.
    group_effects : str or sequence of str, optional
        Columns of `X` whose levels each get an intercept of their own, as ``(1 | centre)`` gives
        in a formula. ``"school/class"`` nests the second in the first, and
        ``"1 + dose | centre"`` adds a slope of `dose`, whose mean is unpenalized.
    weights : array, optional
        How much each row counts.
    weight_type : {"frequency", "sampling", "likelihood"}, optional
        Whether the weights count copies of a row, or are survey, case-cohort or
        inverse-probability weights, whose scale means nothing. The third is fitted as the first,
        but validation holds out whole rows. It is needed unless all weights are 0 or 1.
    offset : array, optional
        Added to the linear predictor; for counts, the log of the exposure.
    trials : array, optional
        Each row's number of binomial trials.
    event : optional
        The label of a binary outcome or a status that counts as 1, unless it is 0/1 or boolean.
    censored : label or sequence of labels, optional
        The statuses that mean censored. It is needed where a status has over two values. Each of
        the others is then a cause that competes with the event.
    entry : str, optional
        The column of `X` with the time after which each row is at risk, such as the age at entry.
    strata : str or sequence of str, optional
        Columns of `X` whose levels each get a baseline hazard of their own.
    id : str or array, optional
        Each row's person, where covariates change and a person has a row for each stretch of time.
    blocks : mapping, optional
        Sets of columns that each get a global scale of their own, such as
        ``{"clinical": ["age", "sex"], "genes": "mrna_*"}``. In a name, ``*`` stands for any text
        and ``?`` for one character. The remaining columns form the block ``"other"``.
    standardize : bool
        Put the shrinkage prior on columns, and a continuous outcome, of unit SD. If False, it is
        in the user's units. Results are in the user's units either way.
    missing : {"raise", "drop", "impute", "multiple"}
        What to do about gaps in the data. ``"impute"`` fills a predictor's with its mean.
        ``"multiple"`` imputes them several times, so that intervals allow for them.
    imputations : int, optional
        How many times; by default 20. They share the draws of `fit`.
    unseen : {"raise", "average"}
        What to do about a factor level in new data that training never saw.

    Attributes
    ----------
    prior : Prior
        The prior on the penalized coefficients.
    unpenalized : tuple of str
        The names of the unpenalized terms.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        status: Any = None,
        family: str | None = None,
        prior: Prior | None = None,
        unpenalized: str | Iterable[Any] = (),
        unpenalized_scale: float = 5,
        sigma_scale: float = 1,
        group_effects: str | Sequence[str] | None = None,
        weights: Any = None,
        weight_type: str | None = None,
        offset: Any = None,
        trials: Any = None,
        event: Any = None,
        censored: Any = None,
        entry: str | None = None,
        strata: str | Sequence[str] | None = None,
        id: Any = None,
        blocks: Mapping[str, Any] | None = None,
        standardize: bool = True,
        missing: str = "raise",
        imputations: int | None = None,
        unseen: str = "raise",
    ) -> None:
        options = data_options(locals())
        dataset = Dataset.from_arrays(X, y, status=status, group_effects=group_effects, **options)
        super().__init__(dataset, prior, unpenalized, unpenalized_scale, sigma_scale, standardize)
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
        censored: Any = None,
        id: Any = None,
        blocks: Mapping[str, Any] | None = None,
        standardize: bool = True,
        missing: str = "raise",
        imputations: int | None = None,
        unseen: str = "raise",
    ) -> Self:
        """Make a model from a formula such as ``"y ~ ."`` or ``"y ~ age * sex + log(dose)"``.

        Parameters
        ----------
        formula : str
            In formulaic's notation. It may use the caller's own functions and constants. A time
            to an event is written ``Surv(time, status)`` or ``Surv(entry, time, status)``, its
            strata ``strata(sex)``, a group's own intercept ``(1 | centre)``, and that with its own
            slope ``(1 + dose | centre)``. ``s(age)`` lets `age` curve, and ``s(.)`` lets
            every numeric column with ten or more values.
        data : data frame
            The table that the formula reads.
        weights, offset, trials, id : array or str, optional
            As for :class:`Model`, like the other options. They may also name columns, which
            ``.`` then leaves out.

        Returns
        -------
        Model
        """
        caller = sys._getframe(1)
        context = ChainMap(caller.f_locals, caller.f_globals)
        dataset = Dataset.from_formula(formula, data, context=context, **data_options(locals()))
        model = cls.from_dataset(
            dataset,
            prior=prior,
            unpenalized=unpenalized,
            unpenalized_scale=unpenalized_scale,
            sigma_scale=sigma_scale,
            standardize=standardize,
        )
        _warn_of_dominant_value(dataset)
        return model

    @classmethod
    def from_dataset(cls, dataset: Dataset, **options: Any) -> Self:
        """Make a model of rows that are already coded, such as another model's ``dataset``.

        The options are those of :class:`Model` that describe the priors. A saved fit also passes
        its ``prior_columns``, which another machine might round differently.
        """
        model = cls.__new__(cls)
        Specification.__init__(model, dataset, **options)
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
    ) -> Fit[Self]:
        """Draw from the posterior.

        Parameters
        ----------
        method : {"auto", "nuts", "gibbs", "advi", "fullrank_advi"}
            ``"auto"`` is Gibbs where that supports the model, and otherwise NUTS. An option that
            only one of them takes chooses it.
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
            The method's own, such as ``target_accept`` for NUTS, ``thin`` for Gibbs, and ``tune``
            for both. One that it doesn't know is an error.

        Returns
        -------
        Fit

        Warns
        -----
        SamplingWarning
            Once, with what to do, on divergences, a high R-hat or a low effective sample size.
        """
        settings = Settings(
            draws=whole_number("draws", draws),
            chains=whole_number("chains", chains),
            seed=draw_seed(generator(seed)),
            progress=flag("progress", progress),
            n_jobs=worker_count(n_jobs),
        )
        method = resolve(method, self.problem, options)
        posterior = self.sample(method, settings, options)
        if trouble := sampling_trouble(posterior, n_jobs=settings.n_jobs):
            warnings.warn(" ".join(trouble), SamplingWarning, stacklevel=2)
        return Fit(self, posterior, method=method, settings=settings, options=options)

    @cached_property
    def pymc_model(self) -> "pm.Model":
        """The same posterior as an ordinary PyMC model, with named dims.

        ``Intercept``, ``coefficients`` and the outcome ``y`` are in the user's units. Variables
        on the standardized scale have ``standardized`` in their names. It is for use with PyMC's
        own functions: changing it does not change what `fit` does.
        """
        self.refuse_imputed(
            "pymc_model",
            "each imputation has its own. Make a Model of one of fit.imputed_tables().",
        )
        if self.family.axis.is_separate:
            raise ValueError(
                "Causes share no parameter, so each has a PyMC model of its own. Make a Model with "
                "one cause as the event, and all the others in censored=."
            )
        with whole_imports():
            from pmshrink.inference.user_model import user_model

            return user_model(self)

    def _repr_html_(self) -> str:
        return model_summary(self)._repr_html_()

    def __repr__(self) -> str:
        rows, columns = self.dataset.X.shape
        return (
            f"<Model of {self.dataset.outcome.name!r}: {self.family.name}, "
            f"{type(self.prior).__name__}, {rows:,} rows, {columns:,} columns>"
        )


def _warn_of_dominant_value(dataset: Dataset) -> None:
    if message := dominant_value_warning(dataset):
        warnings.warn(message, stacklevel=3)
