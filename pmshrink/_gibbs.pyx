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
include "_kernels/gibbs/shares.pxi"
include "_kernels/gibbs/conditionals.pxi"
include "_kernels/gibbs/likelihood.pxi"
include "_kernels/gibbs/plain_moves.pxi"
include "_kernels/gibbs/sweep.pxi"
include "_kernels/gibbs/surrogate.pxi"

# By `Family.augmentation`: each file below enters the address of its `Augmentation`.
AUGMENTATIONS = {}
include "_kernels/gibbs/already_normal.pxi"
include "_kernels/gibbs/polya_gamma.pxi"
include "_kernels/gibbs/gamma_weights.pxi"
include "_kernels/gibbs/counts.pxi"
include "_kernels/gibbs/hazards.pxi"

Point = namedtuple("Point", "beta local tau slab sigma parameters")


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


cdef bint sweep(State* s) noexcept nogil:
    """False if the chain's own state can't be factored."""
    if has_latent_variables(s) and not augment(s):
        return False
    if not (move_corrected(s) if has_surrogate(s) else move_given_rows(s)):
        return False
    if s.stop[0]:
        return True
    move_given_coefficients(s)
    if has_latent_variables(s):
        move_under_plain_likelihood(s)
    else:  # for `log_joint`; in every sweep, so that recording leaves the rounding as it is
        update_fit(s)
    return True


cdef bitgen_t* bits_of(rng) except NULL:
    return <bitgen_t*> PyCapsule_GetPointer(rng.bit_generator.capsule, "BitGenerator")


def draw_polya_gamma(double trials, double z, Py_ssize_t size, rng):
    """The sampler's PG(trials, z) variates."""
    cdef bitgen_t* bits = bits_of(rng)
    return np.array([polya_gamma(bits, trials, z) for _ in range(size)])


