"""Refusal of jobs that can't fit in memory."""

from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def total_memory() -> int:
    """Bytes of memory: the machine's, or the container's limit if that is lower."""
    total = int(psutil.virtual_memory().total)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(total, int(limit)) if limit.isdigit() else total


def require_memory(cells: float, job: str, remedy: str) -> None:
    """Refuse a job that must hold more doubles than the machine can."""
    needed, total = 8 * cells, total_memory()
    if needed > total:
        raise ValueError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{total / 1e9:,.1f} GB. {remedy}"
        )
