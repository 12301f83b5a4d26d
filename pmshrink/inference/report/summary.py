"""What a fit's summary says."""

from copy import deepcopy
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pmshrink._base.arrays import ALL, Bools, Floats, Ints
from pmshrink._base.text import listed
from pmshrink.data.formula.syntax import spelt
from pmshrink.data.outliers import dominant_value_warning
from pmshrink.families.checks.base import Finding, Fitted, Terms
from pmshrink.inference.block_guess import guess_blocks
from pmshrink.inference.convergence import mixing_in
from pmshrink.inference.problem import Posterior
from pmshrink.inference.report.blocks import curve_notes, scale_label
from pmshrink.inference.report.idata import scale_name
from pmshrink.inference.report.signals import find_signals, signal_notes, why_no_signals
from pmshrink.inference.specification import Specification
from pmshrink.results import Estimates
from pmshrink.results.report.figures import with_decimals
from pmshrink.results.report.labels import Labels
from pmshrink.results.report.summary import make_summary
from pmshrink.results.report.tables import block_facts, estimate_table, outcome_facts

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

_MOST_NAMES = 10


class Description(NamedTuple):
    """The parts of a summary that need the training rows."""

    facts: dict[str, str]
    notes: list[str]


def describe(
    model: Specification,
    posterior: Posterior,
    fit: Estimates,
    method: str,
    diagnostics: dict[str, Any],
    effective: Floats,
    *,
    names_rows: bool = True,
) -> Description:
    """Gather the facts, warnings and notes of a fit's summary from its training rows."""
    facts = _facts(model, posterior, method, diagnostics)
    dominant = dominant_value_warning(model.dataset)
    if dominant and not names_rows:
        dominant = (
            "One value holds nearly all of a column's variance. Fitting named it in a warning."
        )
    findings = _findings(model, posterior, fit, diagnostics["effective_coefficients"])
    for finding in findings:
        facts |= finding.facts
    problems = [" ".join(diagnostics["trouble"]), *(each.warning for each in findings), dominant]
    warnings = [f"Warning: {problem}" for problem in problems if problem]
    signals = []
    if model.dataset.is_wide and not why_no_signals(model, posterior):
        signals = signal_notes(find_signals(model, fit.parameters, 0.95))
    return Description(
        facts, [*warnings, *signals, *curve_notes(model, effective), *_notes(model, posterior)]
    )


def fit_summary(
    fit: Estimates,
    posterior: Posterior,
    kappa: pd.Series,
    description: Description,
    alpha: float,
    max_rows: int | None,
    labels: Labels,
) -> "Summary":
    """Lay out a fit's summary. It needs no training rows, as the `description` has their part."""
    penalized = pd.Index(fit.design.column_names).isin(kappa.index)
    listed_columns = np.arange(len(penalized))
    if max_rows is not None:  # one column of a curve means nothing alone
        listed_columns = np.delete(listed_columns, fit.design.columns_of([*fit.design.curves]))
    shown = _shown_columns(fit, listed_columns, penalized, max_rows)
    tables = []
    columns = ["Intercept", *(fit.design.column_names[at] for at in shown)][fit.reported]
    for title, names, draws in fit.summary_draws(shown, labels):
        tables.append(_parameter_table(posterior, draws, names, alpha).rename_axis(title))
        if len(kappa):
            tables[-1]["kappa"] = with_decimals(kappa.reindex(columns), 2)

    scalars = {scale_label(name, fit.design): x for name, x in posterior.scales.items()}
    scalars |= fit.summary_scalars()
    scalars["log density"] = posterior.stats["lp"]
    draws = np.column_stack([values.ravel() for values in scalars.values()])
    tables.append(_parameter_table(posterior, draws, list(scalars), alpha))
    facts, notes = deepcopy(description)
    facts |= outcome_facts(fit.outcome, labels)
    if len(shown) < len(listed_columns):
        first = "" if penalized.all() or not penalized.any() else ", unpenalized first"
        notes.append(
            f"Showing the {len(shown):,} largest of {len(penalized):,} coefficients by effect per "
            f"SD{first}. params and summary(max_rows=None) have them all."
        )
    return make_summary("Bayesian shrinkage regression", facts, tables, notes)


def prior_fact(model: Specification) -> str:
    """Name a model's prior for a summary's header, or say that it applies to no term."""
    return (
        prior_label(model.prior.for_family(model.family))
        if model.penalized.any()
        else "no term is penalized"
    )


def prior_label(prior: Any) -> str:
    """Write a prior as a user would type it, without the options left at their defaults."""
    options = (
        f"{field.name}={value}" if value is None else f"{field.name}={value:g}"
        for field in fields(prior)
        if (value := getattr(prior, field.name)) != field.default
    )
    return f"{type(prior).__name__}({', '.join(options)})"


