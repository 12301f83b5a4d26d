"""The sections of results: the selection, the effects, the performance and the equation."""

import re
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from pmshrink._base.text import counted
from pmshrink.evaluation.events import Event
from pmshrink.evaluation.survival_designs import time_option
from pmshrink.families.survival import Survival
from pmshrink.plots.calibration import plot_calibration
from pmshrink.plots.coefficients import plot_coefficients
from pmshrink.plots.decision import plot_decision_curve
from pmshrink.plots.effect import plot_effect
from pmshrink.plots.performance import plot_performance
from pmshrink.plots.stability import plot_stability
from pmshrink.reporting.methods import in_words
from pmshrink.reporting.page import Part, figure, rendered, table, text
from pmshrink.reporting.study import Study
from pmshrink.results.effects.logged import ratio_label
from pmshrink.results.report.figures import Figure, significant, to_precision
from pmshrink.selection.sizes import nats

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

_MOST_CURVES, _MOST_EVENTS = 9, 6


def chosen_terms(study: Study) -> Part:
    """Say in a sentence what the chosen model holds."""
    small, names = study.small, study.names
    candidates = counted(len(study.dataset.design.terms) - len(small.forced), "candidate term")
    which = f": {in_words(names.terms(small.terms))}" if small.size else ""
    return text(
        f"The chosen model keeps {small.size or 'none'} of {candidates}{which}.",
        f"It always holds {in_words(names.terms(small.forced))}." if small.forced else None,
    )


def selection_parts(study: Study, summary: "Summary") -> list[Part]:
    selection, (header, path) = study.selection, summary.tables
    parts = [text(*_cost_of_size(study)), rendered(header, kind="facts")]
    if selection.validation is not None:
        draw = partial(plot_performance, selection, labels=study.labels)
        parts.append(figure(draw, "Held-out performance by size, against the full model."))
        if selection.costs is not None:
            parts.append(figure(partial(draw, against="cost"), "Held-out performance by cost."))
    caption = (
        "The search, a term at a time. kl is the divergence from the full model (the reference) on "
        "the training rows, and explained the share of it that is gone. Other scores are held out."
    )
    parts.append(rendered(path, caption))
    if selection.validation is not None and selection.ranking:
        draw = partial(plot_stability, selection, labels=study.labels)
        parts.append(figure(draw, "How often the repeated searches chose each term."))
    return parts


def _cost_of_size(study: Study) -> list[str]:
    size = study.small.size
    row, model = (
        study.selection.table.loc[size],
        f"With {counted(size, 'selected term')}, the model",
    )
    if study.selection.validation is None:
        return [f"{model} removes {row['explained']:.0%} of the divergence on the training rows."]
    found = [
        f"{model} differs from the full model by {nats(row['elpd_diff'])} in held-out elpd "
        f"(SE {nats(row['elpd_diff_se'])}), where a higher elpd is better."
    ]
    if size and pd.notna(row.get("gain_kept")):
        found.append(f"It keeps {row['gain_kept']:z.0%} of what the full model gains over size 0.")
    if "cost" in row:
        found.append(f"Its variables cost {row['cost']:.10g} to measure.")
    return found


def effect_parts(study: Study) -> list[Part]:
    small, family, labels = study.small, study.small.family, study.labels
    if not small.design.terms:
        return [text("The chosen model has no terms, so it has no effects.")]
    ratio, parts = ratio_label(small.outcome), []
    is_ratio, what = ratio is not None, re.sub("ratio|effect", r"\g<0>s", ratio or "effect")
    what = what.capitalize()
    for cause in family.axis.labels if family.axis.is_separate else [None]:
        found = small.effects(exponentiate=is_ratio, cause=cause, labels=labels)
        whose = "" if cause is None else f" for the cause {cause}"
        if family.axis.is_relative:
            whose = f" against {study.names.level(small.outcome.name, family.classes[0])}"
        caption = f"{what}{whose}, per unit or between the named values, with 95% intervals."
        parts.append(table(_rounded_effects(found, ratio), caption))
    if small.has_intervals:
        parts.append(
            text(
                "The intervals are projected from the full model. They are not those of a refit, "
                "and are not tests. An effect takes in those of correlated terms left out."
            )
        )
    draw = partial(plot_coefficients, small, exponentiate=is_ratio, labels=labels)
    parts.append(figure(draw, f"{what} of the chosen model, on a common scale."))
    if curved := _curved_variables(study)[:_MOST_CURVES]:
        draw = partial(plot_effect, small, curved, rug=False, labels=labels)  # a rug shows rows
        parts.append(figure(draw, "Effects that are not straight, at typical values of the rest."))
    return parts


