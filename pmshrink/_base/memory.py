"""Refusal of jobs that can't fit in memory."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def total_memory() -> int:
    """Find the bytes of memory: the machine's, or a container's or job's limit if that is lower."""
    return min([int(psutil.virtual_memory().total), *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control group and of the groups above it."""
    for line in _read(_MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            root, name = _CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):  # version 1
            root, name = _CGROUPS / controllers, "memory.limit_in_bytes"
        else:
            continue
        # A container may see only the end of its path, mounted as the root.
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            if (limit := _read(root / level / name).strip()).isdigit():
                yield int(limit)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def require_memory(cells: float, job: str, remedy: str) -> None:
    """Refuse a job that must hold more doubles than this process can."""
    needed, total = 8 * cells, total_memory()
    if needed > total:
        raise ValueError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and this process can use "
            f"{total / 1e9:,.1f} GB. {remedy}"
        )
