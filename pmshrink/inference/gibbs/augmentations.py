"""How each likelihood gives the sampler Gaussian rows. docs/gibbs.md says how to add one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from pmshrink import _gibbs as kernel
from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.memory import require_memory
from pmshrink._base.triangular import cholesky_in_place, gram_matrix, triangular_factor
from pmshrink.families.ordinal import Ordinal
from pmshrink.families.survival import STEP_DF, Survival
from pmshrink.inference.block_guess import guess_blocks
from pmshrink.inference.gibbs.columns import KernelColumns
from pmshrink.inference.gibbs.fixed import FixedRows
from pmshrink.inference.gibbs.groups import Groups
from pmshrink.inference.gibbs.rare import RareColumns
from pmshrink.inference.problem import Problem

_ROWS_BESIDE_CURVES = 15
_NO_ROWS = np.zeros((0, 0))
# Polya-Gamma variables take time for each trial, and slow a chain where events are rare. A
# surrogate does neither, but is poor where the linear predictor is uncertain by several units, as
# in wide binary data. So they serve up to these rows a column, trials a row, and weighted trials.
_FEW_ROWS, _FEW_TRIALS, _FEW_IN_ALL = 10, 20, 100_000
# Among many rows with lower log odds than this, they serve only up to fewer rows a column.
_MANY_ROWS, _RARE, _FEW_IF_RARE = 1000, -3, 3
# A Gram matrix is several times as quick as QR, but can't resolve a smaller share of the outcome.
_MOST_QR_WORK, _LEAST_RESIDUAL = 1e8, 1e-4


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The rows and parameters that the kernel's `Augmentation` is made from."""

    #: The Gaussian rows of `KernelColumns`, column-major. Only normal rows are prepared with
    #: them. Others get them from `with_all_rows` or `with_fixed_rows`.
    X: Floats
    #: For each row: the outcome, its number of single observations, and what is added to `X beta`.
    #: With several linear predictors, all but `mass` have a first axis for those, as has `centre`.
    y: Floats
    mass: Floats
    offset: Floats
    #: The family's parameters, at the values that chains start around. The Gaussian rows' noise is
    #: a multiple of the one named `sigma`, if there is one.
    parameters: Mapping[str, float | Floats] = field(default_factory=dict)
    #: How many latent variates a sweep draws.
    latent_count: float = 0
    #: For tall data with latent variables, orthonormal and row-major: the columns are `basis @ X`.
    basis: Floats | None = None
    #: For tall data without them, the residual sum of squares that the rows of `X` leave out.
    unseen_squares: float = 0.0
    #: For a surrogate likelihood (moves/surrogate.pxi), the `X beta` at which it starts out exact.
    centre: Floats | None = None
    #: Without effects, `y` is about in proportion to this, if not to `mass`.
    exposure: Floats | None = None
    #: Whatever else the `Augmentation` reads, by name.
    constants: Mapping[str, float | Floats | Ints] = field(default_factory=dict)
    #: False samples the surrogate's posterior, so that a test can show what the correction does.
    is_corrected: bool = True
    #: With these, `X`, `offset` and the intercept's column have a further row for each level.
    groups: Groups = field(default_factory=Groups)
    #: For each linear predictor, the rows of a fixed surrogate (moves/fixed.pxi), if it has one.
    fixed: Sequence[FixedRows] = ()
    #: Beside those, the columns that also get a move under the plain likelihood.
    rare: RareColumns | None = None

    def of_predictor(self, at: int) -> "Likelihood":
        own = {name: getattr(self, name) for name in ("y", "offset", "centre")}
        one = replace(self, **{name: x[at] for name, x in own.items() if x is not None})
        return replace(one, fixed=[self.fixed[at]], X=self.fixed[at].X) if self.fixed else one

    @property
    def constant_column(self) -> Floats:
        if not self.groups.count:
            return np.ones(self.offset.shape[-1])
        for own in self.fixed:
            return own.columns.fit(np.eye(1, own.columns.count)[0])
        return self.X[:, 0] if self.basis is None else self.basis @ self.X[:, 0]

    @cached_property
    def first_used(self) -> Ints:
        """Each column's first Gaussian row that is ever other than 0."""
        return (self.X != 0).argmax(axis=0) * (self.basis is None)

    @property
    def has_sigma(self) -> bool:
        return "sigma" in self.parameters

    @property
    def own_parameters(self) -> dict[str, Floats]:
        """The family's parameters but for `sigma`, which the kernel keeps with the scales."""
        return {name: np.asarray(at) for name, at in self.parameters.items() if name != "sigma"}

    @property
    def parameter_count(self) -> int:
        return sum(at.size for at in self.own_parameters.values())


