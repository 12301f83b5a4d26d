"""The command's options. This imports nothing slow, so that --help answers at once."""

import argparse
from collections.abc import Callable
from typing import NoReturn

from pmshrink._base.version import VERSION

_ABOUT = """\
Fit a regularized horseshoe regression, and find the few variables that predict as well as all.
With no arguments it analyses scikit-learn's breast cancer data. For your own table:

    pmshrink patients.csv disease --event yes --drop id --report study.html
    pmshrink cohort.xlsx years --status outcome --event relapse --censored alive --time 5
    pmshrink trial.parquet --formula "pain ~ s(age) + sex + (1 | centre)" --calculator pain.xlsx
"""
# What a formula says by itself, and how.
_IN_FORMULA = {
    "status": "Surv(time, status)",
    "entry": "Surv(entry, time, status)",
    "strata": "strata(sex)",
    "group_effects": "(1 | centre)",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. pmshrink --help lists the options.\n")


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = _Parser(
        "pmshrink",
        usage="pmshrink [TABLE [OUTCOME]] [options]",
        description=_ABOUT,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("table", nargs="?", metavar="TABLE", help="a CSV, Excel or Parquet file, a row per case")
    add("outcome", nargs="?", metavar="OUTCOME", help="the column to predict")
    add("--check", action="store_true", help="describe the data, without fitting")
    add("--list-families", action="store_true", help="name the families, and stop")
    add("--version", action="version", version=f"pmshrink {VERSION}")
    for add_options in (_add_outputs, _add_file, _add_model, _add_fit):
        add_options(parser)

    args = parser.parse_intermixed_args(argv)
    if args.formula is None and args.table is not None and args.outcome is None:
        parser.error("name the outcome's column after the file, or give --formula")
    if args.formula is not None:
        if args.outcome is not None or "~" not in args.formula:
            parser.error('with --formula, name the outcome in it alone, as in "disease ~ age"')
        for name, spelling in _IN_FORMULA.items():
            if getattr(args, name):
                parser.error(f"with --formula, write {spelling} in place of {flag_of(name)}")
    if args.title is not None and args.report is None:
        parser.error("--title is the heading of a report, so it needs --report")
    if None not in (args.size, args.max_size) and args.size > args.max_size:
        parser.error(f"--size is {args.size}, which is above --max-size")
    return args


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add_outputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to write").add_argument
    add("--report", metavar="FILE.html", help="the whole study, with cross-validated performance")
    add("--title", help="the report's heading")
    add("--calculator", metavar="FILE", help="the equation, as a workbook (.xlsx) or code (.py)")
    add("--save", metavar="FILE.nc", help="the selection, for pmshrink.load")
    add("--size", type=_from(0), metavar="N", help="the terms to keep (default: as suggested)")
    add("--time", type=float, help="the time of survival risks (default: near the median event's)")
    add("--within", type=float, metavar="TIME", help="the same, counted from each row's entry")


def _add_file(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the file").add_argument
    add("--sep", help="the separator: ',' (default), ';', tab, ...")
    add("--decimal", help="the decimal mark: '.' (default) or ','")
    add("--thousands", help="the thousands separator, if there is one")
    add("--encoding", help="utf-8 (default), cp1252, utf-16, ...")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the first)")
    add("--skip-rows", type=_from(0), default=0, metavar="N", help="lines above the column names")
    add("--no-header", action="store_true", help="the file has no names: use 0, 1, 2, ...")
    add("--na", nargs="+", default=[], metavar="MARK", help="more marks of a missing value")


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument

    def add_columns(flag: str, help: str) -> None:
        add(flag, nargs="+", action="extend", default=[], metavar="COLUMN", help=help)

    add("--formula", help="in place of OUTCOME, such as 'disease ~ . - id + age:sex'")
    add("--family", help="such as poisson or ordinal; see --list-families")
    add("--event", help="the label of the outcome, or of the status, that counts as 1")
    add("--grades", nargs="+", metavar="LABEL", help="an ordinal OUTCOME's labels, lowest first")
    add("--status", metavar="COLUMN", help="how follow-up ended, if the outcome is a time")
    add("--censored", nargs="+", metavar="LABEL", help="statuses that don't compete with the event")
    add("--entry", metavar="COLUMN", help="the time from which each row is at risk")
    add_columns("--strata", "columns whose levels each get a baseline hazard")
    add("--id", metavar="COLUMN", help="each row's person, if follow-up takes several rows")
    add("--missing", choices=["raise", "drop", "impute", "multiple"], default="raise")
    add_columns("--drop", "columns to leave out")
    add_columns("--factors", "columns of category codes")
    add_columns("--unpenalized", "always in the model")
    add_columns("--group-effects", "columns whose levels each get an intercept, such as centres")
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add(
        "--weight-type",
        choices=["frequency", "sampling", "likelihood"],
        help="frequency if they count copies of a row, sampling for survey weights; no default",
    )
    add("--offset", metavar="COLUMN", help="a column, or an expression such as 'log(days)'")
    add("--trials", metavar="COLUMN", help="each row's number of binomial trials")
    add(
        "--blocks",
        nargs="+",
        action="extend",
        type=_block,
        metavar="NAME=COLUMNS",
        help="columns that share a scale, as in clinical=age,sex 'genes=mrna_*'",
    )


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the fit and the selection").add_argument
    add("--draws", type=_from(1), default=1000, help="per chain (default 1000)")
    add("--chains", type=_from(1), default=4, help="(default 4)")
    add("--method", default="auto", help="auto (default), nuts, gibbs, advi or fullrank_advi")
    add("--max-size", type=_from(0), help="the most terms to select (default: as many as needed)")
    add("--hold-out", metavar="COLUMN", help="validate by holding out its groups of rows whole")
    add(
        "--costs",
        nargs="+",
        action="extend",
        type=_cost,
        metavar="NAME=COST",
        help="what variables or blocks cost to measure, as in il6=5 genes=300",
    )
    add("--seed", type=_from(0), default=1, help="(default 1)")
    add("--jobs", type=_from(1), metavar="N", help="the cores to use (default: all)")


def _from(least: int) -> Callable[[str], int]:
    def whole_number(given: str) -> int:
        if not given.isdecimal() or int(given) < least:
            raise argparse.ArgumentTypeError(f"{given!r} is not a whole number from {least} up")
        return int(given)

    return whole_number


def _block(given: str) -> tuple[str, list[str]]:
    name, _, columns = given.partition("=")
    if not name or not columns:
        raise argparse.ArgumentTypeError(f"{given!r} is not of the form clinical=age,sex")
    return name, columns.split(",")


def _cost(given: str) -> tuple[str, float]:
    name, _, cost = given.rpartition("=")
    try:
        return name, float(cost if name else "")
    except ValueError:
        raise argparse.ArgumentTypeError(f"{given!r} is not of the form il6=5") from None
