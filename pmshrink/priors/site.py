"""The place in a PyMC model where a prior adds its variables, and the parts that priors share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class PriorVariables(NamedTuple):
    """The variables that a prior added to a PyMC model."""

    coefficients: Any
    #: The coefficients' scale, for `Prior.variances`.
    scale: Any
    #: The free variable to which the coefficients are proportional. None if the prior neither
    #: samples them directly nor uses `Site.scaled`.
    effects: Any
    #: The prior's other free variables. Raising them widens the prior.
    scales: list[Any]
    #: The sampled scalars that a fit shows. With blocks, some are vectors.
    reported: dict[str, Any]


class Sharing(NamedTuple):
    """Which coefficients share a global scale, and which a local one. Both are integer tensors."""

    #: Each local scale's block, and each coefficient's local scale.
    blocks: Any
    owners: Any


@dataclass(frozen=True)
class Site:
    """The name, dimensions and numbers with which a prior adds its variables to a PyMC model.

    Every variable's name starts with `name`. Numbers may be plain, or tensors.
    """

    name: str
    dims: tuple[str, ...]
    #: The values of `Prior.constants`.
    constants: Mapping[str, Any]
    noise_scale: Any
    #: Roughly the likelihood's precision for each coefficient. 0 is fully non-centred.
    information: Any = 0.0
    #: Whether to write a half-t as a half-normal times the root of an inverse gamma.
    split_tails: bool = False
    #: With it the model has the dims "block" and "local_scale", and each constant is by block.
    sharing: Sharing | None = None
    _reported: dict[str, Any] = field(default_factory=dict, init=False)
    #: The free variable behind each result of `scaled`.
    _effects: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def global_dims(self) -> tuple[str, ...] | None:
        return None if self.sharing is None else ("block",)

    @property
    def local_dims(self) -> tuple[str, ...]:
        return self.dims if self.sharing is None else ("local_scale",)

    def common(self, name: str) -> Any:
        """Get a constant that is the same for all blocks."""
        return self.constants[name] if self.sharing is None else self.constants[name][0]

    def by_local(self, of_blocks: Any) -> Any:
        """Give each local scale its block's value."""
        return of_blocks if self.sharing is None else of_blocks[self.sharing.blocks]

    def by_block(self, of_locals: Any, like: Any) -> Any:
        """Sum the local scales' values within each block."""
        if self.sharing is None:
            return of_locals.sum()
        return like.zeros_like()[self.sharing.blocks].inc(of_locals)

    def _by_coefficient(self, of_locals: Any) -> Any:
        return of_locals if self.sharing is None else of_locals[self.sharing.owners]

    def fill(self, add_to: Callable[["Site"], tuple[Any, Any]]) -> PriorVariables:
        """Add a prior's variables to the enclosing model, and say what each of them is."""
        import pymc as pm

        free = pm.modelcontext(None).free_RVs
        first = len(free)
        coefficients, scale = add_to(self)
        effects = self._effects.get(coefficients, coefficients if coefficients in free else None)
        scales = [variable for variable in free[first:] if variable is not effects]
        return PriorVariables(
            coefficients, self._by_coefficient(scale), effects, scales, self._reported
        )

    def label(self, part: str) -> str:
        return f"{self.name}_{part}"

    def report(self, part: str, value: Any) -> Any:
        """Record a scalar variable, or one by block, as one whose draws a fit shows."""
        import pymc as pm

        label = self.label(part)
        named = value.name == pm.modelcontext(None).name_for(label)
        dims = self.global_dims if value.ndim else None
        self._reported[part] = value if named else pm.Deterministic(label, value, dims=dims)
        return self._reported[part]

    def half_t(self, part: str, df: Any, dims: tuple[str, ...] | None = None) -> Any:
        """Add a half-t variable of scale 1 to the model."""
        import pymc as pm

        label = self.label(part)
        if not self.split_tails:
            return pm.HalfStudentT(label, nu=df, sigma=1.0, dims=dims)
        normal = pm.HalfNormal(f"{label}_normal", 1.0, dims=dims)
        variance = pm.InverseGamma(f"{label}_variance", df / 2, df / 2, dims=dims)
        return pm.Deterministic(label, normal * pm.math.sqrt(variance), dims=dims)

    def scaled(self, scale: Any, distribution: Any = None) -> Any:
        """Add normal coefficients, or `distribution(0, scale)`, in units that suit a sampler.

        The unit is `1 / sqrt(1 / scale^2 + information)`. Where the prior is the tighter, that is
        `scale`: the non-centred form. Where the data are, it stops following `scale`, which would
        otherwise have to move in step with `z` along a thin curved ridge. The distribution of the
        coefficients is the same for any `information`.
        """
        import pymc as pm

        scale = self._by_coefficient(scale)
        width = pm.math.sqrt(1 + self.information * scale**2)
        z = (distribution or pm.Normal)(self.label("z"), 0.0, width, dims=self.dims)
        coefficients = pm.Deterministic(self.name, z * (scale / width), dims=self.dims)
        self._effects[coefficients] = z
        return coefficients
