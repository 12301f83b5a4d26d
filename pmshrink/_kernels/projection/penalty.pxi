# The one interface through which quadratic penalties enter fits.


cdef class Penalty:
    """A quadratic that is added to each target's loss. The methods here add nothing.

    A penalty acts on the coefficients (ridge.pxi) or on unknowns of its own (groups.pxi). It
    eliminates its own, so that Newton's method sees only the *dense* unknowns: the extras and the
    coefficients. It holds scratch space, so each workspace needs a new one.
    """

    cdef Py_ssize_t predictors
    # Classes have no natural zero, so their values count from the mean over all classes. This is
    # one class's share in that mean, or 0 for other likelihoods.
    cdef double in_mean

    cdef int prepare(self, Workspace work, Py_ssize_t capacity, Py_ssize_t scored) except -1:
        """Make room for `capacity` basis vectors, and for `scored` candidate columns at a time."""
        require(self.predictors == 0, "a penalty that is already in use")
        self.predictors, self.in_mean = work.predictors, 1. / work.views if work.views > 1 else 0
        return 0

    cdef void aim_at(self, Workspace work, Py_ssize_t target) noexcept nogil:
        """Take up one target's centres and precisions."""

    cdef void move_offset(self, Workspace work, const double *unknowns) noexcept nogil:
        """Put the penalty's own unknowns into the offset, before the rows are evaluated."""

    cdef double evaluate(self, Workspace work, const double *unknowns) noexcept nogil:
        """Return the penalty and complete the gradient, after the rows are evaluated."""
        return 0

    cdef void adjust_hessian(self, Workspace work) noexcept nogil:
        """Bring the penalty into the dense unknowns' Hessian, before that is factored."""

    cdef void adjust_gradient(self, Workspace work, double *gradient) noexcept nogil:
        """Eliminate the penalty's own unknowns from the dense unknowns' gradient."""

    cdef void complete_step(self, Workspace work) noexcept nogil:
        """Find the penalty's own part of Newton's step from the dense unknowns' part."""

    cdef inline double coupling(self, Py_ssize_t k, Py_ssize_t other) noexcept nogil:
        """Give the second derivative, between two predictors, of half their sum of squares."""
        return (k == other) - self.in_mean
