"""Fit a regularized horseshoe regression, select variables, and predict from the few chosen.

With no arguments it uses scikit-learn's breast cancer data. For your own table:

    python examples/demo.py patients.csv disease --event yes --drop id
    python examples/demo.py cohort.csv years --status outcome --event relapse --censored alive
"""

import argparse
import re
import sys
import warnings

import pandas as pd

import pmshrink as pms

# pandas' own list also holds "None", which is a common level of a factor.
MISSING_MARKS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
LAYOUT_ADVICE = (
    "If the separator is not {sep!r}, give it, as in --sep ';' or --sep tab. If a title or notes "
    "stand above the column names, skip those lines, as in --skip-rows 2."
)


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("csv", nargs="?", metavar="CSV", help="a table with a row per case")
    parser.add_argument("outcome", nargs="?", metavar="OUTCOME", help="the column to predict")
    parser.add_argument("--check", action="store_true", help="describe the data, without fitting")

    add = parser.add_argument_group("the file").add_argument
    add("--sep", default=",", help="the separator: ',' (default), ';', tab, ...")
    add("--decimal", default=".", help="the decimal mark: '.' (default) or ','")
    add("--thousands", help="the thousands separator, if there is one")
    add("--encoding", default="utf-8", help="utf-8 (default), cp1252, utf-16, ...")
    add("--skip-rows", type=int, default=0, metavar="N", help="lines above the column names")
    add("--no-header", action="store_true", help="the file has no names: use 0, 1, 2, ...")
    add("--na", nargs="+", default=[], metavar="MARK", help="more marks of a missing value")

    add = parser.add_argument_group("the model").add_argument
    add("--family", choices=["gaussian", "student_t", "binomial", "poisson", "negative_binomial"])
    add("--event", help="the label of the outcome, or of the status, that counts as 1")
    add("--status", metavar="COLUMN", help="how follow-up ended, if the outcome is a time")
    add("--censored", nargs="+", metavar="LABEL", help="statuses that don't compete with the event")
    add("--missing", choices=["raise", "drop", "impute"], default="raise")
    add("--drop", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--factors", nargs="+", default=[], metavar="COLUMN", help="columns of category codes")
    add("--unpenalized", nargs="+", default=[], metavar="COLUMN", help="always in the model")
    add("--weights", metavar="COLUMN")
    add(
        "--weight-type",
        choices=["frequency", "sampling"],
        help="frequency if they count copies of a row, sampling for survey weights; no default",
    )
    add("--offset", metavar="COLUMN", help="a column, or an expression such as 'log(days)'")
    add("--trials", metavar="COLUMN")

    add = parser.add_argument_group("the fit").add_argument
    add("--draws", type=int, default=1000, help="per chain (default 1000)")
    add("--chains", type=int, default=4)
    add("--method", default="auto", help="auto (default), nuts, gibbs, advi or fullrank_advi")
    add("--max-size", type=int, help="the most terms to select (default: as many as needed)")
    add("--seed", type=int, default=1)

    args = parser.parse_args(argv)
    if args.csv is not None and args.outcome is None:
        parser.error("name the outcome's column after the file")
    return args


def read_table(args: argparse.Namespace) -> pd.DataFrame:
    layout = LAYOUT_ADVICE.format(sep=args.sep)
    try:
        # pandas only warns when it cuts off rows that are longer than the header.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                args.csv,
                sep="\t" if args.sep in ("tab", r"\t") else args.sep,
                decimal=args.decimal,
                thousands=args.thousands,
                encoding=args.encoding,
                skiprows=args.skip_rows,
                header=None if args.no_header else 0,
                na_values=MISSING_MARKS + args.na,
                keep_default_na=False,
                skipinitialspace=True,
                index_col=False,
                low_memory=False,
            )
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{args.csv} can't be read as {args.encoding} text ({error}). Give its encoding, as "
            "in --encoding cp1252 or --encoding utf-16, or save it as CSV UTF-8."
        ) from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        line = re.search(r"(?:line|row) \d+", str(error))
        raise ValueError(
            f"The rows of {args.csv} don't have the same fields as its first line"
            f"{f', at {line[0]}' if line else ''}. {layout}"
        ) from None
    except pd.errors.EmptyDataError:
        raise ValueError(f"{args.csv} is empty.") from None

    table.index += 1
    table.columns = names = [str(name).strip() for name in table.columns]
    for name in [args.outcome, *args.drop, *args.factors]:
        if name not in names:
            raise ValueError(
                f"{args.csv} has no column {name!r}. Its columns are {str(names[:12])[1:-1]}"
                f"{', ...' if len(names) > 12 else ''}. {layout} If it has no column names, "
                "use --no-header."
            )
    table = table.drop(columns=args.drop).astype(dict.fromkeys(args.factors, "category"))
    for name in table.columns:
        # This is how pandas renames a repeated column.
        if (repeat := re.fullmatch(r"(.+)\.1", name)) and repeat[1] in table.columns:
            raise ValueError(
                f"{args.csv} has two columns called {repeat[1]!r}, or one called {name!r} beside "
                f"it. Rename one, or use --drop {name!r}."
            )
    return table


