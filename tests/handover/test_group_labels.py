"""What is handed over holds no group's label, such as a patient's id, unless that is asked for."""

import pickle
import zipfile

import numpy as np
import pytest

import pmshrink as pms
from tests.fakes import fake_fit, grouped_fit, grouped_model, grouped_table
from tests.handover.test_python import compiled

LABEL = b"s003"


def exported_bytes(small, folder, **options):
    """Each export's content. A workbook is compressed, so its parts are unpacked."""
    small.to_excel(folder / "small.xlsx", **options)
    with zipfile.ZipFile(folder / "small.xlsx") as book:
        sheets = b"".join(map(book.read, book.namelist()))
    found = [small.equation(**options).encode(), small.to_python(**options).encode(), sheets]
    if not small.family.axis.labels:
        found.append(pickle.dumps(small.points(**options)))
    return found


@pytest.mark.parametrize("family", ["gaussian", "survival", "multinomial"])
def test_no_export_holds_a_label_unless_asked(family, tmp_path):
    small = pms.project(grouped_fit(family, "(1 | site/ward)", draws=20)[0], ["a"])
    labels = {"a": "Age"}
    printed = [repr(small), small.summary().as_text(), small._repr_html_()]
    for content in [*exported_bytes(small, tmp_path, labels=labels), *map(str.encode, printed)]:
        assert LABEL not in content
    assert all(LABEL in content for content in exported_bytes(small, tmp_path, known_groups=True))


def test_nothing_that_was_computed_earlier_takes_labels_into_a_copy_for_new_groups(tmp_path):
    table = grouped_table("binomial")
    table.loc[::9, "a"] = np.nan
    small = pms.project(fake_fit(grouped_model("binomial", table=table, missing="impute")), ["a"])
    for name in dir(small):  # every property, and so every cache
        hasattr(small, name)
    small.effects(), small.predict_interval(table), small.equation(known_groups=True)
    bare = small.for_new_groups()
    bare.effects(), bare.predict(table)
    pms.save(bare, tmp_path / "bare.nc")
    assert LABEL in pickle.dumps(small)
    assert LABEL not in pickle.dumps(bare) + (tmp_path / "bare.nc").read_bytes()
    assert pms.load(tmp_path / "bare.nc").equation() == small.equation()
    with pytest.raises(ValueError, match="is for new groups, and holds none"):
        bare.equation(known_groups=True)


def test_a_term_that_holds_the_labels_is_exported_only_for_known_groups():
    small = pms.project(grouped_fit("gaussian", "b:site + (1 | site)")[0], ["b:site"])
    for export in small.equation, small.to_python, small.points:
        with pytest.raises(ValueError, match=r"'b:site' holds the groups' labels.*known_groups"):
            export()
    assert "s003" in small.equation(known_groups=True)


def test_an_unknown_combination_of_known_labels_is_refused():
    table = grouped_table("binomial").query("site != 's003' or ward == 0")
    small = pms.project(fake_fit(grouped_model("binomial", "(1 | site:ward)", table)), ["a"])
    with pytest.raises(ValueError, match="not a group of the original study"):
        compiled(small, known_groups=True)({"a": 0, "site": "s003", "ward": 1})