def with_all_rows(likelihood: Likelihood, problem: Problem) -> Likelihood:
    """Give each observation a Gaussian row of its own, unless the likelihood has its rows."""
    if likelihood.X is not _NO_ROWS:
        return likelihood
    columns = _to_be_copied(problem)
    X = np.vstack([columns.read(), -columns.follows]) if problem.levels else columns.read()
    # Most of a curve's columns are held, so they cost less in the rows than in their reduction.
    return _with_rows(
        likelihood, X, _ROWS_BESIDE_CURVES if problem.curve_of.max(initial=-1) >= 0 else 1
    )


def _to_be_copied(problem: Problem) -> KernelColumns:
    """Give the columns, or refuse if the table and the copies of all its rows would not fit."""
    rows, columns = problem.X.shape
    job = f"Gibbs sampling of this model on {rows:,} rows and {columns:,} columns"
    require_memory(5 * rows * columns, job, "Use fewer rows or columns.")
    return KernelColumns.of(problem)


def with_fixed_rows(likelihood: Likelihood, fixed: Sequence[FixedRows]) -> Likelihood:
    """Give each linear predictor the Gaussian rows of its fixed surrogate."""
    # Reducing them anew in each sweep pays only where it saves most of them. Classes can't share
    # a basis, as each has rows of its own.
    rows_a_column = 2 if len(fixed) == 1 else np.inf
    return _with_rows(replace(likelihood, fixed=fixed), fixed[0].X, rows_a_column)


def _with_rows(likelihood: Likelihood, X: Floats, rows_a_column: float = 1) -> Likelihood:
    """Set the rows. More than so many a column get a basis, in which the kernel reduces them."""
    basis, groups = None, likelihood.groups
    if len(X) > rows_a_column * X.shape[1]:
        basis, X = linalg.qr(X, mode="economic", check_finite=False)
        basis = np.ascontiguousarray(basis)
        groups = replace(groups, basis=basis[len(basis) - groups.count :])
    return replace(likelihood, X=np.asfortranarray(X), basis=basis, groups=groups)


def _with_latent_variables(
    problem: Problem, y: Floats, mass: Floats, latent_count: float, **parameters: float | Floats
) -> Likelihood:
    """Prepare rows whose weights change in every sweep."""
    offset = np.add.outer(problem.intercept_mean, problem.obs.offset)
    likelihood = Likelihood(_NO_ROWS, y, mass, offset, parameters, latent_count)
    for block in problem.obs.blocks:
        free = np.column_stack([np.ones(len(mass)), problem.X[:, ~problem.penalized]])
        return _with_levels(likelihood, Groups.of(block).beside(free))
    return likelihood


def _with_levels(likelihood: Likelihood, groups: Groups) -> Likelihood:
    offset = np.insert(likelihood.offset, [len(likelihood.mass)] * groups.count, 0, axis=-1)
    return replace(likelihood, offset=offset, groups=groups)


def _normal(problem: Problem) -> Likelihood:
    return _weighted_normal(problem) if problem.levels else _already_normal(problem)


