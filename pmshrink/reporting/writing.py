"""`report`: evaluate a selection's submodel, and write the study as one page."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from pmshrink._base.atomic import replacing
from pmshrink._base.options import Seed, as_path
from pmshrink.estimators.without_rows import FitWithoutRows
from pmshrink.evaluation import Evaluation, evaluate
from pmshrink.evaluation.events import Event, named_levels
from pmshrink.fit import Fit
from pmshrink.model import Model
from pmshrink.reporting import findings
from pmshrink.reporting.cautions import caution_parts
from pmshrink.reporting.methods import in_words, methods
from pmshrink.reporting.page import Section, as_html
from pmshrink.reporting.participants import participants
from pmshrink.reporting.scope import horizon_of, require_reportable
from pmshrink.reporting.study import Study, fit_behind, require_own_fit
from pmshrink.results.report.labels import LabelMap
from pmshrink.selection import Selection
from pmshrink.submodel import Submodel

SUFFIXES = ".html", ".htm"
_MOST_COEFFICIENTS = 30


def report(
    selection: Selection,
    path: str | os.PathLike[str],
    data: Any = None,
    *,
    size: int | None = None,
    time: float | None = None,
    within: float | None = None,
    event: Any = None,
    baseline: Fit | Submodel | Model | None = None,
    fit: Fit | None = None,
    title: str | None = None,
    labels: LabelMap = None,
    folds: Any = None,
    seed: Seed = None,
    progress: bool = True,
    n_jobs: int | None = None,
) -> Evaluation:
    """Write a study as one self-contained web page, which holds no row and no group's label.

    It has the rows, the methods, the selection, the effects, the held-out performance, the
    equation and every warning. Without `data`, the submodel is cross-validated, which refits it.

    Parameters
    ----------
    selection : Selection
        From :func:`pmshrink.select`. A loaded one lacks the training rows, and is refused.
    path : str or path
        It must end in ``.html``. A file that is there is replaced, whole or not at all.
    data : data frame, optional
        New rows to score the submodel on, in place of cross-validation.
    size : int, optional
        That of the submodel; by default the suggested one.
    time : float, optional
        For survival, the time of the risks; by default a round one near the median event's.
    within : float, optional
        In place of `time`, and needed with delayed entry: a time from each row's entry.
    event : label or list of labels, optional
        For grades and classes, the event of the decision curve, as in
        :func:`pmshrink.plot_decision_curve`. By default each gets a curve.
    baseline : Fit, Submodel or Model, optional
        A model to compare with; by default the forced terms alone, if there are any.
    fit : Fit, optional
        The fit that the selection came from. Without it, that fit is drawn again with its own
        settings and seed, for its diagnostics and checks.
    title : str, optional
        The page's heading.
    labels : mapping, optional
        Readable names, as in :meth:`pmshrink.Fit.effects`.
    folds, seed, progress, n_jobs
        As for :func:`pmshrink.evaluate`.

    Returns
    -------
    Evaluation
        The performance that the page shows.
    """
    if (target := as_path(path)).suffix.lower() not in SUFFIXES:
        raise ValueError(f"path must end in .html, but it is {str(path)!r}.")
    if not isinstance(title, str | None):
        raise TypeError(f"title must be text, not {title!r}.")
    reference = _reference_of(selection)
    require_own_fit(reference, fit)
    horizon: dict[str, Any] = horizon_of(reference.dataset, time, within)
    require_reportable(reference.dataset, horizon, is_cross_validated=data is None)
    if event is not None:
        named_levels(reference.dataset.family, event, "event")
        Event.of(reference.dataset.family, event, "report")

    # The file is opened first, so that a path that can't be written fails before the long work.
    with replacing(target) as stream, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)  # the page has them whatever the user's filter
        small = selection.submodel(size)
        names, compared = small.labels_from(labels), "the baseline model"
        if baseline is None and small.size and selection.forced:
            baseline = selection.submodel(0)
            compared = f"a model of {in_words(names.terms(selection.forced))} alone"
        options = {"folds": folds, "seed": seed, "progress": progress, "n_jobs": n_jobs}
        evaluation = evaluate(small, data, baseline=baseline, **horizon | options)
        study = Study(
            selection,
            small,
            evaluation,
            fit=fit or fit_behind(reference, progress),
            is_suggested=size is None,
            baseline=None if baseline is None else compared,
            event=event,
            labels=dict(labels or {}),
        )
        heading = title or f"A prediction model for {names.predicted(small.outcome)}"
        stream.write(_page(study, heading, caught).encode(errors="backslashreplace"))
    for category, message in dict.fromkeys((x.category, str(x.message)) for x in caught):
        warnings.warn(message, category, stacklevel=2)
    return evaluation


def _reference_of(selection: object) -> Any:
    if not isinstance(selection, Selection):
        hint = " Pass it to select() first." if isinstance(selection, Fit) else ""
        raise TypeError(f"selection must be a Selection, not {type(selection).__name__}.{hint}")
    if (origin := selection.submodel(0).origin) is None:
        raise ValueError(
            "A report needs the training rows, and a loaded or unpickled selection has none. "
            "Select again from its fit, which may be a loaded one."
        )
    return origin.reference


def _page(study: Study, title: str, caught: Sequence[warnings.WarningMessage]) -> str:
    """Make the sections in the order of TRIPOD+AI. Making them can add to the `caught` warnings."""
    selected, scored = study.selection.summary(labels=study.labels), study.evaluation.summary()
    sections = [
        Section("data", "Data", participants(study)),
        Section("methods", "Methods", methods(study)),
        Section("selection", "Selection", findings.selection_parts(study, selected)),
        Section("effects", "Effects", findings.effect_parts(study)),
        Section("performance", "Held-out performance", findings.performance_parts(study, scored)),
        Section("equation", "Equation", findings.equation_parts(study)),
    ]
    notes, appendix = {"The data": study.dataset.notes}, []
    if study.fit is not None:
        full = FitWithoutRows(study.fit).summary(max_rows=_MOST_COEFFICIENTS, labels=study.labels)
        notes["The full model"] = full.notes
        appendix = [Section("full", "The full model", findings.full_model_parts(study, full))]
    notes |= {"The selection": selected.notes, "The performance": scored.notes}
    raised = [str(each.message) for each in caught if issubclass(each.category, UserWarning)]
    cautions, count = caution_parts(study, raised, notes)
    sections += [Section("warnings", "Warnings and notes", cautions), *appendix]
    return as_html(title, findings.chosen_terms(study), count, sections)
