"""From the table and the command's options to a model."""

import re
import warnings
from argparse import Namespace

import pandas as pd

from pmshrink._base.text import listed
from pmshrink.data import Dataset
from pmshrink.data.outliers import dominant_value_warning
from pmshrink.data.tables.columns import label_of
from pmshrink.model import Model

# The options that go to the model under their own names.
_PASSED = (
    "family",
    "weights",
    "weight_type",
    "offset",
    "trials",
    "event",
    "censored",
    "id",
    "missing",
)


def model_of(table: pd.DataFrame, args: Namespace) -> Model:
    options = {name: getattr(args, name) for name in _PASSED}
    options["blocks"] = dict(args.blocks) if args.blocks else None
    table = table.drop(columns=[*args.drop, *_only_held_out(args)])
    if args.grades:
        table = table.assign(**{str(args.outcome): _graded(table, args.outcome, args.grades)})
    if args.formula is None:
        return Model(
            table,
            args.outcome or "malignant",
            status=args.status,
            entry=args.entry,
            strata=args.strata or None,
            group_effects=args.group_effects or None,
            unpenalized=args.unpenalized,
            **options,
        )
    # `Model.from_formula` would let the formula read this function's variables.
    dataset = Dataset.from_formula(args.formula, table, **options)
    if message := dominant_value_warning(dataset):
        warnings.warn(message, stacklevel=2)
    return Model.from_dataset(dataset, unpenalized=args.unpenalized)


def _only_held_out(args: Namespace) -> list[str]:
    """Name the column of --hold-out, unless the model is told to use it. It is no predictor."""
    if args.hold_out is None:
        return []
    named = [args.formula, args.outcome, args.id, *args.strata, *args.group_effects]
    is_named = re.compile(rf"(?<!\w){re.escape(args.hold_out)}(?!\w)").search
    return [] if any(map(is_named, filter(None, [*named, *args.unpenalized]))) else [args.hold_out]


def _graded(table: pd.DataFrame, outcome: str | None, grades: list[str]) -> pd.Series:
    """Give the outcome's labels their order, which a text file can't hold."""
    if outcome is None:
        raise ValueError("--grades orders the labels of OUTCOME, so name that after the file.")
    labels = table[outcome].astype(object).map(label_of, na_action="ignore")
    if unknown := sorted(set(labels.dropna()) - set(grades)):
        raise ValueError(f"--grades leaves out {listed(unknown)}, which {outcome!r} holds.")
    return labels.astype(pd.CategoricalDtype(list(dict.fromkeys(grades)), ordered=True))
