"""The collapsed Gibbs sampler. It compiles nothing."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pmshrink._base.memory import require_memory
from pmshrink._base.options import whole_number
from pmshrink._base.threads import one_blas_thread
from pmshrink._base.triangular import triangular_factor
from pmshrink.inference.gibbs import stopping
from pmshrink.inference.gibbs.anchoring import anchored, are_stuck, wants_fixed_rows
from pmshrink.inference.gibbs.chain import Draws
from pmshrink.inference.gibbs.chains import Chains, Start
from pmshrink.inference.gibbs.regression import Regression, regression_of
from pmshrink.inference.modes import checked, starting_modes
from pmshrink.inference.problem import Posterior, Problem, Settings
from pmshrink.priors.mixture import ScaleMixture
from pmshrink.results.draws import INTERCEPT, ParameterDraws

# Chains that meet the limits in their first pass forget their start in about ten sweeps. For
# slower ones, warm-up grows with the run.
_TUNE, _REFIT_TUNE = 150, 40
# A refit has at most these chains and draws. It may still be as long as a fit of `_REFIT_LENGTH`.
_REFIT_CHAINS, _REFIT_DRAWS, _REFIT_LENGTH = 2, 80, 400
# A QR factorization keeps 16 digits, less half of this number's.
_WORST_CONDITION = 1e28
# A chain that comes this close to the floor under sigma is being held up by it.
_NEAR_FLOOR = 100
# A flat prior is sampled as a normal under which every direction moves the linear predictor by at
# least so many noise SDs. Within ten of those, its log density changes by under 1e-6.
_FLAT = 1e4


@dataclass(frozen=True)
class Options:
    """What `Model.fit("gibbs")` takes beyond the common settings."""

    #: Warm-up sweeps. None is 150, or as few as 40 in a refit or a short run on tall data.
    tune: int | None = None
    #: Sweeps per kept draw. None raises them until the chains converge or reach `max_thin`.
    thin: int | None = None
    max_thin: int = 32

    def __post_init__(self) -> None:
        if self.tune is not None:
            whole_number("tune", self.tune)
        if self.thin is not None:
            whole_number("thin", self.thin)
        whole_number("max_thin", self.max_thin)


def unsupported(problem: Problem, options: Options | None = None) -> str | None:
    """Say why this model can't be sampled exactly, or give None. No option changes that."""
    if problem.family.augmentation is None:
        what = f"the {problem.family.name} family"
    elif (mixture := _mixture_of(problem)) is None:
        what = f"the prior {problem.shrunk[0].prior!r}"
    elif mixture.local == "chi" and (mixture.further or problem.curve_of.max() >= 0):
        what = "R2D2 with blocks or curves"
    else:
        return None
    return f'The Gibbs sampler does not cover {what}. Use method="nuts".'


def sample(problem: Problem, settings: Settings, options: Options) -> Posterior:
    if (reason := unsupported(problem, options)) is not None:
        raise ValueError(reason)
    max_thin: float = options.thin or options.max_thin
    if settings.refit and options.thin is None:
        draws = min(settings.draws, _REFIT_DRAWS)
        max_thin *= min(settings.draws, _REFIT_LENGTH) / draws
        settings = replace(settings, draws=draws, chains=min(settings.chains, _REFIT_CHAINS))
    _require_memory(problem, settings)

    def run(regression: Regression, start: Start | None = None) -> Posterior | None:
        """Sample until the chains have converged, or are stuck under their fixed rows."""
        chains = Chains(regression, prior, settings, modes)
        # A short run, as of one imputation, gets by on the plans that anchoring has left.
        usual = min(max(settings.draws, _REFIT_TUNE), _TUNE) if start else _TUNE
        tune = options.tune or (_REFIT_TUNE if settings.refit else usual)
        if start:
            chains.resume(start, is_dispersed=True)
        chains.sample(tune, options.thin or 1)
        while not (start and are_stuck(chains, problem)):
            advice = _mixing_advice(options, capped=chains.thin >= max_thin)
            posterior = _posterior(problem, regression, prior, chains, tune, advice)
            thin = stopping.next_thin(posterior, settings, chains.thin, max_thin)
            if thin == chains.thin:
                return posterior
            chains.extend(thin)
        return None

    # Chains are the threads. BLAS threads would compete, and make rounding depend on the machine.
    with one_blas_thread():
        is_tall = wants_fixed_rows(problem)
        regression = regression_of(problem, has_rows=not is_tall)
        prior = prior_of(problem, regression)
        modes = starting_modes(problem, settings.chains)
        try:
            found = None
            with suppress(FloatingPointError):  # without its test, an anchoring chain can run away
                found = anchored(problem, regression, prior, settings, modes) if is_tall else None
            posterior = run(*found) if found else None
            posterior = posterior or run(regression_of(problem) if is_tall else regression)
        except FloatingPointError as error:
            raise FloatingPointError(
                f"The Gibbs sampler stopped: {error}. The prior's scales are too extreme for "
                "these data. Use RegularizedHorseshoe with its default scales, and "
                "standardize=True."
            ) from None
    assert posterior is not None
    return checked(posterior, problem, modes)


