"""The files that the command writes, and the checks that it can."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from pmshrink._base.atomic import replacing
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.options import as_path
from pmshrink.fit import Fit
from pmshrink.selection import Selection
from pmshrink.submodel import Submodel

_SUFFIXES = {"report": (".html", ".htm"), "calculator": (".xlsx", ".py"), "save": (".nc",)}


def require_writable(args: Namespace) -> None:
    """Refuse a file that could not be written after the fit, or that would replace the table."""
    for option, suffixes in _SUFFIXES.items():
        if (given := getattr(args, option)) is None:
            continue
        path, said = as_path(given), f"--{option} is {given!r}"
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"{said}, but it must end in {' or '.join(suffixes)}.")
        if not (folder := path.resolve().parent).is_dir():
            raise ValueError(f"{said}, but there is no folder {str(path.parent)!r}.")
        is_locked = path.exists() and not (path.is_file() and os.access(path, os.W_OK))
        if is_locked or not os.access(folder, os.W_OK):
            raise ValueError(f"{said}, which is not a file that you may write.")
        if args.table and path.exists() and path.samefile(as_path(args.table)):
            raise ValueError(f"{said}, which would replace the table. Choose another name.")


def save_selection(selection: Selection, args: Namespace) -> None:
    with whole_imports():  # each output's libraries load only if it is asked for
        from pmshrink.storage import save

    save(selection, args.save)
    print(f"Wrote the selection to {args.save}")


def write_calculator(small: Submodel, args: Namespace, horizon: dict[str, Any]) -> None:
    path: Path = as_path(args.calculator)
    if path.suffix.lower() == ".xlsx":
        small.to_excel(path, **horizon)
    else:
        with replacing(path) as stream:
            stream.write(small.to_python(**horizon).encode())
    print(f"Wrote the calculator to {args.calculator}")


def write_report(fit: Fit, selection: Selection, args: Namespace, horizon: dict[str, Any]) -> None:
    with whole_imports():
        import matplotlib

        from pmshrink.reporting.writing import report

    matplotlib.use("agg")  # a command opens no window
    options = {"size": args.size, "title": args.title, "seed": args.seed, "n_jobs": args.jobs}
    print(report(selection, args.report, fit=fit, **horizon | options).summary(), end="\n\n")
    print(f"Wrote the report to {args.report}")
