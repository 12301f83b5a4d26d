"""ADVI's inner loops: Adam on PyMC's log density, in compiled code.

`pm.ADVI` compiles the number of variables into its step, keeps its state in shared variables and
returns to Python at every step. These loops take the density and their state as arguments, so one
compilation serves every model, shape and thread. They free the GIL.
"""

import threading
from concurrent.futures import CancelledError
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types

from pmshrink._base.arrays import Bools, Floats
from pmshrink.inference.density import SIGNATURE, Density

# Gradients are per SD of the approximation, so of the order of 1 near the optimum. A far larger
# one would stall Adam for as long as it remembers it.
_LARGEST_GRADIENT = 300.0
_BETA1, _EPSILON = 0.9, 1e-8  # Adam's usual constants
_VECTOR, _MATRIX, _FLAG = types.float64[::1], types.float64[:, ::1], types.boolean[::1]
_LAYOUT = types.int64[::1]

_lock = threading.Lock()


class Steps:
    """The compiled loops, bound to a density. Runs on several threads can share one."""

    def __init__(self, density: Density) -> None:
        self._data = density.program.function, density.buffer, density.layout
        with _lock:
            self._ascend, self._evaluate = _loops()
        self._cancelled = np.zeros(1, bool)

    def cancel(self) -> None:
        """Make every thread's loop raise, after the step it is on."""
        self._cancelled[0] = True

    def log_densities(self, points: Floats) -> Floats:
        """Evaluate the log density at each row of `points`."""
        values = np.empty(len(points))
        self._evaluate(*self._data, self._cancelled, np.ascontiguousarray(points), values)
        self._check_cancelled()
        return values

    def ascend(
        self,
        mean: Floats,
        factor: Floats,
        moments: Floats,
        rates: Floats,
        *,
        memory: float,
        done: int,
        count: int,
        rng: np.random.Generator,
    ) -> tuple[Floats, Floats, Floats]:
        """Take `count` steps from a normal, after `done` earlier ones.

        Returns the last move from that normal and the average move, as `Normal.moved` reads them,
        and each step's one-sample negative ELBO. Adam's two `moments` are updated in place;
        `memory` is its `beta2`.
        """
        last, average = np.zeros((2, len(rates)))
        losses = np.empty(count)
        self._ascend(
            *self._data, self._cancelled, rng, mean, np.atleast_2d(factor),
            moments, rates, memory, done, last, average, losses,
        )  # fmt: skip
        self._check_cancelled()
        return last, average, losses

    def _check_cancelled(self) -> None:
        if self._cancelled[0]:
            raise CancelledError


@cache
def _loops() -> tuple[Any, Any]:
    # Given as a signature, the density is called through a pointer and not compiled in.
    shared = types.FunctionType(SIGNATURE), _VECTOR, _LAYOUT, _FLAG
    generator = numba.typeof(np.random.default_rng(0))
    ascend = types.void(
        *shared, generator, _VECTOR, _MATRIX,
        _MATRIX, _VECTOR, types.float64, types.int64, _VECTOR, _VECTOR, _VECTOR,
    )  # fmt: skip
    return _compiled(_ascend, ascend), _compiled(_evaluate, types.void(*shared, _MATRIX, _VECTOR))


def _compiled(function: Any, signature: Any) -> Any:
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(signature, cache=True, **options)(function)
    except (RuntimeError, OSError):  # numba has no folder that it can write to, or a full one
        return numba.njit(signature, **options)(function)


def _evaluate(
    density: Any, buffer: Floats, layout: Any, cancelled: Bools, points: Floats, values: Floats
) -> None:
    for row in range(len(points)):
        if cancelled[0]:
            return
        values[row] = density(points[row], buffer, layout)[0]


