# Where classes are separable, latent variables pin the linear predictor, and the collapsed swaps
# are seldom accepted. These swaps are made under the plain likelihood.

cdef double LEADING = 1e-3  # a beta^2 under this share of the largest is never drawn


@cython.final
cdef class PlainSwaps(PredictorMove):
    """Exchange two columns' coefficients and lambdas, which leaves the prior as it is.

    One is drawn in proportion to beta^2, and the other from the plan's table of partners. The
    rows must not be reduced.
    """

    cdef int swaps, partner_count
    cdef int* partners
    cdef double* times_partner  # how often each column is among them
    cdef double* sign
    cdef bint is_bounded

    cdef int leading  # the number of coefficients that can be drawn,
    cdef double* cumulative  # the running sum of their squares,
    cdef int* holder  # the column that has each,
    cdef int* place  # and the inverse of that, or -1

    def __init__(self, predictor, plan, is_bounded=True):
        PredictorMove.__init__(self, predictor)
        cdef int p = self.own.penalized
        self.swaps, self.is_bounded = plan.plain_swaps, is_bounded
        self.partners, self.partner_count = self.indices(plan.partners), len(plan.partners)
        self.times_partner = self.shared(plan.times_partner, p)
        self.sign = self.shared(np.where(plan.scores < 0, -1, 1), p)
        self.cumulative = self.zeros(p)
        self.holder, self.place = self.indices(np.zeros(p)), self.indices(np.full(p, -1))

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int j, k
        self.list_leading()
        for _ in range(self.swaps if self.leading else 0):
            j = self.holder[self.draw_place()]
            k = self.partners[<int> (uniform(self.rng) * self.partner_count)]
            if j != k:
                self.try_swap(j, k)
        for j in self.holder[:self.leading]:
            self.place[j] = -1

    cdef void list_leading(self) noexcept nogil:
        """List the coefficients that can be drawn. Swaps only move them, so it stays valid."""
        cdef double* beta = self.own.beta
        cdef double least = 0, total = 0
        cdef int p = self.own.penalized, count = 0, j
        for j in range(p):
            least = max(least, LEADING * beta[j] * beta[j])
        for j in range(p):
            if beta[j] * beta[j] > least:
                total += beta[j] * beta[j]
                self.holder[count], self.place[j], self.cumulative[count] = j, count, total
                count += 1
        self.leading = count

    cdef inline int draw_place(self) noexcept nogil:
        cdef int count = self.leading, low = 0, half
        cdef double point = uniform(self.rng) * self.cumulative[count - 1]
        while count > 1:
            half = count // 2
            low += half if self.cumulative[low + half - 1] <= point else 0
            count -= half
        return low

    cdef void try_swap(self, int j, int k) noexcept nogil:
        cdef double* beta = self.own.beta
        cdef double* x = self.own.column(j)
        cdef double* other = self.own.column(k)
        cdef double* fit = self.predictor.fit
        cdef double* trial = self.predictor.trial_fit
        cdef double sign = self.sign[j] * self.sign[k], change = sign * beta[k] - beta[j]
        cdef Py_ssize_t i
        for i in range(self.own.rows.length):
            trial[i] = fit[i] + change * (x[i] - sign * other[i])
        # Either column may be the one that is drawn first.
        cdef double at_j = beta[j] * beta[j], at_k = beta[k] * beta[k] if self.place[k] >= 0 else 0
        cdef double forth = at_j * self.times_partner[k] + at_k * self.times_partner[j]
        cdef double back = at_j * self.times_partner[j] + at_k * self.times_partner[k]
        cdef double needed = self.predictor.log_density + log(uniform(self.rng) * forth / back)
        if self.is_bounded and self.predictor.upper_bound(trial) < needed:
            return
        cdef double log_density = self.predictor.log_density_at(trial)
        if not log_density > needed:
            return
        self.predictor.swap_fits()
        self.predictor.log_density = log_density
        beta[j], beta[k] = sign * beta[k], sign * beta[j]
        self.own.local[j], self.own.local[k] = self.own.local[k], self.own.local[j]
        self.place[j], self.place[k] = self.place[k], self.place[j]
        self.holder[self.place[k]] = k
        if self.place[j] >= 0:
            self.holder[self.place[j]] = j
