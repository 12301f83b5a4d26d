# Forward search. A step screens every term, scores the finalists exactly, and adds the best.

# A standardized column with less variance than this beyond a basis lies in its span.
cdef double NO_VARIANCE = 1e-10
IN_SPAN = NO_VARIANCE
# Terms this close, relative to the best, are tied: copies of a column differ by rounding, and by
# more in single precision.
cdef double TIE = 1e-9, SCREEN_TIE = 1e-4
cdef double NO_PROMISE = 1e-20  # drops in KL that differ by less are tied too
# A column that keeps less than this share of its information is left out of a term's score.
cdef double NO_INFORMATION = 1e-12
cdef Py_ssize_t BLOCK_COLUMNS = 64  # scored exactly at a time
cdef double WORK_PER_POLL = 2**28  # multiplications: well under a second, so Ctrl-C is answered


cdef class Search:
    """This class runs a forward search for each row of `weights` (searches x clusters).

    Their targets are consecutive rows of `targets`. They begin with the orthonormal vectors `root`,
    and may add the terms that are `allowed`. `poll` is called now and then, and may raise.
    """

    cdef Workspace work
    cdef Columns columns
    cdef Screen screen
    cdef object poll
    cdef const double[:, ::1] weights
    cdef const unsigned char[::1] allowed
    cdef bint exhaustive
    cdef Py_ssize_t clusters, root_size, capacity, max_size
    cdef double spent
    # Set by a subclass: the most terms to score exactly, and to pass on to `enter_best`. A screened
    # drop must reach `margin` times the best, after both are moved by what `reach` allows.
    cdef Py_ssize_t finalists, shortlist
    cdef double margin, reach
    cdef bint trusts_screen

    # The search under way.
    cdef Py_ssize_t search, size, length
    cdef Py_ssize_t[::1] path
    cdef const double[:, ::1] prices  # as in selection/costs.py, or 0 where costs play no part
    cdef bint is_priced
    cdef double kl  # what is left of it on the basis
    cdef unsigned char[::1] is_open  # a term closes when it enters, or has nothing to add
    cdef double *slopes  # a vector for each view and cluster
    cdef double *scratch  # a vector for each view
    # The step's candidates in the design's order. A *promise* is an expected drop in KL, as `credit`.
    cdef Py_ssize_t count
    cdef Py_ssize_t[::1] listed
    cdef double[::1] promise
    cdef unsigned char[::1] kept
    cdef unsigned char[::1] is_judged  # for each term: whether the screen gave its promise
    cdef Py_ssize_t[::1] bundle  # one candidate's terms: its missing parents, and then itself
    # A block of candidates' columns, and what the exact score needs of them.
    cdef Py_ssize_t block_capacity, block_width
    cdef Py_ssize_t[::1] block_starts
    cdef double *block
    cdef double *overlap  # information shared with the dense unknowns, and then gradients U
    cdef double *information
    cdef double *least

    def __init__(self, Layout layout, targets, dispersions, share, offset, root, Columns columns,
                 allowed, weights, Py_ssize_t max_size, bint exhaustive, poll, penalties=()):
        cdef Workspace work = workspace_for(layout, targets, dispersions, share)
        require(weights.size == len(targets), "not one weight for each target")
        require(columns.values.shape[1] == work.rows and len(allowed) == columns.terms,
                "candidates of the wrong shape")
        self.work, self.columns, self.poll, self.weights = work, columns, poll, weights
        self.allowed, self.exhaustive, self.max_size = allowed, exhaustive, min(max_size, work.rows)
        self.clusters, self.root_size = weights.shape[1], len(root)
        widths = np.sort(np.diff(columns.starts))[::-1]
        most = self.root_size + widths[:self.max_size].sum() + columns.widest
        self.capacity = max(min(most, work.rows), self.root_size) + 1
        self.block_capacity = max(BLOCK_COLUMNS // work.predictors, columns.widest)
        work.hold(root, offset, penalties, self.capacity, self.block_capacity)
        self.screen = Screen(columns, work, self.clusters + self.capacity)
        self.slopes = work.zeros(self.clusters * work.views * work.stride)
        self.scratch = work.zeros(work.views * work.stride)
        self.path, self.listed = np.empty((2, columns.terms), np.intp)
        self.bundle = np.empty(len(columns.parents) + 1, np.intp)
        self.is_open, self.kept, self.is_judged = np.empty((3, columns.terms), np.uint8)
        self.promise, self.prices = np.empty(columns.terms), np.zeros((3, columns.terms))
        self.block_starts = np.zeros(self.block_capacity + 1, np.intp)
        self.block = work.zeros(self.block_capacity * work.stride)
        cdef Py_ssize_t scored = self.block_capacity * work.predictors
        cdef Py_ssize_t widest = columns.widest * work.predictors
        self.overlap = work.zeros((work.dense_on(self.capacity) + self.clusters) * scored)
        self.least, self.information = work.zeros(widest), work.zeros(widest * widest)

    def run(self, Py_ssize_t search, Py_ssize_t room, pricing=None):
        """Return one search's terms in order. A term enters only if its parents fit in `room`.

        `pricing` takes the path so far, and gives the terms' `Prices`.
        """
        self.is_priced = pricing is not None
        self.restart(search)
        with nogil:
            while self.length < self.max_size:
                if self.is_priced:
                    with gil:
                        self.prices = np.array(pricing(np.asarray(self.path[:self.length])))
                        require(self.prices.shape[1] == self.columns.terms, "not one price a term")
                if not self.step(room - self.length):
                    break
        return tuple(np.asarray(self.path[:min(self.length, self.max_size)]).tolist())

    def first_promises(self, Py_ssize_t search):
        """Return each column's screened drop in KL at the root, and each term's scored one."""
        self.restart(search)
        self.screen_all()
        screened = [self.screen.gain[j] / self.screen.information(j, 0)
                    for j in range(self.columns.count)]
        self.count, self.listed = self.columns.terms, np.arange(self.columns.terms, dtype=np.intp)
        self.score_listed()
        return np.array(screened), np.array(self.promise)

    cdef int restart(self, Py_ssize_t search) except -1:
        require(0 <= search < self.weights.shape[0], "a search that doesn't exist")
        self.search, self.size, self.length = search, self.root_size, 0
        self.is_open[:] = self.allowed
        with nogil:
            self.begin()
        return 0

    # What a subclass supplies.

    cdef void begin(self) noexcept nogil:
        """Take up the fits to the root."""

    cdef int screen_all(self) except -1 nogil:
        """Fill `screen` with every column's approximate drop in KL."""

    cdef int score_block(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        """Add each cluster's part to the promises of the candidates in `block`."""

    cdef int enter_best(self) except -1 nogil:
        """Fit and `enter` the best candidate, or close those that have nothing to add."""

    cdef bint step(self, Py_ssize_t room) except -1 nogil:
        """Add the best term, or return False where no candidate is left."""
        if self.size >= self.work.rows:
            return False
        self.screen_all()
        self.spend((self.clusters + self.size) * self.columns.count)
        self.list_candidates(room)
        if self.count == 0:
            return False
        if self.count > self.shortlist:
            self.keep_best(self.finalists, SCREEN_TIE)
            self.score_listed()
            self.keep_best(self.shortlist, TIE)
        self.enter_best()
        return True

    cdef int spend(self, double passes) except -1 nogil:
        """Count passes over the rows, and poll when they add up."""
        self.spent += passes * self.work.n
        if self.spent > WORK_PER_POLL:
            self.spent = 0
            with gil:
                self.poll()
        return 0

    cdef int list_candidates(self, Py_ssize_t room) except -1 nogil:
        """List the terms that may be the best. Any that the screen can't judge promise infinity."""
        cdef Py_ssize_t t, j, terms
        cdef const Py_ssize_t *starts = &self.columns.starts[0]
        cdef const Py_ssize_t *parent_starts = &self.columns.parent_starts[0]
        cdef double promise, assured = 0
        for t in range(self.columns.terms):
            if not self.is_open[t]:
                continue
            self.promise[t], self.is_judged[t] = INFINITY, False
            for j in range(starts[t], starts[t + 1]):
                if self.screen.can_judge(j):
                    break
            else:
                self.is_open[t] = self.add_columns(t, self.size) > self.size
                continue
            if starts[t + 1] - starts[t] == 1:
                promise = self.screen.gain[j] / self.screen.information(j, -1)
                self.promise[t] = self.credit(t, 1, promise)
                self.is_judged[t] = True
                if self.promise[t] > assured and parent_starts[t] == parent_starts[t + 1]:
                    promise = self.screen.gain[j] / self.screen.information(j, 1)
                    assured = max(assured, self.credit(t, 1, promise / self.doubt(j, promise)))
        self.count = 0
        for t in range(self.columns.terms):
            if not self.is_open[t]:
                continue
            promise = self.promise[t]
            if parent_starts[t] < parent_starts[t + 1]:
                terms = self.make_bundle(t)
                if terms > room:
                    continue
                if terms > 1:
                    promise, self.is_judged[t] = INFINITY, False
            if not self.trusts_screen or self.may_reach(t, promise, assured):
                self.listed[self.count], self.promise[self.count] = t, promise
                self.count += 1
        return 0

    cdef inline bint may_reach(self, Py_ssize_t term, double promise, double drop) noexcept nogil:
        """Say whether a term with this promise may earn the credit `drop`."""
        cdef Py_ssize_t j = self.columns.starts[term]
        promise = self.drop_for(term, promise)
        drop = self.drop_for(term, drop) * self.margin * (1 - SCREEN_TIE) - NO_PROMISE
        if self.exhaustive or not self.is_judged[term] or not promise < drop:
            return True
        # A drop is at most about twice its promise: the limit as a mean goes to 0 or 1.
        return 2 * promise >= drop and promise * self.doubt(j, promise) >= drop

    cdef inline double doubt(self, Py_ssize_t j, double promise) noexcept nogil:
        """Give the factor by which a column's drop may differ from its promise.

        That is 1, plus a third of the largest change that it would make in a linear predictor.
        """
        if self.reach == 0:
            return 1
        return 1 + self.columns.peaks[j] * sqrt(promise * self.reach
                                                / self.screen.information(j, 0)) / 3

    cdef void keep_best(self, Py_ssize_t most, double tie) noexcept nogil:
        """Keep the unjudged candidates, and the `most` best of the rest. Ties go to the first."""
        cdef Py_ssize_t i, count = 0
        cdef double best
        if self.count <= most:
            return
        for i in range(self.count):
            self.kept[i] = self.promise[i] == INFINITY
        for _ in range(most):
            best = 0
            for i in range(self.count):
                if not self.kept[i] and self.promise[i] > best:
                    best = self.promise[i]
            for i in range(self.count):
                if not (self.kept[i] or self.promise[i] < best * (1 - tie) - NO_PROMISE):
                    self.kept[i] = True
                    break
        for i in range(self.count):
            if self.kept[i]:
                self.listed[count], self.promise[count] = self.listed[i], self.promise[i]
                count += 1
        self.count = count

    cdef Py_ssize_t make_bundle(self, Py_ssize_t term) noexcept nogil:
        """Put a term's missing parents and then the term into `bundle`, and return their number.

        A term never precedes its parents, unless they have nothing to add: else the origin of a
        column would change the ranking. They need not earn their place alone.
        """
        cdef Py_ssize_t at, count = 0
        for at in range(self.columns.parent_starts[term], self.columns.parent_starts[term + 1]):
            if self.is_open[self.columns.parents[at]]:
                self.bundle[count] = self.columns.parents[at]
                count += 1
        self.bundle[count] = term
        return count + 1

    cdef inline double credit(self, Py_ssize_t term, double terms, double drop) noexcept nogil:
        """Divide the drop in KL of a bundle of so many `terms` as `Prices.credit` does."""
        cdef double lucky = min(drop, self.prices[2, term] * self.kl)
        cdef double earned = (drop - lucky) / max(self.prices[0, term], terms)
        return earned + lucky / max(self.prices[1, term], terms)

    cdef inline double drop_for(self, Py_ssize_t term, double credit) noexcept nogil:
        """Invert `credit`, for a term that comes alone."""
        cdef double rate = max(self.prices[1, term], 1)
        cdef double lucky = min(credit, self.prices[2, term] * self.kl / rate)
        return (credit - lucky) * max(self.prices[0, term], 1) + lucky * rate

    cdef int score_listed(self) except -1 nogil:
        """Replace the listed candidates' screened promises by those of the score test."""
        cdef Py_ssize_t i, j, at, first = 0, count = 0
        cdef Py_ssize_t stride = self.work.stride, bytes = self.work.rows * sizeof(double)
        self.block_width = 0
        for i in range(self.count):
            for at in range(self.make_bundle(self.listed[i])):
                for j in range(self.columns.starts[self.bundle[at]],
                               self.columns.starts[self.bundle[at] + 1]):
                    memcpy(self.block + self.block_width * stride, self.columns.column(j), bytes)
                    self.block_width += 1
            count += 1
            self.block_starts[count], self.promise[i] = self.block_width, 0
            if (i + 1 == self.count or count == self.block_capacity
                    or self.block_width + self.width_of(self.listed[i + 1]) > self.block_capacity):
                self.score_block(first, count)
                first, count, self.block_width = i + 1, 0, 0
        for i in range(self.count):
            at = self.listed[i]
            self.promise[i] = self.credit(at, self.make_bundle(at), self.promise[i])
        return 0

    cdef Py_ssize_t width_of(self, Py_ssize_t term) noexcept nogil:
        cdef Py_ssize_t at, width = 0
        for at in range(self.make_bundle(term)):
            width += self.columns.starts[self.bundle[at] + 1] - self.columns.starts[self.bundle[at]]
        return width

    cdef inline double *candidate(self, Py_ssize_t place) noexcept nogil:
        return self.block + self.block_starts[place] * self.work.stride

    cdef inline Py_ssize_t columns_in(self, Py_ssize_t place) noexcept nogil:
        return self.block_starts[place + 1] - self.block_starts[place]

    cdef void factor_information(self, Py_ssize_t place) noexcept nogil:
        """From one candidate's own `information`, factor what it has beyond the basis."""
        cdef Py_ssize_t a, b, j, predictors = self.work.predictors, stride = self.block_width * predictors
        cdef Py_ssize_t width = self.columns_in(place) * predictors
        cdef const double *row
        for a in range(width):
            self.least[a] = NO_INFORMATION * self.information[a * width + a]
        for j in range(self.work.dense_on(self.size)):
            row = self.overlap + j * stride + self.block_starts[place] * predictors
            for a in range(width):
                for b in range(a + 1):
                    self.information[a * width + b] -= row[a] * row[b]
        loops.cholesky(self.information, width, self.least)

    cdef double statistic(self, Py_ssize_t place, double *u) noexcept nogil:
        """Compute U' I^-1 U for the last factored candidate, from the whole block's U."""
        cdef Py_ssize_t width = self.columns_in(place) * self.work.predictors
        u += self.block_starts[place] * self.work.predictors
        loops.solve_lower(self.information, width, u)
        return dot(u, u, width)

    cdef double take_out(self, double *vector, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Remove these basis vectors' part, and return the variance that is left."""
        cdef Py_ssize_t a, n = self.work.n, stride = self.work.stride
        cdef const double *basis = self.work.basis + first * stride
        cdef double *parts = self.work.partial
        cdef double variance
        loops.weigh(n, stride, vector, 1, self.work.target.share, self.scratch)
        loops.dots(n, stride, basis, last - first, self.scratch, parts)
        for a in range(last - first):
            parts[a] = -parts[a]
        loops.combine(n, stride, basis, last - first, parts, vector, vector)
        loops.squares(n, stride, vector, 1, self.work.target.share, &variance)
        return variance

    cdef Py_ssize_t add_columns(self, Py_ssize_t term, Py_ssize_t size) except -1 nogil:
        """Write what a term adds after `size` basis vectors, and return their new number."""
        cdef Py_ssize_t i, j, before = size
        cdef double variance, factor, most = 0
        cdef double *vector
        for j in range(self.columns.starts[term], self.columns.starts[term + 1]):
            if size + 1 == self.capacity:
                break
            vector = self.work.basis + size * self.work.stride
            memcpy(vector, self.columns.column(j), self.work.rows * sizeof(double))
            for _ in range(2):
                variance = self.take_out(vector, 0, size)
                if variance >= 0.01:  # else much has cancelled, and a second pass removes rounding
                    break
            self.spend(4 * size)
            most = max(most, variance)
            if variance > NO_VARIANCE / 10:
                factor = 1 / sqrt(variance)
                for i in range(self.work.rows):
                    vector[i] *= factor
                size += 1
        return size if most > NO_VARIANCE else before

    cdef Py_ssize_t extend(self, Py_ssize_t term) except -1 nogil:
        """Write a candidate after the basis and return the new size, or close it and return 0."""
        cdef Py_ssize_t at, before = self.size, size = self.size
        for at in range(self.make_bundle(term)):
            before, size = size, self.add_columns(self.bundle[at], size)
        self.is_open[term] = size > before
        return size if size > before else 0

    cdef void enter(self, Py_ssize_t term, Py_ssize_t size) noexcept nogil:
        """Add to the path the candidate that `extend` last wrote."""
        cdef Py_ssize_t at
        for at in range(self.make_bundle(term)):
            self.path[self.length], self.is_open[self.bundle[at]] = self.bundle[at], False
            self.length += 1
        self.size = size
