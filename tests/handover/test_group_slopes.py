"""The exports of projected submodels with group slopes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import pmshrink as pms
from pmshrink.evaluation.trained_model import TrainedModel
from pmshrink.families import FAMILIES
from tests.fakes import fake_fit, grouped_fit, grouped_model, grouped_table
from tests.handover.cases import TIME, made_up
from tests.handover.test_group_labels import LABEL, exported_bytes
from tests.handover.test_points import by_hand
from tests.handover.test_python import compiled, predicted
from tests.handover.test_text import Reader


@pytest.mark.filterwarnings("ignore:.*far from")
@pytest.mark.parametrize("family", FAMILIES)
def test_the_function_predicts_as_the_one_point_projection_does(family):
    fit, table = grouped_fit(family, "(1 + b | site)", draws=20)
    small, time = pms.project(fit, ["a"]), {"time": TIME} if family == "survival" else {}
    for known in False, True:
        ours = predicted(compiled(small, known_groups=known), table[:9], **time)
        expected = small.exported(known).predict(table[:9], **time)
        assert_allclose(np.ravel(ours), np.ravel(expected), rtol=1e-9)


def test_no_export_holds_a_label_unless_asked(tmp_path):
    small = pms.project(grouped_fit("binomial", "(1 + b | site)", draws=20)[0], ["a"])
    assert not any(LABEL in content for content in exported_bytes(small, tmp_path))
    assert all(LABEL in content for content in exported_bytes(small, tmp_path, known_groups=True))
    text = small.equation(labels={"b": "Dose", "site": "Centre"}, known_groups=True)
    assert "+ effect(Centre) + effect(Dose | Centre) * Dose" in text
    assert text.count("Each 'Centre'") == 1
    assert text.count("* Dose * Dose") == 1


def varied(family, groups="(1 + b | site)", table=None, sd=0.6, **options):
    """A submodel whose groups' intercepts have an SD of 0.3, and their slopes this one."""
    fit = fake_fit(grouped_model(family, groups, table, **options), draws=200)
    fit.parameters.named["group_sd"][:] = [
        sd if t.slope else 0.3 for t in fit.design.blocks[0].terms
    ]
    return pms.project(fit, ["a"], n_jobs=1)


def gap_between(found, exact):
    return np.abs(np.ravel(found) - np.ravel(exact)).sum() / np.sum(np.ravel(exact))


@pytest.mark.filterwarnings("ignore:.*far from")
@pytest.mark.parametrize(
    ("family", "groups", "products"),
    [
        ("poisson", "(1 + b | site)", ["b:b"]),
        ("negative_binomial", "(1 + b + c || site)", ["b:b", "c:c"]),
        ("poisson", "(b + arm | site)", ["b:b", "b:arm[T.q]", "b:arm[T.r]"]),
        ("poisson", "I(b**2) + (b | site)", ["b:b"]),
        ("poisson", "(0 + arm | site)", []),
        ("binomial", "(0 + scale(c) | site)", ["scale(c):scale(c)"]),
        ("survival", "(1 + b | site)", ["b:b"]),
    ],
)
def test_a_new_group_s_function_follows_predict(family, groups, products, tmp_path):
    table = grouped_table(family).assign(arm=np.resize(["p", "q", "r"], 120))
    small, new = varied(family, groups, table, sd=0.4), table.drop(columns="site")
    time = {"time": small.family.median_event_time} if family == "survival" else {}
    assert list(small.exported_params.index) == [*small.params.index, *products]
    assert small.exported().size == small.size
    found = predicted(compiled(small), new, **time)
    assert gap_between(found, small.predict(new, **time)) <= small.one_point.gap + 1e-9 < 0.03
    assert_allclose(predicted(compiled(small, known_groups=True), new, **time), found)
    pms.save(small, tmp_path / "small.pms")
    assert pms.load(tmp_path / "small.pms").to_python() == small.to_python()


def test_a_square_that_the_submodel_holds_is_not_added_again():
    fit, table = grouped_fit("poisson", "I(b**2) + (b | site)")
    fit.parameters.named["group_sd"][:] = 0.3
    small, new = pms.project(fit, ["I(b**2)"], n_jobs=1), table[["b"]]
    assert list(small.exported_params.index) == list(small.params.index)
    assert gap_between(small.exported().predict(new), small.predict(new)) < 0.02


def test_text_and_points_have_the_square_far_from_the_origin():
    table = grouped_table("poisson").assign(b=lambda t: 2000 + (t.b > 0) + (t.b > 1) * 1.0)
    fit = fake_fit(grouped_model("poisson", "(1 + b | site)", table), draws=200)
    (block,) = fit.model.dataset.obs.blocks
    spread = {"group_sd": np.full((1, 2), 0.4), "group_correlation": np.zeros((1, 1))}
    for name, values in block.converted(spread, block.basis(np.ones(120))).items():
        fit.parameters.named[name][:] = values
    small, new = pms.project(fit, [], n_jobs=1), table[["b"]].drop_duplicates()
    text, exact = small.equation(), small.predict(new)
    found = [Reader(text, row).value("mean(y)") for row in new.to_dict("records")]
    assert_allclose(found, exact, rtol=0.01)
    assert_allclose(small.points(max_points=500).predict(new), exact, rtol=0.01)


