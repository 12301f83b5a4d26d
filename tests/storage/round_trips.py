"""One entry of a manifest, through a file in memory."""

import io

import h5py

from pmshrink.storage.codecs import VALUE
from pmshrink.storage.container import Reader, Writer


def round_trip(value, codec=VALUE):
    writer, stream = Writer(), io.BytesIO()
    writer.write(stream, {"value": codec.write(value, writer)})
    with h5py.File(stream) as file:
        reader = Reader(file)
        return codec.read(reader.manifest()["value"], reader)
