"""Outcomes that are logarithms, whose effects are ratios of geometric means."""

import math

from pmshrink.data import Outcome
from pmshrink.data.formula.tree import Call

GEOMETRIC_RATIO = "ratio of geometric means"
_UNITS = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}


def log_unit(outcome: Outcome) -> float | None:
    """Give the natural log of the base, if the model is linear in an outcome such as `log(y)`."""
    source = outcome.sources.get("y")
    if source is None or not outcome.family.has_identity_link:
        return None
    return _UNITS.get(root.function) if isinstance(root := source.tree, Call) else None


def ratio_label(outcome: Outcome) -> str | None:
    """Name the model's exponentiated effects, or give None if they mean nothing."""
    return GEOMETRIC_RATIO if log_unit(outcome) else outcome.family.ratio_label
