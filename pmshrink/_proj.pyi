from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from pmshrink._base.arrays import Floats, Ints

class Status(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    NO_DESCENT = 2
    NOT_FINITE = 3

class Layout:
    likelihood: str
    rows: int
    levels: int
    intervals: int
    strata: int
    cells: int
    row_strata: Ints
    events: slice
    width: int
    predictors: int
    means: slice
    moves: slice
    extras: slice
    coefficients: slice
    def __init__(
        self,
        likelihood: str,
        rows: int,
        *,
        levels: int = 0,
        intervals: int = 0,
        strata: int = 1,
        row_strata: Ints | None = None,
        group_effects: int = 0,
    ) -> None: ...
    def unknowns(self, size: int) -> int: ...

class Penalty: ...

class Ridge(Penalty):
    def __init__(self, precision: Floats) -> None: ...

class GroupPattern:
    def __init__(self, values: Floats, is_exact: bool, **indices: NDArray[np.intc]) -> None: ...

class GroupPenalty(Penalty):
    def __init__(
        self, pattern: GroupPattern, effects: Floats, precisions: Floats, variances: Floats
    ) -> None: ...

def instruction_set() -> str: ...
def use_portable_loops(portable: bool) -> None: ...
def means_of(layout: Layout, eta: Floats) -> Floats: ...
def saturated_loss(
    layout: Layout, targets: Floats, dispersions: Floats, share: Floats
) -> Floats: ...
def hazard_targets(
    layout: Layout, eta: Floats, log_baseline: Floats, uncensored: Floats, share: Floats
) -> Floats: ...
def cause_targets(
    layout: Layout, risks: Floats, baselines: Floats, times: Floats, share: Floats
) -> Floats: ...
def project(
    layout: Layout,
    targets: Floats,
    dispersions: Floats,
    share: Floats,
    offset: Floats,
    basis: Floats,
    which: Ints,
    unknowns: Floats,
    tolerance: float,
    max_iterations: int = 2000,
    log_baselines: Floats | None = None,
    penalties: Sequence[Penalty] = (),
) -> tuple[Floats, NDArray[np.int8]]: ...

CENSORING_TERMS: int
IN_SPAN: float
ROUNDING: float

class NotConverged(Exception): ...

class Columns:
    def __init__(
        self, values: Floats, places: Ints, starts: Ints, parents: Ints, parent_starts: Ints
    ) -> None: ...

class Search:
    def run(
        self, search: int, room: int, pricing: Callable[..., object] | None = None
    ) -> tuple[int, ...]: ...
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
        penalties: Sequence[Penalty] = (),
    ) -> None: ...
