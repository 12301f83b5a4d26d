"""What the score tests of a family's assumption share. Each tests every term by itself."""

from collections.abc import Callable

import numpy as np

from pmshrink._base.arrays import Floats, Ints, chunks
from pmshrink._base.text import counted, listed
from pmshrink.families.checks.base import Finding, Terms

_LEVEL = 0.05  # the chance of a false alarm, over all terms together


def by_term(terms: Terms, test: Callable[[Floats], Floats], cells: int) -> Floats:
    """Find each term's p-value by `test`, which needs so many `cells` for each row and column.

    `test` takes terms of equal width, as rows x terms x columns, centred and at most 1 in size.
    """
    found, widths = np.empty(len(terms.names)), np.diff(terms.starts)
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for part in chunks(len(alike), cells * len(terms.X) * width):
            columns = terms.X[:, terms.starts[alike[part], None] + np.arange(width)]
            columns = columns - columns.mean(axis=0)
            columns /= np.where(columns.any(axis=0), np.abs(columns).max(axis=0), 1)
            found[alike[part]] = test(columns)
    return found


def inverse_and_rank(information: Floats, observations: float) -> tuple[Floats, Ints]:
    """Find the pseudo-inverse and the rank of each of a stack of information matrices."""
    values, vectors = np.linalg.eigh(information)
    real = values > 1e-10 * observations  # the columns are at most 1, so less is rounding
    return (vectors / np.where(real, values, np.inf)[:, None]) @ vectors.mT, real.sum(axis=1)


def offenders(p_values: Floats) -> list[int]:
    """List the terms that fail, by Bonferroni, from the worst on."""
    return [at for at in np.argsort(p_values).tolist() if len(p_values) * p_values[at] < _LEVEL]


def verdict(label: str, terms: Terms, p_values: Floats, warning: str) -> Finding:
    """Report the terms that fail. `warning` has fields `terms` and `evidence`."""
    count = len(terms.names)
    adjusted = count * p_values
    offending = [terms.names[at] for at in offenders(p_values)]
    if not offending:
        return Finding(None, {label: "no term offends"})
    evidence = f"smallest p {adjusted.min():.1g}, adjusted for {counted(count, 'term')}"
    warning = warning.format(terms=listed(offending, 10), evidence=evidence)
    return Finding(warning, {label: f"{counted(len(offending), 'term')} in doubt"})
