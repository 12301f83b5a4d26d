"""One run of ADVI: its decaying step size and its stopping rule."""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.progress import Advance
from pmshrink.inference.advi.normal import Normal, mean_and_error
from pmshrink.inference.advi.options import Options

if TYPE_CHECKING:
    from pmshrink.inference.advi.steps import Steps

type Status = Literal["converged", "limit", "nan"]

_DECAY = (1, 3, 9, 27)  # what each stage divides the learning rate by
_WINDOW = 3  # ELBO points on each side of the test for a plateau
_FINAL_SAMPLES = 10  # the last point chooses among runs and models: it gets this many times more
_LEG_STEPS = 100  # steps between changes to the units of the newest approximation


@dataclass(frozen=True)
class Stage:
    """A part of a run that has one step size, and one kind of approximation."""

    rate: float
    full_rank: bool


@dataclass(frozen=True, eq=False)
class AdviRun:
    """What one run of ADVI ended with, and how it got there."""

    approximation: Normal
    status: Status
    #: A row for each point of the history: the iteration, the ELBO and its standard error.
    history: Floats
    #: Each step's one-sample negative ELBO; NaN for a step that was skipped.
    losses: Floats

    @property
    def elbo(self) -> float:
        return float(self.history[-1, 1])

    @property
    def elbo_se(self) -> float:
        return float(self.history[-1, 2])


def schedule(learning_rate: float, full_rank: bool) -> list[Stage]:
    """List a run's stages, whose step sizes fall from `learning_rate`."""
    stages = [Stage(learning_rate / decay, full_rank) for decay in _DECAY]
    # Correlations learnt far from the posterior are wild, and can wreck a run.
    return [Stage(learning_rate, full_rank=False), *stages] if full_rank else stages


def optimize(
    steps: "Steps",
    start: Normal,
    stages: list[Stage],
    options: Options,
    rng: np.random.Generator,
    advance: Advance,
) -> AdviRun:
    """Climb at each stage's step size until the ELBO levels off. `advance` counts stages."""
    climber = _Climber(steps, start, rng)
    history: list[tuple[int, float, float]] = []
    status: Status = "converged"
    result = start
    for stage in stages:
        if status == "converged":
            if stage.full_rank:
                climber.free_correlations()
            status, result = _finish_stage(climber, stage.rate, result, history, options)
        advance(1)
    if status != "nan":
        (ratios,) = climber.log_ratios([result], _FINAL_SAMPLES * options.elbo_samples)
        history[-1] = (climber.done, *mean_and_error(ratios))
        status = "nan" if np.isnan(history[-1][1]) else status
    return AdviRun(result, status, np.array(history), np.concatenate(climber.losses))


def has_levelled(points: Floats, tolerance: float) -> bool:
    """Tell whether the latest ELBOs are no better than those before, beyond noise and tolerance.

    `points` has a row for each ELBO at this step size, with its standard error.
    """
    if len(points) < 2 * _WINDOW:
        return False
    earlier, later = points[-2 * _WINDOW : -_WINDOW], points[-_WINDOW:]
    # Medians, and the later points' noise: far from the optimum, one wild draw makes a standard
    # error large enough to hide any gain.
    gain = np.median(later[:, 0]) - np.median(earlier[:, 0])
    noise = np.median(later[:, 1]) * np.sqrt(2 / _WINDOW)
    return bool(gain <= np.maximum(noise, tolerance))


def _finish_stage(
    climber: "_Climber",
    rate: float,
    average: Normal,
    history: list[tuple[int, float, float]],
    options: Options,
) -> tuple[Status, Normal]:
    """Climb at one step size until the ELBO levels off, and add its values to `history`.

    The resulting normal is the stage's average, in which later points weigh more.
    """
    first = len(history)
    recent: deque[Normal] = deque(maxlen=2 * _WINDOW)
    while (left := options.max_iterations - climber.done) > 0:
        latest = climber.climb(min(options.check_every, left), rate)
        recent.append(latest)
        (ratios,) = climber.log_ratios([latest], options.elbo_samples)
        history.append((climber.done, *mean_and_error(ratios)))
        count = len(history) - first
        average = latest if count == 1 else average.blended(latest, 3 / (count + 2))
        points = np.array(history[-len(recent) :])[:, 1:]
        if len(points) >= _WINDOW and np.isnan(points[-_WINDOW:, 0]).all():
            return "nan", average
        if has_levelled(points, options.tolerance):
            # Under the same noise a far smaller gain shows, as from a slow crawl along a ridge.
            now, before = climber.log_ratios([latest, recent[0]], options.elbo_samples)
            gain, error = mean_and_error(now - before)
            if gain <= max(2 * error, options.tolerance):
                return "converged", average
    return "limit", average


class _Climber:
    """A run's state between calls of the compiled loop."""

    def __init__(self, steps: "Steps", start: Normal, rng: np.random.Generator) -> None:
        self._steps, self._rng = steps, rng
        self.losses: list[Floats] = []
        self.done = 0
        self._restart(start)

    def free_correlations(self) -> None:
        if not self._current.full_rank:
            self._restart(Normal(self._current.mean, np.diag(self._current.factor)))

    def climb(self, count: int, rate: float) -> Normal:
        """Take this many steps, and return the average of the approximations on the way."""
        average = self._leg(min(_LEG_STEPS, count), rate)
        for taken in range(_LEG_STEPS, count, _LEG_STEPS):
            length = min(_LEG_STEPS, count - taken)
            average = average.blended(self._leg(length, rate), length / (taken + length))
        return average

    def log_ratios(self, normals: list[Normal], count: int) -> Floats:
        """Compute `log(p / q)` at new draws, a row for each normal. All rows share their noise."""
        seed = self._rng.integers(2**63)
        return np.array(
            [
                normal.log_ratios(self._steps.log_densities, count, np.random.default_rng(seed))
                for normal in normals
            ]
        )

    def _restart(self, start: Normal) -> None:
        size = len(start.mean)
        # Each variable has about `size` correlations, and their noise adds up.
        correlations = np.full(size * (size - 1) // 2 if start.full_rank else 0, min(1, 2 / size))
        self._current, self._adam_steps = start, 0
        self._gains = np.concatenate([np.ones(2 * size), correlations])
        self._moments = np.zeros((2, len(self._gains)))

    def _leg(self, count: int, rate: float) -> Normal:
        frame, rates, size = self._current, rate * self._gains, len(self._current.mean)
        last, average, losses = self._steps.ascend(
            frame.mean,
            frame.factor,
            self._moments,
            rates,
            # A short memory forgets a steep start; a long one weighs rare large gradients fairly.
            memory=1 - max(rate / 10, 1e-4),
            done=self._adam_steps,
            count=count,
            rng=self._rng,
        )
        # A mean that kept to one direction may be thousands of SDs from its goal: speed it up.
        steady = np.abs(last[:size]) > _LEG_STEPS * rates[:size] / 3
        self._gains[:size] = np.maximum(self._gains[:size] * np.where(steady, 2, 0.25), 1)
        self._current = frame.moved(last)
        self.losses.append(losses)
        self.done += count
        self._adam_steps += count
        return frame.moved(average)
