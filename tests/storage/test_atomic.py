"""A save that fails, is interrupted, or replaces somebody's file."""

import os
import stat
import sys

import pytest

from pmshrink._base.atomic import replacing
from tests.subprocesses import run_python

SAVED_ONCE = """
import signal, sys, numpy as np, pmshrink as pms
from pathlib import Path
from tests.fakes import fake_fit
X = np.random.default_rng(0).normal(size=(60, 3))
fit, path = fake_fit(pms.Model(X[:, :2], X[:, 2])), Path(sys.argv[1]) / "fit.nc"
pms.save(fit, path)
size = path.stat().st_size
path.write_bytes(b"old")
"""


def test_a_write_that_fails_part_way_raises_and_loses_nothing(tmp_path):
    program = """
import errno, gc, resource
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
for limit in [*range(0, size, size // 7), size - 1]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        pms.save(fit, path)
    except OSError as error:
        failure = error.errno, error.filename
    else:
        failure = None
    gc.collect()
    assert failure == (errno.EFBIG, str(path)), failure
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
pms.save(fit, path)
assert (pms.load(path).params == fit.params).all()
"""
    run_python(SAVED_ONCE + program, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces this limit.")
def test_running_out_of_memory_raises():
    program = """
import gc, io, resource, numpy as np, psutil
from pmshrink.storage.container import Writer
writer = Writer()
writer.keep(np.zeros(10**7))
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 4 * 10**7,) * 2)
try:
    writer.write(io.BytesIO(), {})
except MemoryError:
    gc.collect()
    print("raised")
"""
    assert run_python(program) == "raised"


def test_ctrl_c_is_never_lost(tmp_path):
    program = """
def save_pressing_at(moment):
    # Callbacks and finalizers are where Python discards an exception, so count only those.
    seen = 0
    def count(frame, event, argument):
        nonlocal seen
        if frame.f_code.co_name in {"remove", "__del__", "close"}:
            seen += 1
            if seen == moment:
                signal.raise_signal(signal.SIGINT)
    sys.settrace(count)
    try:
        pms.save(fit, path)
    finally:
        sys.settrace(None)
    return seen

total = save_pressing_at(None)
path.write_bytes(b"old")
for moment in np.linspace(1, total, 12).astype(int):
    try:
        save_pressing_at(moment)
    except KeyboardInterrupt:
        assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]
    else:
        raise AssertionError(f"Ctrl-C was lost at call {moment} of {total}.")
"""
    run_python(SAVED_ONCE + program, tmp_path)


@pytest.fixture
def shared_file(tmp_path):
    """A file that a group other than this process's may write."""
    path = tmp_path / "fit.nc"
    path.write_bytes(b"old")
    groups = {4321} if os.geteuid() == 0 else set(os.getgroups()) - {path.stat().st_gid}
    if not groups:
        pytest.skip("This user has one group.")
    os.chown(path, 1234 if os.geteuid() == 0 else -1, groups.pop())
    path.chmod(0o664)
    os.utime(path, (0, 0))
    return path


def replaced(path):
    with replacing(path) as stream:
        stream.write(b"new")
    assert path.read_bytes() == b"new"
    return path.stat()


def test_a_replaced_file_keeps_its_owner_group_and_mode(shared_file):
    old, new = shared_file.stat(), replaced(shared_file)
    assert (new.st_uid, new.st_gid, new.st_mode) == (old.st_uid, old.st_gid, old.st_mode)
    assert new.st_mtime > old.st_mtime


def test_a_group_that_cannot_be_kept_passes_on_no_rights(shared_file, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    assert stat.S_IMODE(replaced(shared_file).st_mode) == 0o644
