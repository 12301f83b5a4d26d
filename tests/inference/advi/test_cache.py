import runpy

import numba
import pytest

from pmshrink.inference.advi.steps import _compiled


@pytest.mark.parametrize("writable", [True, False])
def test_loops_compile_with_or_without_a_folder_to_cache_in(tmp_path, monkeypatch, writable):
    (tmp_path / "loops.py").write_text("def twice(x):\n    return 2 * x\n")
    if not writable:
        # A file in each folder's place stops even root.
        (tmp_path / "__pycache__").touch()
        for variable in ("HOME", "XDG_CACHE_HOME"):
            monkeypatch.setenv(variable, str(tmp_path / "loops.py"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    twice = runpy.run_path(str(tmp_path / "loops.py"))["twice"]
    assert _compiled(twice, "int64(int64)")(21) == 42
    assert any(tmp_path.rglob("*.nbi")) == writable
