# The columns, and the Gaussian regression that the latent variables make of the observations.


@cython.final
cdef class Rows(Arrays):
    """The Gaussian rows, in which target ~ Normal(X beta, sigma^2 noise).

    Tall data are reduced to as many rows as columns. X then changes with the latent variables.
    Before that, a triangle may stand in for their fixed rows.
    """

    cdef int count, columns
    cdef double* X
    cdef double* target
    cdef double* noise
    cdef double unseen_count  # with a sigma, the observations that these rows leave out,
    cdef double unseen_squares  # and their residual sum of squares

    cdef int* first_used  # of each column, the first row that is not 0
    cdef bint are_observed  # whether these are the rows of a fit

    # The rows of a fit: the observations, and then one for each level's effect.
    cdef int length
    cdef Latent latent
    cdef Control control
    cdef object fit_of  # with fixed rows, the function from coefficients to their fit; or None
    # The rows before any reduction, whose latent variables are the last of `latent`.
    cdef int height
    cdef Latent drawn
    cdef Effects effects
    cdef double* basis  # for tall data, orthonormal and stored transposed; or NULL
    cdef double* coordinates  # the columns in that basis, or themselves
    cdef double given_squares  # the residual sum of squares that even those rows leave out
    cdef bint has_sigma
    cdef int* weighted  # the rows whose weight is not 0
    cdef double* lower
    cdef double* row_work
    cdef double* long_work
    cdef double* block_work

    def __init__(self, regression, Effects effects not None, Control control not None):
        given = regression.likelihood
        cdef Py_ssize_t n = len(given.X), length = len(given.offset), first
        self.count, self.columns, self.length = n, given.X.shape[1], length
        self.X = self.coordinates = self.shared(given.X, n * self.columns)
        self.target = self.zeros(n) if given.latent_count else self.shared(given.y, n)
        self.noise = self.shared(np.ones(n), n)
        self.has_sigma, self.effects, self.control = given.has_sigma, effects, control
        if given.has_sigma:
            self.unseen_count = regression.mass + effects.size + effects.auxiliary_count - n
        self.unseen_squares = self.given_squares = given.unseen_squares
        self.latent = Latent(self.zeros(length), self.zeros(length))
        self.height = n if given.basis is None else len(given.basis)
        first = length - self.height
        self.drawn = Latent(self.latent.weight + first, self.latent.weighted_target + first)
        self.fit_of = given.fixed[0].columns.fit if given.fixed else None
        self.are_observed = given.basis is None and not given.fixed
        self.first_used = self.indices(given.first_used)
        if given.basis is not None:
            self.basis = self.shared(given.basis.T, self.height * n)
            self.X, self.lower = self.zeros(n * n), self.zeros(n * n)
            self.row_work, self.long_work = self.zeros(n), self.zeros(length)
            self.block_work, self.weighted = self.zeros(n * BLOCK), self.indices(np.zeros(length))

    cdef inline double* column(self, int column) noexcept nogil:
        """Point to a column of X, counting from the intercept's."""
        return self.X + <Py_ssize_t> column * self.count

    cdef void fill_fit(self, double* coefficients, double* fit) noexcept nogil:
        """Compute X beta for the observations and the levels."""
        if self.fit_of is not None:
            with gil:
                self.control.call(self.fit_of, self.columns, coefficients, self.length, fit)
        elif self.basis == NULL:
            product(self.length, self.columns, self.coordinates, coefficients, fit)
        else:
            product(self.count, self.count, self.coordinates, coefficients, self.row_work)
            cross(self.count, self.length, self.basis, 1, self.row_work, fit)

    cdef int follow_latent(self, double unseen_squares) except -1 nogil:
        """Set the rows from `latent`, which has just been drawn and leaves out these squares."""
        cdef int i
        self.unseen_squares = self.given_squares + unseen_squares
        if self.basis != NULL:
            return self.reduce()
        for i in range(self.height):
            self.noise[i] = 1 / self.drawn.weight[i]
            self.target[i] = self.drawn.weighted_target[i] / self.drawn.weight[i]

    cdef int reduce(self) except -1 nogil:
        """Replace tall weighted rows by one for each column, of weight 1 and equal likelihood."""
        cdef int n = self.count, used = 0, i
        for i in range(self.height):
            if self.drawn.weight[i] != 0:
                self.weighted[used], self.long_work[used] = i, sqrt(self.drawn.weight[i])
                used += 1
        fill_gram(n, used, self.basis, self.weighted, self.long_work, self.block_work, self.lower)
        self.effects.add_gram(<Py_ssize_t> n * n, self.lower)
        # The basis is orthonormal, so collinear columns can't make this singular.
        if not cholesky(n, self.lower):
            cannot_factor()
        product(n, self.height, self.basis, self.drawn.weighted_target, self.target)
        solve(n, self.lower, 1, self.target)
        if self.has_sigma and self.fit_of is None:  # otherwise no move depends on it
            self.unseen_squares += self.least_squares(used)
        copy(<Py_ssize_t> n * n, self.coordinates, self.X)
        times_transposed(n, self.lower, n, self.X)

    cdef double least_squares(self, int used) noexcept nogil:
        """Sum the least weighted squares from the residuals: a difference of sums would cancel."""
        cdef double total = 0, residual
        cdef int i
        copy(self.count, self.target, self.row_work)
        solve_transposed(self.count, self.lower, self.row_work)
        cross(self.count, self.height, self.basis, 1, self.row_work, self.long_work)
        for i in self.weighted[:used]:
            residual = self.drawn.weighted_target[i] - self.drawn.weight[i] * self.long_work[i]
            total += residual * residual / self.drawn.weight[i]
        return total + self.effects.joint_squares(self.long_work)
