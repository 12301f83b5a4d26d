import re
import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import pmshrink as pms
from pmshrink.command.main import main
from pmshrink.families import FAMILIES

CSV = """größe,dose,therapy,ill
170.5,1,None,yes
160.5,2,statin,no
180.5,3,None,no
150.5,6,None,yes
"""
UNDERSTOOD = """Rows: 4
Outcome: ill (binomial, event 'yes'), mean 0.5
Terms: größe, dose, therapy
Column means:
  größe: 165.5
  dose: 3
  therapy[T.statin]: 0.25
"""


@pytest.fixture
def check(tmp_path, capsys):
    def run(content, *options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        main([str(path), "ill", "--event", "yes", "--check", *options])
        return capsys.readouterr().out

    return run


def test_a_status_of_three_values_needs_censored(tmp_path, capsys):
    table = pd.DataFrame({"years": np.arange(1.5, 61), "end": [0, 1, 2] * 20, "x": [0, 0.5] * 30})
    table.to_csv(path := tmp_path / "table.csv", index=False)
    arguments = [str(path), "years", "--status", "end", "--event", "2", "--check"]
    with pytest.raises(SystemExit, match="--censored '0'"):
        main(arguments)
    main([*arguments, "--censored", "0"])
    assert "(survival, event '2'), mean 0.333333\nTerms: x\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.encode("utf-8-sig"),
        CSV.replace("\n", "\r\n"),
        CSV.replace(",", ", "),
        CSV.replace("\n", ",\n") + ",,,,\n\n",
    ],
)
def test_harmless_variations_give_the_same_table(check, content):
    assert check(content) == UNDERSTOOD


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CSV.replace(",", ";").replace(".", ","), ["--sep", ";", "--decimal", ","]),
        (CSV.replace(",", "\t"), ["--sep", "tab"]),
        ("Trial export\n\n" + CSV, ["--skip-rows", "2"]),
        (CSV.encode("cp1252"), ["--encoding", "cp1252"]),
        (CSV.encode("utf-16"), ["--encoding", "utf-16"]),
        (CSV + "?,1,None,no\n", ["--na", "?", "--missing", "drop"]),
        (CSV + ",1,None,no\n", ["--missing", "drop"]),
    ],
)
def test_other_variations_name_the_option_that_reads_them(check, content, options):
    with pytest.raises(SystemExit, match=options[0]):
        check(content)
    assert check(content, *options) == UNDERSTOOD


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CSV.replace("ill", "sick"), "no column 'ill'"),
        (CSV.replace("therapy", "dose"), "two columns called 'dose'"),
        (CSV.replace("170.5", "170,5"), "same fields"),
        (CSV.replace("180.5", "180,5"), "line 4"),
        (CSV.replace("160.5", "inf"), "'größe' holds an infinite value .* in row 2"),
    ],
)
def test_a_bad_file_gets_a_plain_message(check, content, message):
    with pytest.raises(SystemExit, match=message):
        check(content)


def test_an_absent_file_gets_a_plain_message(tmp_path):
    with pytest.raises(SystemExit, match="No such file"):
        main([str(tmp_path / "absent.csv"), "y"])


def test_the_default_data_is_breast_cancer(capsys):
    main(["--check"])
    assert (
        f"Rows: 569\nOutcome: malignant (binomial), mean {212 / 569:.6g}" in capsys.readouterr().out
    )


def test_an_unnamed_event_gets_the_labels_and_no_suggestion(tmp_path):
    table = pd.DataFrame({"x": [1.5, 2, 4, 3], "y": ["DECEASED", "LIVING"] * 2})
    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(SystemExit, match=r"'DECEASED', 'LIVING'\. Say which [\w ,]+ --event\.$"):
        main([str(tmp_path / "table.csv"), "y", "--check"])


def test_survey_weights_need_their_type(tmp_path, capsys):
    table = pd.DataFrame({"x": [1.5, 2, 4, 3], "y": [1.0, 2.5, 2, 6], "w": [1, 1, 7, 1]})
    table.to_csv(tmp_path / "table.csv", index=False)
    arguments = [str(tmp_path / "table.csv"), "y", "--weights", "w", "--check"]
    with pytest.raises(SystemExit, match="Pass --weight-type sampling for survey"):
        main(arguments)
    main([*arguments, "--weight-type", "sampling"])
    assert f"mean {np.average(table.y, weights=table.w):.6g}" in capsys.readouterr().out


def test_the_raw_cleveland_file(shared, capsys):
    arguments = [str(shared("data/processed.cleveland.data")), "13", "--no-header", "--check"]
    arguments += ["--na", "?", "--missing", "drop"]
    with pytest.raises(SystemExit, match="--family"):
        main(arguments)
    main([*arguments, "--family", "poisson", "--factors", "2"])
    assert "2[T.4]: 0.478114" in capsys.readouterr().out  # 142 of 297


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore:.*(ESS|R-hat|effective)")
def test_a_whole_run(tmp_path, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 4)), columns=["a", "b", "c", "d"])
    table.assign(y=300 * table.c - table.a + rng.normal(0, 0.5, 60)).to_csv(
        tmp_path / "table.csv", index=False
    )
    options = ["--method", "gibbs", "--draws", "200", "--chains", "2"]
    with pytest.raises(SystemExit, match=r"Raise --max-size .* with --size\.$"):
        main([str(tmp_path / "table.csv"), "y", *options, "--max-size", "1"])
    main([str(tmp_path / "table.csv"), "y", *options])
    printed = capsys.readouterr().out
    predictions = np.array([line.split() for line in printed.splitlines()[-8:]], float)
    assert np.corrcoef(predictions[:, 1], predictions[:, 2])[0, 1] > 0.8


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(80, 2)).round(3), columns=["a", "b"])
    table["site"] = rng.choice(["north", "south", "east", "west", "hill", "coast"], 80)
    table["ill"] = np.where(3 * table.a + rng.logistic(size=80) > 0, "yes", "no")
    monkeypatch.chdir(tmp_path)
    table.to_csv("clinic.csv", index=False)
    return table


