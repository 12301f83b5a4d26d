"""The typical values of a design's variables, from the training rows."""

from collections.abc import Iterable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from pmshrink._base.arrays import chunks
from pmshrink.data.dataset import Dataset
from pmshrink.data.design import Design
from pmshrink.data.tables.columns import numbers_in
from pmshrink.data.typical import Typical, typical_label, typical_numbers

# A path's submodels share their variables, and each costs a sort of the rows.
_KNOWN: WeakKeyDictionary[Dataset, dict[str, Typical]] = WeakKeyDictionary()


def with_typical(design: Design, dataset: Dataset) -> Design:
    """Add its variables' typical values to a design that will be used without its rows.

    Factors get none, as their parts know their levels.
    """
    names = [name for name in design.variables if name not in design.factors]
    return replace(design, typical=typical_in(dataset, names))


def typical_in(dataset: Dataset, names: Iterable[str]) -> dict[str, Typical]:
    known, names = _KNOWN.setdefault(dataset, {}), list(names)
    if new := [name for name in names if name not in known]:
        known |= _learn(dataset, new)
    return {name: known[name] for name in names}


def _learn(dataset: Dataset, names: list[str]) -> dict[str, Typical]:
    rows, rest = np.flatnonzero(dataset.obs.mass > 0), dataset.rest
    mass, text = dataset.obs.mass[rows], dataset.design.text_variables
    found = {name: typical_label(rest[name].iloc[rows], mass) for name in names if name in text}
    numeric = [name for name in names if name not in text]
    place = dict(zip(*dataset.design.plain, strict=True))
    for some in chunks(len(numeric), len(rows)):
        plain = [name for name in numeric[some] if name not in rest]
        # Read together, as a single column of a long table is scattered over its memory.
        block = dataset.X.take([place[name] for name in plain], axis=1)
        read = dict(zip(plain, block.T.copy(), strict=True))
        columns = [(read[x] if x in read else numbers_in(rest[x]))[rows] for x in numeric[some]]
        found |= zip(numeric[some], typical_numbers(np.array(columns, float), mass), strict=True)
    return found
