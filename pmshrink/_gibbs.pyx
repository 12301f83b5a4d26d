# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, cpow=True
"""One chain of the collapsed Gibbs sampler. The moves are in _kernels/gibbs/; see docs/gibbs.md."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport (
    INFINITY, M_PI, NAN, erfc, exp, fabs, fmax, fmin, isfinite, isnan, lgamma, log, log1p, sqrt
)
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_gamma, random_standard_normal, random_standard_t
)
from scipy.linalg cimport cython_blas as blas, cython_lapack as lapack

from collections import namedtuple
from itertools import cycle

import numpy as np

include "_kernels/gibbs/move_state.pxi"
include "_kernels/gibbs/state.pxi"
include "_kernels/gibbs/algebra.pxi"
include "_kernels/gibbs/random.pxi"
include "_kernels/gibbs/densities.pxi"
include "_kernels/gibbs/marginal.pxi"
include "_kernels/gibbs/global_scales.pxi"
include "_kernels/gibbs/visits.pxi"
include "_kernels/gibbs/swaps.pxi"
include "_kernels/gibbs/local_scales.pxi"
include "_kernels/gibbs/one_by_one.pxi"
include "_kernels/gibbs/shares.pxi"
include "_kernels/gibbs/conditionals.pxi"
include "_kernels/gibbs/likelihood.pxi"
include "_kernels/gibbs/classes.pxi"
include "_kernels/gibbs/plain_moves.pxi"
include "_kernels/gibbs/groups.pxi"
include "_kernels/gibbs/sweep.pxi"
include "_kernels/gibbs/surrogate.pxi"
include "_kernels/gibbs/memory.pxi"

# By `Family.augmentation`: each file below enters the address of its `Augmentation`.
AUGMENTATIONS = {}
include "_kernels/gibbs/already_normal.pxi"
include "_kernels/gibbs/polya_gamma.pxi"
include "_kernels/gibbs/gamma_weights.pxi"
include "_kernels/gibbs/counts.pxi"
include "_kernels/gibbs/hazards.pxi"
include "_kernels/gibbs/grades.pxi"

Point = namedtuple("Point", "beta local tau slab sigma parameters effects group_sd", defaults=((), ()))


cdef bint move_given_rows(State* s) noexcept nogil:
    """All moves that need Gaussian rows. False if those can't be factored."""
    cdef bint jumps = s.prior.local == CHI and s.plan.local_steps > 0
    if jumps and s.backwards:
        jump_shares(s)
    if not move_collapsed(s):
        return False
    if jumps and not s.backwards:
        jump_shares(s)
    return True


cdef bint sweep(State* first, bint is_light) noexcept nogil:
    """False if the chain's own state can't be factored. A light sweep collapses nothing."""
    cdef State* s = first
    while s:
        if has_classes(s):
            take_turn(s)
        if has_latent_variables(s) and not augment(s):
            return False
        if is_light:
            move_one_by_one(s)
        elif not (move_corrected(s) if has_surrogate(s) else move_given_rows(s)):
            return False
        if s.stop[0]:
            return True
        if has_classes(s):
            move_class_alone(s, is_light)
        s = s.next
    move_given_coefficients(first)
    if has_classes(first):
        move_classes_together(first, is_light)
    elif has_latent_variables(first):
        move_under_plain_likelihood(first, is_light)
    else:  # for `log_joint`; in every sweep, so that recording leaves the rounding as it is
        update_fit(first)
    return True


cdef bitgen_t* bits_of(rng) except NULL:
    return <bitgen_t*> PyCapsule_GetPointer(rng.bit_generator.capsule, "BitGenerator")


def draw_polya_gamma(double trials, double z, Py_ssize_t size, rng):
    """The sampler's PG(trials, z) variates."""
    cdef bitgen_t* bits = bits_of(rng)
    return np.array([polya_gamma(bits, trials, z) for _ in range(size)])


