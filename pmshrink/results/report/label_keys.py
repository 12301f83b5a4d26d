"""A warning for keys of `labels=` that can name nothing, as a misspelt one can't."""

import warnings
from collections.abc import Iterable
from pathlib import Path

from pmshrink._base.options import suggestion
from pmshrink._base.text import listed
from pmshrink.data import Dataset
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.labels import match_labels
from pmshrink.results.report.labels import predicted_column

#: A warning that skips these files points at the user's own line.
PACKAGE = str(Path(__file__).parents[2])


def warn_of_unknown_keys(keys: Iterable[object], dataset: Dataset) -> None:
    """Warn of keys that name nothing in the table. One mapping can then serve all its models."""
    known, unknown = _names_in(dataset), []
    for key in keys:
        name = str(key[0] if isinstance(key, tuple) else key)
        if name not in known:
            # A saved fit has forgotten the columns that it doesn't use.
            unknown += [] if dataset.lost_columns else [name]
        elif isinstance(key, tuple):
            levels = _levels_of(name, dataset)
            if levels and match_labels([label_of(key[1])], levels)[0] < 0:
                _warn(f"labels has {key!r}, but the levels of {name!r} are {listed(levels, 10)}.")
    if unknown:
        _warn(
            f"labels has {listed(dict.fromkeys(unknown))}, but the table has no such column, and "
            f"the fit no such term or coefficient.{suggestion(unknown[0], known)}"
        )


def _warn(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=(PACKAGE,))


def _names_in(dataset: Dataset) -> set[str]:
    design, outcome = dataset.design, dataset.outcome
    return {
        "Intercept",
        outcome.name,
        predicted_column(outcome),
        *dataset.names,
        *design.column_names,
        *(term.name for term in design.terms),
        *(name for block in design.blocks for name in (*block.names, *block.grouping_names)),
        *(part.expression.label for part in design.parts.values()),
    }


def _levels_of(name: str, dataset: Dataset) -> list[str]:
    if name == dataset.outcome.name:
        return [label_of(each) for each in dataset.family.classes]
    part = dataset.design.factors.get(name)
    return list(part.levels or ()) if part else []
