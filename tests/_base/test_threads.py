"""BLAS's limit, when several threads come and go."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from pmshrink._base import threads
from pmshrink._base.threads import one_blas_thread, thread_pool

BLAS = ThreadpoolController().select(user_api="blas")


def counts():
    return {library["num_threads"] for library in BLAS.info()}


def test_another_thread_can_set_a_limit_afterwards():
    def limited(count):
        with threadpool_limits(count, "blas"):
            return counts()

    with one_blas_thread():
        pass
    with ThreadPoolExecutor(1) as other:
        assert list(other.map(limited, [1, 2])) == [{1}, {2}]


def overlap(read):
    """What two threads read once the first to enter has left, and once both have."""
    first, second = one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        meanwhile = other.submit(read).result()
        other.submit(second.__exit__, None, None, None).result()
        return meanwhile, read(), other.submit(read).result()


def test_the_limit_lasts_until_the_last_thread_leaves():
    original = BLAS.limit(limits=2)
    with BLAS.limit():  # lets other threads set limits
        pass
    try:
        assert overlap(counts) == ({1}, {2}, {2})
    finally:
        with original:
            pass


class FakeMKL(threading.local):
    """Like threadpoolctl's controller of MKL, it keeps a limit for each thread."""

    user_api, internal_api, prefix, filepath = "blas", "mkl", "libmkl_rt", "/libmkl_rt.so"
    num_threads = 8

    def info(self, **options):
        names = "user_api", "internal_api", "prefix", "filepath", "num_threads"
        return {name: getattr(self, name) for name in names}

    def set_num_threads(self, count):
        self.num_threads = count


@pytest.fixture
def mkl(monkeypatch):
    library, controller = FakeMKL(), ThreadpoolController()
    controller.lib_controllers = [library]
    monkeypatch.setattr(threads, "ThreadpoolController", lambda: controller)
    monkeypatch.setattr(threads, "_blas", threads._blas.__wrapped__)
    return library


def test_a_per_thread_limit_reaches_the_pool(mkl):
    with thread_pool(2) as pool:
        assert [mkl.num_threads, *pool.map(lambda _: mkl.num_threads, range(3))] == [1] * 4
    assert mkl.num_threads == 8


def test_each_thread_gets_its_own_limit_back(mkl):
    mkl.num_threads = 3
    assert overlap(lambda: mkl.num_threads) == (1, 3, 8)


class FakeAccelerate(threading.local):
    """Apple's two functions, with a setting for each thread: 0 for many threads, or 1."""

    setting = 0

    def BLASGetThreading(self):
        return self.setting

    def BLASSetThreading(self, setting):
        self.setting = setting


def test_accelerate_is_limited_in_each_of_our_threads_and_then_freed(monkeypatch):
    library = FakeAccelerate()
    monkeypatch.setattr(threads, "_accelerate", lambda: library)
    with thread_pool(1) as pool:
        assert (library.setting, pool.submit(lambda: library.setting).result()) == (1, 1)
        with one_blas_thread():
            pass
        assert library.setting == 1
    assert library.setting == 0
