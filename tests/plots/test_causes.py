import numpy as np
import pytest

import pmshrink as pms
from tests.results.test_survival_effects import AT, submodel


def test_plots_show_the_cause_that_is_asked_for():
    small, labels = submodel(), {("status", "death"): "dying"}
    ax = pms.plot_coefficients(small, per="unit", cause="death", labels=labels)
    assert ax.get_xlabel().startswith("Coefficient for dying")
    drawn = np.concatenate([line.get_xdata() for line in ax.lines])
    assert all(np.isclose(drawn, slope).any() for slope in small.params["death"])
    ax = pms.plot_effect(small, "x0", within=1, at=AT, cause="death")
    assert "incidence of death within 1 of entry" in ax.get_ylabel().replace("\n", " ")
    assert "sex = m" in ax.get_title()
    with pytest.raises(ValueError, match="against is for multinomial"):
        pms.plot_coefficients(small, against="death")
