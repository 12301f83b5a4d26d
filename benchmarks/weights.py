"""How often `ProjectionSelector` keeps noise, when survey weights come as `sample_weight`.

python -m benchmarks.weights
"""

import warnings

import numpy as np

import pmshrink as pms

ROWS, COLUMNS, RUNS = 150, 30, 8


def columns_kept(seed: int, weight_type: str | None) -> int:
    """The outcome is noise, and a quarter of the rows have the weight 7."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(ROWS, COLUMNS)), rng.normal(size=ROWS)
    weights = np.where(np.arange(ROWS) % 4 == 0, 7, 1)
    selector = pms.ProjectionSelector(weight_type=weight_type, chains=2, random_state=seed)
    return selector.fit(X, y, sample_weight=weights).size_


if __name__ == "__main__":
    warnings.simplefilter("ignore", pms.SamplingWarning)
    for weight_type in (None, "sampling", "frequency"):
        sizes = [columns_kept(seed, weight_type) for seed in range(RUNS)]
        print(f"weight_type={weight_type!r}: noise in {np.count_nonzero(sizes)} of {RUNS}: {sizes}")
