"""A fitted model."""

import warnings
from copy import deepcopy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.options import Seed, flag, fraction, generator, whole_number
from pmshrink.data import Dataset
from pmshrink.data.imputation.conditional import ConditionalModel
from pmshrink.data.imputation.donors import TrainingDonors
from pmshrink.data.imputation.gap_model import GapModel
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.data.typical_rows import typical_in
from pmshrink.inference.convergence import mixing_of, sampling_trouble
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.inference.report.blocks import block_table
from pmshrink.inference.report.idata import fit_tree
from pmshrink.inference.report.shrinkage import effective_coefficients, mean_kappa
from pmshrink.inference.report.signals import find_signals, why_no_signals
from pmshrink.inference.report.summary import Description, describe, fit_summary, prior_label
from pmshrink.inference.specification import OWN_OUTCOME, Specification
from pmshrink.refit import ModelRefitter, reference_of
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.effects.variables import Variables
from pmshrink.results.estimates import Estimates, NotInModelError
from pmshrink.results.loo import APPROXIMATE_WARNING, leave_one_out
from pmshrink.results.report.labels import LabelMap
from pmshrink.selection import Reference

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary

_ROWS_IN_NOTEBOOK = 20


class Fit[M: Specification](Estimates):
    """The posterior of a :class:`pmshrink.Model`, in the user's units.

    It comes from :meth:`pmshrink.Model.fit`.

    Attributes
    ----------
    model : Model
        The model, with its training rows.
    method : str
        The method that drew from the posterior; never ``"auto"``.
    """

    def __init__(
        self,
        model: M,
        posterior: Posterior,
        *,
        method: str,
        settings: Settings,
        options: dict[str, Any],
        saved: ParameterDraws | None = None,
    ) -> None:
        # A file's draws are used as `saved`, since converting them again could round differently.
        parameters = model.to_user_units(posterior) if saved is None else saved
        super().__init__(model.dataset.design, model.dataset.outcome, parameters, model.scaling.sd)
        self.model = model
        self.posterior = posterior
        self.method = method
        self.settings = settings
        self.options = options
        self.prior = model.prior

    @property
    def kappa(self) -> pd.Series:
        """Each penalized coefficient's posterior mean shrinkage factor.

        It is 0 where the prior leaves the coefficient alone, as a flat prior does, and 1 where
        it is shrunk to 0, as a constant column's is. A column has one for all classes together.
        """
        return self._kappa.copy()

    @property
    def blocks(self) -> pd.DataFrame:
        """What each block of columns does. The curves of ``s()`` are a block too.

        The columns are its number of ``terms``; the posterior median of its ``tau``, on the
        standardized scale and for competing risks the event's; its ``effective_coefficients``;
        and its ``variance_share``. That is its part's covariance with the columns' whole linear
        predictor, over the variance of the whole, so the shares add up to 1.
        """
        if not (self.design.column_blocks or self.design.curves):
            raise NotInModelError("This model has no blocks. Give Model the option blocks=.")
        return self._blocks.copy()

    @property
    def diagnostics(self) -> dict[str, Any]:
        """How well the method worked, by name.

        Beside the method's own entries it holds ``effective_coefficients`` (the penalized
        columns' part of the hat matrix's trace) and ``trouble`` (a sentence for each problem).
        Markov chains add ``max_rhat``, ``min_ess_bulk`` and ``min_ess_tail``, and NUTS adds
        ``divergences``.
        """
        return deepcopy(self._diagnostics)

    @property
    def elbo(self) -> pd.DataFrame:
        """An ADVI fit's history, with columns ``run``, ``iteration``, ``elbo`` and ``elbo_se``."""
        if self.posterior.elbo is None:
            raise NoElboError(
                f"A fit by {self.method!r} has no ELBO. Fit with method='advi' or "
                "'fullrank_advi', or compare models by loo()."
            )
        return self.posterior.elbo.copy()

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws, the sampler's statistics and the outcome, for ArviZ. See `to_idata`."""
        return self.to_idata()

    def to_idata(
        self, *, log_likelihood: bool = False, posterior_predictive: bool = False, seed: Seed = None
    ) -> "xr.DataTree":
        """A new ArviZ ``DataTree``, with pointwise draws on request.

        Variables are in the user's units, unless their names end in ``_standardized``. With
        either option, a row of frequency weight appears once for each copy.

        Parameters
        ----------
        log_likelihood : bool
            Add each training row's log-likelihood under each draw.
        posterior_predictive : bool
            Add a replicated outcome for each training row under each draw.
        seed : int or numpy.random.Generator, optional
            Repeats the replicated outcomes.

        Returns
        -------
        xarray.DataTree
        """
        return fit_tree(
            self.model,
            self.posterior,
            self.parameters,
            log_likelihood=flag("log_likelihood", log_likelihood),
            posterior_predictive=flag("posterior_predictive", posterior_predictive),
            rng=generator(seed),
        )

    def loo(self, *, progress: bool = False) -> Any:
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling.

        Under frequency weights it leaves out one copy of a row, and equals the result for the
        expanded table. Under sampling or fractional weights it leaves out whole rows, and
        multiplies each row's score by its weight.

        Parameters
        ----------
        progress : bool
            Show a progress bar.

        Returns
        -------
        arviz_stats.utils.ELPDData
            With pointwise values, ready for ``arviz.compare``.

        Warns
        -----
        UserWarning
            Where a row's Pareto k or leverage is too high, or the posterior is approximate.
        """
        self.model.refuse_imputed("loo()", OWN_OUTCOME)
        if self.model.dataset.obs.people is not None:
            raise ValueError(
                "loo() would be too hopeful, as a later row reveals that its person survived. Use "
                "evaluate(fit), which holds out whole people."
            )
        result, warning = leave_one_out(
            self.model.dataset, self.parameters, flag("progress", progress)
        )
        if self.posterior.approximate:
            result.warning, warning = True, APPROXIMATE_WARNING
        if warning:
            warnings.warn(warning, stacklevel=2)
        return result

    def signals(self, level: float = 0.95, *, labels: LabelMap = None) -> pd.DataFrame:
        """Which effects are real: sets of correlated terms, each very probably holding one.

        Where terms correlate closely, the data may be sure that one of them has an effect, but
        not which. A term is *active* in a draw when its effect per SD exceeds ``s / sqrt(n)``, the
        least that these rows could resolve. It needs a horseshoe prior, and an exact sampler.

        Parameters
        ----------
        level : float
            The least probability that some member of a set is active.
        labels : mapping, optional
            Readable names, as in `effects`.

        Returns
        -------
        pandas.DataFrame
            A row for each member of each set: the set's number ``signal``, the ``term``, the set's
            ``probability``, the member's own as ``share``, and its mean ``effect`` per SD when it
            is active (NaN for several columns). Unpenalized terms are in no set. A smooth is
            one term, whose effect is NaN if it curves. For a
            multinomial model the effect is on the ``class`` where it is largest.
        """
        level, names = fraction("level", level), self.labels_from(labels)
        if reason := why_no_signals(self.model, self.posterior):
            raise ValueError(reason)
        found = find_signals(self.model, self.parameters, level)
        return found.assign(term=found["term"].map(names.term))

    def summary(
        self, alpha: float = 0.05, *, max_rows: int | None = 60, labels: LabelMap = None
    ) -> "Summary":
        """Each coefficient's mean, SD, interval, ESS, R-hat and kappa, with notes on the fit.

        Parameters
        ----------
        alpha : float
            The probability outside each interval.
        max_rows : int or None
            The most coefficients to show beside the intercept. Of more, the unpenalized ones
            and the largest per SD are shown. None shows all.
        labels : mapping, optional
            Readable names, as in `effects`.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call its ``as_text``, ``as_html``, ``as_latex`` or ``as_csv``.
        """
        limit = None if max_rows is None else whole_number("max_rows", max_rows)
        alpha, names = fraction("alpha", alpha), self.labels_from(labels)
        return fit_summary(
            self, self.posterior, self._kappa, self._description, alpha, limit, names
        )

    def imputed_tables(self) -> list[pd.DataFrame]:
        """The training rows under each imputation of ``missing="multiple"``, to check them.

        Returns
        -------
        list of pandas.DataFrame
        """
        gaps, donors = self.model.gaps, self.posterior.donors
        if gaps is None or donors is None:
            raise ValueError('imputed_tables is for a fit with gaps and missing="multiple".')
        return [gaps.filled(own).table for own in donors]

    def as_reference(self) -> Reference:
        """This fit as the reference model of a projection or a selection."""
        return reference_of(
            self.model,
            self.parameters,
            self.posterior,
            unpenalized=self.model.unpenalized,
            refitter=ModelRefitter(self.model, self.method, self.settings, self.options),
            approximate=self.posterior.approximate,
            trouble=sampling_trouble(self.posterior),
        )

    def _repr_html_(self) -> str:
        return self.summary(max_rows=_ROWS_IN_NOTEBOOK)._repr_html_()

    def __repr__(self) -> str:
        draws, count = len(self.parameters), self.params.size
        return (
            f"<Fit of {self.outcome.name!r}: {self.family.name}, {prior_label(self.prior)}, "
            f"{count:,} coefficients, {draws:,} draws by {self.method}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the model and the posterior are pickled: the rest is derived, and as large again.
        build = partial(
            type(self), method=self.method, settings=self.settings, options=self.options
        )
        return build, (self.model.trimmed(), self.posterior)

    @property
    def variables(self) -> Variables:
        return Variables(self.design, lambda names: typical_in(self.model.dataset, names))

    @property
    def training(self) -> Dataset | None:
        return self.model.dataset

    @cached_property
    def gap_model(self) -> GapModel:
        if not self.design.imputations:
            return TrainingDonors(self.model.dataset)
        slopes = self.parameters.slopes.mean(axis=0)
        rows, blank = self.model.stacked(self.posterior), self.model.blank_groups(self.posterior)
        return ConditionalModel.of(Inputs.of(self.design), *rows, slopes, blank)

    @cached_property
    def effective_by_column(self) -> Floats:
        # The effective coefficients of each of the prior's penalized columns.
        return effective_coefficients(self.model.problem, self.posterior, self.settings.n_jobs)

    @cached_property
    def _description(self) -> Description:
        given = self.method, self._diagnostics, self.effective_by_column
        return describe(self.model, self.posterior, self, *given)

    @cached_property
    def _blocks(self) -> pd.DataFrame:
        return block_table(self.model, self.posterior, self.effective_by_column)

    @cached_property
    def _kappa(self) -> pd.Series:
        return mean_kappa(self.model, self.posterior)

    @cached_property
    def _diagnostics(self) -> dict[str, Any]:
        posterior = self.posterior
        found = dict(posterior.diagnostics)
        if not posterior.approximate:
            _, bulk, tail, rhat = mixing_of(posterior)
            found["max_rhat"] = float(np.fmax.reduce(rhat))
            found["min_ess_bulk"] = float(np.fmin.reduce(bulk))
            found["min_ess_tail"] = float(np.fmin.reduce(tail))
        if "diverging" in posterior.stats:
            found["divergences"] = int(posterior.stats["diverging"].sum())
        found["effective_coefficients"] = float(self.effective_by_column.sum())
        found["trouble"] = sampling_trouble(posterior)
        return found


class NoElboError(ValueError, AttributeError):
    """The fit has no ELBO. As an AttributeError, it lets `hasattr` and tab completion work."""
