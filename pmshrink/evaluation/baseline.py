"""Refusal of a baseline whose scores can't be paired with the result's."""

import numpy as np

from pmshrink._base.text import listed
from pmshrink.data import Dataset, Outcome
from pmshrink.families import Observations


def require_same_outcome(ours: Outcome, theirs: Outcome) -> None:
    if ours.family.outcome_type.name != theirs.family.outcome_type.name:
        raise ValueError(
            f"The baseline is {theirs.family.name} and the result {ours.family.name}, so their "
            "scores can't be compared."
        )
    if _is_named(ours) and _is_named(theirs) and ours.name != theirs.name:
        raise ValueError(
            f"The baseline's outcome is {theirs.name!r}, and the result's is {ours.name!r}. "
            "Fit both to the same outcome."
        )
    causes = [x.family.axis.labels[1:] * x.family.axis.is_separate for x in (ours, theirs)]
    if causes[0] != causes[1]:
        raise ValueError(
            f"The baseline's competing causes are {listed(causes[1]) or 'none'}, and the result's "
            f"{listed(causes[0]) or 'none'}. Fit both with the same event and censored=."
        )
    if ours.family.classes and ours.labels != theirs.labels:
        raise ValueError(
            f"The baseline's levels are {listed(theirs.family.classes, 12)}, and the result's "
            f"{listed(ours.family.classes, 12)}. Fit both to the same outcome column."
        )
    if ours.labels and theirs.labels and ours.labels != theirs.labels:
        raise ValueError(
            f"The baseline's event is {theirs.event!r}, and the result's is {ours.event!r}. "
            "Fit both with the same event."
        )


def require_same_rows(ours: Dataset, theirs: Dataset) -> None:
    remedy = (
        "Paired cross-validation needs the same rows in the same order. Fit both to one table, "
        'and with missing="drop" drop the incomplete rows first.'
    )
    if len(ours.obs) != len(theirs.obs):
        raise ValueError(
            f"The baseline was fitted to {len(theirs.obs):,} rows, and the result to "
            f"{len(ours.obs):,}. {remedy}"
        )
    if ours.has_index and theirs.has_index:
        same = ours.index.equals(theirs.index)
    else:
        same = ours.n_given != theirs.n_given or np.array_equal(ours.kept, theirs.kept)
    if not same:
        raise ValueError(f"The baseline was fitted to other rows than the result. {remedy}")
    weighted = [(dataset.obs.weights != 1).any() for dataset in (ours, theirs)]
    if all(weighted) and ours.weights.type != theirs.weights.type:
        raise ValueError(
            f"The baseline has {theirs.weights.type} weights, and the result {ours.weights.type} "
            "weights. Fit both with the same weights and weight_type."
        )
    require_same_values(ours.obs, theirs.obs, remedy)
    if (ours.obs.people is None) != (theirs.obs.people is None):
        raise ValueError("Only one model has several rows a person. Fit both with the same id=.")


def require_same_values(ours: Observations, theirs: Observations, remedy: str) -> None:
    """Refuse outcomes, times, trials or weights that differ. Offsets are part of a model."""
    pairs = {
        "outcomes": (ours.y, theirs.y),
        "times": (ours.as_given["y"], theirs.as_given["y"]),
        "trials": (ours.trials, theirs.trials),
        "weights": (ours.weights, theirs.weights),
    }
    if ours.follow_up and theirs.follow_up:
        pairs["statuses"] = ours.follow_up.status, theirs.follow_up.status
        pairs["entries"] = ours.follow_up.entries, theirs.follow_up.entries
    for what, pair in pairs.items():
        differ = ~np.isclose(*pair, rtol=1e-12, atol=0)
        if differ.any():
            raise ValueError(
                f"The baseline's {what} differ from the result's in {differ.sum():,} of "
                f"{len(ours):,} rows. {remedy}"
            )


def _is_named(outcome: Outcome) -> bool:
    """Test whether the outcome has a name of its own. One given as an array is just called "y"."""
    return "y" in outcome.sources or outcome.name != "y"
