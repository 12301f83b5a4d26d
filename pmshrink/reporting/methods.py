"""A methods section for a paper, from the settings that were really used."""

from collections.abc import Iterator, Sequence

from pmshrink._base.text import counted
from pmshrink._base.version import VERSION
from pmshrink.evaluation.held_together import are_people
from pmshrink.fit import Fit
from pmshrink.inference.report.summary import prior_fact
from pmshrink.reporting.page import Part, text
from pmshrink.reporting.study import Study

_MOST_NAMED = 12
_SAMPLERS = {
    "gibbs": "Gibbs sampling",
    "nuts": "the No-U-Turn sampler",
    "advi": "mean-field variational inference, an approximation",
    "fullrank_advi": "full-rank variational inference, an approximation",
}


def methods(study: Study) -> list[Part]:
    return [
        text(*_model(study), *_rows(study)),
        text(*_selection(study)),
        text(*_evaluation(study), f"The analysis used pmshrink {VERSION}."),
    ]


def in_words(names: Sequence[str]) -> str:
    """Join names as a sentence does, and count those beyond the first dozen."""
    rest = len(names) - _MOST_NAMED
    *first, last = [*names[:_MOST_NAMED], f"{rest:,} more"] if rest > 0 else names
    return f"{', '.join(first)} and {last}" if first else last


def _model(study: Study) -> Iterator[str]:
    data, names = study.dataset, study.names
    design, family = data.design, data.family
    model = (
        f"regression of {names.variable(data.outcome.name)} on "
        f"{counted(len(design.terms), 'candidate term')} ({family.name.replace('_', ' ')} family, "
        f"{family.link_name.replace('_', ' ')} link)"
    )
    if study.fit is None:
        yield f"The full model was a Bayesian {model}, whose draws came from outside pmshrink."
    else:
        yield f"The full model was a Bayesian {model}."
        yield from _prior_and_sampler(study, study.fit)
    if design.column_blocks:
        yield f"The blocks {in_words([*design.column_blocks])} each had their own global scale."
    if smooths := names.terms(study.selection.smooths):
        yield f"A penalized spline let the effect curve for {in_words(smooths)}."
    if effects := [names.variable(name) for block in design.blocks for name in block.names]:
        yield f"It had group effects for {in_words(effects)}, which every submodel kept."


def _prior_and_sampler(study: Study, fit: Fit) -> Iterator[str]:
    model, (chains, draws) = fit.model, fit.posterior.variances.shape[:2]
    if model.penalized.any():
        scale = "standardized" if model.standardize else "unstandardized"
        yield f"The {scale} coefficients had the prior {prior_fact(model).removesuffix('()')}."
    if model.unpenalized:
        yield (
            f"No shrinkage was applied to {in_words(study.names.terms(model.unpenalized))}, whose "
            f"prior was normal with an SD of {model.unpenalized_scale:g} on a standardized scale."
        )
    runs = counted(chains, "run" if fit.posterior.approximate else "chain")
    options = "".join(f", {name}={value}" for name, value in fit.options.items())
    yield (
        f"The posterior was drawn by {_SAMPLERS.get(fit.method, fit.method)} "
        f"({chains * draws:,} draws in {runs}{options})."
    )


def _rows(study: Study) -> Iterator[str]:
    data = study.dataset
    sources = data.outcome.sources
    if "entry" in sources:
        yield f"Each row was at risk from its entry, {sources['entry'].label}."
    if strata := [source.label for source in data.outcome.strata_sources]:
        yield f"Each stratum of {in_words(strata)} had its own baseline hazard."
    if data.outcome.note:
        yield data.outcome.note
    if data.outcome.has_offset:
        yield f"The offset was {sources['offset'].label if 'offset' in sources else 'given'}."
    if (data.obs.weights != 1).any():
        yield f"The rows had {data.outcome.weight_type} weights."
    # These say which rows were dropped, and how gaps were filled.
    yield from data.notes


def _selection(study: Study) -> Iterator[str]:
    selection, procedure, small = study.selection, study.origin.procedure, study.small
    aim = "its predictions and its coefficients" if procedure.for_new_rows else "its predictions"
    yield (
        f"Terms were chosen by projection predictive selection. A forward search of "
        f"{counted(len(selection.ranking), 'step')} added the term that brought the submodel "
        f"closest to the full model in {aim}{', for its cost' if procedure.costs else ''}."
    )
    if selection.forced:
        yield f"Every submodel held {in_words(study.names.terms(selection.forced))}."
    ridge = f", with a ridge penalty of {small.ridge:.2g}" if small.ridge else ""
    yield f"Each submodel was projected from {len(small.parameters):,} posterior draws{ridge}."
    if selection.validation is None:
        yield "The search was not validated."
    else:
        how = "leave-one-out" if selection.validation == "loo" else "K-fold"
        yield f"The whole search was repeated under {how} cross-validation{_units(study)}."
    if study.is_suggested:
        yield (
            f"The size, {small.size}, was chosen by pmshrink's default rule, from each size's "
            "held-out divergence from the full model and its expected log predictive density "
            "(elpd)."
        )
    else:
        yield f"The size, {small.size}, was chosen by the analyst."


def _units(study: Study) -> str:
    if (codes := study.origin.held_together) is None:
        return ""
    return f", holding out whole {'people' if are_people(codes, study.dataset.obs) else 'groups'}"


def _evaluation(study: Study) -> Iterator[str]:
    evaluation = study.evaluation
    rows = evaluation.pointwise
    if evaluation.method == "new":
        yield f"The chosen model was scored on {counted(len(rows), 'separate row')}."
    else:
        folds = f"{rows['fold'].nunique()}-fold" if "fold" in rows else "K-fold"
        how = "leave-one-out" if evaluation.method == "loo" else folds
        yield (
            f"The chosen model was scored by {how} cross-validation{_units(study)}. That repeated "
            "the search, but not the choice of size."
        )
    if study.baseline:
        yield f"It was compared, on the same rows, with {study.baseline}."
