"""The sizes of table at which validation must go another way, to save time or memory."""

from pmshrink.data import Dataset
from pmshrink.data.lazy_columns import is_large
from pmshrink.families.survival import Survival
from pmshrink.selection.procedure import Run

# A fold holds several copies of the table, and most of all if it is wide.
_MOST_CELLS_AT_ONCE, _MOST_WIDE_AT_ONCE = 10_000_000, 1_500_000
# Of a table that is read in place, it holds several Gram matrices.
_MOST_COLUMNS_AT_ONCE = 1500
_ROWS_IF_SLOW = 300


def folds_fit_at_once(dataset: Dataset) -> bool:
    """Tell whether each core can have a fold of its own, without taking much memory."""
    if is_large(*dataset.X.shape) and not (dataset.design.is_relearnt or dataset.obs.blocks):
        return dataset.X.shape[1] <= _MOST_COLUMNS_AT_ONCE
    return dataset.X.size <= (_MOST_WIDE_AT_ONCE if dataset.is_wide else _MOST_CELLS_AT_ONCE)


def has_slow_projections(dataset: Dataset) -> bool:
    """Tell whether each draw takes several times as long to project as the rows would suggest.

    Causes, entry and strata give a baseline two to ten times the cells, and a curve is one term of
    six columns.
    """
    is_slow = isinstance(family := dataset.family, Survival) and not family.is_plain
    return (is_slow or bool(dataset.design.curves)) and len(dataset.obs) >= _ROWS_IF_SLOW


def loo_is_too_slow(run: Run) -> bool:
    """Tell whether K-fold, which is noisier and trains on fewer rows, should replace LOO."""
    refitter, (rows, columns) = run.reference.refitter, run.reference.dataset.X.shape
    if refitter is None or not refitter.is_quick:
        return refitter is not None and run.space.is_large
    if has_slow_projections(run.reference.dataset):
        return True
    # LOO weighs every row under every draw, which outlasts the refits.
    if run.space.family.projection == "least_squares":
        return rows >= 1500
    # With few rows a column, each row's search finds its own terms, and each set needs iterations.
    return rows >= 2000 or columns >= max(50, rows / 5)