cdef class Chain:
    """Call `follow` and `place` before running it. One thread at a time may use it and `rng`.

    With several linear predictors, their coefficients and local scales come one after another.
    """

    cdef list parts
    cdef State* s  # the first predictor's
    cdef object rng
    cdef int stop
    cdef long adapted
    #: Sweeps made so far; another thread may read it.
    cdef readonly long sweeps

    def __init__(self, regression, prior, rng):
        cdef Coefficients part
        self.rng = rng
        self.parts = [Coefficients(each, prior, rng) for each in regression.by_predictor]
        for part in reversed(self.parts):
            part.s.next, part.s.stop, self.s = self.s, &self.stop, &part.s
        for part in self.parts:
            part.s.first, part.s.groups.ratio = self.s, self.s.groups.ratio

    def follow(self, *plans):
        """Use this mix of moves from now on: one plan for all linear predictors, or one each."""
        for part, plan in zip(self.parts, cycle(plans)):
            follow_plan(part, plan)

    def place(self, point):
        cdef Coefficients part
        split = [np.split(np.asarray(x), len(self.parts)) for x in (point.beta, point.local, point.effects)]
        for part, beta, local, effects in zip(self.parts, *split):
            part.arrays["effects"][:] = effects
            part.arrays["group_ratio"][:] = np.divide(point.group_sd, point.sigma)
            part.arrays["beta"][:], part.arrays["local"][:] = beta, local
            part.arrays["parameters"][:] = point.parameters
            part.s.local_total = dot(part.s.penalized, part.s.local, part.s.local)
            part.s.scales = Scales(point.tau, 1 / (point.slab * point.slab), point.sigma)
            part.s.gram_is_current, part.s.likelihood.constant_at = False, NAN
            fill_fit(&part.s, part.s.free_beta, part.s.likelihood.fit)
            restore_effects(&part.s)
            refresh_fit(&part.s)

    def point(self):
        cdef Scales scales = self.s.scales
        for part in self.parts:
            note_effects(&(<Coefficients> part).s)
        beta, local, own, effects = [
            np.concatenate([(<Coefficients> part).arrays[name] for part in self.parts])
            for name in ("beta", "local", "parameters", "effects")
        ]
        slab, sds = 1 / sqrt(scales.slab_precision), [group_sd(self.s, t) for t in range(self.s.groups.terms)]
        return Point(beta, local, scales.tau, slab, scales.sigma, own, effects, np.array(sds))

    cdef int advance(self, long sweeps, bint adapt) except -1 nogil:
        cdef State* s
        cdef long _, turn
        if self.s.moves.collapse_above == NULL:
            raise RuntimeError("The chain has no plan to follow.")
        for _ in range(sweeps):
            if self.s.stop[0]:
                break
            self.adapted += adapt
            s = self.s
            while s:
                s.adaptation = 1 / sqrt(4.0 + self.adapted) if adapt else 0
                if self.sweeps % 256 == 0:  # a Gram matrix that is only ever rescaled would drift
                    s.gram_is_current = False
                s = s.next
            for turn in range(1 + self.s.plan.light_sweeps):
                if not (self.s.stop[0] or sweep(self.s, turn > 0)):
                    raise FloatingPointError("the covariance of the outcome could not be factored")
            self.sweeps += 1
        return 0

    def run(self, long sweeps):
        with nogil:
            self.advance(sweeps, False)

    def warm_up(self, long sweeps):
        """Run while adapting the step sizes. Returns the fields of each predictor's `Survey`."""
        cdef Coefficients part
        for part in self.parts:
            start_survey(&part.s)
        with nogil:
            self.advance(sweeps, True)
        for part in self.parts:
            part.s.refused = part.s.worst_condition = 0
        return [survey(each) for each in self.parts]

    def record(
        self,
        long thin,
        const Py_ssize_t[::1] position,
        double[:, :, ::1] coefficients,
        double[:, :, ::1] effects,
        double[:, ::1] variances,
        double[:, ::1] scalars,
    ):
        """Fill a row of each array every `thin` sweeps.

        `coefficients` is draws x linear predictors x columns, and column j after the intercept
        goes to `position[j]`. `variances` are summed over the predictors. The scalars are tau (or
        R2), c, sigma, the log joint density, each intercept's distance from its prior mean, the
        augmentation's own parameters, and the group SDs. `effects` is like `coefficients`, by group
        level. Both are centred on their mean over any classes.
        """
        cdef State* s = self.s
        cdef Py_ssize_t draw, j, draws = scalars.shape[0], count = len(self.parts)
        if not (
            position.shape[0] == coefficients.shape[2] == s.free + s.penalized - 1
            and coefficients.shape[0] == variances.shape[0] == draws
            and coefficients.shape[1] == count
            and variances.shape[1] == s.penalized
            and scalars.shape[1] == 4 + count + s.likelihood.parameter_count + s.groups.terms
            and (effects.shape[0], effects.shape[1], effects.shape[2]) == (draws, count, s.groups.levels)
        ):
            raise ValueError("The arrays' shapes don't fit the chain's model.")
        with nogil:
            for draw in range(draws):
                self.advance(thin, False)
                if self.s.stop[0]:
                    break
                record_coefficients(s, position, coefficients[draw], variances[draw], &scalars[draw, 4])
                scalars[draw, 0] = r2_of(s) if s.prior.local == CHI else s.scales.tau
                scalars[draw, 1] = 1 / sqrt(s.scales.slab_precision)
                scalars[draw, 2] = s.scales.sigma
                scalars[draw, 3] = log_joint(s)
                for j in range(s.likelihood.parameter_count):
                    scalars[draw, 4 + count + j] = s.likelihood.parameters[j]
                for j in range(s.groups.terms):
                    scalars[draw, 4 + count + s.likelihood.parameter_count + j] = group_sd(s, j)
                record_effects(s, effects[draw])

    def interrupt(self):
        """From any thread: make the running call, and all later ones, return unfinished."""
        self.s.stop[0] = 1

    @property
    def refused(self):
        """Proposals since warm-up that were rejected because their density was not a number."""
        return sum([(<Coefficients> part).s.refused for part in self.parts])

    @property
    def corrections_passed(self):
        """Sweeps so far whose proposal from a surrogate likelihood was accepted."""
        return min([(<Coefficients> part).s.likelihood.surrogate.accepted for part in self.parts])

    @property
    def worst_condition(self):
        """A bound on the condition numbers behind the draws since warm-up."""
        return max([(<Coefficients> part).s.worst_condition for part in self.parts])


