# Writing a chain's state into arrays of draws.


@cython.final
cdef class Record(JointMove):
    """Fill the next row of each array of `Draws`: see inference/gibbs/chain.py.

    Column j after the intercept goes to `position[j]`.
    """

    cdef Py_ssize_t rows, row
    cdef int* position
    cdef double* tau
    cdef double* slab
    cdef double* sigma
    cdef double* lp
    cdef double* intercepts
    cdef double* slopes
    cdef double* variances
    cdef double* parameters
    cdef double* effects
    cdef double* effect_sds
    cdef double* effect_correlations
    cdef double* work

    def __init__(self, predictors, position, draws):
        JointMove.__init__(self, predictors)
        cdef Predictor first = self.predictors.first
        if not np.array_equal(np.sort(position), np.arange(first.rows.columns - 1)):
            raise ValueError("Each column needs a position of its own.")
        self.position, self.rows = self.indices(position), len(draws.lp)
        self.work = self.zeros(self.prior.size)
        self.tau, self.slab = self.output(draws.tau, (self.prior.blocks,)), self.output(draws.slab)
        self.sigma, self.lp = self.output(draws.sigma), self.output(draws.lp)
        self.intercepts = self.output(draws.intercepts, (self.count,))
        self.slopes = self.output(draws.slopes, (self.count, len(position)))
        self.variances = self.output(draws.variances, (first.own.penalized,))
        self.parameters = self.output(draws.parameters, (first.data.parameter_count,))
        self.effects = self.output(draws.effects, (self.count, first.effects.size))
        self.effect_sds = self.output(draws.effect_sds, (first.effects.sd_count,))
        pairs = (first.effects.pair_count,)
        self.effect_correlations = self.output(draws.effect_correlations, pairs)

    cdef double* output(self, array, tuple shape=()) except NULL:
        if not (array.shape == (self.rows, *shape) and array.dtype == float and array.flags.carray):
            raise ValueError("The arrays of draws don't fit the chain's model.")
        return <double*> self.keep(array)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Py_ssize_t row = self.row, k
        cdef Scales* scales = &self.prior.scales
        cdef int count = self.prior.data.parameter_count
        cdef double odds
        self.sigma[row] = scales.sigma
        set_multiple(self.prior.blocks, scales.tau, scales.units, self.tau + row * self.prior.blocks)
        if self.prior.kind == CHI:
            odds = self.prior.r2_odds(scales)
            self.tau[row] = odds / (1 + odds)
        self.slab[row], self.lp[row] = 1 / sqrt(scales.slab_precision), self.log_joint()
        copy(count, self.prior.data.parameters, self.parameters + row * count)
        self.prior.effects.read_scales(
            scales.sigma,
            self.effect_sds + row * self.prior.effects.sd_count,
            self.effect_correlations + row * self.prior.effects.pair_count,
        )
        for k in range(self.count):
            self.write(<Predictor> self.each[k], k)
        self.row += 1

    cdef void write(self, Predictor one, int k) noexcept nogil:
        cdef Py_ssize_t at = self.row * self.count + k, columns = one.rows.columns - 1, j
        cdef double* variances = self.variances + self.row * one.own.penalized
        self.intercepts[at] = one.own.all[0]
        for j in range(columns):
            self.slopes[at * columns + self.position[j]] = one.own.all[1 + j]
        for j in range(one.own.penalized):
            variances[j] = one.own.variance(j) + (variances[j] if k else 0)
        one.effects.note(one.fit)
        copy(one.effects.size, one.effects.noted, self.effects + at * one.effects.size)

    cdef double log_joint(self) noexcept nogil:
        """Give the log density of the data and all parameters, less the family's `log_constant`."""
        cdef double total = self.predictors.first.log_density + self.prior.data.log_prior()
        total += self.prior.log_hyperprior(&self.prior.scales)
        total += self.prior.log_hyperprior_constant()
        total += self.prior.log_local_prior(self.work)
        for each in self.each[:self.count]:
            total += (<Predictor> each).own.log_prior(self.work)
        return total
