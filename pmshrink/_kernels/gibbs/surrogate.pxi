# Gaussian rows for any smooth, log-concave likelihood: a surrogate, and a Metropolis correction.
#
# Each row's log-likelihood is replaced by a hyperbola, which is a Gaussian row given one inverse
# Gaussian variable, however large the count. The moves given those rows are a proposal. Made in
# either order at random they are reversible for the surrogate, so the ratio of the likelihood to
# the surrogate is all that the test for acceptance needs.
#
# Warm-up moves the points at which the hyperbolas touch. They affect speed, and never the target.

# A row keeps this much curvature for each unit of its slope, and of the largest row's curvature.
cdef double LEAST_PER_SLOPE = 1e-6
cdef double LEAST_SHARE = 1e-13
# The most, in units of the linear predictor, that one sweep can pull on a centre.
cdef double STRONGEST_PULL = 3


cdef inline Expansion expand_logistic(double events, double others, double odds) noexcept nogil:
    """Of events log(p) + others log(1 - p), at these odds of p."""
    cdef double high = 1 / (1 + 1 / odds), low = 1 / (1 + odds)
    return Expansion(events * low - others * high, (events + others) * high * low, low - high)


cdef inline Hyperbola touching(Expansion at, double centre) noexcept nogil:
    """It matches three derivatives, and the fourth too of a logistic or a Poisson likelihood."""
    cdef double square = 18 / (3 + at.skew * at.skew), radius = sqrt(square)
    cdef double x = -at.skew * square / 3, bend = square - x * x
    cdef double size = at.curvature * square * radius / bend
    return Hyperbola(at.slope + size * x / radius, size, bend, centre - x)


cdef void fit_hyperbolas(State* s) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef Surrogate* surrogate = &data.surrogate
    cdef double largest = 0, least
    cdef Expansion at
    cdef int i
    for i in range(data.count):
        at = data.augmentation.expand(s, i, surrogate.centre[i] + data.offset[i])
        surrogate.expansion[i] = at
        if at.curvature > largest:
            largest = at.curvature
    for i in range(data.count):
        at = surrogate.expansion[i]
        least = LEAST_PER_SLOPE * (1 + fabs(at.slope)) + LEAST_SHARE * largest
        if at.curvature < least:
            at.curvature = least
        surrogate.hyperbola[i] = touching(at, surrogate.centre[i])


cdef void draw_surrogate_weights(State* s) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef Hyperbola row
    cdef double x
    cdef int i
    if s.adaptation > 0 or not data.surrogate.is_current or data.augmentation.log_prior != NULL:
        fit_hyperbolas(s)
    data.surrogate.is_current = s.adaptation == 0 and not s.groups.terms
    for i in range(data.count):
        row = data.surrogate.hyperbola[i]
        x = data.fit[i] - row.vertex
        data.weight[i] = row.size * inverse_gaussian(s.rng, 1 / sqrt(row.bend + x * x), row.size)
        data.weighted_target[i] = row.tilt + data.weight[i] * row.vertex


cdef double surrogate_gain(State* s, double* old, double* new) noexcept nogil:
    """The change in the surrogate's log-likelihood."""
    cdef Hyperbola row
    cdef double total = 0, a, b, radii
    cdef int i
    for i in range(s.likelihood.count):
        row = s.likelihood.surrogate.hyperbola[i]
        a, b = old[i] - row.vertex, new[i] - row.vertex
        radii = sqrt(row.bend + a * a) + sqrt(row.bend + b * b)
        total += (new[i] - old[i]) * (row.tilt - row.size * (a + b) / radii)
    return total


cdef void move_centres(State* s, double* proposed) noexcept nogil:
    """Towards where each row's slope is its average over proposals.

    Rejected ones count, so a surrogate that lets a row run too far stiffens.
    """
    cdef Likelihood* data = &s.likelihood
    cdef Expansion at
    cdef double pull
    cdef int i
    for i in range(data.count):
        at = data.surrogate.expansion[i]
        pull = at.slope - data.augmentation.expand(s, i, proposed[i] + data.offset[i]).slope
        pull /= at.curvature + 1 / RANGE
        data.surrogate.centre[i] += s.adaptation * fmax(-STRONGEST_PULL, fmin(pull, STRONGEST_PULL))


cdef bint move_corrected(State* s) noexcept nogil:
    """`move_given_rows`, accepted or undone. False if the Gaussian rows can't be factored."""
    cdef Likelihood* data = &s.likelihood
    cdef Surrogate* surrogate = &data.surrogate
    cdef Scales scales = s.scales
    cdef double local_total = s.local_total
    copy(s.free + s.penalized, s.free_beta, surrogate.old_beta)
    copy(s.penalized, s.local, surrogate.old_local)
    # A walk that remembered its direction would not be reversible.
    s.direction[<int> COLLAPSED_TAU], s.direction[<int> COLLAPSED_SIGMA] = sign(s), sign(s)
    s.backwards = sign(s) < 0
    if not move_given_rows(s):
        return False

    fill_split_fit(s, s.free_beta, 1, data.trial_fit)
    cdef double log_density = log_density_at(s, data.trial_fit)
    cdef double gain = log_density - data.log_density
    cdef double expected = surrogate_gain(s, data.fit, data.trial_fit)
    expected += log_effects(s, data.trial_fit) - log_effects(s, data.fit)
    if s.adaptation > 0:
        move_centres(s, data.trial_fit)
        # Far from the centres the surrogate means little, and would keep a chain at its start.
        expected = fmin(expected, 0)
    if accepts(s, gain - expected) or not surrogate.is_corrected:
        data.fit, data.trial_fit = data.trial_fit, data.fit
        data.log_density = log_density
        surrogate.accepted += 1
    else:
        copy(s.free + s.penalized, surrogate.old_beta, s.free_beta)
        copy(s.penalized, surrogate.old_local, s.local)
        s.scales, s.local_total = scales, local_total
        s.gram_is_current = False
    return True
