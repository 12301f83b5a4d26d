"""The command's entry point, which turns errors and warnings into plain lines."""

import io
import sys
import warnings

from pmshrink._base.interrupts import whole_imports
from pmshrink.command.advice import as_flags
from pmshrink.command.arguments import parse_arguments

_INTERRUPTED = 130


def main(argv: list[str] | None = None) -> None:
    """Run the command on these arguments, or on the process's own."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal can't show
    args = parse_arguments(argv)
    try:
        with whole_imports():  # late, so that --help loads no numerical library
            from pmshrink.command.analysis import run
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            run(args)
    except (ValueError, TypeError, OSError, MemoryError) as error:
        sys.exit(f"Error: {as_flags(str(error))}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)


def _show_warning(message: object, *_: object, **__: object) -> None:
    print(f"Warning: {as_flags(str(message))}", file=sys.stderr)
