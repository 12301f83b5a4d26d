# Group effects u, and their prior.
#
# With u held, the intercept and any column that is constant within groups could hardly move. So
# the other moves hold u + A beta instead, where A is about how u follows beta in the posterior: see
# inference/gibbs/groups.py. The columns then have a further row for each level, whose fit plus its
# offset is u. That row is Gaussian, and the held values are part of every row's offset.

cdef double GROUP_SD_DF = 3
cdef double LEAST_RATIO = 1e-5  # of an SD to sigma. Below it, the rows could not be reduced.


cdef class GroupTerm(Arrays):
    """A term of independent normal effects, whose SD all linear predictors share.

    A `change` has a value for each effect, and then a 0 for the observations that have none.
    `SlopedTerms` is a subclass, with several effects for each level.
    """

    cdef int size, first_row, observations
    cdef int width, pair_count  # the numbers of its SDs and of its correlations
    cdef int auxiliary_count  # of the normal variables that `weigh` draws
    cdef int* level
    cdef double ratio  # the SD over sigma
    cdef double prior_scale

    def __init__(self, levels, size, first_row, prior_scale):
        self.level, self.observations = self.indices(levels), len(levels)
        self.size, self.first_row, self.prior_scale = size, first_row, prior_scale
        self.width = 1

    cdef void read_scales(self, double sigma, double* sds, double* correlations) noexcept nogil:
        sds[0] = self.ratio * sigma

    cdef void set_scales(self, double sigma, double* sds, double* correlations) noexcept nogil:
        self.ratio = sds[0] / sigma

    @cython.final
    cdef inline double effect(self, double* fit, double* offset, int level) noexcept nogil:
        return fit[self.first_row + level] + offset[self.first_row + level]

    cdef double squares(self, double* fit, double* offset) noexcept nogil:
        cdef double total = 0
        cdef int level
        for level in range(self.size):
            total += self.effect(fit, offset, level) ** 2
        return total

    cdef double log_density(self, double* fit, double* offset, double sigma) noexcept nogil:
        """Give the log prior density of one linear predictor's effects."""
        cdef double sd = self.ratio * sigma
        return -self.squares(fit, offset) / (2 * sd * sd) - self.size * (log(sd) + LOG_2PI / 2)

    cdef double log_hyperprior(self, double sigma) noexcept nogil:
        """Give the log prior density of each log(SD) and correlation, without its constant."""
        if not LEAST_RATIO < self.ratio < RANGE:
            return -INFINITY
        return log_scale_kernel(self.ratio * sigma / self.prior_scale, GROUP_SD_DF)

    cdef double log_hyperprior_constant(self, double sigma) noexcept nogil:
        """Give what turns `log_hyperprior` into the whole log density of the scales themselves."""
        return log(half_t_constant(GROUP_SD_DF) / (self.ratio * sigma))

    cdef Measure measure_prior(
        self, double* fit, double* offset, double sigma, int at
    ) noexcept nogil:
        """Give the slope and curvature of the log prior in one effect, but not its value."""
        cdef double precision = 1 / (self.ratio * sigma) ** 2
        return Measure(NAN, -precision * self.effect(fit, offset, at), precision)

    cdef void draw_prior(self, bitgen_t* rng, double sigma, double* out) noexcept nogil:
        cdef int level
        for level in range(self.size):
            out[level] = self.ratio * sigma * normal(rng)

    cdef double weigh(
        self, bitgen_t* rng, double* fit, double* offset, double sigma, Latent out
    ) noexcept nogil:
        """Set the levels' Gaussian rows. Return any sum of squares that those leave out.

        In tall data, rows may have the weight 0, and enter by `add_gram` and `joint_squares`.
        """
        cdef int row
        for row in range(self.first_row, self.first_row + self.size):
            out.weight[row] = 1 / self.ratio ** 2
            out.weighted_target[row] = -out.weight[row] * offset[row]
        return 0

    cdef void add_gram(self, Py_ssize_t size, double* out) noexcept nogil:
        """Add the rows of weight 0 to the Gram matrix of the basis, which has `size` cells."""

    cdef double joint_squares(self, double* fit, double* offset) noexcept nogil:
        """Give the weighted sum of squares of the rows of weight 0."""
        return 0

    cdef void spread(self, double* change, double* out) noexcept nogil:
        """Add each level's change to the rows of its observations, and to its own row."""
        cdef int i
        for i in range(self.observations):
            out[i] += change[self.level[i]]
        add_multiple(self.size, 1, change, out + self.first_row)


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
        self.noted, self.change = self.zeros(self.size), self.zeros(self.size + 1)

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
        cdef double total = 0
        for term in self.terms[:self.count]:
            total += (<GroupTerm> term).joint_squares(fit, self.data.offset)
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
        cdef double* noted = self.noted_of(term)
        cdef int level
        for level in range(term.size):
            self.change[level] = noted[level] - term.effect(fit, self.data.offset, level)
        self.change[term.size] = 0
        self.add(term, self.change)
