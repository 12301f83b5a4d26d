"""The sizes of table at which LOO takes several times as long as five refits."""

from pmshrink.selection.procedure import Run


def loo_is_too_slow(run: Run) -> bool:
    """Tell whether K-fold, which is noisier and trains on fewer rows, should replace LOO."""
    refitter, (rows, columns) = run.reference.refitter, run.reference.dataset.X.shape
    if refitter is None or not refitter.is_quick:
        return False
    # LOO weighs every row under every draw, which outlasts the refits unless columns are many.
    if run.space.family.projection == "least_squares":
        return rows >= 1500 and columns <= 3 * rows**0.5
    # With few rows a column, each row's search finds its own terms, and each set needs iterations.
    return (rows >= 2000 and columns <= 75) or columns >= max(50, rows / 5)
