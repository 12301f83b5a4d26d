"""Passes over a large table that serve all chains at once.

A product with such a table takes as long as reading it from memory, so four cost little more than
one. Each chain therefore runs on a thread of its own, and waits until all want a product.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.threads import thread_pool
from pmshrink.data.lazy_columns import LazyColumns, Matrix

# In a chain's thread, `seat` is its `SharedPasses` and its number.
_this_thread = threading.local()


class _Request(NamedTuple):
    values: Floats
    is_transposed: bool
    answer: Future[Floats]


def product(X: Matrix, values: Floats, is_transposed: bool = False) -> Floats:
    """Multiply a table or its transpose by a vector, in a shared pass if this thread has a seat."""
    if seat := getattr(_this_thread, "seat", None):
        passes, chain = seat
        return passes.product(chain, _Request(values, is_transposed, Future()))
    return values @ X if is_transposed else X @ values


class SharedPasses:
    """The meeting place of chains that each take one `seat`.

    Which requests meet depends on the chains alone, and so the rounding does too.
    """

    def __init__(self, X: LazyColumns, chains: int, cores: int, each: Callable) -> None:
        self._X, self._running, self._each = X, chains, each
        self._cores, self._lock = threading.Semaphore(cores), threading.Lock()
        self._waiting: dict[int, _Request] = {}

    @contextmanager
    def seat(self, chain: int) -> Iterator[None]:
        """Share this thread's products while the block runs, and let it use a core between them."""
        _this_thread.seat = self, chain
        try:
            with self._cores:
                yield
        finally:
            _this_thread.seat = None
            with self._lock:
                self._running -= 1
                self._answer_if_all_wait()

    def product(self, chain: int, request: _Request) -> Floats:
        self._cores.release()
        try:
            with self._lock:
                self._waiting[chain] = request
                self._answer_if_all_wait()
            return request.answer.result()
        finally:
            self._cores.acquire()

    def _answer_if_all_wait(self) -> None:
        if len(self._waiting) < self._running:
            return
        waiting, self._waiting = [each for _, each in sorted(self._waiting.items())], {}
        for is_transposed, multiply in enumerate([self._X.times, self._X.transposed_times]):
            if asking := [each for each in waiting if each.is_transposed == is_transposed]:
                try:
                    found = multiply(np.array([each.values for each in asking]), self._each)
                except Exception as error:  # such as a lack of memory, which must wake them all
                    for each in asking:
                        each.answer.set_exception(error)
                else:
                    for each, own in zip(asking, found, strict=True):
                        each.answer.set_result(own)


def map_sharing_passes[R](
    X: LazyColumns, job: Callable[[int], R], chains: int, stop: Callable[[], None], cores: int
) -> list[R]:
    """Run a job for each chain, and share their products with `X`. An error calls `stop`."""
    with thread_pool(cores) as for_passes, thread_pool(chains) as for_chains:
        passes = SharedPasses(X, chains, cores, for_passes.map)

        def seated(chain: int) -> R:
            try:
                with passes.seat(chain):
                    return job(chain)
            except BaseException:
                stop()
                raise

        return list(for_chains.map(seated, range(chains)))
