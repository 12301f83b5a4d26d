"""The public `save` and `load`, which pick the kind of result and upgrade earlier formats."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np

from pmshrink._base.atomic import replacing
from pmshrink._base.interrupts import uninterrupted
from pmshrink._base.options import as_path, one_of, one_or_many
from pmshrink._base.version import VERSION
from pmshrink.fit import Fit
from pmshrink.selection import Selection
from pmshrink.storage.container import FORMAT, Json, Reader, Writer
from pmshrink.storage.fits import read_fit, write_fit
from pmshrink.storage.format_1 import upgraded_from_format_1
from pmshrink.storage.format_2 import upgraded_from_format_2
from pmshrink.storage.selections import read_selection, write_selection
from pmshrink.storage.submodels import read_submodel, write_submodel
from pmshrink.submodel import Submodel


class _Kind(NamedTuple):
    result_type: type
    write: Callable[[Any, Writer], Json]
    read: Callable[[Json, Reader], Any]


_KINDS = {
    "Fit": _Kind(Fit, write_fit, read_fit),
    "Selection": _Kind(Selection, write_selection, read_selection),
    "Submodel": _Kind(Submodel, write_submodel, read_submodel),
}
# What h5py raises on damaged bytes, and the constructors on a manifest of the wrong form.
_DAMAGE = (
    OSError,
    RuntimeError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    SyntaxError,
)


def save(
    result: Fit | Selection | Submodel,
    path: str | os.PathLike[str],
    *,
    keep: str | Iterable[Any] = (),
) -> None:
    """Write a result to one NetCDF file, which ArviZ also opens.

    A submodel's file holds no training rows. A selection's holds each row's label and outcome,
    if it was validated. A fit's holds the training rows, in the columns that its model uses.
    With group effects, all three hold the groups' labels: see :meth:`Submodel.for_new_groups`.

    Parameters
    ----------
    result : Fit, Selection or Submodel
        What to save.
    path : str or path
        The file, usually ending in ``.nc``. An existing one is replaced only once the new one is
        complete.
    keep : str or sequence of str
        Further columns of a fit's table to store, so that ``groups=`` can name them after loading.

    Raises
    ------
    ValueError
        If the formula calls a function of your own: a file holds no code.
    """
    name = next((n for n, kind in _KINDS.items() if isinstance(result, kind.result_type)), None)
    if name is None:
        raise TypeError(
            f"save(result, path) takes a Fit, a Selection or a Submodel as its result, not "
            f"{type(result).__name__}."
        )
    columns = list(one_or_many(keep))
    if isinstance(result, Fit):
        result = copy(result)
        result.model = result.model.trimmed([str(column) for column in columns])
    elif columns:
        raise ValueError(f"keep is for a Fit. A saved {name} holds no columns of the table.")
    target, writer = as_path(path), Writer()
    manifest = {"kind": name, "result": _KINDS[name].write(result, writer)}
    with replacing(target) as stream:
        writer.write(stream, manifest)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what :func:`save` wrote. It runs no code from the file.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Fit, Selection or Submodel

    Raises
    ------
    ValueError
        If the file is cut short, damaged, altered, not pmshrink's, or of a newer format.
    """
    source = as_path(path)
    with uninterrupted(), source.open("rb") as stream, _naming(source), _opened(stream) as file:
        version, reader = _known_format(file), Reader(file)
        manifest = reader.manifest()
        kind, stored = one_of("Its kind", manifest["kind"], _KINDS), manifest["result"]
        if version == 1:
            stored = upgraded_from_format_1(kind, stored, reader)
        if version <= 2:
            stored = upgraded_from_format_2(kind, stored, reader)
        return _KINDS[kind].read(stored, reader)


@contextmanager
def _naming(source: Path) -> Iterator[None]:
    """Turn every failure to read the contents into a ValueError that names the file."""
    failure = f"{str(source)!r} can't be loaded."
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{failure} {error}") from error
    except _DAMAGE as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"{failure} It is damaged or was altered ({cause}).") from error


def _opened(stream: BinaryIO) -> h5py.File:
    try:
        return h5py.File(stream, "r")
    except OSError as error:
        raise ValueError(
            f"It is truncated or damaged, or is not a NetCDF file from pmshrink.save: {error}."
        ) from error


def _known_format(file: h5py.File) -> int:
    if "pmshrink_format" not in file.attrs:
        raise ValueError(
            "It was not written by pmshrink.save: it has no attribute pmshrink_format. Other "
            "programs' draws open with arviz.from_netcdf."
        )
    found = np.asarray(file.attrs["pmshrink_format"]).item()
    if not isinstance(found, int) or found < 1:
        raise ValueError(f"Its format version, {found!r}, is not a whole number from 1 up.")
    if found > FORMAT:
        raise ValueError(
            f"It is in format version {found}, from a newer pmshrink. This release, "
            f"{VERSION}, reads up to format {FORMAT}: upgrade pmshrink."
        )
    return found
