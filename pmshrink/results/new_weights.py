"""What the weights of new rows mean."""

from typing import Any

from pmshrink._base.arrays import Floats
from pmshrink.data import Outcome, Weights
from pmshrink.data.weights import weight_type_of


def new_weights(outcome: Outcome, values: Floats, option: Any, weight_type: str | None) -> Weights:
    """Give a type to the `values` that were read for the user's option `weights`."""
    source = outcome.sources.get("weights")
    if source and (option is None or (isinstance(option, str) and option == source.label)):
        # The column that was named at fitting means what it meant there.
        weight_type = weight_type or outcome.weight_type
    return Weights.of(values, weight_type or weight_type_of(values))
