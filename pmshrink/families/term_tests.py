"""What the score tests of a family's assumption share. Each tests every term by itself."""

from collections.abc import Callable

import numpy as np

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink._base.text import counted, listed
from pmshrink.families.base import Check, Terms

_LEVEL = 0.05  # the chance of a false alarm, over all terms together


def by_term(terms: Terms, test: Callable[[Floats], Floats], cells: int) -> Floats:
    """`test` takes terms of equal width, as rows x terms x columns, centred and at most 1.

    It needs so many `cells` for each row and column.
    """
    found, widths = np.empty(len(terms.names)), np.diff(terms.starts)
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for part in blocks(len(alike), cells * len(terms.X) * width):
            columns = terms.X[:, terms.starts[alike[part], None] + np.arange(width)]
            columns = columns - columns.mean(axis=0)
            columns /= np.where(columns.any(axis=0), np.abs(columns).max(axis=0), 1)
            found[alike[part]] = test(columns)
    return found


def inverse_and_rank(information: Floats, observations: float) -> tuple[Floats, Ints]:
    """Of a stack of matrices. The columns are at most 1, so less than this is rounding."""
    values, vectors = np.linalg.eigh(information)
    real = values > 1e-10 * observations
    return (vectors / np.where(real, values, np.inf)[:, None]) @ vectors.mT, real.sum(axis=1)


def verdict(label: str, terms: Terms, p_values: Floats, warning: str) -> Check:
    """`warning` has the fields `terms` and `evidence`."""
    count = len(terms.names)
    adjusted = count * p_values
    offending = [terms.names[t] for t in np.argsort(adjusted) if adjusted[t] < _LEVEL]
    if not offending:
        return Check(label, "no term offends", None)
    evidence = f"smallest p {adjusted.min():.1g}, adjusted for {counted(count, 'term')}"
    warning = warning.format(terms=listed(offending, 10), evidence=evidence)
    return Check(label, f"{counted(len(offending), 'term')} in doubt", warning)
