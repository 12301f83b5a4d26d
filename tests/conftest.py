import ctypes
import gc
import signal
from functools import cache
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from llvmlite.binding import ExecutionEngine

from pmshrink._base import memory

# The libraries and the collected tests are millions of objects that live to the end. Searching
# them for garbage again and again would take several percent of the run.
gc.disable()

matplotlib.use("Agg")
settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_configure():
    # A script's background job starts with SIGINT ignored, so the tests' own Ctrl-C would never
    # arrive. Once it has a handler here, the tests' subprocesses answer it too.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def memory_limit_read_once():
    """Every model and file asks for the limit, and reading it takes 2% of the quick tests' time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "total_memory", cache(memory.total_memory))
        yield


@pytest.fixture(scope="session", autouse=True)
def compiled_modules_found_by_address():
    """llvmlite searches all earlier modules for each new one, and the tests compile thousands."""
    search, add, added = ExecutionEngine._find_module_ptr, ExecutionEngine.add_module, {}

    def address(pointer):
        return ctypes.cast(pointer, ctypes.c_void_p).value

    def add_module(engine, module):
        added[address(module._ptr)] = module
        add(engine, module)

    def find_module(engine, pointer):
        return added.get(address(pointer)) or search(engine, pointer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ExecutionEngine, "add_module", add_module)
        patch.setattr(ExecutionEngine, "_find_module_ptr", find_module)
        yield


@pytest.fixture
def terminal(monkeypatch):
    """Make stderr pass for a terminal, where even a short job shows a progress bar."""
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")


@pytest.fixture(scope="session")
def shared():
    """The path of a file beside the checkout, such as "data/heart.csv"; skips if it is absent."""

    def locate(name):
        if not (SHARED / name).exists():
            pytest.skip(f"../shared/{name} is absent")
        return SHARED / name

    return locate
