"""The memory limit, on mock trees of control groups."""

import psutil
import pytest

from pmshrink._base import memory
from pmshrink._base.memory import total_memory

V1, V2 = "memory.limit_in_bytes", "memory.max"
UNLIMITED = 9223372036854771712  # version 1's word for no limit
TREES = {
    "version 2 container": ("0::/", {V2: 5000}, 5000),
    "version 2 job": (
        "0::/slurm/job_7/step_0",
        {f"slurm/{V2}": 9000, f"slurm/job_7/{V2}": 5000, f"slurm/job_7/step_0/{V2}": "max"},
        5000,
    ),
    "another job's limit": ("0::/slurm/job_7", {f"slurm/job_8/{V2}": 5000}, None),
    "version 1 container": ("4:memory:/docker/abc", {f"memory/{V1}": 5000}, 5000),
    "version 1 job": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job:7/step_0\n0::/",
        {
            f"memory/{V1}": UNLIMITED,
            f"memory/other/{V1}": 10,
            f"memory/slurm/job:7/{V1}": 6000,
            f"memory/slurm/job:7/step_0/{V1}": 5000,
        },
        5000,
    ),
    "version 1 without a limit": ("4:memory:/", {f"memory/{V1}": UNLIMITED}, None),
    "no control groups": (None, {}, None),
}


@pytest.mark.parametrize(("memberships", "files", "limit"), TREES.values(), ids=TREES)
def test_the_lowest_limit_above_the_process_binds(tmp_path, monkeypatch, memberships, files, limit):
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    if memberships:
        (tmp_path / "memberships").write_text(f"{memberships}\n")
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert total_memory() == (limit or psutil.virtual_memory().total)
