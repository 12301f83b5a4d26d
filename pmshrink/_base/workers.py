"""Threads for the kernel, which frees the GIL."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

from pmshrink._base.threads import awaited, thread_pool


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
        return [awaited(future) for future in [self._pool.submit(checked, item) for item in items]]


@contextmanager
def worker_threads(count: int) -> Iterator[Workers]:
    with thread_pool(count) as pool:
        workers = Workers(pool if count > 1 else None)
        try:
            yield workers
        finally:
            workers.cancelled = True
