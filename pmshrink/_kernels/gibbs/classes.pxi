# Unordered classes, each with a linear predictor and a `State` of its own.
#
# Given the others, a class is a logistic regression against the rest, whose offset holds their
# summed odds (Polson, Scott and Windle 2013). So the classes take turns at all moves but those of
# tau and c, which they share. `constants` holds what the offset would be without the others, and
# `work` the class's own odds.


cdef inline double class_eta(State* s, int i, bint is_trial) noexcept nogil:
    return (s.likelihood.trial_fit if is_trial else s.likelihood.fit)[i] + s.likelihood.constants[i]


cdef double log_summed_odds(State* first, State* without, int i, bint is_trial) noexcept nogil:
    """For a row whose odds are too extreme to add up as they are."""
    cdef double top = -INFINITY, total = 0
    cdef State* s = first
    while s:
        top = top if s == without else fmax(top, class_eta(s, i, is_trial))
        s = s.next
    s = first
    while s:
        total += 0 if s == without else exp(class_eta(s, i, is_trial) - top)
        s = s.next
    return top + log(total)


cdef void take_turn(State* own) noexcept nogil:
    """Set the offset from the other classes. Call it for each class in order."""
    cdef Likelihood* data = &own.likelihood
    cdef State* s = own.first
    cdef double* rest = data.trial_fit
    cdef double offset
    cdef int i
    clear(data.count, rest)
    while s:
        if s != own:
            for i in range(data.count if own == own.first or s.next == own else 0):
                s.likelihood.work[i] = exp(class_eta(s, i, False))
            add_multiple(data.count, 1, s.likelihood.work, rest)
        s = s.next
    for i in range(data.count):
        offset = log(rest[i]) if in_range(rest[i]) else log_summed_odds(own.first, own, i, False)
        offset = data.constants[i] - offset
        if has_surrogate(own):  # it stays at the same log odds against the rest
            data.surrogate.centre[i] += data.offset[i] - offset
            data.surrogate.hyperbola[i].vertex += data.offset[i] - offset
        data.offset[i] = offset
    data.log_density = log_density_at(own, data.fit)


cdef double log_softmax(State* first, bint is_trial) noexcept nogil:
    cdef Likelihood* data = &first.likelihood
    cdef State* s = first
    cdef double* summed = data.weight  # the latent variables are spent by now
    cdef double total = 0, running = 1, eta
    cdef int i
    clear(data.count, summed)
    while s:
        for i in range(data.count):
            eta = class_eta(s, i, is_trial)
            total += s.likelihood.y[i] * eta
            summed[i] += exp(eta)
        total += log_effects(s, s.likelihood.trial_fit if is_trial else s.likelihood.fit)
        s = s.next
    for i in range(data.count):
        if not in_range(summed[i]):
            total -= data.mass[i] * log_summed_odds(first, NULL, i, is_trial)
        elif data.mass[i] != 1:
            total -= data.mass[i] * log(summed[i])
        else:  # one logarithm serves many rows
            running *= summed[i]
            if not in_range(running):
                total, running = total - log(running), 1
    return total - log(running)


# Adding one number to a column's coefficient in every class changes no chance. Classes that take
# turns can't do that, and the prior prefers some such shifts, so two moves make them.


cdef inline double prior_variance(State* s, int column) noexcept nogil:
    if column < s.free:
        return s.prior.free_sd * s.prior.free_sd
    return variance_at(&s.scales, s.local[column - s.free])


cdef void shift_column(State* first, int column) noexcept nogil:
    """Given the scales, the shift is normal."""
    cdef double precision = 0, pull = 0, shift
    cdef State* s = first
    while s:
        precision += 1 / prior_variance(s, column)
        pull -= s.free_beta[column] / prior_variance(s, column)
        s = s.next
    shift, s = pull / precision + normal(first) / sqrt(precision), first
    while s:
        s.free_beta[column] += shift
        s = s.next


cdef inline double log_local_prior(State* s, double local, double beta) noexcept nogil:
    """The density of beta and log(lambda)."""
    cdef double variance = variance_at(&s.scales, local)
    return log(local * local_density(s, local) / sqrt(variance)) - beta * beta / (2 * variance)


cdef State* class_at(State* s, int place) noexcept nogil:
    return class_at(s.next, place - 1) if place else s


cdef void reflect_column(State* first, int j, int classes) noexcept nogil:
    """Two classes exchange their scales and minus their coefficients, which is such a shift.

    Every other class's scale follows the size of its coefficient. Some scale must stay large.
    """
    cdef int place = <int> (uniform(first) * classes)
    cdef State* one = class_at(first, place)
    cdef State* other = class_at(first, (place + 1 + <int> (uniform(first) * (classes - 1))) % classes)
    cdef State* s = first
    cdef double shift = -(one.beta[j] + other.beta[j]), log_ratio = 0, local
    cdef bint any_large = False
    while s:
        if s == one or s == other:
            local = (other if s == one else one).local[j]
        else:
            local = s.local[j] * fabs(1 + shift / s.beta[j])
            if not in_range(local):
                return
            log_ratio += log_local_prior(s, local, s.beta[j] + shift)
            log_ratio -= log_local_prior(s, s.local[j], s.beta[j])
        s.local_work[j] = local
        any_large |= is_large(s, j, local)
        s = s.next
    if any_large and accepts(first, log_ratio):
        one.beta[j], other.beta[j], s = -other.beta[j], -one.beta[j], first
        while s:
            s.beta[j] += 0 if s == one or s == other else shift
            s.local[j], s.gram_is_current = s.local_work[j], False
            s = s.next


cdef void shift_classes(State* first) noexcept nogil:
    """It leaves the fits out of date. Held coefficients stay, as moving them costs a pass each."""
    cdef int j, classes, large, collapsed
    cdef State* s
    for j in range(first.free):
        shift_column(first, j)
    for j in range(first.penalized):
        classes, large, collapsed, s = 0, 0, 0, first
        while s:
            classes += 1
            large += is_large(s, j, s.local[j])
            collapsed += is_collapsed(s, j)
            s = s.next
        if collapsed == classes:
            shift_column(first, first.free + j)
        if large and first.prior.local == HALF_T:
            reflect_column(first, j, classes)
