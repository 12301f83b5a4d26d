"""Priors and families that the samplers have never heard of."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import pmshrink as pms
from pmshrink.families import Gaussian
from pmshrink.families.parameters import Parameter
from pmshrink.inference.methods import sampler
from pmshrink.inference.problem import Settings
from pmshrink.priors import Prior

pytestmark = pytest.mark.sampling

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
y = 1 + 2 * X[:, 0] + rng.normal(size=200)
LEAST_SQUARES = np.linalg.lstsq(np.column_stack([np.ones(200), X]), y)[0]


@dataclass(frozen=True)
class OwnPrior(Prior):
    form: str

    @property
    def structure(self):
        return type(self), self.form

    def constants(self, p, n):
        return {"weights": 2.0}  # the graph has data of this name too

    def add_to(self, site):
        import pymc as pm

        scale = site.report("width", pm.HalfNormal("width", site.constants["weights"]))
        if self.form == "scaled":
            return site.scaled(scale), scale
        if self.form == "centred":
            return pm.Normal(site.name, 0, scale, dims=site.dims), scale
        return pm.Normal("raw", dims=site.dims) * scale, scale


@pytest.mark.parametrize(
    ("form", "effects", "scales"),
    [
        ("scaled", "b_z", ["width"]),
        ("centred", "b", ["width"]),
        ("by_hand", None, ["width", "raw"]),
    ],
)
def test_a_site_tells_effects_from_scales(form, effects, scales):
    import pymc as pm

    from pmshrink.priors.site import Site

    with pm.Model(coords={"gene": range(3)}):
        site = Site("b", ("gene",), {"weights": 2.0}, pm.HalfNormal("b_sigma"))
        added = site.fill(OwnPrior(form).add_to)
    assert getattr(added.effects, "name", None) == effects
    assert [variable.name for variable in added.scales] == scales


@pytest.mark.parametrize("form", ["centred", "by_hand"])
def test_a_prior_need_not_use_the_sites_parts(form):
    fit = pms.Model(X, y, prior=OwnPrior(form)).fit("advi", seed=1, progress=False, n_jobs=1)
    np.testing.assert_allclose(fit.params, LEAST_SQUARES, atol=0.05)
    assert list(fit.posterior.scales) == ["width"]


def _add_spare(name, sigma_scale):
    import pymc as pm

    return pm.Deterministic(name, 1 + pm.LogNormal(f"{name}_excess", np.log(3), 0.1))


class WithSpare(Gaussian):
    """A second parameter that the likelihood ignores, so that its posterior is its prior."""

    parameters = (
        *Gaussian.parameters,
        Parameter("spare", _add_spare, lambda value: np.log(value - 1), typical=4),
    )


def test_every_parameter_of_a_family_is_sampled():
    problem = replace(pms.Model(X, y, prior=pms.Flat()).problem, family=WithSpare())
    settings = Settings(1000, chains=2, seed=1, progress=False, n_jobs=1)
    named = sampler("advi", {})(problem, settings).parameters.named
    residuals = y - LEAST_SQUARES[0] - X @ LEAST_SQUARES[1:]
    assert named["sigma"].mean() == pytest.approx(residuals.std(ddof=4) / y.std(), rel=0.02)
    excess = np.log(named["spare"] - 1)
    assert (excess.mean(), excess.std()) == pytest.approx((np.log(3), 0.1), abs=0.01)
