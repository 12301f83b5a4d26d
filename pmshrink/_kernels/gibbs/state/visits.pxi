# The columns that a round of moves of half-t lambdas visits, and rank-one changes to M.
#
# A column is visited with a probability that depends on whether its lambda is large. The moves
# then target the posterior times that probability, which makes the choice exact. So a small
# scale that is seldom visited is the likelier to grow when it is.

cdef int MOST_VISITS = 400


@cython.final
cdef class Visits(Arrays):
    """The visited columns X, and their products under M. An index i counts them alone."""

    cdef Marginal marginal
    cdef Coefficients own
    cdef double large_rate, least_hazard
    cdef double* small_hazard  # -log(1 - the plan's small_rate)
    cdef double* small_rate  # under the present thresholds, for the visited columns only

    cdef int count
    cdef int* column  # each one's j
    cdef double* white
    cdef double* loadings
    cdef double* inner  # X' M^-1 X
    cdef double* products  # X' M^-1 (target - held_fit)
    cdef double* work

    def __init__(self, Marginal marginal not None, plan):
        self.marginal, self.own = marginal, marginal.own
        cdef Py_ssize_t n = marginal.rows.count, p = self.own.penalized, most = min(p, MOST_VISITS)
        with np.errstate(divide="ignore"):
            hazard = -np.log1p(-plan.small_rate)
        self.large_rate, self.least_hazard = plan.large_rate, hazard.min(initial=1)
        self.small_hazard, self.small_rate = self.shared(hazard, p), self.zeros(p)
        self.column = self.indices(np.zeros(p))
        self.white, self.loadings = self.zeros(n * most), self.zeros(n * most)
        self.inner = self.zeros(most * most)
        self.products, self.work = self.zeros(most), self.zeros(most)

    cdef inline double rate(self, int j, double local) noexcept nogil:
        """Give the chance of a visit to the j-th column, were this its lambda."""
        return self.large_rate if self.own.is_large(j, local) else self.small_rate[j]

    cdef void choose(self, bitgen_t* rng) noexcept nogil:
        """Choose the columns. Their hazards use up an exponential variate for each chosen one."""
        cdef double* local = self.own.local
        cdef double more = max(self.own.thresholds.reach - 1, 0) * self.least_hazard
        cdef double large_hazard = -log1p(-self.large_rate), left = exponential(rng)
        cdef int count = 0, first, j
        for j in range(self.own.penalized):
            if self.own.prior.is_in_curve(j):
                continue
            left -= large_hazard if self.own.is_large(j, local[j]) else more + self.small_hazard[j]
            if left < 0:
                self.column[count], left = j, exponential(rng)
                self.small_rate[j] = -expm1(-more - self.small_hazard[j])
                count += 1
        if count > MOST_VISITS:  # which of the chosen ones are moved has no bearing on the target
            first = <int> (uniform(rng) * (count - MOST_VISITS + 1))
            count = MOST_VISITS
            for j in range(count):
                self.column[j] = self.column[first + j]
        self.count = count

    cdef void measure(self) noexcept nogil:
        """Fill in `inner` and `products`."""
        cdef Factor* f = &self.marginal.factor
        cdef int n = self.own.rows.count, k = f.rank
        cdef Py_ssize_t i
        for i in range(self.count):
            copy(n, self.own.column(self.column[i]), self.white + i * n)
        self.marginal.whiten(self.count, self.white, self.loadings)
        add_inner(n, self.count, 1, self.white, 0, self.inner)
        if k:
            add_inner(k, self.count, -1, self.loadings, 1, self.inner)
        for i in range(self.count):
            white, loadings = self.white + i * n, self.loadings + i * k
            self.products[i] = self.marginal.with_residual(f, white, loadings)

    cdef inline Evidence evidence(self, int i) noexcept nogil:
        """Give the evidence on the i-th coefficient. `q` is infinite where rounding has lost it."""
        cdef int j = self.column[i]
        cdef double square = self.inner[i * (self.count + 1)], product = self.products[i]
        if not self.own.is_collapsed(j):
            return Evidence(square, product + square * self.own.beta[j])
        cdef double kept = 1 - self.own.variance(j) * square
        if kept * (1 + self.marginal.strongest) <= 1:
            return Evidence(INFINITY, 0)
        return Evidence(square / kept, product / kept)

    cdef void set_local(self, int i, double local, double beta, int first) noexcept nogil:
        """Give the i-th column this lambda, and this coefficient if that leaves it held.

        The columns before `first`, which is at most `i`, are no longer kept up to date.
        """
        cdef int j = self.column[i]
        cdef double change = -self.own.variance(j) if self.own.is_collapsed(j) else 0
        self.own.local[j] = local
        if self.own.is_collapsed(j):
            change += self.own.variance(j)
            beta = 0
        if beta != self.own.beta[j]:
            self.set_held(i, beta, first)
        if change != 0:
            self.add_variance(i, change, first)

    cdef double* inner_with(self, int i, int first) noexcept nogil:
        """Point to the i-th column of `inner`, filled in from `first` on."""
        cdef int count = self.count, k
        for k in range(first, i):
            self.work[k] = self.inner[k * count + i]
        copy(count - i, self.inner + i * (count + 1), self.work + i)
        return self.work

    cdef void set_held(self, int i, double beta, int first) noexcept nogil:
        cdef int j = self.column[i]
        cdef double change = beta - self.own.beta[j]
        cdef double* inner = self.inner_with(i, first)
        add_multiple(self.count - first, -change, inner + first, self.products + first)
        add_multiple(self.own.rows.count, change, self.own.column(j), self.own.held_fit)
        self.own.beta[j] = self.own.counted[j] = beta

    cdef void add_variance(self, int i, double change, int first) noexcept nogil:
        """Update the columns from `first` on for M + change x x'."""
        cdef int count = self.count, rest = count - first, k
        cdef double* u = self.inner_with(i, first)
        cdef double shrink = 1 / (1 + change * u[i]), times = -change * shrink
        cdef double own = self.products[i]
        add_multiple(rest, times * own, u + first, self.products + first)
        add_outer(rest, times, u + first, self.inner + first * (count + 1), count)
        # For the column itself that difference cancels.
        self.products[i] = shrink * own
        for k in range(first, i):
            self.inner[k * count + i] = shrink * u[k]
        for k in range(i, count):
            self.inner[i * count + k] = shrink * u[k]
