"""The scripts in examples/papers/ go from the public CSV files to every table and figure."""

import runpy
import sys
from functools import partial, partialmethod
from pathlib import Path

import pandas as pd
import pytest

import pmshrink as pms

PAPERS = Path(__file__).parents[1] / "examples" / "papers"
FILES = {"fit.txt", "selection.txt", "equation.txt", "hazard_ratios.csv"}
FILES |= {"performance.csv", "calculator.py", "calculator.xlsx"}
PLOTS = ["performance", "stability", "effect", "survival"]
PLOTS += ["roc", "calibration", "decision_curve", "residuals"]


@pytest.fixture
def write_paper(shared, tmp_path, monkeypatch):
    """Runs a script with few draws and coarse pictures. Returns its names and its performance."""

    def write(name, *tables):
        paths = [str(shared(f"data/{table}.csv")) for table in (name, *tables)]
        monkeypatch.setattr(sys, "argv", [name, *paths])
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(
            pms.Model, "fit", partialmethod(pms.Model.fit, draws=50, chains=2, thin=1)
        )
        monkeypatch.setattr(pms, "save_plot", partial(pms.save_plot, dpi=30))
        names = runpy.run_path(str(PAPERS / f"{name}.py"))
        points = set() if names["fit"].family.axis.labels else {"points.txt"}
        written = {path.name for path in Path(name).iterdir() if path.stat().st_size}
        assert written == FILES | points | {f"plot_{plot}.png" for plot in PLOTS}
        return names, pd.read_csv(f"{name}/performance.csv", index_col=0)

    return write


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_pbc_finds_bilirubin_and_its_calculator_gives_the_models_risk(write_paper):
    names, performance = write_paper("pbc")
    assert names["selection"].ranking[0] == "log2(bili)"  # the chief term of the Mayo risk score
    assert list(names["fit"].params) == ["death", "transplant"]
    assert 0.79 < performance.loc["c_index", "estimate"] < 0.87
    patients = names["patients"].dropna().head(10)
    predict = runpy.run_path("pbc/calculator.py")["predict"]
    risks = [predict(row) for row in patients.to_dict("records")]
    assert risks == pytest.approx(list(names["small"].predict(patients, time=5)), abs=0.04)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_rotterdam_improves_on_the_published_model(write_paper):
    names, performance = write_paper("rotterdam", "gbsg")
    # McLernon et al. (doi:10.7326/M22-0844) have these events, and this C for the baseline.
    assert names["cohort"].status.sum() == 1275
    assert performance.loc["c_index", "baseline"] == pytest.approx(0.65, abs=0.01)
    assert performance.loc["c_index", "diff_lower"] > 0


@pytest.mark.parametrize("name", ["pbc", "rotterdam"])
def test_a_paper_is_short_and_says_where_to_get_its_data(name, monkeypatch):
    script = PAPERS / f"{name}.py"
    assert len(script.read_text().splitlines()) < 40
    monkeypatch.setattr(sys, "argv", [name])
    with pytest.raises(SystemExit, match="survival"):
        runpy.run_path(str(script))
