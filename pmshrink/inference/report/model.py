"""What a model is, before it is fitted: the way to check how a table was read."""

from typing import TYPE_CHECKING

import pandas as pd

from pmshrink._base.text import listed
from pmshrink.data import Design, Term
from pmshrink.data.tables.columns import gap_matrix
from pmshrink.inference.report.summary import data_facts, prior_fact
from pmshrink.inference.specification import Specification
from pmshrink.results.report.summary import make_summary

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

_MOST_TERMS, _MOST_LEVELS = 25, 6


def model_summary(model: Specification) -> "Summary":
    """Summarize a model's rows, its prior, and how each of its terms was read."""
    dataset, design = model.dataset, model.dataset.design
    facts = data_facts(model)
    facts["Prior"] = prior_fact(model)
    if design.imputations:
        facts["Imputations"] = str(design.imputations)
    terms, rows = design.terms[:_MOST_TERMS], dataset.table
    table = pd.DataFrame(
        {
            "read as": [_coding(design, term) for term in terms],
            "columns": [len(term.columns) for term in terms],
            "penalized": ["no" if term.name in model.unpenalized else "yes" for term in terms],
        },
        pd.Index([term.name for term in terms], name="term"),
    )
    if design.column_blocks:
        table["block"] = design.block_of_terms[: len(terms)]
        sizes = (f"{name} {len(own):,}" for name, own in design.column_blocks.items())
        facts["Variables by block"] = ", ".join(sizes)
    if design.fills is not None:
        table["gaps"] = [int(gap_matrix(rows, t.variables).any(axis=1).sum()) for t in terms]
    notes = [*dataset.notes, *filter(None, [dataset.weights.note, dataset.outcome.note])]
    if len(terms) < len(design.terms):
        notes.append(f"Showing the first {len(terms)} of {len(design.terms):,} terms.")
    return make_summary("Model, before fitting", facts, [table] if terms else [], notes)


def _coding(design: Design, term: Term) -> str:
    if len(term.recipe) > 1:
        return "interaction"
    levels = design.parts[term.recipe[0][0]].levels if term.recipe else None
    if levels is not None:
        return f"factor: {listed(levels, _MOST_LEVELS)}"
    return "number" if len(term.columns) == 1 else "curve"
