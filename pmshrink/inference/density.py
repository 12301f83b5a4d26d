"""A problem's log density and gradient, compiled once for every problem of its structure.

The compiled function takes `(point, buffer, layout)`. `point` holds the unconstrained free
variables, `buffer` all the data, and `layout` the integers that cut both into arrays. Nothing of a
particular problem is compiled in, so PyTensor's on-disk cache also serves later processes.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numba import types
from pymc.pytensorf import compile as compile_graph
from pytensor.graph import ancestors, graph_replace, rewrite_graph, vectorize_graph

from pmshrink._base.arrays import Floats, chunks
from pmshrink.data import BLOCK_EFFECTS
from pmshrink.inference.dense_blocks import scales_by_name
from pmshrink.inference.graph import GraphInputs, build_graph, graph_inputs, structure
from pmshrink.inference.modes import Mode
from pmshrink.inference.parameterization import Parameterization
from pmshrink.inference.problem import Posterior, Problem
from pmshrink.results.draws import INTERCEPT, ParameterDraws

_VECTOR = types.float64[::1]
#: The numba signature of `Program.function`.
SIGNATURE = types.Tuple((types.float64, _VECTOR))(_VECTOR, _VECTOR, types.int64[::1])

_ABSURD = 1e3  # nats
_WIDENINGS = 100
_MAX_PROGRAMS = 32
_programs: OrderedDict[Hashable, "Program"] = OrderedDict()
# Held while building: PyTensor's configuration is global, and a second thread should wait for the
# first one's result.
_lock = threading.Lock()


class Program:
    """The compiled functions of all problems with one structure. It holds no data."""

    def __init__(self, problem: Problem, parameterization: Parameterization, inputs: GraphInputs):
        model, added = build_graph(problem, parameterization, inputs)
        free = sorted(model.free_RVs, key=lambda variable: variable.ndim)
        #: Each free variable's dim, or None for a scalar, in their order in a point.
        self.dims = {rv.name: model.named_vars_to_dims.get(rv.name, [None])[0] for rv in free}
        #: The names of the prior's free variables, as in `PriorVariables`; "" for no effects.
        self.effects = getattr(added.prior.effects, "name", "")
        self.scales = [rv.name for rv in free if rv in added.prior.scales]
        #: For each of the other free variables, its key in `GraphInputs.guesses`.
        self.guessed = {
            source.name: key
            for key, variable in added.guessed().items()
            if variable is not None
            for source in ([variable] if variable in free else ancestors([variable]))
            if source in free
        }
        values, data = [model.rvs_to_values[rv] for rv in free], model.data_vars
        #: A numba function, from `(point, buffer, layout)` to the log density and its gradient.
        self.function = _compile_density(model.logp(), values, data)

        named = {INTERCEPT: added.intercept, **added.named}
        for block in problem.obs.blocks:
            named |= {name: added.of_blocks[name] for name in block.shapes(())}
        self.named, self.shares = list(named), "block" in inputs.lengths
        #: Whether each of the prior's reported scales is by block.
        self.reported = {name: x.ndim > 0 for name, x in added.prior.reported.items()}
        outputs = [added.unpenalized, added.prior.coefficients, pt.as_tensor(added.prior.scale)]
        outputs += [*named.values(), *added.prior.reported.values()]
        self._transform = _compile_transform(model.replace_rvs_by_values(outputs), values, data)

    def pack(self, inputs: GraphInputs) -> tuple[Floats, np.ndarray, dict[str, slice]]:
        """Lay out a problem's inputs as a buffer, its layout, and the free variables' places."""
        layout, places, start = [], {}, 0
        for name, dim in self.dims.items():
            places[name] = slice(start, start + (1 if dim is None else inputs.lengths[dim]))
            start = places[name].stop
            layout += [] if dim is None else [start]
        arrays, start = sorted(inputs.arrays(), key=np.ndim), 0
        for array in arrays:
            start += array.size
            layout += [start, *array.shape[1:]] if array.ndim else []
        return np.concatenate([a.ravel() for a in arrays]), np.array(layout, np.int64), places

    def transform(self, values: list[Floats], data: list[Floats]) -> list[Floats]:
        """Compute the model's parameters from draws of the free variables.

        They are the unpenalized slopes, the penalized ones, the prior's scale, `named` and
        `reported`. Whatever is fixed has no draw axis.
        """
        with _lock:  # a PyTensor function keeps its arguments in shared storage
            return self._transform(*values, *data)


class Density:
    """A problem's log density over unconstrained points, with the Jacobian and all constants."""

    def __init__(self, problem: Problem, parameterization: Parameterization) -> None:
        inputs = graph_inputs(problem, parameterization)
        self.problem = problem
        self._penalized = np.tile(problem.penalized, problem.family.predictors)
        self.program = _program(problem, parameterization, inputs)
        self.buffer, self.layout, self.places = self.program.pack(inputs)
        self.size = max(place.stop for place in self.places.values())
        #: A point near the bulk of the posterior, and roughly the posterior's SDs.
        self.guess, self.spread = np.zeros(self.size), np.ones(self.size)
        for name, key in self.program.guessed.items():
            self.guess[self.places[name]], self.spread[self.places[name]] = inputs.guesses[key]
        #: The places of the prior's effects, if it has said which they are, and of its scales.
        self.effects = self.places.get(self.program.effects)
        self.scales = [self.places[name] for name in self.program.scales]
        inputs.data["matrix"] = np.empty((0, 0))  # the buffer has the one copy
        self._data = inputs.arrays()
        # With very precise data, the guess can be so unlikely under typical scales that rounding
        # would hide every change in the log density.
        for wider in self.widenings(self.guess, self.scales)[1:]:
            if not self(wider)[0] > self(self.guess)[0] + _ABSURD:
                break
            self.guess = wider.copy()

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Evaluate the log density and its gradient at a point."""
        return self.program.function(np.ascontiguousarray(point), self.buffer, self.layout)

    def start(self, rng: np.random.Generator, centre: Floats | None = None) -> Floats:
        """Draw a dispersed starting point, by default around the guess."""
        centre = self.guess if centre is None else centre
        return centre + self.spread * rng.uniform(-2, 2, self.size)

    def widenings(self, point: Floats, scales: list[slice]) -> Floats:
        """Copy a point for each widening of the prior: its scales times 1, e, e^2 and so on."""
        points = np.tile(point, (_WIDENINGS, 1))
        for place in scales:
            points[:, place] += np.arange(_WIDENINGS)[:, None]
        return points

    @np.errstate(all="ignore")  # the widest priors overflow
    def penalized_at(self, points: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Compute the penalized slopes and their prior variances at each point."""
        slopes, variances, *_ = self._variables(points, rng)
        return slopes[:, self._penalized], variances

    def centre_of(self, mode: Mode) -> Floats:
        """Move the guess to a mode's effects, and to prior scales that admit them."""
        if self.effects is None:
            return self.guess
        point = self.guess.copy()
        point[self.effects] = 1  # the slopes are proportional to these
        # Raise all the scales together, and then lower each as far as the others allow.
        for moved in [self.scales, *([place] for place in reversed(self.scales))]:
            for place in moved:
                point[place] = 0
            points = self.widenings(point, moved)
            slopes, variances = self.penalized_at(points, np.random.default_rng(0))
            least = np.argmax(np.median(variances, axis=1) >= mode.scale**2)
            point = points[least]
        point[self.effects] = mode.effects / slopes[least] if mode.scale else 0
        return point

    def posterior(self, points: Floats, rng: np.random.Generator, **fields: Any) -> Posterior:
        """Make a posterior from chains x draws of points. `fields` are its remaining fields."""
        shape, count = points.shape[:2], self.problem.family.predictors
        slopes, variances, named, reported = self._variables(points.reshape(-1, self.size), rng)
        draws, centred = len(slopes), self.problem.family.axis.centred
        slopes = centred(slopes.reshape(draws, count, self.problem.X.shape[1]).mT)
        variances = variances.reshape(draws, count, variances.shape[1] // count).sum(axis=1)
        named[INTERCEPT] = centred(named[INTERCEPT].reshape(draws, count))
        for name in named.keys() & BLOCK_EFFECTS:
            named[name] = centred(np.atleast_3d(named[name]))
        return Posterior(
            parameters=ParameterDraws(slopes, named),
            variances=variances.reshape(*shape, variances.shape[1]),
            scales={name: draws.reshape(shape) for name, draws in reported.items()},
            contrasts=self.problem.contrasts,
            **fields,
        )

    def _variables(
        self, flat: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats, dict[str, Floats], dict[str, Floats]]:
        """Compute the slopes, their variances, `named` and the prior's scales at each point."""
        penalized, family = self._penalized, self.problem.family
        slopes = np.empty((len(flat), len(penalized)))
        variances = np.empty((len(flat), penalized.sum()))
        typical = {INTERCEPT: self.problem.intercept_mean} | family.guessed(1.0)
        shapes = {name: np.shape(value) for name, value in typical.items()}
        for each in self.problem.obs.blocks:
            shapes |= each.shapes(family.axis.shape)
        named = {name: np.empty((len(flat), *shapes[name])) for name in self.program.named}
        blocks, by_block = self.problem.shrunk, self.program.reported
        reported = {x: np.empty((len(flat), *[len(blocks)] * by_block[x])) for x in by_block}
        for chunk in chunks(len(flat), self.size):
            values = [
                flat[chunk, place.start if self.program.dims[name] is None else place]
                for name, place in self.places.items()
            ]
            plain, shrunk, scale, *scalars = self.program.transform(values, self._data)
            slopes[chunk, ~penalized], slopes[chunk, penalized] = plain, shrunk
            for dense in blocks[:1]:
                scale = scale if scale.ndim == 2 or self.program.shares else scale[..., None]
                variances[chunk] = dense.prior.variances(scale, shrunk, rng)
            for draws, found in zip([*named.values(), *reported.values()], scalars, strict=True):
                draws[chunk] = found
        return slopes, variances, named, scales_by_name(blocks, reported)


def _program(problem: Problem, parameterization: Parameterization, inputs: GraphInputs) -> Program:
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


def _compile_density(logp: Any, values: list[Any], data: list[Any]) -> Any:
    # Stabilizing first gives the gradient the stable forms too.
    logp = rewrite_graph(
        logp, include=["canonicalize", "stabilize", "local_remove_check_parameter"], clone=False
    )
    gradient = pt.concatenate([part.ravel() for part in pt.grad(logp, values)])
    point, buffer, layout = pt.dvector("point"), pt.dvector("buffer"), pt.lvector("layout")
    integers = (layout[position] for position in count())
    pieces = _cut(point, values, integers)
    pieces |= _cut(buffer, sorted(data, key=lambda x: x.ndim), integers)
    outputs = graph_replace([logp, gradient], pieces, strict=False)
    return _by_address(compile_graph([point, buffer, layout], outputs, mode="NUMBA").vm.jit_fn)


def _by_address(graph: Any) -> Any:
    """Wrap PyTensor's `graph(*args)` in a small function that calls it through a pointer.

    Called directly, the whole graph would be compiled anew into each caller, for seconds each.
    """
    arguments = (types.Tuple(SIGNATURE.args),)
    graph.compile(arguments)
    compiled = types.CompileResultWAP(graph.overloads[arguments])

    @numba.njit(SIGNATURE)
    def density(point: Floats, buffer: Floats, layout: Any) -> tuple[float, Floats]:
        value, gradient = compiled((point, buffer, layout))
        if len(gradient) != len(point):  # numba has printed the error, and returned empty arrays
            raise RuntimeError("The compiled log density failed.")
        return value.item(), gradient

    return density


def _cut(flat: Any, variables: list[Any], integers: Iterator[Any]) -> dict[Any, Any]:
    """Cut each variable from a flat vector, as `Program.pack` lays them out, scalars first."""
    pieces, start = {}, 0
    for variable in variables:
        stop = next(integers) if variable.ndim else start + 1
        piece = flat[start:stop] if variable.ndim else flat[start]
        pieces[variable] = piece.reshape((-1, next(integers))) if variable.ndim == 2 else piece
        start = stop
    return pieces


def _compile_transform(outputs: list[Any], values: list[Any], data: list[Any]) -> Any:
    # NumPy does this for all draws in less time than compiling it would take.
    draws = {v: pt.tensor(shape=(None,) * (v.ndim + 1)) for v in values}
    inputs = draws | {variable: variable.type() for variable in data}
    return pytensor.function(
        list(inputs.values()),
        vectorize_graph(outputs, inputs),
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )
