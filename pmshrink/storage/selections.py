"""A `Selection`'s entry in the manifest."""

from pmshrink.selection.result import Selection, Validation
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.submodels import submodel_from_json, submodel_to_json
from pmshrink.storage.values import from_json, to_json


def selection_to_json(selection: Selection, writer: Writer) -> Json:
    largest = len(selection.ranking)
    try:
        shown = selection.suggest_size()
    except ValueError:
        shown = largest
    writer.attributes["submodel_size"] = shown
    validation = selection._validation
    return {
        "submodels": [
            submodel_to_json(selection.submodel(size), writer, shown=size == shown)
            for size in range(largest + 1)
        ],
        "validation": None if validation is None else _validation_to_json(validation, writer),
        "notes": list(selection.notes),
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
    )


def _validation_to_json(validation: Validation, writer: Writer) -> Json:
    return {
        "method": validation.method,
        "performance": to_json(validation.performance, writer),
        "pointwise": to_json(validation.pointwise, writer),
        "frequencies": to_json(validation.frequencies, writer),
        "pareto_k": to_json(validation.pareto_k, writer),
    }


def _validation_from_json(stored: Json, reader: Reader) -> Validation:
    return Validation(
        method=stored["method"],
        performance=from_json(stored["performance"], reader),
        pointwise=from_json(stored["pointwise"], reader),
        frequencies=from_json(stored["frequencies"], reader),
        pareto_k=from_json(stored["pareto_k"], reader),
    )
