# The logit link, whose rows are Gaussian given Polya-Gamma variables. Devroye's method draws those.
#
# 4 PG(1, 2 z) has a density proportional to exp(-z^2 x / 2) (a_0(x) - a_1(x) + ...), with one
# series on each side of SEAM. The first term is the envelope: an inverse Gaussian, and then an
# exponential. Only ratios of terms are formed, so nothing underflows at a large z. The polyagamma
# package (2.0.2) returns about 0.16 for every |eta| from 180 on, which separated classes reach.

cdef double SEAM = 0.64
cdef double LEVY_MASS = 2 * erfc(1 / sqrt(2 * SEAM))  # of the left envelope at z = 0
cdef double ALWAYS_UNDER = 1 - 3 * exp(-4 / SEAM)  # the series over a_0 is never below this


cdef double levy_below_seam(bitgen_t* rng) noexcept nogil:
    """1 / Z^2, for Z from a normal's tail."""
    cdef double excess = random_standard_exponential(rng)
    while excess * excess * SEAM > 2 * random_standard_exponential(rng):
        excess = random_standard_exponential(rng)
    return SEAM / ((1 + SEAM * excess) * (1 + SEAM * excess))


cdef bint under_series(double u, double x) noexcept nogil:
    """Whether u < 1 - a_1 / a_0 + a_2 / a_0 - ..., whose partial sums close in from both sides."""
    if u < ALWAYS_UNDER:
        return True
    cdef double rate = 2 / x if x <= SEAM else M_PI * M_PI * x / 2, total = 1
    cdef int n = 1
    while True:
        total -= (2 * n + 1) * exp(-n * (n + 1) * rate)
        if u <= total:
            return True
        total += (2 * n + 3) * exp(-(n + 1) * (n + 2) * rate)
        if u > total:
            return False
        n += 2


cdef double polya_gamma(bitgen_t* rng, double trials, double eta) noexcept nogil:
    """PG(trials, eta), for a whole number of trials and a finite eta."""
    cdef double z = fabs(eta) / 2, rate = M_PI * M_PI / 8 + z * z / 2, total = 0, x, right_odds
    # On the left, a wider envelope whose mass is known saves two error functions a row.
    cdef bint by_levy = z * SEAM < 1
    if by_levy:
        right_odds = M_PI / (2 * rate) * exp(-rate * SEAM) / LEVY_MASS
    else:
        right_odds = M_PI / (4 * rate) * exp(z - rate * SEAM)
    while trials > 0:
        if rng.next_double(rng.state) * (1 + right_odds) < right_odds:
            x = SEAM + random_standard_exponential(rng) / rate
        elif by_levy:
            x = levy_below_seam(rng)
            if random_standard_exponential(rng) < z * z * x / 2:
                continue
        else:
            x = inverse_gaussian(rng, 1 / z, 1)
            if x > SEAM:
                continue
        if under_series(rng.next_double(rng.state), x):
            total += x
            trials -= 1
    return total / 4


cdef double log_logistic(State* s, double* fit) noexcept nogil:
    """For `y` events in `mass` trials."""
    cdef Likelihood* data = &s.likelihood
    cdef double total = 0, eta, wrong_side
    cdef int i
    for i in range(data.count):
        eta = fit[i] + data.offset[i]
        wrong_side = data.y[i] if eta < 0 else data.mass[i] - data.y[i]
        total -= wrong_side * fabs(eta) + data.mass[i] * log(1 + exp(-fabs(eta)))
    return total


cdef void draw_logistic_weights(State* s) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef int i
    for i in range(data.count):
        data.weight[i] = polya_gamma(s.rng, data.mass[i], data.fit[i] + data.offset[i])
        data.weighted_target[i] = data.y[i] - data.mass[i] / 2 - data.weight[i] * data.offset[i]


cdef Augmentation POLYA_GAMMA = Augmentation(log_logistic, draw_logistic_weights, NULL, NULL, NULL)
AUGMENTATIONS["polya_gamma"] = <size_t> &POLYA_GAMMA
