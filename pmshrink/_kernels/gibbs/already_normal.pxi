# Normal errors need no latent variables: the data are the Gaussian rows.


cdef double log_normal(State* s, double* fit) noexcept nogil:
    cdef Rows* rows = &s.rows
    cdef double sigma = s.scales.sigma
    copy(rows.count, fit, s.row_work)
    add_multiple(rows.count, -1, rows.target, s.row_work)
    cdef double squares = dot(rows.count, s.row_work, s.row_work) + rows.unseen_squares
    return -(rows.count + rows.unseen_count) * log(sigma) - squares / (2 * sigma * sigma)


cdef Augmentation ALREADY_NORMAL = Augmentation(log_normal, NULL, NULL, NULL, NULL, NULL)
AUGMENTATIONS["already_normal"] = <size_t> &ALREADY_NORMAL
