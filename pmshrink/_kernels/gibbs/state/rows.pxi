# The columns, and the Gaussian regression that the latent variables make of the observations.


@cython.final
cdef class Rows(Arrays):
    """The Gaussian rows, in which target ~ Normal(X beta, sigma^2 noise).

    Tall data are reduced to as many rows as columns. X then changes with the latent variables.
    """

    cdef int count, columns
    cdef double* X
    cdef double* target
    cdef double* noise
    cdef double unseen_count  # with a sigma, the observations that these rows leave out,
    cdef double unseen_squares  # and their residual sum of squares

    # The rows before any reduction: the observations, and then one for each level's effect.
    cdef int length
    cdef Latent latent
    cdef double* basis  # for tall data, orthonormal and stored transposed; or NULL
    cdef double* coordinates  # the columns in that basis, or themselves
    cdef double given_squares  # the residual sum of squares that even those rows leave out
    cdef bint has_sigma
    cdef double* lower
    cdef double* row_work
    cdef double* long_work
    cdef double* block_work

    def __init__(self, regression):
        given = regression.likelihood
        cdef Py_ssize_t n = len(given.X), length = len(given.offset)
        self.count, self.columns, self.length = n, given.X.shape[1], length
        self.X = self.coordinates = self.shared(given.X, n * self.columns)
        self.target = self.zeros(n) if given.latent_count else self.shared(given.y, n)
        self.noise = self.shared(np.ones(n), n)
        self.has_sigma = given.has_sigma
        self.unseen_count = regression.mass + length - len(given.y) - n if given.has_sigma else 0
        self.unseen_squares = self.given_squares = given.unseen_squares
        self.latent = Latent(self.zeros(length), self.zeros(length))
        if given.basis is not None:
            self.basis = self.shared(given.basis.T, length * n)
            self.X, self.lower = self.zeros(n * n), self.zeros(n * n)
            self.row_work, self.long_work = self.zeros(n), self.zeros(length)
            self.block_work = self.zeros(n * BLOCK)

    cdef inline double* column(self, int column) noexcept nogil:
        """Point to a column of X, counting from the intercept's."""
        return self.X + <Py_ssize_t> column * self.count

    cdef void fill_fit(self, double* coefficients, double* fit) noexcept nogil:
        """Compute X beta for the rows before any reduction."""
        if self.basis == NULL:
            product(self.length, self.columns, self.coordinates, coefficients, fit)
        else:
            product(self.count, self.count, self.coordinates, coefficients, self.row_work)
            cross(self.count, self.length, self.basis, 1, self.row_work, fit)

    cdef int follow_latent(self) except -1 nogil:
        """Set the rows from `latent`, which has just been drawn."""
        cdef int i
        if self.basis != NULL:
            return self.reduce()
        for i in range(self.length):
            self.noise[i] = 1 / self.latent.weight[i]
            self.target[i] = self.latent.weighted_target[i] / self.latent.weight[i]

    cdef int reduce(self) except -1 nogil:
        """Replace tall weighted rows by one for each column, of weight 1 and equal likelihood."""
        cdef int n = self.count, i
        for i in range(self.length):
            self.long_work[i] = sqrt(self.latent.weight[i])
        fill_gram(n, self.length, self.basis, NULL, self.long_work, self.block_work, self.lower)
        # The basis is orthonormal, so collinear columns can't make this singular.
        if not cholesky(n, self.lower):
            cannot_factor()
        product(n, self.length, self.basis, self.latent.weighted_target, self.target)
        solve(n, self.lower, 1, self.target)
        if self.has_sigma:  # otherwise no move depends on it
            self.unseen_squares = self.given_squares + self.least_squares()
        copy(<Py_ssize_t> n * n, self.coordinates, self.X)
        times_transposed(n, self.lower, self.X)

    cdef double least_squares(self) noexcept nogil:
        """Sum the least weighted squares from the residuals: a difference of sums would cancel."""
        cdef double total = 0, residual
        cdef int i
        copy(self.count, self.target, self.row_work)
        solve_transposed(self.count, self.lower, self.row_work)
        cross(self.count, self.length, self.basis, 1, self.row_work, self.long_work)
        for i in range(self.length):
            residual = self.latent.weighted_target[i] - self.latent.weight[i] * self.long_work[i]
            total += residual * residual / self.latent.weight[i]
        return total
