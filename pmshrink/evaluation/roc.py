"""How well the risks of an event rank the rows, over all thresholds."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pmshrink.evaluation.events import Event
from pmshrink.evaluation.scorecard import Scorecard
from pmshrink.evaluation.tables import measure_table
from pmshrink.validation.concordance import Pairs, by_rank
from pmshrink.validation.statistic import Statistic

_DIGITS = 12  # of the log risk: equal predictions can differ by rounding


def roc_table(card: Scorecard, event: Event, model: int) -> pd.DataFrame:
    """From nobody positive to everybody, with a row for each distinct risk."""
    obs, risk = card.held_out.cases.obs, event.ranked_risks(card)[:, model]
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


def aucs(event: Event, card: Scorecard) -> list[dict[str, Statistic]]:
    """Each model's, over the pairs of rows that one fit scored."""
    held_out, obs = card.held_out, card.held_out.cases.obs
    folds = None if held_out.folds is None else held_out.folds[held_out.cases.entries]
    pairs = Pairs(*event.happened(obs)[:2], None, "The AUC needs an event and a non-event.")
    # A fold's own rows are ranked fairly as they are.
    risks = event.ranked_risks(card) if folds is None else event.risks(card)
    return [{"auc": by_rank(pairs, obs.weights, risk, folds)} for risk in risks.T]


def auc_table(card: Scorecard, event: Event, alpha: float) -> pd.DataFrame:
    cases, happened = card.held_out.cases, event.happened(card.held_out.cases.obs)
    sides = [cases.take(np.flatnonzero(side)) for side in happened[:2]]
    card = replace(card, measures=partial(aucs, event))
    return measure_table(card, card.statistics(), alpha, sides=sides)
