"""Programs that need a process of their own: for signals, limits and first imports."""

import os
import subprocess
import sys
from pathlib import Path


def run_python(program, *arguments):
    """What the program prints. It must end normally."""
    done = subprocess.run(
        [sys.executable, "-c", program, *map(os.fspath, arguments)],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"Status {done.returncode}: {done.stderr}"
    return done.stdout.strip()
