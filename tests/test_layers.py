import subprocess
import sys

import pmshrink as pms


def test_selection_never_imports_pymc():
    program = """
import sys, numpy as np, pmshrink as pms
rng = np.random.default_rng(0)
X = rng.normal(size=(40, 3))
eta = rng.normal(0.5, 0.05, (200, 3)) @ X.T
pms.select(pms.Reference(X, eta[0], eta, family="gaussian", dispersion=1), progress=False)
print(sorted({"pymc", "pytensor", "nutpie", "matplotlib"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


def test_every_public_name_is_documented():
    assert [name for name in pms.__all__ if not getattr(pms, name).__doc__] == []
