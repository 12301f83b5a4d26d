# What warm-up measures for the next plan: see `Survey` in inference/gibbs/plan.py.

cdef int SCREEN_EVERY = 8  # sweeps
cdef double TYPICAL_LARGE = 4  # v q


@cython.final
cdef class Surveyor(MarginalMove):
    """Sums over the sweeps of one window of warm-up. It moves nothing."""

    cdef double* column_size
    cdef object counts
    cdef double* times_large
    cdef double* chance_large
    cdef long sweeps, screens
    cdef double log_tau, log_q, log_plain_q
    cdef double* white
    cdef double* loadings

    def __init__(self, marginal, column_size):
        MarginalMove.__init__(self, marginal)
        cdef Py_ssize_t n = self.own.rows.count, p = self.own.penalized
        self.column_size, self.counts = self.shared(column_size, p), np.zeros((2, p))
        self.times_large = <double*> self.keep(self.counts)
        self.chance_large = self.times_large + p
        self.white, self.loadings = self.zeros(n * BLOCK), self.zeros(n * BLOCK)

    def sums(self):
        return self.sweeps, self.counts, self.screens, self.log_tau, self.log_q, self.log_plain_q

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int p = self.own.penalized, large = 0, j
        if self.control.adaptation == 0:
            return 0
        for j in self.own.collapsed[:self.own.collapsed_count]:
            if self.own.is_large(j, self.own.local[j]):
                large += 1
                self.times_large[j] += 1
        j = self.sweeps % SCREEN_EVERY * <int> BLOCK
        while j < p:
            self.screen(j, min(<int> BLOCK, p - j), <double> large / p)
            j += SCREEN_EVERY * <int> BLOCK
        self.sweeps += 1

    cdef void screen(self, int start, int count, double prior_odds) noexcept nogil:
        """Measure some columns' q, and credit the held ones with their chance of growing large.

        Warm-up is too short to try them all, and one that it misses would mix worst.
        """
        cdef Py_ssize_t n = self.own.rows.count, k = self.marginal.factor.rank, i, j
        cdef double sigma = self.prior.scales.sigma, total = 0, precision = 0, odds, kept
        cdef int counted = 0
        cdef Evidence seen
        copy(n * count, self.own.column(start), self.white)
        self.marginal.whiten(count, self.white, self.loadings)
        for i in range(count):
            j, seen = start + i, self.marginal.evidence(self.white + i * n, self.loadings + i * k)
            kept = 1 - self.own.variance(j) * seen.q if self.own.is_collapsed(j) else 1
            if seen.q > 0 and kept * self.marginal.strongest > 1:
                total += seen.q / kept / self.column_size[j]
                counted += 1
                if not self.own.is_collapsed(j):
                    odds = prior_odds * exp(min(log_gain(seen, TYPICAL_LARGE / seen.q), 50))
                    self.chance_large[j] += SCREEN_EVERY * odds / (1 + odds)
        if counted:
            for i in range(n):
                precision += self.own.column(start)[i] ** 2 / self.own.rows.noise[i]
            self.screens += 1
            self.log_tau += log(self.prior.scales.tau / sigma)
            self.log_q += log(total / counted * sigma * sigma)
            self.log_plain_q += log(precision / self.column_size[start])
