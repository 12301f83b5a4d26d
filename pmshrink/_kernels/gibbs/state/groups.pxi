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

    A `change` has a value for each level, and then a 0 for the observations that have none.
    """

    cdef int size, first_row, observations
    cdef int* level
    cdef double ratio  # the SD over sigma
    cdef double prior_scale

    def __init__(self, levels, size, first_row, prior_scale):
        self.level, self.observations = self.indices(levels), len(levels)
        self.size, self.first_row, self.prior_scale = size, first_row, prior_scale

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
        """Give the log prior density of log(SD), without its constant."""
        if not LEAST_RATIO < self.ratio < RANGE:
            return -INFINITY
        return log_scale_kernel(self.ratio * sigma / self.prior_scale, GROUP_SD_DF)

    cdef void weigh(self, double* offset, Latent out) noexcept nogil:
        """Set the Gaussian rows of the levels."""
        cdef int row
        for row in range(self.first_row, self.first_row + self.size):
            out.weight[row] = 1 / self.ratio ** 2
            out.weighted_target[row] = -out.weight[row] * offset[row]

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
    cdef int count, size
    cdef double* noted  # term after term
    cdef double* change

    def __init__(self, Augmentation data not None, list terms):
        self.data, self.terms, self.count = data, self.addresses(terms, GroupTerm), len(terms)
        self.size = sum([(<GroupTerm> term).size for term in terms])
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
        """Give what turns `log_hyperprior` into the whole log density of the SDs themselves."""
        cdef double total = 0
        for term in self.terms[:self.count]:
            total += log(half_t_constant(GROUP_SD_DF) / ((<GroupTerm> term).ratio * sigma))
        return total

    cdef void read_sds(self, double sigma, double* out) noexcept nogil:
        cdef int t
        for t in range(self.count):
            out[t] = (<GroupTerm> self.terms[t]).ratio * sigma

    cdef void set_sds(self, double sigma, double* sds) noexcept nogil:
        cdef int t
        for t in range(self.count):
            (<GroupTerm> self.terms[t]).ratio = sds[t] / sigma

    cdef void weigh(self, Latent out) noexcept nogil:
        for term in self.terms[:self.count]:
            (<GroupTerm> term).weigh(self.data.offset, out)

    cdef void add(self, GroupTerm term, double* change) noexcept nogil:
        """Add a change to a term's effects. The predictor's `log_density` is then out of date."""
        term.spread(change, self.data.offset)
        if self.data.own_offset != self.data.offset:
            term.spread(change, self.data.own_offset)

    cdef void note(self, double* fit) noexcept nogil:
        """Copy the effects to `noted`, so that they can outlast a change of the coefficients."""
        copy(self.size, fit + self.data.count, self.noted)
        add_multiple(self.size, 1, self.data.offset + self.data.count, self.noted)

    cdef void restore(self, double* fit) noexcept nogil:
        """Return the effects to their noted values, under the new coefficients' fit."""
        for term in self.terms[:self.count]:
            self.restore_term(<GroupTerm> term, fit)

    cdef void restore_term(self, GroupTerm term, double* fit) noexcept nogil:
        cdef double* noted = self.noted + (term.first_row - self.data.count)
        cdef int level
        for level in range(term.size):
            self.change[level] = noted[level] - term.effect(fit, self.data.offset, level)
        self.change[term.size] = 0
        self.add(term, self.change)
