"""How well a fit or a submodel predicts rows that it has not seen."""

from pmshrink.evaluation.evaluating import evaluate
from pmshrink.evaluation.result import Evaluation

__all__ = ["Evaluation", "evaluate"]