def _ascend(
    density: Any,
    buffer: Floats,
    layout: Any,
    cancelled: Bools,
    rng: np.random.Generator,
    mean: Floats,
    factor: Floats,
    moments: Floats,
    rates: Floats,
    memory: float,
    done: int,
    move: Floats,
    average: Floats,
    losses: Floats,
) -> None:
    """Take Adam's steps up the ELBO, and write the move and each step's loss in place.

    A draw is `mean + factor @ (shift + stretch @ noise)`, with `stretch` lower triangular. `move`
    holds `shift`, the log of the diagonal of `stretch`, and for full rank the rest of its rows.
    Working in the units of the current approximation makes one step size suit every model.
    """
    size, full_rank = len(mean), len(move) > 2 * len(mean)
    noise, diagonal, offset = np.empty(size), np.empty(size), np.empty(size)
    ahead, behind = np.empty(size), np.empty(size)
    even, odd, score = np.empty(size), np.empty(size), np.empty(size)
    gradient = np.empty(len(move))
    log_normalizer = size * np.log(2 * np.pi) / 2
    for i in range(size):
        log_normalizer += np.log(factor[i if full_rank else 0, i])

    for step in range(len(losses)):
        if cancelled[0]:
            return
        # Two mirrored draws: the mean's gradient is then exact for a normal posterior.
        log_q = -log_normalizer
        for i in range(size):
            noise[i], diagonal[i] = rng.standard_normal(), np.exp(move[size + i])
            log_q -= noise[i] ** 2 / 2 + move[size + i]
            offset[i] = diagonal[i] * noise[i]
            if full_rank:
                offset[i] += _dot(move[_row(size, i) :], noise, i)
                centre, reach = _dot(factor[i], move, i + 1), _dot(factor[i], offset, i + 1)
            else:
                centre, reach = factor[0, i] * move[i], factor[0, i] * offset[i]
            ahead[i], behind[i] = mean[i] + centre + reach, mean[i] + centre - reach
        log_p, slope_ahead = density(ahead, buffer, layout)
        other_log_p, slope_behind = density(behind, buffer, layout)
        losses[step] = log_q - log_p

        # The loss's gradient along the path of the draw alone. The term left out has mean 0, and
        # without it the noise vanishes as the approximation nears the posterior.
        for i in range(size):
            even[i], odd[i], score[i] = 0.0, 0.0, noise[i]
        for i in range(size - 1, -1, -1):
            both, between = slope_ahead[i] + slope_behind[i], slope_ahead[i] - slope_behind[i]
            score[i] /= diagonal[i]
            if full_rank:
                _add(even, -both / 2, factor[i], i + 1)
                _add(odd, -between / 2, factor[i], i + 1)
                _add(score, -score[i], move[_row(size, i) :], i)
            else:
                even[i], odd[i] = -both / 2 * factor[0, i], -between / 2 * factor[0, i]
        largest, check = _LARGEST_GRADIENT, log_p + other_log_p
        for i in range(size):
            odd[i] -= score[i]
            largest = max(largest, abs(even[i]), abs(odd[i]))
            check += even[i] + odd[i]

        if np.isfinite(check):
            clip = _LARGEST_GRADIENT / largest
            for i in range(size):
                gradient[i] = clip * even[i]
                gradient[size + i] = clip * odd[i] * noise[i] * diagonal[i]
                if full_rank:
                    row = gradient[_row(size, i) :]
                    for j in range(i):
                        row[j] = clip * odd[i] * noise[j]
            _adam(move, moments, gradient, rates, memory, done + step + 1.0)
        else:  # a draw overflowed: skip the step
            losses[step] = np.nan
        _add(average, 1 / len(losses), move, len(move))


@numba.njit(error_model="numpy")
def _adam(
    move: Floats, moments: Floats, gradient: Floats, rates: Floats, beta2: float, time: float
) -> None:
    """Take step number `time`, counted from 1, of Adam (Kingma and Ba 2015), in place."""
    first, second = moments[0], moments[1]
    unbiasing = np.sqrt(1 - beta2**time) / (1 - _BETA1**time)
    for k in range(len(move)):
        first[k] = _BETA1 * first[k] + (1 - _BETA1) * gradient[k]
        second[k] = beta2 * second[k] + (1 - beta2) * gradient[k] ** 2
        move[k] -= unbiasing * rates[k] * first[k] / (np.sqrt(second[k]) + _EPSILON)


@numba.njit
def _row(size: int, i: int) -> int:
    """Find where row `i` of the stretch starts in a move."""
    return 2 * size + i * (i - 1) // 2


@numba.njit(fastmath={"reassoc"})
def _dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += left[j] * right[j]
    return total


@numba.njit
def _add(total: Floats, weight: float, values: Floats, count: int) -> None:
    for j in range(count):
        total[j] += weight * values[j]
