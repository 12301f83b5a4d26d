"""One progress bar for every long job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

type Advance = Callable[[float], None]


@contextmanager
def progress_bar(label: str, total: float, show: bool) -> Iterator[Advance]:
    """Yield a thread-safe `advance(amount)`. The bar goes to stderr, with the time left."""
    if not show:
        yield lambda amount: None
        return
    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)
        bar.update(task, completed=total)
