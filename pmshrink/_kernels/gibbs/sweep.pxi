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


cdef Factor new_factor(Coefficients own, name):
    cdef Py_ssize_t n = own.s.rows.count, columns = own.s.free + own.s.penalized
    cdef Factor factor
    factor.gram = own.zeros((name, "gram"), n * n)
    factor.lower = own.zeros((name, "lower"), n * n)
    factor.white = own.zeros((name, "white"), n)
    factor.loadings = own.zeros((name, "loadings"), n)
    factor.sd = own.zeros((name, "sd"), n)
    factor.root = own.zeros((name, "root"), (n + columns) * n)
    factor.reflectors = own.zeros((name, "reflectors"), n)
    return factor


cdef allocate_moves(Coefficients own):
    cdef State* s = &own.s
    cdef Py_ssize_t n = s.rows.count, p = s.penalized
    s.collapsed = own.indices("collapsed", p)
    s.held_squares = own.zeros("held_squares", p)
    s.background = own.zeros("background", n)
    s.factor, s.trial = new_factor(own, "factor"), new_factor(own, "trial")
    s.visit.column = own.indices("visited", p)
    cdef Py_ssize_t visits = min(p, <int> MOST_VISITS)
    s.visit.white = own.zeros("white", n * visits)
    s.visit.loadings = own.zeros("loadings", n * visits)
    s.visit.inner = own.zeros("visit_inner", visits * visits)
    s.visit.products = own.zeros("products", visits)
    s.visit.work = own.zeros("visit_work", visits)
    s.moves.counted = own.zeros("counted", p)
    s.moves.root_weight = own.zeros("root_weight", n)
    s.moves.weighted = own.zeros("weighted", n * (n + 2))
    s.moves.inner = own.zeros("inner", (n + 2) * (n + 2))
    s.moves.holder, s.moves.place = own.indices("holder", p), own.indices("place", p)
    own.arrays["place"][:] = -1
    s.moves.small_rate = own.zeros("small_rate", p)
    s.moves.times_large = own.zeros("times_large", p)
    s.moves.chance_large = own.zeros("chance_large", p)
    s.likelihood.floor = -INFINITY


cdef follow_plan(Coefficients own, plan):
    cdef State* s = &own.s
    s.plan = vars(plan)
    if plan.light_sweeps and not (
        s.prior.local == HALF_T and has_latent_variables(s) and s.likelihood.basis == NULL
        and not has_surrogate(s) and not s.likelihood.has_sigma
    ):
        raise ValueError("Light sweeps need a horseshoe, and wide logistic rows.")
    s.moves.planned_large = own.keep("planned_large", plan.large_above, s.penalized)
    collapse_above = np.minimum(plan.collapse_above, plan.large_above)
    s.moves.planned_collapse = own.keep("planned_collapse", collapse_above, s.penalized)
    s.moves.large_above = own.zeros("large_above", s.penalized)
    s.moves.collapse_above = own.zeros("collapse_above", s.penalized)
    set_thresholds(s, 1, 0)
    with np.errstate(divide="ignore"):
        hazard = -np.log1p(-plan.small_rate)
    s.moves.small_hazard = own.keep("small_hazard", hazard, s.penalized)
    s.moves.least_hazard = hazard.min(initial=1)
    if plan.plain_swaps:
        s.moves.partner_count = len(plan.partners)
        s.moves.partners = own.indices("partners", len(plan.partners))
        own.arrays["partners"][:] = plan.partners
        s.moves.times_partner = own.keep("times_partner", plan.times_partner, s.penalized)
        s.moves.sign = own.keep("sign", np.where(plan.scores < 0, -1, 1), s.penalized)