cdef void record_coefficients(
    State* first, const Py_ssize_t[::1] position, double[:, ::1] slopes, double[::1] variances,
    double* intercepts
) noexcept nogil:
    cdef Py_ssize_t j, k, count = slopes.shape[0], columns = slopes.shape[1]
    cdef double* mean = first.column_work
    cdef State* s = first
    clear(1 + columns, mean)
    while s and count > 1:
        add_multiple(1 + columns, 1. / count, s.free_beta, mean)
        s = s.next
    s = first
    for k in range(count):
        intercepts[k] = s.free_beta[0] - mean[0]
        for j in range(columns):
            slopes[k, position[j]] = s.free_beta[1 + j] - mean[1 + j]
        for j in range(s.penalized):
            variances[j] = variance_at(&s.scales, s.local[j]) + (variances[j] if k else 0)
        s = s.next


cdef void record_effects(State* first, double[:, ::1] effects) noexcept nogil:
    cdef Py_ssize_t k, level, count = effects.shape[0]
    cdef State* s
    cdef double mean
    for level in range(effects.shape[1]):
        s, mean = first, 0
        for k in range(count):
            effects[k, level] = effect_of(s, s.likelihood.fit, level)
            mean, s = mean + effects[k, level] / count, s.next
        for k in range(count if count > 1 else 0):
            effects[k, level] -= mean
