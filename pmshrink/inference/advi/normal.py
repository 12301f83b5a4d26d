"""The approximation: a normal distribution over the unconstrained variables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmshrink._base.arrays import Floats, chunks


@dataclass(frozen=True, eq=False)
class Normal:
    """A normal distribution, with independent variables or a full covariance matrix."""

    mean: Floats
    #: The SDs (mean field), or the covariance's lower Cholesky factor (full rank).
    factor: Floats

    @property
    def full_rank(self) -> bool:
        return self.factor.ndim == 2

    def moved(self, move: Floats) -> "Normal":
        """Shift and stretch this normal, in its own units.

        `move` holds the shift, the log of the stretch's diagonal, and for full rank the stretch's
        entries below the diagonal, row by row.
        """
        size = len(self.mean)
        shift, diagonal = move[:size], np.exp(move[size : 2 * size])
        if not self.full_rank:
            return Normal(self.mean + self.factor * shift, self.factor * diagonal)
        stretch = np.diag(diagonal)
        stretch[np.tri(size, k=-1, dtype=bool)] = move[2 * size :]
        return Normal(self.mean + self.factor @ shift, self.factor @ stretch)

    def blended(self, other: "Normal", share: float) -> "Normal":
        """Average this normal's mean and factor with another's, which gets the weight `share`."""
        return Normal(
            self.mean + share * (other.mean - self.mean),
            self.factor + share * (other.factor - self.factor),
        )

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw points from this normal, a row each, and give its log density at them."""
        noise = rng.standard_normal((count, len(self.mean)))
        diagonal = np.diag(self.factor) if self.full_rank else self.factor
        log_q = -np.einsum("ij,ij->i", noise, noise) / 2
        log_q -= np.log(np.sqrt(2 * np.pi) * diagonal).sum()
        if self.full_rank:
            noise = noise @ self.factor.T
        else:
            noise *= self.factor
        noise += self.mean
        return noise, log_q

    def log_ratios(
        self, log_densities: Callable[[Floats], Floats], count: int, rng: np.random.Generator
    ) -> Floats:
        """Compute `log(p / q)` at `count` new draws. Their mean estimates the ELBO."""
        ratios = np.empty(count)
        for chunk in chunks(count, len(self.mean)):
            points, log_q = self.draw(chunk.stop - chunk.start, rng)
            ratios[chunk] = log_densities(points) - log_q
        return ratios


def mean_and_error(values: Floats) -> tuple[float, float]:
    """Compute a mean and its standard error. Both are NaN if anything overflowed."""
    mean, error = float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))
    return (mean, error) if np.isfinite(mean + error) else (np.nan, np.nan)