def _shown_columns(fit: Estimates, among: Ints, penalized: Bools, max_rows: int | None) -> Ints:
    """Choose a summary's columns: all, or the unpenalized ones and then the largest per SD."""
    most = len(among) if max_rows is None else max(1, max_rows // fit.family.predictors)
    if len(among) <= most:
        return among
    return among[np.lexsort((-fit.column_sizes[among], penalized[among]))[:most]]


def data_facts(model: Specification) -> dict[str, str]:
    """Give the lines of a summary's header that describe the training rows, by label."""
    outcome, weights = model.dataset.outcome, model.dataset.obs.weights
    facts = outcome_facts(outcome) | {"Rows": str(np.count_nonzero(weights))}
    facts |= model.family.outcome_type.facts(model.dataset.obs, model.dataset.weights.units)
    facts |= block_facts(model.dataset.design)
    if np.any(weights != 1):
        facts["Weights"] = outcome.weight_type
        facts["Effective rows"] = f"{round(weights.sum(), 1):.10g}"
    if outcome.has_trials:
        facts["Trials"] = f"{model.dataset.obs.mass.sum():.10g}"
    if outcome.has_offset:
        facts["Offset"] = "yes"
    facts["Penalized columns"] = f"{model.penalized.sum()} of {len(model.penalized)}"
    return facts


def _facts(
    model: Specification, posterior: Posterior, method: str, diagnostics: dict[str, Any]
) -> dict[str, str]:
    facts, (chains, draws) = data_facts(model), posterior.variances.shape[:2]
    if model.penalized.any():
        counted = "columns" if model.family.predictors > 1 else "coefficients"
        facts[f"Effective {counted}"] = f"{diagnostics['effective_coefficients']:.1f}"
    facts["Method"] = method
    by_chain = "" if posterior.approximate or chains == 1 else f" in {chains} chains"
    facts["Draws"] = f"{chains * draws}{by_chain}"
    facts |= posterior.facts
    if "divergences" in diagnostics:
        facts.setdefault("Divergences", str(diagnostics["divergences"]))
    if np.isfinite(diagnostics.get("max_rhat", np.nan)):
        facts["Largest R-hat"] = f"{diagnostics['max_rhat']:.3f}"
    if np.isfinite(diagnostics.get("min_ess_bulk", np.nan)):
        facts["Smallest bulk ESS"] = f"{diagnostics['min_ess_bulk']:.0f}"
    facts["Prior"] = prior_fact(model)
    return facts


def _parameter_table(
    posterior: Posterior, draws: Floats, names: list[str], alpha: float
) -> pd.DataFrame:
    table = estimate_table(draws, names, alpha)
    if not posterior.approximate:
        varies = np.ptp(draws, axis=0) > 0
        bulk, tail, rhat = mixing = np.full((3, len(names)), np.nan)
        if varies.any():
            by_chain = posterior.by_chain(draws[:, varies])
            mixing[:, varies] = mixing_in(posterior, by_chain)
        table["ESS bulk"] = with_decimals(bulk, 0)
        table["ESS tail"] = with_decimals(tail, 0)
        table["R-hat"] = with_decimals(rhat, 2)
    return table


def _notes(model: Specification, posterior: Posterior) -> list[str]:
    names, notes = model.dataset.design.column_names, [*posterior.notes, *model.dataset.notes]
    if constant := [names[column] for column in np.flatnonzero(~model.sampled)]:
        notes.append(
            f"A constant or redundant column's coefficient is fixed at 0: "
            f"{listed(constant, _MOST_NAMES)}."
        )
    notes += filter(None, [model.dataset.weights.note, model.dataset.outcome.note])
    if model.family.axis.is_relative:
        notes.append(
            "A column's coefficients average 0 over the classes. effects() compares each class "
            "with one of them."
        )
    if model.penalized.any():
        notes.append("kappa is 0 for a coefficient that the prior leaves alone, 1 if shrunk to 0.")
    if scales := [scale for scale in posterior.scales if scale_name(model, scale) != scale]:
        scales = list(
            dict.fromkeys(scale_label(x, model.dataset.design).partition(" ")[0] for x in scales)
        )
        verb = "is" if len(scales) == 1 else "are"
        notes.append(f"{' and '.join(scales)} {verb} on the standardized scale.")
    return notes


def _findings(
    model: Specification, posterior: Posterior, fit: Estimates, effective_coefficients: float
) -> list[Finding]:
    """Run the family's checks of its assumptions, at the posterior means."""
    obs, design, means = model.dataset.obs, model.dataset.design, fit.parameters.mean()
    rows = ALL if obs.weights.all() else np.flatnonzero(obs.weights)
    obs, X = obs.take(rows), model.imputed(posterior).X[rows]
    parameters = 1 + np.count_nonzero(~model.problem.penalized) + effective_coefficients
    parameters += sum(guess.parameters for guess in guess_blocks(model.problem))
    single = {term.name: term.variables[0] for term in design.terms if len(term.variables) == 1}
    variables = {term: spelt(name) for term, name in single.items()}
    factors = {term for term, name in single.items() if name in design.factors}
    terms = Terms(X, design.starts, [term.name for term in design.terms], variables, factors)
    eta, labels = means.eta(X, obs)[:, 0], model.family.axis.labels
    fitted = Fitted(obs, eta, means.named, terms, parameters, labels)
    return [check(fitted) for check in model.family.checks]
