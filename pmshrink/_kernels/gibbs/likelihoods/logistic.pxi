# The logit link, whose rows are Gaussian given Polya-Gamma variables.


cdef inline Expansion expand_logistic(double events, double others, double odds) noexcept nogil:
    """Expand events log(p) + others log(1 - p), at these odds of p."""
    cdef double high = 1 / (1 + 1 / odds), low = 1 / (1 + odds)
    return Expansion(events * low - others * high, (events + others) * high * low, low - high)


cdef inline Measure measure_logistic(double events, double trials, double eta) noexcept nogil:
    cdef double odds = exp(-fabs(eta)), likelier = 1 / (1 + odds)
    return Measure(
        events * eta - trials * (fmax(eta, 0) - log(likelier)),
        events - trials * (likelier if eta > 0 else odds * likelier),
        trials * odds * likelier * likelier,
    )


cdef class Logistic(Augmentation):
    """A binomial likelihood of `y` events in `mass` trials."""

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        return self.logistic_sum(self.y, fit, self.offset)

    cdef Measure measure(self, int i, double eta, double sigma) noexcept nogil:
        return measure_logistic(self.y[i], self.mass[i], eta)

    cdef void draw_latent(
        self, bitgen_t* rng, double* fit, double sigma, Latent out
    ) noexcept nogil:
        cdef int i
        for i in range(self.count):
            out.weight[i] = polya_gamma(rng, self.mass[i], fit[i] + self.offset[i])
            out.weighted_target[i] = self.y[i] - self.mass[i] / 2 - out.weight[i] * self.offset[i]

    cdef Expansion expand(self, int i, double eta, double sigma) noexcept nogil:
        return expand_logistic(self.y[i], self.mass[i] - self.y[i], exp(eta))
