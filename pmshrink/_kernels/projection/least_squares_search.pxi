# The search by least squares, whose score is the drop in KL itself.

cdef double NO_KL = 1e-14  # a KL below this is rounding
ROUNDING = NO_KL


cdef class LeastSquaresSearch(Search):
    """The search for normal targets without penalties. `dispersions` holds their sigmas."""

    cdef double *residuals  # a vector for each cluster
    cdef double *variances  # sigma squared, plus the residuals' mean square
    cdef Py_ssize_t counted  # the basis vectors that the screen's `explained` holds

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.residuals = self.work.zeros(self.clusters * self.work.stride)
        self.variances = self.work.zeros(self.clusters)
        self.finalists, self.shortlist = self.columns.terms, 1
        self.trusts_screen = True
        for j in range(self.columns.count):
            self.screen.total[j] = 1 if self.columns.peaks[j] else 0

    cdef void begin(self) noexcept nogil:
        cdef Py_ssize_t c, i
        cdef const double *means
        for c in range(self.clusters):
            means = &self.work.targets[self.search * self.clusters + c, 0]
            for i in range(self.work.rows):
                self.residuals[c * self.work.stride + i] = means[i] - self.work.offset[i]
        self.fit(0)
        self.fit(0)  # again, as a large mean leaves rounding
        self.counted = 1  # the columns are centred
        memset(self.screen.explained, 0, self.screen.padded_count * sizeof(float))

    cdef void fit(self, Py_ssize_t first) noexcept nogil:
        """Take the basis vectors from `first` on out of the residuals."""
        cdef Py_ssize_t c, stride = self.work.stride
        cdef double left, unexplained = NO_KL
        self.kl = 0
        for c in range(self.clusters):
            left = self.take_out(self.residuals + c * stride, first, self.size)
            self.variances[c] = self.work.dispersions[self.search * self.clusters + c] ** 2 + left
            self.kl += self.weights[self.search, c] * left / self.variances[c] / 2
            unexplained = max(unexplained, min(left / self.variances[c], 1 - NO_KL))
        # The screen takes -log(1 - g) to be g, where g is at most `unexplained`. For a single
        # cluster without prices that changes no order.
        cdef bint is_in_order = self.clusters == 1 and not self.is_priced
        self.margin = 1 if is_in_order else unexplained / -log1p(-unexplained)

    cdef int screen_all(self) except -1 nogil:
        cdef Py_ssize_t a, c, n = self.work.n, stride = self.work.stride
        cdef const double *share = self.work.target.share
        loops.weigh(n, stride, self.residuals, self.clusters, share, self.slopes)
        for c in range(self.clusters):
            self.screen.set_vector(c, self.slopes + c * stride,
                                   sqrt(self.weights[self.search, c] / self.variances[c] / 2))
        for a in range(self.counted, self.size):
            loops.weigh(n, stride, self.work.basis + a * stride, 1, share,
                        self.work.weighted + a * stride)
            self.screen.set_vector(self.clusters + a - self.counted,
                                   self.work.weighted + a * stride, 1)
        self.screen.multiply(self.clusters, self.size - self.counted, NULL)
        self.counted = self.size
        return 0

    cdef int score_block(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t c, place, n = self.work.n, stride = self.work.stride
        cdef Py_ssize_t width = self.block_width
        cdef const double *share = self.work.target.share
        cdef double *u = self.overlap + self.size * width
        cdef double gain
        loops.weigh(n, stride, self.work.basis, 1, share, self.work.weighted)
        loops.cross(n, stride, self.work.weighted, self.size, self.block, width, self.overlap)
        loops.cross(n, stride, self.slopes, self.clusters, self.block, width, u)
        for place in range(count):
            loops.gram(n, stride, self.candidate(place), self.columns_in(place), share,
                       self.information)
            self.factor_information(place)
            for c in range(self.clusters):
                gain = min(self.statistic(place, u + c * width) / self.variances[c], 1 - NO_KL)
                self.promise[first + place] -= self.weights[self.search, c] * log1p(-gain) / 2
        return self.spend((self.size + self.clusters) * width)

    cdef int enter_best(self) except -1 nogil:
        cdef Py_ssize_t before = self.size, size = self.extend(self.listed[0])
        if size:
            self.enter(self.listed[0], size)
            self.fit(before)
        return 0
