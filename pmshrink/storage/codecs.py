"""The pieces from which the manifest's layout is declared, once for writing and reading."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from pmshrink._base.options import one_of
from pmshrink.storage.container import Reader, Writer
from pmshrink.storage.values import from_json, to_json


class Codec(NamedTuple):
    """From a value to its JSON in the manifest, and back."""

    write: Callable[[Any, Writer], Any]
    read: Callable[[Any, Reader], Any]
    #: If set, a record has no entry for a value that passes this test: its default.
    is_usual: Callable[[Any], bool] | None = None


#: What is JSON already.
PLAIN = Codec(lambda value, _: value, lambda stored, _: stored)
#: A tuple of such values.
TUPLE = Codec(lambda values, _: list(values), lambda stored, _: tuple(stored))
ARRAY = Codec(lambda values, writer: writer.keep(values), lambda at, reader: reader.array(at))
#: A table, or a value whose type only the file can tell.
VALUE = Codec(to_json, from_json)


def record(build: Callable[..., Any], /, **fields: Codec) -> Codec:
    """These attributes of an object and no others. `build` takes them back as keywords."""

    def write(value: Any, writer: Writer) -> Any:
        own = {name: (field, getattr(value, name)) for name, field in fields.items()}
        return {
            n: f.write(x, writer) for n, (f, x) in own.items() if not (f.is_usual and f.is_usual(x))
        }

    def read(stored: Any, reader: Reader) -> Any:
        held = {n: f for n, f in fields.items() if not f.is_usual or n in stored}
        return build(**{n: f.read(stored[n], reader) for n, f in held.items()})

    return Codec(write, read)


def unless(default: object, codec: Codec) -> Codec:
    """For a field that most models leave at its default."""
    return codec._replace(is_usual=lambda value: type(value) is type(default) and value == default)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value, writer: None if value is None else codec.write(value, writer),
        lambda stored, reader: None if stored is None else codec.read(stored, reader),
    )


def tuple_of(codec: Codec) -> Codec:
    return Codec(
        lambda values, writer: [codec.write(value, writer) for value in values],
        lambda stored, reader: tuple(codec.read(item, reader) for item in stored),
    )


def dict_of(codec: Codec, key: type = str) -> Codec:
    return Codec(
        lambda values, writer: {str(k): codec.write(v, writer) for k, v in values.items()},
        lambda stored, reader: {key(k): codec.read(v, reader) for k, v in stored.items()},
    )


def choice(what: str, choices: Collection[str]) -> Codec:
    return Codec(PLAIN.write, lambda stored, _: one_of(f"Its {what}", stored, choices))
