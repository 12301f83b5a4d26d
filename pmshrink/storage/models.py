"""A `Model`'s entry in the manifest: its training rows and its prior."""

from dataclasses import asdict, replace

import numpy as np
from scipy import sparse

from pmshrink._base.options import one_of
from pmshrink.data import Dataset
from pmshrink.inference.prior_columns import PriorColumns
from pmshrink.model import Model
from pmshrink.priors import PRIORS, Prior
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.labels import index_from_json, index_to_json


def model_to_json(model: Model, writer: Writer) -> Json:
    return {
        "prior": _prior_to_json(model.prior),
        "unpenalized": list(model.unpenalized),
        "unpenalized_scale": model.unpenalized_scale,
        "sigma_scale": model.sigma_scale,
        "standardize": model.standardize,
        "as_written": model.as_written,
        "prior_columns": _prior_columns_to_json(model.prior_columns, writer),
        "dataset": _dataset_to_json(model.dataset, writer),
    }


def model_from_json(stored: Json, reader: Reader) -> Model:
    prior = stored["prior"]
    dataset, columns = _dataset_from_json(stored["dataset"], reader), stored.get("prior_columns")
    return Model.from_dataset(
        dataset,
        prior_columns=columns and _prior_columns_from_json(columns, dataset.X.shape[1], reader),
        prior=PRIORS[one_of("Its prior", prior["name"], PRIORS)](**prior["arguments"]),
        unpenalized=stored["unpenalized"],
        unpenalized_scale=stored["unpenalized_scale"],
        sigma_scale=stored["sigma_scale"],
        standardize=stored["standardize"],
        as_written=stored.get("as_written", True),  # as it always was in format 1
    )


def _prior_columns_to_json(columns: PriorColumns, writer: Writer) -> Json:
    matrices = {"recipes": columns.recipes, "contrasts": columns.contrasts}
    return {
        name: [writer.keep(part) for part in (matrix.data, matrix.indices, matrix.indptr)]
        for name, matrix in matrices.items()
    } | {"penalized": writer.keep(columns.penalized), "names": columns.names.tolist()}


def _prior_columns_from_json(stored: Json, height: int, reader: Reader) -> PriorColumns:
    names = np.array(stored["names"], object)
    recipes, contrasts = (
        sparse.csr_array(tuple(map(reader.array, stored[name])), (height, len(names)))
        for name in ("recipes", "contrasts")
    )
    for matrix in (recipes, contrasts):
        matrix.check_format()  # SciPy's products would read out of bounds
    return PriorColumns(recipes, contrasts, reader.array(stored["penalized"]), names)


def _prior_to_json(prior: Prior) -> Json:
    name = type(prior).__name__
    if PRIORS.get(name) is not type(prior):
        raise ValueError(
            f"A fit with the prior {name} can't be saved, because the class is your own and a "
            "saved file holds no code. Its selections and submodels can be."
        )
    # A prior's fields are its public arguments, so their names last.
    return {"name": name, "arguments": asdict(prior)}


def _dataset_to_json(dataset: Dataset, writer: Writer) -> Json:
    # The row labels go apart, as the table's own state keeps rarer types only as text.
    state, arrays = replace(dataset, rest=dataset.rest.reset_index(drop=True)).to_state()
    return {
        "state": state,
        "arrays": {name: writer.keep(values) for name, values in arrays.items()},
        "index": index_to_json(dataset.index, writer),
    }


def _dataset_from_json(stored: Json, reader: Reader) -> Dataset:
    arrays = {name: reader.array(pointer) for name, pointer in stored["arrays"].items()}
    dataset = Dataset.from_state(stored["state"], arrays)
    return replace(dataset, rest=dataset.rest.set_axis(index_from_json(stored["index"], reader)))
