"""A `Submodel`'s entry in the manifest. Its `origin`, which holds training rows, is left out."""

from pmshrink.data.imputation.gap_model import GapModel
from pmshrink.data.inputs import Inputs
from pmshrink.results import Submodel
from pmshrink.results.draws import INTERCEPT
from pmshrink.results.inference_data import parameter_coordinates
from pmshrink.storage.codecs import ARRAY, PLAIN, TUPLE, optional, record, unless
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.designs import DESIGN, OUTCOME
from pmshrink.storage.draws import read_draws, require_shape, write_draws

_SUBMODEL = record(
    dict,
    design=DESIGN,
    outcome=OUTCOME,
    covariance=optional(ARRAY),
    gap_model=unless(
        None,
        record(GapModel, means=ARRAY, sds=ARRAY, skews=ARRAY, linked=ARRAY, correlations=ARRAY),
    ),
    indicators=ARRAY,
    kl=PLAIN,
    forced=TUPLE,
    has_intervals=unless(True, PLAIN),
)


def write_submodel(submodel: Submodel, writer: Writer, *, shown: bool = True) -> Json:
    for name, (dim, labels) in parameter_coordinates(submodel.design, submodel.family).items():
        if shown:
            writer.label(name, dim, labels)
    return _SUBMODEL.write(submodel, writer) | {
        "draws": write_draws(submodel.parameters, 1, writer, shown=shown),
        "column_sd": writer.keep(submodel.column_sd.to_numpy()),
    }


def read_submodel(stored: Json, reader: Reader) -> Submodel:
    fields, draws = _SUBMODEL.read(stored, reader), stored["draws"]
    columns, shape = len(fields["design"].column_names), (1, draws[INTERCEPT]["shape"][1])
    require_shape("indicators", fields["indicators"], columns)
    if fields["covariance"] is not None:
        inputs = len(Inputs.of(fields["design"]).means)
        require_shape("covariances", fields["covariance"], inputs, inputs)
    return Submodel(
        parameters=read_draws(
            draws, fields["outcome"].family, fields["design"].groups, shape, columns, reader
        ),
        column_sd=require_shape("column SDs", reader.array(stored["column_sd"]), columns),
        **fields,
    )
