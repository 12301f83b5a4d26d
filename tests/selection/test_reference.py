import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink import families
from pmshrink.families.gaussian import Gaussian
from pmshrink.families.parameters import Parameter
from tests.fakes import simulated_fit
from tests.selection import plain
from tests.selection.cases import FAMILIES, simulate


@pytest.fixture
def case():
    return simulate("gaussian", draws=60, signal=2)


def posterior(case, labels=None, dims=("chain", "draw", "patient"), **variables):
    variables = {"eta": case.eta, **variables}
    if case.dispersion is not None:
        variables = {"sigma": case.dispersion, "phi": case.dispersion} | variables
    data = xr.Dataset(
        {
            name: (("chain", "draw", "patient")[: 1 + x.ndim], x.reshape(2, -1, *x.shape[1:]))
            for name, x in variables.items()
        },
        {"patient": np.arange(len(case.y)) if labels is None else labels},
    )
    return xr.DataTree.from_dict({"posterior": data.transpose(*dims)})


def read(idata, case, X=None, **options):
    options = {"family": case.family} | ({} if "mean" in options else {"eta": "eta"}) | options
    return pms.Reference.from_pymc(idata, case.X if X is None else X, case.y, **options)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dims", [("chain", "draw", "patient"), ("patient", "draw", "chain")])
def test_rows_are_found_by_dimension(family, dims):
    # As many draws a chain as rows, so that the shape tells nothing.
    case = simulate(family, rows=30, draws=60)
    idata = posterior(case, dims=dims, mu=plain.mean(family, case.eta))
    for reference in (read(idata, case), read(idata, case, mean="mu")):
        assert_allclose(reference.draws.by_draw()[..., 0], case.eta, atol=1e-9)
        assert all(np.array_equal(x, case.dispersion) for x in reference.draws.named.values())


@pytest.mark.parametrize("labels", [np.arange(60), np.array([f"id{i}" for i in range(60)])])
def test_rows_are_matched_by_label(case, labels):
    order = np.random.default_rng(0).permutation(60)
    idata = posterior(case, labels[order], eta=case.eta[:, order])
    assert_allclose(
        read(idata, case, pd.DataFrame(case.X, labels)).draws.by_draw()[..., 0], case.eta
    )


def test_default_coordinates_are_positions_in_a_shuffled_table(case):
    shuffled = pd.DataFrame(case.X, np.random.default_rng(0).permutation(60))
    assert_allclose(read(posterior(case), case, shuffled).draws.by_draw()[..., 0], case.eta)


def test_wrong_variables_are_named(case):
    idata = posterior(case, beta=case.dispersion)
    with pytest.raises(ValueError, match=r"'etaa'.*Did you mean 'eta'"):
        read(idata, case, eta="etaa")
    with pytest.raises(ValueError, match="one dimension of 60 rows"):
        read(idata, case, eta="beta")
    with pytest.raises(ValueError, match="one value a draw"):
        read(idata, case, dispersion="eta")
    with pytest.raises(ValueError, match="either eta= or mean="):
        read(idata, case, eta=None)


def test_draws_on_another_scale_are_refused(case):
    idata = posterior(case)
    with pytest.raises(ValueError, match="dispersion, about"):
        read(posterior(case, sigma=30 * case.dispersion), case)
    with pytest.raises(ValueError, match="in their order"):
        read(posterior(case, eta=case.eta[:, ::-1]), case)
    case.y = 40 + 8 * case.y
    with pytest.raises(ValueError, match="outcome's own units"):
        read(idata, case)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_means_in_place_of_the_linear_predictor_are_refused(family):
    case = simulate(family, rows=100)
    case.eta = plain.mean(family, case.eta)
    with pytest.raises(ValueError, match="eta holds mean outcomes"):
        case.reference()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: {"eta": c.eta[:7].T}, "Pass its transpose"),
        (lambda c: {"eta": c.eta[0]}, "draws x rows"),
        (lambda c: {"eta": np.where(np.arange(60) == 9, np.nan, c.eta)}, "in row 9"),
        (lambda c: {"eta": "mu"}, "from_pymc"),
        (lambda c: {"dispersion": None}, "needs dispersion=, with its draws of sigma"),
        (lambda c: {"dispersion": c.dispersion[:5]}, "each of the 60 draws"),
        (lambda c: {"dispersion": -c.dispersion}, "positive"),
        (lambda c: {"family": "binomial", "y": c.y > 0}, "has no dispersion"),
        (lambda c: {"family_draws": {"sigma": 1}}, "Both dispersion and family_draws give sigma"),
        (lambda c: {"family_draws": {"phi": 1}}, "must be one of 'sigma', not 'phi'"),
        (lambda c: {"family_draws": c.dispersion}, "family_draws must be a mapping"),
        (lambda c: {"family": None}, "family must be one of"),
        (lambda c: {"unpenalized": ["age"]}, "unpenalized names 'age'"),
        (lambda c: {"refit": 3}, "refit must be a function"),
    ],
)
def test_bad_draws_are_named(case, change, message):
    given = {"y": case.y, "eta": case.eta, "family": "gaussian", "dispersion": case.dispersion}
    with pytest.raises((ValueError, TypeError), match=message):
        pms.Reference(case.X, **given | change(case))


