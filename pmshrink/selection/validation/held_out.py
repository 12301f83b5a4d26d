"""What a cross-validation found."""

from dataclasses import dataclass

from pmshrink.arrays import Floats, Ints
from pmshrink.selection.search import Path
from pmshrink.selection.validation.scores import Scores


@dataclass(frozen=True, eq=False)
class HeldOut:
    scores: Scores
    #: How much of its row's weight each entry of `scores` stands for.
    counts: Floats
    #: Each model's AUC, where the family has one.
    auc: Floats | None
    #: The path of each held-out row or fold, and how much it counts.
    paths: list[Path]
    path_weights: Floats
    #: Each entry's fold, for K-fold.
    folds: Ints | None = None
    #: Where only a sample of the rows was validated: every row's score on the full-data path.
    surrogate: Scores | None = None
    #: One entry a refit: what went wrong in its sampling, if anything.
    refit_trouble: tuple[tuple[str, ...], ...] = ()