def breast_cancer() -> pd.DataFrame:
    from sklearn.datasets import load_breast_cancer

    X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    return X.assign(malignant=1 - benign)


def describe(model: "pms.Model") -> None:
    """Print what the model took the table to mean."""
    data = model.dataset
    event = "" if data.outcome.event is None else f", event {data.outcome.event!r}"
    print(f"Rows: {len(data.X):,}")
    print(f"Outcome: {data.outcome.name} ({data.family.name}{event}), mean {data.obs.mean:.6g}")
    print(f"Terms: {', '.join(term.name for term in data.design.terms)}")
    print("Column means:")
    for name, mean in zip(data.design.column_names, model.scaling.mean, strict=True):
        print(f"  {name}: {mean:.6g}")
    # Apart from the result, so that two spellings of one table print the same.
    for note in data.notes:
        print(note, file=sys.stderr)


def analyse(model: "pms.Model", args: argparse.Namespace) -> None:
    fit = model.fit(args.method, draws=args.draws, chains=args.chains, seed=args.seed)
    print(fit.summary(), end="\n\n")

    selection = pms.select(fit, max_size=args.max_size, seed=args.seed)
    print(selection.summary(), end="\n\n")

    small = selection.submodel()
    print(small.summary(), end="\n\n")

    rows = model.dataset.table.iloc[:: max(1, len(model.dataset.X) // 8)].head(8)
    time = fit.family.horizon  # the median time of the events, if the outcome is a time
    shown = small.predict_interval(rows, kind="mean", time=time)
    shown.insert(0, "predicted", small.predict(rows, time=time))
    if args.status:
        shown.insert(0, "status", model.dataset.outcome.sources["status"].series(rows))
    shown.insert(0, "observed", rows[model.dataset.outcome.name], allow_duplicates=True)
    shown["full model"] = fit.predict(rows, time=time)
    what = "mean outcome" if time is None else f"risk by {time:.4g}"
    print(f"The submodel's {what} for some training rows, with 95% intervals:")
    print(shown.to_string(float_format="{:.4g}".format))


def as_flags(message: str) -> str:
    """The library's advice, in terms of this script's options."""
    message = message.replace(
        "pandas.read_csv takes na_values=, decimal= and thousands=",
        "use --na, --decimal or --thousands",
    )
    message = re.sub(
        r"write C\(.*\) in a formula( or make it categorical)?", "use --factors", message
    )
    message = message.replace("make it categorical", "use --factors")
    message = message.replace("Leave it out", "Leave it out with --drop")
    message = message.replace("rename it or name it in the formula", "rename it")
    message = re.sub(r'weight_type="(\w+)"', r"--weight-type \1", message)
    message = message.replace(", or choose a size from the table and call submodel(size)", "")
    message = message.replace("max_size", "--max-size")
    message = message.replace("with event=.", "with --event.")
    message = message.replace("with censored=.", "with --censored.")
    return re.sub(r"\b(family|event|censored|missing)=", r"--\1 ", message)


def main(argv: list[str] | None = None) -> None:
    args = parse_arguments(argv)
    try:
        table = breast_cancer() if args.csv is None else read_table(args)
        model = pms.Model(
            table,
            "malignant" if args.csv is None else args.outcome,
            status=args.status,
            family=args.family,
            prior=pms.RegularizedHorseshoe(),
            unpenalized=args.unpenalized,
            weights=args.weights,
            weight_type=args.weight_type,
            offset=args.offset,
            trials=args.trials,
            event=args.event,
            censored=args.censored,
            missing=args.missing,
        )
        if args.check:
            describe(model)
        else:
            analyse(model, args)
    except (ValueError, TypeError, OSError) as error:
        sys.exit(f"Error: {as_flags(str(error))}")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal can't show
    main()
