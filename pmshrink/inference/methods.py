"""The table of methods. A method's module is imported when it is asked for."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from importlib import import_module
from typing import Any

from pmshrink._base.interrupts import whole_imports
from pmshrink._base.options import one_of, suggestion
from pmshrink.inference.problem import Posterior, Problem, Settings

#: Each method's module in this package, which has an `Options` class, and its function there.
METHODS = {
    "nuts": ("nuts", "sample"),
    "advi": ("advi", "sample"),
    "fullrank_advi": ("advi", "sample_fullrank"),
    "gibbs": ("gibbs", "sample"),
}
_COMMON = ("draws", "chains", "seed", "progress", "n_jobs")


def resolve(method: str, problem: Problem) -> str:
    """The method itself; for "auto", Gibbs on wide data that it supports, and otherwise NUTS."""
    if one_of("method", method, ["auto", *METHODS]) != "auto":
        return method
    rows, columns = problem.X.shape
    return "gibbs" if columns > rows and _module("gibbs").unsupported(problem) is None else "nuts"


def sampler(method: str, options: Mapping[str, Any]) -> Callable[[Problem, Settings], Posterior]:
    """The method's function, with its options checked and filled in."""
    home, function = METHODS[one_of("method", method, METHODS)]
    module = _module(home)
    known = [field.name for field in fields(module.Options)]
    for name in options:
        if name not in known:
            raise TypeError(
                f"The method {method!r} has no option {name!r}. Its options are "
                f"{', '.join(known)}.{suggestion(name, [*known, *_COMMON])}"
            )
    return partial(_sample, getattr(module, function), module.Options(**options))


@whole_imports()  # PyTensor, numba and nutpie go on importing throughout a first fit
def _sample(
    function: Callable[..., Posterior], options: Any, problem: Problem, settings: Settings
) -> Posterior:
    return function(problem, settings, options)


@whole_imports()
def _module(name: str) -> Any:
    return import_module(f"pmshrink.inference.{name}.method")
