# What all augmentations share: the linear predictor, and Gaussian rows from latent variables.


cdef inline bint has_surrogate(State* s) noexcept nogil:
    return s.likelihood.surrogate.centre != NULL


cdef inline bint has_latent_variables(State* s) noexcept nogil:
    return s.likelihood.augmentation.draw_latent != NULL


cdef void fill_fit(State* s, double* beta, double* fit) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef int columns = s.free + s.penalized
    if data.basis == NULL:
        product(data.length, columns, data.X, beta, fit)
    else:
        product(columns, columns, data.X, beta, s.row_work)
        cross(columns, data.length, data.basis, s.row_work, fit)


cdef double log_density_at(State* s, double* fit) noexcept nogil:
    """The plain log-likelihood, with the density of any group effects."""
    cdef double effects = log_effects(s, fit), floor = s.likelihood.floor, total
    s.likelihood.floor -= effects
    total = effects + s.likelihood.augmentation.log_likelihood(s, fit)
    s.likelihood.floor = floor
    return total


cdef void refresh_fit(State* s) noexcept nogil:
    fill_fit(s, s.free_beta, s.likelihood.fit)
    s.likelihood.log_density = log_density_at(s, s.likelihood.fit)


cdef double unseen_squares(State* s) noexcept nogil:
    """The weighted residual sum of squares at the least squares fit, during `reduce_rows`.

    It comes from the residuals, since a difference of two sums of squares would cancel.
    """
    cdef Likelihood* data = &s.likelihood
    cdef int n = s.rows.count, i
    cdef double total = 0, residual
    copy(n, s.rows.target, s.row_work)
    solve_transposed(n, s.trial.lower, s.row_work)
    cross(n, data.length, data.basis, s.row_work, data.trial_fit)
    for i in range(data.length):
        residual = data.weighted_target[i] - data.weight[i] * data.trial_fit[i]
        total += residual * residual / data.weight[i]
    return total


cdef bint reduce_rows(State* s) noexcept nogil:
    """Replace tall weighted rows by as many rows as columns, of weight 1 and equal likelihood."""
    cdef Likelihood* data = &s.likelihood
    cdef int n = s.rows.count, i
    cdef double* lower = s.trial.lower
    cdef double one = 1
    clear(<Py_ssize_t> n * n, lower)
    for i in range(data.length):
        add_outer(s, i, data.length, sqrt(data.weight[i]), data.basis + <Py_ssize_t> i * n, lower)
    # The basis is orthonormal, so collinear columns can't make this singular.
    if not cholesky(n, lower):
        return False
    product(n, data.length, data.basis, data.weighted_target, s.rows.target)
    solve(n, lower, s.rows.target)
    if data.has_sigma:  # otherwise no move depends on it
        s.rows.unseen_squares = data.unseen_squares + unseen_squares(s)
    copy(<Py_ssize_t> n * n, data.X, s.rows.X)
    blas.dtrmm("L", "L", "T", "N", &n, &n, &one, lower, &n, s.rows.X, &n)
    refresh_free_gram(s)
    s.gram_is_current = False
    return True


cdef bint augment(State* s) noexcept nogil:
    """Draw the latent variables, and set the Gaussian rows that they imply."""
    cdef Likelihood* data = &s.likelihood
    cdef int i
    if not isfinite(data.log_density):
        return False
    data.augmentation.draw_latent(s)
    weigh_levels(s)
    if data.basis != NULL:
        return reduce_rows(s)
    for i in range(data.length):
        s.rows.noise[i] = 1 / data.weight[i]
        s.rows.target[i] = data.weighted_target[i] / data.weight[i]
    return True
