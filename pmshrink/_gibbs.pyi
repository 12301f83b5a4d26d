from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.inference.gibbs.plan import SweepPlan
from pmshrink.inference.gibbs.regression import Regression
from pmshrink.priors.mixture import ScaleMixture

def draw_polya_gamma(trials: float, z: float, size: int, rng: np.random.Generator) -> Floats: ...

class Point(NamedTuple):
    beta: Floats
    local: Floats
    tau: float
    #: Infinite, and `sigma` 1, where the model has none.
    slab: float
    sigma: float
    #: The augmentation's own, end to end.
    parameters: Floats
    effects: Floats = ...
    group_sd: Floats = ...

class Chain:
    def __init__(
        self, regression: Regression, prior: ScaleMixture, rng: np.random.Generator
    ) -> None: ...
    @property
    def sweeps(self) -> int: ...
    @property
    def refused(self) -> int: ...
    @property
    def corrections_passed(self) -> int: ...
    @property
    def worst_condition(self) -> float: ...
    def follow(self, *plans: SweepPlan) -> None: ...
    def place(self, point: Point) -> None: ...
    def point(self) -> Point: ...
    def run(self, sweeps: int) -> None: ...
    def warm_up(self, sweeps: int) -> list[tuple[int, Floats, float, float, float]]: ...
    def record(
        self,
        thin: int,
        position: Ints,
        coefficients: Floats,
        effects: Floats,
        variances: Floats,
        scalars: Floats,
    ) -> None: ...
    def interrupt(self) -> None: ...
