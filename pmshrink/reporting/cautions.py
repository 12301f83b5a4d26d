"""The section that gathers every warning and note, with no row's label in any."""

from collections.abc import Mapping, Sequence

from pmshrink.estimators.without_rows import without_row_labels
from pmshrink.reporting.page import Part, bullets, text
from pmshrink.reporting.study import Study

# This is how a fit's summary marks its warnings among its notes.
_MARK = "Warning: "


def caution_parts(
    study: Study, raised: Sequence[str], notes: Mapping[str, Sequence[str]]
) -> tuple[list[Part], int]:
    """Lay out the warnings and then the `notes` by their subject. Also count the warnings."""

    def unnamed(sentence: str) -> str:
        for index in (study.dataset.index, study.evaluation.pointwise.index):
            sentence = without_row_labels(sentence, index, "(not named here)")
        return sentence

    marked = [x.removeprefix(_MARK) for own in notes.values() for x in own if x.startswith(_MARK)]
    warnings = [*dict.fromkeys([*marked, *raised])]
    parts = [text("No step raised a warning. The notes below may still limit the results.")]
    if warnings:
        parts = [bullets("Warnings", [*map(unnamed, warnings)], "warnings")]
    said = {*warnings, *(_MARK + warning for warning in warnings)}
    for subject, own in notes.items():
        if new := [note for note in dict.fromkeys(own) if note not in said]:
            parts.append(bullets(subject, [*map(unnamed, new)]))
            said.update(new)
    return parts, len(warnings)
