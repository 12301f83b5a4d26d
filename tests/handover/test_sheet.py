import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_allclose

from tests.fakes import grouped_table
from tests.handover.cases import AWKWARD, case_named, made_up, wide_table

# CI must recalculate workbooks, so there a test fails without LibreOffice.
needs_office = pytest.mark.skipif(
    not shutil.which("soffice") and os.environ.get("CI") != "true", reason="needs LibreOffice"
)

#: A case, what is changed in its first row, and the message beside that input.
BAD = [
    ("gaussian", {"group": "t*"}, "Not one of the choices, as spelt"),
    ("groups, binomial", {"site": "S001"}, "Not one of the choices, as spelt"),
    ("groups, binomial", {"site": "x"}, "Not one of the choices, as spelt"),
    ("codes", {"clinic": "7"}, "Not one of the choices, as spelt"),
    ("codes", {"flag": 2}, "Not one of the choices, as spelt"),
    ("expressions 0, impute", {"c": "n/a", "a": None}, "Not an allowed number"),
    ("splines 3, impute", {"dose": -1}, None),
    ("survival", {}, "Enter a value"),
]


#: Cases with one row each: 0 is ordinary, 4 and 5 are far out, and later ones have gaps.
GOOD = [
    *(("splines 0, drop", 4), ("splines 1, drop", 5), ("splines 2, drop", 4)),
    *(("splines 3, impute", 7), ("splines 4, impute", 9)),
    *(("expressions 1, impute", 6), ("expressions 2, drop", 0), ("expressions 3, drop", 4)),
    *(("expressions 4, drop", 0), ("survival", 0), ("ordinal", 9), ("poisson", 5)),
    *(
        ("groups, gaussian", 4),
        ("groups, binomial", 1),
        ("unseen", 4),
        ("awkward text", 3),
        ("awkward text", 5),
    ),
    *(("long formulas", 0), ("codes", 1)),
    *(("one group", at) for at in range(3)),
    *(("slopes", 0), ("slopes, one group", 1), ("slopes, one group", 8)),
]


def recalculate(paths, folder):
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        folder / "done",
    ]
    subprocess.run([*command, *paths], check=True, capture_output=True, timeout=280)
    return [front_of(folder / "done" / path.name) for path in paths]


def front_of(path):
    """The calculator's checks by input, and its results."""
    book = openpyxl.load_workbook(path, data_only=True, read_only=True)
    rows = [[*row, None, None, None, None] for row in book["Calculator"].values]
    book.close()
    split = max(at for at, row in enumerate(rows) if row[0] == "Prediction")
    results = [row[1] for row in rows[split + 1 :] if row[1] is not None]
    return {row[0]: row[3] or None for row in rows[5 : split - 1]}, results


@needs_office
def test_libreoffice_computes_the_predictions_and_refuses_bad_input(tmp_path):
    paths = [tmp_path / f"{number}.xlsx" for number in range(len(GOOD) + len(BAD))]
    for path, (name, at) in zip(paths, GOOD, strict=False):
        case = case_named(name)
        row = case.rows.iloc[at].to_dict()
        if name == "codes":
            row["group"] += " "
        case.submodel.to_excel(path, row=row, **case.options, **case.groups)
    for path, (name, change, _) in zip(paths[len(GOOD) :], BAD, strict=True):
        case = case_named(name)
        case.submodel.to_excel(path, row=case.rows.iloc[0].to_dict() | change, **case.groups)
    fronts = recalculate(paths, tmp_path)

    for (name, at), (_, results) in zip(GOOD, fronts, strict=False):
        assert all(isinstance(x, float | int) for x in results), (name, at, results)
        assert_allclose(results, case_named(name).expected[at], 1e-9, 1e-10, err_msg=f"{name} {at}")
    for (name, change, message), (checks, results) in zip(BAD, fronts[len(GOOD) :], strict=True):
        assert str(results[0]).startswith("#"), (name, change, results)
        assert checks[next(iter(change), "time")] == message, (name, change)
    checks, _ = fronts[GOOD.index(("groups, gaussian", 4))]
    assert checks["site"].startswith("Counted as a new group") and checks["rater"] is None
    usual, far = (
        fronts[GOOD.index((f"expressions {k}, drop", at))][0] for k, at in ((2, 0), (3, 4))
    )
    assert not any(usual.values())
    assert far["a"].startswith("Unusual") and far["hour"] is None


