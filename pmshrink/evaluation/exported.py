"""Scoring a submodel's exported equation in place of its averaged predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink._base.text import counted, listed
from pmshrink.data.groups.products import Products
from pmshrink.data.tables.columns import gap_matrix
from pmshrink.results.draws import ParameterDraws
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.references.reference import Reference
from pmshrink.submodel import Submodel


def equation_notes(role: str, submodel: Submodel) -> list[str]:
    """Say that this submodel's equation was scored, and what that leaves out."""
    note = f"The {role}'s exported equation was scored, in place of its predict()."
    for block in submodel.design.blocks:
        names = listed(dict.fromkeys(block.grouping_names))
        note += f" The equation is for new groups of {names}, and uses no group's effect."
    return [note]


def equation_draws(
    reference: Reference, point: ParameterDraws, columns: Ints, products: Products = ()
) -> ReferenceDraws:
    """Apply an equation on these columns and products to the reference's rows, as of no group."""
    of_blocks = ParameterDraws(point.slopes, reference.draws.named).of_blocks
    zeros = {name: np.zeros_like(values[:1]) for name, values in of_blocks.items()}
    draws = reference.draws_of(replace(point, named={**point.named, **zeros}), columns, products)
    return draws.filled_as(())


def refuse_gaps(role: str, submodel: Submodel, table: pd.DataFrame) -> None:
    """Refuse new rows that the equation of a multiply imputed submodel can't predict."""
    if len(rows := rows_with_gaps(submodel, table)):
        raise ValueError(
            f'After missing="multiple", the {role}\'s equation needs all of its variables, but '
            f"data has a gap in {counted(len(rows), 'row')}: {listed(table.index[rows])}. Pass "
            "complete rows, or leave exported out to score predict(), which fills gaps."
        )


def rows_with_gaps(submodel: Submodel, table: pd.DataFrame) -> Ints:
    """Find the rows with a gap for which the submodel's equation has no fill value."""
    variables = submodel.design.variables if submodel.design.imputations else ()
    return np.flatnonzero(gap_matrix(table, [x for x in variables if x in table]).any(axis=1))
