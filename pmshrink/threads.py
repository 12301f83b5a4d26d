"""What every job on our own threads needs: a quiet BLAS, and a wait that answers Ctrl-C."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _blas() -> ThreadpoolController:
    # Finding the libraries takes longer than a small search. SciPy's must be loaded to be found.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from adding threads to ours, and from rounding differently for each count."""
    # The limit is process-wide, so it is lifted when the last of several threads leaves.
    with _lock:
        _limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()


def awaited[T](future: Future[T]) -> T:
    # A wait without a timeout misses Ctrl-C once a library has set a restarting signal handler.
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()
