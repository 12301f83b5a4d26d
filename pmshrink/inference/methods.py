"""The table of methods. A method's module is imported when it is asked for."""

from collections.abc import Callable, Collection, Mapping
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


def resolve(method: str, problem: Problem, options: Collection[str] = ()) -> str:
    """Name the method to run. For "auto", it is Gibbs if that covers the model and options."""
    if one_of("method", method, ["auto", *METHODS]) != "auto":
        return method
    gibbs, nuts = _option_names("gibbs"), _option_names("nuts")
    _require_known("auto", options, [*dict.fromkeys(nuts + gibbs)])
    if any(name not in gibbs for name in options):
        return "nuts"
    if any(name not in nuts for name in options) or not _module("gibbs").unsupported(problem):
        return "gibbs"
    return "nuts"


def sampler(method: str, options: Mapping[str, Any]) -> Callable[[Problem, Settings], Posterior]:
    """Give a method's sampling function, with its options checked and filled in."""
    home, function = METHODS[one_of("method", method, METHODS)]
    _require_known(method, options, _option_names(home))
    module = _module(home)
    run = partial(getattr(module, function), options=module.Options(**options))
    # PyTensor, numba and nutpie go on importing throughout a first fit.
    return whole_imports()(run)


def _option_names(home: str) -> list[str]:
    return [field.name for field in fields(_module(home).Options)]


def _require_known(method: str, options: Collection[str], known: list[str]) -> None:
    for name in options:
        if name not in known:
            raise TypeError(
                f"The method {method!r} has no option {name!r}. Its options are "
                f"{', '.join(known)}.{suggestion(name, [*known, *_COMMON])}"
            )


@whole_imports()
def _module(name: str) -> Any:
    return import_module(f"pmshrink.inference.{name}.method")
