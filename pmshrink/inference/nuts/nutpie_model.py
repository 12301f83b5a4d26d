"""The adapter that hands a `Density` to nutpie.

`nutpie.compile_pymc_model` fixes the number of parameters in the code that it compiles. These C
callbacks read it when called, so one compilation serves data of every shape.
"""

import threading
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numba
import numpy as np
from numba import types
from nutpie.compile_pymc import CompiledPyMCModel

from pmshrink._base.arrays import Floats
from pmshrink.inference.density import Density, Program

#: The one variable in the trace.
POINT = "point"

_DOUBLES = types.CPointer(types.float64)
_DIVERGED, _FAILED = 3, -1  # nutpie recovers from a positive status, and stops at a negative one
_callbacks: WeakKeyDictionary[Program, Any] = WeakKeyDictionary()
_lock = threading.Lock()


def nutpie_model(density: Density, centre: Floats) -> CompiledPyMCModel:
    """Wrap a density as a model that nutpie can sample, with starts around `centre`."""
    with _lock:
        if density.program not in _callbacks:
            _callbacks[density.program] = _density_callback(density.program.function)
        callback, copy = _callbacks[density.program], _copy_callback()
    # A callback gets one pointer: to two lengths, the layout, and then the buffer's doubles.
    lengths = [len(density.layout), len(density.buffer)]
    user_data = np.concatenate([lengths, density.layout, density.buffer.view(np.int64)])
    return CompiledPyMCModel(
        compiled_logp_func=callback,
        compiled_expand_func=copy,
        initial_point_func=lambda seed: density.start(np.random.default_rng(seed), centre),
        user_data=user_data,
        _n_dim=density.size,
        n_expanded=density.size,
        shape_info=([POINT], [slice(0, density.size)], [(density.size,)]),
        _shapes={POINT: (density.size,)},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )


def _density_callback(function: Any) -> Any:
    @numba.cfunc(types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr))
    def callback(size: int, point: Any, gradient_out: Any, value_out: Any, user_data: Any) -> int:
        lengths = numba.carray(user_data, 2, np.int64)
        split = 2 + lengths[0]
        layout = numba.carray(user_data, split, np.int64)[2:]
        buffer = numba.carray(user_data, split + lengths[1], np.float64)[split:]
        try:
            value, gradient = function(numba.carray(point, size), buffer, layout)
        except Exception:
            return _FAILED
        value_out[0] = check = value
        for j in range(len(gradient)):
            gradient_out[j] = gradient[j]
            check += gradient[j]
        return 0 if np.isfinite(check) else _DIVERGED

    return callback


@cache
def _copy_callback() -> Any:
    @numba.cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr))
    def callback(size: int, stored: int, point: Any, out: Any, user_data: Any) -> int:
        for j in range(size):
            out[j] = point[j]
        return 0

    return callback
