# The likelihood with the collapsed coefficients integrated out, and the draw that restores them.
#
# Given the scales and the held coefficients, target - held_fit ~ Normal(0, M), where M is the
# noise plus v x x' for each free or collapsed column. Holding the coefficients that have small
# scales is exact, and keeps nearly all columns of wide data out of M.
#
# With fewer such columns than rows, M is factored by columns. In units of the noise M = I + U U',
# where U holds those columns times their prior SDs. With I + U' U = L L',
#     M^-1 = I - U (L L')^-1 U'.
# So a vector's white part is the vector in those units, and its loadings are L^-1 U' times that.
# A new tau or sigma only needs a new L.

# Forming M loses about this factor of precision. Beyond it, M's square root is factored instead.
cdef double CHOLESKY_UP_TO = 1e10
# The factor by columns loses (v x' x)^2 of precision in a collapsed column's `Evidence`. Beyond
# this v x' x, M is factored by rows.
cdef double COLUMNS_UP_TO = 1e5
# With more rows that would take too long, and visits leave such columns alone instead.
cdef int MOST_FACTORED_ROWS = 1000
# Taking v x x' out of M loses a factor 1 + v q of precision. Moves to and from scales beyond this
# are left to `DrawLocalScales`, which mixes well just there.
cdef double STRONGEST = 1e7

cdef enum Form:
    BY_ROWS  # M = L L'
    BY_QR  # the same, from the QR factors of M's square root
    BY_COLUMNS


# For any vectors, x' M^-1 y is the product of their white parts less that of their loadings.
cdef struct Factor:
    Form form
    double* gram  # by rows: what the collapsed penalized coefficients add to M
    double* lower  # L
    double* white  # of target - held_fit
    double* loadings
    int rank  # the number of loadings, which is 0 unless by columns
    double* sd  # by columns: the integrated coefficients' prior SDs over sigma
    double* root  # by QR: the factors
    double* reflectors
    double condition  # a bound on M's condition number, in units of the noise
    double log_determinant


