"""Where exact samplers start when the prior is far tighter than the data can resolve.

The posterior can then have a mode with the effects at 0, and one in which the prior's scales have
grown to admit them. No chain crosses between the two, so the start decides the answer.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink.families.newton import single_derivatives
from pmshrink.inference.dense_blocks import DenseBlock
from pmshrink.inference.pilot import condensed, pilot_fit
from pmshrink.inference.problem import Posterior, Problem

_ADVICE = (
    "The prior's scales are far smaller than these data can resolve, so the posterior may have "
    "one mode with the effects and one without. Use standardize=True with the default scales, or "
    "give the prior scales of the size of the effects."
)
# In nats: chains climb a lower barrier by themselves, and the evidence is no more exact than this.
_BARRIER, _MARGIN = 4.0, 10.0
_MOST_CHOSEN, _MOST_FITTED = 30, 500


@dataclass(frozen=True, eq=False)
class Mode:
    """A start for chains: the penalized coefficients, one linear predictor after another."""

    effects: Floats
    #: A prior scale that admits them. 0 leaves the prior's scales at their typical values.
    scale: float


class _Rival(NamedTuple):
    mode: Mode
    #: Rough bounds on the mode's log evidence.
    least: float
    most: float


def starting_modes(problem: Problem, chains: int) -> list[Mode]:
    """Find the modes at which chains should start. There are none if any start will do."""
    if not problem.shrunk:
        return []
    found = [_modes(each) for each in problem.by_predictor()]
    none = [Mode(np.zeros(problem.penalized.sum()), 0.0)]
    # The linear predictors share their scales, so their first modes go together, and so on.
    together = [
        [(own or none)[min(at, len(own or none) - 1)] for own in found]
        for at in range(max(map(len, found)))
    ]
    modes = [
        Mode(np.concatenate([mode.effects for mode in each]), max(mode.scale for mode in each))
        for each in together
    ]
    if len(modes) > chains:
        if chains == 1:
            raise ValueError(f"{_ADVICE} One chain can't show which mode holds: use chains=4.")
        modes = [modes[k] for k in np.linspace(0, len(modes) - 1, chains).astype(int)]
    return modes


def _modes(problem: Problem) -> list[Mode]:
    """Find the modes that may hold the mass of a problem with one linear predictor."""
    obs, family = problem.obs, problem.family
    named = family.guessed(family.outcome_unit(obs))
    with np.errstate(divide="ignore"):  # a fold can lack a class
        noise = float(np.sqrt(family.noise_variance(np.float64(problem.noise_statistic), named)))
    if np.isinf(noise):
        return []
    errors = noise / np.sqrt(obs.mass.sum() * problem.variances)
    hidden = np.zeros(len(errors), bool)
    for block in problem.shrunk:
        if block.curves is None:  # a curve's roughest columns are meant to be out of reach
            barriers = _cost(problem, block, errors[block.columns, None], noise)
            hidden[block.columns] = barriers > _BARRIER
    if not hidden.any():
        return []
    # Columns in different units come within the prior's reach at different scales.
    decades = np.floor(np.log10(errors / errors[hidden].min()))
    rivals = [_rival(problem, ~hidden, np.zeros_like(hidden), errors, noise)]
    for decade in np.unique(decades[hidden]):
        reached = hidden & (decades <= decade)
        rivals.append(_rival(problem, ~hidden | reached, reached, errors, noise))
    assured = max(rival.least for rival in rivals)
    return [rival.mode for rival in rivals if rival.most > assured - _MARGIN]


def checked(posterior: Posterior, problem: Problem, modes: list[Mode]) -> Posterior:
    """Explain chains that disagree, and report those that slid out of the dominant mode."""
    if len(modes) > 1:
        return replace(posterior, mixing_advice=_ADVICE)
    if modes and modes[0].scale:
        means = posterior.by_chain(posterior.parameters.slopes).mean(axis=1)
        sizes = np.abs(means)[:, problem.penalized].reshape(len(means), -1).sum(axis=1)
        if sizes.min() < modes[0].scale / 10:
            lost = f"Some chains lost effects that the data support. {_ADVICE}"
            return replace(posterior, trouble=(*posterior.trouble, lost), mixing_advice="")
    return posterior


def _cost(problem: Problem, block: DenseBlock, effects: Floats, noise: float) -> Floats:
    return block.prior.widening_cost(effects, block.count, float(problem.obs.mass.sum()), noise)


def _rival(
    problem: Problem, allowed: Bools, reached: Bools, errors: Floats, noise: float
) -> _Rival:
    """Weigh the mode in which `allowed` columns act and the prior has grown to admit `reached`."""
    penalized = problem.penalized
    candidates = [_forward(problem, allowed)]
    tall = allowed.sum() < min(problem.obs.mass.sum() / 2 - 1, len(problem.X) / 2, _MOST_FITTED)
    if tall:
        candidates.append(allowed)
    found = []
    for used in candidates:
        fit, effects, information = _fitted(problem, used)
        sizes = np.maximum(np.abs(effects), errors)
        needed = (
            np.flatnonzero(reached & used) if (reached & used).any() else reached.nonzero()[0][:1]
        )
        scale = float(sizes[needed].max(initial=0))
        for block in problem.shrunk:
            if len(own := np.intersect1d(needed, block.columns)):
                fit -= float(_cost(problem, block, sizes[own], noise))
        # Each coefficient pays for the room that its prior gives it, and for being picked.
        room = np.log1p(sizes**2 * information)[used & penalized].sum() / 2
        picking = np.sum(used & penalized) * np.log(penalized.sum()) * (used is not allowed)
        if not any(block.prior.has_local_scales for block in problem.shrunk):
            precision = np.maximum(information, errors**-2)[penalized]
            shared = np.sort(np.log1p(scale**2 * precision))[-len(problem.X) :].sum() / 2
            room = max(room, shared)
        found.append((fit - room - picking, fit, Mode(effects[penalized], scale)))
    least, _, mode = max(found, key=lambda each: each[0])
    # A few columns of wide data put no bound on what all of them explain. Ruling out the
    # mode without the effects still needs no more than those few to beat it.
    most = max(each[1] for each in found) if tall or not reached.any() else np.inf
    return _Rival(mode, least, most)


def _fitted(problem: Problem, used: Bools) -> tuple[float, Floats, Floats]:
    """Fit the `used` columns, and give the log-likelihood, their estimates and their precisions."""
    part = problem.restricted(used)
    matrix, obs = condensed(part.family, part.X, part.obs)
    pilot = pilot_fit(part, matrix, obs)
    eta = matrix @ pilot.estimate + obs.offset
    fit = obs.weights @ part.family.log_density(obs, eta[:, None], pilot.named)
    effects, information = np.zeros((2, len(used)))
    effects[used], information[used] = pilot.estimate[1:], pilot.information[1:]
    return float(fit), effects, information


def _forward(problem: Problem, allowed: Bools) -> Bools:
    """Choose the unpenalized columns, and those that a forward search adds beyond chance."""
    X, obs, family = problem.X, problem.obs, problem.family
    root = np.sqrt(obs.mass)
    null = problem.intercept_mean + obs.offset, family.guessed(family.outcome_unit(obs))
    residual = root * single_derivatives(family, obs, *null)[0] / obs.trials
    whole = obs.mass.sum() * problem.variances
    left, used = whole.copy(), ~problem.penalized
    basis = np.linalg.qr(root[:, None] * X[:, used])[0]
    residual -= basis @ (residual @ basis)
    left -= np.sum(((root[:, None] * basis).T @ X) ** 2, axis=0)
    chance = -np.expm1(-2 * (1 + np.log(len(used))) / obs.mass.sum())
    for _ in range(min(_MOST_CHOSEN, int(obs.mass.sum() / 2) - 1 - int(used.sum()))):
        eligible = allowed & ~used & (left > 1e-10 * whole)
        gains = ((root * residual) @ X) ** 2 / np.where(eligible, left, np.inf)
        best = gains.argmax()
        if gains[best] <= chance * (residual @ residual):
            break
        used[best] = True
        direction = root * X[:, best]
        direction -= basis @ (direction @ basis)
        direction /= np.linalg.norm(direction)
        basis = np.column_stack([basis, direction])
        residual -= direction * (residual @ direction)
        left -= ((root * direction) @ X) ** 2
    return used
