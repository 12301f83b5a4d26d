"""A `Submodel`'s entry in the manifest. Its `origin`, which holds training rows, is left out."""

import numpy as np

from pmshrink.design import Design, Outcome
from pmshrink.results import Submodel
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.draws import require_shape, store_draws


def submodel_to_json(submodel: Submodel, writer: Writer, *, shown: bool = True) -> Json:
    return {
        "design": submodel.design.to_dict(),
        "outcome": submodel.outcome.to_dict(),
        "draws": store_draws(submodel, 1, writer, shown=shown),
        "column_sd": writer.keep(submodel._column_sd),
        "kl": submodel.kl,
        "forced": list(submodel.forced),
    }


def submodel_from_json(stored: Json, reader: Reader) -> Submodel:
    design, outcome = Design.from_dict(stored["design"]), Outcome.from_dict(stored["outcome"])
    draws = stored["draws"]
    (intercept,), (slopes,) = reader.array(draws["intercept"]), reader.array(draws["coefficients"])
    count, columns = len(intercept), len(design.column_names)
    dispersion = None
    if outcome.family.dispersion_name is not None:
        dispersion = require_shape("dispersions", reader.array(draws["dispersion"])[0], count)
    return Submodel(
        design,
        outcome,
        np.column_stack([intercept, require_shape("coefficients", slopes, count, columns)]),
        dispersion,
        require_shape("column SDs", reader.array(stored["column_sd"]), columns),
        kl=stored["kl"],
        forced=tuple(stored["forced"]),
    )
