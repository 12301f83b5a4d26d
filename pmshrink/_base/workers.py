"""The one pool of threads, for work that frees the GIL. It answers Ctrl-C."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager

from pmshrink._base.threads import thread_pool

# A wait without a timeout misses Ctrl-C once a library has set a restarting signal handler.
_POLL_SECONDS = 0.1
# In a pool's thread, `workers` is that pool. A pool that the thread starts is cancelled with it.
_this_thread = threading.local()


class Workers:
    def __init__(self, pool: ThreadPoolExecutor, count: int, long_tasks: bool) -> None:
        self._pool, self.count, self._long_tasks = pool, count, long_tasks
        self._owner = threading.current_thread()
        self._outer: Workers | None = getattr(_this_thread, "workers", None)
        self.cancelled = False

    def stop_if_cancelled(self) -> None:
        """Raise `CancelledError` after an error or Ctrl-C, here or in a pool that started this."""
        if self.cancelled:
            raise CancelledError
        if self._outer is not None:
            self._outer.stop_if_cancelled()

    def map[T, R](
        self, task: Callable[[T], R], items: Sequence[T], report: Callable[[], None] = lambda: None
    ) -> list[R]:
        """Run `task` on each item in the pool, and return the results in order.

        `report` is called now and then while waiting. A map within a task stays on its thread.
        """

        def checked(item: T) -> R:
            if threading.current_thread() is not self._owner:
                _this_thread.workers = self
            self.stop_if_cancelled()
            return task(item)

        # Even a single long task gets a thread, which leaves the caller's free to answer Ctrl-C.
        threaded = self._long_tasks or min(self.count, len(items)) > 1
        if not threaded or threading.current_thread() is not self._owner:
            return [checked(item) for item in items]
        futures, results = [self._pool.submit(checked, item) for item in items], []
        for future in futures:
            while wait([future], _POLL_SECONDS).not_done:
                self.stop_if_cancelled()
                report()
                for other in futures:
                    if self._long_tasks and other.done():
                        other.result()  # raises its error without waiting for earlier tasks
            results.append(future.result())
        return results


@contextmanager
def worker_threads(count: int, stop: Callable[[], None] | None = None) -> Iterator[Workers]:
    """Yield a pool of `count` threads that starts no task after an error or Ctrl-C.

    The block then ends once the running tasks have. For long tasks pass `stop`, which must make
    them return soon.
    """
    with thread_pool(count) as pool:
        workers = Workers(pool, count, long_tasks=stop is not None)
        try:
            yield workers
        except BaseException:
            workers.cancelled = True
            if stop is not None:
                stop()
            raise
