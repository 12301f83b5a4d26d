# What warm-up measures for the next plan: see `Survey` in inference/gibbs/plan.py.

cdef int SCREEN_EVERY = 8  # rounds
cdef double TYPICAL_LARGE = 4  # v q


@cython.final
cdef class Surveyor(Arrays):
    """Sums over the rounds of one window of warm-up."""

    cdef readonly Visits visits
    cdef Coefficients own
    cdef double* column_size
    cdef object counts
    cdef double* times_large
    cdef double* chance_large
    cdef long rounds
    cdef double log_tau, log_sigma, log_q
    cdef double* white
    cdef double* loadings

    def __init__(self, Visits visits not None, column_size):
        cdef Py_ssize_t n = visits.own.rows.count, p = visits.own.penalized
        self.visits, self.own, self.column_size = visits, visits.own, self.shared(column_size, p)
        self.counts = np.zeros((2, p))
        self.times_large = <double*> self.keep(self.counts)
        self.chance_large = self.times_large + p
        self.white, self.loadings = self.zeros(n * BLOCK), self.zeros(n * BLOCK)

    def sums(self):
        return self.rounds, self.counts, self.log_tau, self.log_sigma, self.log_q

    cdef void note(self) noexcept nogil:
        """Count the large scales, and measure q for a typical column of variance 1."""
        cdef int p = self.own.penalized, i, j, counted = 0, large = 0
        cdef double total = 0, q
        for i in range(self.visits.count):
            q = self.visits.evidence(i).q
            if 0 < q < INFINITY:
                total += q / self.column_size[self.visits.column[i]]
                counted += 1
        if not counted:
            return
        self.rounds += 1
        self.log_tau += log(self.own.prior.scales.tau)
        self.log_sigma += log(self.own.prior.scales.sigma)
        self.log_q += log(total / counted)
        for j in self.own.collapsed[:self.own.collapsed_count]:
            if self.own.is_large(j, self.own.local[j]):
                large += 1
                self.times_large[j] += 1
        j = self.rounds % SCREEN_EVERY * <int> BLOCK
        while j < p and self.own.collapsed_count < p:
            self.screen(j, min(<int> BLOCK, p - j), <double> large / p)
            j += SCREEN_EVERY * <int> BLOCK

    cdef void screen(self, int start, int count, double prior_odds) noexcept nogil:
        """Credit some held columns with their chance of growing large.

        Warm-up is too short to visit them all, and one that it misses would mix worst.
        """
        cdef Py_ssize_t n = self.own.rows.count, k = self.visits.marginal.factor.rank, i
        cdef Evidence seen
        cdef double odds
        copy(n * count, self.own.column(start), self.white)
        self.visits.marginal.whiten(count, self.white, self.loadings)
        for i in range(count):
            seen = self.visits.marginal.evidence(self.white + i * n, self.loadings + i * k)
            if seen.q > 0 and not self.own.is_collapsed(start + i):
                odds = prior_odds * exp(min(log_gain(seen, TYPICAL_LARGE / seen.q), 50))
                self.chance_large[start + i] += SCREEN_EVERY * odds / (1 + odds)
