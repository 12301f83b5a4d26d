"""Which sampler converges first, by a rough count of their work. No clock is read."""

from pmshrink.inference.gibbs.regression import Regression, regression_of
from pmshrink.inference.problem import Problem

# Work is in nanoseconds of one core, as measured on logistic regressions. Only ratios matter.
_NUTS_COMPILING, _NUTS_STEPS, _STEP_ROW, _STEP_CELL = 5e9, 200_000, 40, 0.45
_SWEEPS, _SWEEP_LATENT, _SWEEP_ROW, _SWEEP_PRODUCT = 5000, 40, 135, 0.05
_SWEEP_COLUMN = 600
# Where events are rare, latent variables say far more than the data, and sweeps move little.
# A noise scale or a surrogate keeps the two in step.
_SWEEPS_PER_NOISE_VARIANCE = 250


def gibbs_is_quicker(problem: Problem) -> bool:
    """Tell whether Gibbs should beat NUTS. It loses only where latent variables hold it back."""
    rows, columns = problem.X.shape
    if columns > rows:
        return True
    regression = regression_of(problem)
    likelihood = regression.likelihood
    if not likelihood.latent_count:
        return True
    in_step = likelihood.has_sigma or likelihood.centre is not None
    slow = 0 if in_step else _SWEEPS_PER_NOISE_VARIANCE * regression.noise_sd**2
    step = rows * (_STEP_ROW + _STEP_CELL * columns) * problem.family.predictors
    return (
        max(_SWEEPS, slow) * sweep_work(problem, regression) <= _NUTS_COMPILING + _NUTS_STEPS * step
    )


def sweep_work(problem: Problem, regression: Regression) -> float:
    """Estimate the work of one sweep."""
    (rows, columns), latent = problem.X.shape, regression.likelihood.latent_count
    # Without latent variables, rows are reduced.
    rows = regression.likelihood.offset.shape[-1] if latent else min(rows, columns)
    work = _SWEEP_LATENT * latent + _SWEEP_COLUMN * columns
    work += rows * (_SWEEP_ROW + _SWEEP_PRODUCT * columns * min(rows, columns))
    return work * problem.family.predictors