def test_an_equation_far_from_predict_is_refused(tmp_path):
    small = varied("survival", sd=4.0)
    pms.save(small, tmp_path / "small.pms")
    for each in small, pms.load(tmp_path / "small.pms"):
        for export in each.equation, each.to_python, each.points:
            with pytest.raises(ValueError, match=r"limit is 5%.*known_groups=True.*predict\(\)"):
                export()
        assert "posterior means" in " ".join(repr(each).split())
        text = each.equation(known_groups=True)
        assert "in a new group" not in text and "needs the whole model" in text
    with pytest.raises(ValueError, match=r"too much\. For new groups"):
        small.for_new_groups().to_excel(tmp_path / "small.xlsx")


@pytest.mark.sampling
@pytest.mark.parametrize("missing", ["impute", "multiple"])
def test_cross_validation_scores_the_equation_with_its_square(missing):
    table = grouped_table("poisson", sd=0.2).assign(b=lambda t: t.b.mask(t.index < 6))
    model = grouped_model("poisson", "(1 + b | site)", table, missing=missing)
    small = pms.project(model.fit(seed=1, progress=False, n_jobs=1), ["a"], n_jobs=1)
    trained, whole = TrainedModel("model", small, small.family, True), table[6:]
    expected = np.log(small.exported().predict(whole))
    assert_allclose(trained.draws.by_draw()[0, 6:, 0], expected)
    remade = trained.recipe.applied_to(trained.reference, 1, 1).draws.by_draw()
    assert_allclose(remade[0, 6:, 0], expected, atol=0.05)
    assert np.isfinite(remade).all()


def exact_submodel(origin, sites=4):
    """A model with known effects, whose `dose` has three values above `origin`."""
    rng = np.random.default_rng(0)
    site, step = np.divmod(np.arange(30 * sites) % (3 * sites), 3)
    table = pd.DataFrame({"site": [f"s{at:02}" for at in site], "dose": origin + step + 0.5})
    levels, slopes = rng.normal(0, 0.5, (2, 40, sites)) * 0.02 + rng.normal(0, 0.5, (2, 1, sites))
    eta = levels[:, site] + (0.3 + slopes[:, site]) * (step - 1)
    levels -= slopes * (origin + 1.5)
    reference = pms.Reference(
        table,
        10 * eta[0] + rng.normal(size=len(table)),
        10 * eta,
        family="gaussian",
        dispersion=1.0,
        formula="~ dose + (1 + dose || site)",
        group_effects={"site": 10 * levels, "dose | site": 10 * slopes},
        group_sd={"site": 5 * (origin + 2), "dose | site": 5},
    )
    return pms.project(reference, []), table, 10 * eta


@pytest.mark.parametrize("origin", [0, 2000])
def test_each_group_has_points_for_each_dose_wherever_its_origin(origin):
    small, table, eta = exact_submodel(origin)
    score = small.points(known_groups=True, max_points=200)
    assert score.table.variable.tolist() == ["site, dose"] * 12
    assert score.total(table).tolist() == [by_hand(score, row) for _, row in table.iterrows()]
    assert_allclose(score.predict(table), eta.mean(axis=0), atol=score.point)
    assert score.point < np.ptp(eta) / 100


def test_rounding_moves_no_prediction_by_a_tenth_of_its_sd_far_from_the_origin():
    small, table, eta = exact_submodel(2000)
    text = small.equation(known_groups=True)
    found = [Reader(text, row).value("mean(y)") for row in table[:12].to_dict("records")]
    assert (np.abs(found - eta.mean(axis=0)[:12]) < eta.std(axis=0)[:12] / 10).all()


def test_points_of_several_groupings_and_slopes_add_up_to_the_equation():
    table = grouped_table("binomial").assign(
        a=lambda t: 1 * (t.a > 0), arm=np.resize(["p", "q", "r"], 120)
    )
    groups = "(1 + a + arm | site) + (0 + a | rater) + (1 | ward)"
    small = made_up(f"y ~ a + arm + {groups}", table, family="binomial")
    score = small.points(table, known_groups=True, max_points=1000)
    assert set(score.table.variable) == {"site, a", "site, arm", "rater, a", "ward"}
    assert score.accuracy.bands["largest difference"] < 1e-12
    assert_allclose(score.predict(table), expit(small.mean_linear_predictor(table)), atol=0.02)


def test_too_many_lines_of_points_are_refused():
    with pytest.raises(ValueError, match=r"Each 'site' has its own effect of 'dose'.*120 lines"):
        exact_submodel(0, sites=40)[0].points(known_groups=True)
