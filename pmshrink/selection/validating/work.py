"""The sizes of table at which LOO takes several times as long as five refits."""

from pmshrink.selection.procedure import Run


def loo_is_too_slow(run: Run) -> bool:
    """Tell whether K-fold, which is noisier and trains on fewer rows, should replace LOO."""
    refitter, (rows, columns) = run.reference.refitter, run.reference.dataset.X.shape
    if refitter is None or not refitter.is_quick:
        return refitter is not None and run.space.is_large
    # LOO weighs every row under every draw, which outlasts the refits.
    if run.space.family.projection == "least_squares":
        return rows >= 1500
    # With few rows a column, each row's search finds its own terms, and each set needs iterations.
    return rows >= 2000 or columns >= max(50, rows / 5)