@cython.final
cdef class Marginal(Arrays):
    """One linear predictor's M, factored for the present scales and for a proposal."""

    cdef Control control
    cdef Prior prior
    cdef Rows rows
    cdef Coefficients own
    cdef Factor factor, trial
    cdef double strongest  # the largest v q that a visit may move
    cdef bint has_grams
    cdef double* free_gram  # what the free coefficients add to M
    cdef double* unit_gram  # for a ridge, what the others add at a variance of 1; or NULL

    cdef bint may_be_by_columns, by_columns  # whether the next four are current
    cdef double* root_weight  # 1 / sqrt(noise)
    cdef double log_noise  # summed over the rows
    cdef double* weighted  # the integrated columns, held fit and target, times `root_weight`
    cdef double* inner  # their products

    cdef double* row_work
    cdef double* column_work  # one for each row and column
    cdef double* block_work

    def __init__(self, Predictor predictor not None, may_be_by_columns=True):
        cdef Py_ssize_t n = predictor.rows.count
        self.control, self.prior = predictor.control, predictor.prior
        self.rows, self.own = predictor.rows, predictor.own
        self.factor, self.trial = self.new_factor(), self.new_factor()
        self.strongest = STRONGEST if n <= MOST_FACTORED_ROWS else COLUMNS_UP_TO
        self.free_gram = self.zeros(n * n)
        if self.prior.kind == CONSTANT and self.prior.blocks == 1:
            self.unit_gram = self.zeros(n * n)
        self.may_be_by_columns = may_be_by_columns and self.unit_gram == NULL
        self.root_weight, self.weighted = self.zeros(n), self.zeros(n * (n + 2))
        self.inner = self.zeros((n + 2) * (n + 2))
        self.row_work, self.column_work = self.zeros(n), self.zeros(n + self.rows.columns)
        self.block_work = self.zeros(n * BLOCK)

    cdef Factor new_factor(self):
        cdef Py_ssize_t n = self.rows.count
        cdef Factor f
        f.gram, f.lower = self.zeros(n * n), self.zeros(n * n)
        f.white, f.loadings, f.sd = self.zeros(n), self.zeros(n), self.zeros(n)
        f.root, f.reflectors = self.zeros((n + self.rows.columns) * n), self.zeros(n)
        return f

    cdef int collapse(self) except -1 nogil:
        """Factor M for new rows. The collapsed coefficients are 0 until `draw_coefficients`."""
        cdef int n = self.rows.count, i
        self.own.update_held_fit()
        copy(self.own.penalized, self.own.counted, self.own.beta)
        for i in range(n):
            self.root_weight[i] = 1 / sqrt(self.rows.noise[i])
        self.log_noise = sum_logs(n, self.rows.noise, 1)
        self.has_grams &= self.rows.basis == NULL
        self.refactor()

    cdef int refactor(self) except -1 nogil:
        """Factor the present state afresh, which also sheds the rounding errors of updates."""
        self.by_columns = self.may_be_by_columns and self.weigh_columns()
        if not self.by_columns:
            self.fill_even_grams()
            self.fill_collapsed_gram(&self.prior.scales, self.factor.gram)
        if not self.factorize(&self.prior.scales, 1, &self.factor):
            cannot_factor()

    cdef double try_scales(self, Scales* new, double tau_times, bint is_even) noexcept nogil:
        """Factor `trial` for new scales, and return the log likelihood ratio.

        The held coefficients follow tau. `is_even` says that all collapsed prior SDs do too.
        """
        cdef Py_ssize_t n = self.rows.count
        if not self.by_columns and is_even:
            times = (new.tau / self.prior.scales.tau) ** 2
            set_multiple(n * n, times, self.factor.gram, self.trial.gram)
        elif not self.by_columns:
            self.fill_collapsed_gram(new, self.trial.gram)
        if not self.factorize(new, tau_times, &self.trial):
            return NAN
        cdef double before = self.log_likelihood(&self.prior.scales, &self.factor)
        return self.log_likelihood(new, &self.trial) - before

    cdef void accept_scales(self, Scales* new, double tau_times) noexcept nogil:
        cdef Py_ssize_t k = self.own.free + self.own.collapsed_count, j
        self.prior.scales = new[0]
        self.factor, self.trial = self.trial, self.factor
        multiply(self.own.penalized, tau_times, self.own.beta)
        self.own.stretch_held_fit(tau_times)
        for j in range(k if self.by_columns else 0):  # all that `factor_by_columns` reads of it
            self.inner[j * (k + 2) + k] *= tau_times

    cdef void whiten(self, int count, double* X, double* loadings) noexcept nogil:
        """Replace columns by their white parts, and fill in their loadings."""
        cdef int n = self.rows.count, k = self.factor.rank, i
        cdef Py_ssize_t j
        if self.factor.form != BY_COLUMNS:
            solve(n, self.factor.lower, count, X)
            return
        for j in range(count):
            self.weigh(1 / self.prior.scales.sigma, X + j * n, X + j * n)
        cross(n, k, self.weighted, count, X, loadings)
        for j in range(count):
            for i in range(k):
                loadings[j * k + i] *= self.factor.sd[i]
        solve(k, self.factor.lower, count, loadings)

    cdef Evidence evidence(self, double* white, double* loadings) noexcept nogil:
        """Give x' M^-1 x and x' M^-1 (target - held_fit), for a whitened x."""
        return Evidence(
            dot(self.rows.count, white, white) - dot(self.factor.rank, loadings, loadings),
            self.with_residual(&self.factor, white, loadings),
        )

    cdef double with_residual(self, Factor* f, double* white, double* loadings) noexcept nogil:
        return dot(self.rows.count, white, f.white) - dot(f.rank, loadings, f.loadings)

    cdef double log_likelihood(self, Scales* scales, Factor* f) noexcept nogil:
        cdef double squares = self.with_residual(f, f.white, f.loadings)
        squares += self.rows.unseen_squares / (scales.sigma * scales.sigma)
        return -(f.log_determinant + squares) / 2 - self.rows.unseen_count * log(scales.sigma)

    cdef void fill_even_grams(self) noexcept nogil:
        if not self.has_grams:
            self.fill_even_gram(0, self.own.free, self.prior.free_sd, self.free_gram)
            if self.unit_gram != NULL:
                self.fill_even_gram(self.own.free, self.own.penalized, 1, self.unit_gram)
            self.has_grams = True

    cdef void fill_even_gram(self, int start, int count, double sd, double* gram) noexcept nogil:
        """Compute what some adjacent columns add to M, at one prior SD."""
        cdef int i
        for i in range(count):
            self.column_work[i] = sd
        cdef double* X = self.rows.column(start)
        fill_gram(self.rows.count, count, X, NULL, self.column_work, self.block_work, gram)

    cdef void fill_collapsed_gram(self, Scales* scales, double* gram) noexcept nogil:
        cdef int n = self.rows.count, count = self.own.collapsed_count, i
        if self.unit_gram != NULL:
            set_multiple(<Py_ssize_t> n * n, variance_at(scales, 1), self.unit_gram, gram)
            return
        for i in range(count):
            self.column_work[i] = self.own.integrated_sd(scales, self.own.free + i)
        cdef double* X = self.own.column(0)
        fill_gram(n, count, X, self.own.collapsed, self.column_work, self.block_work, gram)

    cdef inline void weigh(self, double times, double* x, double* out) noexcept nogil:
        cdef double* root_weight = self.root_weight
        cdef int i
        for i in range(self.rows.count):
            out[i] = times * root_weight[i] * x[i]

    cdef bint weigh_columns(self) noexcept nogil:
        """Fill in `weighted` and `inner`, or return False if M is better factored by rows."""
        cdef int n = self.rows.count, k = self.own.free + self.own.collapsed_count, i
        cdef double* out = self.weighted
        cdef double sd
        if k > n:
            return False
        for i in range(k):
            self.weigh(1, self.rows.column(self.own.integrated(i)), out)
            if i >= self.own.free and n <= MOST_FACTORED_ROWS:
                sd = self.own.integrated_sd(&self.prior.scales, i) / self.prior.scales.sigma
                if not sd * sd * dot(n, out, out) < COLUMNS_UP_TO:
                    return False
            out += n
        self.weigh(1, self.own.held_fit, out)
        self.weigh(1, self.rows.target, out + n)
        add_inner(n, k + 2, 1, self.weighted, 0, self.inner)
        return True

    cdef bint factorize(self, Scales* scales, double held_times, Factor* f) noexcept nogil:
        """Fill in `f`, from its `gram` unless by columns. Return whether the result is finite."""
        cdef int n = self.rows.count, i
        for i in range(n):
            f.white[i] = self.rows.target[i] - held_times * self.own.held_fit[i]
        if self.by_columns and self.factor_by_columns(scales, held_times, f):
            f.form = BY_COLUMNS
        else:
            f.form = BY_ROWS if not self.by_columns and self.factor_by_rows(scales, f) else BY_QR
            if f.form == BY_QR and not self.factor_by_qr(scales, f):
                return False
            f.rank, f.log_determinant = 0, 2 * sum_logs(n, f.lower, n + 1)
            solve(n, f.lower, 1, f.white)
        return isfinite(f.log_determinant + dot(n, f.white, f.white))

    cdef bint factor_by_columns(self, Scales* scales, double held_times, Factor* f) noexcept nogil:
        """Factor I + U' U and whiten the residual, unless the result would be inaccurate."""
        cdef int n = self.rows.count, k = self.own.free + self.own.collapsed_count, i, j
        cdef double* sd = f.sd
        cdef double* inner
        cdef double* lower
        for i in range(k):
            sd[i] = self.own.integrated_sd(scales, i) / scales.sigma
        f.condition = n
        for j in range(k):
            inner, lower = self.inner + <Py_ssize_t> j * (k + 2), f.lower + <Py_ssize_t> j * k
            for i in range(j, k):
                lower[i] = sd[j] * sd[i] * inner[i]
            f.condition += lower[j]
            lower[j] += 1
            f.loadings[j] = sd[j] * (inner[k + 1] - held_times * inner[k]) / scales.sigma
        if not (f.condition < CHOLESKY_UP_TO and cholesky(k, f.lower)):
            return False
        solve(k, f.lower, 1, f.loadings)
        self.weigh(1 / scales.sigma, f.white, f.white)
        f.rank = k
        cdef double log_root = n * log(scales.sigma) + sum_logs(k, f.lower, k + 1)
        f.log_determinant = self.log_noise + 2 * log_root
        return True

    cdef bint factor_by_rows(self, Scales* scales, Factor* f) noexcept nogil:
        cdef int n = self.rows.count, i
        cdef Py_ssize_t cell, diagonal
        cdef double noise
        f.condition = 0
        for i in range(n):
            diagonal = <Py_ssize_t> i * (n + 1)
            for cell in range(diagonal, diagonal + n - i):
                f.lower[cell] = f.gram[cell] + self.free_gram[cell]
            noise = scales.sigma * scales.sigma * self.rows.noise[i]
            f.lower[diagonal] += noise
            f.condition += f.lower[diagonal] / noise
        return f.condition < CHOLESKY_UP_TO and cholesky(n, f.lower)

    cdef bint factor_by_qr(self, Scales* scales, Factor* f) noexcept nogil:
        """Factor M = B' B, where B stacks the integrated columns times their SDs on the noise's."""
        cdef int n = self.rows.count, k = self.own.free + self.own.collapsed_count, i
        cdef Py_ssize_t row, height = k + n
        cdef double sd
        cdef double* x
        clear(height * n, f.root)
        for i in range(k):
            sd, x = self.own.integrated_sd(scales, i), self.rows.column(self.own.integrated(i))
            for row in range(n):
                f.root[i + row * height] = sd * x[row]
        for row in range(n):
            f.root[k + row + row * height] = scales.sigma * sqrt(self.rows.noise[row])
        if not qr(height, n, f.root, f.reflectors, self.block_work):
            return False
        for row in range(n):
            for i in range(row + 1):
                f.lower[row + <Py_ssize_t> i * n] = f.root[i + row * height]
        return True

    cdef void draw_coefficients(self) noexcept nogil:
        """Draw the free and the collapsed coefficients together."""
        cdef Factor* f = &self.factor
        cdef int n = self.rows.count, k = self.own.free + self.own.collapsed_count, i
        cdef double* z = self.column_work  # coefficients and then noise, in prior SDs
        fill_normal(self.control.rng, k if f.form == BY_COLUMNS else k + n, z)
        if f.form == BY_COLUMNS:
            add_multiple(k, 1, f.loadings, z)
            solve_transposed(k, f.lower, z)
        elif f.form == BY_QR:  # in Q's basis the data fix the first coordinates, and no others
            rotate(k + n, n, f.root, f.reflectors, True, z)
            copy(n, f.white, z)
            rotate(k + n, n, f.root, f.reflectors, False, z)
        else:
            self.correct_by_rows(k, z)
        for i in range(k):
            sd = self.own.integrated_sd(&self.prior.scales, i)
            self.own.all[self.own.integrated(i)] = sd * z[i]
        self.control.worst_condition = fmax(self.control.worst_condition, f.condition)

    cdef void correct_by_rows(self, int k, double* z) noexcept nogil:
        """Make a prior draw a posterior one (Bhattacharya, Chakraborty and Mallick 2016)."""
        cdef Scales* scales = &self.prior.scales
        cdef int n = self.rows.count, i
        cdef double* gap = self.row_work
        for i in range(n):
            gap[i] = self.rows.target[i] - self.own.held_fit[i]
            gap[i] -= scales.sigma * sqrt(self.rows.noise[i]) * z[k + i]
        for i in range(k):
            x = self.rows.column(self.own.integrated(i))
            add_multiple(n, -self.own.integrated_sd(scales, i) * z[i], x, gap)
        solve(n, self.factor.lower, 1, gap)
        solve_transposed(n, self.factor.lower, gap)
        for i in range(k):
            x = self.rows.column(self.own.integrated(i))
            z[i] += self.own.integrated_sd(scales, i) * dot(n, x, gap)
