"""Progress where stderr is no terminal, as under pytest or Slurm."""

import re
import threading
import time
from types import SimpleNamespace

import pytest

from pmshrink._base import progress
from pmshrink._base.progress import progress_bar


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "_SHORTEST_WAIT", 0.01)
    monkeypatch.setattr(progress, "_LONGEST_WAIT", 0.02)


def wait_for(pattern, capfd):
    seen, deadline = "", time.monotonic() + 60
    while not re.search(pattern, seen := seen + capfd.readouterr().err):
        assert time.monotonic() < deadline, seen
        time.sleep(0.01)


def test_a_short_job_writes_nothing_and_leaves_no_thread(capfd):
    threads = threading.active_count()
    with progress_bar("Refitting", 4, True) as advance:
        advance(4)
    assert capfd.readouterr() == ("", "")
    assert threading.active_count() == threads


def test_a_long_job_writes_lines_while_it_runs_even_within_a_step(impatient, capfd):
    with progress_bar("Refitting", 4, True) as advance:
        wait_for(r"Refitting: 0% after 0:00:\d\d, time left not yet known\n", capfd)
        advance(1)
        wait_for(r"Refitting: 25% after 0:00:\d\d, about 0:0\d:\d\d left\n", capfd)
    assert re.search(r"Refitting: done in 0:0\d:\d\d\n$", capfd.readouterr().err)


def test_a_job_that_fails_is_not_called_done(impatient, capfd):
    with pytest.raises(KeyboardInterrupt), progress_bar("Refitting", 4, True):
        wait_for("Refitting", capfd)
        raise KeyboardInterrupt
    assert "done" not in capfd.readouterr().err


def test_the_time_left_leaves_out_the_wait_for_compiling(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    folds, draws = progress._Pace(5), progress._Pace(1000)
    clock.now = 100
    folds.advance(1)
    draws.advance(10)
    assert str(folds) == "20% after 0:01:40, about 0:06:40 left"
    clock.now = 190
    draws.advance(90)
    assert str(draws) == "10% after 0:03:10, about 0:15:00 left"
