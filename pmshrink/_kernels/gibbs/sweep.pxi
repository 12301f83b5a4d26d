# The collapsed moves in their order, and the memory and plan that all moves use.

from libc.math cimport expm1

include "background.pxi"
include "by_columns.pxi"
include "pivot.pxi"
include "plain_swaps.pxi"
include "tuning.pxi"


cdef bint move_collapsed(State* s) noexcept nogil:
    """Move scales and coefficients given the Gaussian rows. False if they can't be factored."""
    cdef int _
    if has_surrogate(s):  # as `move_corrected` does for the other walks
        s.direction[<int> ANCHORED_TAU] = sign(s)
    follow_tau(s)
    collapse(s)
    weigh_rows(s)
    if not refactor(s):
        return False
    if s.backwards:
        refresh_background(s)
        split_columns(s)
        if not refactor(s):
            return False
    # On a higher rung, one round takes as long as several.
    for _ in range(1 if s.moves.rung else s.plan.rounds):
        if not s.backwards:
            move_global_scales(s)
        if s.stop[0]:
            return True
        if s.plan.large_rate > 0:
            move_local_scales(s)
            if not refactor(s):
                return False
        if s.backwards:
            move_global_scales(s)
    if not s.backwards:
        refresh_background(s)
    draw_coefficients(s)
    return True


cdef Factor new_factor(Chain chain, name):
    cdef Py_ssize_t n = chain.s.rows.count, columns = chain.s.free + chain.s.penalized
    cdef Factor factor
    factor.gram = chain.zeros((name, "gram"), n * n)
    factor.lower = chain.zeros((name, "lower"), n * n)
    factor.white = chain.zeros((name, "white"), n)
    factor.loadings = chain.zeros((name, "loadings"), n)
    factor.sd = chain.zeros((name, "sd"), n)
    factor.root = chain.zeros((name, "root"), (n + columns) * n)
    factor.reflectors = chain.zeros((name, "reflectors"), n)
    return factor


cdef allocate_moves(Chain chain):
    cdef State* s = &chain.s
    cdef Py_ssize_t n = s.rows.count, p = s.penalized
    s.collapsed = chain.indices("collapsed", p)
    s.held_squares = chain.zeros("held_squares", p)
    s.background = chain.zeros("background", n)
    s.factor, s.trial = new_factor(chain, "factor"), new_factor(chain, "trial")
    s.visit.column = chain.indices("visited", p)
    cdef Py_ssize_t visits = min(p, <int> MOST_VISITS)
    s.visit.white = chain.zeros("white", n * visits)
    s.visit.loadings = chain.zeros("loadings", n * visits)
    s.visit.inner = chain.zeros("visit_inner", visits * visits)
    s.visit.products = chain.zeros("products", visits)
    s.visit.work = chain.zeros("visit_work", visits)
    s.moves.counted = chain.zeros("counted", p)
    s.moves.root_weight = chain.zeros("root_weight", n)
    s.moves.weighted = chain.zeros("weighted", n * (n + 2))
    s.moves.inner = chain.zeros("inner", (n + 2) * (n + 2))
    s.moves.holder, s.moves.place = chain.indices("holder", p), chain.indices("place", p)
    chain.arrays["place"][:] = -1
    s.moves.small_rate = chain.zeros("small_rate", p)
    s.moves.times_large = chain.zeros("times_large", p)
    s.moves.chance_large = chain.zeros("chance_large", p)
    s.likelihood.floor = -INFINITY


cdef follow_plan(Chain chain, plan):
    cdef State* s = &chain.s
    s.plan = vars(plan)
    s.moves.planned_large = chain.keep("planned_large", plan.large_above, s.penalized)
    collapse_above = np.minimum(plan.collapse_above, plan.large_above)
    s.moves.planned_collapse = chain.keep("planned_collapse", collapse_above, s.penalized)
    s.moves.large_above = chain.zeros("large_above", s.penalized)
    s.moves.collapse_above = chain.zeros("collapse_above", s.penalized)
    set_thresholds(s, 1, 0)
    with np.errstate(divide="ignore"):
        hazard = -np.log1p(-plan.small_rate)
    s.moves.small_hazard = chain.keep("small_hazard", hazard, s.penalized)
    s.moves.least_hazard = hazard.min(initial=1)
    if plan.plain_swaps:
        s.moves.partner_count = len(plan.partners)
        s.moves.partners = chain.indices("partners", len(plan.partners))
        chain.arrays["partners"][:] = plan.partners
        s.moves.times_partner = chain.keep("times_partner", plan.times_partner, s.penalized)
        s.moves.sign = chain.keep("sign", np.where(plan.scores < 0, -1, 1), s.penalized)
