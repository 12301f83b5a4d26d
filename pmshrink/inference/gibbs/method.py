"""The collapsed Gibbs sampler, for Gaussian and binomial models. It compiles nothing."""

from dataclasses import dataclass, replace

import numpy as np

from pmshrink._base.memory import require_memory
from pmshrink._base.options import whole_number
from pmshrink._base.threads import one_blas_thread
from pmshrink.inference.gibbs import stopping
from pmshrink.inference.gibbs.chains import INTERCEPT, LOG_DENSITY, SIGMA, SLAB, TAU, Chains
from pmshrink.inference.gibbs.regression import LIKELIHOODS, Regression, regression_of
from pmshrink.inference.modes import checked, starting_modes
from pmshrink.inference.problem import Posterior, Problem, Settings
from pmshrink.priors.mixture import ScaleMixture
from pmshrink.results import draws

_TUNE, _REFIT_TUNE = 500, 150
# A refit keeps at most this many draws a chain, and thins them until their ESS is 100.
_REFIT_DRAWS = 400
# An exact Polya-Gamma variate takes time for each trial, where NUTS takes time for each cell.
_FEW_TRIALS = 100_000
# A QR factorization keeps 16 digits, less half of this number's.
_WORST_CONDITION = 1e28
# A chain that comes this close to the floor under sigma is being held up by it.
_NEAR_FLOOR = 100


@dataclass(frozen=True)
class Options:
    """What `Model.fit("gibbs")` takes beyond the common settings."""

    #: Warm-up sweeps. None is 500, or 150 in a refit.
    tune: int | None = None
    #: Sweeps per kept draw. None doubles them until the chains converge or reach `max_thin`.
    thin: int | None = None
    max_thin: int = 32

    def __post_init__(self) -> None:
        if self.tune is not None:
            whole_number("tune", self.tune)
        if self.thin is not None:
            whole_number("thin", self.thin)
        whole_number("max_thin", self.max_thin)


def unsupported(problem: Problem, options: Options | None = None) -> str | None:
    """Why this model can't be sampled exactly, or None if it can. No option changes that."""
    family, mass = problem.family, problem.obs.mass
    if family.augmentation not in LIKELIHOODS:
        return _refusal(f"the {family.name} family")
    if _mixture_of(problem) is None:
        return _refusal(f"the {type(problem.prior).__name__} prior")
    if family.augmentation != "polya_gamma":
        return None
    fractional = ~np.isclose(mass, np.round(mass), rtol=1e-12, atol=0)
    if fractional.any():
        return _refusal(
            f"a {family.name} model with fractional weights: weights times trials must be whole "
            f"numbers, and one is {mass[fractional][0]:.13g}"
        )
    most = max(_FEW_TRIALS, problem.X.size + len(mass))
    if mass.sum() > most:
        return _refusal(
            f"{mass.sum():,.0f} trials, weights included: each one costs time in every sweep, and "
            f"the limit for this table is {most:,}"
        )
    return None


def sample(problem: Problem, settings: Settings, options: Options) -> Posterior:
    if (reason := unsupported(problem, options)) is not None:
        raise ValueError(reason)
    if settings.refit and options.thin is None:
        settings = replace(settings, draws=min(settings.draws, _REFIT_DRAWS))
    _require_memory(problem, settings)
    tune = options.tune or (_REFIT_TUNE if settings.refit else _TUNE)
    # Chains are the threads. BLAS threads would compete, and make rounding depend on the machine.
    with one_blas_thread():
        regression = regression_of(problem)
        prior = prior_of(problem, regression)
        modes = starting_modes(problem, settings.chains)
        chains = Chains(regression, prior, settings, modes)
        try:
            chains.sample(
                tune,
                options.thin or stopping.first_thin(regression, settings, options.max_thin),
            )
            posterior = _posterior(problem, regression, prior, chains, tune, options)
            while options.thin is None and stopping.should_double(
                posterior, settings, chains.thin, options.max_thin
            ):
                chains.double()
                posterior = _posterior(problem, regression, prior, chains, tune, options)
        except FloatingPointError as error:
            raise FloatingPointError(
                f"The Gibbs sampler stopped: {error}. The prior's scales are too extreme for "
                "these data. Use RegularizedHorseshoe with its default scales, and "
                "standardize=True."
            ) from None
    return checked(posterior, problem, modes)


