import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DEMO = Path(__file__).resolve().parents[1] / "examples" / "demo.py"
main = runpy.run_path(str(DEMO))["main"]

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
    with pytest.raises(SystemExit, match=r"Raise --max-size or leave it out\.$"):
        main([str(tmp_path / "table.csv"), "y", *options, "--max-size", "1"])
    main([str(tmp_path / "table.csv"), "y", *options])
    printed = capsys.readouterr().out
    predictions = np.array([line.split() for line in printed.splitlines()[-8:]], float)
    assert np.corrcoef(predictions[:, 1], predictions[:, 2])[0, 1] > 0.8
