"""Two rules of format 1 that a loaded model keeps, even when it is saved again.

Each is a subclass that only loading makes, so the classes of new models know nothing of them.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from pmshrink.data.parts import Part
from pmshrink.data.tables.labels import rounded_to_levels
from pmshrink.inference.prior_columns import PriorColumns
from pmshrink.model import Model


class Format1Model(Model):
    """A model whose priors are on the design's own columns, in its refits too."""

    @cached_property
    def prior_columns(self) -> PriorColumns:
        return PriorColumns.per_column(self.dataset, self.scaling, self.penalized, self.standardize)


class Format1Part(Part):
    """A part whose levels hold only the first 7 digits of a number."""

    def labels_of(self, values: Iterable[Any]) -> list[str]:
        return rounded_to_levels(super().labels_of(values), self.levels or ())
