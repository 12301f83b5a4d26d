"""Checks of users' options, with errors that name the option."""

import difflib
import math
import os
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from joblib.parallel import get_active_backend

type Seed = int | np.random.Generator | None


def one_or_many(given: Any) -> Iterable[Any]:
    """Read an option that takes one value or several as an iterable. A string is one value."""
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else given


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a path, not {type(path).__name__}.")
    return Path(path).expanduser()


def whole_number(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {value:,}.")
    return int(value)


def _real(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    return float(value)


def positive(name: str, value: object) -> float:
    number = _real(name, value)
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}.")
    return number


def fraction(name: str, value: object) -> float:
    number = _real(name, value)
    if not 0 < number < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value}.")
    return number


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of[T](name: str, value: T, allowed: Iterable[object]) -> T:
    allowed = list(allowed)
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
    return value


def suggestion(word: object, known: Iterable[object]) -> str:
    """Write " Did you mean ...?" with the known name nearest to `word`, or "" if none is near."""
    by_folded = {str(name).casefold(): name for name in known}
    nearest = difflib.get_close_matches(str(word).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def generator(seed: Seed) -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole_number("seed", seed, minimum=0))


def draw_seed(rng: np.random.Generator) -> int:
    """Draw an integer seed that every sampler accepts."""
    return int(rng.integers(2**31 - 1))


def worker_count(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of cores.

    None means what `joblib.parallel_config` has set, or else every core. Negative values count back
    from every core, as in joblib.
    """
    if n_jobs is None:
        _, configured = get_active_backend()
        n_jobs = -1 if configured is None else configured
    count = whole_number("n_jobs", n_jobs, minimum=-(2**31))
    if count == 0:
        raise ValueError("n_jobs must not be 0. Use None for every core.")
    return count if count > 0 else max(1, joblib.cpu_count() + 1 + count)
