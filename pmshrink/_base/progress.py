"""One progress bar for every long job."""

import html
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Lock, Thread
from typing import IO, Any

from rich.console import Console
from rich.progress import Progress

type Advance = Callable[[float], None]

_REDRAW_SECONDS = 0.5
# A log gets its first line after the shortest wait. Each wait then doubles, up to the longest.
_SHORTEST_WAIT, _LONGEST_WAIT = 10.0, 300.0


@contextmanager
def progress_bar(label: str, total: float, show: bool) -> Iterator[Advance]:
    """Yield a thread-safe `advance(amount)`. The bar goes to stderr, with the time left.

    Where stderr is no terminal, a long job writes a line now and then instead.
    """
    if not show:
        yield lambda amount: None
    elif (console := Console(stderr=True)).is_jupyter:
        in_cell = _NotebookBar(label, total)
        try:
            yield in_cell.advance
        finally:
            in_cell.draw("")
    elif not console.is_interactive:
        with _logged(label, total, console.file) as advance:
            yield advance
    else:
        with Progress(console=console, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total)
            yield lambda amount: bar.advance(task, amount)
            bar.update(task, completed=total)


@contextmanager
def _logged(label: str, total: float, log: IO[str]) -> Iterator[Advance]:
    """Log a job's progress from a thread, as one step, such as a fold, may take an hour."""
    pace, ended, failed = _Pace(total), Event(), False

    def write_lines() -> None:
        wait, has_written = _SHORTEST_WAIT, False
        while not ended.wait(wait):
            print(f"{label}: {pace}", file=log, flush=True)
            wait, has_written = min(2 * wait, _LONGEST_WAIT), True
        if has_written and not failed:
            print(f"{label}: done in {_duration(pace.elapsed)}", file=log, flush=True)

    writer = Thread(target=write_lines, daemon=True)
    writer.start()
    try:
        yield pace.advance
    except BaseException:
        failed = True
        raise
    finally:
        ended.set()
        writer.join()


class _Pace:
    """How far a job has come, and how long the rest will take."""

    def __init__(self, total: float) -> None:
        self._total, self._done = total, 0.0
        self._start, self._lock = time.monotonic(), Lock()
        #: The seconds that the first step took, and its amount of work.
        self._first = 0.0, 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def advance(self, amount: float) -> None:
        with self._lock:
            if not self._done:
                self._first = self.elapsed, amount
            self._done += amount

    def __str__(self) -> str:
        with self._lock:
            elapsed, done = self.elapsed, min(self._done, self._total)
        if not done:
            return f"0% after {_duration(elapsed)}, time left not yet known"
        # The first step includes any compiling, so it is left out once others outweigh it.
        seconds, work = self._first if done > 5 * self._first[1] else (0, 0)
        left = (self._total - done) * (elapsed - seconds) / (done - work)
        return f"{done / self._total:.0%} after {_duration(elapsed)}, about {_duration(left)} left"


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class _NotebookBar:
    """A notebook's progress bar in plain HTML, as rich's needs ipywidgets. Quick jobs show none."""

    def __init__(self, label: str, total: float) -> None:
        self._label, self._total, self._done = html.escape(label), total, 0.0
        self._drawn_at, self._lock = time.monotonic(), Lock()
        self._handle: Any = None

    def advance(self, amount: float) -> None:
        with self._lock:
            self._done += amount
            if time.monotonic() - self._drawn_at > _REDRAW_SECONDS:
                self._drawn_at = time.monotonic()
                self.draw(
                    f'<progress value="{self._done}" max="{self._total}"></progress> {self._label}'
                )

    def draw(self, content: str) -> None:
        from IPython.display import display

        bundle = {"text/html": content}
        if self._handle is not None:
            self._handle.update(bundle, raw=True)
        elif content:
            self._handle = display(bundle, raw=True, display_id=True)
