# Group effects: a vector for each level, u ~ Normal(0, S). An intercept alone is a vector of one.
# Arrays of effects hold term after term. Small matrices are column-major lower triangles.
#
# With u held, the intercept and any column that is constant within groups could hardly move. So
# the other moves hold u + A beta instead, where A is about how u follows beta in the posterior: see
# inference/gibbs/groups.py. The columns then have a further row for each level, whose fit plus its
# offset is u. That row is Gaussian, and the held values are part of every row's offset.

cdef double GROUP_SD_DF = 3
cdef double LEAST_RATIO = 1e-5  # of an SD to sigma. Below it, the rows could not be reduced.


@cython.final
cdef class GroupTerm(Arrays):
    """A grouping's intercepts and slopes, whose S all linear predictors share.

    S has an *entry* for each term's SD, and then one for each pair of terms in a correlated set.
    `scales` has that SD over sigma, or that correlation.

    The levels' rows are not independent. Tall data take them in through `grams`, which holds each
    entry's product of the basis's rows. Other data make them independent by auxiliary variables.
    """

    cdef int size, first_row, observations, levels, entries
    cdef int width, pair_count  # the numbers of SDs and of correlations
    cdef int auxiliary_count  # of the normal variables that `weigh` draws
    cdef double prior_scale, lkj_shape
    cdef int* level  # of each observation
    cdef double* values  # terms x observations
    cdef int* first  # each entry's two terms
    cdef int* second
    cdef double* grams  # or NULL
    cdef double* scales
    # `refresh` sets these from the scales.
    cdef bint is_valid
    cdef double log_root, log_scales  # half the correlations' log determinant, and the SDs' part
    cdef double* root  # the Cholesky factor of the correlation matrix
    cdef double* precision  # sigma^2 / S, with both triangles
    cdef double* effects  # as `read_effects` left them
    cdef double* work

    def __init__(self, levels, size, first_row, prior_scale, lkj_shape, values, entries, grams):
        self.level, self.observations = self.indices(levels), len(levels)
        self.size, self.first_row = size, first_row
        self.prior_scale, self.lkj_shape = prior_scale, lkj_shape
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
        self.log_root = sum_logs(width, self.root, width + 1)
        self.log_scales = sum_logs(width, self.scales, 1)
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
        cdef int at
        for at in range(self.size):
            self.effects[at] = fit[self.first_row + at] + offset[self.first_row + at]

    cdef double sum_products(self, int entry) noexcept nogil:
        """Sum the product of an entry's two `effects` over the levels."""
        cdef double* first = self.effects + self.first[entry] * self.levels
        return dot(self.levels, first, self.effects + self.second[entry] * self.levels)

    cdef double squares(self, double* fit, double* offset) noexcept nogil:
        """Sum u' `precision` u over the levels."""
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
        """Give the log prior density of one linear predictor's effects."""
        cdef double logs = self.log_scales + self.log_root + self.width * (log(sigma) + LOG_2PI / 2)
        return -self.squares(fit, offset) / (2 * sigma * sigma) - self.levels * logs

    cdef double log_hyperprior(self, double sigma) noexcept nogil:
        """Give the log prior density of each log(SD) and correlation, without its constant."""
        if not self.is_valid:
            return -INFINITY
        cdef double total = 2 * (self.lkj_shape - 1) * self.log_root
        for ratio in self.scales[:self.width]:
            total += log_scale_kernel(ratio * sigma / self.prior_scale, GROUP_SD_DF)
        return total

    cdef double log_hyperprior_constant(self, double sigma) noexcept nogil:
        """Give what turns `log_hyperprior` into the whole log density of the scales themselves.

        LKJ's constant is that of a beta for each pair's partial correlation.
        """
        cdef double total = self.width * log(half_t_constant(GROUP_SD_DF) / sigma), shape
        cdef int entry
        for entry in range(self.width, self.entries):
            shape = self.lkj_shape + (self.partners(self.first[entry], self.first) - 1) / 2.
            total += lgamma(shape + 0.5) - lgamma(shape) - log(M_PI) / 2
        return total - self.log_scales

    cdef int partners(self, int term, int* place) noexcept nogil:
        """Count the pairs that have this term in a `place`: `first` or `second`."""
        cdef int count = 0, entry
        for entry in range(self.width, self.entries):
            count += place[entry] == term
        return count

    cdef void draw_prior(self, bitgen_t* rng, double sigma, double* out) noexcept nogil:
        cdef int j, k, n = self.levels
        fill_normal(rng, self.size, self.work)
        clear(self.size, out)
        for j in range(self.width):
            for k in range(j + 1):
                weight = sigma * self.scales[j] * self.root[k * self.width + j]
                add_multiple(n, weight, self.work + k * n, out + j * n)

    cdef void spread(self, double* change, double* out) noexcept nogil:
        """Add each effect's change to the rows of its observations, and to its own row."""
        cdef double* values
        cdef double* own
        cdef int i, k
        for k in range(self.width):
            values, own = self.values + <Py_ssize_t> k * self.observations, change + k * self.levels
            for i in range(self.observations):
                out[i] += values[i] * own[self.level[i]]
        add_multiple(self.size, 1, change, out + self.first_row)

    cdef void add_gram(self, Py_ssize_t size, double* out) noexcept nogil:
        """Add the levels' rows to the Gram matrix of a basis, which has `size` cells."""
        cdef int entry
        for entry in range(self.entries):
            add_multiple(size, self.precision[self.place(entry)], self.grams + entry * size, out)

    cdef double weigh(
        self, bitgen_t* rng, double* fit, double* offset, double sigma, Latent out
    ) noexcept nogil:
        """Set the levels' Gaussian rows, and return any sum of squares that those leave out."""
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
cdef class Effects(Arrays):
    """One linear predictor's effects of all group terms. Without any, its methods do nothing."""

    cdef Augmentation data
    cdef void** terms
    cdef int count, size, sd_count, pair_count, auxiliary_count
    cdef double* noted  # term after term
    cdef double* change

    def __init__(self, Augmentation data not None, list terms):
        self.data, self.terms, self.count = data, self.addresses(terms, GroupTerm), len(terms)
        cdef GroupTerm term
        for term in terms:
            self.size += term.size
            self.sd_count += term.width
            self.pair_count += term.pair_count
            self.auxiliary_count += term.auxiliary_count
        self.noted, self.change = self.zeros(self.size), self.zeros(self.size)

    cdef double log_density(self, double* fit, double sigma) noexcept nogil:
        cdef double total = 0
        for term in self.terms[:self.count]:
            total += (<GroupTerm> term).log_density(fit, self.data.offset, sigma)
        return total

    cdef double log_hyperprior(self, double sigma) noexcept nogil:
        cdef double total = 0
        for term in self.terms[:self.count]:
            total += (<GroupTerm> term).log_hyperprior(sigma)
        return total

    cdef double log_hyperprior_constant(self, double sigma) noexcept nogil:
        cdef double total = 0
        for term in self.terms[:self.count]:
            total += (<GroupTerm> term).log_hyperprior_constant(sigma)
        return total

    cdef void read_scales(self, double sigma, double* sds, double* correlations) noexcept nogil:
        for term in self.terms[:self.count]:
            (<GroupTerm> term).read_scales(sigma, sds, correlations)
            sds += (<GroupTerm> term).width
            correlations += (<GroupTerm> term).pair_count

    cdef void set_scales(self, double sigma, double* sds, double* correlations) noexcept nogil:
        for term in self.terms[:self.count]:
            (<GroupTerm> term).set_scales(sigma, sds, correlations)
            sds += (<GroupTerm> term).width
            correlations += (<GroupTerm> term).pair_count

    cdef double weigh(self, bitgen_t* rng, double* fit, double sigma, Latent out) noexcept nogil:
        cdef double total = 0
        for term in self.terms[:self.count]:
            total += (<GroupTerm> term).weigh(rng, fit, self.data.offset, sigma, out)
        return total

    cdef void add_gram(self, Py_ssize_t size, double* out) noexcept nogil:
        for term in self.terms[:self.count]:
            (<GroupTerm> term).add_gram(size, out)

    cdef double joint_squares(self, double* fit) noexcept nogil:
        """Give the weighted sum of squares of the levels' rows, if they enter by `add_gram`."""
        cdef double total = 0
        for term in self.terms[:self.count]:
            if (<GroupTerm> term).grams != NULL:
                total += (<GroupTerm> term).squares(fit, self.data.offset)
        return total

    cdef void add(self, GroupTerm term, double* change) noexcept nogil:
        """Add a change to a term's effects. The predictor's `log_density` is then out of date."""
        term.spread(change, self.data.offset)
        if self.data.own_offset != self.data.offset:
            term.spread(change, self.data.own_offset)

    cdef void note(self, double* fit) noexcept nogil:
        """Copy the effects to `noted`, so that they can outlast a change of the coefficients."""
        copy(self.size, fit + self.data.count, self.noted)
        add_multiple(self.size, 1, self.data.offset + self.data.count, self.noted)

    cdef inline double* noted_of(self, GroupTerm term) noexcept nogil:
        return self.noted + (term.first_row - self.data.count)

    cdef void restore(self, double* fit) noexcept nogil:
        """Return the effects to their noted values, under the new coefficients' fit."""
        for term in self.terms[:self.count]:
            self.restore_term(<GroupTerm> term, fit)

    cdef void restore_term(self, GroupTerm term, double* fit) noexcept nogil:
        term.read_effects(fit, self.data.offset)
        copy(term.size, self.noted_of(term), self.change)
        add_multiple(term.size, -1, term.effects, self.change)
        self.add(term, self.change)
