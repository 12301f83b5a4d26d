"""Wide data whose weights count as proof that there is no noise."""

import numpy as np

from pmshrink._base.arrays import chunks
from pmshrink.inference.problem import Problem

_EXACT = 1e-9  # of the outcome's size


def refuse_interpolation(problem: Problem) -> None:
    """Refuse an improper posterior where there are enough columns to fit any outcome.

    With weights that add up to `n`, and `r` independent rows that are fitted exactly, the evidence
    grows as `sigma^(r - n)` towards 0. A prior that follows `sigma` takes `sigma^k` off that, so
    the integral diverges when `n - r - k >= 1`.
    """
    X, n = problem.X, float(problem.obs.mass.sum())
    outcome = problem.obs.y - problem.obs.offset
    most = X.shape[1] + 1
    if not problem.family.has_identity_link or len(np.unique(outcome)) > most:
        return
    sizes = np.sqrt(len(X) * problem.variances)
    direction = np.random.default_rng(0).normal(size=len(sizes)) / sizes
    # Equal rows have equal projections, and others all but never do.
    projection = np.hstack([np.einsum("ij,j->i", X[part], direction) for part in chunks(*X.shape)])
    _, first, copy_of = np.unique(projection, return_index=True, return_inverse=True)
    slack = sum(each.prior.noise_power(min(each.size, len(first) - 1)) for each in problem.shrunk)
    if len(first) > most or n - len(first) - slack < 1 - _EXACT:
        return
    rows = np.column_stack([np.ones(len(first)), X[first] / sizes])
    fitted = rows @ np.linalg.lstsq(rows, outcome[first])[0]
    if np.abs(fitted[copy_of] - outcome).max() <= _EXACT * np.abs(outcome).max():
        raise ValueError(
            f"The posterior is improper: the {X.shape[1]:,} columns can fit the {len(first):,} "
            f"distinct rows exactly, and counting them as {n:,.6g} observations, through weights "
            "or repeated rows, is then proof that sigma is 0. Keep one copy of each row, and "
            'pass weight_type="sampling" if the weights are not counts of rows.'
        )
