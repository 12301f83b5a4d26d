"""A `Submodel`'s entry in the manifest. Its `origin`, which holds training rows, is left out."""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data import Design, Outcome
from pmshrink.data.covariance import covariance_from_columns
from pmshrink.data.inputs import Inputs
from pmshrink.results import Submodel
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.report.precision import precision_root
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.draws import require_shape, store_draws


def submodel_to_json(submodel: Submodel, writer: Writer, *, shown: bool = True) -> Json:
    covariance = submodel.covariance
    return {
        "design": submodel.design.to_dict(),
        "outcome": submodel.outcome.to_dict(),
        "draws": store_draws(submodel, 1, writer, shown=shown),
        "column_sd": writer.keep(submodel.column_sd.to_numpy()),
        "covariance": None if covariance is None else writer.keep(covariance),
        "indicators": submodel.indicators.tolist(),
        "kl": submodel.kl,
        "forced": list(submodel.forced),
    }


def submodel_from_json(stored: Json, reader: Reader) -> Submodel:
    design, outcome = Design.from_dict(stored["design"]), Outcome.from_dict(stored["outcome"])
    draws = stored["draws"]
    (intercept,), (slopes,) = reader.array(draws["intercept"]), reader.array(draws["coefficients"])
    count, columns = len(intercept), len(design.column_names)
    named = {
        each.name: require_shape("dispersions", reader.array(draws["dispersion"])[0], count)
        for each in outcome.family.parameters
    }
    slopes = require_shape("coefficients", slopes, count, columns)
    column_sd = require_shape("column SDs", reader.array(stored["column_sd"]), columns)
    covariance = None
    if stored.get("covariance") is not None:
        inputs = len(Inputs.of(design).means)
        covariance = require_shape(
            "covariances", reader.array(stored["covariance"]), inputs, inputs
        )
    elif design.fills is not None:
        covariance = covariance_from_columns(design, _implied_covariance(slopes, column_sd))
    indicators = stored.get("indicators")  # format 1 has none
    if indicators is not None:
        indicators = require_shape("indicators", np.array(indicators, float), columns) > 0
    return Submodel(
        design,
        outcome,
        ParameterDraws.of(np.column_stack([intercept, slopes]), named),
        column_sd,
        kl=stored["kl"],
        forced=tuple(stored["forced"]),
        covariance=covariance,
        indicators=indicators,
    )


def _implied_covariance(slopes: Floats, column_sd: Floats) -> Floats:
    """Format 1 has the columns' SDs alone. But their correlations show in the slopes' precision."""
    root = precision_root(slopes)
    if root is None:
        return np.diag(column_sd**2)
    lengths = np.linalg.norm(root, axis=1)
    root *= (column_sd / np.where(lengths > 0, lengths, 1))[:, None]
    return root @ root.T
