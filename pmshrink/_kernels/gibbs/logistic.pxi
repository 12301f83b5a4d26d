# Binomial models: the Polya-Gamma variables that make them Gaussian, and moves without those.


cdef void fill_fit(State* s, double* beta, double* fit) noexcept nogil:
    cdef Counts* counts = &s.counts
    cdef int columns = s.free + s.penalized
    if counts.basis == NULL:
        product(counts.count, columns, counts.X, beta, fit)
    else:
        product(columns, columns, counts.X, beta, s.row_work)
        cross(columns, counts.count, counts.basis, s.row_work, fit)


cdef void refresh_fit(State* s) noexcept nogil:
    fill_fit(s, s.free_beta, s.counts.fit)
    s.counts.log_likelihood = log_logistic(&s.counts, s.counts.fit)


cdef inline double weighted_target(Counts* counts, int i) noexcept nogil:
    return counts.events[i] - counts.trials[i] / 2 - counts.omega[i] * counts.offset[i]


cdef bint reduce_rows(State* s) noexcept nogil:
    """Replace tall data by as many rows as columns, with the same likelihood and noise 1."""
    cdef Counts* counts = &s.counts
    cdef int n = s.rows.count, filled = 0, i, k
    cdef double* lower = s.trial.lower
    cdef double* row
    cdef double* out
    cdef double root, one = 1
    clear(<Py_ssize_t> n * n, lower)
    for i in range(counts.count):
        root = sqrt(counts.omega[i])
        row, out = counts.basis + <Py_ssize_t> i * n, s.block_work + filled * n
        for k in range(n):
            out[k] = root * row[k]
        counts.trial_fit[i] = weighted_target(counts, i)
        filled += 1
        if filled == BLOCK or i == counts.count - 1:
            add_gram(n, filled, 1, s.block_work, lower)
            filled = 0
    # The basis is orthonormal, so collinear columns can't make this singular.
    if not cholesky(n, lower):
        return False
    product(n, counts.count, counts.basis, counts.trial_fit, s.rows.target)
    solve(n, lower, s.rows.target)
    copy(<Py_ssize_t> n * n, counts.X, s.rows.X)
    blas.dtrmm("L", "L", "T", "N", &n, &n, &one, lower, &n, s.rows.X, &n)
    refresh_free_gram(s)
    s.gram_is_current = False
    return True


cdef bint augment(State* s) noexcept nogil:
    """Draw the Polya-Gamma variables, and set the Gaussian rows that they imply."""
    cdef Counts* counts = &s.counts
    cdef int i
    if not isfinite(counts.log_likelihood):
        return False
    for i in range(counts.count):
        counts.omega[i] = polya_gamma(s.rng, counts.trials[i], counts.fit[i] + counts.offset[i])
    if counts.basis != NULL:
        return reduce_rows(s)
    for i in range(counts.count):
        s.rows.noise[i] = 1 / counts.omega[i]
        s.rows.target[i] = weighted_target(counts, i) / counts.omega[i]
    return True


cdef bint settle_fit(State* s, Walk walk, double log_prior_ratio) noexcept nogil:
    """Accept or reject `trial_fit` under the binomial likelihood itself."""
    cdef Counts* counts = &s.counts
    cdef double log_likelihood = log_logistic(counts, counts.trial_fit)
    if not settle(s, walk, log_prior_ratio + log_likelihood - counts.log_likelihood):
        return False
    counts.fit, counts.trial_fit = counts.trial_fit, counts.fit
    counts.log_likelihood = log_likelihood
    return True


cdef void rescale(State* s) noexcept nogil:
    """Stretch all coefficients, tau and c together: the direction that separation leaves open."""
    cdef double step = propose(s, PLAIN_RESCALE), times = exp(step)
    cdef Scales new = s.scales
    new.tau *= times
    new.slab_precision /= times * times
    cdef double free_squares = dot(s.free, s.free_beta, s.free_beta) / s.prior.free_sd ** 2
    cdef double log_ratio = log_hyperprior(s, &new) - log_hyperprior(s, &s.scales)
    log_ratio += s.free * step - (times * times - 1) * free_squares / 2
    copy(s.counts.count, s.counts.fit, s.counts.trial_fit)
    multiply(s.counts.count, times, s.counts.trial_fit)
    if settle_fit(s, PLAIN_RESCALE, log_ratio):
        s.scales = new
        multiply(s.free + s.penalized, times, s.free_beta)
        multiply(s.rows.count * s.rows.count, times * times, s.factor.gram)


cdef void walk_standardized(State* s, Walk walk) noexcept nogil:
    """Move tau or c, with each coefficient fixed in units of its prior SD."""
    cdef Scales new = s.scales
    cdef double* beta = s.column_work
    cdef double times = exp(propose(s, walk)), square
    cdef int j
    if walk == PLAIN_TAU:
        new.tau *= times
    else:
        new.slab_precision *= times
    cdef double old_slab = s.scales.slab_precision * s.scales.tau * s.scales.tau
    cdef double new_slab = new.slab_precision * new.tau * new.tau
    times = new.tau / s.scales.tau
    copy(s.free, s.free_beta, beta)
    for j in range(s.penalized):
        square = s.local[j] * s.local[j]
        beta[s.free + j] = (
            s.beta[j] * times * sqrt((1 + old_slab * square) / (1 + new_slab * square))
        )
    fill_fit(s, beta, s.counts.trial_fit)
    if settle_fit(s, walk, log_hyperprior(s, &new) - log_hyperprior(s, &s.scales)):
        s.scales = new
        copy(s.free + s.penalized, beta, s.free_beta)
        s.gram_is_current = False


cdef void walk_intercept(State* s) noexcept nogil:
    """Polya-Gamma variables hold the intercept back when events are rare."""
    cdef double step = propose(s, PLAIN_INTERCEPT)
    cdef double log_ratio = -step * (s.free_beta[0] + step / 2) / s.prior.free_sd ** 2
    cdef int i
    for i in range(s.counts.count):
        s.counts.trial_fit[i] = s.counts.fit[i] + step
    if settle_fit(s, PLAIN_INTERCEPT, log_ratio):
        s.free_beta[0] += step


cdef void move_under_plain_likelihood(State* s) noexcept nogil:
    cdef int _
    refresh_fit(s)
    for _ in range(s.plan.plain_steps):
        walk_intercept(s)
        if s.prior.samples_tau:
            rescale(s)
        if s.prior.has_slab:
            walk_standardized(s, PLAIN_SLAB)
            if s.prior.samples_tau:
                walk_standardized(s, PLAIN_TAU)
