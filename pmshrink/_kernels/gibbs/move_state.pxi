# The parts of `State` that belong to the moves. sweep.pxi allocates them.

cdef enum Form:
    BY_ROWS  # M = L L'
    BY_QR  # the same, from the QR factors of M's square root
    BY_COLUMNS  # see by_columns.pxi


# The covariance M of the target with the collapsed coefficients integrated out. For any vectors,
# x' M^-1 y is the product of their `white` parts less that of their `loadings`: see `whiten`.
cdef struct Factor:
    Form form
    double* gram  # by rows: what the collapsed penalized coefficients add to M
    double* lower  # L
    double* white  # of target - background
    double* loadings
    int rank  # the number of loadings, which is 0 unless by columns
    double* sd  # by columns: the integrated coefficients' prior SDs over sigma
    double* root  # by QR: the factors
    double* reflectors
    double condition  # a bound on M's condition number, in units of the noise
    double log_determinant


# The columns that one round of local moves works on.
cdef struct Visit:
    int count
    int* column  # among the penalized ones
    double* white
    double* loadings
    double* inner  # X' M^-1 X, in the lower triangle
    double* products  # X' M^-1 residual
    double* work


cdef enum:
    MOST_VISITS = 400


# Random walks, each with its own step size.
cdef enum Walk:
    COLLAPSED_TAU
    ANCHORED_TAU
    COLLAPSED_SIGMA
    CENTRED_TAU
    CENTRED_SLAB
    PLAIN_RESCALE
    PLAIN_TAU
    PLAIN_ANCHORED_TAU
    PLAIN_SLAB
    PLAIN_INTERCEPT
    OWN_PARAMETER  # the first of the augmentation's, which have one each


# The numbers of `SweepPlan` in inference/gibbs/plan.py, copied by name.
cdef struct SweepPlan:
    int light_sweeps
    int rounds
    int tau_steps
    int anchored_steps
    int sigma_steps
    int swaps
    int local_steps
    int background_blocks
    int background_period
    int conditional_steps
    int centred_steps
    int plain_steps
    int plain_swaps
    double large_rate
    double usual_tau
    double tau_power
    double first_rung


cdef struct Moves:
    # The plan's arrays,
    double* planned_large
    double* planned_collapse
    double* small_hazard  # -log(1 - small_rate)
    double least_hazard
    double* sign
    int* partners
    int partner_count
    double* times_partner  # how often each column is among the `partners`

    # and what `follow_tau` makes of them.
    double pivot
    double reach
    int rung
    double* large_above
    double* collapse_above
    double* small_rate  # current for the visited columns only

    double* counted  # the coefficients that `background` is the fit of
    int background_age  # updates since it was computed afresh
    long turn  # which of the background's blocks are next

    bint by_columns  # whether the next four are current
    double* root_weight  # 1 / sqrt(noise)
    double log_noise  # summed over the rows
    double* weighted  # the integrated columns, the background and the target, times `root_weight`
    double* inner  # their products, in the lower triangle

    int* holder  # for plain swaps: the column that has each of the leading coefficients,
    int* place  # and the inverse of that, or -1

    # For tuning: the fields of `Survey` in inference/gibbs/plan.py.
    double* times_large
    double* chance_large
    long rounds_seen
    double log_tau
    double log_sigma
    double log_q
