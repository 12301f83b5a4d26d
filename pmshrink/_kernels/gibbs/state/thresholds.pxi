# The thresholds above which a lambda counts as large, and its coefficient is collapsed.
#
# On wide data tau can range over a factor of 100, and the number of columns that matter with it.
# But a move of tau can't depend on where it starts. So the thresholds follow a noisy copy of
# log(tau), which is part of the target until it is drawn again.
#
# With few rows, tau / sigma can also soar, until the held coefficients outweigh the noise. They
# then can't move, and hold tau and sigma where they are. So `collapse_above` is also quartered a
# random number of times, which rises with that ratio. That hardly restrains a usual tau.

cdef double SHORTEST_REACH = 0.1
cdef double LONGEST_REACH = 3


@cython.final
cdef class Thresholds(Arrays):
    """One linear predictor's thresholds, and the two auxiliary variables that lower them."""

    cdef Prior prior
    cdef int size
    cdef double* large_above
    cdef double* collapse_above
    cdef double noisy_log_tau
    cdef double reach  # what the noisy tau divides both thresholds by
    cdef int quarterings

    # These are the `SweepPlan`'s.
    cdef double* planned_large
    cdef double* planned_collapse
    cdef double usual_tau, tau_power, tau_noise, quarter_above, steepness

    def __init__(self, Prior prior, int size):
        self.prior, self.size = prior, size
        self.large_above, self.collapse_above = self.zeros(size), self.zeros(size)

    cdef follow(self, plan):
        self.planned_large = self.shared(plan.large_above, self.size)
        collapse_above = np.minimum(plan.collapse_above, plan.large_above)
        self.planned_collapse = self.shared(collapse_above, self.size)
        self.usual_tau, self.tau_power = plan.usual_tau, plan.tau_power
        self.tau_noise = plan.tau_noise
        self.quarter_above, self.steepness = plan.quarter_above, plan.steepness
        self.reach = NAN
        self.lower(1, 0)

    cdef void draw(self, bitgen_t* rng) noexcept nogil:
        """Draw the auxiliary variables, and lower the plan's thresholds as they say."""
        cdef double reach = 1, noise
        cdef int quarterings = 0
        if self.tau_power != 0:
            self.noisy_log_tau = log(self.prior.scales.tau) + self.tau_noise * normal(rng)
            reach = exp(self.tau_power * (self.noisy_log_tau - log(self.usual_tau)))
            reach = min(max(reach, SHORTEST_REACH), LONGEST_REACH)
        if self.quarter_above < INFINITY:
            noise = 1 / (1 - uniform(rng)) - 1
            while noise < self.odds_of_more(&self.prior.scales, quarterings):
                quarterings += 1
        self.lower(reach, quarterings)

    cdef void lower(self, double reach, int quarterings) noexcept nogil:
        if reach == self.reach and quarterings == self.quarterings:
            return
        self.reach, self.quarterings = reach, quarterings
        set_multiple(self.size, 1 / reach, self.planned_large, self.large_above)
        cdef double divisor = reach * 4. ** quarterings
        set_multiple(self.size, 1 / divisor, self.planned_collapse, self.collapse_above)

    cdef inline double odds_of_more(self, Scales* scales, int quarterings) noexcept nogil:
        """Give the odds of drawing more quarterings than this."""
        cdef double even_at = self.quarter_above * 4. ** quarterings
        return (scales.tau / scales.sigma / even_at) ** self.steepness

    cdef double log_density(self, Scales* scales) noexcept nogil:
        """Give the log density of these scales and the auxiliary variables, without constants."""
        cdef double total = self.prior.log_hyperprior(scales)
        if self.tau_power != 0:
            total -= ((log(scales.tau) - self.noisy_log_tau) / self.tau_noise) ** 2 / 2
        if self.quarter_above < INFINITY:  # a difference of two logistic curves is such a product
            total -= log1p(self.odds_of_more(scales, self.quarterings))
            if self.quarterings:
                total -= log1p(1 / self.odds_of_more(scales, self.quarterings - 1))
        return total

    cdef double log_prior_ratio(self, Scales* new) noexcept nogil:
        """Give the prior's part of the log ratio, for a move that depends on the thresholds."""
        return self.log_density(new) - self.log_density(&self.prior.scales)

    cdef double propose_tau(self, Walk walk) noexcept nogil:
        """Draw a factor for tau. The more columns matter, the more closely they hold it."""
        return exp(walk.propose() / sqrt(self.reach))
