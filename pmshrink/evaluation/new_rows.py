"""Scoring the new rows that the user brings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints, evenly_spaced
from pmshrink._base.text import counted
from pmshrink.data import Dataset, Outcome, as_frame
from pmshrink.data.follow_up_columns import refuse_split_people
from pmshrink.data.kept_rows import KeptRows
from pmshrink.data.tables.frames import has_index
from pmshrink.data.tables.labels import label_codes
from pmshrink.data.tables.trimming import trimmed_index
from pmshrink.evaluation.baseline import require_same_values
from pmshrink.evaluation.exported import equation_notes, refuse_gaps
from pmshrink.evaluation.few_rows import require_followed
from pmshrink.evaluation.held_together import selection_groups
from pmshrink.evaluation.model_info import ModelInfo
from pmshrink.evaluation.overlap import training_rows_among
from pmshrink.evaluation.performance import Performance
from pmshrink.evaluation.survival_designs import for_new_rows
from pmshrink.families import Family, Observations
from pmshrink.fit import Fit
from pmshrink.results.new_weights import new_weights
from pmshrink.submodel import Submodel
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores, average_over_draws, equal_log_weights

# A selected submodel refuses new rows if this share of them, or ten times this share of its
# training rows, are training rows.
_SUBSTANTIAL = 0.05
# More rows are scored under so many draws, which adds about 1/400 to the posterior's variance.
_MANY_ROWS, _DRAWS_FOR_MANY = 10_000, 400


class NewRows:
    """The user's rows of positive weight, with their outcome and offset as each model reads them.

    `families` has each outcome's family, set to any time that was asked for. `columns` holds
    `evaluate`'s `y`, `status`, `weights`, `offset` and `trials`.
    """

    def __init__(
        self,
        outcomes: Sequence[Outcome],
        families: Sequence[Family],
        data: Any,
        groups: Any,
        weight_type: str | None,
        columns: Mapping[str, Any],
    ) -> None:
        table, weights = as_frame(data), columns["weights"]
        read: list[Observations] = []
        for outcome in outcomes:
            own = {**columns, "weights": read[0].weights if read else weights}
            # An offset is for the models that have one. If none has one, `read` refuses it.
            if not outcome.has_offset and any(other.has_offset for other in outcomes):
                own["offset"] = None
            read.append(outcome.read(table, **own, need_y=True, need_weights=True))
        require_same_values(read[0], read[-1], "Fit both to the same outcome and event.")
        rows = np.flatnonzero(read[0].mass > 0)
        if len(rows) < 2:
            raise ValueError(
                f"data has {counted(len(rows), 'row')} of positive weight, and an evaluation needs "
                "at least 2. Use log_density() to score a single row."
            )
        self.table = table if len(rows) == len(table) else table.iloc[rows]
        own_table = self.table.copy(deep=False)
        labels = trimmed_index(own_table.index), rows, len(table), has_index(table)
        self.evaluated = KeptRows(lambda: own_table, *labels)
        self._were_groups_considered = groups is not None
        self.held_together = self._units(groups, read[0].take(rows).people)
        self.weights = new_weights(outcomes[0], read[0].weights[rows], weights, weight_type)
        self.obs = [obs.take(rows).reweighted(self.weights.values) for obs in read]
        first, self.notes = for_new_rows(families[0], outcomes[0], table, self.obs[0], groups)
        self.families = [family.timed_like(first) for family in families]
        require_followed(first, self.obs[0], self.weights.units)
        for family, obs in zip(self.families, self.obs, strict=True):
            family.require_predictable(obs, self.table.index)
        self.notes += first.outcome_type.new_rows_notes(self.obs[0])

    def _units(self, groups: Any, people: Ints | None) -> Ints | None:
        """Code the rows that count as one unit: the user's `groups`, or else each person's."""
        if groups is None or groups is False:
            return None if people is None else _group_codes(pd.Series(people), "id", "people")
        codes = _group_codes(self.evaluated.labels(groups, "groups"), "groups", "groups")
        refuse_split_people(codes, people)
        return codes

    def performance(self, models: Mapping[str, Fit | Submodel], exported: bool) -> Performance:
        """Score the models, given by role. If `exported`, score submodels by their equations."""
        table, notes, infos = self.table, list(self.notes), []
        if selection_groups(models) and not self._were_groups_considered:
            notes.append(
                "The selection held out whole groups, but these intervals take each row as "
                "independent. If the new rows come in groups too, name them with groups=."
            )
        scores = Scores.zeros(np.arange(len(table)), len(models), self.families[0])
        for at, ((role, model), obs) in enumerate(zip(models.items(), self.obs, strict=True)):
            notes += self._check_unseen(role, model, obs)
            if isinstance(model, Submodel) and exported:
                refuse_gaps(role, model, table)
                notes += equation_notes(role, model)
                model = model.exported()
            infos.append(ModelInfo.of(model, self.families[0], obs))
            obs = model.design.read_blocks(table, obs)
            for block in obs.blocks:
                shares = np.average(block.is_new, 0, self.weights.values)
                notes += [note for note in block.score_notes(shares) if note not in notes]
            draws = model.parameters
            if len(table) > _MANY_ROWS:
                draws = draws.take(evenly_spaced(len(draws), _DRAWS_FOR_MANY))
            named, equal = draws.named, equal_log_weights(len(draws))
            predictor = replace(model.predictor, parameters=draws)
            for rows, eta in predictor.linear_predictor(table, obs):
                found, _ = average_over_draws(self.families[at], obs.take(rows), eta, named, equal)
                scores.put((rows, at), found)
        scored = self.families[0], self.obs[0], self.weights, self.evaluated.index
        counts = self.weights.values
        held_out = HeldOut("new", *scored, scores, counts, self.held_together, tuple(notes))
        return Performance(infos, held_out)

    def _check_unseen(self, role: str, model: Fit | Submodel, obs: Observations) -> list[str]:
        """Refuse the rows that chose a submodel, and remark on any other training rows."""
        if isinstance(model, Submodel) and model.recalibration:
            return self._check_recalibrated(role, model, obs)
        if (training := model.training) is None:
            return [
                f"The {role} holds no training rows, so it was not checked that these rows are "
                "new. On the rows that chose a submodel, its scores are too hopeful."
            ]
        found, are_many = self._seen(training, model, obs)
        if not found:
            return []
        selected = isinstance(model, Submodel) and model.origin.procedure.given is None
        if selected and are_many:
            raise ValueError(
                f"The {role} is a selected submodel, and {found} rows of data are among the "
                "training rows that chose it, so its scores would be too hopeful. Leave data out "
                "to cross-validate with the search repeated, or pass only new rows."
            )
        return [
            f"Too hopeful: {found} rows are among the {role}'s training rows. Leave data out to "
            "cross-validate, or pass only new rows."
        ]

    def _check_recalibrated(self, role: str, model: Submodel, obs: Observations) -> list[str]:
        """Refuse the rows that recalibrated a submodel, and check those that made it before."""
        if model.cohort is None:
            return [
                f"The {role} holds no rows, so it was not checked that these rows are new. On "
                "those that recalibrated or chose it, its scores are too hopeful."
            ]
        found, are_many = self._seen(model.cohort.rows, model, obs)
        if are_many:
            raise ValueError(
                f"{found.capitalize()} rows of data are among those that recalibrated the {role}, "
                "so it would look calibrated whatever its worth. Pass other rows, such as a part "
                "of the cohort that was kept from recalibrate()."
            )
        notes = [f"Too hopeful: {found} rows are among those that recalibrated the {role}."]
        return notes * bool(found) + self._check_unseen(role, model.cohort.before, obs)

    def _seen(self, used: Dataset, model: Fit | Submodel, obs: Observations) -> tuple[str, bool]:
        """Word how many of the rows are among those `used`, if any, and say if that is many."""
        seen = training_rows_among(used, model.design.variables, self.table, obs, self.weights)
        found = f"all {seen:,}" if seen == len(obs) else f"about {seen:,} of the {len(obs):,}"
        return found if seen else "", seen >= _SUBSTANTIAL * min(len(obs), 10 * len(used.obs))


def _group_codes(labels: pd.Series, option: str, units: str) -> Ints:
    if not (codes := label_codes(labels)).any():
        raise ValueError(f"{option} has a single value, and an interval needs at least 2 {units}.")
    return codes
