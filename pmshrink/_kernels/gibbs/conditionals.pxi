# Moves of the scales given all the coefficients.
#
# With s = tau lambda, a coefficient's prior is the one without a slab, times
# sqrt(1 + s^2 / c^2) exp(-beta^2 / (2 c^2)).


cdef inline double local_square_without_slab(State* s, int j) noexcept nogil:
    cdef double relative = s.beta[j] / s.scales.tau, df = s.prior.local_df, rate
    if s.prior.local == EXPONENTIAL:
        return 1 / inverse_gaussian(s.rng, 1 / fabs(relative), 1)
    # A half-t's square is an inverse gamma whose rate is itself a gamma variable.
    rate = df * random_standard_gamma(s.rng, (df + 1) / 2) / (1 + df / (s.local[j] * s.local[j]))
    return (rate + relative * relative / 2) / random_standard_gamma(s.rng, (df + 1) / 2)


cdef void draw_local_scales(State* s) noexcept nogil:
    cdef double slab = s.scales.slab_precision * s.scales.tau * s.scales.tau
    cdef double square, local, u
    cdef int j
    for j in range(s.penalized):
        if not is_collapsed(s, j):  # `refresh_background` moves it
            continue
        square = local_square_without_slab(s, j)
        local, u = sqrt(square), uniform(s)
        if local <= s.moves.collapse_above[j]:
            continue
        if in_range(local) and u * u * (1 + slab * s.local[j] * s.local[j]) < 1 + slab * square:
            s.local[j] = local
    s.gram_is_current = False


cdef void fill_local_squares(State* s) noexcept nogil:
    cdef int j
    for j in range(s.penalized):
        s.local_work[j] = s.local[j] * s.local[j]


cdef double log_centred_tau(State* s, Scales* new) noexcept nogil:
    """The density of each tau lambda (for a ridge, of each beta), held as it is, under `new`."""
    cdef int p = s.penalized
    cdef double shrink = (s.scales.tau / new.tau) ** 2, df = s.prior.local_df
    cdef double total = log_hyperprior(s, new)
    while s:
        total -= p * log(new.tau)
        if s.prior.local == HALF_T:
            total -= (df + 1) / 2 * sum_log1p(p, shrink / df, s.local_work)
        elif s.prior.local == EXPONENTIAL:
            total -= p * log(new.tau) + shrink * dot(p, s.local, s.local) / 2
        else:
            total += p * log1p(new.slab_precision * new.tau * new.tau) / 2
            total -= dot(p, s.beta, s.beta) / (2 * new.tau * new.tau)
        s = s.next
    return total


cdef double log_centred_slab(State* s, Scales* new) noexcept nogil:
    cdef int p = s.penalized
    cdef double total = log_hyperprior(s, new)
    while s:
        total += (
            sum_log1p(p, new.slab_precision * new.tau * new.tau, s.local_work)
            - new.slab_precision * dot(p, s.beta, s.beta)
        ) / 2
        s = s.next
    return total


cdef void walk_centred_tau(State* s) noexcept nogil:
    cdef Scales here = s.scales, new
    cdef double density = log_centred_tau(s, &here), new_density
    cdef int _
    for _ in range(s.plan.centred_steps):
        new = here
        new.tau *= exp(propose(s, CENTRED_TAU))
        new_density = log_centred_tau(s, &new)
        if settle(s, CENTRED_TAU, new_density - density):
            here, density = new, new_density
    while s:
        if s.prior.local != CONSTANT:
            multiply(s.penalized, s.scales.tau / here.tau, s.local)
        elif s.prior.has_slab:
            s.gram_is_current = False
        else:  # a ridge's Gram matrix only ever needs rescaling
            multiply(s.rows.count * s.rows.count, (here.tau / s.scales.tau) ** 2, s.factor.gram)
        s.scales, s = here, s.next


cdef void walk_centred_slab(State* s) noexcept nogil:
    cdef Scales here = s.scales, new
    cdef double density = log_centred_slab(s, &here), new_density
    cdef int _
    for _ in range(s.plan.centred_steps):
        new = here
        new.slab_precision *= exp(propose(s, CENTRED_SLAB))
        new_density = log_centred_slab(s, &new)
        if settle(s, CENTRED_SLAB, new_density - density):
            here, density = new, new_density
    while s:
        s.scales, s.gram_is_current = here, False
        s = s.next


cdef void move_given_coefficients(State* first) noexcept nogil:
    cdef State* s = first
    cdef int _
    while s:
        for _ in range(0 if s.prior.local == CONSTANT else s.plan.conditional_steps):
            if s.prior.local == CHI:
                move_shares(s, draw_share)
            else:
                draw_local_scales(s)
        fill_local_squares(s)
        s = s.next
    if first.plan.centred_steps and first.prior.local == CHI:
        draw_total(first)
    elif first.plan.centred_steps:
        if first.prior.has_slab:
            walk_centred_slab(first)
        if first.prior.samples_tau:
            walk_centred_tau(first)
