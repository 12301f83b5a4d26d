"""Writing a file whole or not at all."""

import errno
import io
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO


class _Stream(io.BufferedWriter):
    """A file that hides its descriptor, so that all writes pass through Python's checks.

    Pillow would write to the descriptor itself, and take a short write for a whole one.
    """

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file, which replaces `path` if the block ends without an exception."""
    target = path.resolve()  # a symbolic link stays a link
    exists = target.exists()
    if exists:
        _require_replaceable(path)
    # Not from `tempfile`, whose files only their owner can read.
    draft = target.with_name(f".pmshrink-{secrets.token_hex(8)}.tmp")
    # Nobody else may open it before it has the old file's permissions.
    opener = partial(os.open, mode=0o600 if exists else 0o666)
    try:
        with io.FileIO(draft, "x", opener=opener) as file, _Stream(file) as stream:
            if exists:
                _copy_access(target, draft)
            yield stream
            stream.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):  # it was renamed, or never made
            draft.unlink()


def _copy_access(old: Path, new: Path) -> None:
    """Give `new` the owner, group, mode and access control list of `old`, as far as allowed."""
    wanted = old.stat()
    with suppress(OSError):  # takes a member of the group
        os.chown(new, -1, wanted.st_gid)
    shutil.copystat(old, new)
    if new.stat().st_gid != wanted.st_gid:
        # What the old group was allowed must not pass to another, which gets what everyone has.
        mode = stat.S_IMODE(wanted.st_mode)
        new.chmod(mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3)
    with suppress(OSError):  # takes root
        os.chown(new, wanted.st_uid, -1)


def _require_replaceable(path: Path) -> None:
    """Refuse a folder, a device or a read-only file, which a rename could replace unasked."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not path.is_file():
        raise ValueError(f"path {str(path)!r} is not a regular file.")
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
