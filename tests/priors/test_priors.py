import dataclasses
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

from pmshrink.families import FAMILIES
from pmshrink.priors import PRIORS, R2D2, Flat, Horseshoe, Lasso, RegularizedHorseshoe, Ridge


@pytest.mark.parametrize(
    "prior",
    [
        Flat(),
        Ridge(tau=0.3),
        Lasso(np.float32(2)),
        Horseshoe(np.int64(3), local_df=3),
        RegularizedHorseshoe(global_scale=0.1, slab_df=8, ceiling=4),
        R2D2(0.2, 5, 0.1),
    ],
    ids=repr,
)
def test_priors_are_frozen_values(prior):
    settings = dataclasses.asdict(prior)
    assert all(type(value) in (float, type(None)) for value in settings.values())
    assert len({prior, PRIORS[type(prior).__name__](**settings)}) == 1
    assert pickle.loads(pickle.dumps(prior)) == prior
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(prior, next(iter(settings), "tau"), 1)


SETTINGS = [(kind, field.name) for kind in PRIORS.values() for field in dataclasses.fields(kind)]


@pytest.mark.parametrize(("kind", "name"), SETTINGS)
def test_a_bad_setting_is_named(kind, name):
    for value in (0, -1, np.nan, np.inf, "1", True):
        with pytest.raises((ValueError, TypeError), match=name):
            kind(**{name: value})


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Ridge, {"tau": 1, "global_scale": 2}),
        (Lasso, {"tau": 1, "global_scale": 2}),
        (Horseshoe, {"tau": 1, "expected_nonzero": 2}),
        (Horseshoe, {"tau": 1, "global_scale": 1}),
        (RegularizedHorseshoe, {"global_scale": 1, "expected_nonzero": 2}),
        (RegularizedHorseshoe, {"tau": 1, "ceiling": 2}),
    ],
)
def test_the_global_scale_is_set_one_way(kind, settings):
    with pytest.raises(ValueError, match=" and ".join(settings)):
        kind(**settings)


@pytest.mark.parametrize(
    ("prior", "p", "scale", "follows_noise"),
    [
        (Horseshoe(), 25, 5 / 20 / 10, True),
        (Horseshoe(), 4, 1 / 10, True),
        (RegularizedHorseshoe(expected_nonzero=1), 5, 1 / 4 / 10, True),
        (Horseshoe(global_scale=0.3), 25, 0.3, False),
        (Ridge(2), 25, 2, False),
    ],
)
def test_tau0(prior, p, scale, follows_noise):
    mixture = prior.scale_mixture(p, 100)
    assert mixture.global_scale == pytest.approx(scale)
    assert mixture.follows_noise == follows_noise


def test_structure_ignores_numbers_alone():
    assert Horseshoe(3, local_df=4).structure == Horseshoe().structure
    priors = [Horseshoe(), Horseshoe(tau=1), Horseshoe(global_scale=1), RegularizedHorseshoe()]
    priors.append(RegularizedHorseshoe(ceiling=3))
    assert len({prior.structure for prior in [*priors, Ridge(), Lasso()]}) == 7


@pytest.mark.parametrize(
    ("family", "settings", "ceiling"),
    [
        *((name, {}, 3.5) for name in ("binomial", "ordinal", "multinomial", "survival")),
        ("gaussian", {}, None),
        ("poisson", {}, None),
        ("poisson", {"ceiling": 5}, 5),
        ("binomial", {"ceiling": None}, None),
        ("binomial", {"expected_nonzero": 5}, None),
        ("binomial", {"slab_scale": 10}, None),
    ],
)
def test_only_the_default_prior_of_separable_outcomes_gets_a_ceiling(family, settings, ceiling):
    mixture = RegularizedHorseshoe(**settings).for_family(FAMILIES[family]).scale_mixture(50, 20)
    sd = mixture.tau_ceiling and np.sqrt(50 * mixture.tau_ceiling * mixture.slab_scale)
    assert sd == pytest.approx(ceiling)


@pytest.mark.parametrize("beta", [0.0, 0.05, -1.5])
def test_lasso_variances_follow_their_conditional(beta):
    tau = 0.4

    def density(v):
        return np.exp(-(beta**2) / (2 * v) - v / (2 * tau**2)) / np.sqrt(v)

    drawn = Lasso().variances(np.array(tau), np.full(20_000, beta), np.random.default_rng(0))
    for share in (0.1, 0.5, 0.9):
        below = integrate.quad(density, 0, np.quantile(drawn, share))[0]
        assert below / integrate.quad(density, 0, 20)[0] == pytest.approx(share, abs=0.012)


def built(prior, p=3, **options):
    import pymc as pm

    with pm.Model(coords={"gene": range(p)}) as model:
        prior.build("b", **{"dims": "gene", "n": 50, "noise_scale": 2.0} | options)
    return model


def evaluated(model, point):
    """The log density and the coefficients, at values on the variables' own scales."""
    from pymc.model.transform.conditioning import remove_value_transforms

    model = remove_value_transforms(model)
    outputs = [model.logp(), *model.replace_rvs_by_values([model["b"]])]
    return model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")(point)


def half_t(value, df, scale=1):
    return np.sum(np.log(2) + stats.t.logpdf(value, df, scale=scale))


