# Group effects u, which are Normal(0, sd) for each group term.
#
# With u held, the intercept and any column that is constant within groups could hardly move. So
# the other moves hold u + A beta instead, where A is about how u follows beta in the posterior: see
# inference/gibbs/groups.py. The columns then have a further row for each level, whose fit plus its
# offset is u. That row is Gaussian, and the held values are part of every row's offset.

cdef double GROUP_SD_DF = 3
cdef double LEAST_RATIO = 1e-5  # of an SD to sigma. Below it, the rows could not be reduced.
cdef double LONGEST_DRIFT = 1  # in a Newton step of a linear predictor without a sigma


cdef inline double effect_of(State* s, double* fit, int level) noexcept nogil:
    return fit[s.likelihood.count + level] + s.likelihood.offset[s.likelihood.count + level]


cdef inline double group_sd(State* s, int term) noexcept nogil:
    return s.groups.ratio[term] * s.scales.sigma


cdef inline int* levels_of(State* s, int term) noexcept nogil:
    return s.groups.level + <Py_ssize_t> term * s.likelihood.count


cdef double log_group_sd_prior(State* s, double sigma) noexcept nogil:
    """The density of their logarithms, without constants."""
    cdef double total = 0, relative
    cdef int term
    for term in range(s.groups.terms):
        if not LEAST_RATIO < s.groups.ratio[term] < RANGE:
            return -INFINITY
        relative = s.groups.ratio[term] * sigma / s.prior.sigma_scale
        total += log(relative) + log_half_t_kernel(relative, GROUP_SD_DF)
    return total


cdef double effect_squares(State* s, double* fit, int term) noexcept nogil:
    cdef double total = 0
    cdef int level
    for level in range(s.groups.starts[term], s.groups.starts[term + 1]):
        total += effect_of(s, fit, level) ** 2
    return total


cdef double log_effects(State* s, double* fit) noexcept nogil:
    cdef double total = 0, sd
    cdef int term
    for term in range(s.groups.terms):
        sd = group_sd(s, term)
        total -= effect_squares(s, fit, term) / (2 * sd * sd)
        total -= (s.groups.starts[term + 1] - s.groups.starts[term]) * (log(sd) + LOG_2PI / 2)
    return total


cdef void weigh_levels(State* s) noexcept nogil:
    """Their Gaussian rows, after those of `draw_latent`."""
    cdef Likelihood* data = &s.likelihood
    cdef int term, row
    for term in range(s.groups.terms):
        for row in range(data.count + s.groups.starts[term], data.count + s.groups.starts[term + 1]):
            data.weight[row] = 1 / s.groups.ratio[term] ** 2
            data.weighted_target[row] = -data.weight[row] * data.offset[row]


cdef void spread_change(State* s, double* out) noexcept nogil:
    """Add each level's `change` to its rows, and to its own."""
    cdef int* level
    cdef int term, i
    for term in range(s.groups.terms):
        level = levels_of(s, term)
        for i in range(s.likelihood.count):
            out[i] += s.groups.change[level[i]]
    add_multiple(s.groups.levels, 1, s.groups.change, out + s.likelihood.count)


cdef void change_effects(State* s) noexcept nogil:
    """It leaves `log_density` out of date."""
    spread_change(s, s.likelihood.offset)
    if has_classes(s):
        spread_change(s, s.likelihood.constants)


cdef void note_effects(State* s) noexcept nogil:
    """Before a change of the coefficients that should leave the effects as they are."""
    cdef int level
    for level in range(s.groups.levels):
        s.groups.effects[level] = effect_of(s, s.likelihood.fit, level)


cdef void restore_effects(State* s) noexcept nogil:
    """After it, once the fit is current."""
    cdef int level
    for level in range(s.groups.levels):
        s.groups.change[level] = s.groups.effects[level] - effect_of(s, s.likelihood.fit, level)
    change_effects(s)


cdef void shift_intercept(State* s, double shift) noexcept nogil:
    """It adds this to every row's linear predictor."""
    note_effects(s)
    add_multiple(s.likelihood.length, shift, s.likelihood.constant_column, s.likelihood.fit)
    s.free_beta[0] += shift
    restore_effects(s)


cdef void measure_levels(State* s, int term, Measure* out) noexcept nogil:
    """Each level's log posterior, with its `change` made."""
    cdef Likelihood* data = &s.likelihood
    cdef int* level = levels_of(s, term)
    cdef double* change = s.groups.change
    cdef double precision = 1 / group_sd(s, term) ** 2, u
    cdef Measure row
    cdef int i
    for i in range(s.groups.starts[term], s.groups.starts[term + 1]):
        u = effect_of(s, data.fit, i) + change[i]
        out[i] = Measure(-precision * u * u / 2, -precision * u, precision)
    for i in range(data.count):
        row = data.augmentation.measure(s, i, data.fit[i] + data.offset[i] + change[level[i]])
        out[level[i]].value += row.value
        out[level[i]].slope += row.slope
        out[level[i]].curvature += row.curvature


cdef inline double drift_of(State* s, Measure at) noexcept nogil:
    cdef double drift = at.slope / at.curvature
    return drift if s.likelihood.has_sigma else fmax(-LONGEST_DRIFT, fmin(drift, LONGEST_DRIFT))


