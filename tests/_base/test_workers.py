import _thread
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pmshrink._base.workers import worker_threads


def test_ctrl_c_stops_the_tasks_within_tasks():
    steps = []

    def step(number):
        steps.append(number)
        if len(steps) == 1:
            _thread.interrupt_main()
        threading.Event().wait(0.002)

    with pytest.raises(KeyboardInterrupt), worker_threads(2) as workers:
        workers.map(lambda _: workers.map(step, range(5000)), range(4))
    assert len(steps) < 5000


def test_blas_keeps_to_one_thread_meanwhile():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        with worker_threads(2) as workers:
            assert workers.map(lambda _: threads(), range(2)) == [{1}, {1}]
        assert threads() == {2}
