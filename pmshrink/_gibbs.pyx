# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, cpow=True
# cython: auto_pickle=False, binding=False
"""The state and the moves of one Gibbs chain. docs/gibbs.md is the guide to _kernels/gibbs/."""

cimport cython
cimport numpy as cnp
from libc.math cimport (
    INFINITY, M_PI, NAN, atanh, exp, expm1, fabs, fmax, fmin, hypot, isfinite, isnan, lgamma, log,
    log1p, sinh, sqrt, tanh,
)
from libc.string cimport memcmp
from numpy.random cimport bitgen_t

from pmshrink._algebra cimport (
    BLOCK, add_inner, add_multiple, add_outer, cholesky, clear, copy, cross, dot, fill_gram,
    multiply, product, qr, rotate, set_multiple, solve, solve_transposed, sum_logs,
    times_transposed,
)
from pmshrink._variates cimport (
    accepts, bits_of, exponential, fill_half_t, fill_normal, gamma, half_t, inverse_gaussian,
    normal, polya_gamma, random_sign, uniform,
)

import numpy as np

cnp.import_array()

# Each file uses only those above it.
include "_kernels/gibbs/sums.pxi"
include "_kernels/gibbs/move.pxi"
include "_kernels/gibbs/densities.pxi"
include "_kernels/gibbs/likelihoods/base.pxi"

include "_kernels/gibbs/state/groups.pxi"
include "_kernels/gibbs/state/quadratics.pxi"
include "_kernels/gibbs/state/prior.pxi"
include "_kernels/gibbs/state/rows.pxi"
include "_kernels/gibbs/state/thresholds.pxi"
include "_kernels/gibbs/state/coefficients.pxi"
include "_kernels/gibbs/state/predictors.pxi"
include "_kernels/gibbs/state/marginal.pxi"
include "_kernels/gibbs/state/visits.pxi"

include "_kernels/gibbs/moves/collapsed.pxi"
include "_kernels/gibbs/moves/visited.pxi"
include "_kernels/gibbs/moves/held.pxi"
include "_kernels/gibbs/moves/survey.pxi"
include "_kernels/gibbs/moves/scan.pxi"
include "_kernels/gibbs/moves/curves.pxi"
include "_kernels/gibbs/moves/shares.pxi"
include "_kernels/gibbs/moves/centred.pxi"
include "_kernels/gibbs/moves/surrogate.pxi"
include "_kernels/gibbs/moves/fixed.pxi"
include "_kernels/gibbs/moves/plain.pxi"
include "_kernels/gibbs/moves/blocks.pxi"
include "_kernels/gibbs/moves/columns.pxi"
include "_kernels/gibbs/moves/rare.pxi"
include "_kernels/gibbs/moves/groups.pxi"
include "_kernels/gibbs/moves/covariance.pxi"

include "_kernels/gibbs/likelihoods/normal.pxi"
include "_kernels/gibbs/likelihoods/logistic.pxi"
include "_kernels/gibbs/likelihoods/counts.pxi"
include "_kernels/gibbs/likelihoods/gamma.pxi"
include "_kernels/gibbs/likelihoods/hazards.pxi"
include "_kernels/gibbs/likelihoods/grades.pxi"
include "_kernels/gibbs/likelihoods/classes.pxi"

include "_kernels/gibbs/record.pxi"


cdef inline double* data_of(array):
    return <double*> cnp.PyArray_DATA(array)


cdef array_of(Py_ssize_t size, double* values):
    array = np.empty(size)
    copy(size, values, data_of(array))
    return array


cdef fill(Py_ssize_t size, double* out, values):
    array = np.array(values, float).reshape(size)
    copy(size, data_of(array), out)


