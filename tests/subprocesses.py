"""Programs that need a process of their own: for signals, limits and first imports."""

import os
import subprocess
import sys
from pathlib import Path

# A shell starts a background job with Ctrl-C ignored, and its children inherit that.
_PRELUDE = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"


def run_python(program, *arguments):
    """What the program prints. It must end normally."""
    done = subprocess.run(
        [sys.executable, "-c", _PRELUDE + program, *map(os.fspath, arguments)],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"Status {done.returncode}: {done.stderr}"
    return done.stdout.strip()
