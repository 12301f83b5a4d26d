"""A short session on the installed wheel that calls into each of its dependencies."""

import subprocess
import sys
from importlib.metadata import requires, version
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
from packaging.requirements import Requirement
from packaging.version import Version

import pmshrink as pms

assert "site-packages" in pms.__file__, pms.__file__
if sys.argv[1] == "lowest-direct":
    # A floor that can't be installed beside the others is never tested.
    unreached = [
        f"{needed} gave {version(needed.name)}"
        for needed in map(Requirement, requires("pmshrink"))
        if needed.marker is None
        and Version(version(needed.name)) not in [Version(s.version) for s in needed.specifier]
    ]
    assert not unreached, f"Raise these floors in pyproject.toml: {unreached}"

QUIET = {"seed": 1, "progress": False}
rng = np.random.default_rng(0)
table = pd.DataFrame(rng.normal(size=(150, 4)), columns=list("abcd"))
table["site"] = rng.choice(["north", "south", "west"], 150)
table["y"] = 2 * table.d + rng.logistic(size=150) > 0
model = pms.Model.from_formula("y ~ a + bs(b, df=4) + c + d + site", table)

for method in ("nuts", "advi", "gibbs"):
    fit = model.fit(method, **QUIET)
    selection = pms.select(fit, **QUIET)
    submodel = selection.submodel()
    assert submodel.terms == ["d"], (method, submodel.terms)

assert 150 * np.log(0.5) < fit.loo().elpd < 0
grouped = pms.select(fit, folds=3, groups=np.arange(150) // 5, **QUIET)
evaluation = pms.evaluate(submodel, table.assign(d=1.1 * table.d), **QUIET)
for result in (fit, selection, grouped, submodel, evaluation):
    assert result.summary().as_text() and result.summary().as_html()
pms.plot_performance(selection).figure.savefig("performance.png")
pms.plot_coefficients(fit).figure.savefig("coefficients.png")

exec(submodel.to_python(), handed := {})
assert abs(handed["predict"](table.iloc[0]) - submodel.predict(table).iloc[0]) < 0.02
submodel.to_excel("model.xlsx")

fit.to_idata().to_netcdf("draws.nc")
pms.save(fit, "fit.nc")
np.testing.assert_array_equal(pms.load("fit.nc").predict(table), fit.predict(table))
np.testing.assert_array_equal(
    arviz.from_netcdf("fit.nc")["posterior/coefficients"], fit.to_idata()["posterior/coefficients"]
)

gappy = table.assign(d=table.d.mask(table.index % 5 == 0))
imputed = pms.Model.from_formula("y ~ .", gappy, missing="multiple", imputations=2).fit(**QUIET)
assert imputed.conf_int().loc["d"].min() > 1 and imputed.predict(gappy).notna().all()

classifier = pms.ShrinkageClassifier(method="gibbs", random_state=1)
assert classifier.fit(table[["a", "d"]], table.y).score(table[["a", "d"]], table.y) > 0.7

# The installed command, with each of its readers and the report's templates.
command = [Path(sys.executable).with_name("pmshrink")]
table.to_csv("table.csv", index=False)
table.to_excel("table.xlsx", index=False)
table.to_parquet("table.parquet")
read = {
    subprocess.check_output([*start, file, "y", "--check"], text=True)
    for start, file in [
        (command, "table.xlsx"),
        ([sys.executable, "-Im", "pmshrink"], "table.parquet"),
    ]
}
assert len(read) == 1 and "Rows: 150" in read.pop()
written = ["--report", "study.html", "--calculator", "study.xlsx", "--save", "study.nc"]
subprocess.run([*command, "table.csv", "y", *written], check=True, stdout=subprocess.DEVNULL)
assert "Decision curve" in Path("study.html").read_text("utf-8") and Path("study.xlsx").exists()
assert pms.load("study.nc").ranking[0] == "d"
print(f"The wheel works with the {sys.argv[1]} versions of its dependencies.")
