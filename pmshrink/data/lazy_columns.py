"""Centred and scaled columns of a large table, which are computed when they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import ALL, CACHED_CELLS, CHUNK_CELLS, Bools, Floats, Ints, Pick, chunks
from pmshrink.data.tables.columns import as_slice

#: A tall table of more cells is never copied whole.
MOST_COPIED = 2**21
# A product with up to so many vectors takes as long as reading the table.
_FEW = 8
_BLOCK_ROWS = 20
# Rows that are spread over so many times their number are gathered, and closer ones read in place.
_MOST_SKIPPED = 3


def is_large(rows: int, columns: int) -> bool:
    """Say whether a table of this shape is read in place, and not copied."""
    return rows > columns and rows * columns > MOST_COPIED


@dataclass(frozen=True, eq=False)
class LazyColumns:
    """The matrix `(table[rows] - centres) @ recipes`, with an array's indexing and products.

    Any NumPy function takes it too, but then makes the whole matrix.
    """

    #: In double or single precision.
    table: Floats
    rows: Ints
    centres: Floats
    #: The table's columns x these.
    recipes: sparse.csr_array

    __array_ufunc__ = None  # so that `array @ self` comes here

    @classmethod
    def picked(cls, table: Floats, columns: Ints) -> Self:
        """Make the matrix of some of a table's columns, as they stand."""
        recipes = sparse.eye_array(table.shape[1], format="csr")[:, columns]
        return cls(table, np.arange(len(table)), np.zeros(table.shape[1]), recipes)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.recipes.shape[1]

    @property
    def size(self) -> int:
        return len(self) * self.shape[1]

    def __len__(self) -> int:
        return len(self.rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self[ALL]

    def __getitem__(self, at: Any) -> Floats:
        """Compute some rows, or some columns of them: `[rows]` or `[rows, columns]`."""
        rows, columns = at if isinstance(at, tuple) else (at, ALL)
        rows, picked = self.rows[rows], np.arange(self.shape[1])[columns]
        found = self._block(np.atleast_1d(rows), np.atleast_1d(picked))
        return found.reshape(np.shape(rows) + np.shape(picked))

    def __matmul__(self, values: Floats) -> Floats:
        return self.times(np.atleast_2d(values.T)).T.reshape(len(self), *values.shape[1:])

    def __rmatmul__(self, values: Floats) -> Floats:
        return self.transposed_times(np.atleast_2d(values)).reshape(*values.shape[:-1], -1)

    def times(self, vectors: Floats, each: Callable = map) -> Floats:
        """Multiply by each row of `vectors`. `each` maps a function over chunks of the table."""
        slopes = self._for_product(np.ascontiguousarray((self.recipes @ vectors.T).T))
        found, shifts = np.empty((len(vectors), len(self))), (slopes @ self.centres)[:, None]

        def fill(chunk: _Chunk) -> None:
            products = _times(self.table[chunk.read], slopes)[:, chunk.used]
            np.subtract(products, shifts, out=found[:, chunk.own])

        list(each(fill, self._chunks))
        return found

    def transposed_times(self, vectors: Floats, each: Callable = map) -> Floats:
        """Multiply the transpose by each row of `vectors`, with `each` as in `times`."""
        vectors = self._for_product(vectors)

        def of_chunk(chunk: _Chunk) -> Floats:
            rows = self.table[chunk.read]
            spread = np.zeros((len(vectors), len(rows)), vectors.dtype)
            spread[:, chunk.used] = vectors[:, chunk.own]
            return _transposed_times(rows, spread)

        shifts = vectors.sum(axis=1, keepdims=True, dtype=float) * self.centres
        return sum(each(of_chunk, self._chunks), -shifts) @ self.recipes

    def _for_product(self, vectors: Floats) -> Floats:
        """Round a few vectors to the table's type. Widening the table would triple the time."""
        return vectors.astype(self.table.dtype, copy=False) if len(vectors) <= _FEW else vectors

    @cached_property
    def _chunks(self) -> list["_Chunk"]:
        """An even number of equal chunks, so that two threads end together."""
        count, found = 2 + 2 * (len(self) * self.table.shape[1] // (2 * CHUNK_CELLS)), []
        for own in chunks(len(self), 1, -(-len(self) // count)):
            rows = self.rows[own]
            span = slice(rows.min(), rows.max() + 1)
            if span.stop - span.start > _MOST_SKIPPED * len(rows):
                found.append(_Chunk(own, rows, ALL))
            else:
                found.append(_Chunk(own, span, as_slice(rows - span.start)))
        return found

    @cached_property
    def _by_column(self) -> sparse.csc_array:
        return self.recipes.tocsc()

    def _block(self, rows: Ints, columns: Ints) -> Floats:
        # Most columns are a multiple of one of the table's, and need no sparse product.
        recipes, found = self._by_column, np.zeros((len(rows), len(columns)))
        counts = np.diff(recipes.indptr)[columns]
        if not recipes.nnz:
            return found
        first = np.minimum(recipes.indptr[columns], recipes.nnz - 1)
        sources, factors = as_slice(recipes.indices[first]), recipes.data[first] * (counts == 1)
        mixed = np.flatnonzero(counts > 1)
        if len(mixed):
            read = np.unique(recipes[:, columns[mixed]].indices)
            to_mixed = recipes[:, columns[mixed]].tocsr()[read]
        for chunk in chunks(*found.shape, CACHED_CELLS):
            found[chunk] = self._centred(rows[chunk], sources)
            found[chunk] *= factors
            if len(mixed):
                found[chunk, mixed] = self._centred(rows[chunk], read) @ to_mixed
        return found

    def _centred(self, rows: Ints, columns: Pick) -> Floats:
        picked = as_slice(rows)
        if isinstance(picked, slice) or isinstance(columns, slice):
            return self.table[picked, columns] - self.centres[columns]
        return self.table[rows[:, None], columns] - self.centres[columns]


class _Chunk(NamedTuple):
    """Some of a matrix's `own` rows are those that are `used` of the table's that are `read`."""

    own: slice
    read: Pick
    used: Pick


def _times(rows: Floats, vectors: Floats) -> Floats:
    """Find `vectors @ rows.T`."""
    blocks, rest = _in_blocks(rows, len(vectors))
    found = (blocks @ vectors.T).reshape(-1, len(vectors)).T
    return np.hstack([found, vectors @ rest.T])


def _transposed_times(rows: Floats, vectors: Floats) -> Floats:
    """Find `vectors @ rows`."""
    blocks, rest = _in_blocks(rows, len(vectors))
    first, last = np.split(vectors, [len(rows) - len(rest)], axis=1)
    found = first.reshape(len(vectors), *blocks.shape[:2]).swapaxes(0, 1) @ blocks
    return found.sum(axis=0, dtype=float) + last @ rest


def _in_blocks(rows: Floats, vectors: int) -> tuple[Floats, Floats]:
    """Split rows into small blocks and a rest, if they are to meet so few vectors.

    BLAS would first copy a large block, which then takes as long as the product.
    """
    count = len(rows) // _BLOCK_ROWS if 1 < vectors <= _FEW else 0
    blocks, rest = np.split(rows, [count * _BLOCK_ROWS])
    return blocks.reshape(count, _BLOCK_ROWS, rows.shape[1]), rest


#: Rows x columns.
type Matrix = Floats | LazyColumns


class ColumnsOnDemand:
    """Columns x rows, of which only those that are assigned or picked by position are kept."""

    __array_ufunc__ = None

    def __init__(self, source: LazyColumns, count: int) -> None:
        """Begin with the columns of `source`. Any further ones are 0 until they are assigned."""
        self._source, self._count = source, count
        self._read: dict[int, Floats] = {}
        self._assigned: dict[int, Floats] = {}

    def __len__(self) -> int:
        return self._count

    def copy(self) -> "ColumnsOnDemand":
        copied = ColumnsOnDemand(self._source, self._count)
        copied._read, copied._assigned = self._read, self._assigned.copy()
        return copied

    def any(self, axis: Literal[1]) -> Bools:
        """Mark the columns that are not 0 throughout."""
        marks = np.isin(np.arange(self._count), self._source.recipes.nonzero()[1])
        marks[list(self._assigned)] = [*map(np.any, self._assigned.values())]
        return marks

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self[ALL]

    def __getitem__(self, at: Any) -> Floats:
        picked, (rows, given) = np.arange(self._count)[at], self._source.shape
        wanted = np.ravel(picked).tolist()
        read = self._read.copy() if isinstance(at, slice) else self._read
        if missing := sorted({j for j in wanted if j < given} - read.keys()):
            read.update(zip(missing, self._source[:, missing].T.copy(), strict=True))
        found = np.empty((len(wanted), rows))
        for place, j in enumerate(wanted):
            found[place] = self._assigned.get(j, read.get(j, 0))
        return found.reshape(*np.shape(picked), rows)

    def __setitem__(self, at: Ints, values: Any) -> None:
        rows = len(self._source)
        columns = np.broadcast_to(values, (*at.shape, rows)).reshape(at.size, rows)
        self._assigned.update(zip(at.ravel().tolist(), columns, strict=True))

    def __matmul__(self, values: Floats) -> Floats:
        products = np.zeros((self._count, *values.shape[1:]))
        products[: self._source.shape[1]] = (values.T @ self._source).T
        for j, column in self._assigned.items():
            products[j] = column @ values
        return products

    def __rmatmul__(self, values: Floats) -> Floats:
        assigned, plain = list(self._assigned), values.copy()
        plain[..., assigned] = 0
        of_plain = (self._source @ plain[..., : self._source.shape[1]].T).T
        return of_plain + values[..., assigned] @ self[assigned]


#: Columns x rows.
type Columns = Floats | ColumnsOnDemand