cdef class State:
    """One chain's parameters, and the loop of its sweeps. One thread at a time may use it."""

    cdef readonly Control control
    cdef readonly list predictors
    cdef Prior prior
    cdef long adapted
    #: The sweeps made so far. Another thread may read it.
    cdef readonly long sweeps

    def __init__(self, regression, mixture, list terms, generator):
        parts = regression.by_predictor
        effects = [Effects(regression.kernel(part), terms) for part in parts]
        self.control = Control(generator)
        size = len(parts) * len(regression.column_size)
        self.prior = Prior(regression, mixture, size, effects[0])
        self.predictors = [
            Predictor(part, self.control, self.prior, effects[k], k) for k, part in enumerate(parts)
        ]

    def place(self, point):
        """Move to a `Point`: see inference/gibbs/chain.py."""
        cdef Predictor one
        cdef Scales* scales = &self.prior.scales
        scales.tau, scales.slab_precision, scales.sigma = point.tau, 1 / point.slab**2, point.sigma
        fill(self.prior.blocks, scales.units, point.units)
        fill(self.prior.size, self.prior.local, point.local)
        sds = np.array(point.effect_sds, float).reshape(self.prior.effects.sd_count)
        pairs = np.array(point.effect_correlations, float).reshape(self.prior.effects.pair_count)
        self.prior.effects.set_scales(point.sigma, data_of(sds), data_of(pairs))
        by_predictor = [np.split(x, len(self.predictors)) for x in (point.beta, point.effects)]
        for one, beta, effects in zip(self.predictors, *by_predictor):
            fill(one.rows.columns, one.own.all, beta)
            fill(one.effects.size, one.effects.noted, effects)
            fill(one.data.parameter_count, one.data.parameters, point.parameters)
            one.data.refresh()
            one.rows.fill_fit(one.own.all, one.fit)
            one.effects.restore(one.fit)
            one.update_density()
        self.control.raise_any_error()

    def values(self):
        """Give the fields of the present `Point`."""
        cdef Predictor one
        cdef Scales scales = self.prior.scales
        beta, effects = [], []
        for one in self.predictors:
            one.effects.note(one.fit)
            beta.append(array_of(one.rows.columns, one.own.all))
            effects.append(array_of(one.effects.size, one.effects.noted))
        sds, pairs = np.empty(self.prior.effects.sd_count), np.empty(self.prior.effects.pair_count)
        self.prior.effects.read_scales(scales.sigma, data_of(sds), data_of(pairs))
        local, slab = array_of(self.prior.size, self.prior.local), 1 / sqrt(scales.slab_precision)
        own = array_of(self.prior.data.parameter_count, self.prior.data.parameters)
        groups = np.hstack(effects), sds, pairs
        units = array_of(self.prior.blocks, scales.units)
        return np.hstack(beta), local, scales.tau, slab, scales.sigma, own, *groups, units

    cdef int advance(self, Move sweep, long sweeps, bint adapts) except -1 nogil:
        for _ in range(sweeps):
            if self.control.is_interrupted:
                break
            self.adapted += adapts
            self.control.adaptation = 1 / sqrt(4.0 + self.adapted) if adapts else 0
            sweep.run(False)
            self.sweeps += 1
        if self.control.is_interrupted:
            self.control.raise_any_error()

    def warm_up(self, Move sweep not None, long sweeps):
        """Repeat a sweep while its moves tune themselves."""
        with nogil:
            self.advance(sweep, sweeps, True)
        self.control.refused = self.control.worst_condition = 0

    def run(self, Move sweep not None, long sweeps):
        with nogil:
            self.advance(sweep, sweeps, False)

    def record(self, Move sweep not None, gaps, Record record not None):
        """Make as many sweeps as each of the `gaps` says, and record a draw after each."""
        gaps = np.array(gaps, np.long).reshape(record.rows - record.row)
        cdef long* first = <long*> cnp.PyArray_DATA(gaps)
        cdef long sweeps, count = len(gaps)
        with nogil:
            for sweeps in first[:count]:
                self.advance(sweep, sweeps, False)
                if self.control.is_interrupted:
                    break
                record.run(False)
