"""The NetCDF layer: groups for ArviZ, and a JSON manifest that points at arrays."""

import io
import json
import math
import zlib
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial
from typing import Any, BinaryIO

import h5netcdf
import h5py
import numpy as np

from pmshrink._base.interrupts import uninterrupted
from pmshrink._base.memory import require_memory
from pmshrink._base.version import VERSION

#: The format's version. Raise it for any change that an earlier release would misread.
FORMAT = 3

type Json = dict[str, Any]

_OWN_GROUP = "pmshrink"
_SPARE_BYTES = 2**25  # for labels and HDF5's own records
# Any other filter would make HDF5 look for a plugin to load.
_BUILT_IN_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}


class Writer:
    """A collector of arrays, which it writes without copying once the manifest is complete."""

    def __init__(self) -> None:
        self._shown: dict[str, dict[str, tuple[tuple[str, ...], np.ndarray]]] = defaultdict(dict)
        self._labels: dict[str, tuple[str, np.ndarray]] = {}
        self._pools: dict[str, list[tuple[int, np.ndarray]]] = defaultdict(list)
        self._lengths: dict[str, int] = defaultdict(int)
        #: Further attributes of the ArviZ groups.
        self.attributes: dict[str, str | int] = {}

    def show(self, group: str, name: str, dims: tuple[str, ...], values: np.ndarray) -> Json:
        """Store an array where ArviZ finds it. The result is its pointer for the manifest."""
        self._shown[group][name] = (dims, values)
        return _pointer(f"{group}/{name}", values)

    def label(self, name: str, dim: str, labels: np.ndarray) -> None:
        """Give a dimension of the ArviZ groups a coordinate. Loading never reads it."""
        self._labels[name] = (dim, labels)

    def keep(self, values: np.ndarray) -> Json:
        """Store an array for loading alone. The result is its pointer for the manifest."""
        # One variable per type: NetCDF takes milliseconds and a kilobyte for each variable.
        pool = _as_stored(values).dtype.name
        start = self._lengths[pool]
        self._pools[pool].append((start, values))
        self._lengths[pool] += values.size
        return _pointer(f"{_OWN_GROUP}/{pool}", values) | {"start": start}

    def write(self, stream: BinaryIO, manifest: Json) -> None:
        text = json.dumps(manifest, separators=(",", ":")).encode("ascii")
        # HDF5 crashes the interpreter after a failed write, so it never meets the disk. And h5py
        # runs callbacks and finalizers, in which a KeyboardInterrupt would be lost.
        self._try_memory(text)
        image = io.BytesIO()
        with uninterrupted():
            self._build(image, text)
        stream.write(image.getbuffer())

    def _try_memory(self, text: bytes) -> None:
        """Raise MemoryError before HDF5 runs: under `ulimit -v`, a write to memory can fail too."""
        arrays = [values for group in self._shown.values() for _, values in group.values()]
        arrays += [values for pool in self._pools.values() for _, values in pool]
        np.empty(2 * (len(text) + sum(values.nbytes for values in arrays)) + _SPARE_BYTES, np.uint8)

    def _build(self, image: io.BytesIO, text: bytes) -> None:
        with h5netcdf.File(image, "w") as file:
            file.attrs["pmshrink_format"] = FORMAT
            file.attrs["pmshrink_version"] = VERSION
            for name, variables in self._shown.items():
                self._write_shown(file.create_group(name), variables)
            own = file.create_group(_OWN_GROUP)
            # A variable, since attributes are limited in size.
            stored = _new_vector(own, "manifest", len(text), "S1")
            stored[:] = np.frombuffer(text, "S1")
            stored.attrs["crc32"] = zlib.crc32(text)
            for pool, length in self._lengths.items():
                _new_vector(own, pool, length, pool)
        # By h5py, as h5netcdf takes a millisecond for each array, and a wide table has many.
        with h5py.File(image, "r+") as file:
            for pool, arrays in self._pools.items():
                stored = file[f"{_OWN_GROUP}/{pool}"]
                for start, values in arrays:
                    stored[start : start + values.size] = _as_stored(values).reshape(-1)

    def _write_shown(
        self, group: Any, variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]]
    ) -> None:
        group.attrs.update(
            inference_library="pmshrink", inference_library_version=VERSION, **self.attributes
        )
        sizes = {d: n for dims, x in variables.values() for d, n in zip(dims, x.shape, strict=True)}
        group.dimensions = sizes
        coordinates = {dim: (dim, np.arange(size)) for dim, size in sizes.items()}
        coordinates |= {name: entry for name, entry in self._labels.items() if entry[0] in sizes}
        for name, (dim, labels) in coordinates.items():
            if labels.dtype.kind == "O":
                text = np.array([_netcdf_text(label) for label in labels], object)
                group.create_variable(name, (dim,), h5py.string_dtype(), data=text)
            else:
                group.create_variable(name, (dim,), data=labels)
        for name, (dims, values) in variables.items():
            variable = group.create_variable(name, dims, data=_as_stored(values))
            if values.dtype.kind == "b":
                variable.attrs["dtype"] = "bool"  # xarray's convention
            if extra := [c for c, (dim, _) in coordinates.items() if dim in dims and c != dim]:
                variable.attrs["coordinates"] = " ".join(extra)


