"""How well the risks of an event rank the rows, over all thresholds."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pmshrink.evaluation.events import Event
from pmshrink.evaluation.performance import Performance
from pmshrink.evaluation.tables import measure_table
from pmshrink.validation.concordance import Pairs, by_rank
from pmshrink.validation.statistic import Statistic

_DIGITS = 12  # of the log risk: equal predictions can differ by rounding


def roc_table(performance: Performance, event: Event, model: int) -> pd.DataFrame:
    """Tabulate the ROC curve from nobody positive to everybody, a row for each distinct risk."""
    obs, risk = performance.held_out.cases.obs, event.ranked_risks(performance)[:, model]
    with np.errstate(divide="ignore"):
        distinct, place = np.unique(-np.log(risk).round(_DIGITS), return_inverse=True)
    lowest = np.full(len(distinct), np.inf)
    np.minimum.at(lowest, place, risk)
    events, others = (
        np.append(0, np.cumsum(np.bincount(place, obs.weights * side)))
        for side in event.happened(obs)[:2]
    )
    if not (events[-1] and others[-1]):
        raise ValueError(
            "An ROC curve needs rows with the event and rows without, but "
            f"{'all' if events[-1] else 'none'} of those whose outcome is known have "
            f"{repr(event.name()) if event.members else 'it'}."
        )
    return pd.DataFrame(
        {"sensitivity": events / events[-1], "specificity": 1 - others / others[-1]},
        pd.Index(np.append(np.inf, lowest), name="threshold"),
    )


def aucs(event: Event, performance: Performance) -> list[dict[str, Statistic]]:
    """Compute each model's AUC for the event, over the pairs of rows that one fit scored."""
    held_out, obs = performance.held_out, performance.held_out.cases.obs
    folds = None if held_out.folds is None else held_out.folds[held_out.cases.entries]
    pairs = Pairs(*event.happened(obs)[:2], None, "The AUC needs an event and a non-event.")
    # A fold's own rows are ranked fairly as they are.
    risks = event.ranked_risks(performance) if folds is None else event.risks(performance)
    return [{"auc": by_rank(pairs, obs.weights, risk, folds)} for risk in risks.T]


def auc_table(performance: Performance, event: Event, alpha: float) -> pd.DataFrame:
    cases, happened = performance.held_out.cases, event.happened(performance.held_out.cases.obs)
    sides = [cases.take(np.flatnonzero(side)) for side in happened[:2]]
    performance = replace(performance, measures=partial(aucs, event))
    return measure_table(performance, alpha, sides=sides)
