"""The section on the training rows: their number, their events, their variables and their gaps."""

import numpy as np
import pandas as pd

from pmshrink._base.text import counted
from pmshrink.data.tables.columns import gap_matrix, gaps_in, label_of, numbers_in
from pmshrink.reporting.page import Part, facts, table, text
from pmshrink.reporting.study import Study
from pmshrink.results.report.figures import significant
from pmshrink.results.report.tables import block_facts, outcome_facts

_MOST_GAPPY = 20


def participants(study: Study) -> list[Part]:
    parts = [facts(_counts(study))]
    if len(described := _variables(study)):
        unweighted = "" if (study.dataset.obs.weights == 1).all() else ", without weights"
        parts.append(table(described, f"The chosen model's variables in these rows{unweighted}."))
    return [*parts, _gaps(study)]


def _counts(study: Study) -> dict[str, str]:
    data = study.dataset
    obs, kind, units = data.obs, data.family.outcome_type, data.weights.units
    found = outcome_facts(data.outcome, study.names)
    found |= {"Rows given": f"{data.n_given:,}", "Rows used": f"{np.count_nonzero(obs.weights):,}"}
    if (obs.weights != 1).any():
        found["Weights"] = data.outcome.weight_type
    if kind.name == "events":
        events, trials = units @ obs.as_given["y"], units @ obs.trials
        found["Events"] = f"{events:,.10g} of {trials:,.10g}"
    elif not (own := kind.facts(obs, units)):
        found["Mean outcome"] = significant(float(obs.mean))
    else:
        found |= own
    found |= block_facts(data.design)
    return found | {"Candidate terms": f"{len(data.design.terms):,}"}


def _variables(study: Study) -> pd.DataFrame:
    """Describe each number of the submodel by its mean and SD, and each factor by its counts."""
    design, rows, names = study.small.design, study.dataset.table, study.names
    lines = []
    for name in design.variables:
        values, label = rows[name][~gaps_in(rows[name])], names.variable(name)
        if name in design.factors:
            for level, count in (
                values.map(label_of).astype(str).value_counts().sort_index().items()
            ):
                share = f"{count:,} ({count / len(values):.0%})"
                lines.append((f"{label}: {names.level(name, level)}", share))
        # Text that is only tested, as in I(name == "x"), may hold people's names.
        elif name not in design.text_variables:
            x = numbers_in(values)
            if np.isin(x, (0, 1)).all():
                lines.append((label, f"{x.sum():,.0f} ({x.mean():.0%})"))
            else:
                lines.append(
                    (label, f"{significant(x.mean(), 3)} ({significant(x.std(ddof=1), 3)})")
                )
    return pd.DataFrame(lines, columns=["variable", "mean (SD) or rows (%)"]).set_index("variable")


def _gaps(study: Study) -> Part:
    rows, variables = study.dataset.table, study.dataset.design.variables
    gaps = gap_matrix(rows, variables)
    if not gaps.any():
        return text("No row that was used has a gap in a predictor.")
    counts = pd.Series(gaps.sum(axis=0), [study.names.variable(name) for name in variables])
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    shown = counts.head(_MOST_GAPPY).rename_axis("variable").to_frame("gaps")
    shown["share of rows"] = [f"{count / len(rows):.1%}" for count in shown["gaps"]]
    some = f" These are the {len(shown)} with most." if len(shown) < len(counts) else ""
    where = f"{counted(gaps.any(axis=1).sum(), 'row')} and {counted(len(counts), 'variable')}"
    return table(shown, f"Gaps in the predictors, in {where}.{some}")
