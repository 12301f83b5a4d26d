# The memory behind a `State`.


cdef class Coefficients:
    """One linear predictor's state, and the arrays that it points into."""

    cdef State s
    cdef dict arrays

    def __init__(self, regression, prior, rng):
        self.arrays = {}
        self.s.rng, self.s.first = bits_of(rng), &self.s
        self.set_likelihood(regression)
        self.set_prior(regression, prior)
        self.allocate()
        refresh_free_gram(&self.s)
        walks = <int> OWN_PARAMETER + self.s.likelihood.parameter_count + self.s.groups.terms
        self.s.step = self.keep("step", np.full(walks, 0.5), walks)
        self.s.direction = self.indices("direction", walks)
        for walk in range(walks):
            self.s.direction[walk] = sign(&self.s)

    cdef double* keep(self, name, values, Py_ssize_t size) except? NULL:
        """The address of `values`, which is shared if it is column-major already."""
        self.arrays[name] = np.asarray(values, float).ravel("F")
        cdef const double[::1] view = self.arrays[name]
        if view.shape[0] != size:
            raise ValueError(f"{name} must hold {size} values, not {view.shape[0]}.")
        return <double*> &view[0]

    cdef double* zeros(self, name, Py_ssize_t size) except? NULL:
        return self.keep(name, np.zeros(size), size)

    cdef int* indices(self, name, Py_ssize_t size) except? NULL:
        self.arrays[name] = np.zeros(size, np.intc)
        cdef int[::1] view = self.arrays[name]
        return &view[0]

    cdef set_likelihood(self, regression):
        cdef State* s = &self.s
        cdef Likelihood* data = &s.likelihood
        given = regression.likelihood
        cdef Py_ssize_t n, columns, count = len(given.y), length = len(given.offset)
        n, columns = given.X.shape
        s.free, s.penalized = regression.free, columns - regression.free
        s.column_size = self.keep("column_size", regression.column_size, s.penalized)
        data.augmentation = (<Augmentation*> <size_t> AUGMENTATIONS[regression.augmentation])[0]
        data.has_sigma, data.count, data.length = given.has_sigma, count, length
        data.X = self.keep("X", given.X, n * columns)
        data.y = self.keep("y", given.y, count)
        data.mass = self.keep("mass", given.mass, count)
        data.offset = self.keep("offset", given.offset.copy(), length)
        data.parameter_count = sum(map(np.size, given.own_parameters.values()))
        data.parameters = self.zeros("parameters", data.parameter_count)
        data.are_cutpoints = "cutpoints" in given.own_parameters
        data.constants = self.keep("constants", given.constants.copy(), len(given.constants))
        data.work = self.zeros("work", 4 * len(given.constants))
        data.constant_column = self.keep("constant_column", given.constant_column, length)
        data.fit, data.trial_fit = self.zeros("fit", length), self.zeros("trial_fit", length)
        data.weight = self.zeros("weight", length)
        data.weighted_target = self.zeros("weighted_target", length)
        if given.centre is not None:
            self.set_surrogate(given)
        s.rows.count, s.rows.X = n, data.X
        s.rows.target = self.zeros("target", n) if has_latent_variables(s) else data.y
        s.rows.noise = self.keep("noise", np.ones(n), n)
        s.rows.unseen_count = regression.mass + length - count - n if data.has_sigma else 0
        s.rows.unseen_squares = data.unseen_squares = given.unseen_squares
        if given.basis is not None:
            data.basis = self.keep("basis", given.basis.T, length * n)
            s.rows.X = self.zeros("reduced", n * columns)
        self.set_groups(given.groups)

    cdef int* keep_indices(self, name, values) except? NULL:
        cdef int* first = self.indices(name, np.size(values))
        self.arrays[name][:] = np.ravel(values)
        return first

    cdef set_groups(self, given):
        cdef Groups* groups = &self.s.groups
        cdef int levels = self.s.likelihood.length - self.s.likelihood.count
        groups.terms, groups.levels = len(given.starts) - 1, levels
        if given.starts[groups.terms] != levels or given.levels.size != groups.terms * self.s.likelihood.count:
            raise ValueError("The groups don't fit the chain's rows.")
        groups.starts = self.keep_indices("group_starts", given.starts)
        groups.level = self.keep_indices("group_levels", given.levels)
        groups.component = self.keep_indices("group_components", given.components)
        groups.ratio = self.zeros("group_ratio", groups.terms)
        groups.effects = self.zeros("effects", levels)
        groups.change = self.zeros("group_change", levels + 1)
        groups.here = <Measure*> self.zeros("group_measures", 2 * (levels + 1) * sizeof(Measure) // 8)
        groups.there = groups.here + levels + 1

    cdef set_surrogate(self, given):
        cdef Surrogate* surrogate = &self.s.likelihood.surrogate
        cdef Py_ssize_t count = self.s.likelihood.count
        self.s.likelihood.augmentation.draw_latent = draw_surrogate_weights
        surrogate.is_corrected = given.is_corrected
        surrogate.centre = self.keep("centre", given.centre.copy(), count)
        surrogate.expansion = <Expansion*> self.zeros("expansion", count * sizeof(Expansion) // 8)
        surrogate.hyperbola = <Hyperbola*> self.zeros("hyperbola", count * sizeof(Hyperbola) // 8)
        surrogate.old_beta = self.zeros("old_beta", self.s.free + self.s.penalized)
        surrogate.old_local = self.zeros("old_local", self.s.penalized)

    cdef set_prior(self, regression, mixture):
        cdef Prior* prior = &self.s.prior
        kinds = {"constant": CONSTANT, "exponential": EXPONENTIAL, "half_t": HALF_T, "chi": CHI}
        prior.local = kinds[mixture.local]
        prior.local_df = mixture.local_df
        prior.local_constant = half_t_constant(mixture.local_df)
        prior.samples_tau = mixture.tau is None
        prior.global_df = mixture.global_df
        prior.global_scale = mixture.global_scale
        prior.follows_noise = mixture.follows_noise
        prior.noise_statistic = regression.noise_statistic
        prior.explained, prior.unexplained = mixture.r2_shapes
        prior.has_slab = mixture.slab_scale is not None
        if prior.has_slab:
            prior.slab_shape = mixture.slab_df / 2
            prior.slab_rate = mixture.slab_df / 2 * mixture.slab_scale**2
        prior.free_sd = regression.free_sd
        prior.sigma_scale, prior.smallest_sigma = regression.sigma_scale, regression.smallest_sigma

    cdef allocate(self):
        # The largest arrays are for the worst case; pages that are never touched take no memory.
        cdef State* s = &self.s
        cdef Py_ssize_t n = s.rows.count, p = s.penalized
        s.free_beta = self.zeros("beta", s.free + p)
        s.beta = s.free_beta + s.free
        s.local = self.zeros("local", p)
        s.rows.free_gram = self.zeros("free_gram", n * n)
        s.row_work = self.zeros("row_work", n)
        s.column_work = self.zeros("column_work", n + s.free + p)
        s.local_work = self.zeros("local_work", p)
        s.block_work = self.zeros("block_work", n * BLOCK)
        allocate_moves(self)