cdef void move_effects(State* s) noexcept nogil:
    """A term's effects are independent, so each has its own proposal, from Newton's step."""
    cdef Groups* groups = &s.groups
    cdef Measure here, there
    cdef double forth, back, gain, log_ratio
    cdef int term, level
    for term in range(groups.terms):
        clear(groups.levels, groups.change)
        measure_levels(s, term, groups.here)
        for level in range(groups.starts[term], groups.starts[term + 1]):
            here = groups.here[level]
            groups.change[level] = drift_of(s, here) + normal(s) / sqrt(here.curvature)
        measure_levels(s, term, groups.there)
        for level in range(groups.starts[term], groups.starts[term + 1]):
            here, there = groups.here[level], groups.there[level]
            forth = groups.change[level] - drift_of(s, here)
            back = groups.change[level] + drift_of(s, there)
            gain = there.value - here.value
            log_ratio = log(there.curvature / here.curvature) + here.curvature * forth * forth
            log_ratio = gain + (log_ratio - there.curvature * back * back) / 2
            # Far from its mode no step could be undone, and an effect would stay at its start.
            if not (accepts(s, log_ratio) or (s.adaptation > 0 and gain > 0)):
                groups.change[level] = 0
        change_effects(s)
    if groups.terms:
        s.likelihood.log_density = log_density_at(s, s.likelihood.fit)


cdef void shift_between_terms(State* s, int* component) noexcept nogil:
    """Raise one term's effects and lower another's, in each set of levels that rows connect.

    For nested terms such a set is a group with its subgroups. `component` has each level's set,
    counted from 1 and negative for the second term, or 0.
    """
    cdef Groups* groups = &s.groups
    cdef Measure* sums = groups.here
    cdef double precision, side
    cdef int term, level, at
    memset(sums, 0, (groups.levels + 1) * sizeof(Measure))
    for term in range(groups.terms):
        precision = 1 / group_sd(s, term) ** 2
        for level in range(groups.starts[term], groups.starts[term + 1]):
            at, side = abs(component[level]), 1 if component[level] > 0 else -1
            sums[at].slope -= side * precision * effect_of(s, s.likelihood.fit, level)
            sums[at].curvature += precision
    for at in range(1, groups.levels + 1):
        if sums[at].curvature:
            sums[at].value = (sums[at].slope + normal(s) * sqrt(sums[at].curvature)) / sums[at].curvature
    for level in range(groups.levels):
        groups.change[level] = sums[abs(component[level])].value * (1 if component[level] > 0 else -1)
    change_effects(s)


cdef void draw_class_means(State* first) noexcept nogil:
    """A level's mean effect over the classes changes no chance, and so has its prior."""
    cdef double* change = first.groups.change
    cdef State* s = first
    cdef int classes = 0, term, level
    clear(first.groups.levels, change)
    while s:
        for level in range(first.groups.levels):
            change[level] -= effect_of(s, s.likelihood.fit, level)
        classes, s = classes + 1, s.next
    for term in range(first.groups.terms):
        for level in range(first.groups.starts[term], first.groups.starts[term + 1]):
            change[level] += group_sd(first, term) * sqrt(classes) * normal(first)
            change[level] /= classes
    s = first
    while s:
        if s != first:
            copy(first.groups.levels, change, s.groups.change)
        change_effects(s)
        s = s.next


cdef void draw_group_sd(State* first, int term) noexcept nogil:
    """Given the effects. The proposal is the posterior under a flat prior on its logarithm."""
    cdef double old = first.groups.ratio[term], before = log_hyperprior(first, &first.scales)
    cdef double squares = 0, count = 0
    cdef State* s = first
    while s:
        squares += effect_squares(s, s.likelihood.fit, term)
        count, s = count + s.groups.starts[term + 1] - s.groups.starts[term], s.next
    squares /= 2 * random_standard_gamma(first.rng, count / 2)
    first.groups.ratio[term] = sqrt(squares) / first.scales.sigma
    if not accepts(first, log_hyperprior(first, &first.scales) - before):
        first.groups.ratio[term] = old


cdef void stretch_effects(State* first, int term) noexcept nogil:
    """With their SD. That moves it where the data say little about each effect."""
    cdef int walk = <int> OWN_PARAMETER + first.likelihood.parameter_count + term, level
    cdef double step = propose(first, walk), old = first.groups.ratio[term]
    cdef double log_ratio = -log_hyperprior(first, &first.scales)
    cdef State* s = first
    first.groups.ratio[term] *= exp(step)
    log_ratio += log_hyperprior(first, &first.scales)
    while s:
        clear(s.groups.levels, s.groups.change)
        for level in range(s.groups.starts[term], s.groups.starts[term + 1]):
            s.groups.change[level] = expm1(step) * effect_of(s, s.likelihood.fit, level)
            log_ratio += step
        copy(s.likelihood.length, s.likelihood.fit, s.likelihood.trial_fit)
        spread_change(s, s.likelihood.trial_fit)
        s = s.next
    if not settle_all_fits(first, walk, log_ratio):
        first.groups.ratio[term] = old
        return
    s = first
    while s:  # the change belongs in the offsets
        s.likelihood.fit, s.likelihood.trial_fit = s.likelihood.trial_fit, s.likelihood.fit
        change_effects(s)
        s = s.next


cdef void move_group_scales(State* first) noexcept nogil:
    """And the effects, in the directions that change no row's likelihood."""
    cdef State* s = first
    cdef int term, pair
    if not first.groups.terms:
        return
    while s:
        for pair in range(s.groups.terms * (s.groups.terms - 1) // 2):
            shift_between_terms(s, s.groups.component + <Py_ssize_t> pair * s.groups.levels)
        s = s.next
    if has_classes(first):
        draw_class_means(first)
    for term in range(first.groups.terms):
        draw_group_sd(first, term)
    first.likelihood.log_density = (
        log_softmax(first, False) if has_classes(first)
        else log_density_at(first, first.likelihood.fit)
    )
    for term in range(first.groups.terms):
        stretch_effects(first, term)
