# One linear predictor's coefficients, split into the collapsed and the held ones.
#
# A product with all the columns of wide data takes longer than all the moves of a sweep. So the fit
# of the held coefficients is kept from sweep to sweep, and corrected for those that have changed.

cdef int OLDEST_HELD_FIT = 512  # updates, whose rounding errors add up


@cython.final
cdef class Coefficients(Arrays):
    """The coefficients and their lambdas. An index j counts the penalized ones alone."""

    cdef Prior prior
    cdef Rows rows
    cdef Thresholds thresholds
    cdef int free  # the intercept and the unpenalized coefficients, which come first
    cdef int penalized
    cdef double* all
    cdef double* beta  # the penalized ones among them
    cdef double* local
    cdef double* saved_local  # of the collapsed columns, before `anchor`

    # `split` sets these. Births, deaths and swaps also keep the list.
    cdef int collapsed_count
    cdef int* collapsed
    cdef double* held_local_squares  # 0 for a collapsed column

    cdef double* held_fit  # X `counted`, in the Gaussian rows
    cdef double* counted
    cdef int held_fit_age

    def __init__(self, Prior prior not None, Rows rows not None, int free, int place):
        cdef int p = rows.columns - free
        self.prior, self.rows, self.thresholds = prior, rows, Thresholds(prior, p)
        self.free, self.penalized = free, p
        self.all = self.zeros(free + p)
        self.beta, self.local = self.all + free, prior.local + place * p
        self.collapsed, self.saved_local = self.indices(np.zeros(p)), self.zeros(p)
        self.held_local_squares, self.counted = self.zeros(p), self.zeros(p)
        self.held_fit = self.zeros(rows.count)

    cdef inline double collapse_above(self, int j) noexcept nogil:
        return self.thresholds.times * self.thresholds.collapse_above[j]

    cdef inline double large_above(self, int j) noexcept nogil:
        return self.thresholds.times * self.thresholds.large_above[j]

    cdef inline bint is_collapsed(self, int j) noexcept nogil:
        return self.local[j] > self.collapse_above(j)

    cdef inline bint is_large(self, int j, double local) noexcept nogil:
        return local > self.large_above(j)

    cdef inline double variance(self, int j) noexcept nogil:
        return self.prior.variance(self.local[j])

    cdef inline double* column(self, int j) noexcept nogil:
        return self.rows.column(self.free + j)

    cdef inline int integrated(self, int i) noexcept nogil:
        """Give the index in `all` of the i-th of the free and the collapsed coefficients."""
        return i if i < self.free else self.free + self.collapsed[i - self.free]

    cdef inline double integrated_sd(self, Scales* scales, int i) noexcept nogil:
        if i < self.free:
            return self.prior.free_sd
        return sqrt(variance_at(scales, self.local[self.collapsed[i - self.free]]))

    cdef inline void shift_intercept(self, double shift) noexcept nogil:
        self.all[0] += shift

    cdef void split(self) noexcept nogil:
        """List the collapsed columns, and note the squares of the held ones' lambdas."""
        cdef double* local = self.local
        cdef double* squares = self.held_local_squares
        cdef double* threshold = self.thresholds.collapse_above
        cdef double times = self.thresholds.times
        cdef int j, count = 0
        for j in range(self.penalized):
            squares[j] = local[j] * local[j]
            if local[j] > times * threshold[j]:
                self.collapsed[count], squares[j] = j, 0
                count += 1
        self.collapsed_count = count

    cdef void update_held_fit(self) noexcept nogil:
        """Split the columns anew and correct `held_fit`, whatever other moves have done."""
        cdef int n = self.rows.count, j
        cdef double* squares = self.held_local_squares
        cdef double* counted = self.counted
        cdef double* beta = self.beta
        cdef double held
        self.split()
        self.held_fit_age += 1
        # The rows of tall data change with their latent variables.
        if self.held_fit_age > OLDEST_HELD_FIT or self.rows.basis != NULL:
            clear(self.penalized, counted)
            clear(n, self.held_fit)
            self.held_fit_age = 0
        for j in range(self.penalized):
            held = beta[j] if squares[j] else 0
            if held != counted[j]:
                add_multiple(n, held - counted[j], self.column(j), self.held_fit)
                counted[j] = held

    cdef void stretch_held_fit(self, double times) noexcept nogil:
        """Make `held_fit` follow the held coefficients, which have been multiplied by this."""
        multiply(self.penalized, times, self.counted)
        multiply(self.rows.count, times, self.held_fit)

    cdef void fill_fit(self, double* coefficients, double held_times, double* fit) noexcept nogil:
        """Compute the fit of coefficients whose held ones are a multiple of the present ones."""
        if self.rows.are_observed and self.collapsed_count < self.penalized:
            self.add_integrated(coefficients, held_times, fit)
        else:
            self.rows.fill_fit(coefficients, fit)

    cdef void add_integrated(
        self, double* coefficients, double held_times, double* fit
    ) noexcept nogil:
        """Compute the same in the Gaussian rows."""
        cdef int n = self.rows.count, i, at
        set_multiple(n, held_times, self.held_fit, fit)
        for i in range(self.free + self.collapsed_count):
            at = self.integrated(i)
            add_multiple(n, coefficients[at], self.rows.column(at), fit)

    cdef double log_held_ratio(self, Scales* new, double tau_times) noexcept nogil:
        """Give the log prior ratio of held coefficients that follow tau. Only a slab changes it."""
        cdef Scales* old = &self.prior.scales
        cdef double change = new.slab_precision * tau_times * tau_times - old.slab_precision
        cdef int p = self.penalized if self.collapsed_count < self.penalized else 0
        if change == 0:
            return 0
        return (
            sum_log1p(p, new.slab_precision * new.tau * new.tau, self.held_local_squares)
            - sum_log1p(p, old.slab_precision * old.tau * old.tau, self.held_local_squares)
            - change * dot(p, self.counted, self.counted)
        ) / 2

    cdef double anchor(self, double tau_times) noexcept nogil:
        """Divide each large lambda's excess over its threshold, so that tau lambda hardly moves.

        Return the log of their prior ratio and Jacobian. `undo_anchor` puts them back.
        """
        cdef double total = 0, old, new, threshold
        cdef int i, j
        for i in range(self.collapsed_count):
            j = self.collapsed[i]
            old = self.saved_local[i] = self.local[j]
            threshold = self.large_above(j)
            if old > threshold and not self.prior.is_in_curve(j):
                new = self.local[j] = threshold + (old - threshold) / tau_times
                if not in_range(new):
                    total = -INFINITY
                else:
                    ratio = self.prior.local_density(j, new) / self.prior.local_density(j, old)
                    total += log(ratio / tau_times)
        return total

    cdef void undo_anchor(self) noexcept nogil:
        cdef int i
        for i in range(self.collapsed_count):
            self.local[self.collapsed[i]] = self.saved_local[i]

    cdef double log_prior(self, double* work) noexcept nogil:
        """Give the log density of all the coefficients given their scales, with its constants."""
        cdef double sd = self.prior.free_sd
        cdef double total = dot(self.free, self.all, self.all) / (sd * sd) + 2 * self.free * log(sd)
        cdef int j
        for j in range(self.penalized):
            work[j] = self.variance(j)
            total += self.beta[j] * self.beta[j] / work[j]
        return -(total + sum_logs(self.penalized, work, 1) + self.rows.columns * LOG_2PI) / 2
