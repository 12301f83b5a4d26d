"""The cumulative incidence in a group of rows: as observed, and as a model predicts it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.imputation.donors import even_sample
from pmshrink.data.weights import Weights
from pmshrink.families import Family
from pmshrink.families.causes import Causes
from pmshrink.families.follow_up import FollowUp, RiskSets
from pmshrink.families.survival import Survival
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.survival_curves import SurvivalCurves, baseline_hazard, last_known

_MOST_AVERAGED = 100  # a larger risk group's curve is averaged over this many of its rows
_MOST_VARIANCES = 200  # with more times of events, a band's width is interpolated between so many


def predicted_cause(family: Family) -> int:
    """Give the position of the cause that a family predicts, even if it has only one."""
    return family.cause if isinstance(family, Causes) else 0


def observed(rows: FollowUp, weights: Weights, cause: int, alpha: float) -> tuple[Floats, Floats]:
    """Give the times of Aalen-Johansen's steps, and its value, lower and upper end from each on.

    Without competing causes, it is one less Kaplan-Meier's. The band is on the log-log scale.
    """
    rows = replace(rows, status=np.where(rows.status == cause + 1, 1, 2.0 * (rows.status > 0)))
    sets = rows.risk_sets(weights.values)
    times = np.r_[sets.start, sets.without_event.times, sets.times[-1]]
    risk = (1 - np.append(sets.without_event.values, sets.without_event.values[-1])).clip(0, 1)
    marks = np.unique(np.quantile(times, np.linspace(0, 1, _MOST_VARIANCES), method="nearest"))
    errors = np.interp(times, marks, _standard_errors(rows, sets, weights, marks))
    is_inside = (risk > 0) & (risk < 1 - 1e-9)
    free = np.where(is_inside, 1 - risk, 0.5)
    factor = np.exp((ndtri(1 - alpha / 2) * errors / (free * -np.log(free))).clip(max=50))
    ends = np.where(is_inside, 1 - free ** np.array([1 / factor, factor]), risk)
    return times, np.vstack([risk, ends])


def _standard_errors(rows: FollowUp, sets: RiskSets, weights: Weights, times: Floats) -> Floats:
    """Sum each unit's squared influence on the incidence. For plain rows, that is Greenwood's."""
    hazards = np.array([sets.per_row_at_risk(x) for x in (sets.events, sets.competing)])
    free, risk = sets.survival.before(sets.times), 1 - sets.without_event.after(sets.times)
    staying, inverse = 1 - hazards.sum(axis=0), sets.per_row_at_risk(np.ones(len(free)))
    sizes, status = np.sqrt(weights.values * weights.per_unit), rows.status.astype(np.intp)
    errors = []
    for later, time in zip(1 - sets.without_event.after(times), times, strict=True):
        lost = (later - risk) / np.where(staying > 1e-9, staying, np.inf)
        # What a row that leaves at each time does to the incidence, by its status.
        effects = np.array([0 * lost, free - lost, -lost]) * inverse * (sets.times <= time)
        exposure = np.cumsum((effects[1:] * hazards).sum(axis=0))
        before = 0 if sets.entered is None else exposure[sets.entered]
        each = sizes * (effects[status, sets.place] - exposure[sets.place] + before)
        errors.append(
            np.linalg.norm(each if rows.person is None else np.bincount(rows.person, each))
        )
    return np.array(errors)


def standing_for(rows: Ints, scores: Floats, weights: Floats) -> tuple[Ints, Floats]:
    """Choose rows that are spread evenly along a group's scores, and give their weights."""
    if len(rows) <= _MOST_AVERAGED:
        return rows, weights[rows]
    rows = rows[np.argsort(scores[rows])]
    return rows[even_sample(weights[rows], _MOST_AVERAGED)], np.ones(_MOST_AVERAGED)


def averaged(curves: SurvivalCurves, weights: Floats) -> pd.Series:
    """Average rows' incidences. Where a row's own is unknown, it goes on as the others' do."""
    risk, free = curves.chances()
    known = weights[:, None] * ~np.isnan(free[:, 1:])
    rises, before, after = (
        np.nansum(known * x, axis=0) for x in (np.diff(risk), free[:, :-1], free[:, 1:])
    )
    before = np.where(known.any(axis=0), before.clip(min=1e-300), np.nan)
    return pd.Series(np.append(0, _incidence(rises / before, after / before)), curves.times)


def while_followed(
    family: Survival, parameters: ParameterDraws, rows: FollowUp, relative: Floats, weights: Floats
) -> pd.Series:
    """Build the incidence from the mean hazard of the rows that are at risk at each time.

    That is what `observed` estimates where people move between groups. `relative` has the rows'
    hazard ratios for each cause.
    """
    sets = rows.with_events(np.zeros(len(weights), bool)).risk_sets(weights)
    times, hazards = (
        np.append(sets.start, sets.times),
        np.zeros((family.predictors, len(sets.times))),
    )
    for cause, stratum in np.ndindex(family.predictors, len(family.cell_table)):
        baseline = np.diff(baseline_hazard(family, parameters, times, stratum, cause))
        total = sets.among_at_risk(weights * relative[:, cause] * (rows.strata == stratum))
        hazards[cause] += baseline * sets.per_row_at_risk(total)
    staying = np.exp(-hazards.sum(axis=0))
    share = hazards[predicted_cause(family)] / hazards.sum(axis=0).clip(min=1e-300)
    ends = last_known(family)[rows.strata]
    is_known = times <= ends.min(where=rows.exit > ends, initial=np.inf)
    return pd.Series(np.append(0, _incidence(share * (1 - staying), staying)), times)[is_known]


def _incidence(risks: Floats, staying: Floats) -> Floats:
    """Chain each step's chances, which are for someone who is free at its start."""
    return np.cumsum(risks * np.cumprod(np.append(1, staying[:-1])))
