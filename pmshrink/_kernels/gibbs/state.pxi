# What every move reads and writes. Matrices are column-major; `Chain` owns the memory.

cdef enum Local:
    CONSTANT
    EXPONENTIAL
    HALF_T
    CHI


cdef struct Prior:
    Local local
    double local_df
    double local_constant  # the half-t density at 0
    bint samples_tau
    double global_df
    double global_scale
    bint follows_noise
    double noise_statistic  # which the noise scale may depend on
    double explained  # with CHI scales, R2 ~ Beta(explained, unexplained)
    double unexplained
    bint has_slab
    double slab_shape  # 1 / c^2 ~ Gamma(shape, rate)
    double slab_rate
    double free_sd  # of the intercept and the unpenalized coefficients
    double sigma_scale
    double smallest_sigma


cdef struct Scales:
    double tau
    double slab_precision  # 1 / c^2, or 0 without a slab
    double sigma


# The Gaussian regression that the moves see: target ~ Normal(X beta, noise).
cdef struct Rows:
    int count
    double* X
    double* target
    double* noise  # variances, in units of sigma^2
    double unseen_count  # with a sigma, the observations that these rows leave out,
    double unseen_squares  # and their residual sum of squares
    double* free_gram  # what the free coefficients add to the target's covariance


# One row's log-likelihood near a point.
cdef struct Expansion:
    double slope
    double curvature  # minus the second derivative
    double skew  # the third derivative over the second, from -1 to 1


# Likewise, or the sum over a group's rows. The curvature need only be near the true one.
cdef struct Measure:
    double value
    double slope
    double curvature

# See groups.pxi. Arrays by level have a spare last entry, for rows that have no level.
cdef struct Groups:
    int terms
    int levels
    int* starts  # each term's first level
    int* level  # for each term, each row's
    int* component  # for each pair of terms, by level: see `shift_between_terms`
    double* ratio  # each term's SD over sigma, which all linear predictors share
    double* effects  # as they were last noted
    double* change
    Measure* here
    Measure* there

# tilt x - size sqrt(bend + x^2), where x = fit - vertex.
cdef struct Hyperbola:
    double tilt
    double size
    double bend
    double vertex


# See surrogate.pxi. The first three arrays have a value for each row.
cdef struct Surrogate:
    double* centre  # the fit at which the row is expanded; NULL where there is no surrogate
    Expansion* expansion
    Hyperbola* hyperbola
    bint is_current
    bint is_corrected
    long accepted
    double* old_beta
    double* old_local


# What one kind of likelihood does for itself. All but the first may be NULL.
cdef struct Augmentation:
    # The plain log-likelihood at this X beta, less the family's `log_constant`.
    double (*log_likelihood)(State*, double* fit) noexcept nogil
    # Draw the latent variables given `fit`, and set `weight` and `weighted_target` from them.
    void (*draw_latent)(State*) noexcept nogil
    # Or, for a surrogate, expand a row's log-likelihood at this eta, which includes the offset.
    Expansion (*expand)(State*, int row, double eta) noexcept nogil
    # The log prior density of its own `parameters`, with constants.
    double (*log_prior)(State*) noexcept nogil
    # Move those under the plain likelihood, and keep `log_density` current: see `walk_positive`.
    void (*move_parameters)(State*) noexcept nogil
    # The noise scale that tau's prior follows, over sigma, if they change it.
    double (*relative_noise)(State*) noexcept nogil
    # For group effects: one row's log-likelihood at this eta, less any term without eta.
    Measure (*measure)(State*, int row, double eta) noexcept nogil


# The observations, and all that depends on their family. See inference/gibbs/augmentations.py.
cdef struct Likelihood:
    Augmentation augmentation
    Surrogate surrogate
    bint has_sigma
    int count
    int length  # with a row for each group level, as `offset` and the later arrays have
    double* y
    double* mass
    double unseen_squares  # that even these rows leave out
    double* offset
    double* X  # the columns, or for tall data their coordinates in `basis`
    double* basis  # orthonormal, stored transposed; or NULL
    double* parameters  # the augmentation's own, end to end
    int parameter_count
    bint are_cutpoints  # whether they average 0, and stretch with the linear predictor
    double* constants  # any other numbers that it needs,
    double* work  # and four times as many for it to write
    double* constant_column  # the intercept's
    double* fit  # X beta
    double* trial_fit
    double log_density  # `log_density_at` the fit
    double floor  # `log_likelihood` may return any value under this, once it knows it is under
    double constant  # for `log_likelihood` to keep a term that only its parameter changes,
    double constant_at  # and that parameter
    # Given the latent variables, weighted_target / weight ~ Normal(fit, sigma^2 / weight).
    double* weight
    double* weighted_target


# One linear predictor's. Several are linked, and hold equal copies of `scales`: see classes.pxi.
cdef struct State:
    State* first
    State* next
    bitgen_t* rng
    volatile int* stop
    Prior prior
    SweepPlan plan
    Moves moves
    Rows rows
    Likelihood likelihood
    Groups groups

    int free  # the intercept and the unpenalized columns, which come first
    int penalized
    double* column_size  # each penalized column's variance
    double* free_beta  # all coefficients
    double* beta  # the penalized ones among them
    double* local  # lambda
    double local_total  # with CHI scales, the sum of lambda^2
    Scales scales

    # Penalized coefficients are either collapsed (integrated out) or held, as the background.
    int collapsed_count
    int* collapsed
    double* held_squares  # lambda^2 of the others
    double held_beta_squares
    double* background  # X beta over the held columns
    Factor factor
    Factor trial
    bint gram_is_current
    bint backwards  # make the collapsed moves in the opposite order: see surrogate.pxi
    Visit visit

    double* step  # for each walk
    int* direction
    double adaptation  # 0 after warm-up
    long refused  # proposals whose likelihood was not a number
    double worst_condition

    double* row_work
    double* column_work  # one for each row and column
    double* local_work
    double* block_work  # rows x BLOCK


cdef enum:
    BLOCK = 128

# Scales stay within 1 / RANGE and RANGE, so that no product of their squares overflows.
cdef double RANGE = 1e60


cdef inline bint in_range(double scale) noexcept nogil:
    return 1 / RANGE < scale < RANGE


cdef inline bint has_classes(State* s) noexcept nogil:
    return s.first.next != NULL


cdef inline int in_turn(State* s, int i, int count) noexcept nogil:
    """Which of `count` collapsed moves comes i-th."""
    return count - 1 - i if s.backwards else i


cdef inline double variance_at(Scales* scales, double local) noexcept nogil:
    cdef double square = (scales.tau * local) * (scales.tau * local)
    return square / (1 + scales.slab_precision * square)


cdef inline double* column_at(State* s, int column) noexcept nogil:
    """Counting from the intercept."""
    return s.rows.X + <Py_ssize_t> column * s.rows.count


cdef inline bint is_collapsed(State* s, int j) noexcept nogil:
    return s.local[j] > s.moves.collapse_above[j]
