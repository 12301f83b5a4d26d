# Ordered grades, under the cumulative logit.
#
# A grade's chance is expit(b - eta) expit(eta - a) (1 - exp(a - b)), between its cutpoints a and b.
# So the loss has a logistic part for each cutpoint, and a part for each gap between two. The first
# cutpoint is 0, beside the intercept. The logarithms of the gaps are fitted, which keeps the
# cutpoints in order and a rare grade's chance accurate.

cdef double WIDEST_GAP = 700


cdef class Grades(Workspace):
    cdef double *masses  # each grade's total chance
    cdef double *gaps
    cdef double *bends  # the curvature of each gap's own part
    cdef double *sums  # for each cutpoint: the totals of its slope and its curvature
    # For each cutpoint, its curvature by row. `fill_extras` adds the higher cutpoints' to each.
    cdef double *by_cut
    cdef bint gathered

    cdef int prepare(self) except -1:
        cdef Py_ssize_t levels = self.layout.levels
        self.held_share = HELD_SHARE
        self.by_cut = self.zeros(levels * self.stride)
        self.masses, self.sums = self.zeros(levels), self.zeros(2 * levels)
        self.gaps, self.bends = self.zeros(levels), self.zeros(levels)
        self.extra_rows, self.extra_factors = self.by_cut + self.stride, self.zeros(levels)
        return 0

    cdef void take_target(self, const double *target) noexcept nogil:
        Workspace.take_target(self, target)
        loops.dots(self.n, self.stride, self.mu, self.target.levels, self.target.share, self.masses)

    cdef double evaluate_rows(self, const double *unknowns, bint fisher) noexcept nogil:
        cdef Py_ssize_t k
        cdef double loss = 0, at = 0, pull = 0, gap, mass, grown
        loops.combine(self.n, self.stride, self.basis, self.size, unknowns + self.extras,
                      self.offset, self.eta)
        memset(self.slope, 0, self.n * sizeof(double))
        memset(self.curvature, 0, self.n * sizeof(double))
        for k in range(self.extras + 1):
            if self.is_rough:
                loops.cut_derivatives(&self.target, k, at, self.eta, self.slope, self.curvature,
                                      self.by_cut + k * self.stride, self.sums + 2 * k)
            else:
                loss += loops.cut_loss(&self.target, k, at, self.eta, self.slope, self.curvature,
                                       self.by_cut + k * self.stride, self.sums + 2 * k)
            if k < self.extras:
                self.gaps[k] = exp(unknowns[k])
                at += self.gaps[k]
        for k in range(self.extras - 1, -1, -1):
            gap, mass = self.gaps[k], self.masses[k + 1]
            grown = expm1(min(gap, WIDEST_GAP))
            loss += mass * log1p(1 / grown)
            pull -= self.sums[2 * k + 2]
            self.gradient[k] = gap * (pull + mass / grown)
            self.bends[k] = mass * (gap / grown) * (gap / grown + gap)
        loops.dots(self.n, self.stride, self.basis, self.size, self.slope,
                   self.gradient + self.extras)
        self.gathered = False
        return loss

    cdef void try_step(self, const double *beta, double fraction) noexcept nogil:
        """Move the gaps themselves in a straight line, until one would shrink by half.

        Where the grades are separated, the loss has a narrow valley that is straight in the gaps.
        In their logarithms it bends, and only tiny steps would stay in it.
        """
        cdef Py_ssize_t a
        cdef double change
        Workspace.try_step(self, beta, fraction)
        for a in range(self.moves, self.moves + self.extras):
            change = fraction * self.step[a]
            self.trial[a] = beta[a] + log1p(max(change, -0.5)) + min(change + 0.5, 0)

    cdef void fill_extras(self) noexcept nogil:
        """Rescale the Hessian of the gaps themselves: unlike their logarithms', it is definite."""
        cdef Py_ssize_t a, k
        cdef double one = 1
        cdef double *own
        # A gap moves all the cutpoints above it.
        for k in range(0 if self.gathered else self.extras - 1, 0, -1):
            own = self.by_cut + k * self.stride
            loops.combine(self.n, self.stride, own + self.stride, 1, &one, own, own)
            self.sums[2 * k + 1] += self.sums[2 * k + 3]
        self.gathered = True
        for k in range(self.extras):
            self.extra_factors[k] = -self.gaps[k]
            for a in range(k + 1):
                self.factor[k * self.dense + a] = self.gaps[k] * self.gaps[a] * self.sums[2 * k + 3]
            self.factor[k * self.dense + k] += self.bends[k]
