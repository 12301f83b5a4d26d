"""Which of a formula's curves a table allows."""

import pandas as pd

from pmshrink.data.formula.curves import FEWEST_VALUES
from pmshrink.data.formula.parsing import Formula, Written, curve_in
from pmshrink.data.terms import is_plain


def with_suitable_curves(parsed: Formula, table: pd.DataFrame) -> list[Written]:
    """List the terms, less the unsuitable curves of `s(.)`. Refuse a named curve of a factor."""

    def is_kept(term: Written) -> bool:
        if (curve := curve_in(term)) is None or not isinstance(curve.line, str):
            return True
        column = table[curve.line]
        if curve in parsed.optional:
            return is_plain(column) and pd.to_numeric(column).nunique() >= FEWEST_VALUES
        if not is_plain(column):
            raise ValueError(
                f"{curve.expression.label} needs numbers, but column {curve.line!r} is a factor. "
                "Write its name alone."
            )
        return True

    return [term for term in parsed.terms if is_kept(term)]
