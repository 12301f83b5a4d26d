"""A few weighted values that stand in for many rows."""

import numpy as np
from numpy.polynomial import chebyshev

from pmshrink._base.arrays import Floats


def few_nodes(x: Floats, share: Floats, count: int) -> tuple[Floats, Floats]:
    """Find nodes, and each draw's weights, that average a smooth function as its rows of `x` do.

    `x` is draws x rows, from -1 to 1.
    """
    before, current, means = np.ones_like(x), x, [np.ones(len(x))]
    for _ in range(count - 1):
        means.append(current @ share)
        before, current = current, 2 * x * current - before
    # These weights give each Chebyshev polynomial the same mean at the nodes as over the rows.
    nodes = chebyshev.chebpts1(count)
    return nodes, np.linalg.solve(chebyshev.chebvander(nodes, count - 1).T, means).T