ILL = ["clinic.csv", "ill", "--event", "yes"]


def test_help_loads_no_numerical_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pmshrink", "--help"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "--report" in done.stdout
    assert "argparse" in done.stderr and "numpy" not in done.stderr


def test_the_families_are_the_librarys(capsys):
    main(["--list-families"])
    assert capsys.readouterr().out.split() == list(FAMILIES)
    with pytest.raises(SystemExit, match=".*".join(["--family", *FAMILIES, "not 'logit'"])):
        main(["--family", "logit"])


def test_excel_parquet_and_a_formula_give_the_same_table(clinic, capsys):
    with pd.ExcelWriter("clinic.xlsx") as book:
        clinic[["a", "b"]].to_excel(book, sheet_name="other", index=False)
        clinic.to_excel(book, sheet_name="rows", index=False, startrow=2)
    clinic.set_axis([f"p{at}" for at in range(80)]).to_parquet("clinic.parquet")
    printed = set()
    for arguments in (
        ["clinic.csv", "ill"],
        ["clinic.xlsx", "ill", "--sheet", "rows", "--skip-rows", "2"],
        ["clinic.parquet", "ill"],
        ["clinic.csv", "--formula", "ill ~ ."],
    ):
        main([*arguments, "--event", "yes", "--check"])
        printed.add(capsys.readouterr().out)
    (same,) = printed
    assert float(re.search(r"  a: (.+)", same)[1]) == pytest.approx(clinic.a.mean(), abs=1e-6)


@pytest.mark.parametrize("name", ["broken.xlsx", "broken.parquet"])
def test_a_file_of_another_format_is_named(clinic, name):
    clinic.to_csv(name)
    with pytest.raises(SystemExit, match=f"{name} can't be read as"):
        main([name, "ill"])


def test_grades_take_the_given_order(clinic, capsys):
    grades = ["west", "north", "south", "east", "hill", "coast"]
    main(["clinic.csv", "site", "--check", "--grades", *grades])
    assert f"(ordinal), west ({(clinic.site == 'west').sum()}), north" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="--grades leaves out 'coast'"):
        main(["clinic.csv", "site", "--check", "--grades", *grades[:-1]])


def test_the_held_out_column_is_no_predictor(clinic, capsys):
    main([*ILL, "--hold-out", "site", "--check"])
    assert "Terms: a, b\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--report", "study.pdf"], "--report .* must end in .html"),
        (["--report", "absent/study.html"], "no folder 'absent'"),
        (["--calculator", "risk.csv"], r"must end in \.xlsx or \.py"),
        (["--sheet", "rows"], "--sheet does not apply"),
        (["--time", "5"], "time"),
        (["--size", "9"], "--size is 9"),
        (["--costs", "c=3"], "costs names 'c'"),
        (["--blocks", "genes=mrna_*"], "mrna_"),
        (["--hold-out", "sight"], "Did you mean 'site'"),
        (["--method", "hmc"], "--method must be one of"),
        (["--draws", "many"], "--draws: 'many' is not a whole number"),
        (["--costs", "a"], "'a' is not of the form"),
        (["--formula", "ill ~ a"], "name the outcome in it alone"),
    ],
)
def test_bad_options_get_one_line_before_the_fit(clinic, options, message, monkeypatch, capsys):
    monkeypatch.delattr(pms.Model, "fit")
    with pytest.raises(SystemExit) as stopped:
        main([*ILL, *options])
    said = capsys.readouterr().err.strip() or stopped.value.code
    assert stopped.value.code and "\n" not in said and re.match(f"Error: .*{message}", said)


def test_the_calculator_never_replaces_the_table(clinic):
    clinic.to_excel("clinic.xlsx", index=False)
    with pytest.raises(SystemExit, match="would replace the table"):
        main(["clinic.xlsx", "ill", "--event", "yes", "--calculator", "./clinic.xlsx"])


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_written_files_hold_one_model(clinic, tmp_path):
    written = ["--report", "study.html", "--calculator", "risk.py", "--save", "selection.nc"]
    main([*ILL, *written, "--drop", "site", "--draws", "100", "--chains", "2", "--jobs", "1"])
    small = pms.load("selection.nc").submodel()
    assert small.terms == ["a"]
    assert small.equation().splitlines()[0] in (tmp_path / "study.html").read_text("utf-8")
    risk = runpy.run_path("risk.py")["predict"]({"a": clinic.a[0]})
    assert risk == pytest.approx(small.predict(clinic).iloc[0], abs=0.03)
