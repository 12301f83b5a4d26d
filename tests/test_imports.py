import subprocess
import sys

import pytest

SLOW = [
    "pymc",
    "pytensor",
    "numba",
    "nutpie",
    "sklearn",
    "xarray",
    "arviz_stats",
    "scipy.stats",
    "scipy.optimize",
]
JOB = """
import sys, numpy as np, pandas as pd, pmshrink as pms
rng = np.random.default_rng(0)
table = pd.DataFrame(rng.normal(size=(80, 3)), columns=["a", "b", "c"])
table["y"] = table.a + rng.logistic(size=80) > 0
fit = pms.Model.from_formula("y ~ .", table).fit(seed=1, n_jobs=1, progress=False)
str(fit.summary())
selection = pms.select(fit, seed=1, n_jobs=1, progress=False)
pms.plot_performance(selection)
selection.submodel().predict(table)
print(*sys.modules)
"""


@pytest.mark.sampling
def test_the_default_job_loads_no_slow_library_that_it_does_not_need(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    result = subprocess.run([sys.executable, "-c", JOB], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert not set(SLOW) & set(result.stdout.split())
