"""Ctrl-C during imports. Each program sends the signal to itself."""

import pytest

from tests.subprocesses import run_python

# Presses Ctrl-C as a package that is being imported asks for its fifth module.
CTRL_C_IN_IMPORTS = """
import signal, sys

class Pressing:
    def __init__(self, package):
        self.package, self.asked = package + ".", 0

    def find_spec(self, name, path, target=None):
        if name.startswith(self.package):
            self.asked += 1
            if self.asked == 5:
                signal.raise_signal(signal.SIGINT)

def interrupted(package, call):
    sys.meta_path.insert(0, Pressing(package))
    try:
        call()
    except KeyboardInterrupt:
        assert package in sys.modules, f"The import of {package} was cut short."
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    else:
        raise AssertionError(f"Ctrl-C was lost in {package}.")
"""


@pytest.mark.sampling
def test_a_fit_works_after_ctrl_c_in_the_first_fits_imports():
    program = """
import numpy as np, pmshrink as pms
X = np.random.default_rng(0).normal(size=(60, 3))
model = pms.Model(X[:, :2], 3 * X[:, 0] + X[:, 2], prior=pms.Ridge())
fit = lambda method: model.fit(method, chains=1, seed=1, n_jobs=1, progress=False)
interrupted("pytensor", lambda: fit("advi"))
interrupted("numba", lambda: fit("nuts"))  # which PyTensor imports as it compiles
interrupted("nutpie", lambda: fit("nuts"))
print(fit("nuts").params["x0"])
"""
    assert float(run_python(CTRL_C_IN_IMPORTS + program)) == pytest.approx(3, abs=0.5)


def test_other_first_uses_work_after_ctrl_c():
    program = """
import pmshrink as pms
interrupted("numpy", lambda: pms.Model)
interrupted("matplotlib", lambda: pms.plot_coefficients)
import numpy as np, pandas as pd
from tests.fakes import fake_fit
X = np.random.default_rng(0).normal(size=(60, 3))
fit = fake_fit(pms.Model(X[:, :2], X[:, 2]))
interrupted("statsmodels", fit.summary)
interrupted("xarray", fit.to_idata)
with_formula = lambda: pms.Model.from_formula("y ~ x", pd.DataFrame(X, columns=list("xyz")))
interrupted("formulaic", with_formula)
with_formula()
assert "x1" in fit.summary().as_text() and "posterior" in fit.to_idata()
"""
    run_python(CTRL_C_IN_IMPORTS + program)


def test_ctrl_c_waits_for_the_import_and_no_longer(tmp_path):
    (tmp_path / "library.py").write_text(
        "import signal, time\n"
        "for _ in range(3): signal.raise_signal(signal.SIGINT); time.sleep(0.04)\n"
        "print('imported')"
    )
    (tmp_path / "analysis.py").write_text("""
import time
from pmshrink._base.interrupts import whole_imports
try:
    with whole_imports():
        import library
        for _ in range(3000):
            time.sleep(0.01)
        print("ran on")
except KeyboardInterrupt:
    time.sleep(0.2)  # a second one would arrive here
    print("interrupted")
""")
    program = "import sys; sys.path.append(sys.argv[1]); import analysis"
    assert run_python(program, tmp_path).split() == ["imported", "interrupted"]


@pytest.mark.parametrize("seconds", [0, 30])
def test_ctrl_c_in_a_destructor_is_not_lost(seconds):
    program = f"""
import signal, time
from pmshrink._base.interrupts import whole_imports

class Pressing:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

start = time.monotonic()
try:
    with whole_imports():
        Pressing()
        while time.monotonic() < start + {seconds}:
            time.sleep(0.01)
except KeyboardInterrupt:
    print("interrupted", time.monotonic() < start + 30)
"""
    assert run_python(program) == "interrupted True"


def test_the_users_own_handler_and_other_threads_are_respected():
    program = """
import signal
from concurrent.futures import ThreadPoolExecutor
from pmshrink._base.interrupts import uninterrupted, whole_imports

def block():
    with whole_imports(), uninterrupted():
        signal.raise_signal(signal.SIGINT)
        print("finished")

signal.signal(signal.SIGINT, lambda *_: print("handled"))
block()
signal.signal(signal.SIGINT, signal.SIG_IGN)
block()
signal.signal(signal.SIGINT, lambda *_: None)
ThreadPoolExecutor().submit(block).result()
"""
    assert run_python(program).split() == ["finished", "handled", "finished", "finished"]
