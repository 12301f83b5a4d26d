# Swaps under the plain likelihood.
#
# Where classes are separable, latent variables pin the linear predictor, and the collapsed swaps
# are seldom accepted. Here two columns exchange their coefficients and local scales, which leaves
# the prior as it is. One is drawn in proportion to beta^2, and the other from the plan's table.

cdef double LEADING = 1e-3  # a beta^2 under this share of the largest is never drawn


cdef int list_leading(State* s, double* cumulative) noexcept nogil:
    """Fill in `holder` and `place`. Swaps only move these values, so the list stays valid."""
    cdef double least = 0, total = 0
    cdef int count = 0, j
    for j in range(s.penalized):
        least = max(least, LEADING * s.beta[j] * s.beta[j])
    for j in range(s.penalized):
        if s.beta[j] * s.beta[j] > least:
            total += s.beta[j] * s.beta[j]
            s.moves.holder[count], s.moves.place[j], cumulative[count] = j, count, total
            count += 1
    return count


cdef inline int draw_place(State* s, int count, double* cumulative) noexcept nogil:
    cdef double point = uniform(s) * cumulative[count - 1]
    cdef int low = 0, half
    while count > 1:
        half = count // 2
        low += half if cumulative[low + half - 1] <= point else 0
        count -= half
    return low


cdef void try_swap(State* s, int j, int k) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef Moves* moves = &s.moves
    cdef double sign = moves.sign[j] * moves.sign[k], change = sign * s.beta[k] - s.beta[j]
    cdef double* x = column_at(s, s.free + j)
    cdef double* other = column_at(s, s.free + k)
    cdef Py_ssize_t i
    for i in range(data.length):
        data.trial_fit[i] = data.fit[i] + change * (x[i] - sign * other[i])
    # Either column may be the one that is drawn first.
    cdef double at_j = s.beta[j] * s.beta[j]
    cdef double at_k = s.beta[k] * s.beta[k] if moves.place[k] >= 0 else 0
    cdef double forth = at_j * moves.times_partner[k] + at_k * moves.times_partner[j]
    cdef double back = at_j * moves.times_partner[j] + at_k * moves.times_partner[k]
    data.floor = data.log_density + log(uniform(s) * forth / back)
    cdef double log_density = log_density_at(s, data.trial_fit)
    if not log_density > data.floor:
        return
    data.fit, data.trial_fit, data.log_density = data.trial_fit, data.fit, log_density
    s.beta[j], s.beta[k] = sign * s.beta[k], sign * s.beta[j]
    s.local[j], s.local[k] = s.local[k], s.local[j]
    moves.place[j], moves.place[k] = moves.place[k], moves.place[j]
    moves.holder[moves.place[k]] = k
    if moves.place[j] >= 0:
        moves.holder[moves.place[j]] = j
    s.gram_is_current = False


cdef void swap_under_plain_likelihood(State* s) noexcept nogil:
    cdef Moves* moves = &s.moves
    if not s.plan.plain_swaps or s.likelihood.basis != NULL:  # tall data's columns aren't at hand
        return
    cdef int count = list_leading(s, s.local_work), i, j, k
    for i in range(s.plan.plain_swaps if count else 0):
        j = moves.holder[draw_place(s, count, s.local_work)]
        k = moves.partners[<int> (uniform(s) * moves.partner_count)]
        if j != k:
            try_swap(s, j, k)
    s.likelihood.floor = -INFINITY
    for i in range(count):
        moves.place[moves.holder[i]] = -1