def _already_normal(problem: Problem) -> Likelihood:
    """Prepare normal rows of weight 1. Tall data shrink, once, to a triangle."""
    obs, width, columns = problem.obs, 1 + problem.X.shape[1], KernelColumns.of(problem)
    root, outcome = np.sqrt(obs.weights), obs.y - obs.offset - problem.intercept_mean

    def read(chunk: slice) -> Floats:
        return root[chunk, None] * np.column_stack([columns.read(chunk), outcome[chunk]])

    tall = len(obs) > width
    rows = _triangle(read, problem) if tall else read(slice(None))
    kept = rows[:width][::-1] if tall else rows  # so that a column's zeros come first
    X, y = np.asfortranarray(kept[:, :-1]), kept[:, -1].copy()
    sigma = float(np.sqrt(obs.weights @ outcome**2 / obs.mass.sum())) or problem.sigma_scale
    unseen = float(np.sum(rows[width:, -1] ** 2))
    ones, zeros = np.ones(len(y)), np.zeros(len(y))
    return Likelihood(X, y, ones, zeros, {"sigma": sigma}, unseen_squares=unseen)


def _triangle(read: Callable[[slice], Floats], problem: Problem) -> Floats:
    """Factor the columns beside the outcome, from their Gram matrix if that keeps enough digits."""
    rows, columns = len(problem.X), 2 + problem.X.shape[1]
    if rows * columns**2 > _MOST_QR_WORK and all(block.prior.is_proper for block in problem.shrunk):
        gram = gram_matrix(read, rows, columns)
        sizes = gram.diagonal().copy()
        if sizes.all():
            factor = cholesky_in_place(gram, sizes).T
            if factor[-1, -1] ** 2 > _LEAST_RESIDUAL * sizes[-1]:
                return factor
    return triangular_factor(read, rows, columns)


def _weighted_normal(problem: Problem) -> Likelihood:
    """Prepare normal rows beside group effects. Tall data shrink to a few for each level."""
    obs, (guess,), columns = problem.obs, guess_blocks(problem), _to_be_copied(problem)
    rows = np.column_stack([columns.plain(), obs.y - obs.offset - problem.intercept_mean])
    groups, rows, mass, unseen = Groups.of(guess.block).merged(rows, obs.weights)
    sigma = {"sigma": float(guess.named["sigma"])}
    given = _NO_ROWS, rows[:, -1].copy(), mass, np.zeros(len(rows)), sigma, len(rows)
    groups = groups.beside(rows[:, : 1 + np.sum(~problem.penalized)])
    likelihood = _with_levels(Likelihood(*given, unseen_squares=unseen), groups)
    X = np.vstack([rows[:, :-1] - groups.matrix @ columns.follows, -columns.follows])
    return _with_rows(likelihood, X)


def _with_surrogate(
    problem: Problem, y: Floats, mass: Floats, eta: Floats, **parameters: float | Floats
) -> Likelihood:
    """Prepare rows whose surrogate starts out exact at the finite linear predictor `eta`."""
    likelihood = _with_latent_variables(problem, y, mass, len(mass), **parameters)
    return replace(likelihood, centre=eta - likelihood.offset[..., : len(mass)])


def _logistic(
    problem: Problem, y: Floats, eta: Floats, each: int = 1, **parameters: Floats
) -> Likelihood:
    """Prepare rows of so many logistic parts `each`. A surrogate would start at `eta`."""
    obs = problem.obs
    is_rare = len(obs) >= _MANY_ROWS and np.min(problem.intercept_mean) < _RARE
    tall = len(obs) > (_FEW_IF_RARE if is_rare else _FEW_ROWS) * (1 + problem.X.shape[1])
    # A class's surrogate stays where it is as the group effects move, and is then seldom accepted.
    tall &= not (problem.levels and problem.family.predictors > 1)
    if tall or obs.trials.mean() > _FEW_TRIALS or obs.mass.sum() > _FEW_IN_ALL:
        return _with_surrogate(problem, y, obs.mass, eta, **parameters)
    count = each * np.maximum(obs.mass, 1).sum()
    return _with_latent_variables(problem, y, obs.mass, count, **parameters)


def _less_effects(problem: Problem, eta: Floats) -> Floats:
    """Take the guessed effects out of a surrogate's centre, as the kernel's offset has them."""
    return eta - sum(guess.Z @ guess.effects[0] for guess in guess_blocks(problem))


