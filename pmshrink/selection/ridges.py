"""The ridge that keeps a submodel of wide classes from chasing its training rows.

With more columns than rows, a draw gives most rows a probability near 0 or 1. Many sets of slopes
then match it about equally well, and the exact projection takes a huge one that fails on new rows.
"""

from collections.abc import Sequence

from pmshrink.selection.references.reference import Reference

#: The projections whose targets are probabilities.
_OF_PROBABILITIES = "logistic", "grades", "classes"
#: Where no panel comes near the reference, `select` tries these ridges in turn.
STRONGER_RIDGES = (3.0, 30.0, 300.0)


def default_ridge(reference: Reference, forced: Sequence[int]) -> float:
    """Give the ridge that goes with the search for new rows: 0, or at most 1/2.

    The ridge is weaker for near copies of columns, as in spectra, which need large slopes.
    """
    if reference.dataset.family.projection not in _OF_PROBABILITIES:
        return 0.0
    return min(reference.projecting.space(forced).penalty_strength, 1) / 2


def is_for_new_rows(reference: Reference) -> bool:
    """Say whether the search for new rows, and its ridge, are this reference's default."""
    return reference.dataset.is_wide and reference.draws.slopes is not None
