"""Codecs, which declare the manifest's layout once for both writing and reading."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from pmshrink._base.options import one_of
from pmshrink.storage.container import Reader, Writer
from pmshrink.storage.values import from_json, to_json


class Codec(NamedTuple):
    """A pair of functions that turn a value into its JSON in the manifest, and back."""

    write: Callable[[Any, Writer], Any]
    read: Callable[[Any, Reader], Any]
    #: If set, a record has no entry for a value that passes this test: its default.
    is_usual: Callable[[Any], bool] | None = None
    #: A record's name for the entry, where the attribute has since been given another.
    key: str | None = None


#: For a value that is JSON already.
PLAIN = Codec(lambda value, _: value, lambda stored, _: stored)
#: For a tuple of values that are JSON already.
TUPLE = Codec(lambda values, _: list(values), lambda stored, _: tuple(stored))
ARRAY = Codec(lambda values, writer: writer.keep(values), lambda at, reader: reader.array(at))
#: For a table, or a value whose type only the file can tell.
VALUE = Codec(to_json, from_json)


def record(build: Callable[..., Any], /, **fields: Codec) -> Codec:
    """Store just these attributes of an object. `build` takes them back as keywords."""

    def write(value: Any, writer: Writer) -> Any:
        stored = {}
        for name, field in fields.items():
            attribute = getattr(value, name)
            if not (field.is_usual and field.is_usual(attribute)):
                stored[field.key or name] = field.write(attribute, writer)
        return stored

    def read(stored: Any, reader: Reader) -> Any:
        attributes = {}
        for name, field in fields.items():
            if (key := field.key or name) in stored or not field.is_usual:
                attributes[name] = field.read(stored[key], reader)
        return build(**attributes)

    return Codec(write, read)


def flagged(key: str, subclass: type, if_set: Codec, otherwise: Codec) -> Codec:
    """Add to a record the flag `key`, which says whether the object is of this subclass."""
    return Codec(
        lambda value, writer: otherwise.write(value, writer) | {key: isinstance(value, subclass)},
        lambda stored, reader: (if_set if stored[key] else otherwise).read(stored, reader),
    )


def stored_as(key: str, codec: Codec) -> Codec:
    """Give a record's field another name in the file than its attribute has."""
    return codec._replace(key=key)


def unless(default: object, codec: Codec) -> Codec:
    """Leave a field out of its record where it has this default value."""
    return codec._replace(is_usual=lambda value: type(value) is type(default) and value == default)


def optional(codec: Codec) -> Codec:
    """Extend a codec to None, which is stored as null."""
    return Codec(
        lambda value, writer: None if value is None else codec.write(value, writer),
        lambda stored, reader: None if stored is None else codec.read(stored, reader),
    )


def tuple_of(codec: Codec) -> Codec:
    """Make the codec of a tuple from that of its items."""
    return Codec(
        lambda values, writer: [codec.write(value, writer) for value in values],
        lambda stored, reader: tuple(codec.read(item, reader) for item in stored),
    )


def dict_of(codec: Codec, key: type = str) -> Codec:
    """Make the codec of a mapping from that of its values. `key` restores a key from text."""
    return Codec(
        lambda values, writer: {str(k): codec.write(v, writer) for k, v in values.items()},
        lambda stored, reader: {key(k): codec.read(v, reader) for k, v in stored.items()},
    )


def choice(what: str, choices: Collection[str]) -> Codec:
    """Make the codec of a string that must be among the `choices`. An error names `what`."""
    return Codec(PLAIN.write, lambda stored, _: one_of(f"Its {what}", stored, choices))
