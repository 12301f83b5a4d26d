"""A `Submodel`'s entry in the manifest. Its `origin` and `cohort` hold rows, and are left out."""

from pmshrink.blocks import SparseBlock
from pmshrink.data import Design
from pmshrink.data.groups.products import multiplied_columns
from pmshrink.data.imputation.blank_groups import BlankGroups
from pmshrink.data.imputation.conditional import ConditionalModel
from pmshrink.data.imputation.donors import SimulatedDonors
from pmshrink.data.imputation.gap_model import GapModel
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.families import Family
from pmshrink.results.draws import INTERCEPT, ParameterDraws
from pmshrink.results.inference_data import parameter_coordinates
from pmshrink.results.one_point import OnePoint
from pmshrink.results.recalibration.record import Recalibration
from pmshrink.storage.codecs import ARRAY, PLAIN, TUPLE, optional, record, unless
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.designs import DESIGN, OUTCOME
from pmshrink.storage.draws import read_draws, require_shape, write_draws
from pmshrink.storage.simulated_rows import simulated_one_point
from pmshrink.submodel import Submodel

_BLANK_GROUPS = record(BlankGroups, levels=ARRAY, inputs=ARRAY, means=ARRAY, sds=ARRAY)
_CONDITIONAL = record(
    ConditionalModel,
    **dict.fromkeys(["means", "sds", "skews", "linked", "correlations"], ARRAY),
    blank_groups=unless(None, _BLANK_GROUPS),
)
_SUBMODEL = record(
    dict,
    design=DESIGN,
    outcome=OUTCOME,
    indicators=ARRAY,
    kl=PLAIN,
    ridge=unless(0.0, PLAIN),
    forced=TUPLE,
    has_intervals=unless(True, PLAIN),
    recalibration=unless(None, record(Recalibration, rows=PLAIN, slope=optional(ARRAY))),
)


def write_submodel(submodel: Submodel, writer: Writer, *, shown: bool = True) -> Json:
    """Store a submodel without rows. Only if it is `shown` does ArviZ find its draws."""
    for name, (dim, labels) in parameter_coordinates(submodel.design, submodel.family).items():
        if shown:
            writer.label(name, dim, labels)
    point = submodel.one_point_without_rows()
    return _SUBMODEL.write(submodel, writer) | {
        **_write_gap_model(submodel.gap_model, writer),
        "draws": write_draws(submodel.parameters, 1, writer, shown=shown),
        "column_sd": writer.keep(submodel.column_sd.to_numpy()),
        "one_point": _write_one_point(point, writer) if isinstance(point, OnePoint) else None,
    }


def read_submodel(stored: Json, reader: Reader) -> Submodel:
    """Rebuild a submodel. If the file has no equation, it is found later on simulated rows."""
    fields, draws = _SUBMODEL.read(stored, reader), stored["draws"]
    columns, shape = len(fields["design"].column_names), (1, draws[INTERCEPT]["shape"][1])
    require_shape("indicators", fields["indicators"], columns)
    design, family = fields["design"], fields["outcome"].family
    point = stored["one_point"]
    return Submodel(
        parameters=read_draws(draws, family, design.blocks, shape, columns, reader),
        column_sd=require_shape("column SDs", reader.array(stored["column_sd"]), columns),
        one_point=_read_one_point(point, design, family, reader) if point else simulated_one_point,
        gap_model=_read_gap_model(stored, design, reader),
        **fields,
    )


def _write_gap_model(model: GapModel | None, writer: Writer) -> Json:
    if isinstance(model, SimulatedDonors):
        return {"covariance": writer.keep(model.covariance)}
    if model is None:
        return {"covariance": None}
    return {"covariance": None, "gap_model": _CONDITIONAL.write(model, writer)}


def _read_gap_model(stored: Json, design: Design, reader: Reader) -> GapModel | None:
    if stored["covariance"] is None:
        return _CONDITIONAL.read(stored["gap_model"], reader) if design.imputations else None
    covariance, inputs = reader.array(stored["covariance"]), len(Inputs.of(design).means)
    return SimulatedDonors(require_shape("covariances", covariance, inputs, inputs))


def _write_one_point(point: OnePoint, writer: Writer) -> Json:
    def write(draw: ParameterDraws | None) -> Json | None:
        return None if draw is None else write_draws(draw, 1, writer, shown=False)

    return {
        "for_new_groups": write(point.for_new_groups),
        "for_known_groups": write(point.for_known_groups),
        "is_simulated": point.is_simulated,
        **({"products": [list(pair) for pair in point.products]} if point.products else {}),
        **({"gap": point.gap} if point.gap else {}),
    }


def _read_one_point(stored: Json, design: Design, family: Family, reader: Reader) -> OnePoint:
    def read(
        draw: Json | None, blocks: tuple[SparseBlock, ...], more: int
    ) -> ParameterDraws | None:
        columns = len(design.column_names) + more
        return None if draw is None else read_draws(draw, family, blocks, (1, 1), columns, reader)

    products = tuple((a, b) for a, b in stored.get("products", ()))
    new = read(stored["for_new_groups"], (), len(multiplied_columns(design, products)))
    known = read(stored["for_known_groups"], design.blocks, 0)
    return OnePoint(new, known, stored["is_simulated"], products, float(stored.get("gap", 0)))
