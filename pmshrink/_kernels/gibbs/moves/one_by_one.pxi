# Each lambda and its coefficient in turn, given the Gaussian rows and all the other coefficients.


@cython.final
cdef class Residuals(Arrays):
    """The Gaussian rows' residuals, which follow the draws of single coefficients."""

    cdef Coefficients own
    cdef double* values
    cdef double* weight
    cdef double* weighted

    def __init__(self, Coefficients own not None):
        cdef int n = own.rows.count
        self.own, self.values = own, self.zeros(n)
        self.weight, self.weighted = self.zeros(n), self.zeros(n)

    cdef void start(self, double* fit) noexcept nogil:
        cdef double sigma = self.own.prior.scales.sigma
        cdef int i
        for i in range(self.own.rows.count):
            self.values[i] = self.own.rows.target[i] - fit[i]
            self.weight[i] = 1 / (sigma * sigma * self.own.rows.noise[i])

    cdef Evidence evidence(self, int j) noexcept nogil:
        cdef double* x = self.own.column(j)
        cdef int n = self.own.rows.count, i
        for i in range(n):
            self.weighted[i] = x[i] * self.weight[i]
        cdef double q = dot(n, self.weighted, x)
        return Evidence(q, dot(n, self.weighted, self.values) + q * self.own.beta[j])

    cdef void draw(self, bitgen_t* rng, int j, Evidence seen) noexcept nogil:
        """Draw the j-th coefficient given its lambda."""
        cdef double variance = 1 / (seen.q + 1 / self.own.variance(j))
        cdef double beta = variance * seen.b + sqrt(variance) * normal(rng)
        add_multiple(self.own.rows.count, self.own.beta[j] - beta, self.own.column(j), self.values)
        self.own.beta[j] = beta


cdef class OneByOne(PredictorMove):
    """Propose each half-t lambda from its prior, and draw its coefficient, in unreduced rows.

    Where many columns matter, tau can move only as fast as their scales and coefficients are
    renewed. The collapsed moves take the rows squared for each column to do that, and this a pass.
    """

    cdef Residuals residuals
    cdef double* proposed

    def __init__(self, predictor):
        PredictorMove.__init__(self, predictor)
        self.residuals, self.proposed = Residuals(self.own), self.zeros(self.own.penalized)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double old, new, gain
        cdef Evidence seen
        cdef int p = self.own.penalized, i, j
        self.residuals.start(self.predictor.fit)
        fill_half_t(self.rng, self.prior.local_df, p, self.proposed)
        for i in range(p):
            j = in_turn(i, p, backwards)
            seen = self.residuals.evidence(j)
            old, new = self.own.variance(j), self.prior.variance(self.proposed[j])
            gain = seen.b * seen.b * (new - old) / (2 * (1 + new * seen.q) * (1 + old * seen.q))
            gain += log((1 + old * seen.q) / (1 + new * seen.q)) / 2
            if in_range(self.proposed[j]) and accepts(self.rng, gain):
                self.own.local[j] = self.proposed[j]
            self.residuals.draw(self.rng, j, seen)
