"""From a table or a formula to terms, a matrix and an outcome."""

from pmshrink.design.dataset import Dataset
from pmshrink.design.design import Design
from pmshrink.design.frames import as_frame
from pmshrink.design.outcome import Outcome
from pmshrink.design.scaling import Scaling
from pmshrink.design.terms import Term
from pmshrink.design.weights import Weights

__all__ = ["Dataset", "Design", "Outcome", "Scaling", "Term", "Weights", "as_frame"]
