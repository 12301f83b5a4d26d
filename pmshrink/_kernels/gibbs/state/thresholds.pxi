# The thresholds above which a lambda counts as large, and its coefficient is collapsed.
#
# On wide data tau / sigma can range over a factor of 100, and the number of columns that matter
# with it. But a move of tau can't depend on where it starts. So the thresholds follow a noisy copy
# of log(tau / sigma), which is part of the target until it is drawn again.

cdef double SHORTEST_REACH = 0.1


@cython.final
cdef class Thresholds(Arrays):
    """One linear predictor's thresholds: the `SweepPlan`'s, divided by `reach`."""

    cdef Prior prior
    cdef int size
    cdef double noisy_log_tau
    cdef double reach, times  # the second is 1 over the first

    # These are the plan's.
    cdef double* large_above
    cdef double* collapse_above
    cdef double usual_tau, tau_power, tau_noise

    def __init__(self, Prior prior, int size):
        self.prior, self.size = prior, size

    cdef follow(self, plan):
        self.large_above = self.shared(plan.large_above, self.size)
        collapse_above = np.minimum(plan.collapse_above, plan.large_above)
        self.collapse_above = self.shared(collapse_above, self.size)
        self.usual_tau, self.tau_power = plan.usual_tau, plan.tau_power
        self.tau_noise, self.reach, self.times = plan.tau_noise, 1, 1

    cdef void draw(self, bitgen_t* rng) noexcept nogil:
        """Draw the noisy copy, and set `reach` from it."""
        cdef Scales* scales = &self.prior.scales
        if self.tau_power != 0:
            self.noisy_log_tau = log(scales.tau / scales.sigma) + self.tau_noise * normal(rng)
            reach = exp(self.tau_power * (self.noisy_log_tau - log(self.usual_tau)))
            self.reach = max(reach, SHORTEST_REACH)
            self.times = 1 / self.reach

    cdef double log_density(self, Scales* scales) noexcept nogil:
        """Give the log density of these scales and the noisy copy, without constants."""
        cdef double total = self.prior.log_hyperprior(scales)
        if self.tau_power != 0:
            gap = log(scales.tau / scales.sigma) - self.noisy_log_tau
            total -= (gap / self.tau_noise) ** 2 / 2
        return total

    cdef double log_prior_ratio(self, Scales* new) noexcept nogil:
        """Give the prior's part of the log ratio, for a move that depends on the thresholds."""
        return self.log_density(new) - self.log_density(&self.prior.scales)

    cdef double propose_tau(self, Walk walk) noexcept nogil:
        """Draw a factor for tau. The more columns matter, the more closely they hold it."""
        return exp(walk.propose() / sqrt(self.reach))
