"""A `Selection`'s entry in the manifest."""

import numpy as np
import pandas as pd

from pmshrink.data import Weights
from pmshrink.selection.result import Selection, Validation
from pmshrink.selection.sizes import SizeRule
from pmshrink.selection.validating.comparisons import Comparison
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.submodels import submodel_from_json, submodel_to_json
from pmshrink.storage.values import from_json, to_json


def selection_to_json(selection: Selection, writer: Writer) -> Json:
    largest = len(selection.ranking)
    try:
        shown, _ = selection.suggestion()
    except ValueError:
        shown = largest
    writer.attributes["submodel_size"] = shown
    validation = selection.validated
    return {
        "submodels": [
            submodel_to_json(selection.submodel(size), writer, shown=size == shown)
            for size in range(largest + 1)
        ],
        "validation": None if validation is None else _validation_to_json(validation, writer),
        "notes": list(selection.notes),
        "complete": selection.complete,
    }


def selection_from_json(stored: Json, reader: Reader) -> Selection:
    submodels = [submodel_from_json(submodel, reader) for submodel in stored["submodels"]]
    if not submodels or any(submodel.size != at for at, submodel in enumerate(submodels)):
        raise ValueError("Its submodels don't run through the sizes from 0.")
    validation = stored["validation"]
    return Selection(
        submodels,
        None if validation is None else _validation_from_json(validation, reader),
        stored["notes"],
        # Format 1 doesn't say, but a path that leaves no KL has nothing more to add.
        stored.get("complete", submodels[-1].kl <= 1e-9 * submodels[0].kl),
    )


def _validation_to_json(validation: Validation, writer: Writer) -> Json:
    rule = validation.rule
    return {
        "method": validation.method,
        "performance": to_json(validation.performance, writer),
        "pointwise": to_json(validation.pointwise, writer),
        "frequencies": to_json(validation.frequencies, writer),
        "pareto_k": to_json(validation.pareto_k, writer),
        "against_reference": to_json(rule.against_reference.table, writer),
        "against_best": to_json(rule.against_best and rule.against_best.table, writer),
    }


def _validation_from_json(stored: Json, reader: Reader) -> Validation:
    performance, pointwise = (from_json(stored[x], reader) for x in ("performance", "pointwise"))
    if "against_reference" in stored:
        against_best = from_json(stored["against_best"], reader)
        rule = SizeRule(
            Comparison(from_json(stored["against_reference"], reader)),
            None if against_best is None else Comparison(against_best),
        )
    else:
        rule = _format_1_rule(performance, pointwise)
    return Validation(
        method=stored["method"],
        performance=performance,
        pointwise=pointwise,
        frequencies=from_json(stored["frequencies"], reader),
        pareto_k=from_json(stored["pareto_k"], reader),
        rule=rule,
    )


def _format_1_rule(performance: pd.DataFrame, pointwise: pd.DataFrame) -> SizeRule:
    """It suggests the size that it did when it was saved, and falls back where it had none."""
    diff, se = performance[["elpd_diff", "elpd_diff_se"]].to_numpy()[:-1].T
    against_reference = Comparison.untrimmed(diff, se)
    best, values = against_reference.best, pointwise["elpd_diff"].to_numpy().reshape(-1, len(diff))
    weights = Weights(pointwise["weight"].to_numpy()[:: len(diff)])
    # The file holds no groups and no unsampled rows. Without them there is no standard error to
    # be had, and the tolerance alone decides.
    has_all = np.allclose(weights.total(values), (diff, se))
    se_against_best = weights.total(values - values[:, [best]])[1] if has_all else np.zeros_like(se)
    return SizeRule(against_reference, Comparison.untrimmed(diff - diff[best], se_against_best))
