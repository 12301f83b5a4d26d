"""An estimator's fit and selection as its pickle holds them: with nothing of any training row."""

import re
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import pandas as pd

from pmshrink._base.text import listed
from pmshrink.data.imputation.donors import SimulatedDonors
from pmshrink.data.typical_rows import with_typical
from pmshrink.fit import Fit
from pmshrink.inference.report.summary import describe
from pmshrink.results import Estimates
from pmshrink.results.effects.variables import Variables
from pmshrink.selection.result import Selection, Validation

# The covariance of more columns would outweigh the draws.
_MOST_COLUMNS = 500


class NoRowsError(ValueError, AttributeError):
    """The error for what needs rows. As an AttributeError, it lets `hasattr` work on a pickle."""


def _needs_rows(_: object = None) -> NoReturn:
    raise NoRowsError(
        "This needs the training rows, and a pickled estimator holds none. Fit it again, or keep "
        "its fit_ or selection_ with pmshrink.save before pickling."
    )


class FitWithoutRows(Fit):
    """A fit that predicts and summarizes, but holds no training rows."""

    model = property(_needs_rows)
    #: The constructor sets it in the instance, unless that would come close to holding the rows.
    gap_model: Any = cached_property(_needs_rows)

    def __init__(self, fit: Fit) -> None:
        dataset, posterior = fit.model.dataset, fit.posterior
        design = with_typical(fit.design, dataset)
        Estimates.__init__(self, design, fit.outcome, fit.parameters, fit.column_sd.to_numpy())
        self.method, self.settings, self.options = fit.method, fit.settings, fit.options
        self.prior, self._kappa, self._diagnostics = fit.prior, fit.kappa, fit.diagnostics
        if design.column_blocks:
            self._blocks = fit.blocks
        given = fit.method, self._diagnostics, fit.effective_by_column
        self._description = describe(fit.model, posterior, fit, *given, names_rows=False)
        # The two large arrays have done their work, in kappa and the diagnostics.
        bare = replace(posterior.parameters, slopes=posterior.parameters.slopes[:, :0])
        self.posterior = replace(posterior, parameters=bare, variances=posterior.variances[..., :0])
        rows, columns = dataset.X.shape
        if design.imputations:
            self.gap_model = fit.gap_model
        # With few rows to a column, the covariance comes close to being the rows.
        elif design.fills is not None and columns <= min(_MOST_COLUMNS, rows / 2):
            self.gap_model = SimulatedDonors.of(design, dataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    @property
    def variables(self) -> Variables:
        return Variables(self.design)

    @property
    def training(self) -> None:
        return None


class _ValidationWithoutRows(Validation):
    pointwise = pareto_k = property(_needs_rows)


def selection_without_rows(selection: Selection, index: pd.Index) -> Selection:
    """Copy a selection without its rows' results, or any of their labels (`index`) in its notes."""
    bare = copy(selection)
    bare.notes = tuple(without_row_labels(note, index) for note in selection.notes)
    if selection.validated is not None:
        bare.validated = object.__new__(_ValidationWithoutRows)
        kept = vars(selection.validated).items()
        vars(bare.validated).update(x for x in kept if x[0] not in ("pointwise", "pareto_k"))
    return bare


def without_row_labels(note: str, index: pd.Index, instead: str = "(not named in a pickle)") -> str:
    """Put `instead` wherever a note names rows by their labels in `index`."""
    if not re.search(r"\b[Rr]ows? ", note):
        return note
    named = {text for label in index if (text := listed([label])) in note}
    if not named:
        return note
    label = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
    labels = rf"(?:{label})(?:, (?:{label}))*(?: and [\d,]+ more)?"
    return re.sub(rf"\b([Rr]ows?) {labels}(?!\w)", rf"\1 {instead}", note)
