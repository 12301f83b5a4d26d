"""A `Selection`'s entry in the manifest."""

from pmshrink.selection.result import Selection, Validation
from pmshrink.selection.sizes import SizeRule
from pmshrink.selection.validating.comparisons import Comparison
from pmshrink.storage.codecs import ARRAY, PLAIN, VALUE, dict_of, optional, record, unless
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.submodels import read_submodel, write_submodel

_COMPARISON = record(Comparison, table=VALUE)
_VALIDATION = optional(
    record(
        Validation,
        method=PLAIN,
        performance=VALUE,
        pointwise=VALUE,
        frequencies=VALUE,
        pareto_k=VALUE,
        rule=record(
            SizeRule,
            against_reference=_COMPARISON,
            against_best=optional(_COMPARISON),
            kl=optional(ARRAY),
            is_wide=unless(False, PLAIN),
        ),
        signal_frequencies=VALUE,
        close_stand_ins=PLAIN,
    )
)
_CANDIDATES = record(dict, smooths=unless({}, PLAIN), costs=unless(None, ARRAY))
_STAND_INS = dict_of(VALUE, key=int)


def write_selection(selection: Selection, writer: Writer) -> Json:
    """Store each size's submodel and the validation. ArviZ sees the suggested size's draws."""
    largest = len(selection.ranking)
    try:
        shown, _ = selection.suggestion()
    except ValueError:
        shown = largest
    writer.attributes["submodel_size"] = shown
    return {
        "submodels": [
            write_submodel(selection.submodel(size), writer, shown=size == shown)
            for size in range(largest + 1)
        ],
        "validation": _VALIDATION.write(selection.validated, writer),
        "notes": list(selection.notes),
        "complete": selection.complete,
        "stand_ins": _STAND_INS.write(selection.saved_stand_ins, writer),
        **_CANDIDATES.write(selection, writer),
    }


def read_selection(stored: Json, reader: Reader) -> Selection:
    """Rebuild a selection, and refuse one whose submodels skip a size."""
    submodels = [read_submodel(submodel, reader) for submodel in stored["submodels"]]
    if not submodels or any(submodel.size != at for at, submodel in enumerate(submodels)):
        raise ValueError("Its submodels don't run through the sizes from 0.")
    validation = _VALIDATION.read(stored["validation"], reader)
    stand_ins = _STAND_INS.read(stored["stand_ins"], reader)
    given = submodels, validation, stored["notes"], stored["complete"], stand_ins
    return Selection(*given, **_CANDIDATES.read(stored, reader))
