"""The strata and the entry of made-up rows, which a risk needs beside the design's variables."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from pmshrink.data import Outcome
from pmshrink.data.typical import Typical
from pmshrink.families import Family
from pmshrink.results.effects.variables import Setting, Variables, shown_setting
from pmshrink.results.report.labels import NO_LABELS
from pmshrink.results.survival_curves import require_survival


class FollowUpVariables(Variables):
    """A design's variables, and those of an outcome's strata and entry.

    Every risk depends on the latter, so `for_risks` they are partners of all the others.
    """

    def __init__(self, variables: Variables, outcome: Outcome, for_risks: bool) -> None:
        super().__init__(variables.design, variables.lookup)
        self._outcome, self._for_risks = outcome, for_risks
        self.of_strata = {name for source in outcome.strata_sources for name in source.variables}
        self.of_risks = outcome.row_variables if for_risks else []

    @cached_property
    def readers(self) -> dict[str, list[int]]:
        return {name: [] for name in self._outcome.row_variables} | super().readers

    def is_label(self, name: str) -> bool:
        return name in self._own_labels or super().is_label(name)

    def partners(self, name: str) -> list[str]:
        others = [other for other in self.of_risks if other != name]
        return list(dict.fromkeys([*super().partners(name), *others]))

    def no_typical(self, names: Sequence[str], instead: str) -> ValueError:
        if names[0] not in self._outcome.row_variables:
            return super().no_typical(names, instead)
        return ValueError(
            f"A risk depends on {names[0]!r}, which sets the entry or the stratum, and the model "
            f"holds no typical value of it. Give one, with {instead}."
        )

    def require_ratio(self, changed: Iterable[str]) -> None:
        if not self._for_risks and (found := self.of_strata.intersection(changed)):
            raise ValueError(
                f"{min(found)!r} makes the strata, which have baseline hazards of their own, so it "
                "has no hazard ratio. Compare their risks, with time= or within=."
            )

    def family_for(self, family: Family, rows: Sequence[Setting], at: Setting) -> Family:
        if not (names := self.of_risks):
            return family
        settings = [self.held(names, at | row) for row in rows]
        offset = 0.0 if self._outcome.has_offset else None
        obs = self._outcome.read(self.frame(names, settings, {}), offset=offset, need_y=False)
        shown = pd.Index([shown_setting(each, NO_LABELS) for each in settings])
        firsts = np.flatnonzero(~shown.duplicated())
        family.require_predictable(obs.take(firsts), shown[firsts])
        return family.for_rows(obs.for_draws())

    @cached_property
    def _own_labels(self) -> set[str]:
        """The strata's columns that are read as labels, other than the design's."""
        sources = self._outcome.strata_sources
        labels = {name for x in sources for name in (x.variables if x.is_column else x.text)}
        entry = self._outcome.sources.get("entry")
        return labels - {*self.design.variables, *(entry.variables if entry else ())}

    @cached_property
    def _read_as_labels(self) -> set[str]:
        return super()._read_as_labels | self._own_labels

    def _known(self, names: Sequence[str]) -> dict[str, Typical]:
        of_design = [name for name in names if self.readers[name]]
        own = {name: self._typicals[name] for name in names if name in self._typicals}
        return own | super()._known(of_design)

    def _warn_if_far(self, name: str, values: Sequence[float | str]) -> None:
        if self.readers[name]:
            super()._warn_if_far(name, values)

    @cached_property
    def _typicals(self) -> dict[str, Typical]:
        """The stratum with most events; and the first entry, where people have several rows."""
        family, found = require_survival(self._outcome.family, "A stratum"), {}
        events = [family.level_shares[np.unique(cells)].sum() for cells in family.cell_table]
        columns = zip(*family.strata, strict=True)
        for source, labels in zip(self._outcome.strata_sources, columns, strict=True):
            if source.is_column and (name := source.variables[0]) in self._own_labels:
                found[name] = Typical(labels[np.argmax(events)], tuple(dict.fromkeys(labels)))
        entry = self._outcome.sources.get("entry")
        if entry is not None and entry.is_column and family.has_episodes:
            found[entry.variables[0]] = Typical(family.start, (family.start,))
        return found
