# Ordered grades. Between the cutpoints a and b, a row's chance is
#     expit(b - eta) expit(eta - a) (1 - exp(a - b)),
# which in eta is two logistic rows, each with a Polya-Gamma variable.
#
# `parameters` is the cutpoints, which average 0. `constants` holds each grade's mass.

# The prior mean of the distance from the first cutpoint to the last, as in families/ordinal.py.
cdef double CUTPOINT_SPAN = 10
cdef double PLAIN_ODDS_UP_TO = 40  # a product of larger odds could overflow


cdef inline double softplus(double x) noexcept nogil:
    return fmax(x, 0) + log1p(exp(-fabs(x)))


cdef inline double log_gap(double mass, double gap) noexcept nogil:
    """What a grade's width adds to the log-likelihood."""
    return mass * log(-expm1(-gap)) if gap > 0 else -INFINITY


cdef double log_grades(State* s, double* fit) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef int cuts = data.parameter_count, i, k
    cdef double* cut = data.parameters
    cdef double* lower = data.work  # by grade: exp(a), and then exp(-b)
    cdef double* upper = lower + cuts + 1
    cdef double total = 0, running = 1, eta, odds
    cdef double reach = PLAIN_ODDS_UP_TO - fmax(-cut[0], cut[cuts - 1])
    lower[0] = upper[cuts] = 0
    for k in range(cuts):
        lower[k + 1] = exp(cut[k])
        upper[k] = 1 / lower[k + 1]
        if k:
            total += log_gap(data.constants[k], cut[k] - cut[k - 1])
    for i in range(data.count):
        eta, k = fit[i] + data.offset[i], <int> data.y[i]
        if not fabs(eta) < reach:
            total -= data.mass[i] * softplus(eta - cut[k]) if k < cuts else 0
            total -= data.mass[i] * softplus(cut[k - 1] - eta) if k else 0
            continue
        odds = exp(eta)
        odds = (1 + odds * upper[k]) * (1 + lower[k] / odds)
        if data.mass[i] != 1:
            total -= data.mass[i] * log(odds)
            continue
        running *= odds  # one logarithm serves many rows
        if running > RANGE:
            total, running = total - log(running), 1
    return total - log(running)


cdef void draw_grade_weights(State* s) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef double at, weight
    cdef int i, k, grade
    for i in range(data.count):
        data.weight[i] = data.weighted_target[i] = 0
        grade = <int> data.y[i]
        for k in range(max(grade - 1, 0), min(grade + 1, data.parameter_count)):
            at = data.parameters[k] - data.offset[i]
            weight = polya_gamma(s.rng, data.mass[i], data.fit[i] - at)
            data.weight[i] += weight
            data.weighted_target[i] += weight * at + data.mass[i] * (0.5 if k < grade else -0.5)


cdef Expansion expand_grade(State* s, int i, double eta) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef Expansion total = Expansion(0, 0, 0), part
    cdef int grade = <int> data.y[i], k
    cdef double events
    for k in range(max(grade - 1, 0), min(grade + 1, data.parameter_count)):
        events = data.mass[i] if k < grade else 0
        part = expand_logistic(events, data.mass[i] - events, exp(eta - data.parameters[k]))
        total.slope += part.slope
        total.curvature += part.curvature
        total.skew += part.skew * part.curvature
    total.skew /= total.curvature + 1 / RANGE
    return total


cdef Measure measure_grade(State* s, int i, double eta) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef Measure total = Measure(0, 0, 0), part
    cdef int grade = <int> data.y[i], k
    for k in range(max(grade - 1, 0), min(grade + 1, data.parameter_count)):
        part = measure_logistic(data.mass[i] * (k < grade), data.mass[i], eta - data.parameters[k])
        total = Measure(
            total.value + part.value, total.slope + part.slope, total.curvature + part.curvature
        )
    return total


cdef double log_cutpoint_prior(State* s) noexcept nogil:
    """Their span is exponential, and the gaps' shares of it are uniform."""
    cdef int gaps = s.likelihood.parameter_count - 1
    cdef double span = s.likelihood.parameters[gaps] - s.likelihood.parameters[0]
    if not span > 0:
        return -INFINITY if gaps else 0
    return lgamma(gaps) - log(CUTPOINT_SPAN) - span / CUTPOINT_SPAN - (gaps - 1) * log(span)


