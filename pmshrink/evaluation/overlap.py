"""Finding training rows among the rows that are offered as new.

Equal rows are not enough: with a few discrete columns, most new rows equal some training row.
So each rule asks for more agreement than two samples of one population would show.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import betainc, betaln

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data import Dataset, Weights
from pmshrink.data.tables.columns import holds_numbers, label_of
from pmshrink.data.tables.labels import distinct_labels, match_labels
from pmshrink.families import Observations

_BY_CHANCE = 1e-5  # matches that are less likely than this are no coincidence
_MORE_COLUMNS = 40  # beyond the model's own; enough to tell rows apart


def training_rows_among(
    training: Dataset,
    variables: Sequence[str],
    table: pd.DataFrame,
    obs: Observations,
    weights: Weights,
) -> int:
    """Estimate how many of the table's rows are training rows; 0 if chance explains the matches.

    `variables` are the columns that the scored model reads.
    """
    present = set(table.columns)
    own = [name for name in variables if name in present]
    if len(own) > 2 * _MORE_COLUMNS:  # rows that differ in a few need no look at thousands more
        first = _Rows(training, table[own[:_MORE_COLUMNS]], obs, weights)
        if not np.isin(first.pattern[first.is_new], first.pattern[~first.is_new]).any():
            return 0
    present.difference_update(own)
    more = [name for name in training.design.variables if name in present][:_MORE_COLUMNS]
    labels = _codes([training.index.to_flat_index().append(table.index.to_flat_index())])
    found = 0
    # More columns tell rows apart better, but the user may have changed those the model ignores.
    for names in [own + more, own] if more else [own]:
        rows = _Rows(training, table[names], obs, weights)
        found = max(found, _under_same_labels(rows, labels), _by_value(rows))
        # A stratified split gives equal numbers in a few columns, so this rule needs every column.
        if names == own + more:
            found = max(found, _in_same_numbers(rows))
    return found


class _Rows:
    """The training rows and then the new ones, with equal codes for equal values."""

    def __init__(
        self, training: Dataset, new: pd.DataFrame, obs: Observations, weights: Weights
    ) -> None:
        old, seen, sides = training.table[new.columns], training.obs, (training.weights, weights)
        columns = [_comparable(old[name], new[name]) for name in new.columns]
        given = obs.as_given  # which may lack an entry
        outcome = [_rounded(np.r_[x, given[k]]) for k, x in seen.as_given.items() if k in given]
        outcome.append(np.r_[seen.trials, obs.trials])
        self.is_new = np.repeat([False, True], [len(old), len(new)])
        self.predictors = _codes(columns) if columns else np.zeros(len(self.is_new), np.intp)
        #: A code for each distinct combination of the predictors and the outcome.
        self.pattern = _codes([self.predictors, *outcome])
        # Weights that are scaled anew for each table can't tell its rows from another's.
        are_counts = all(side.are_as_given for side in sides)
        self.weights = _rounded(np.r_[seen.weights, obs.weights] * are_counts)
        #: How many observations each row stands for.
        self.copies = np.concatenate([side.units for side in sides])
        #: Whether some column has so many digits that equal values are no coincidence.
        self.precise = any(_is_precise(column, self.is_new) for column in [*columns, outcome[0]])


def _under_same_labels(rows: _Rows, labels: Ints) -> int:
    """Count the new rows that equal the training row of the same index label, beyond chance."""
    is_new = rows.is_new
    values = _codes([rows.pattern, rows.weights])
    keys = _codes([labels, values])
    equal = is_new & np.isin(keys, keys[~is_new])
    # Two tables that are both numbered from 0 agree in some rows, but not in all.
    if len(np.unique(labels[equal])) < len(np.intersect1d(labels[is_new], labels[~is_new])):
        return 0
    shares = np.bincount(values[~is_new]) / np.count_nonzero(~is_new)
    chance = np.prod(shares[values[equal][np.unique(labels[equal], return_index=True)[1]]])
    return int(equal.sum()) if chance < _BY_CHANCE else 0


def _in_same_numbers(rows: _Rows) -> int:
    """Count all new rows if they are the training table shuffled: each pattern just as often."""
    old, new = _counts(rows.pattern, rows.copies, rows.is_new)
    if not np.array_equal(old, new):
        return 0
    # The chance that a pattern's copies split evenly. The total fixes the commonest pattern's.
    even = np.exp(-betaln(old + 1, old + 1) - old * np.log(4)) / (2 * old + 1)
    chance = np.prod(np.sort(even)[1:])
    return int(rows.is_new.sum()) if chance < _BY_CHANCE else 0


def _by_value(rows: _Rows) -> int:
    """Estimate the new rows that equal some training row, beyond what chance explains."""
    is_new = rows.is_new
    shared = np.isin(rows.pattern, np.intersect1d(rows.pattern[is_new], rows.pattern[~is_new]))
    chance, excess = _chance_of_sharing(rows.pattern, rows.copies, is_new)
    if rows.precise:
        chance, excess = 0.0, 1.0
    if chance >= _BY_CHANCE:
        return 0
    # A repeated experiment has the training rows' predictors, and some outcomes agree by chance.
    # It shows in the other rows, which match in everything but the outcome.
    others = rows.predictors[~shared], rows.copies[~shared], is_new[~shared]
    repeats = np.intersect1d(others[0][others[2]], others[0][~others[2]])
    matches = int((shared & is_new).sum())
    if len(repeats) > 0.02 * matches and (rows.precise or _chance_of_sharing(*others)[0] < 0.05):
        return 0
    return round(excess * matches)


def _chance_of_sharing(codes: Ints, copies: Floats, is_new: Bools) -> tuple[float, float]:
    """Find the chance that a random split would put so many rare patterns on both sides.

    Also returns the share of those patterns that chance doesn't explain.
    """
    old, new = _counts(codes, copies, is_new)
    if not (old.any() and new.any()):
        return 1.0, 0.0
    total, share = old + new, new.sum() / copies.sum()
    on_both = 1 - share**total - (1 - share) ** total
    rare = (total > 1) & (on_both < 0.9)
    count, found = rare.sum(), (rare & (old > 0) & (new > 0)).sum()
    if not found:
        return 1.0, 0.0
    expected = on_both[rare].mean()
    excess = (found / count - expected) / (1 - expected) * count / found
    # The binomial's upper tail.
    return float(betainc(found, count - found + 1, expected)), float(excess)


def _counts(codes: Ints, copies: Floats, is_new: Bools) -> tuple[Floats, Floats]:
    return np.bincount(codes, copies * ~is_new), np.bincount(codes, copies * is_new)


def _codes(columns: Sequence[np.ndarray | pd.Index]) -> Ints:
    codes = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        own, values = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(values) + own)[0]
    return codes


def _comparable(old: pd.Series, new: pd.Series) -> np.ndarray:
    if holds_numbers(old) and holds_numbers(new):
        return _rounded(np.concatenate([s.to_numpy(float, na_value=np.nan) for s in (old, new)]))
    (old_codes, levels), (new_codes, values) = distinct_labels(old), distinct_labels(new)
    places = match_labels([*map(label_of, values)], [*map(label_of, levels)])
    places = np.where(places < 0, len(levels) + np.arange(len(values)), places)
    return np.r_[old_codes, np.append(places, -1)[new_codes]]


def _rounded(values: Floats) -> Floats:
    """Round to single precision, which a value keeps on its way through a text file or float32."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(mantissa.astype(np.float32).astype(float), exponent)


def _is_precise(column: np.ndarray, is_new: Bools) -> bool:
    if column.dtype != float or not all(pd.Index(column[s]).is_unique for s in (is_new, ~is_new)):
        return False
    sample = column[~is_new][:100]
    return bool(np.mean([f"{value:.5g}" != f"{value:.7g}" for value in sample]) > 0.5)