class Reader:
    """A reader of the manifest and its arrays, by h5py, which touches only what is asked for."""

    def __init__(self, file: h5py.File) -> None:
        self._variable = cache(partial(_plain_variable, file))

    def manifest(self) -> Json:
        stored = self._variable(f"{_OWN_GROUP}/manifest")
        text = stored[...].tobytes()
        if zlib.crc32(text) != stored.attrs["crc32"]:
            raise ValueError("The manifest doesn't match its checksum.")
        manifest: Json = json.loads(text)
        return manifest

    def array(self, pointer: Json | np.ndarray) -> np.ndarray:
        if isinstance(pointer, np.ndarray):  # made by the upgrade from an earlier format
            return pointer
        stored, shape = self._variable(pointer["variable"]), tuple(pointer["shape"])
        start = pointer.get("start")
        values = stored[...] if start is None else stored[start : start + math.prod(shape)]
        if _checksum(values) != pointer["crc32"]:
            raise ValueError(f"The numbers in {pointer['variable']} don't match their checksum.")
        return values.reshape(shape).astype(bool if pointer["bool"] else values.dtype, copy=False)


def _plain_variable(file: h5py.File, path: str) -> h5py.Dataset:
    """Open a variable, and refuse it unless all its bytes are in this file: HDF5 can link out."""
    node = file
    for name in path.split("/"):
        if not isinstance(node.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"The variable {path} is not in the file.")
        node = node[name]
    layout = node.id.get_create_plist()
    filters = {layout.get_filter(at)[0] for at in range(layout.get_nfilters())}
    plain = node.dtype.kind in "fiuS" and filters <= _BUILT_IN_FILTERS
    if node.external or node.is_virtual or not plain:
        raise ValueError(f"The variable {path} is not a plain array within the file.")
    require_memory(node.nbytes / 8, f"Reading {path}", "Load it on a larger machine.")
    return node


def _pointer(variable: str, values: np.ndarray) -> Json:
    return {
        "variable": variable,
        "shape": list(values.shape),
        "bool": values.dtype.kind == "b",
        "crc32": _checksum(_as_stored(values)),
    }


def _as_stored(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "fiub":
        raise TypeError(f"An array of type {values.dtype} can't be saved.")
    return values.view(np.int8) if values.dtype.kind == "b" else values


def _checksum(values: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)


def _new_vector(group: Any, name: str, length: int, dtype: str) -> Any:
    # NetCDF takes a length of 0 to mean unlimited.
    group.dimensions[f"{name}_position"] = max(length, 1)
    return group.create_variable(name, (f"{name}_position",), dtype)


def _netcdf_text(label: str) -> str:
    """Escape what NetCDF's strings can't hold: a NUL, or half a surrogate pair."""
    return label.replace("\0", r"\x00").encode(errors="backslashreplace").decode()
