# Moves of the scales given all the coefficients, which need no likelihood.
#
# With s = tau lambda, a coefficient's prior is the one without a slab, times
# sqrt(1 + s^2 / c^2) exp(-beta^2 / (2 c^2)).


@cython.final
cdef class DrawLocalScales(PredictorMove):
    """Propose each collapsed half-t or exponential lambda from its posterior without a slab."""

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales* scales = &self.prior.scales
        cdef double slab = scales.slab_precision * scales.tau * scales.tau, square, old, new, u
        cdef double unit
        cdef double* local = self.own.local
        cdef int j
        for j in range(self.own.penalized):
            old = local[j]
            if not self.own.is_collapsed(j) or self.prior.is_in_curve(j):
                continue
            unit = self.prior.unit(j)
            square = unit * unit * self.draw_square(old / unit, self.own.beta[j] / scales.tau / unit)
            new, u = sqrt(square), uniform(self.rng)
            if new > self.own.collapse_above(j) and in_range(new):
                if u * u * (1 + slab * old * old) < 1 + slab * square:
                    local[j] = new

    cdef inline double draw_square(self, double local, double relative_beta) noexcept nogil:
        if self.prior.kind == EXPONENTIAL:
            return 1 / inverse_gaussian(self.rng, 1 / fabs(relative_beta), 1)
        # A half-t's square is an inverse gamma whose rate is itself a gamma variable.
        cdef double df = self.prior.local_df
        cdef double rate = df * gamma(self.rng, (df + 1) / 2) / (1 + df / (local * local))
        return (rate + relative_beta * relative_beta / 2) / gamma(self.rng, (df + 1) / 2)


cdef class CentredWalk(JointMove):
    """Several steps of a walk on one global scale, with each tau lambda and coefficient fixed."""

    cdef Walk walk
    cdef int steps
    # Of the columns that the scale applies to:
    cdef double* local_squares
    cdef double beta_squares

    def __init__(self, predictors, Walk walk not None, steps):
        JointMove.__init__(self, predictors)
        self.walk, self.steps, self.local_squares = walk, steps, self.zeros(self.prior.size)

    cdef int run(self, bint backwards) except -1 nogil:
        self.gather()
        cdef Scales here = self.prior.scales, new
        cdef int j
        cdef double density = self.log_density(&here), new_density
        for _ in range(self.steps):
            new = here
            self.stretch(&new, exp(self.walk.propose()))
            new_density = self.log_density(&new)
            if self.walk.settle(new_density - density):
                here, density = new, new_density
        multiply(self.prior.size, self.prior.scales.tau / here.tau, self.prior.local)
        self.prior.scales = here
        for j in range(self.prior.size if self.prior.kind == CONSTANT else 0):
            self.prior.local[j] = self.prior.unit(j % self.prior.penalized)

    cdef void gather(self) noexcept nogil:
        pass

    cdef void stretch(self, Scales* new, double times) noexcept nogil:
        pass

    cdef double log_density(self, Scales* new) noexcept nogil:
        return NAN


cdef class CentredSlab(CentredWalk):
    """Walk on log(1 / c^2)."""

    cdef void gather(self) noexcept nogil:
        set_products(self.prior.size, self.prior.local, self.prior.local, self.local_squares)
        self.beta_squares = 0
        for each in self.each[:self.count]:
            beta = (<Predictor> each).own.beta
            self.beta_squares += dot(self.prior.penalized, beta, beta)

    cdef void stretch(self, Scales* new, double times) noexcept nogil:
        new.slab_precision *= times

    cdef double log_density(self, Scales* new) noexcept nogil:
        cdef double precision = new.slab_precision
        cdef double times = precision * new.tau * new.tau
        cdef double total = sum_log1p(self.prior.size, times, self.local_squares)
        return self.prior.log_hyperprior(new) + (total - precision * self.beta_squares) / 2


cdef class CentredTau(CentredWalk):
    """Walk on a block's log(tau). A ridge has no lambda to fix, so only its coefficients are."""

    cdef int block, local_count

    def __init__(self, predictors, walk, steps, int block):
        CentredWalk.__init__(self, predictors, walk, steps)
        self.block = block

    cdef void gather(self) noexcept nogil:
        cdef double* squares = self.local_squares
        cdef int j
        self.local_count, self.beta_squares = self.prior.fill_plain_locals(self.block, squares), 0
        set_products(self.local_count, squares, squares, squares)
        for each in self.each[:self.count if self.prior.kind == CONSTANT else 0]:
            for j in range(self.prior.penalized):
                if self.prior.block_of[j] == self.block:
                    self.beta_squares += (<Predictor> each).own.beta[j] ** 2

    cdef void stretch(self, Scales* new, double times) noexcept nogil:
        self.prior.stretch_tau(new, self.block, times)

    cdef double log_density(self, Scales* new) noexcept nogil:
        cdef int p = self.local_count, i
        cdef double tau = new.tau * new.units[self.block], df = self.prior.local_df
        cdef double shrink = (self.prior.scales.tau * self.prior.scales.units[self.block] / tau) ** 2
        cdef double total = self.prior.log_hyperprior(new) - p * log(tau)
        if self.prior.kind == HALF_T:
            return total - (df + 1) / 2 * sum_log1p(p, shrink / df, self.local_squares)
        if self.prior.kind == EXPONENTIAL:
            for i in range(p):
                total -= shrink * self.local_squares[i] / 2
            return total - p * log(tau)
        total += p * log1p(new.slab_precision * tau * tau) / 2
        return total - self.beta_squares / (2 * tau * tau)
