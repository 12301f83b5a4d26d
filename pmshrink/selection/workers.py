"""Threads for the kernel, which frees the GIL."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class Workers:
    """Maps short tasks over threads. Ctrl-C ends a map as soon as its running tasks end."""

    def __init__(self, pool: ThreadPoolExecutor | None) -> None:
        self._pool = pool
        self._owner = threading.current_thread()
        self.cancelled = False

    def map[T, R](self, task: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """The results in order. A map within a task stays on that task's thread."""

        def checked(item: T) -> R:
            if self.cancelled:
                raise CancelledError
            return task(item)

        if self._pool is None or len(items) < 2 or threading.current_thread() is not self._owner:
            return [checked(item) for item in items]
        return list(self._pool.map(checked, items))


@contextmanager
def worker_threads(count: int) -> Iterator[Workers]:
    with one_blas_thread(), ThreadPoolExecutor(count) as pool:
        workers = Workers(pool if count > 1 else None)
        try:
            yield workers
        finally:
            workers.cancelled = True


_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _blas() -> ThreadpoolController:
    # Finding the libraries takes longer than a small search.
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