def prior_of(problem: Problem, regression: Regression) -> ScaleMixture:
    """The prior as the kernel takes it: `follows_noise` then means that `tau` follows `sigma`."""
    prior = _mixture_of(problem)
    assert prior is not None
    if prior.follows_noise and not regression.has_sigma:
        scale = prior.global_scale * regression.noise_sd
        return replace(prior, global_scale=scale, follows_noise=False)
    return prior


def _mixture_of(problem: Problem) -> ScaleMixture | None:
    p = int(problem.penalized.sum())
    if not p:  # the shrinkage prior then has no part in the model
        return ScaleMixture("constant", tau=1.0)
    return problem.prior.scale_mixture(p, float(problem.obs.mass.sum()))


def _refusal(what: str) -> str:
    return f'The Gibbs sampler does not cover {what}. Use method="nuts".'


def _require_memory(problem: Problem, settings: Settings) -> None:
    rows, columns = problem.X.shape
    side = min(rows, columns + 1)
    per_chain = settings.draws * 2 * columns + 8 * side**2 + 3 * rows
    require_memory(
        settings.chains * per_chain + 2 * side * columns,
        f"Gibbs sampling of {settings.chains:,} chains of {settings.draws:,} draws",
        "Ask for fewer draws or chains.",
    )


def _posterior(
    problem: Problem,
    regression: Regression,
    prior: ScaleMixture,
    chains: Chains,
    tune: int,
    options: Options,
) -> Posterior:
    scalars = np.moveaxis(chains.scalars, 2, 0).copy()
    scales = {}
    if prior.tau is None:
        scales["tau"] = scalars[TAU]
    if prior.slab_scale is not None:
        scales["slab"] = scalars[SLAB]
    named = {draws.INTERCEPT: scalars[INTERCEPT].ravel() + problem.intercept_mean}
    if regression.has_sigma:
        named["sigma"] = scalars[SIGMA].ravel()
    slopes = chains.coefficients.reshape(scalars[INTERCEPT].size, len(regression.position))
    return Posterior(
        parameters=draws.ParameterDraws(slopes, named),
        variances=chains.variances,
        scales=scales,
        contrasts=problem.contrasts,
        stats={"lp": scalars[LOG_DENSITY] + regression.log_constant},
        diagnostics={"tune": tune, "thin": chains.thin},
        facts={"Sweeps per draw": f"{chains.thin:,}"},
        trouble=_numerical_trouble(regression, chains),
        mixing_advice=_mixing_advice(chains, options),
    )


def _numerical_trouble(regression: Regression, chains: Chains) -> tuple[str, ...]:
    if chains.scalars[..., SIGMA].min() < _NEAR_FLOOR * regression.smallest_sigma:
        return (
            "sigma fell to 0: the columns fit the outcome exactly, so there is no proper "
            "posterior and the intervals mean nothing. Look for a column that is computed from "
            "the outcome. With more columns than rows, repeated rows and weights above 1 do the "
            'same: keep one copy of each row, and pass weight_type="sampling".',
        )
    if any(chain.refused or chain.worst_condition > _WORST_CONDITION for chain in chains.chains):
        return (
            "Some prior variances were too large for double precision, so the draws may be "
            "wrong. Use RegularizedHorseshoe, whose slab bounds them, and standardize=True.",
        )
    return ()


def _mixing_advice(chains: Chains, options: Options) -> str:
    if options.thin is not None:
        return f"Raise thin (now {options.thin}) or leave it unset, or ask for more draws."
    if 2 * chains.thin > options.max_thin:
        return f"Raise max_thin (now {options.max_thin}), or ask for more draws."
    return "Ask for more draws."