def _rounded_effects(effects: pd.DataFrame, ratio: str | None) -> pd.DataFrame:
    """Round each row to suit its interval, as effects per unit can be of any size."""

    def figures(estimate: float, lower: float, upper: float) -> list[Figure]:
        if ratio and not upper < 10 * lower:  # such ends differ in their order of magnitude
            return [Figure(x, significant(x, 3)) for x in (estimate, lower, upper)]
        return to_precision([estimate, lower, upper], upper - lower)

    names = [": ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in effects.index]
    rows = [figures(*row) for row in effects[["estimate", "lower", "upper"]].to_numpy()]
    return pd.DataFrame(rows, names, [ratio or "effect", "2.5%", "97.5%"])


def _curved_variables(study: Study) -> list[str]:
    """Name the numbers that enter through a transform, a spline or a smooth."""
    design = study.small.design
    others = {*design.factors, *design.text_variables, *study.small.outcome.row_variables}
    found = [term.variables[0] for term in design.terms if term.recipe and len(term.variables) == 1]
    return [name for name in dict.fromkeys(found) if name not in others]


def performance_parts(study: Study, summary: "Summary") -> list[Part]:
    evaluation, family = study.evaluation, study.evaluation.family
    header, measures, *paired = summary.tables
    parts = [rendered(header, kind="facts")]
    parts.append(rendered(measures, "The chosen model's performance, with 95% intervals."))
    parts += [rendered(own, f"The difference from {study.baseline}.") for own in paired]
    if isinstance(family, Survival) and family.time is None:
        why = (
            "There is no calibration plot or decision curve, as people have several rows. Those "
            f"need new data with one row a person, and {time_option(family)}=."
        )
        return [*parts, text(why)]
    draw = partial(plot_calibration, evaluation, labels=study.labels)
    parts.append(figure(draw, "Calibration. A calibrated model follows the diagonal."))
    if family.mean_range != (0, 1):
        return [*parts, text("There is no decision curve, as this model predicts no risk.")]
    events = _decision_events(study)
    for event in events[:_MOST_EVENTS]:
        own = Event.of(family, event, "report")
        of = f" for {own.name(partial(study.names.level, study.small.outcome.name))}"
        caption = f"Decision curve{of * bool(own.members)}. The highest curve is the best policy."
        draw = partial(plot_decision_curve, evaluation, event=event, labels=study.labels)
        parts.append(figure(draw, caption))
    if len(events) > _MOST_EVENTS:
        parts.append(text(f"These are {_MOST_EVENTS} of {len(events)} curves. event= picks one."))
    return parts


def _decision_events(study: Study) -> list[Any]:
    """List the user's event, or else each class, or each grade above the lowest."""
    family = study.small.family
    if study.event is not None or len(family.classes) <= 2:
        return [study.event]
    return list(family.classes[1:] if family.is_ordered else family.classes)


def equation_parts(study: Study) -> list[Part]:
    try:
        equation = study.small.equation(labels=study.labels)
    except ValueError as error:  # with group slopes, no equation may come close to the submodel
        return [text("This model has no equation for new groups.", str(error))]
    return [Part("equation", equation.splitlines())]


def full_model_parts(study: Study, summary: "Summary") -> list[Part]:
    header, *estimates, scalars = summary.tables
    parts = [rendered(header, kind="facts")]
    if study.fit is not None and study.dataset.design.column_blocks:
        parts.append(table(study.fit.blocks, "What each block of columns does in the full model."))
    parts += [rendered(own, "The full model's coefficients.") for own in estimates]
    return [*parts, rendered(scalars, "The full model's other parameters.")]
