"""Keeping BLAS to one thread while pmshrink's own threads run."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_process_limits: list[Any] = []
_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_SINGLE_THREADED = 1  # BLAS_THREADING_SINGLE_THREADED


class _Libraries(NamedTuple):
    """The loaded BLAS libraries, by how far a limit on their threads reaches."""

    per_thread: ThreadpoolController
    per_process: ThreadpoolController


@cache  # finding the libraries takes longer than a small search
def _blas() -> _Libraries:
    found = ThreadpoolController().select(user_api="blas")
    per_thread: list[str] = []
    per_process: list[str] = []
    for library in found.info():
        api, layer = library["internal_api"], library.get("threading_layer")
        is_local = api == "mkl" or (api, layer) == ("openblas", "openmp")
        (per_thread if is_local else per_process).append(library["filepath"])
    return _Libraries(found.select(filepath=per_thread), found.select(filepath=per_process))


@cache
def _accelerate() -> ctypes.CDLL | None:
    """Load Apple's BLAS, which threadpoolctl doesn't know, if it can be limited (macOS 15 on)."""
    if sys.platform != "darwin":
        return None
    try:
        library = ctypes.CDLL(_ACCELERATE)
    except OSError:
        return None
    return library if hasattr(library, "BLASSetThreading") else None


def _limit_this_thread() -> ExitStack:
    """Set the BLAS limits that hold for the calling thread alone. Closing the result lifts them."""
    limits = ExitStack()
    limits.enter_context(_blas().per_thread.limit(limits=1))
    if accelerate := _accelerate():
        limits.callback(accelerate.BLASSetThreading, accelerate.BLASGetThreading())
        accelerate.BLASSetThreading(_SINGLE_THREADED)
    return limits


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from adding threads to ours, and from rounding differently for each count."""
    blas = _blas()
    # A process-wide limit is lifted when the last of several threads leaves.
    with _lock:
        _process_limits.append(blas.per_process.limit(limits=1))
        _release_control()
    try:
        with _limit_this_thread():
            yield
    finally:
        with _lock:
            _process_limits.pop().restore_original_limits()
            _release_control()


def _release_control() -> None:
    # Once a thread has set OpenBLAS's limit, threadpoolctl ignores all other threads until that
    # one leaves a `with` block. This block changes no limit.
    with _blas().per_process.limit():
        pass


@contextmanager
def thread_pool(count: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a thread pool, with BLAS held to one thread in each of its threads and the caller's."""
    with (
        one_blas_thread(),
        ThreadPoolExecutor(count, initializer=_limit_this_thread) as pool,
    ):
        yield pool
