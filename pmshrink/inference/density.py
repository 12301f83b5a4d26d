"""A problem's log density and gradient, compiled once for every problem of its structure.

The compiled function takes `(point, buffer, layout)`. `point` holds the unconstrained free
variables, `buffer` all the data, and `layout` the integers that cut both into arrays. Nothing of a
particular problem is compiled in, so PyTensor's on-disk cache also serves later processes.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pytensor.graph import ancestors, graph_replace, rewrite_graph, vectorize_graph

from pmshrink._base.arrays import Floats, blocks
from pmshrink.inference.graph import Inputs, build_graph, graph_inputs, structure
from pmshrink.inference.modes import Mode
from pmshrink.inference.parameterization import Parameterization
from pmshrink.inference.problem import Posterior, Problem

_ABSURD = 1e3  # nats
_LOG_WIDENINGS = np.arange(100.0)
_MAX_PROGRAMS = 32
_programs: OrderedDict[Hashable, "Program"] = OrderedDict()
# Held while building: PyTensor's configuration is global, and a second thread should wait for the
# first one's result.
_lock = threading.Lock()


class Program:
    """The compiled functions of one structure. It holds no data."""

    def __init__(self, problem: Problem, parameterization: Parameterization, inputs: Inputs):
        blanks = {name: np.ones((2,) * value.ndim) for name, value in inputs.data.items()}
        model, parameters = build_graph(problem, parameterization, blanks)
        free = sorted(model.free_RVs, key=lambda variable: variable.ndim)
        #: Each free variable's dim, or None for a scalar, in their order in a point.
        self.dims = {rv.name: model.named_vars_to_dims.get(rv.name, [None])[0] for rv in free}
        sources = (
            set(ancestors([parameters.dispersion])) if parameters.dispersion is not None else ()
        )
        self.dispersion = next((rv.name for rv in free if rv in sources), None)
        self._data_names = sorted(blanks, key=lambda name: blanks[name].ndim)

        values = {rv.name: model.rvs_to_values[rv] for rv in free}
        data = {name: model[name] for name in self._data_names}
        #: A numba function, from `(point, buffer, layout)` to the log density and its gradient.
        self.function = _compile_density(model.logp(), values, data)

        outputs = {name: value for name, value in vars(parameters).items() if name != "scales"}
        outputs = {name: value for name, value in outputs.items() if value is not None}
        outputs |= parameters.scales
        self.scale_names = tuple(parameters.scales)
        self._output_names = tuple(outputs)
        self._transform = _compile_transform(
            model.replace_rvs_by_values(list(outputs.values())), values, data
        )

    def pack(self, inputs: Inputs) -> tuple[Floats, np.ndarray, dict[str, slice]]:
        """The buffer, the layout, and each free variable's place in a point."""
        layout, places, start = [], {}, 0
        for name, dim in self.dims.items():
            places[name] = slice(start, start + (1 if dim is None else inputs.lengths[dim]))
            start = places[name].stop
            layout += [] if dim is None else [start]
        arrays, start = [inputs.data[name] for name in self._data_names], 0
        for array in arrays:
            start += array.size
            layout += [start, *array.shape[1:]] if array.ndim else []
        return np.concatenate([a.ravel() for a in arrays]), np.array(layout, np.int64), places

    def transform(self, values: list[Floats], data: Mapping[str, Floats]) -> dict[str, Floats]:
        """The parameters at draws of the free variables; those that are fixed have no draw axis."""
        with _lock:  # a PyTensor function keeps its arguments in shared storage
            results = self._transform(*values, *[data[name] for name in self._data_names])
        return dict(zip(self._output_names, results, strict=True))


