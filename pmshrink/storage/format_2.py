"""Upgrade a manifest of format 2 to format 3, in memory.

Format 2 has no held-out KL, no equation for a submodel, no ceiling on tau, and no record of the
codes that a condition such as `s == 1` was trained on. docs/file-format.md says what stands in for
each.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink.data import Dataset, Outcome
from pmshrink.data.conditions import with_known_values, with_named_labels
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.tables.labels import match_labels
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.designs import DESIGN, OUTCOME
from pmshrink.storage.models import DATASET


def upgraded_from_format_2(kind: str, stored: Json, reader: Reader) -> Json:
    """Turn a result's entry of format 2 into one of format 3."""
    return {"Fit": _fit, "Selection": _selection, "Submodel": _submodel}[kind](stored, reader)


def _fit(stored: Json, reader: Reader) -> Json:
    entry = stored["model"]["dataset"]
    dataset = with_codes_of_rows(DATASET.read(entry, reader))
    # Designs and outcomes hold no arrays, so the writer stays empty. The rows are not read again.
    entry = entry | {
        "design": DESIGN.write(dataset.design, Writer()),
        "outcome": OUTCOME.write(dataset.outcome, Writer()),
        "X": dataset.X,
        "rest": dataset.rest,
    }
    prior = stored["model"]["prior"]
    if prior["name"] == "RegularizedHorseshoe" and dataset.family.mean_range == (0, 1):
        prior = prior | {"arguments": prior["arguments"] | {"ceiling": None}}
    return stored | {"model": stored["model"] | {"dataset": entry, "prior": prior}}


def _submodel(stored: Json, reader: Reader) -> Json:
    outcome = with_codes_of_outcome(OUTCOME.read(stored["outcome"], reader))
    return stored | {"outcome": OUTCOME.write(outcome, Writer()), "one_point": None}


def _selection(stored: Json, reader: Reader) -> Json:
    if (validation := stored["validation"]) is not None:
        # Without a held-out KL the elpd alone decides, so it suggests the size that it did.
        validation = validation | {"rule": validation["rule"] | {"kl": None}}
    submodels = [_submodel(submodel, reader) for submodel in stored["submodels"]]
    return stored | {"submodels": submodels, "validation": validation}


def with_codes_of_rows(dataset: Dataset) -> Dataset:
    """Let each condition that knows no codes learn them from the training rows."""
    design, sources = dataset.design, dataset.outcome.sources
    expressions = [part.expression for part in design.parts.values()]
    if not any(each.tests and not each.known for each in [*expressions, *sources.values()]):
        return dataset
    table, quantities = dataset.table, set(design.plain[0])
    for part in design.parts.values():
        if part.levels is None or not part.expression.is_column:
            quantities |= part.expression.quantities
    parts = {
        number: replace(part, expression=_learnt(part.expression, table, quantities, None))
        for number, part in design.parts.items()
    }
    sources = {role: _learnt(each, table, each.quantities, role) for role, each in sources.items()}
    outcome = replace(dataset.outcome, sources=sources)
    return replace(dataset, design=replace(design, parts=parts), outcome=outcome)


def with_codes_of_outcome(outcome: Outcome) -> Outcome:
    """Give an outcome's conditions the codes that a submodel's file shows without any rows."""
    sources = dict(outcome.sources)
    for role in sources.keys() & {"y", "status"}:
        sources[role] = with_named_labels(sources[role])
    if "status" in sources and outcome.censored:
        sources["status"] = _closed_status(sources["status"], outcome.censored)
    return replace(outcome, sources=sources)


def _learnt(
    old: Expression, table: pd.DataFrame, quantities: Collection[str], role: str | None
) -> Expression:
    """Teach an expression its codes, unless it would then read the training rows differently."""
    if old.known or not old.tests:
        return old
    try:
        new = with_known_values(old, table, [], quantities, role)
        before, after = (each.evaluate(table, {}, np.ones(len(table)))[0] for each in (old, new))
    except ValueError:  # today's rules for labels refuse its table
        return old
    return new if np.array_equal(before, after) else old


def _closed_status(status: Expression, censored: tuple[str, ...]) -> Expression:
    """Give a status its codes where it names the events', as `s == 1` does and `s != 0` doesn't."""
    name, *others = status.variables
    test = status.tests.get(name)
    if others or test is None or test.places != 1 or not test.named or status.quantities:
        return status
    if (match_labels(censored, test.named) >= 0).any():
        return status
    if name not in status.text:
        censored = tuple({"False": "0", "True": "1"}.get(code, code) for code in censored)
    return replace(status, known={name: (*censored, *test.named)}, closed=(name,))
