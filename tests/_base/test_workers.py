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


def test_ctrl_c_stops_a_long_task_and_starts_no_other():
    stopped, started = threading.Event(), []

    def task(number):
        started.append(number)
        assert stopped.wait(60)

    with pytest.raises(KeyboardInterrupt), worker_threads(1, stopped.set) as workers:
        workers.map(task, range(3), report=lambda: started and _thread.interrupt_main())
    assert stopped.is_set()
    assert started == [0]


def test_a_long_tasks_error_stops_the_earlier_ones():
    stopped, was_stopped = threading.Event(), []
    with pytest.raises(ZeroDivisionError), worker_threads(2, stopped.set) as workers:
        workers.map(
            lambda task: task(), [lambda: was_stopped.append(stopped.wait(60)), lambda: 1 / 0]
        )
    assert was_stopped == [True]


def test_nothing_is_stopped_after_success():
    with worker_threads(2, pytest.fail) as workers:
        assert workers.map(abs, [-1, 2, -3]) == [1, 2, 3]