def test_an_input_s_hint_gives_its_coding_or_range(tmp_path):
    table = wide_table().assign(hour=np.resize([10, 20, 30, 40], 120))
    labels = {("flag", 1): "smoker", ("group", "mid"): "middle"}
    made_up("y ~ hour + flag + group", table).to_excel(tmp_path / "small.xlsx", labels=labels)
    rows = [*openpyxl.load_workbook(tmp_path / "small.xlsx")["Calculator"].values][5:8]
    assert [row[2] for row in rows] == [
        "a number, usually from 10 to 40",
        "0 or 1 (smoker)",
        "one of 'low', 'mid' (middle), 'top'",
    ]


def test_a_numeric_factor_is_checked_against_numbers(tmp_path):
    made_up("y ~ C(grade) + C(flag) + group", wide_table()).to_excel(tmp_path / "small.xlsx")
    book = openpyxl.load_workbook(tmp_path / "small.xlsx")
    choices = [
        [cell.value for (cell,) in book["Tables"][rule.formula1.partition("!")[2]]]
        for rule in book["Calculator"].data_validations.dataValidation
    ]
    assert choices == [[0, 0.5, 1], [0, 1], ["low", "mid", "top"]]
    hints = [row[2] for row in [*book["Calculator"].values][5:7]]
    assert hints == ["one of 0, 0.5, 1", "one of 0 (False), 1 (True)"]


def test_the_notes_are_for_a_reader_who_has_only_the_workbook(tmp_path):
    table = grouped_table("binomial")
    small = made_up("y ~ a + (1 | site)", table, missing="multiple")
    small.to_excel(tmp_path / "small.xlsx")
    assert "Enable Editing" in openpyxl.load_workbook(tmp_path / "small.xlsx").active["A3"].value
    text = " ".join(str(cell.value) for cell in formulas_in(tmp_path / "small.xlsx")[1])
    assert "needs every input" in text and "for a new 'site'" in text
    assert not re.search(r"pmshrink|posterior|draws|params|known_groups", text)


def formulas_in(path):
    cells = [cell for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row]
    return [cell.value for cell in cells if cell.data_type == "f"], cells


def test_users_text_is_in_no_formula(tmp_path):
    small, rows = case_named("awkward text")
    small.to_excel(tmp_path / "small.xlsx", row=rows.iloc[0], labels={"row": "=1+1", "math": "@x"})
    formulas, cells = formulas_in(tmp_path / "small.xlsx")
    assert not [code for code in formulas if re.search(r"cmd|raise|long|^=1\+1|@|日本", code)]
    texts = {cell.value for cell in cells if cell.data_type == "s"}
    assert {*AWKWARD[:2], "<r>&</r>", AWKWARD[-1], "=1+1"} <= texts
    assert not [cell for cell in cells if cell.hyperlink]


def test_formulas_keep_within_excels_limits(tmp_path):
    case_named("long formulas").submodel.to_excel(tmp_path / "small.xlsx")
    for code in formulas_in(tmp_path / "small.xlsx")[0]:
        depth = np.cumsum([(letter == "(") - (letter == ")") for letter in code])
        assert len(code) <= 8192 and depth.max() <= 64 and code.count(",") < 255


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "small.xlsx").write_bytes(b"old")
    small = made_up("y ~ group", wide_table())
    part = replace(small.design.parts[0], levels=("low", "mid", "x" * 40_000))
    small.design = replace(small.design, parts={0: part})
    with pytest.raises(ValueError, match="up to 32,767 characters"):
        small.to_excel(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("small.csv", {}, r"must end in \.xlsx"),
        ("absent/small.xlsx", {}, "No such file.*absent/small.xlsx"),
        ("small.xlsx", {"row": [1, 2]}, "row must be a mapping"),
        ("small.xlsx", {"time": 2}, "time is for survival models"),
    ],
)
def test_a_wrong_argument_is_named(name, options, message, tmp_path):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        case_named("gaussian").submodel.to_excel(tmp_path / name, **options)
