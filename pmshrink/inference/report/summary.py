"""What a fit's summary says."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.outliers import dominant_value_warning
from pmshrink.inference.convergence import ess_and_rhat
from pmshrink.inference.report.idata import is_standardized
from pmshrink.results.report.figures import with_decimals
from pmshrink.results.report.summary import make_summary
from pmshrink.results.report.tables import estimate_table, outcome_facts

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

    from pmshrink.fit import Fit

_MOST_NAMES = 10


class Description(NamedTuple):
    """The parts of a summary that need the training rows."""

    facts: dict[str, str]
    notes: list[str]


def describe(fit: "Fit", *, names_rows: bool = True) -> Description:
    return Description(_facts(fit), _notes(fit, names_rows))


def fit_summary(fit: "Fit", alpha: float, max_rows: int | None) -> "Summary":
    shown, penalized = _shown_columns(fit, max_rows), fit._penalized
    tables = [_coefficient_table(fit, shown, alpha), _scalar_table(fit, alpha)]
    facts, notes = deepcopy(fit._description)
    if len(shown) < len(penalized):
        first = "" if penalized.all() or not penalized.any() else ", unpenalized first"
        notes.append(
            f"Showing the {len(shown):,} largest of {len(penalized):,} coefficients by effect per "
            f"SD{first}. params and summary(max_rows=None) have them all."
        )
    return make_summary("Bayesian shrinkage regression", facts, tables, notes)


def prior_label(prior: Any) -> str:
    """The prior as a user would type it, without the options left at their defaults."""
    options = (
        f"{field.name}={getattr(prior, field.name):g}"
        for field in fields(prior)
        if field.default is MISSING or getattr(prior, field.name) != field.default
    )
    return f"{type(prior).__name__}({', '.join(options)})"


def _shown_columns(fit: "Fit", max_rows: int | None) -> Ints:
    """Every column in order, or the unpenalized ones and then the largest per SD."""
    if max_rows is None or len(fit.design.column_names) <= max_rows:
        return np.arange(len(fit.design.column_names))
    size = np.abs(fit.params.to_numpy()[1:]) * fit.column_sd.to_numpy()
    return np.lexsort((-size, fit._penalized))[:max_rows]


def _facts(fit: "Fit") -> dict[str, str]:
    model, diagnostics = fit.model, fit.diagnostics
    weights = model.dataset.obs.weights
    chains, draws = fit.posterior.intercept.shape
    facts = outcome_facts(fit.outcome) | {"Rows": str(np.count_nonzero(weights))}
    if np.any(weights != 1):
        facts["Weights"] = fit.outcome.weight_type
        facts["Effective rows"] = f"{round(weights.sum(), 1):.10g}"
    if fit.outcome.has_trials:
        facts["Trials"] = f"{model.dataset.obs.mass.sum():.10g}"
    if fit.outcome.has_offset:
        facts["Offset"] = "yes"
    facts["Penalized columns"] = f"{model.penalized.sum()} of {len(model.penalized)}"
    if model.penalized.any():
        facts["Effective coefficients"] = f"{diagnostics['effective_coefficients']:.1f}"
    facts["Method"] = fit.method
    by_chain = "" if fit.posterior.approximate or chains == 1 else f" in {chains} chains"
    facts["Draws"] = f"{chains * draws}{by_chain}"
    facts |= fit.posterior.facts
    if "divergences" in diagnostics:
        facts.setdefault("Divergences", str(diagnostics["divergences"]))
    if np.isfinite(diagnostics.get("max_rhat", np.nan)):
        facts["Largest R-hat"] = f"{diagnostics['max_rhat']:.3f}"
    if np.isfinite(diagnostics.get("min_ess_bulk", np.nan)):
        facts["Smallest bulk ESS"] = f"{diagnostics['min_ess_bulk']:.0f}"
    facts["Prior"] = prior_label(model.prior) if model.penalized.any() else "no term is penalized"
    return facts


def _coefficient_table(fit: "Fit", shown: Ints, alpha: float) -> pd.DataFrame:
    names = ["Intercept", *(fit.design.column_names[column] for column in shown)]
    table = _parameter_table(fit, fit._coefficients[:, [0, *(shown + 1)]], names, alpha)
    if fit._penalized.any():
        table["kappa"] = with_decimals(fit.kappa.reindex(names), 2)
    return table


def _scalar_table(fit: "Fit", alpha: float) -> pd.DataFrame:
    scalars = {name: draws.ravel() for name, draws in fit.posterior.scales.items()}
    if fit._dispersion is not None:
        scalars[str(fit.family.dispersion_name)] = fit._dispersion
    scalars["log density"] = fit.posterior.stats["lp"].ravel()
    return _parameter_table(fit, np.column_stack(list(scalars.values())), list(scalars), alpha)


def _parameter_table(fit: "Fit", draws: Floats, names: list[str], alpha: float) -> pd.DataFrame:
    table = estimate_table(draws, names, alpha)
    if not fit.posterior.approximate:
        varies = np.ptp(draws, axis=0) > 0
        bulk, tail, rhat = mixing = np.full((3, len(names)), np.nan)
        if varies.any():
            by_chain = draws[:, varies].reshape(*fit.posterior.intercept.shape, -1)
            mixing[:, varies] = ess_and_rhat(by_chain)
        table["ESS bulk"] = with_decimals(bulk, 0)
        table["ESS tail"] = with_decimals(tail, 0)
        table["R-hat"] = with_decimals(rhat, 2)
    return table


def _notes(fit: "Fit", names_rows: bool) -> list[str]:
    model, names = fit.model, fit.design.column_names
    dominant = dominant_value_warning(model.dataset)
    if dominant and not names_rows:
        dominant = (
            "One value holds nearly all of a column's variance. Fitting named it in a warning."
        )
    problems = [" ".join(fit.diagnostics["trouble"]), _misfit(fit), dominant]
    notes = [f"Warning: {problem}" for problem in problems if problem]
    notes += [*fit.posterior.notes, *model.dataset.notes]
    if constant := [names[column] for column in np.flatnonzero(~model.sampled)]:
        notes.append(
            f"A constant or redundant column's coefficient is fixed at 0: {_listed(constant)}."
        )
    if note := model.dataset.weights.note:
        notes.append(note)
    if model.penalized.any():
        notes.append("kappa is 0 for a coefficient that the prior leaves alone, 1 if shrunk to 0.")
    if scales := [scale for scale in fit.posterior.scales if is_standardized(fit, scale)]:
        verb = "is" if len(scales) == 1 else "are"
        notes.append(f"{' and '.join(scales)} {verb} on the standardized scale.")
    return notes


def _misfit(fit: "Fit") -> str | None:
    model, means = fit.model, fit.params.to_numpy()
    obs = model.dataset.obs
    eta = means[0] + model.dataset.X @ means[1:] + obs.offset
    unpenalized = 1 + np.count_nonzero(~model.problem.penalized)
    rows = np.flatnonzero(obs.weights > 0)
    parameters = unpenalized + fit.diagnostics["effective_coefficients"]
    return fit.family.misfit_note(obs.take(rows), eta[rows], parameters)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
