"""Writing a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends without an exception."""
    target = path.resolve()  # a symbolic link stays a link
    exists = target.exists()
    if exists:
        _require_replaceable(path)
    # Not from `tempfile`, whose files only their owner can read.
    draft = target.with_name(f".pmshrink-{secrets.token_hex(8)}.tmp")
    try:
        stream = draft.open("x+b")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with stream:
            if exists:
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _require_replaceable(path: Path) -> None:
    """A rename would also replace a device or a read-only file."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not path.is_file():
        raise ValueError(f"path {str(path)!r} is not a regular file.")
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
