# Group slopes: a vector of effects for each level, u ~ Normal(0, S).
#
# Arrays of effects hold term after term. Small matrices are column-major lower triangles.

cdef double LKJ_SHAPE = 2


@cython.final
cdef class SlopedTerms(GroupTerm):
    """The terms of a grouping that has slopes. The moves treat each level's effects together.

    S has an *entry* for each term's SD, and then one for each pair of terms in a correlated set.
    `scales` has that SD over sigma, or that correlation.

    The levels' rows are not independent. Tall data take them in through `grams`, which holds each
    entry's product of the basis's rows. Other data make them independent by auxiliary variables.
    """

    cdef int levels, entries
    cdef double* values  # terms x observations
    cdef int* first  # each entry's two terms
    cdef int* second
    cdef double* grams  # or NULL
    cdef double* scales
    # `refresh` sets these from the scales.
    cdef bint is_valid
    cdef double* root  # the Cholesky factor of the correlation matrix
    cdef double* precision  # sigma^2 / S, with both triangles
    cdef double* effects  # as `read_effects` left them
    cdef double* work

    def __init__(self, levels, size, first_row, prior_scale, values, entries, grams):
        GroupTerm.__init__(self, levels, size, first_row, prior_scale)
        self.width, self.levels, self.entries = len(values), size // len(values), len(entries)
        self.values = self.shared(values.T, self.width * self.observations)
        self.pair_count = self.entries - self.width
        self.first, self.second = self.indices(entries[:, 0]), self.indices(entries[:, 1])
        if grams is None:
            self.auxiliary_count = self.pair_count * self.levels
        else:
            self.grams = self.shared(grams.T, grams.size)
        self.scales, self.effects = self.zeros(self.entries), self.zeros(size)
        self.root, self.precision = self.zeros(self.width ** 2), self.zeros(self.width ** 2)
        self.work = self.zeros(max(size, self.width ** 2))

    cdef inline int place(self, int entry) noexcept nogil:
        """Find an entry in a lower triangle."""
        return self.first[entry] * self.width + self.second[entry]

    cdef void refresh(self) noexcept nogil:
        """Factor and invert S, whose `scales` have changed."""
        cdef int width = self.width, entry, j, k
        clear(width * width, self.root)
        clear(width * width, self.work)
        for entry in range(self.entries):
            self.root[self.place(entry)] = 1 if entry < width else self.scales[entry]
        self.is_valid = cholesky(width, self.root)
        for k in range(width):
            self.is_valid &= LEAST_RATIO < self.scales[k] * self.root[k * width + k] < RANGE
            self.work[k * width + k] = 1 / self.scales[k]
        solve(width, self.root, width, self.work)
        for j in range(width):
            cross(width, width, self.work, 1, self.work + j * width, self.precision + j * width)

    cdef void read_scales(self, double sigma, double* sds, double* correlations) noexcept nogil:
        set_multiple(self.width, sigma, self.scales, sds)
        copy(self.pair_count, self.scales + self.width, correlations)

    cdef void set_scales(self, double sigma, double* sds, double* correlations) noexcept nogil:
        set_multiple(self.width, 1 / sigma, sds, self.scales)
        copy(self.pair_count, correlations, self.scales + self.width)
        self.refresh()

    cdef void read_effects(self, double* fit, double* offset) noexcept nogil:
        copy(self.size, fit + self.first_row, self.effects)
        add_multiple(self.size, 1, offset + self.first_row, self.effects)

    cdef double sum_products(self, int entry) noexcept nogil:
        """Sum the product of an entry's two `effects` over the levels."""
        cdef double* first = self.effects + self.first[entry] * self.levels
        return dot(self.levels, first, self.effects + self.second[entry] * self.levels)

    cdef double joint_squares(self, double* fit, double* offset) noexcept nogil:
        cdef double total = 0, weight
        cdef int entry
        self.read_effects(fit, offset)
        for entry in range(self.entries):
            weight = self.precision[self.place(entry)] * (1 if entry < self.width else 2)
            total += weight * self.sum_products(entry)
        return total

    cdef void times_precision(self, double times, double* effects, double* out) noexcept nogil:
        """Set `out` to each level's effects times a multiple of `precision`."""
        cdef int j, k, n = self.levels
        clear(self.size, out)
        for j in range(self.width):
            for k in range(self.width):
                weight = times * self.precision[j * self.width + k]
                add_multiple(n, weight, effects + k * n, out + j * n)

    cdef double log_density(self, double* fit, double* offset, double sigma) noexcept nogil:
        cdef double logs = sum_logs(self.width, self.scales, 1) + self.log_root()
        logs += self.width * (log(sigma) + LOG_2PI / 2)
        return -self.joint_squares(fit, offset) / (2 * sigma * sigma) - self.levels * logs

    cdef inline double log_root(self) noexcept nogil:
        """Give half the log determinant of the correlation matrix."""
        return sum_logs(self.width, self.root, self.width + 1)

    cdef double log_hyperprior(self, double sigma) noexcept nogil:
        if not self.is_valid:
            return -INFINITY
        cdef double total = 2 * (LKJ_SHAPE - 1) * self.log_root()
        for ratio in self.scales[:self.width]:
            total += log_scale_kernel(ratio * sigma / self.prior_scale, GROUP_SD_DF)
        return total

    cdef double log_hyperprior_constant(self, double sigma) noexcept nogil:
        """Include LKJ's constant, which is that of a beta for each pair's partial correlation."""
        cdef double total = self.width * log(half_t_constant(GROUP_SD_DF) / sigma), shape
        cdef int entry
        for entry in range(self.width, self.entries):
            shape = LKJ_SHAPE + (self.partners(self.first[entry], self.first) - 1) / 2.
            total += lgamma(shape + 0.5) - lgamma(shape) - log(M_PI) / 2
        return total - sum_logs(self.width, self.scales, 1)

    cdef int partners(self, int term, int* place) noexcept nogil:
        """Count the pairs that have this term in a `place`: `first` or `second`."""
        cdef int count = 0, entry
        for entry in range(self.width, self.entries):
            count += place[entry] == term
        return count

    cdef Measure measure_prior(
        self, double* fit, double* offset, double sigma, int at
    ) noexcept nogil:
        cdef int term = at // self.levels, level = at % self.levels, k
        cdef double* precision = self.precision + term * self.width
        cdef double pull = 0
        for k in range(self.width):
            pull -= precision[k] * self.effect(fit, offset, k * self.levels + level)
        return Measure(NAN, pull / (sigma * sigma), precision[term] / (sigma * sigma))

    cdef void draw_prior(self, bitgen_t* rng, double sigma, double* out) noexcept nogil:
        cdef int j, k, n = self.levels
        fill_normal(rng, self.size, self.work)
        clear(self.size, out)
        for j in range(self.width):
            for k in range(j + 1):
                weight = sigma * self.scales[j] * self.root[k * self.width + j]
                add_multiple(n, weight, self.work + k * n, out + j * n)

    cdef void spread(self, double* change, double* out) noexcept nogil:
        cdef double* values
        cdef double* own
        cdef int i, k
        for k in range(self.width):
            values, own = self.values + <Py_ssize_t> k * self.observations, change + k * self.levels
            for i in range(self.observations):
                out[i] += values[i] * own[self.level[i]]
        add_multiple(self.size, 1, change, out + self.first_row)

    cdef void add_gram(self, Py_ssize_t size, double* out) noexcept nogil:
        cdef int entry
        for entry in range(self.entries):
            add_multiple(size, self.precision[self.place(entry)], self.grams + entry * size, out)

    cdef double weigh(
        self, bitgen_t* rng, double* fit, double* offset, double sigma, Latent out
    ) noexcept nogil:
        cdef double* weight = out.weight + self.first_row
        cdef double* target = out.weighted_target + self.first_row
        cdef double squares = 0
        cdef int entry, at
        if self.grams != NULL:  # the weights stay 0
            self.times_precision(-1, offset + self.first_row, target)
            return 0
        self.read_effects(fit, offset)
        for at in range(self.size):
            weight[at], target[at] = self.precision[at // self.levels * (self.width + 1)], 0
        for entry in range(self.width, self.entries):
            squares += self.uncouple(rng, entry, sigma, weight, target)
        for at in range(self.size):
            squares -= target[at] * target[at] / weight[at]
            target[at] -= weight[at] * offset[self.first_row + at]
        return squares

    cdef double uncouple(
        self, bitgen_t* rng, int entry, double sigma, double* weight, double* target
    ) noexcept nogil:
        """Draw w ~ Normal(a u_j + b u_k, sigma^2) for each level, and return their sum of squares.

        The product ab cancels that of u_j and u_k in the prior, so given w they are independent.
        """
        cdef int j = self.first[entry], k = self.second[entry], level, one, other
        cdef double coupling = self.precision[self.place(entry)], squares = 0, w
        cdef double a = sqrt(fabs(coupling) * self.scales[k] / self.scales[j])
        cdef double b = -coupling / a if a else 0
        for level in range(self.levels):
            one, other = j * self.levels + level, k * self.levels + level
            w = a * self.effects[one] + b * self.effects[other] + sigma * normal(rng)
            weight[one], target[one] = weight[one] + a * a, target[one] + a * w
            weight[other], target[other] = weight[other] + b * b, target[other] + b * w
            squares += w * w
        return squares


@cython.final
cdef class Quadratics(Arrays):
    """For each level, a log-likelihood slope' u - u' curvature u / 2 of its effects.

    With the prior, that makes a normal whose precision is L L'. Each element of a vector or a
    matrix is an array over the levels, so that the loops vectorize.
    """

    cdef SlopedTerms terms
    cdef int width, levels
    cdef double* slope
    cdef double* curvature
    cdef double* lower  # L
    cdef double* white  # L^-1 slope

    def __init__(self, SlopedTerms terms not None):
        self.terms, self.width, self.levels = terms, terms.width, terms.levels
        self.slope, self.white = self.zeros(terms.size), self.zeros(terms.size)
        self.curvature = self.zeros(terms.width * terms.size)
        self.lower = self.zeros(terms.width * terms.size)

    cdef inline double* element(self, double* matrix, int row, int column) noexcept nogil:
        return matrix + (column * self.width + row) * self.levels

    cdef void factor(self, double times) noexcept nogil:
        """Set `lower` and `white`, under a multiple of the terms' `precision`."""
        cdef int n = self.levels, i, j, k, level
        cdef double* out
        cdef double* given
        cdef double* diagonal
        copy(self.width * n, self.slope, self.white)
        for j in range(self.width):
            diagonal = self.element(self.lower, j, j)
            for i in range(j, self.width):
                out, given = self.element(self.lower, i, j), self.element(self.curvature, i, j)
                prior = times * self.terms.precision[j * self.width + i]
                for level in range(n):
                    out[level] = given[level] + prior
                for k in range(j):
                    given = self.element(self.lower, i, k)
                    add_products(n, -1, given, self.element(self.lower, j, k), out)
                if i > j:
                    divide(n, diagonal, out)
                else:
                    for level in range(n):
                        out[level] = sqrt(out[level])
            out = self.white + j * n
            for k in range(j):
                add_products(n, -1, self.element(self.lower, j, k), self.white + k * n, out)
            divide(n, diagonal, out)

    cdef void whiten(self, double* x, double* out) noexcept nogil:
        """Set `out` to L' x."""
        cdef int n = self.levels, i, j
        clear(self.width * n, out)
        for j in range(self.width):
            for i in range(j, self.width):
                add_products(n, 1, self.element(self.lower, i, j), x + i * n, out + j * n)

    cdef void colour(self, double* x) noexcept nogil:
        """Replace x by the solution of L' y = x."""
        cdef int n = self.levels, i, j
        for j in range(self.width - 1, -1, -1):
            for i in range(j + 1, self.width):
                add_products(n, -1, self.element(self.lower, i, j), x + i * n, x + j * n)
            divide(n, self.element(self.lower, j, j), x + j * n)

    cdef double log_determinant(self) noexcept nogil:
        """Sum the log determinant of L over the levels."""
        cdef double total = 0
        cdef int k
        for k in range(self.width):
            total += sum_logs(self.levels, self.element(self.lower, k, k), 1)
        return total

    cdef void approach(self, Quadratics new, double* at, double times, double rate) noexcept nogil:
        """Move part of the way to a multiple of `new`, whose slopes are those `at` some effects."""
        cdef int n = self.levels, size = self.terms.size, j, k
        multiply(self.width * size, 1 - rate, self.curvature)
        add_multiple(self.width * size, rate * times, new.curvature, self.curvature)
        multiply(size, 1 - rate, self.slope)
        add_multiple(size, rate * times, new.slope, self.slope)
        for j in range(self.width):
            for k in range(self.width):
                curvature = self.element(new.curvature, max(j, k), min(j, k))
                add_products(n, rate * times, curvature, at + k * n, self.slope + j * n)


cdef inline void add_products(
    int n, double times, double* x, double* y, double* out
) noexcept nogil:
    cdef int i
    for i in range(n):
        out[i] += times * x[i] * y[i]


cdef inline void divide(int n, double* by, double* out) noexcept nogil:
    cdef int i
    for i in range(n):
        out[i] /= by[i]
