# Normal errors need no latent variables: the data are the Gaussian rows.


cdef double log_normal(State* s, double* fit) noexcept nogil:
    cdef Rows* rows = &s.rows
    cdef double sigma = s.scales.sigma
    copy(rows.count, fit, s.row_work)
    add_multiple(rows.count, -1, rows.target, s.row_work)
    cdef double squares = dot(rows.count, s.row_work, s.row_work) + rows.unseen_squares
    return -(rows.count + rows.unseen_count) * log(sigma) - squares / (2 * sigma * sigma)


cdef Augmentation ALREADY_NORMAL = Augmentation(log_normal, NULL, NULL, NULL, NULL, NULL, NULL)
AUGMENTATIONS["already_normal"] = <size_t> &ALREADY_NORMAL


# Beside group levels' rows, whose weights change, they are weighed anew in each sweep. `constants`
# holds the number of observations, and the squares that the rows leave out.


cdef Measure measure_normal(State* s, int i, double eta) noexcept nogil:
    cdef double precision = s.likelihood.mass[i] / (s.scales.sigma * s.scales.sigma)
    cdef double residual = s.likelihood.y[i] - eta
    return Measure(-precision * residual * residual / 2, precision * residual, precision)


cdef double log_weighted_normal(State* s, double* fit) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef double squares = data.constants[1], sigma = s.scales.sigma
    cdef int i
    for i in range(data.count):
        squares += data.mass[i] * (data.y[i] - data.offset[i] - fit[i]) ** 2
    return -data.constants[0] * log(sigma) - squares / (2 * sigma * sigma)


cdef void weigh_normal(State* s) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef int i
    for i in range(data.count):
        data.weight[i] = data.mass[i]
        data.weighted_target[i] = data.mass[i] * (data.y[i] - data.offset[i])


cdef Augmentation WEIGHTED_NORMAL = Augmentation(
    log_weighted_normal, weigh_normal, NULL, NULL, NULL, NULL, measure_normal
)
AUGMENTATIONS["weighted_normal"] = <size_t> &WEIGHTED_NORMAL
