"""Classes as scikit-learn has them: sorted, and of two the second is the event."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.data.classes import family_of_classes
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.labels import distinct_labels, match_labels
from pmshrink.results.estimates import Estimates

CLASS_FAMILIES = ("binomial", "multinomial", "ordinal")


class Labelled(NamedTuple):
    """The sorted classes, and the arguments of a `Model` of them."""

    classes: np.ndarray
    y: pd.Series
    family: str
    event: Any

    @classmethod
    def of(cls, y: pd.Series, family: str | None) -> Self:
        codes, values = distinct_labels(y)
        if (codes >= 0).all() and len(values) < y.nunique():  # "yes " is the class "yes"
            y = y.where(y.isin(values), np.array(values, object)[codes])
        classes, family = np.unique(y.to_numpy()), family or family_of_classes(y)
        if family == "multinomial":  # in sorted order, and none is taken for a code
            y = y.astype(object).astype(pd.CategoricalDtype(classes))
        return cls(classes, y, family, classes[-1] if family == "binomial" else None)

    def aligned(self, estimates: Estimates, intercept: Any, slopes: Floats) -> tuple[Any, Floats]:
        """Order the coefficients as `classes`; of two, give the second's against the first."""
        family = estimates.family
        if family.axis.labels:
            return (
                by_class(self.classes, estimates, intercept),
                by_class(self.classes, estimates, slopes.T).T,
            )
        if family.classes and len(self.classes) == 2:  # the higher grade may sort first
            sign = by_class(self.classes, estimates, np.array([-1, 1]))[1]
            return float(sign * family.shift(estimates.parameters.named).mean()), sign * slopes
        return intercept, slopes


def by_class(classes: np.ndarray, estimates: Estimates, values: Floats) -> Floats:
    """Reorder a last axis of the model's classes as `classes`. One without weight gets 0."""
    places = match_labels([*map(label_of, classes)], estimates.outcome.labels or ())
    return np.where(places < 0, 0, values[..., places])
