# What warm-up measures for the plan: see `Survey` in inference/gibbs/plan.py.

cdef int SCREEN_EVERY = 8  # rounds
cdef double TYPICAL_LARGE = 4  # v q


cdef void note_for_tuning(State* s) noexcept nogil:
    """Count the large scales, and measure q for a typical column of variance 1."""
    cdef int i, j, counted = 0, large = 0
    cdef double total = 0, q
    for i in range(s.visit.count):
        j = s.visit.column[i]
        q = evidence_of(s, i).q
        if 0 < q < INFINITY:
            total += q / s.column_size[j]
            counted += 1
    if not counted:
        return
    s.moves.rounds_seen += 1
    s.moves.log_tau += log(s.scales.tau)
    s.moves.log_sigma += log(s.scales.sigma)
    s.moves.log_q += log(total / counted)
    for i in range(s.collapsed_count):
        j = s.collapsed[i]
        large += is_large(s, j, s.local[j])
        s.moves.times_large[j] += is_large(s, j, s.local[j])
    j = s.moves.rounds_seen % SCREEN_EVERY * <int> BLOCK
    while j < s.penalized:
        screen(s, j, min(<int> BLOCK, s.penalized - j), <double> large / s.penalized)
        j += SCREEN_EVERY * <int> BLOCK


cdef void screen(State* s, int start, int count, double prior_odds) noexcept nogil:
    """Credit held columns with their chance of growing large.

    Warm-up is too short to visit them all, and one that it misses would mix worst.
    """
    cdef int n = s.rows.count, k = s.factor.rank
    cdef Py_ssize_t i
    cdef Evidence evidence
    cdef double odds
    if s.collapsed_count == s.penalized:
        return
    copy(<Py_ssize_t> n * count, column_at(s, s.free + start), s.visit.white)
    whiten(s, count, s.visit.white, s.visit.loadings)
    for i in range(count):
        white, loadings = s.visit.white + i * n, s.visit.loadings + i * k
        evidence.q = dot(n, white, white) - dot(k, loadings, loadings)
        evidence.b = with_residual(s, &s.factor, white, loadings)
        if evidence.q > 0 and not is_collapsed(s, start + i):
            odds = prior_odds * exp(min(log_gain(evidence, TYPICAL_LARGE / evidence.q), 50))
            s.moves.chance_large[start + i] += SCREEN_EVERY * odds / (1 + odds)


cdef void start_survey(State* s) noexcept nogil:
    clear(s.penalized, s.moves.times_large)
    clear(s.penalized, s.moves.chance_large)
    s.moves.log_tau = s.moves.log_sigma = s.moves.log_q = s.moves.rounds_seen = 0


cdef tuple survey(Coefficients own):
    """The fields of a `Survey` of the sweeps since `start_survey`."""
    cdef Moves* moves = &own.s.moves
    counts = np.array([own.arrays["times_large"], own.arrays["chance_large"]])
    return moves.rounds_seen, counts, moves.log_tau, moves.log_sigma, moves.log_q
