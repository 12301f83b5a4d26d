"""Effects that are averaged over real rows, each of which keeps its own other values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.text import listed
from pmshrink.data import Dataset, Design
from pmshrink.data.tables.columns import gap_matrix
from pmshrink.families import Family, Observations
from pmshrink.results.effects.population import Population, with_values
from pmshrink.results.effects.scales import EffectScale
from pmshrink.results.effects.variables import Setting, Variables
from pmshrink.results.predictions import Predictor


@dataclass(frozen=True, eq=False)
class Averager:
    """Does as `Comparer` does, but gives each setting to all rows and averages within each draw."""

    variables: Variables
    predictor: Predictor
    scale: EffectScale
    #: The user's values of further variables, which every row is given too.
    at: Setting
    #: Every row's offset, or None for its own.
    offset: float | None
    alpha: float
    #: The user's option `average`, and the way to the rows that True stands for.
    average: Any
    own_rows: Callable[[], Dataset | None]

    def levels(self, rows: Sequence[Setting]) -> Floats:
        return self.scale.summarized(self._averages(rows), self.alpha)

    def differences(self, before: Sequence[Setting], after: Sequence[Setting]) -> Floats:
        moved = {n for a, b in zip(before, after, strict=True) for n in a if a[n] != b[n]}
        self.variables.require_ratio(moved)
        averages = self._averages([*before, *after])
        if self.scale.name == "ratio" and self.scale.is_of_means:
            if not (averages > 0).all():
                raise ValueError(
                    f"The {replace(self.scale, name='mean').quantity} is 0, so it has no ratio. "
                    'Use scale="mean".'
                )
            averages = np.log(averages)
        first, second = np.split(averages, 2)
        return self.scale.summarized(second - first, self.alpha)

    def _averages(self, rows: Sequence[Setting]) -> Floats:
        """Average the predictions under each setting, as settings x draws x classes (or 1)."""
        names = list(self.at | rows[0])
        keys = [tuple((self.at | row)[name] for name in names) for row in rows]
        places = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        settings = [dict(zip(names, key, strict=True)) for key in places]
        found = self._of_settings(self.variables.frame(names, settings, {}))
        return found[[places[key] for key in keys]]

    def _of_settings(self, settings: pd.DataFrame) -> Floats:
        design, outcome, scale = self.predictor.design, self.predictor.outcome, self.scale
        terms = self.variables.terms_of(settings.columns)
        changing, columns = design.restrict(terms), design.columns_of(terms)
        # Under multiple imputation, a made-up value would say what the row's gaps hold.
        first = settings[:1].copy()
        if design.imputations:
            first[[x for x in settings if x not in outcome.row_variables]] = np.nan
        population = Population.of(self.average, self.own_rows, outcome, self.offset, first)
        table, obs = population.table, design.read_blocks(population.table, population.obs)
        shares = obs.mass / obs.mass.sum()

        # The other terms are computed once, from the rows as they are. So a change moves no value
        # that is filled into a gap.
        draws = self.predictor.parameters.for_predicting(scale.family, design.blocks)
        others = draws.slopes.copy()
        others[:, columns] = 0
        rest = replace(self.predictor, parameters=replace(draws, slopes=others))
        sloped = design.restrict([t for t in terms if t in design.sloped_terms])
        unset = [name for name in changing.variables if name not in settings]
        _refuse_gaps(design, table, [*unset, *sloped.variables])
        read = [*changing.variables, *outcome.row_variables]
        read += design.restrict(design.sloped_terms).variables
        read = [name for name in dict.fromkeys(read) if name in table.columns]
        totals = np.zeros((len(settings), len(draws), len(scale.classes) or 1))
        for rows, eta in rest.linear_predictor(table, obs, apart=True):
            given, own = table.iloc[rows][read], obs.take(rows)
            for at in range(len(settings)):
                changed = with_values(given, settings[at : at + 1])
                moved = eta + np.tensordot(
                    changing.matrix(changed), draws.slopes[:, columns], (1, 1)
                )
                if sloped.terms:
                    _move_group_slopes(moved, design, own, given, changed, draws.named)
                family = self._family_for(changed, own, settings.columns)
                values = replace(scale, family=family).draws(moved, draws.named)
                totals[at] += np.tensordot(shares[rows], values, 1)
        return totals

    def _family_for(self, table: pd.DataFrame, obs: Observations, changed: pd.Index) -> Family:
        """Prepare the family for these rows, whose stratum or entry may be among the `changed`."""
        outcome, family = self.predictor.outcome, self.scale.family
        if not self.scale.is_of_means:
            return family
        if changed.isin(outcome.row_variables).any():
            obs = outcome.read(table, offset=0.0 if outcome.has_offset else None, need_y=False)
        family.require_predictable(obs, table.index)
        return family.for_rows(obs.for_draws())


def _move_group_slopes(
    eta: Floats,
    design: Design,
    obs: Observations,
    given: pd.DataFrame,
    changed: pd.DataFrame,
    named: Any,
) -> None:
    """Add to `eta` what the groups' own slopes make of the change from the `given` rows."""
    sloped = design.restrict(design.sloped_terms)
    before, after = (sloped.valued(obs, sloped.matrix(table)).blocks for table in (given, changed))
    for old, new in zip(before, after, strict=True):
        moved = replace(new, slope_values=new.values - old.values)
        moved.add_to(eta.swapaxes(0, 1), named, apart=True)


def _refuse_gaps(design: Design, table: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuse gaps that multiple imputation would have to fill inside a term that changes."""
    names = [name for name in dict.fromkeys(names) if name in table.columns]
    if design.imputations and names and (gaps := gap_matrix(table, names).any(axis=0)).any():
        raise ValueError(
            f"Each row's effect depends on its {listed(np.array(names)[gaps].tolist())}, which "
            "has gaps in the rows to average over. Pass a table without those, as average=."
        )
