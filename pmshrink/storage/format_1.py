"""Upgrade a manifest of format 1 to format 2, in memory.

Where format 2 has a pointer or an encoded table, the result may hold the array or the table itself.
docs/file-format.md lists what format 1 lacks. To infer that, this reads the upgraded design with
format 2's own reader, so a later format must go on from format 2's manifest, not change it.
"""

import ast
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.data import Design, Weights
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.data.indicators import indicators_implied_by
from pmshrink.data.tables.trimming import trimmed_index
from pmshrink.results.report.precision import precision_root
from pmshrink.selection.validating.comparisons import Comparison
from pmshrink.storage.container import Json, Reader
from pmshrink.storage.designs import DESIGN
from pmshrink.storage.draws import require_shape
from pmshrink.storage.labels import index_from_json
from pmshrink.storage.values import from_json

# By family, what the one field for a dispersion held.
_DISPERSIONS = {"gaussian": "sigma", "negative_binomial": "phi"}


def upgraded_from_format_1(kind: str, stored: Json, reader: Reader) -> Json:
    """Turn a result's entry of format 1 into one of format 2."""
    return {"Fit": _fit, "Selection": _selection, "Submodel": _submodel}[kind](stored, reader)


def _fit(stored: Json, reader: Reader) -> Json:
    dataset, posterior = _dataset(stored["model"]["dataset"], reader), stored["posterior"]
    # The priors were on the design's own columns, so no standardized slope mixed several.
    model = stored["model"] | {"dataset": dataset, "as_written": True, "prior_columns": None}
    standardized = {name: posterior[f"standardized_{name}"] for name in ("intercept", "dispersion")}
    draws = {
        "draws": _draws(posterior["draws"], dataset["outcome"]),
        "standardized": _draws(standardized, dataset["outcome"]),
    }
    return stored | {"model": model, "posterior": posterior | draws}


def _draws(stored: Json, outcome: Json) -> Json:
    names = {"intercept": "Intercept", "dispersion": _DISPERSIONS.get(outcome["family"], "")}
    return {names.get(field, field): at for field, at in stored.items() if at is not None}


def _dataset(stored: Json, reader: Reader) -> Json:
    state, arrays = stored["state"], stored["arrays"]
    entries, index = state["table"]["columns"], index_from_json(stored["index"], reader)
    stacks = {name: reader.array(arrays[name]) for name in {entry["array"] for entry in entries}}
    columns = {each["name"]: _column(each, stacks[each["array"]][each["at"]]) for each in entries}
    return {name: state[name] for name in ("n_given", "notes", "names", "has_index")} | {
        "design": _design(state["design"]),
        "outcome": _outcome(state["outcome"]),
        "obs": {name: arrays[name] for name in ("y", "weights", "offset", "trials")},
        "X": arrays["X"],
        "kept": arrays["kept"],
        "rest": _without_unused_labels(pd.DataFrame(columns, index)),
        "is_trimmed": False,
    }


def _column(entry: Json, numbers: np.ndarray) -> Any:
    """Decode a column of the training table, which format 1 stored as numbers, times or codes."""
    if entry["kind"] == "time":
        moments, zone = pd.DatetimeIndex(numbers.astype(f"M8[{entry['unit']}]")), entry["zone"]
        return (moments.tz_localize("UTC").tz_convert(zone) if zone else moments).array
    if entry["kind"] == "category":
        return pd.Categorical.from_codes(numbers, entry["values"], entry["ordered"])
    if entry["kind"] == "labels":
        return pd.Series(np.array([*entry["values"], None], object)[numbers]).infer_objects().array
    return numbers


def _without_unused_labels(table: Any) -> Any:
    """Drop from a table's index the categories of filtered-out rows, which format 1 kept."""
    return None if table is None else table.set_axis(trimmed_index(table.index))


def _outcome(stored: Json) -> Json:
    return stored | {"weight_type": "frequency", "censored": []}


def _design(stored: Json) -> Json:
    return stored | {"parts": {number: _part(part) for number, part in stored["parts"].items()}}