def _polya_gamma(problem: Problem) -> Likelihood:
    """Prepare binomial rows, whose events and trials both include their weights."""
    obs = problem.obs
    events = obs.weights * obs.y
    eta = np.log((events + 0.5) / (obs.mass - events + 0.5))
    return _logistic(problem, events, _less_effects(problem, eta))


def _grades(problem: Problem) -> Likelihood:
    obs, family = problem.obs, problem.family
    assert isinstance(family, Ordinal)
    eta = obs.offset + problem.intercept_mean
    likelihood = _logistic(problem, obs.y, eta, 2, **family.guessed(1.0))
    return replace(likelihood, constants={"grade_mass": family.counts(obs)})


def _classes(problem: Problem) -> Likelihood:
    """Prepare each class against the rest, whose part of the offset the kernel adds."""
    obs, each = problem.obs, problem.by_predictor()
    events = np.array([obs.weights * own.obs.y for own in each])
    eta = np.array([own.intercept_mean + obs.offset for own in each])
    return _logistic(problem, events, eta)


def _counts(problem: Problem, **parameters: float) -> Likelihood:
    obs = problem.obs
    eta = _less_effects(problem, np.log(obs.y + 0.5))
    return _with_surrogate(problem, obs.y, obs.weights, eta, **parameters)


def _amounts(problem: Problem) -> Likelihood:
    """Prepare gamma rows. The shape starts where the noise explains all of their spread."""
    obs = problem.obs
    ratios = obs.y * np.exp(-obs.offset - problem.intercept_mean)
    shape = 1 / float(np.average((ratios - 1) ** 2, weights=obs.weights))
    eta = _less_effects(problem, np.log(obs.y))
    return _with_surrogate(problem, obs.y, obs.weights, eta, shape=shape)


def _gamma_weights(problem: Problem) -> Likelihood:
    obs = problem.obs
    sigma = problem.family.outcome_unit(obs) or problem.sigma_scale
    return _with_latent_variables(problem, obs.y, obs.weights, len(obs), sigma=sigma, nu=4.0)


def _hazards(problem: Problem) -> Likelihood:
    obs, family = problem.obs, problem.family
    assert isinstance(family, Survival)
    rows, ends, cells = family.at_risk(obs), family.ends, family.cell_table
    leaving, entering = (
        family.interval(rows.exit),
        np.searchsorted(family.cuts, rows.entries, "right"),
    )
    widths = np.tile(np.diff(ends), len(cells))[family.cell_places]
    # One time says little about its row, and a baseline that bends would make that wrong too.
    eta = obs.offset + problem.intercept_mean
    likelihood = _with_surrogate(problem, obs.y, obs.weights, eta, **family.guessed(1.0))
    constants: dict[str, float | Floats | Ints] = {
        "cell": cells[rows.strata, leaving],
        "time_in_cell": rows.exit - ends[leaving],
        "first_cell": cells[rows.strata, entering],
        "time_before_entry": rows.entries - ends[entering],
        "width": widths,
        "events": np.bincount(cells[rows.strata, leaving], obs.weights * obs.y, len(widths)),
        "step_df": STEP_DF,
        "step_scales": family.step_scales,
        "level_shares": family.level_shares,
    }
    return replace(likelihood, constants=constants, exposure=rows.exit - rows.entries)


#: By `Family.augmentation`: the kernel's class, and the function that prepares its rows.
AUGMENTATIONS: dict[str, tuple[type[kernel.Augmentation], Callable[[Problem], Likelihood]]] = {
    "already_normal": (kernel.Normal, _normal),
    "polya_gamma": (kernel.Logistic, _polya_gamma),
    "gamma_weights": (kernel.StudentT, _gamma_weights),
    "poisson": (kernel.Poisson, _counts),
    "negative_binomial": (kernel.NegativeBinomial, partial(_counts, phi=1.0)),
    "gamma": (kernel.Gamma, _amounts),
    "hazards": (kernel.Hazards, _hazards),
    "grades": (kernel.Grades, _grades),
    "classes": (kernel.OneClass, _classes),
}
