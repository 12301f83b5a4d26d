# The parts of `State` that belong to the moves. sweep.pxi allocates them.

# The covariance M of the target with the collapsed coefficients integrated out, as L L'.
cdef struct Factor:
    double* gram  # what the collapsed penalized coefficients add to M
    double* lower  # L
    double* white  # L^-1 (target - background)
    bint by_qr
    double* root  # the QR factors of M's square root, if `by_qr`
    double* reflectors
    double condition  # a bound on M's condition number, in units of the noise
    double log_determinant


# The columns that one round of local moves works on.
cdef struct Visit:
    int count
    int* column  # among the penalized ones
    double* white  # L^-1 x of each, and then the whitened residual
    double* squares  # x' M^-1 x
    double* products
    double* weights


# Random walks, each with its own step size.
cdef enum Walk:
    COLLAPSED_TAU
    COLLAPSED_SIGMA
    CENTRED_TAU
    CENTRED_SLAB
    PLAIN_RESCALE
    PLAIN_TAU
    PLAIN_SLAB
    PLAIN_INTERCEPT
    OWN_PARAMETER  # the first of the augmentation's, which have one each


# The numbers of `SweepPlan` in inference/gibbs/plan.py, copied by name.
cdef struct SweepPlan:
    int rounds
    int tau_steps
    int sigma_steps
    int swaps
    int local_steps
    int background_blocks
    int conditional_steps
    int centred_steps
    int plain_steps
    double large_rate


cdef struct Moves:
    # The plan's arrays.
    double* small_rate
    double* large_above
    double* collapse_above

    # Sums over rounds, for tuning.
    double* times_large
    double information
    double log_information
    long rounds_seen
