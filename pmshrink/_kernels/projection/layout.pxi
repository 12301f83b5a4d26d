# Where each part of a target and of a fit lies. The kernel and its callers both read it here.

# For the curvature alone, a stratum's intervals count in periods: so many, or as few as keep all
# strata's within the second number. That leaves out a small share of the baseline's part, which
# changes no optimum and seldom costs a step.
cdef Py_ssize_t MOST_PERIODS = 4, PERIODS_IN_ALL = 12


@cython.final
cdef class Layout:
    """The named parts of one likelihood's targets, and of its fits' unknowns.

    A target is `width` numbers, and begins with the rows' `means`. Grades and classes have the
    rows' chances of each of their `levels` in turn. Hazards have the rows' chances of an observed
    event; from `exposure_at`, their expected times at risk in each of the `intervals`; and from
    `events_at`, the expected events per row in each stratum's intervals, and then the saturated
    loss. All of these are expectations, so a cluster's target is the average of its draws'.

    The unknowns are the `moves` of any group effects, the likelihood's `extras`, and then the
    `coefficients`: one for each basis vector and each of the linear `predictors`. So the unknowns
    on a longer basis begin with those on a shorter one.
    """

    cdef readonly str likelihood
    cdef readonly Py_ssize_t rows, levels, intervals, strata, cells, width, predictors
    cdef readonly slice means, events, moves, extras, coefficients
    cdef readonly object row_strata  # it is quickest if they are in order
    cdef Py_ssize_t periods, stride, exposure_at, events_at, move_count, extra_count

    def __init__(self, str likelihood, Py_ssize_t rows, *, Py_ssize_t levels=0,
                 Py_ssize_t intervals=0, Py_ssize_t group_effects=0, Py_ssize_t strata=1,
                 row_strata=None):
        require(rows > 0, "no rows")
        require(levels > 1 if likelihood in ("grades", "classes") else levels == 0,
                "a wrong number of levels")
        require(intervals > 0 if likelihood == "hazards" else intervals == 0,
                "a wrong number of intervals")
        self.likelihood, self.rows, self.stride = likelihood, rows, stride_for(rows)
        self.levels, self.intervals = levels, intervals
        self.width, self.predictors = max(levels, 1) * rows, 1
        if likelihood == "grades":
            self.extra_count = levels - 2  # the logarithms of the gaps between cutpoints
        elif likelihood == "classes":
            self.predictors = levels - 1
        elif likelihood == "hazards":
            # These targets are large, so they come padded for the loops and are read in place.
            self.exposure_at = self.stride
            self.events_at = self.exposure_at + intervals * self.stride
            self.row_strata = np.zeros(rows, np.intp) if row_strata is None else row_strata
            require(len(self.row_strata) == rows and all_below(self.row_strata, strata), "bad strata")
            self.strata, self.cells = strata, strata * intervals
            self.events = slice(self.events_at, self.events_at + self.cells)
            self.width = self.events_at + (self.cells + 8) // 8 * 8
            self.periods = max(1, min(MOST_PERIODS, PERIODS_IN_ALL // strata))
            self.extra_count = strata * self.periods
        self.move_count = group_effects * self.predictors
        self.means, self.moves = slice(0, rows), slice(0, self.move_count)
        self.extras = slice(self.move_count, self.unknowns_on(0))
        self.coefficients = slice(self.unknowns_on(0), None)

    def unknowns(self, Py_ssize_t size):
        """Count a fit's unknowns on a basis of `size` vectors."""
        return self.unknowns_on(size)

    cdef inline Py_ssize_t unknowns_on(self, Py_ssize_t size) noexcept nogil:
        return self.move_count + self.extra_count + size * self.predictors
