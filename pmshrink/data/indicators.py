"""Find a design's indicators: columns with two values that are 1 apart, such as 0 and 1."""

from fractions import Fraction

import numpy as np

from pmshrink._base.arrays import Bools, Floats, chunks
from pmshrink.data.dataset import Dataset
from pmshrink.data.design import Design
from pmshrink.data.tables.columns import gap_matrix

# With these limits, about one measurement in 10,000 of those with an SD below 0.5 is mistaken.
_MOST_ROWS, _ROUNDING = 10**5, 1e-14


def indicators_in(design: Design, dataset: Dataset) -> Bools:
    """Mark a design's indicators from the training rows. A filled gap is no third value."""
    place = {name: at for at, name in enumerate(dataset.design.column_names)}
    columns = np.array([place[name] for name in design.column_names], np.intp)
    rows, found = np.flatnonzero(dataset.obs.mass > 0), np.zeros(len(columns), bool)
    reads = [term.variables for term in design.terms for _ in term.columns]
    for part in chunks(len(columns), len(rows)):
        X = dataset.X[np.ix_(rows, columns[part])]
        low, high = X.min(axis=0), X.max(axis=0)
        between = (low < X) & (high > X)
        found[part] = high - low == 1
        for at in np.flatnonzero(found[part] & between.any(axis=0)):
            filled = gap_matrix(dataset.table, reads[part][at]).any(axis=1)[rows]
            found[part.start + at] = filled[between[:, at]].all()
    return found


def indicators_implied_by(design: Design, column_sd: Floats) -> Bools:
    """Mark a design's indicators without any rows, from its factors and its columns' SDs.

    This misses a numeric indicator that has gaps or fractional weights.
    """
    of_factors = [
        bool(term.recipe) and all(design.parts[n].levels is not None for n, _ in term.recipe)
        for term in design.terms
        for _ in term.columns
    ]
    return np.array(of_factors, bool) | np.array([_is_of_a_share(sd) for sd in column_sd], bool)


def _is_of_a_share(sd: float) -> bool:
    """Say whether an SD is an indicator's: its square is p (1 - p) for a simple fraction p."""
    if not 0 < sd**2 < 0.25 + _ROUNDING:
        return False
    share = Fraction(0.5 - np.sqrt(max(0.25 - sd**2, 0))).limit_denominator(_MOST_ROWS)
    return bool(share > 0 and abs(share * (1 - share) - sd**2) < _ROUNDING)