class TwoParameters(Gaussian):
    """A Gaussian that carries an idle second parameter, and reports twice the KL."""

    name = "two"
    parameters = (*Gaussian.parameters, Parameter("idle", None))

    def projector(self, mu, named, share):
        return lambda eta, kl: ({**named, "sigma": named["sigma"] * np.exp(kl)}, 2 * kl)


@pytest.fixture
def two(monkeypatch, case):
    monkeypatch.setitem(families.FAMILIES, "two", TwoParameters())
    return {"idle": np.linspace(1, 2, case.draws), "sigma": case.dispersion}


def test_every_parameter_is_projected_and_the_familys_kl_is_reported(case, two):
    expected = pms.project(case.reference(), ["x0"])
    given = {"family": "two", "family_draws": two}
    idata = posterior(case, tails=two["idle"])
    for reference in (
        pms.Reference(case.X, case.y, case.eta, **given),
        read(idata, case, family="two", family_draws={"idle": "tails"}),
    ):
        found = pms.project(reference, ["x0"])
        assert_allclose(found.family_draws, np.column_stack([expected.dispersion, two["idle"]]))
        assert found.kl == pytest.approx(2 * expected.kl)


def test_a_missing_parameter_is_named(case, two):
    with pytest.raises(ValueError, match="needs family_draws=, with its draws of idle"):
        pms.Reference(case.X, case.y, case.eta, family="two", dispersion=case.dispersion)
    with pytest.raises(ValueError, match=r"family_draws\['idle'\] names 'idle', which is not in"):
        read(posterior(case), case, family="two")


@pytest.mark.filterwarnings("ignore:.*unreliable for LOO")
@pytest.mark.parametrize("validate", ["loo", "kfold"])
@pytest.mark.parametrize("holder", [dict, pd.DataFrame])
def test_validation_carries_every_parameter(case, two, validate, holder):
    def refit(rows, seed):
        eta, sigma = case.refit(rows, seed)
        return eta, holder(two | {"sigma": sigma})

    def as_series(rows, seed):
        eta, sigma = case.refit(rows, seed)
        return eta, pd.Series(sigma)

    given = {"family": "two", "family_draws": holder(two), "refit": refit}
    found, expected = (
        pms.select(reference, validate=validate, max_size=2, seed=0, progress=False, n_jobs=1)
        for reference in (
            pms.Reference(case.X, case.y, case.eta, **given),
            case.reference(refit=as_series),
        )
    )
    assert_allclose(found.table["elpd"], expected.table["elpd"])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fits_own_draws_make_the_same_reference(family):
    fit, table = simulated_fit(family)
    eta = fit.family.axis.dropped(fit.as_reference().draws.by_draw())
    given = {"family": family, "family_draws": fit.family_draws}
    reference = pms.Reference(table.drop(columns="y"), table.y, eta, **given)
    assert pms.project(reference, ["a"]).kl == pytest.approx(pms.project(fit, ["a"]).kl)


def test_an_unknown_projection_is_refused(case, two, monkeypatch):
    monkeypatch.setattr(TwoParameters, "projection", "probit")
    reference = pms.Reference(case.X, case.y, case.eta, family="two", family_draws=two)
    with pytest.raises(ValueError, match=r"projection must be one of .* not 'probit'"):
        pms.project(reference, ["x0"])
