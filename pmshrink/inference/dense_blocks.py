"""The penalized columns, in blocks that each have a global scale of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.blocks import Block
from pmshrink.data import Design
from pmshrink.data.column_blocks import CURVES, OTHER
from pmshrink.priors import Prior, ScaleMixture


@dataclass(frozen=True, eq=False)
class DenseBlock(Block):
    """Columns of a problem's matrix that share a prior and its `tau`. A selection searches them."""

    columns: Ints
    prior: Prior
    name: str = OTHER
    #: What the names of its scales end in. A file can't have a user's label in such a name.
    ending: str = ""
    #: For the block of curves, a number for each column's curve. A curve has one local scale.
    curves: Ints | None = None

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def count(self) -> int:
        """The number of its local scales, which is the `p` of its prior."""
        return self.size if self.curves is None else len(np.unique(self.curves))

    def constants(self, rows: float) -> dict[str, float]:
        """Give the numbers of the same prior as `mixture`, for a PyMC model."""
        return self.prior.constants(self.count, rows * self.size / self.count)

    def mixture(self, rows: float) -> ScaleMixture | None:
        """Describe its prior for so many rows. A scale is informed by each column that has it."""
        return self.prior.scale_mixture(self.count, rows * self.size / self.count)

    def among(self, used: Bools) -> Self:
        """Give the block in a matrix that has only the `used` columns."""
        kept = used[self.columns]
        curves = None if self.curves is None else self.curves[kept]
        return replace(self, columns=used.cumsum()[self.columns[kept]] - 1, curves=curves)


def dense_blocks(
    penalized: Bools, prior: Prior, design: Design | None = None, terms: Ints | None = None
) -> tuple[DenseBlock, ...]:
    """Put the penalized columns in blocks, by their `terms` in the design, or else all in one.

    The largest comes first, and the curves last. Without any column there is no block.
    """
    if design is None or terms is None or not prior.takes_blocks:
        return (DenseBlock(np.flatnonzero(penalized), prior),) if penalized.any() else ()
    names, blocks = prior_blocks(design)[terms], []
    for name, ending in block_endings(design).items():
        if len(own := np.flatnonzero(penalized & (names == name))):
            blocks.append(
                DenseBlock(own, prior, name, ending, terms[own] if name == CURVES else None)
            )
    if len(blocks) == 1:
        return (replace(blocks[0], ending=""),)
    blocks = [replace(x, prior=prior.for_block(x.count, x.name == CURVES)) for x in blocks]
    return tuple(sorted(blocks, key=lambda block: (block.name == CURVES, -block.size)))


def prior_blocks(design: Design) -> np.ndarray:
    """Name the block whose scale each term has: its own, but for a curve."""
    names = np.full(len(design.terms), OTHER, object)
    if design.column_blocks:
        names[:] = design.block_of_terms
    names[list(design.curves)] = CURVES
    return names


def block_endings(design: Design) -> dict[str, str]:
    """Give the ending of the scales' names for each block that a design may have, in order."""
    own = {name: f"_block{at}" for at, name in enumerate(design.column_blocks, 1)}
    return own | {OTHER: "", CURVES: "_curves"}


def scales_by_name(blocks: Sequence[DenseBlock], draws: Mapping[str, Floats]) -> dict[str, Floats]:
    """Give each block its own entry for a scale whose draws are draws x blocks."""
    found = {}
    for name, values in draws.items():
        if values.ndim == 1:
            found[name] = values
        else:
            found |= {name + block.ending: values[:, at] for at, block in enumerate(blocks)}
    return found