class Density:
    """A problem's log density over unconstrained points, with the Jacobian and all constants."""

    def __init__(self, problem: Problem, parameterization: Parameterization) -> None:
        inputs = graph_inputs(problem, parameterization)
        self.problem = problem
        self.program = _program(problem, parameterization, inputs)
        self.buffer, self.layout, self.places = self.program.pack(inputs)
        self.size = max(place.stop for place in self.places.values())
        #: A point near the bulk of the posterior, and roughly the posterior's SDs.
        self.guess, self.spread = np.zeros(self.size), np.ones(self.size)
        guesses = dict(inputs.guesses)
        if self.program.dispersion is not None:
            guesses[self.program.dispersion] = inputs.dispersion_guess
        for name in self.places.keys() & guesses.keys():
            self.guess[self.places[name]], self.spread[self.places[name]] = guesses[name]
        self._data = inputs.data | {"matrix": np.empty((0, 0))}  # the buffer has the one copy
        self._widen_prior([self.places[name] for name in self.places.keys() - guesses.keys()])

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The log density and its gradient."""
        value, gradient = self.program.function(point, self.buffer, self.layout)
        return float(value), gradient

    def start(self, rng: np.random.Generator, centre: Floats | None = None) -> Floats:
        """A dispersed starting point, by default around the guess."""
        centre = self.guess if centre is None else centre
        return centre + self.spread * rng.uniform(-2, 2, self.size)

    def centre_of(self, mode: Mode) -> Floats:
        """The guess, moved to the mode's effects and to prior scales that admit them."""
        effects = self.places["beta_z"]
        scales = [
            at for name, at in self.places.items() if name.startswith("beta_") and at != effects
        ]
        point = self.guess.copy()
        point[effects] = 1  # the coefficients are proportional to these
        # Raise all the scales together, and then lower each as far as the others allow.
        for moved in [scales, *([place] for place in reversed(scales))]:
            points = np.tile(point, (len(_LOG_WIDENINGS), 1))
            for place in moved:
                points[:, place] = _LOG_WIDENINGS[:, None]
            with np.errstate(all="ignore"):
                found = self.posterior(points[None], np.random.default_rng(0), stats={})
            least = np.argmax(np.median(found.variances[0], axis=1) >= mode.scale**2)
            point, units = points[least], found.coefficients[0, least, self.problem.penalized]
        point[effects] = mode.effects / units if mode.scale else 0
        return point

    def posterior(self, points: Floats, rng: np.random.Generator, **fields: Any) -> Posterior:
        """From chains x draws x size points. `fields` are `stats` and what follows it."""
        shape, flat = points.shape[:2], points.reshape(-1, self.size)
        penalized, scale_names = self.problem.penalized, self.program.scale_names
        coefficients = np.empty((len(flat), len(penalized)))
        variances = np.empty((len(flat), penalized.sum()))
        has_dispersion = self.program.dispersion is not None
        names = ["intercept", *scale_names, *["dispersion"] * has_dispersion]
        scalars = {name: np.empty(len(flat)) for name in names}
        for block in blocks(len(flat), self.size):
            values = [
                flat[block, place.start if self.program.dims[name] is None else place]
                for name, place in self.places.items()
            ]
            found = self.program.transform(values, self._data)
            coefficients[block, ~penalized] = found["unpenalized"]
            coefficients[block, penalized] = found["penalized"]
            if penalized.any():
                scale = found["prior_scale"]
                scale = scale if scale.ndim == 2 else scale[..., None]
                variances[block] = self.problem.prior.variances(scale, found["penalized"], rng)
            for name in names:
                scalars[name][block] = found[name]
        return Posterior(
            intercept=scalars["intercept"].reshape(shape),
            coefficients=coefficients.reshape(*shape, coefficients.shape[1]),
            dispersion=scalars["dispersion"].reshape(shape) if has_dispersion else None,
            variances=variances.reshape(*shape, variances.shape[1]),
            scales={name: scalars[name].reshape(shape) for name in scale_names},
            contrasts=self.problem.contrasts,
            **fields,
        )

    def _widen_prior(self, scales: list[slice]) -> None:
        """Raise the guess's prior scales while it is absurdly unlikely under them.

        With very precise data the log density would otherwise start so low that rounding hides
        every change in it.
        """
        step = np.zeros(self.size)
        for place in scales:
            step[place] = 1
        while self(self.guess + step)[0] > self(self.guess)[0] + _ABSURD:
            self.guess += step


def _program(problem: Problem, parameterization: Parameterization, inputs: Inputs) -> Program:
    key = structure(problem, parameterization)
    with _lock:
        if key not in _programs:
            # Under fast math, code from the disk cache rounds differently from fresh code, and a
            # seed would not repeat the first fit on a machine.
            with pytensor.config.change_flags(floatX="float64", numba__fastmath=False):
                _programs[key] = Program(problem, parameterization, inputs)
            if len(_programs) > _MAX_PROGRAMS:
                _programs.popitem(last=False)
        _programs.move_to_end(key)
        return _programs[key]


def _compile_density(logp: Any, values: Mapping[str, Any], data: Mapping[str, Any]) -> Any:
    # Stabilizing first gives the gradient the stable forms too.
    logp = rewrite_graph(
        logp, include=["canonicalize", "stabilize", "local_remove_check_parameter"], clone=False
    )
    gradient = pt.concatenate([part.ravel() for part in pt.grad(logp, list(values.values()))])
    point, buffer, layout = pt.dvector("point"), pt.dvector("buffer"), pt.lvector("layout")
    integers = (layout[position] for position in count())
    pieces = _cut(point, values, integers) | _cut(buffer, data, integers)
    outputs = graph_replace([logp, gradient], pieces, strict=False)
    return compile_graph([point, buffer, layout], outputs, mode="NUMBA").vm.jit_fn


def _cut(flat: Any, variables: Mapping[str, Any], integers: Iterator[Any]) -> dict[Any, Any]:
    """Each variable as a piece of `flat`, as `Program.pack` lays them out: scalars come first."""
    pieces, start = {}, 0
    for variable in variables.values():
        stop = next(integers) if variable.ndim else start + 1
        piece = flat[start:stop] if variable.ndim else flat[start]
        pieces[variable] = piece.reshape((-1, next(integers))) if variable.ndim == 2 else piece
        start = stop
    return pieces


def _compile_transform(
    outputs: list[Any], values: Mapping[str, Any], data: Mapping[str, Any]
) -> Any:
    # NumPy does this for all draws in less time than compiling it would take.
    draws = {v: pt.tensor(shape=(None,) * (v.ndim + 1)) for v in values.values()}
    inputs = draws | {variable: variable.type() for variable in data.values()}
    return pytensor.function(
        list(inputs.values()),
        vectorize_graph(outputs, inputs),
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )
