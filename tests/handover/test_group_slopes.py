"""The exports of projected submodels with group slopes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import pmshrink as pms
from pmshrink.families import FAMILIES
from tests.fakes import grouped_fit, grouped_table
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
    assert "only roughly" in text and "only roughly" in small.equation()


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