cdef class Chain:
    """Call `follow` and `place` before running it. One thread at a time may use it and `rng`."""

    cdef State s
    cdef dict arrays
    cdef object rng
    cdef int stop
    cdef long adapted
    #: Sweeps made so far; another thread may read it.
    cdef readonly long sweeps

    def __init__(self, regression, prior, rng):
        self.arrays, self.rng = {}, rng
        self.s.rng, self.s.stop = bits_of(rng), &self.stop
        self.set_likelihood(regression)
        self.set_prior(regression, prior)
        self.allocate()
        refresh_free_gram(&self.s)
        walks = <int> OWN_PARAMETER + len(self.arrays["parameters"])
        self.s.step = self.keep("step", np.full(walks, 0.5), walks)
        self.s.direction = self.indices("direction", walks)
        for walk in range(walks):
            self.s.direction[walk] = sign(&self.s)

    cdef double* keep(self, name, values, Py_ssize_t size) except? NULL:
        """The address of `values`, which is shared if it is column-major already."""
        self.arrays[name] = np.asarray(values, float).ravel("F")
        cdef const double[::1] view = self.arrays[name]
        if view.shape[0] != size:
            raise ValueError(f"{name} must hold {size} values, not {view.shape[0]}.")
        return <double*> &view[0]

    cdef double* zeros(self, name, Py_ssize_t size) except? NULL:
        return self.keep(name, np.zeros(size), size)

    cdef int* indices(self, name, Py_ssize_t size) except? NULL:
        self.arrays[name] = np.zeros(size, np.intc)
        cdef int[::1] view = self.arrays[name]
        return &view[0]

    cdef set_likelihood(self, regression):
        cdef State* s = &self.s
        cdef Likelihood* data = &s.likelihood
        given = regression.likelihood
        cdef Py_ssize_t n, columns, count = len(given.y)
        n, columns = given.X.shape
        s.free, s.penalized = regression.free, columns - regression.free
        s.column_size = self.keep("column_size", regression.column_size, s.penalized)

        data.augmentation = (<Augmentation*> <size_t> AUGMENTATIONS[regression.augmentation])[0]
        data.has_sigma, data.count = given.has_sigma, count
        data.X = self.keep("X", given.X, n * columns)
        data.y = self.keep("y", given.y, count)
        data.mass = self.keep("mass", given.mass, count)
        data.offset = self.keep("offset", given.offset, count)
        data.parameter_count = sum(map(np.size, given.own_parameters.values()))
        data.parameters = self.zeros("parameters", data.parameter_count)
        data.constants = self.keep("constants", given.constants, len(given.constants))
        data.work = self.zeros("work", len(given.constants))
        data.fit, data.trial_fit = self.zeros("fit", count), self.zeros("trial_fit", count)
        data.weight = self.zeros("weight", count)
        data.weighted_target = self.zeros("weighted_target", count)

        if given.centre is not None:
            self.set_surrogate(given)

        s.rows.count, s.rows.X = n, data.X
        s.rows.target = self.zeros("target", n) if has_latent_variables(s) else data.y
        s.rows.noise = self.keep("noise", np.ones(n), n)
        s.rows.unseen_count = regression.mass - n if data.has_sigma else 0
        s.rows.unseen_squares = given.unseen_squares
        if given.basis is not None:
            data.basis = self.keep("basis", given.basis.T, count * n)
            s.rows.X = self.zeros("reduced", n * columns)

    cdef set_surrogate(self, given):
        cdef Surrogate* surrogate = &self.s.likelihood.surrogate
        cdef Py_ssize_t count = self.s.likelihood.count
        self.s.likelihood.augmentation.draw_latent = draw_surrogate_weights
        surrogate.is_corrected = given.is_corrected
        surrogate.centre = self.keep("centre", given.centre.copy(), count)
        surrogate.expansion = <Expansion*> self.zeros("expansion", count * sizeof(Expansion) // 8)
        surrogate.hyperbola = <Hyperbola*> self.zeros("hyperbola", count * sizeof(Hyperbola) // 8)
        surrogate.old_beta = self.zeros("old_beta", self.s.free + self.s.penalized)
        surrogate.old_local = self.zeros("old_local", self.s.penalized)

    cdef set_prior(self, regression, mixture):
        cdef Prior* prior = &self.s.prior
        kinds = {"constant": CONSTANT, "exponential": EXPONENTIAL, "half_t": HALF_T, "chi": CHI}
        prior.local = kinds[mixture.local]
        prior.local_df = mixture.local_df
        prior.local_constant = half_t_constant(mixture.local_df)
        prior.samples_tau = mixture.tau is None
        prior.global_df = mixture.global_df
        prior.global_scale = mixture.global_scale
        prior.follows_noise = mixture.follows_noise
        prior.outcome_mean = regression.outcome_mean
        prior.explained, prior.unexplained = mixture.r2_shapes
        prior.has_slab = mixture.slab_scale is not None
        if prior.has_slab:
            prior.slab_shape = mixture.slab_df / 2
            prior.slab_rate = mixture.slab_df / 2 * mixture.slab_scale**2
        prior.free_sd = regression.free_sd
        prior.sigma_scale, prior.smallest_sigma = regression.sigma_scale, regression.smallest_sigma

    cdef allocate(self):
        # The largest arrays are for the worst case; pages that are never touched take no memory.
        cdef State* s = &self.s
        cdef Py_ssize_t n = s.rows.count, p = s.penalized
        s.free_beta = self.zeros("beta", s.free + p)
        s.beta = s.free_beta + s.free
        s.local = self.zeros("local", p)
        s.rows.free_gram = self.zeros("free_gram", n * n)
        s.row_work = self.zeros("row_work", n)
        s.column_work = self.zeros("column_work", n + s.free + p)
        s.local_work = self.zeros("local_work", p)
        s.block_work = self.zeros("block_work", n * BLOCK)
        allocate_moves(self)

    def follow(self, plan):
        """Use this mix of moves from now on."""
        follow_plan(self, plan)

    def place(self, point):
        self.arrays["beta"][:], self.arrays["local"][:] = point.beta, point.local
        self.arrays["parameters"][:] = point.parameters
        self.s.local_total = dot(self.s.penalized, self.s.local, self.s.local)
        self.s.scales = Scales(point.tau, 1 / (point.slab * point.slab), point.sigma)
        self.s.gram_is_current, self.s.likelihood.constant_at = False, NAN
        refresh_fit(&self.s)

    def point(self):
        cdef Scales scales = self.s.scales
        beta, local, own = [self.arrays[name].copy() for name in ("beta", "local", "parameters")]
        return Point(beta, local, scales.tau, 1 / sqrt(scales.slab_precision), scales.sigma, own)

    cdef int advance(self, long sweeps, bint adapt) except -1 nogil:
        cdef long _
        if self.s.moves.collapse_above == NULL:
            raise RuntimeError("The chain has no plan to follow.")
        for _ in range(sweeps):
            if self.s.stop[0]:
                break
            self.adapted += adapt
            self.s.adaptation = 1 / sqrt(4.0 + self.adapted) if adapt else 0
            if self.sweeps % 256 == 0:  # a Gram matrix that is only ever rescaled would drift
                self.s.gram_is_current = False
            if not sweep(&self.s):
                raise FloatingPointError("the covariance of the outcome could not be factored")
            self.sweeps += 1
        return 0

    def run(self, long sweeps):
        with nogil:
            self.advance(sweeps, False)

    def warm_up(self, long sweeps):
        """Run while adapting the step sizes. Returns the fields of a `Survey` of these sweeps."""
        start_survey(&self.s)
        with nogil:
            self.advance(sweeps, True)
        self.s.refused = self.s.worst_condition = 0
        return survey(self)

    def record(
        self,
        long thin,
        const Py_ssize_t[::1] position,
        double[:, ::1] coefficients,
        double[:, ::1] variances,
        double[:, ::1] scalars,
    ):
        """Fill a row of each array every `thin` sweeps.

        Column j after the intercept goes to `position[j]`. The scalars are the intercept's
        distance from its prior mean, tau (or R2), c, sigma, the log joint density, and then the
        augmentation's own parameters.
        """
        cdef State* s = &self.s
        cdef Py_ssize_t draw, j, draws = scalars.shape[0], columns = s.free + s.penalized - 1
        if not (
            position.shape[0] == coefficients.shape[1] == columns
            and coefficients.shape[0] == variances.shape[0] == draws
            and variances.shape[1] == s.penalized
            and scalars.shape[1] == 5 + len(self.arrays["parameters"])
        ):
            raise ValueError("The arrays' shapes don't fit the chain's model.")
        with nogil:
            for draw in range(draws):
                self.advance(thin, False)
                if s.stop[0]:
                    break
                for j in range(columns):
                    coefficients[draw, position[j]] = s.free_beta[1 + j]
                for j in range(s.penalized):
                    variances[draw, j] = variance_at(&s.scales, s.local[j])
                scalars[draw, 0] = s.free_beta[0]
                scalars[draw, 1] = r2_of(s) if s.prior.local == CHI else s.scales.tau
                scalars[draw, 2] = 1 / sqrt(s.scales.slab_precision)
                scalars[draw, 3] = s.scales.sigma
                scalars[draw, 4] = log_joint(s)
                for j in range(5, scalars.shape[1]):
                    scalars[draw, j] = s.likelihood.parameters[j - 5]

    def interrupt(self):
        """From any thread: make the running call, and all later ones, return unfinished."""
        self.s.stop[0] = 1

    @property
    def refused(self):
        """Proposals since warm-up that were rejected because their density was not a number."""
        return self.s.refused

    @property
    def corrections_passed(self):
        """Sweeps so far whose proposal from a surrogate likelihood was accepted."""
        return self.s.likelihood.surrogate.accepted

    @property
    def worst_condition(self):
        """A bound on the condition numbers behind the draws since warm-up."""
        return self.s.worst_condition
