# The half-t lambda that a curve's columns share. Moves of single columns leave it alone.

cdef double CURVE_STEP = 1  # of the random walk on log(lambda)


@cython.final
cdef class ScanCurves(PredictorMove):
    """Move each curve's lambda with its own coefficients integrated out, and then draw those.

    Each run gives a turn to one in `period` of the curves. If the Gaussian rows `are_steady`, each
    curve's Gram matrix is kept.
    """

    cdef Residuals residuals
    cdef int count, steps
    cdef Py_ssize_t period, turn, widest
    cdef int* firsts
    cdef int* widths
    cdef bint are_steady
    cdef double* grams  # of each curve, times sigma^2. It starts with 0 until it is known.
    cdef double* weighted
    cdef double* pull  # the log-likelihood is pull' beta - beta' gram beta / (2 sigma^2)
    cdef double* lower
    cdef double* white

    def __init__(self, predictor, steps, period, are_steady):
        PredictorMove.__init__(self, predictor)
        leaders = np.array([self.prior.leader[j] for j in range(self.own.penalized)])
        firsts, widths = np.unique(leaders[leaders >= 0], return_counts=True)
        self.count, self.firsts, self.widths = len(firsts), self.indices(firsts), self.indices(widths)
        self.steps, self.period, self.are_steady = steps, period, are_steady
        self.residuals, self.widest = Residuals(self.own), widths.max(initial=1)
        self.grams, self.lower = self.zeros(self.count * self.widest**2), self.zeros(self.widest**2)
        self.pull, self.white = self.zeros(self.widest), self.zeros(self.widest)
        self.weighted = self.zeros(self.widest * self.own.rows.count)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int i, at
        self.turn += 1
        self.residuals.start()
        for i in range(self.count):
            at = in_turn(i, self.count, backwards)
            if (at + self.turn) % self.period == 0:
                self.jump(self.firsts[at], self.widths[at], self.grams + at * self.widest**2)
        self.residuals.finish()

    cdef void measure(self, int j, int width, double* gram) noexcept nogil:
        """Fill in `pull` and, unless it is kept, the whole of `gram`."""
        cdef int n = self.own.rows.count, a, b
        cdef double variance = self.prior.scales.sigma ** 2
        cdef double* x = self.own.column(j)
        for a in range(width if not (self.are_steady and gram[0]) else 0):
            set_products(n, self.residuals.weight, x + a * n, self.weighted)
            cross(n, width - a, x + a * n, 1, self.weighted, gram + a * (width + 1))
            for b in range(a, width):
                gram[a * width + b] = gram[b * width + a] = variance * gram[a * width + b]
        set_products(n, self.residuals.weight, self.residuals.values, self.weighted)
        cross(n, width, x, 1, self.weighted, self.pull)
        for a in range(width):
            for b in range(width):
                self.pull[a] += gram[a * width + b] * self.own.beta[j + b] / variance

    cdef double log_gain(self, int width, double* gram, double local) noexcept nogil:
        """Give the log marginal likelihood at this lambda, and leave its factors.

        The matrices are too small to be worth a call of LAPACK.
        """
        cdef double variance = self.prior.variance(local), sd = sqrt(variance)
        cdef double times = variance / self.prior.scales.sigma ** 2, squares = 0, entry
        cdef int a, b, c
        if not in_range(local):
            return -INFINITY
        for a in range(width):
            self.white[a] = sd * self.pull[a]
            for b in range(a + 1):
                entry = times * gram[a * width + b] + (a == b)
                for c in range(b):
                    entry -= self.lower[c * width + a] * self.lower[c * width + b]
                entry = sqrt(entry) if a == b else entry / self.lower[b * (width + 1)]
                self.lower[b * width + a] = entry
                self.white[a] -= entry * self.white[b] if b < a else 0
            self.white[a] /= entry
            squares += self.white[a] * self.white[a]
        return squares / 2 - sum_logs(width, self.lower, width + 1)

    cdef void jump(self, int j, int width, double* gram) noexcept nogil:
        """Propose as `ScanLocalScales` does, or else by a random walk, which suits a clear curve."""
        self.measure(j, width, gram)
        cdef double noticed = self.prior.scales.sigma / (self.prior.scales.tau * sqrt(gram[0]))
        cdef double local = self.own.local[j], gain = self.log_gain(width, gram, local)
        cdef double new, new_gain, ratio
        cdef int a
        if not isfinite(gain):
            return
        for _ in range(self.steps):
            if uniform(self.rng) < 0.6:
                new = self.prior.propose_local(self.rng, j, noticed)
                ratio = self.prior.excess(j, local, noticed) / self.prior.excess(j, new, noticed)
            else:
                new = local * exp(CURVE_STEP * normal(self.rng))
                ratio = new * self.prior.local_density(j, new) / self.prior.local_density(j, local)
                ratio /= local
            new_gain = self.log_gain(width, gram, new)
            if accepts(self.rng, new_gain - gain + log(ratio)):
                local, gain = new, new_gain
        self.log_gain(width, gram, local)
        for a in range(width):
            self.white[a] += normal(self.rng)
        solve_transposed(width, self.lower, self.white)
        for a in range(width):
            self.own.local[j + a] = local
            self.residuals.set(j + a, sqrt(self.prior.variance(local)) * self.white[a])
