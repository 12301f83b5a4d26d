"""The results that a report describes."""

from dataclasses import dataclass, replace
from typing import Any

from pmshrink.data import Dataset
from pmshrink.evaluation import Evaluation
from pmshrink.fit import Fit
from pmshrink.refit import ModelRefitter
from pmshrink.results.report.labels import Labels
from pmshrink.selection import Reference, Selection
from pmshrink.selection.submodels import Origin
from pmshrink.submodel import Submodel


@dataclass(frozen=True, eq=False)
class Study:
    """A selection, its chosen submodel, and that submodel's held-out performance."""

    selection: Selection
    small: Submodel
    evaluation: Evaluation
    #: The full model, or None where the selection came from a user's own draws.
    fit: Fit | None
    #: Whether the size is the selection's suggestion, and not the user's choice.
    is_suggested: bool
    #: What the baseline of the evaluation is, in words, if it has one.
    baseline: str | None
    #: For grades and classes, what the user counts as the event of the decision curve.
    event: Any
    labels: dict[Any, str]

    @property
    def origin(self) -> Origin:
        return self.small.origin

    @property
    def dataset(self) -> Dataset:
        return self.origin.reference.dataset

    @property
    def names(self) -> Labels:
        return Labels(self.labels, self.dataset.design)


def require_own_fit(reference: Reference, fit: object) -> None:
    """Refuse a `fit` that the selection did not come from."""
    if not isinstance(fit, Fit | None):
        raise TypeError(f"fit must be a Fit, not {type(fit).__name__}.")
    made = reference.refitter
    if fit is not None and not (
        isinstance(made, ModelRefitter)
        and made.model is fit.model
        and made.settings == fit.settings
    ):
        raise ValueError("fit is not the fit that this selection came from. Leave it out.")


def fit_behind(reference: Reference, progress: bool) -> Fit | None:
    """Draw a reference's fit again. A selection keeps its settings and seed, not its draws."""
    if not isinstance(made := reference.refitter, ModelRefitter):
        return None
    settings = replace(made.settings, progress=progress)
    posterior = made.model.sample(made.method, settings, made.options)
    return Fit(made.model, posterior, method=made.method, settings=settings, options=made.options)
