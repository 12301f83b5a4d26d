"""Making Ctrl-C wait where it would otherwise do damage, or be lost."""

import _thread
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_RETRY_SECONDS = 0.05


def uninterrupted() -> AbstractContextManager[None]:
    """Delay Ctrl-C until the block ends."""
    return _delaying(lambda frame: True)


@contextmanager
def whole_imports() -> Iterator[None]:
    """Delay Ctrl-C until any import within the block has ended, a library's own included.

    Python forgets a package whose import was cut short, but keeps its finished submodules, and
    few libraries can then be imported again.
    """
    outer = _import_depth(sys._getframe())  # the user's own module may be being imported
    with _delaying(lambda frame: _import_depth(frame) > outer):
        yield


def _import_depth(frame: FrameType | None) -> int:
    files = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
    return sum(file == "<frozen importlib._bootstrap>" for file in files)


@contextmanager
def _delaying(must_wait: Callable[[FrameType | None], bool]) -> Iterator[None]:
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield  # no KeyboardInterrupt can be raised here
        return
    retries: list[threading.Timer] = []
    waiting = ending = False
    usual_hook = sys.unraisablehook

    def try_later() -> None:
        if not ending:
            retry = threading.Timer(_RETRY_SECONDS, _thread.interrupt_main)
            retry.start()
            retries.append(retry)

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal waiting
        for retry in retries:
            retry.cancel()
        waiting = ending or must_wait(frame)
        if waiting:
            try_later()
        else:
            usual(number, frame)

    def recover(lost: "sys.UnraisableHookArgs") -> None:
        """Retry a Ctrl-C that Python dropped in a destructor or a C callback, as LLVM has many."""
        nonlocal waiting
        if lost.exc_type is KeyboardInterrupt:
            waiting = True
            try_later()
        else:
            usual_hook(lost)

    try:
        signal.signal(signal.SIGINT, handle)
        sys.unraisablehook = recover
        yield
    finally:
        ending, sys.unraisablehook = True, usual_hook
        for retry in retries:  # or one Ctrl-C could arrive twice
            retry.cancel()
            retry.join()
        signal.signal(signal.SIGINT, usual)
        if waiting:
            usual(signal.SIGINT, sys._getframe())
