import numpy as np

def draw_polya_gamma(
    trials: float, z: float, size: int, generator: np.random.Generator
) -> list[float]: ...
