"""What a check of a family's assumptions is given, and what it finds."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from pmshrink._base.arrays import Floats, Ints
from pmshrink.families.observations import Observations
from pmshrink.families.parameters import Named


class Terms(NamedTuple):
    """A model's terms. Term `t` is the columns of `X` from `starts[t]` to `starts[t + 1]`."""

    X: Floats
    starts: Ints
    names: Sequence[str]
    #: For each term that reads a single variable, that variable as a formula spells it.
    variables: Mapping[str, str] = {}
    #: Those of these terms whose variable is a factor.
    factors: Collection[str] = ()


class Fitted(NamedTuple):
    """A model at its posterior means, on the training rows of positive weight."""

    obs: Observations
    #: Rows x predictors.
    eta: Floats
    named: Named
    terms: Terms
    #: The effective number of parameters that were fitted.
    parameters: float
    #: The predictors' labels, where there are several.
    labels: Sequence[str | float] = ()


class Finding(NamedTuple):
    """What a check adds to a summary: perhaps a warning, and lines for its header by label."""

    warning: str | None = None
    facts: Mapping[str, str] = {}


type Check = Callable[[Fitted], Finding]
