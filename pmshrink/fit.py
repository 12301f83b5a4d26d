"""A fitted model."""

import warnings
from collections.abc import Collection
from copy import copy, deepcopy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.options import Seed, flag, fraction, generator, whole_number
from pmshrink.data.donors import Donors
from pmshrink.inference.convergence import mixing_of, sampling_trouble
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.inference.report.idata import fit_tree
from pmshrink.inference.report.shrinkage import effective_coefficients, kappa_blocks
from pmshrink.inference.report.summary import Description, describe, fit_summary, prior_label
from pmshrink.results.estimates import Estimates
from pmshrink.results.loo import APPROXIMATE_WARNING, leave_one_out

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary

    from pmshrink.model import Model
    from pmshrink.selection import Reference


class Fit(Estimates):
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
        model: "Model",
        posterior: Posterior,
        *,
        method: str,
        settings: Settings,
        options: dict[str, Any],
        saved: Floats | None = None,
    ) -> None:
        """`saved` are the coefficients from a file, which later rounding must not change."""
        coefficients, dispersion = model.to_user_units(posterior)
        coefficients = coefficients if saved is None else saved
        super().__init__(
            model.dataset.design,
            model.dataset.outcome,
            coefficients.reshape(-1, coefficients.shape[-1]),
            None if dispersion is None else dispersion.ravel(),
            model.scaling.sd,
        )
        self.model = model
        self.posterior = posterior
        self.method = method
        self.settings = settings
        self.options = options
        self._prior, self._penalized = model.prior, model.penalized

    @property
    def kappa(self) -> pd.Series:
        """Each penalized coefficient's posterior mean shrinkage factor.

        It is 0 where the prior leaves the coefficient alone, as a flat prior does, and 1 where
        it is shrunk to 0, as a constant column's is.
        """
        names = [self.design.column_names[j] for j in np.flatnonzero(self._penalized)]
        return pd.Series(self._kappa, index=names, name="kappa", copy=True)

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
            self,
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
        result, warning = leave_one_out(
            self.model.dataset,
            self._training_eta,
            self._dispersion,
            len(self._coefficients),
            flag("progress", progress),
        )
        if self.posterior.approximate:
            result.warning, warning = True, APPROXIMATE_WARNING
        if warning:
            warnings.warn(warning, stacklevel=2)
        return result

    def summary(self, alpha: float = 0.05, *, max_rows: int | None = 60) -> "Summary":
        """Each coefficient's mean, SD, interval, ESS, R-hat and kappa, with notes on the fit.

        Parameters
        ----------
        alpha : float
            The probability outside each interval.
        max_rows : int or None
            The most coefficients to show beside the intercept. Of more, the unpenalized ones
            and the largest per SD are shown. None shows all.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call its ``as_text``, ``as_html``, ``as_latex`` or ``as_csv``.
        """
        limit = None if max_rows is None else whole_number("max_rows", max_rows)
        return fit_summary(self, fraction("alpha", alpha), limit)

    def as_reference(self) -> "Reference":
        """This fit as the reference model of a projection or a selection."""
        from pmshrink.refit import reference_of

        return reference_of(self)

    def __repr__(self) -> str:
        draws, columns = self._coefficients.shape
        return (
            f"<Fit of {self.outcome.name!r}: {self.family.name}, {prior_label(self._prior)}, "
            f"{columns:,} coefficients, {draws:,} draws by {self.method}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Everything else is derived from these, and as large again.
        build = partial(
            type(self), method=self.method, settings=self.settings, options=self.options
        )
        return build, (self._trimmed().model, self.posterior)

    def _trimmed(self, keep: Collection[str] = ()) -> Self:
        """The same fit, with only those of the table's columns that may leave this process."""
        fit = copy(self)
        fit.model = copy(self.model)
        # What the model has derived still holds, as none of its own columns goes.
        vars(fit.model).update(vars(self.model), dataset=self.model.dataset.trimmed(keep))
        return fit

    def _donors(self) -> Donors:
        return Donors.from_rows(self.model.dataset)

    @cached_property
    def _description(self) -> Description:
        return describe(self)

    @cached_property
    def _kappa(self) -> Floats:
        columns, owners = self.model.prior_columns.shrunk
        means = np.ones(len(self.model.penalized))
        for part, draws in kappa_blocks(self.model.problem, self.posterior, owners):
            means[columns[part]] = draws.mean(axis=(0, 1))
        return means[self.model.penalized]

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
        found["effective_coefficients"] = effective_coefficients(self.model.problem, posterior)
        found["trouble"] = sampling_trouble(posterior)
        return found

    def _training_eta(self, rows: Ints) -> Floats:
        dataset = self.model.dataset
        return self._eta(dataset.X[rows], dataset.obs.offset[rows])


class NoElboError(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr` and tab completion work on any fit."""
