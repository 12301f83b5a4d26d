"""Between a dataset in the user's units and the problem that samplers see."""

from dataclasses import dataclass

import numpy as np

from pmshrink.arrays import Bools, Floats, Ints, blocks


@dataclass(frozen=True, eq=False)
class Units:
    """`eta = shift + outcome * (intercept + (X - centres) / columns @ coefficients) + offset`."""

    #: Which of the design's columns are in the problem. The next two arrays run over those.
    sampled: Bools
    centres: Floats
    columns: Floats
    outcome: float
    shift: float

    def scaled_matrix(self, X: Floats, rows: Ints) -> Floats:
        scaled = np.empty((len(rows), len(self.centres)))
        for block in blocks(len(rows), X.shape[1]):
            scaled[block] = (X[rows[block]][:, self.sampled] - self.centres) / self.columns
        scaled.flags.writeable = False
        return scaled

    def user_coefficients(self, intercept: Floats, coefficients: Floats) -> Floats:
        """The intercept and then every column of the design, along the last axis."""
        slopes = coefficients * (self.outcome / self.columns)
        result = np.zeros((*intercept.shape, 1 + len(self.sampled)))
        result[..., 0] = self.shift + self.outcome * intercept - slopes @ self.centres
        result[..., 1:][..., self.sampled] = slopes
        return result