@pytest.mark.sampling
class TestBuild:
    z, local = np.array([0.3, -1.2, 2.0]), np.array([0.1, 1.0, 30.0])

    def check(self, prior, point, scale, hyperprior, shape=stats.norm):
        logp, beta = evaluated(built(prior), {"b_z": self.z} | point)
        unit = (scale**-2.0 + 0.1 * 50 / 2**2) ** -0.5
        np.testing.assert_allclose(beta, self.z * unit)
        # From the density of z to that of beta.
        jacobian = np.log(np.broadcast_to(unit, 3)).sum()
        assert logp - jacobian == pytest.approx(shape.logpdf(beta, scale=scale).sum() + hyperprior)

    @pytest.mark.parametrize(("kind", "shape"), [(Ridge, stats.norm), (Lasso, stats.laplace)])
    def test_one_scale(self, kind, shape):
        self.check(kind(3), {"b_tau_raw": 0.7}, 2.1, stats.halfcauchy.logpdf(0.7), shape)
        self.check(kind(tau=0.2), {}, 0.2, 0, shape)

    def test_a_ceiling_leaves_small_taus_and_holds_large_ones_down(self):
        import pymc as pm

        taus = []
        for ceiling in None, 3.0:  # which the SD reaches at a tau of 9 / (100 * 2)
            model = built(RegularizedHorseshoe(ceiling=ceiling), 100)
            taus.append(pm.draw(model["b_tau"], 2000, random_seed=0, mode="FAST_COMPILE"))
        plain, held = taus
        np.testing.assert_allclose(held[plain < 0.01], plain[plain < 0.01], rtol=0.01)
        assert plain.max() > 100 * 0.045 > 10 * held.max()

    def test_horseshoe(self):
        tau = 0.7 * (1 / 2) * 2 / np.sqrt(50)
        self.check(
            Horseshoe(1, global_df=2, local_df=3),
            {"b_tau_raw": 0.7, "b_lambda": self.local},
            tau * self.local,
            half_t(0.7, 2) + half_t(self.local, 3),
        )

    def test_regularized_horseshoe(self):
        self.check(
            RegularizedHorseshoe(global_scale=0.5, slab_scale=3, slab_df=6),
            {"b_tau_raw": 0.7, "b_lambda": self.local, "b_slab_raw": 1.3},
            (1 / (9 * 1.3) + 1 / (0.35 * self.local) ** 2) ** -0.5,
            half_t(0.7, 1) + half_t(self.local, 1) + stats.invgamma.logpdf(1.3, 3, scale=3),
        )

    def test_r2d2(self):
        self.check(
            R2D2(0.25, 8, 0.3),
            {"b_R2": 0.6, "b_share_raw": self.local},
            np.sqrt(4 * self.local / self.local.sum() * 0.6 / 0.4),
            stats.beta.logpdf(0.6, 2, 6) + stats.gamma.logpdf(self.local, 0.3).sum(),
        )

    @pytest.mark.parametrize("kind", [R2D2, RegularizedHorseshoe])
    def test_a_named_model_only_prefixes_the_names(self, kind):
        import pymc as pm

        with pm.Model(name="part", coords={"gene": range(3)}) as model:
            kind().build("b", dims="gene", n=50)
        assert set(model.named_vars) == {f"part::{name}" for name in built(kind()).named_vars}

    def test_flat(self):
        assert evaluated(built(Flat()), {"b": self.z})[0] == 0

    def test_r2d2_draws_explain_a_beta_share_of_the_variance(self):
        import pymc as pm

        model = built(R2D2(0.3, 5, 0.5), p=4)
        beta, z = pm.draw([model["b"], model["b_z"]], 2000, random_seed=0, mode="FAST_COMPILE")
        variances = 1 / ((z / beta) ** 2 - 0.1 * 50 / 2**2)
        total = variances.sum(axis=1)
        assert stats.kstest(total / (total + 4), stats.beta(1.5, 3.5).cdf).pvalue > 0.01
        assert stats.kstest(variances[:, 0] / total, stats.beta(0.5, 1.5).cdf).pvalue > 0.01

    def test_split_tails_are_half_t(self):
        import pymc as pm

        from pmshrink.priors.site import Site

        with pm.Model(coords={"gene": range(5000)}):
            scale = Site("b", ("gene",), {}, 1, split_tails=True).half_t("lambda", 3.0, ("gene",))
        drawn = pm.draw(scale, random_seed=0, mode="FAST_COMPILE")
        assert stats.kstest(drawn, lambda x: 2 * stats.t.cdf(x, 3) - 1).pvalue > 0.01

    def test_two_priors_share_a_model_with_a_random_noise_scale(self):
        import pymc as pm

        with pm.Model(coords={"gene": range(3), "site": range(2)}) as model:
            sigma = pm.HalfNormal("sigma")
            Horseshoe(4).build("b", dims=("gene", "site"), n=16, noise_scale=sigma)
            Horseshoe().build("c", dims="gene", n=16)
        names = ["b", "b_tau", "b_tau_raw", "sigma"]
        b, tau, raw, sigma = pm.draw([model[name] for name in names], mode="FAST_COMPILE")
        assert b.shape == (3, 2)
        assert tau == pytest.approx(raw * 4 / 2 * sigma / 4)

    @pytest.mark.parametrize(
        ("prior", "options", "message"),
        [
            (Horseshoe(3), {}, "expected_nonzero"),
            (Ridge(), {"dims": "genes"}, "Did you mean 'gene'"),
            (Ridge(), {"dims": None}, "dims"),
            (Ridge(), {"n": 0}, "n must"),
            (R2D2(), {"noise_scale": -1}, "noise_scale"),
        ],
    )
    def test_bad_arguments(self, prior, options, message):
        with pytest.raises(ValueError, match=message):
            built(prior, **options)
