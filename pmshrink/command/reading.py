"""From the user's file to a table, through pandas' readers."""

import re
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from pmshrink._base.options import as_path, suggestion
from pmshrink._base.text import listed
from pmshrink.command.arguments import flag_of

# pandas' own list also holds "None", which is a common level of a factor.
_MISSING_MARKS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
_KINDS = dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "Excel")
_KINDS |= dict.fromkeys([".parquet", ".pq"], "Parquet")
_SHARED = ["decimal", "thousands", "skip_rows", "no_header", "na"]
_OPTIONS = {"CSV": [*_SHARED, "sep", "encoding"], "Excel": [*_SHARED, "sheet"], "Parquet": []}
_SEPARATOR = "If the separator is not {!r}, give it, as in --sep ';' or --sep tab."
_TITLE = "If a title or notes stand above the column names, skip those lines, as in --skip-rows 2."


def read_table(args: Namespace) -> pd.DataFrame:
    """Read the file, or the example data without one. Rows are numbered from 1, for messages."""
    if args.table is None:
        table, advice = _breast_cancer(), ""
    else:
        table, advice = _read_file(as_path(args.table), args)
    table.index = pd.RangeIndex(1, len(table) + 1)
    table.columns = names = [str(name).strip() for name in table.columns]
    source = args.table or "The example data"
    for name in [args.outcome, args.hold_out, *args.drop, *args.factors]:
        if name is not None and name not in names:
            raise ValueError(
                f"{source} has no column {name!r}.{suggestion(name, names)} Its columns are "
                f"{listed(names, 12)}. {advice}".strip()
            )
    if len(names) == 1:
        raise ValueError(f"{source} has only one column, {names[0]!r}. {advice}".strip())
    if args.outcome in args.drop:
        raise ValueError(f"--drop names the outcome, {args.outcome!r}.")
    table = table.astype(dict.fromkeys(args.factors, "category"))
    kept = set(names) - set(args.drop)
    for name in kept:
        # This is how pandas renames a repeated column.
        if (repeat := re.fullmatch(r"(.+)\.1", name)) and repeat[1] in kept:
            raise ValueError(
                f"{source} has two columns called {repeat[1]!r}, or one called {name!r} beside "
                f"it. Rename one, or use --drop {name!r}."
            )
    return table


def _read_file(path: Path, args: Namespace) -> tuple[pd.DataFrame, str]:
    """Read a file by its suffix. Also give the advice for when its columns come out wrong."""
    kind = _KINDS.get(path.suffix.lower(), "CSV")
    for name in [*_OPTIONS["CSV"], "sheet"]:
        if getattr(args, name) and name not in _OPTIONS[kind]:
            raise ValueError(f"{flag_of(name)} does not apply to {path}, which is read as {kind}.")
    layout = {
        "decimal": args.decimal or ".",
        "thousands": args.thousands,
        "skiprows": args.skip_rows,
        "header": None if args.no_header else 0,
        "na_values": _MISSING_MARKS + args.na,
        "keep_default_na": False,
    }
    advice = f"{_TITLE} If it has no column names, use --no-header."
    if kind == "CSV":
        return _read_csv(path, args, layout), f"{_SEPARATOR.format(args.sep or ',')} {advice}"
    try:
        if kind == "Parquet":
            return pd.read_parquet(path), ""
        table = pd.read_excel(path, args.sheet or 0, **layout)
        return table, f"If the table is on another sheet, name it with --sheet. {advice}"
    except (ValueError, KeyError, ImportError, BadZipFile) as error:
        raise ValueError(f"{path} can't be read as {kind}: {error}") from None


def _read_csv(path: Path, args: Namespace, layout: dict[str, Any]) -> pd.DataFrame:
    sep, encoding = args.sep or ",", args.encoding or "utf-8"
    try:
        # pandas only warns when it cuts off rows that are longer than the header.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            return pd.read_csv(
                path,
                sep="\t" if sep in ("tab", r"\t") else sep,
                encoding=encoding,
                skipinitialspace=True,
                index_col=False,
                low_memory=False,
                **layout,
            )
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} can't be read as {encoding} text ({error}). Give its encoding, as in "
            "--encoding cp1252 or --encoding utf-16, or save it as CSV UTF-8."
        ) from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        line = re.search(r"(?:line|row) \d+", str(error))
        raise ValueError(
            f"The rows of {path} don't have the same fields as its first line"
            f"{f', at {line[0]}' if line else ''}. {_SEPARATOR.format(sep)} {_TITLE}"
        ) from None
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} is empty.") from None
    except (EOFError, BadZipFile) as error:
        raise ValueError(f"{path} can't be unpacked: {error}") from None


def _breast_cancer() -> pd.DataFrame:
    from sklearn.datasets import load_breast_cancer

    X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    return X.assign(malignant=1 - benign)
