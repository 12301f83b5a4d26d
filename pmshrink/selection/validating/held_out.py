"""What a cross-validation found."""

from dataclasses import dataclass

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.text import counted
from pmshrink.data import Weights
from pmshrink.selection.search import Path
from pmshrink.selection.validating.scores import Scores
from pmshrink.validation.subsample import Subsample


@dataclass(frozen=True, eq=False)
class HeldOut:
    scores: Scores
    #: How much weight each entry of `scores` stands for.
    counts: Floats
    #: Each model's AUC on all rows, where the family has one.
    auc: Floats | None
    #: The path of each held-out row or fold, and how much it counts.
    paths: list[Path]
    path_weights: Floats
    #: Each entry's fold, for K-fold.
    folds: Ints | None = None
    #: Where only a sample of the rows was validated: every row's score on the full-data path.
    surrogate: Scores | None = None
    subsample: Subsample | None = None
    #: One entry a refit: what went wrong in its sampling, if anything.
    refit_trouble: tuple[tuple[str, ...], ...] = ()
    #: The largest error that the subsample adds to an AUC, in that AUC's standard errors.
    auc_imprecision: float = 0.0

    def notes(self, weights: Weights, by_user: bool) -> list[str]:
        """Sentences on how weighted rows were held out, and on how the refits went.

        Refits `by_user` take whole rows, and tell nothing of their sampling.
        """
        notes, refits = [], counted(len(self.refit_trouble), "refit")
        if weights.note:
            notes.append(weights.note)
        elif self.refit_trouble and by_user and weights.values.max() > 1:
            notes.append("Whole rows were held out, with all their copies, as refit= takes rows.")
        if troubled := [trouble for trouble in self.refit_trouble if trouble]:
            first = " ".join(troubled[0])
            notes.append(f"{len(troubled)} of {refits} had sampling trouble. The first: {first}")
        elif self.refit_trouble and not by_user:
            notes.append(f"No sampling trouble was reported in {refits}.")
        return notes
