# The search by IRLS: the score test picks a few candidates, and their fits decide.

# Of a candidate's fit. The last step's gain is known to second order, so the KL is good to 1e-8.
cdef double SEARCH_TOLERANCE = 1e-7
cdef Py_ssize_t FINALISTS = 12, SHORTLIST = 3
cdef Py_ssize_t CLUSTERS_PER_POLL = 32
cdef double MARGIN = 0.9  # allows for what `doubt` misses
# The screen is rougher where the clusters' IRLS weights differ, as near separation. The finalists
# grow by this times the weights' variance among clusters, and the margin widens with their SD.
cdef double MORE_FINALISTS = 2e4, WIDER_MARGIN = 3
# The screen allows for group effects only roughly. So it then rules out no term, and passes on
# this many.
cdef Py_ssize_t FINALISTS_IN_GROUPS = 64


class NotConverged(Exception):
    """A search's fit failed. The arguments are the basis's size and each cluster's `Status`."""


cdef class IrlsSearch(Search):
    """The search for any likelihood. Its one penalty, if any, is on group effects.

    It takes each target's saturated loss, and its unknowns and KL on the root. The rest of the
    arguments are those of `Search`.
    """

    cdef const double[::1] saturated, root_kl
    cdef const double[:, ::1] root_fits
    cdef Fitter fitter
    cdef GroupPenalty groups  # or None
    # For each cluster: its row of the targets, and how its last fit ended.
    cdef Py_ssize_t[::1] targets
    cdef double[::1] losses
    cdef signed char[::1] status
    # Clusters x `most` unknowns: on the basis, with a candidate, and with the leader.
    cdef Py_ssize_t most
    cdef double *fits
    cdef double *trial
    cdef double *leading
    # Views x clusters: the total curvature, and the gradient for each basis vector.
    cdef double *curvatures
    cdef double *gradients

    def __init__(self, saturated, root_fits, root_kl, *arguments, penalties=()):
        super().__init__(*arguments, penalties)
        cdef Layout layout = self.work.layout
        cdef Py_ssize_t views = self.work.views
        (self.groups,) = penalties or [None]
        require(len(saturated) == len(root_kl) == len(self.work.targets)
                and root_fits.shape == (len(root_kl), layout.unknowns_on(self.root_size)),
                "fits of the wrong shape")
        self.saturated, self.root_fits, self.root_kl = saturated, root_fits, root_kl
        self.trusts_screen = self.groups is None
        self.most = layout.unknowns_on(self.capacity)
        self.fitter = Fitter(self.work, self.capacity)
        self.targets = np.empty(self.clusters, np.intp)
        self.losses = np.empty(self.clusters)
        self.status = np.zeros(self.clusters, np.int8)
        self.fits = self.work.zeros(self.clusters * self.most)
        self.trial = self.work.zeros(self.clusters * self.most)
        self.leading = self.work.zeros(self.clusters * self.most)
        self.curvatures = self.work.zeros(views * self.clusters)
        self.gradients = self.work.zeros(views * self.clusters * self.capacity)
        self.shortlist = self.columns.terms if self.exhaustive else SHORTLIST

    cdef void begin(self) noexcept nogil:
        cdef Py_ssize_t c, first = self.search * self.clusters
        self.kl = dot(&self.weights[self.search, 0], &self.root_kl[first], self.clusters)
        for c in range(self.clusters):
            memcpy(self.fits + c * self.most, &self.root_fits[first + c, 0],
                   self.root_fits.shape[1] * sizeof(double))
        if self.groups is not None and self.columns.terms > FINALISTS_IN_GROUPS:
            self.measure_groups()

    cdef void measure_groups(self) noexcept nogil:
        """Tell the screen how much of each column's information the effects leave, at the root."""
        cdef Py_ssize_t j
        self.work.resize(self.size)
        self.evaluate(0)
        self.work.factorize(self.fits)
        for j in range(self.columns.count):
            memcpy(self.block, self.columns.column(j), self.work.rows * sizeof(double))
            self.screen.beside_groups[j] = self.groups.share_left(self.work, self.block,
                                                                  self.information)

    cdef void evaluate(self, Py_ssize_t cluster) noexcept nogil:
        self.work.aim_at(self.search * self.clusters + cluster)
        self.work.evaluate(self.fits + cluster * self.most, True)

    cdef int pool_clusters(self) except -1 nogil:
        """Store each view's slopes and gradients, and put its shared weights into `scratch`.

        The shared weights are the mean of the clusters' IRLS weights, each scaled to sum to 1.
        """
        cdef Py_ssize_t a, c, view, at, views = self.work.views
        cdef Py_ssize_t n = self.work.n, stride = self.work.stride
        cdef double factor, square, mean_curvature = 0, variance = 0
        cdef double *curvature
        cdef double *shared
        self.work.resize(self.size)
        memset(self.scratch, 0, views * stride * sizeof(double))
        for c in range(self.clusters):
            self.evaluate(c)
            for view in range(views):
                at, shared = view * self.clusters + c, self.scratch + view * stride
                curvature = self.work.curvature + view * stride
                memcpy(self.slopes + at * stride, self.work.slope + view * stride, n * sizeof(double))
                for a in range(self.size):
                    self.gradients[at * self.capacity + a] = self.work.gradient_in(view, a)
                loops.dots(n, stride, self.work.basis, 1, curvature, self.curvatures + at)
                mean_curvature += self.weights[self.search, c] * self.curvatures[at]
                factor = self.weights[self.search, c] / self.curvatures[at]
                loops.combine(n, stride, curvature, 1, &factor, shared, shared)
                loops.dots(n, stride, curvature, 1, curvature, &square)
                variance += factor * square / self.curvatures[at]
            self.spend(views * (2 * self.size + 20))
        self.reach = 0 if views > 1 else 2 / mean_curvature
        for view in range(views):
            shared = self.scratch + view * stride
            loops.dots(n, stride, shared, 1, shared, &square)
            variance -= square
        variance = variance / views if variance > 0 else 0
        self.finalists = FINALISTS * min(views, 3) + <Py_ssize_t>(MORE_FINALISTS * min(variance, 1))
        self.margin = MARGIN * self.work.held_share / (1 + WIDER_MARGIN * sqrt(variance)) ** 2
        if self.groups is not None:
            self.finalists = max(self.finalists, FINALISTS_IN_GROUPS)
        return 0

    cdef int screen_all(self) except -1 nogil:
        cdef Py_ssize_t view, views = self.work.views
        self.pool_clusters()
        for view in range(views):
            self.screen_view(view)
            if self.groups is not None:
                self.screen.allow_for_groups()
            if views > 1:
                self.screen.add_view(view)
        return 0

    cdef void screen_view(self, Py_ssize_t view) noexcept nogil:
        cdef Py_ssize_t a, b, c, at, size = self.size, n = self.work.n, stride = self.work.stride
        cdef double *vector
        cdef double *shared = self.scratch + view * stride
        cdef double *whitened = self.work.weighted
        cdef double *row = self.work.partial
        loops.gram(n, stride, self.work.basis, size, shared, self.work.factor)
        self.work.damp(size)
        loops.cholesky(self.work.factor, size, self.work.least)
        # Whiten the basis Z under the shared weights W: L^-1 Z'W, where LL' = Z'WZ.
        memset(self.work.eta, 0, n * sizeof(double))
        for a in range(size):
            vector = whitened + a * stride
            loops.weigh(n, stride, self.work.basis + a * stride, 1, shared, vector)
            row[a] = self.work.factor[a * size + a]
            for b in range(a):
                row[b] = -self.work.factor[a * size + b] * row[a]
            loops.combine(n, stride, whitened, a + 1, row, self.work.eta, vector)
            self.screen.set_vector(self.clusters + a, vector, 1)
        for c in range(self.clusters):
            at = view * self.clusters + c
            # The gradient is 0 at the exact optimum; this makes U immune to a rough fit.
            for a in range(size):
                row[a] = -self.gradients[at * self.capacity + a]
            loops.solve_lower(self.work.factor, size, row)
            vector = self.slopes + at * stride
            loops.combine(n, stride, whitened, size, row, vector, vector)
            self.screen.set_vector(c, vector,
                                   sqrt(self.weights[self.search, c] / self.curvatures[at] / 2))
        self.screen.multiply(self.clusters, size, shared)

    cdef int score_block(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        """Promise half the score statistic, with each cluster's own information."""
        cdef Py_ssize_t a, b, c, j, place, own, size = self.work.dense
        cdef Py_ssize_t width = self.block_width * self.work.predictors
        cdef double *u = self.overlap + size * width
        cdef double *row
        cdef double entry
        for c in range(self.clusters):
            self.evaluate(c)
            self.work.factorize(self.fits + c * self.most)
            self.work.fill_overlap(self.block, self.block_width, self.overlap)
            if self.groups is not None:
                self.groups.adjust_gradient(self.work, self.work.gradient)
                self.groups.adjust_overlap(self.work, self.block, self.block_width, self.overlap)
            loops.solve_lower(self.work.factor, size, self.work.gradient)
            for a in range(size):
                row = self.overlap + a * width
                for b in range(a):
                    entry = self.work.factor[a * size + b]
                    for j in range(width):
                        row[j] -= entry * self.overlap[b * width + j]
                for j in range(width):
                    row[j] *= self.work.factor[a * size + a]
                    u[j] -= self.work.gradient[a] * row[j]
            for place in range(count):
                own = self.columns_in(place)
                self.work.fill_information(self.candidate(place), own, self.information)
                if self.groups is not None:
                    self.groups.adjust_information(self.block_starts[place], own, self.information)
                self.factor_information(place)
                entry = self.statistic(place, u)
                self.promise[first + place] += self.weights[self.search, c] * entry / 2
            self.spend((size + 5) * (size + width))
        return 0

    cdef int enter_best(self) except -1 nogil:
        """Enter the candidate with the largest credit for its drop in KL. Ties go to the first."""
        cdef Py_ssize_t turn, i, term, size, favourite = 0, leader = -1
        cdef double kl, credited, leading_kl = 0, least = INFINITY
        for i in range(self.count):
            if self.promise[i] > self.promise[favourite]:
                favourite = i
        # The favourite goes first, as its drop may put the others out of reach.
        for turn in range(self.count):
            i = favourite if turn == 0 else turn - (turn <= favourite)
            term = self.listed[i]
            if leader >= 0 and not self.may_reach(term, self.promise[i], self.kl - least):
                continue
            size = self.extend(term)
            if not size:
                continue
            kl = self.fit_trial(size)
            credited = kl + (self.kl - kl - self.credit(term, self.make_bundle(term), self.kl - kl))
            if credited < least * (1 - TIE) or (credited * (1 - TIE) <= least and term < leader):
                leader, least, leading_kl = term, credited, kl
                self.leading, self.trial = self.trial, self.leading
        if leader >= 0:
            self.enter(leader, self.extend(leader))
            self.fits, self.leading, self.kl = self.leading, self.fits, leading_kl
        return 0

    cdef double fit_trial(self, Py_ssize_t size) except? -1 nogil:
        """Fit every cluster on `size` basis vectors, and return their weighted KL."""
        cdef Py_ssize_t c, first = self.search * self.clusters
        cdef double kl, total = 0
        cdef double *beta
        self.work.resize(size)
        for c in range(self.clusters):
            self.targets[c], beta = first + c, self.trial + c * self.most
            memset(beta, 0, self.work.unknowns * sizeof(double))
            memcpy(beta, self.fits + c * self.most,
                   self.work.layout.unknowns_on(self.size) * sizeof(double))
        for c in range((self.clusters + CLUSTERS_PER_POLL - 1) // CLUSTERS_PER_POLL):
            self.fit_clusters(c * CLUSTERS_PER_POLL)
        for c in range(self.clusters):
            if self.status[c] != CONVERGED:
                with gil:
                    raise NotConverged(size, np.array(self.status))
            kl = self.losses[c] - self.saturated[first + c]
            if kl >= NO_KL * max(fabs(self.saturated[first + c]), 1):
                total += self.weights[self.search, c] * kl
        return total

    cdef int fit_clusters(self, Py_ssize_t first) except -1 nogil:
        cdef Py_ssize_t count = min(self.clusters - first, CLUSTERS_PER_POLL)
        self.fitter.fit(&self.targets[first], count, self.trial + first * self.most,
                        self.most, SEARCH_TOLERANCE, SEARCH_TOLERANCE, MAX_ITERATIONS,
                        &self.losses[first], &self.status[first])
        return self.spend(count * (self.work.unknowns + 20) * (self.work.unknowns + 20))
