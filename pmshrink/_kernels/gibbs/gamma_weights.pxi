# Student-t errors, which are normal given a gamma weight for each row. nu is the one own parameter.


cdef double log_student_t(State* s, double* fit) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef double nu = data.parameters[0], sigma = s.scales.sigma, total = 0, z
    cdef double peak = lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(nu) / 2 - log(sigma)
    cdef int i
    for i in range(data.count):
        z = (data.y[i] - data.offset[i] - fit[i]) / sigma
        total += data.mass[i] * (peak + log_half_t_kernel(z, nu))
    return total


cdef void draw_gamma_weights(State* s) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef double nu = data.parameters[0], z, shape
    cdef int i
    for i in range(data.count):
        z = (data.y[i] - data.offset[i] - data.fit[i]) / s.scales.sigma
        shape = data.mass[i] * (nu + 1) / 2
        # Under a tiny row weight the variate can underflow, and the row's noise must stay finite.
        data.weight[i] = fmax(random_standard_gamma(s.rng, shape), 1 / RANGE) * 2 / (nu + z * z)
        data.weighted_target[i] = data.weight[i] * (data.y[i] - data.offset[i])


cdef Measure measure_student_t(State* s, int i, double eta) noexcept nogil:
    cdef double mass = s.likelihood.mass[i], nu = s.likelihood.parameters[0], sigma = s.scales.sigma
    cdef double z = (s.likelihood.y[i] - eta) / sigma, weight = mass * (nu + 1) / (nu + z * z)
    return Measure(mass * log_half_t_kernel(z, nu), weight * z / sigma, weight / (sigma * sigma))


cdef double log_nu_prior(State* s) noexcept nogil:
    """nu - 1 ~ Gamma(2, rate 0.1), as in families/student_t.py."""
    cdef double beyond_one = s.likelihood.parameters[0] - 1
    return log(0.01 * beyond_one) - 0.1 * beyond_one if beyond_one > 0 else -INFINITY


cdef void move_nu(State* s) noexcept nogil:
    walk_positive(s, 0)


cdef double student_t_noise(State* s) noexcept nogil:
    return sqrt((s.likelihood.parameters[0] + 3) / (s.likelihood.parameters[0] + 1))


cdef Augmentation GAMMA_WEIGHTS = Augmentation(
    log_student_t, draw_gamma_weights, NULL, log_nu_prior, move_nu, student_t_noise,
    measure_student_t
)
AUGMENTATIONS["gamma_weights"] = <size_t> &GAMMA_WEIGHTS