def _part(stored: Json) -> Json:
    expression = stored["expression"]
    return stored | {
        "expression": expression | {"source": _with_ddof_named(expression["source"])},
        "state": {_with_ddof_named(call): state for call, state in stored["state"].items()},
        "rounded_levels": True,
    }


def _with_ddof_named(source: str) -> str:
    """Name the second argument of `standardize`, which in format 1 was `ddof`."""
    tree = ast.parse(source, mode="eval")
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("standardize"), [_, _]):
                node.keywords.append(ast.keyword("ddof", node.args.pop()))
    return ast.unparse(tree)


def _submodel(stored: Json, reader: Reader) -> Json:
    stored = stored | {"design": _design(stored["design"]), "outcome": _outcome(stored["outcome"])}
    design = DESIGN.read(stored["design"], reader)
    sd = require_shape("column SDs", reader.array(stored["column_sd"]), len(design.column_names))
    (slopes,) = reader.array(stored["draws"]["coefficients"])
    return stored | {
        "draws": _draws(stored["draws"], stored["outcome"]),
        "covariance": None if design.fills is None else _input_covariance(design, slopes, sd),
        "indicators": indicators_implied_by(design, sd),
    }


def _input_covariance(design: Design, slopes: Floats, column_sd: Floats) -> Floats | None:
    """Estimate the inputs' covariance from the columns' SDs and the draws of the slopes.

    The columns' correlations show in the slopes' precision. The result is None if some input enters
    by interactions alone.
    """
    covariance = np.diag(column_sd**2)
    if (root := precision_root(slopes)) is not None:
        lengths = np.linalg.norm(root, axis=1)
        root *= (column_sd / np.where(lengths > 0, lengths, 1))[:, None]
        covariance = root @ root.T
    inputs = Inputs.of(design)
    count = len(inputs.means)
    alone = np.flatnonzero((inputs.products[:, 1:] == count).all(axis=1))
    from_columns = np.zeros((count, len(covariance)))
    from_columns[inputs.products[alone, 0], alone] = 1
    for levels in inputs.factors:
        if not from_columns[levels.start].any():
            from_columns[levels.start] = -from_columns[levels].sum(axis=0)
    return from_columns @ covariance @ from_columns.T if from_columns.any(axis=1).all() else None


def _selection(stored: Json, reader: Reader) -> Json:
    submodels, validation = stored["submodels"], stored["validation"]
    if validation is not None:
        performance = from_json(validation["performance"], reader)
        by_row = {
            name: _without_unused_labels(from_json(validation[name], reader))
            for name in ("pointwise", "pareto_k")
        }
        validation = validation | by_row | {"rule": _size_rule(performance, by_row["pointwise"])}
        validation |= {"signal_frequencies": None, "close_stand_ins": {}}
    return stored | {
        "submodels": [_submodel(submodel, reader) for submodel in submodels],
        "validation": validation,
        "stand_ins": {},
        # A path that leaves no KL has nothing more to add.
        "complete": submodels[-1]["kl"] <= 1e-9 * submodels[0]["kl"],
    }


def _size_rule(performance: pd.DataFrame, pointwise: pd.DataFrame) -> Json:
    """Rebuild the size rule from a selection's tables, so that it suggests the size that it did."""
    diff, se = performance[["elpd_diff", "elpd_diff_se"]].to_numpy()[:-1].T
    against_reference = Comparison.untrimmed(diff, se)
    best, values = against_reference.best, pointwise["elpd_diff"].to_numpy().reshape(-1, len(diff))
    weights = Weights(pointwise["weight"].to_numpy()[:: len(diff)])
    # The file holds no groups and no unsampled rows. Without them there is no standard error to
    # be had, and the tolerance alone decides.
    has_all = np.allclose(weights.total(values), (diff, se))
    se_against_best = weights.total(values - values[:, [best]])[1] if has_all else np.zeros_like(se)
    return {
        "against_reference": {"table": against_reference.table},
        "against_best": {"table": Comparison.untrimmed(diff - diff[best], se_against_best).table},
    }
