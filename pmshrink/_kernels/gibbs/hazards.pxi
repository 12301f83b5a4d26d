# Proportional hazards. Given the baseline, a row is a Poisson count of 0 or 1.
#
# `parameters` is the log baseline hazard, which averages 0. `constants` holds each row's interval,
# each row's time at risk in it, each interval's width and events, and the `StepPrior`. `work`
# begins with each row's cumulative baseline hazard.

cdef int BASELINE_PASSES = 3  # they cost nothing beside the sums over rows that they share


cdef void accumulate_baseline(State* s) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef int n = data.count, count = data.parameter_count, i, j
    cdef double* width = data.constants + 2 * n
    cdef double* hazard = data.work + n
    cdef double* before = hazard + count
    for j in range(count):
        hazard[j] = exp(data.parameters[j])
        before[j] = before[j - 1] + hazard[j - 1] * width[j - 1] if j else 0
    for i in range(n):
        j = <int> data.constants[i]
        data.work[i] = before[j] + hazard[j] * data.constants[n + i]
    data.constant = dot(count, width + count, data.parameters)
    data.constant_at = 1


cdef double log_hazards(State* s, double* fit) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef double total = 0, eta
    cdef int i
    if data.constant_at != 1:
        accumulate_baseline(s)
    for i in range(data.count):
        eta = fit[i] + data.offset[i]
        total += data.mass[i] * (data.y[i] * eta - data.work[i] * exp(eta))
    return total + data.constant


cdef Expansion expand_hazards(State* s, int i, double eta) noexcept nogil:
    cdef double mass = s.likelihood.mass[i], mean = s.likelihood.work[i] * exp(eta)
    return Expansion(mass * (s.likelihood.y[i] - mean), mass * mean, 1)


cdef Measure measure_hazards(State* s, int i, double eta) noexcept nogil:
    return measure_count(s.likelihood.mass[i], s.likelihood.y[i], eta, s.likelihood.work[i])


# The Student-t prior of a step between neighbouring intervals' log hazards.
cdef struct StepPrior:
    double df
    double scale


cdef inline StepPrior step_prior(Likelihood* data) noexcept nogil:
    cdef double* given = data.constants + 2 * (data.count + data.parameter_count)
    return StepPrior(given[0], given[1])


cdef inline double log_step(StepPrior prior, double step) noexcept nogil:
    return -(prior.df + 1) / 2 * log1p(step * step / (prior.df * prior.scale * prior.scale))


cdef double log_baseline_prior(State* s) noexcept nogil:
    cdef double* baseline = s.likelihood.parameters
    cdef StepPrior prior = step_prior(&s.likelihood)
    cdef double total = 0, constant = log(half_t_constant(prior.df) / 2 / prior.scale)
    cdef int j
    for j in range(1, s.likelihood.parameter_count):
        total += constant + log_step(prior, baseline[j] - baseline[j - 1])
    return total


cdef void move_baseline(State* s) noexcept nogil:
    """Walk on each interval's log hazard alone. The change in their mean goes to the intercept."""
    cdef Likelihood* data = &s.likelihood
    cdef int n = data.count, count = data.parameter_count, i, j, _
    cdef double* baseline = data.parameters
    cdef double* width = data.constants + 2 * n
    cdef double* events = width + count
    cdef double* expected = data.work + n
    cdef double* leaving = expected + count
    cdef StepPrior prior = step_prior(data)
    cdef double risk, step, log_ratio, later = 0, shift = 0
    clear(2 * count, expected)
    for i in range(n):
        j, risk = <int> data.constants[i], data.mass[i] * exp(data.fit[i] + data.offset[i])
        expected[j] += risk * data.constants[n + i]
        leaving[j] += risk
    for j in range(count - 1, -1, -1):
        expected[j] = (expected[j] + later * width[j]) * exp(baseline[j])
        later += leaving[j]
    for _ in range(BASELINE_PASSES):
        for j in range(count):
            step = 2.4 * random_standard_normal(s.rng) / sqrt(events[j] + prior.scale ** -2)
            log_ratio = events[j] * step - expected[j] * expm1(step)
            for i in range(max(j - 1, 0), min(j + 2, count)):
                if i != j:
                    log_ratio += log_step(prior, baseline[j] + step - baseline[i])
                    log_ratio -= log_step(prior, baseline[j] - baseline[i])
            log_ratio -= (step / count * (s.free_beta[0] + shift + step / count / 2)
                          / s.prior.free_sd ** 2)
            if accepts(s, log_ratio):
                baseline[j] += step
                expected[j] *= exp(step)
                shift += step / count
    for j in range(count):
        baseline[j] -= shift
    shift_intercept(s, shift)
    accumulate_baseline(s)
    data.log_density = log_density_at(s, data.fit)


cdef Augmentation HAZARDS = Augmentation(
    log_hazards, NULL, expand_hazards, log_baseline_prior, move_baseline, NULL, measure_hazards
)
AUGMENTATIONS["hazards"] = <size_t> &HAZARDS
