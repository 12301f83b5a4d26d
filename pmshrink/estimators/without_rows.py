"""An estimator's fit and selection as its pickle holds them: with nothing of any training row."""

import re
from copy import copy
from dataclasses import replace
from typing import Any, NoReturn, Self

import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.data.covariance import input_covariance
from pmshrink.data.donors import Donors
from pmshrink.data.tables.frames import listed
from pmshrink.fit import Fit
from pmshrink.inference.report.summary import describe
from pmshrink.results import Estimates
from pmshrink.selection.result import Selection, Validation

# The covariance of more columns would outweigh the draws.
_MOST_COLUMNS = 500


class NoRowsError(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr` and tab completion work after unpickling."""


def _needs_rows(_: object = None) -> NoReturn:
    raise NoRowsError(
        "This needs the training rows, and a pickled estimator holds none. Fit it again, or keep "
        "its fit_ or selection_ with pmshrink.save before pickling."
    )


class FitWithoutRows(Fit):
    """It predicts and summarizes."""

    model = property(_needs_rows)
    _covariance: Floats | None

    @classmethod
    def of(cls, fit: Fit) -> Self:
        dataset, posterior, bare = fit.model.dataset, fit.posterior, cls.__new__(cls)
        Estimates.__init__(
            bare, fit.design, fit.outcome, fit._coefficients, fit._dispersion, fit._column_sd
        )
        bare.method, bare.settings, bare.options = fit.method, fit.settings, fit.options
        # The two large arrays have done their work, in kappa and the diagnostics.
        none = posterior.coefficients[..., :0]
        bare.posterior = replace(posterior, coefficients=none, variances=none)
        bare._prior, bare._penalized = fit._prior, fit._penalized
        bare._kappa, bare._diagnostics = fit._kappa, fit._diagnostics
        bare._description = describe(fit, names_rows=False)
        # With few rows to a column, the covariance comes close to being the rows.
        rows, columns = dataset.X.shape
        is_narrow = columns <= min(_MOST_COLUMNS, rows / 2)
        bare._covariance = input_covariance(fit.design, dataset) if is_narrow else None
        return bare

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    def _donors(self) -> Donors:
        if self._covariance is None:
            _needs_rows()
        return Donors.from_covariance(self.design, self._covariance, len(self._coefficients))


class _ValidationWithoutRows(Validation):
    pointwise = pareto_k = property(_needs_rows)


def selection_without_rows(selection: Selection, index: pd.Index) -> Selection:
    """`index` has the training rows' labels, which the notes may name."""
    bare = copy(selection)
    bare.notes = tuple(_without_labels(note, index) for note in selection.notes)
    if selection._validation is not None:
        bare._validation = object.__new__(_ValidationWithoutRows)
        kept = vars(selection._validation).items()
        vars(bare._validation).update(x for x in kept if x[0] not in ("pointwise", "pareto_k"))
    return bare


def _without_labels(note: str, index: pd.Index) -> str:
    if not re.search(r"\b[Rr]ows? ", note):
        return note
    named = {text for label in index if (text := listed([label])) in note}
    if not named:
        return note
    label = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
    labels = rf"(?:{label})(?:, (?:{label}))*(?: and [\d,]+ more)?"
    return re.sub(rf"\b([Rr]ows?) {labels}(?!\w)", r"\1 (not named in a pickle)", note)