cdef double log_all_gaps(State* s) noexcept nogil:
    cdef double* cut = s.likelihood.parameters
    cdef double total = log_cutpoint_prior(s)
    cdef int k
    for k in range(1, s.likelihood.parameter_count):
        total += log_gap(s.likelihood.constants[k], cut[k] - cut[k - 1])
    return total


cdef void weigh_steps(State* s, double* steps, double* gains) noexcept nogil:
    """For each cutpoint, what its step alone adds to the logistic rows' log-likelihood."""
    cdef Likelihood* data = &s.likelihood
    cdef int cuts = data.parameter_count, i, k, grade
    cdef double* running = gains + cuts
    cdef double* times = running + cuts
    cdef double odds, ratio
    for k in range(cuts):
        gains[k], running[k], times[k] = 0, 1, exp(steps[k])
    for i in range(data.count):
        grade = <int> data.y[i]
        for k in range(max(grade - 1, 0), min(grade + 1, cuts)):
            odds = exp(fmin(data.parameters[k] - data.fit[i] - data.offset[i], 200))
            if k < grade:
                ratio = (1 + odds * times[k]) / (1 + odds)
            else:
                ratio = (odds + 1 / times[k]) / (1 + odds)
            if data.mass[i] != 1:
                gains[k] -= data.mass[i] * log(ratio)
                continue
            running[k] *= ratio
            if not in_range(running[k]):
                gains[k], running[k] = gains[k] - log(running[k]), 1
    for k in range(cuts):
        gains[k] -= log(running[k])


cdef void move_cutpoint_runs(State* s, int length) noexcept nogil:
    """Shift each run of so many cutpoints. The change in their mean goes to the intercept."""
    cdef Likelihood* data = &s.likelihood
    cdef int cuts = data.parameter_count, start = 0, stop, k
    cdef int first_stop = 1 + <int> (uniform(s) * length)
    cdef double* cut = data.parameters
    cdef double* steps = data.work
    cdef double* gains = steps + cuts
    cdef double shift = 0, step, log_ratio, before = log_all_gaps(s), after
    for k in range(cuts):
        if length == 1:
            step = propose(s, <int> OWN_PARAMETER + k)
        elif k == 0 or (k - first_stop) % length == 0:
            step = s.step[<int> OWN_PARAMETER + k] * normal(s)
        steps[k] = step
    weigh_steps(s, steps, gains)
    stop = min(first_stop, cuts)
    while start < cuts:
        step = steps[start] * (stop - start) / cuts
        log_ratio = step * (s.free_beta[0] - shift - step / 2) / s.prior.free_sd ** 2
        for k in range(start, stop):
            log_ratio += gains[k]
            gains[k], cut[k] = cut[k], cut[k] + steps[k]
        after = log_all_gaps(s)
        log_ratio += after - before
        if settle(s, <int> OWN_PARAMETER + start, log_ratio) if length == 1 else accepts(s, log_ratio):
            before, shift = after, shift + step
        else:
            copy(stop - start, gains + start, cut + start)
        start, stop = stop, min(stop + length, cuts)
    shift = 0  # afresh, or stretching would magnify its rounding error
    for k in range(cuts):
        shift += cut[k] / cuts
    for k in range(cuts):
        cut[k] -= shift
    shift_intercept(s, -shift)


cdef void move_cutpoints(State* s) noexcept nogil:
    """Close cutpoints hold each other in place, so runs of them move together too."""
    cdef int length = 1
    while length < s.likelihood.parameter_count:
        move_cutpoint_runs(s, length)
        length *= 3
    s.likelihood.log_density = log_density_at(s, s.likelihood.fit)


cdef Augmentation GRADES = Augmentation(
    log_grades, draw_grade_weights, expand_grade, log_cutpoint_prior, move_cutpoints, NULL,
    measure_grade
)
AUGMENTATIONS["grades"] = <size_t> &GRADES
