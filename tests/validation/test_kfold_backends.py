"""Where folds run, for each way of configuring joblib."""

import os
import threading

import joblib
import numpy as np
import pytest

from pmshrink._base.options import worker_count
from pmshrink._base.workers import worker_threads
from pmshrink.validation.folds import Fold
from pmshrink.validation.kfold import FoldError, over_folds

FOLDS = [Fold(f"fold {i + 1} of 3", np.ones(3), np.array([i]), np.ones(1)) for i in range(3)]


def run(job, n_jobs):
    return over_folds(job, FOLDS, np.random.default_rng(0), worker_count(n_jobs), False, True)


def on_threads(job):
    return over_folds(job, FOLDS, np.random.default_rng(0), 2, False, True, on_threads=True)


def place(fold, rng, threads):
    return os.getpid(), threading.get_ident()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_multiprocessing_backend_runs_a_local_function_and_names_a_failed_fold():
    def draw(fold, rng, threads):
        return os.getpid(), rng.random()

    with joblib.parallel_config(backend="multiprocessing"):
        processes, values = zip(*run(draw, 2), strict=True)
        with pytest.raises(FoldError, match="fold 2 of 3"):
            run(lambda fold, rng, threads: 1 / (int(fold.rows[0]) - 1), 2)
    assert os.getpid() not in processes
    assert list(values) == [value for _, value in run(draw, 1)]


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_an_explicit_n_jobs_overrides_a_configured_one(backend):
    with joblib.parallel_config(backend=backend, n_jobs=3):
        assert set(run(place, 1)) == {(os.getpid(), threading.get_ident())}


@pytest.mark.parametrize(("configured", "explicit"), [(3, None), (1, 3)])
def test_three_folds_run_at_once(configured, explicit):
    together = threading.Barrier(3, timeout=30)
    with joblib.parallel_config(backend="threading", n_jobs=configured):
        assert sorted(run(lambda *_: together.wait(), explicit)) == [0, 1, 2]


def test_on_threads_each_core_takes_a_fold_and_the_last_fold_takes_both():
    together = threading.Barrier(2, timeout=30)

    def job(fold, rng, threads):
        if fold is not FOLDS[2]:
            together.wait()
        return threads, rng.random()

    threads, values = zip(*on_threads(job), strict=True)
    assert threads == (1, 1, 2)
    assert list(values) == run(lambda fold, rng, threads: rng.random(), 1)


def test_on_threads_a_failed_fold_stops_the_long_work_of_another():
    started, stopped = threading.Event(), threading.Event()

    def job(fold, rng, threads):
        if fold is FOLDS[0]:
            raise ValueError(started.wait(30))
        with worker_threads(1, stopped.set) as workers:
            workers.map(lambda _: started.set() or stopped.wait(30), [0])

    with pytest.raises(FoldError, match="fold 1 of 3"):
        on_threads(job)
    assert stopped.is_set()


def test_none_means_the_configured_count_or_every_core():
    assert worker_count(None) == joblib.cpu_count()
    with joblib.parallel_config(n_jobs=37):
        assert worker_count(None) == 37
    with joblib.parallel_config(n_jobs=-1):
        assert worker_count(None) == joblib.cpu_count()
