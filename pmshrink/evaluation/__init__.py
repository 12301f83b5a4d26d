"""How well a fit or a submodel predicts rows that it has not seen."""

from pmshrink.evaluation.blocks import compare_blocks
from pmshrink.evaluation.evaluating import evaluate
from pmshrink.evaluation.result import Evaluation

__all__ = ["Evaluation", "compare_blocks", "evaluate"]
