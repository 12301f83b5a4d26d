from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from pmshrink._base.arrays import Floats, Ints

class Status(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    NO_DESCENT = 2
    NOT_FINITE = 3

def instruction_set() -> str: ...
def use_portable_loops(portable: bool) -> None: ...
def means_of(case: str, eta: Floats) -> Floats: ...
def saturated_loss(case: str, means: Floats, dispersions: Floats, share: Floats) -> Floats: ...
def hazard_targets(
    eta: Floats, log_baseline: Floats, uncensored: Floats, share: Floats
) -> Floats: ...
def hazard_width(rows: int, intervals: int) -> int: ...
def project(
    case: str,
    means: Floats,
    dispersions: Floats,
    share: Floats,
    offset: Floats,
    basis: Floats,
    which: Ints,
    coefficients: Floats,
    tolerance: float,
    max_iterations: int = 2000,
    log_baselines: Floats | None = None,
    groups: GroupPattern | None = None,
) -> tuple[Floats, Floats, NDArray[np.int8]]: ...

CENSORING_TERMS: int
HAZARD_EXTRAS: int
IN_SPAN: float
ROUNDING: float

class NotConverged(Exception): ...

class GroupPattern:
    def __init__(self, *arrays: object) -> None: ...

class Columns:
    def __init__(
        self, values: Floats, places: Ints, starts: Ints, parents: Ints, parent_starts: Ints
    ) -> None: ...

class Search:
    def run(self, search: int, room: int) -> tuple[int, ...]: ...
    def first_promises(self, search: int) -> tuple[Floats, Floats]: ...

class LeastSquaresSearch(Search):
    def __init__(self, *arguments: object) -> None: ...

class IrlsSearch(Search):
    def __init__(
        self,
        saturated: Floats,
        root_fits: Floats,
        root_kl: Floats,
        *arguments: object,
        penalty: tuple[Floats, Floats] | None = None,
        groups: GroupPattern | None = None,
    ) -> None: ...
