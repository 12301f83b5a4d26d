"""How far the text of an equation may round each coefficient."""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.results.report.precision import precision_root


def harmless_errors(draws: Floats) -> Floats:
    """Errors in the coefficients that together move no linear predictor by a tenth of its SD.

    One coefficient's error moves it by at most `error / sd` of its SDs, where `sd` is that
    coefficient's with the others held fixed. For collinear columns, or those far from zero, that
    is far below the plain SD. Draws too few to show it allow no error.
    """
    root = precision_root(draws)
    if root is None:
        return np.zeros(draws.shape[1])
    inverse_sd = np.linalg.norm(root, axis=1)
    return 1 / (10 * len(root) * np.where(inverse_sd > 0, inverse_sd, np.inf))
