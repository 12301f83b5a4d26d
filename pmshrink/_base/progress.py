"""One progress bar for every long job."""

import html
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from rich.console import Console
from rich.progress import Progress

type Advance = Callable[[float], None]

_REDRAW_SECONDS = 0.5


@contextmanager
def progress_bar(label: str, total: float, show: bool) -> Iterator[Advance]:
    """Yield a thread-safe `advance(amount)`. The bar goes to stderr, with the time left."""
    if not show:
        yield lambda amount: None
    elif (console := Console(stderr=True)).is_jupyter:
        in_cell = _NotebookBar(label, total)
        try:
            yield in_cell.advance
        finally:
            in_cell.draw("")
    else:
        with Progress(console=console, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total)
            yield lambda amount: bar.advance(task, amount)
            bar.update(task, completed=total)


class _NotebookBar:
    """Plain HTML, as rich's bar needs ipywidgets there. A quick job never shows one."""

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
