"""One run of ADVI: its start, its decaying step size and its stopping rule."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from pmshrink.arrays import Floats
from pmshrink.inference.advi_normal import Normal
from pmshrink.progress import Advance

if TYPE_CHECKING:
    from pmshrink.inference.advi import Options
    from pmshrink.inference.advi_steps import Steps

type Status = Literal["converged", "limit", "nan"]

STAGES = 4
_DECAY = 3.0  # each stage's step size is the last one's over this
_WINDOW = 3  # ELBO points on each side of the test for a plateau
_FINAL_SAMPLES = 10  # the last point chooses among runs and models: it gets this many times more
_START_SD = 0.3  # of the guessed posterior SD: a narrow start can't overflow
_FRAME_STEPS = 100  # steps between changes to the units of the newest approximation
_COUPLING = 3.0
_SHIFTS = np.arange(-40.0, 41.0, 2.0)


@dataclass(frozen=True, eq=False)
class Run:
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


def optimize(
    steps: "Steps", full_rank: bool, options: "Options", rng: np.random.Generator, advance: Advance
) -> Run:
    """Climb until the ELBO levels off, at each of `STAGES` step sizes. `advance` counts stages."""
    climber = _Climber(steps, _start(steps, full_rank, rng), rng)
    history: list[tuple[int, float, float]] = []
    status: Status = "limit"
    stage = points = 0
    while climber.done < options.max_iterations:
        count = min(options.check_every, options.max_iterations - climber.done)
        latest = climber.climb(count, options.learning_rate / _DECAY**stage)
        points += 1
        # The result averages the last stage, giving its early points ever less weight.
        if stage < STAGES - 1 or points == 1:
            result = latest
        else:
            result = result.blended(latest, 2 / (points + 1))
        history.append((climber.done, *latest.elbo(steps.log_densities, options.elbo_samples, rng)))
        if len(history) >= _WINDOW and np.isnan(history[-_WINDOW:])[:, 1].all():
            status = "nan"
            break
        if has_levelled(np.array(history[-points:][-2 * _WINDOW :])[:, 1:], options.tolerance):
            stage, points = stage + 1, 0
            advance(1)
            if stage == STAGES:
                status = "converged"
                break
    advance(STAGES - stage)
    if status != "nan":
        samples = _FINAL_SAMPLES * options.elbo_samples
        history[-1] = (climber.done, *result.elbo(steps.log_densities, samples, rng))
        status = "nan" if np.isnan(history[-1][1]) else status
    return Run(result, status, np.array(history), np.concatenate(climber.losses))


def has_levelled(points: Floats, tolerance: float) -> bool:
    """Whether the latest ELBOs are no better than those before, beyond noise and `tolerance`.

    `points` has a row for each ELBO at this step size, with its standard error.
    """
    if len(points) < 2 * _WINDOW:
        return False
    earlier, later = points[-2 * _WINDOW : -_WINDOW], points[-_WINDOW:]
    # Medians, and the later points' noise: far from the optimum, one wild draw makes a standard
    # error large enough to hide any gain.
    gain = np.median(later[:, 0]) - np.median(earlier[:, 0])
    noise = np.median(later[:, 1]) * np.sqrt(2 / _WINDOW)
    return bool(gain <= max(noise, tolerance))


def _start(steps: "Steps", full_rank: bool, rng: np.random.Generator) -> Normal:
    density = steps.density
    sd = _START_SD * density.spread
    return Normal(density.start(rng), np.diag(sd) if full_rank else sd)


class _Climber:
    """Adam's state between calls of the compiled loop."""

    def __init__(self, steps: "Steps", start: Normal, rng: np.random.Generator) -> None:
        self._steps, self._current, self._rng = steps, start, rng
        size = len(start.mean)
        # Many correlations stretch one variable, and their noise adds up.
        correlations = np.full(
            size * (size - 1) // 2 if start.full_rank else 0, min(1, _COUPLING / size)
        )
        self._gains = np.concatenate([np.ones(2 * size), correlations])
        self._moments = np.zeros((2, len(self._gains)))
        self.losses: list[Floats] = []
        self.done = 0

    def climb(self, count: int, rate: float) -> Normal:
        """Take this many steps, and return the average of the approximations on the way."""
        average = self._current
        for taken in range(0, count, _FRAME_STEPS):
            length = min(_FRAME_STEPS, count - taken)
            average = average.blended(self._leg(length, rate), length / (taken + length))
        return average

    def _leg(self, count: int, rate: float) -> Normal:
        frame, rates, size = self._current, rate * self._gains, len(self._current.mean)
        last, average, losses = self._steps.ascend(
            frame.mean,
            frame.factor,
            self._moments,
            rates,
            # A short memory forgets a steep start; a long one weighs rare large gradients fairly.
            memory=1 - rate / 10,
            done=self.done,
            count=count,
            rng=self._rng,
        )
        # A mean that kept to one direction may be thousands of SDs from its goal: speed it up.
        steady = np.abs(last[:size]) > count * rates[:size] / 3
        self._gains[:size] = np.maximum(self._gains[:size] * np.where(steady, 2, 0.25), 1)
        self._current = frame.moved(last)
        self.losses.append(losses)
        self.done += count
        return frame.moved(average)
