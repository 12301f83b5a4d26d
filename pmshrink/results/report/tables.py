"""The parts of a summary that fits and submodels share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, chunks
from pmshrink._base.options import fraction
from pmshrink.data import Design, Outcome
from pmshrink.results.report.figures import to_precision
from pmshrink.results.report.labels import NO_LABELS, Labels, predicted_column


def column_sds(draws: Floats) -> Floats:
    """Compute the SD of each column, without a temporary the size of the draws."""
    if len(draws) == 1:
        return np.full(draws.shape[1], np.nan)
    parts = chunks(draws.shape[1], len(draws))
    return np.concatenate([draws[:, part].std(axis=0, ddof=1) for part in parts])


def central_intervals(draws: Floats, alpha: float) -> Floats:
    """Compute each column's central interval, as columns x (lower, upper)."""
    tail = fraction("alpha", alpha) / 2
    parts = chunks(draws.shape[1], len(draws))
    ends = [np.quantile(draws[:, part], [tail, 1 - tail], axis=0).T for part in parts]
    return np.vstack([np.empty((0, 2)), *ends])


def estimate_table(draws: Floats, names: Sequence[str], alpha: float) -> pd.DataFrame:
    """Tabulate each column's mean, SD and interval, rounded to suit its SD."""
    ends = central_intervals(draws, alpha)
    # The mean of equal values can be off by a rounding error, which would pass for an SD.
    sds = np.where(np.ptp(draws, axis=0) > 0, column_sds(draws), 0.0)
    rows = [
        to_precision([mean, sd, lower, upper], sd)
        for mean, sd, (lower, upper) in zip(draws.mean(axis=0), sds, ends, strict=True)
    ]
    headers = ["mean", "sd", f"{50 * alpha:g}%", f"{100 - 50 * alpha:g}%"]
    return pd.DataFrame(rows, index=list(names), columns=headers)


def outcome_facts(outcome: Outcome, labels: Labels = NO_LABELS) -> dict[str, str]:
    """Give the lines of a summary's header that describe the outcome, by label."""
    family = outcome.family.name.replace("_", " ")
    facts = {"Outcome": labels.variable(outcome.name), "Family": family}
    if "status" in outcome.sources:
        facts["Status"] = labels.variable(outcome.sources["status"].label)
    if outcome.event is not None:
        facts["Event"] = labels.level(predicted_column(outcome), outcome.event)
    return facts


def block_facts(design: Design) -> dict[str, str]:
    """Give the lines of a summary's header that describe the sparse blocks, by label."""
    return {label: fact for block in design.blocks for label, fact in block.facts.items()}