def prior_of(problem: Problem, regression: Regression) -> ScaleMixture:
    """Give the prior as the kernel takes it, with any constant noise scale inside `tau`'s."""
    prior = _mixture_of(problem)
    assert prior is not None
    if prior.tau == np.inf:
        factor = triangular_factor(problem.X.__getitem__, *problem.X.shape)[:, problem.penalized]
        least_sd = np.linalg.svd(factor, compute_uv=False)[-1] / np.sqrt(len(problem.X))
        return replace(prior, tau=_FLAT * regression.noise_sd / least_sd)
    if prior.follows_noise and not problem.family.has_dispersion:
        first, *further = (
            replace(own, global_scale=own.global_scale * regression.noise_sd, follows_noise=False)
            for own in (prior, *prior.further)
        )
        return replace(first, further=tuple(further))
    return prior


def _mixture_of(problem: Problem) -> ScaleMixture | None:
    if not problem.shrunk:
        return ScaleMixture("constant", tau=1.0)
    n = float(problem.obs.mass.sum())
    first, *further = (block.mixture(n) for block in problem.shrunk)
    if first is None or first.tau is not None:
        return first
    return replace(first, further=tuple(filter(None, further)))


def _require_memory(problem: Problem, settings: Settings) -> None:
    levels = problem.levels
    rows, columns = len(problem.X) + levels, problem.X.shape[1]
    side = min(rows, columns + 1)
    per_chain = settings.draws * (2 * columns + levels) + 10 * side**2 + 800 * side + 4 * rows
    require_memory(
        settings.chains * problem.family.predictors * per_chain + 2 * side * columns,
        f"Gibbs sampling of {settings.chains:,} chains of {settings.draws:,} draws",
        "Ask for fewer draws or chains.",
    )


def _posterior(
    problem: Problem,
    regression: Regression,
    prior: ScaleMixture,
    chains: Chains,
    tune: int,
    advice: str,
) -> Posterior:
    draws, count = chains.draws, chains.draws.lp.size
    flat = Draws(*(array.reshape(count, *array.shape[2:]) for array in draws))
    named = {INTERCEPT: flat.intercepts + problem.intercept_mean}
    start = 0
    for name, at in regression.likelihood.parameters.items():
        if name == "sigma":
            named[name] = flat.sigma
        else:
            own = flat.parameters[:, start : (start := start + np.size(at))]
            named[name] = own.reshape(count, *np.shape(at))
    groups = regression.likelihood.groups
    named |= groups.named(flat.effects, flat.effect_sds, flat.effect_correlations)
    scales = {}
    for at, block in enumerate(problem.shrunk if prior.tau is None else ()):
        scales[prior.global_name + block.ending] = draws.tau[..., at]
    scales |= {} if prior.slab_scale is None else {"slab": draws.slab}
    constant = problem.log_jacobian + problem.obs.weights @ problem.family.log_constant(problem.obs)
    variances = draws.variances
    if prior.tau and not all(block.prior.is_proper for block in problem.shrunk):
        variances = np.full_like(variances, np.inf)
        slopes = variances.shape[-1] * problem.family.predictors
        constant += slopes * np.log(np.sqrt(2 * np.pi) * prior.tau)
    return Posterior(
        ParameterDraws(flat.slopes.mT, named),
        variances=variances,
        scales=scales,
        contrasts=problem.contrasts,
        stats={"lp": draws.lp + constant},
        diagnostics={"tune": tune, "thin": chains.thin},
        facts={"Sweeps per draw": f"{round(chains.thin, 2):,.10g}"},
        trouble=_numerical_trouble(regression, chains),
        mixing_advice=advice,
    )


def _numerical_trouble(regression: Regression, chains: Chains) -> tuple[str, ...]:
    if chains.draws.sigma.min() < _NEAR_FLOOR * regression.smallest_sigma:
        return (
            "sigma fell to 0: the columns fit the outcome exactly, so there is no proper "
            "posterior and the intervals mean nothing. Look for a column that is computed from "
            "the outcome. With more columns than rows, repeated rows and weights above 1 do the "
            'same: keep one copy of each row, and pass weight_type="sampling".',
        )
    controls = [chain.control for chain in chains.chains]
    if any(each.refused or each.worst_condition > _WORST_CONDITION for each in controls):
        return (
            "Some prior variances were too large for double precision, so the draws may be "
            "wrong. Use RegularizedHorseshoe, whose slab bounds them, and standardize=True.",
        )
    return ()


def _mixing_advice(options: Options, capped: bool) -> str:
    if options.thin is not None:
        return f"Raise thin (now {options.thin}) or leave it unset, or ask for more draws."
    if capped:
        return f"Raise max_thin (now {options.max_thin}), or ask for more draws."
    return "Ask for more draws."
