"""From a table or a formula to terms, a matrix and an outcome."""

from pmshrink.data.dataset import Dataset
from pmshrink.data.design import Design
from pmshrink.data.groups.block import BLOCK_EFFECTS, BLOCK_SCALES
from pmshrink.data.outcome import Outcome
from pmshrink.data.scaling import Scaling
from pmshrink.data.tables.frames import as_frame
from pmshrink.data.terms import Term
from pmshrink.data.weights import Weights

__all__ = [
    "BLOCK_EFFECTS",
    "BLOCK_SCALES",
    "Dataset",
    "Design",
    "Outcome",
    "Scaling",
    "Term",
    "Weights",
    "as_frame",
]
