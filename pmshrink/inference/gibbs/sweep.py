"""Which moves a model gets, and in what order. docs/gibbs.md says what each one is for."""

from collections.abc import Callable, Hashable, Sequence

from pmshrink import _gibbs as kernel
from pmshrink._gibbs import Move
from pmshrink.inference.gibbs.plan import SweepPlan
from pmshrink.inference.gibbs.regression import Regression
from pmshrink.priors.mixture import ScaleMixture

_SCAN_STEPS, _CURVE_STEPS = 3, 4


class Moves:
    """The maker of one chain's sweeps. It keeps what warm-up tunes from one plan to the next.

    `k` is the index of a linear predictor. A move of what they all share follows the first plan.
    """

    def __init__(
        self,
        state: kernel.State,
        regression: Regression,
        prior: ScaleMixture,
        terms: list[kernel.GroupTerm],
    ) -> None:
        self._control, self._predictors = state.control, state.predictors
        self._regression, self._data = regression, regression.likelihood
        self._prior, self._terms = prior, terms
        self._several_blocks = range(1 + len(prior.further)) if prior.further else ()
        self._walks: dict[Hashable, kernel.Walk] = {}
        self._marginals = [kernel.Marginal(each) for each in state.predictors]
        # For each grouping, each predictor's usual log-likelihoods of the levels.
        self._usual = [[kernel.Quadratics(term) for _ in state.predictors] for term in terms]
        self.joint = (kernel.Softmax if regression.is_softmax else kernel.Predictors)(
            state.predictors
        )
        self.surrogates = [*map(_surrogate, state.predictors, regression.by_predictor)]

    def sweep(self, plans: Sequence[SweepPlan]) -> Move:
        """Make the sweep of these plans, one for each linear predictor, with new `surveyors`."""
        self._plans = plans
        self.surveyors = [kernel.Surveyor(x, self._regression.column_size) for x in self._marginals]
        moves: list[Move] = []
        for k, plan in enumerate(plans):
            self._predictors[k].follow(plan)
            moves += self._turn(k) + self._given_latent_variables(k)
            if (rare := self._data.rare) and len(rare.columns):
                moves.append(kernel.MoveRareColumns(self._predictors[k], rare))
            if self._regression.is_softmax:
                moves += [kernel.UpdateFits(self._alone(k)), *self._effects(k)]
        moves += self._given_coefficients()
        if self._regression.is_softmax:
            steps, is_horseshoe = plans[0].plain_rounds, self._prior.local == "half_t"
            shift = kernel.ShiftClasses(self.joint, steps > 0, steps > 0 and is_horseshoe)
            moves += [kernel.DrawThresholds(self.joint), shift]
        else:
            moves += self._refresh() + self._effects(0)
        moves += self._effect_scales() + self._plain_round() * plans[0].plain_rounds
        moves += self._block_walks(kernel.PlainBlock, self.joint) * plans[0].plain_block_steps
        return kernel.Sweep(self._control, moves)

    def turns(self) -> Move:
        """Make the move that brings every linear predictor's offsets up to date."""
        moves = [move for k in range(len(self._predictors)) for move in self._turn(k)]
        return kernel.Sweep(self._control, moves)

    def _turn(self, k: int) -> list[Move]:
        """List what must precede the moves of one linear predictor."""
        if not self._regression.is_softmax:
            return []
        return [kernel.TakeTurn(self.joint, k, self.surrogates[k])]

    def _alone(self, k: int) -> kernel.Predictors:
        return kernel.Predictors([self._predictors[k]])

    def _refresh(self) -> list[Move]:
        """List what must precede the plain moves, once others have changed the scales."""
        return [kernel.DrawThresholds(self.joint), kernel.UpdateFits(self.joint)]

    def _plain_round(self) -> list[Move]:
        """List one round of moves under the plain likelihood."""
        plan = self._plans[0]
        # Without latent variables, the collapsed moves of the intercept and the scales suffice.
        has_latent = self._data.latent_count > 0
        has_latent &= self._regression.is_softmax or not self._data.fixed
        moves = self._family_parameters()
        for k in range(len(self._plans)):
            moves += self._turn(k) + self._columns(k)
            moves += [self._intercept(k)] if has_latent else []
        if plan.moves_columns or self._regression.is_softmax:
            moves += self._refresh()
        moves += self._plain_scales() if has_latent else []
        if self._prior.tau is None:
            walk = self._walk("plain anchored tau")
            moves += [kernel.PlainTau(self.joint, walk, True)] * plan.plain_anchored_steps
        return moves

    def _columns(self, k: int) -> list[Move]:
        """List the plain moves of one predictor's columns."""
        predictor, plan = self._predictors[k], self._plans[k]
        counts = [
            (kernel.BirthsAndDeaths, plan.births),
            (kernel.PlainWalks, plan.plain_walks),
            (kernel.PlainSwaps, plan.plain_swaps),
        ]
        moves = [move(predictor, plan, steps) for move, steps in counts if steps]
        if plan.plain_chunks:
            period = plan.held_period * self._plans[0].plain_rounds
            moves.append(kernel.RedrawHeld(predictor, plan.plain_chunks, period))
        return moves

    def _given_latent_variables(self, k: int) -> list[Move]:
        """List the draw of a predictor's latent variables, and the moves under its rows."""
        predictor, plan = self._predictors[k], self._plans[k]
        moves = [self._collapsed(k)]
        if self._prior.local == "chi" and plan.local_steps:
            moves.append(kernel.JumpShares(predictor, plan.local_steps))
        moves += [kernel.ScanLocalScales(predictor, _SCAN_STEPS) for _ in range(plan.scans)]
        if plan.curve_period:
            are_steady = not self._data.latent_count
            moves.append(kernel.ScanCurves(predictor, _CURVE_STEPS, plan.curve_period, are_steady))
        if surrogate := self.surrogates[k]:
            walks = [self._walk(name, k) for name in ("tau", "anchored tau")]
            walks += [self._walk((kernel.CollapsedBlock, at)) for at in self._several_blocks]
            return [kernel.Corrected(surrogate, moves, walks, self._data.is_corrected)]
        return [kernel.DrawLatent(predictor), *moves] if self._data.latent_count else moves

    def _collapsed(self, k: int) -> Move:
        """Make the moves of a predictor's scales with its large coefficients integrated out."""
        marginal, plan = self._marginals[k], self._plans[k]
        # Only one predictor is collapsed at a time.
        moves = [] if len(self._plans) > 1 else self._collapsed_walks()
        if self._prior.local == "half_t":
            moves.append(self.surveyors[k])
        if plan.large_rate:
            visits = kernel.Visits(marginal, plan)
            visiting: list[Move] = [kernel.CollapsedSwap(visits, at) for at in range(plan.swaps)]
            if plan.local_steps:
                visiting.append(kernel.JumpLocalScales(visits, plan.local_steps))
            moves.append(kernel.Visiting(visits, visiting))
        if plan.held_chunks:
            moves.append(
                kernel.CollapsedRedrawHeld(self._predictors[k], marginal, plan.held_chunks)
            )
        return kernel.Collapsed(marginal, moves)

    def _collapsed_walks(self) -> list[Move]:
        """List the walks of sigma and tau. Tau's two are held back by different things."""
        (marginal,), (plan,) = self._marginals, self._plans
        moves: list[Move] = []
        for step in range(max(plan.tau_steps, plan.anchored_steps) * (self._prior.tau is None)):
            if step < plan.tau_steps:
                moves.append(kernel.CollapsedTau(marginal, self._walk("tau"), False))
            if step < plan.anchored_steps:
                moves.append(kernel.CollapsedTau(marginal, self._walk("anchored tau"), True))
        if self._data.has_sigma and not self._data.fixed:
            moves += [kernel.CollapsedSigma(marginal, self._walk("sigma"))] * plan.sigma_steps
        return moves + self._block_walks(kernel.CollapsedBlock, marginal) * plan.block_steps

    def _block_walks(self, move: Callable[..., Move], state: object) -> list[Move]:
        """List a walk for the tau of each of several blocks. Other walks move them all at once."""
        return [move(state, self._walk((move, at)), at) for at in self._several_blocks]

    def _given_coefficients(self) -> list[Move]:
        """List the moves of the scales that need no likelihood."""
        prior, steps = self._prior, self._plans[0].centred_steps
        moves: list[Move] = []
        if prior.local != "constant":
            draw = kernel.DrawShares if prior.local == "chi" else kernel.DrawLocalScales
            for predictor, plan in zip(self._predictors, self._plans, strict=True):
                moves += [draw(predictor)] * plan.conditional_steps
        if steps and prior.slab_scale is not None:
            moves.append(kernel.CentredSlab(self.joint, self._walk("centred slab"), steps))
        if steps and prior.local == "chi":
            moves.append(kernel.DrawTotal(self.joint))
        elif steps and prior.tau is None:
            for at in self._several_blocks or [0]:
                moves.append(kernel.CentredTau(self.joint, self._walk(("centred", at)), steps, at))
        return moves

    def _family_parameters(self) -> list[Move]:
        predictor, names = self._predictors[0], self._data.parameters
        walks = [f"parameter {at}" for at in range(self._data.parameter_count)]
        if "nu" in names:
            sigma = [kernel.PlainSigma(predictor, self._walk("sigma"))] if self._data.fixed else []
            return [kernel.PositiveParameter(predictor, self._walk(walks[0])), *sigma]
        if "phi" in names or "shape" in names:
            return [kernel.PositiveParameter(predictor, self._walk(walks[0]))] * 2
        if "cutpoints" in names:
            return [kernel.MoveCutpoints(predictor, [self._walk(name) for name in walks])]
        return [kernel.MoveBaseline(predictor)] if "log_baseline_hazard" in names else []

    def _intercept(self, k: int) -> Move:
        return kernel.PlainIntercept(self._predictors[k], self._walk("intercept", k))

    def _plain_scales(self) -> list[Move]:
        """List one step of each walk of tau and c under the plain likelihood."""
        samples_tau, has_slab = self._prior.tau is None, self._prior.slab_scale is not None
        moves: list[Move] = []
        if samples_tau:
            moves.append(kernel.Stretch(self.joint, self._walk("stretch")))
        if has_slab:
            moves.append(kernel.PlainSlab(self.joint, self._walk("plain slab")))
        if samples_tau and has_slab:
            moves.append(kernel.PlainTau(self.joint, self._walk("plain tau")))
        return moves

    def _effects(self, k: int) -> list[Move]:
        """List the draws of one predictor's group effects."""
        predictor = self._predictors[k]
        moves: list[Move] = [kernel.DrawEffects(predictor, usual[k]) for usual in self._usual]
        return [kernel.MovingEffects(self._alone(k), moves)] if moves else []

    def _effect_scales(self) -> list[Move]:
        """List the moves of the groups' scales, and the shifts of effects that change no row."""
        terms, groups = self._terms, self._data.groups
        if not terms:
            return []
        moves: list[Move] = [
            kernel.ShiftBetweenTerms(predictor, terms[one], terms[other], sets, amounts)
            for predictor in self._predictors
            for one, other, sets, amounts in groups.shifts
        ]
        if self._regression.is_softmax:
            moves += [kernel.DrawClassMeans(self.joint, term) for term in terms]
        with_effects: list[Move] = []
        for term, usual, run in zip(terms, self._usual, groups.runs, strict=True):
            if (means := groups.means.get(run)) is not None:
                moves += [kernel.DrawMeans(each, term, means) for each in self._predictors]
            walks = [self._walk(f"group terms {pair}") for pair in groups.walks(run)]
            moves.append(kernel.DrawCovariance(self.joint, term))
            with_effects.append(kernel.WalkCovariance(self.joint, term, usual, walks))
        return [kernel.MovingEffects(self.joint, moves), *with_effects]

    def _walk(self, name: Hashable, k: int = 0) -> kernel.Walk:
        """Give the walk of this name, as warm-up has tuned it so far."""
        if (name, k) not in self._walks:
            self._walks[name, k] = kernel.Walk(self._control)
        return self._walks[name, k]


def _surrogate(predictor: kernel.Predictor, regression: Regression) -> kernel.Surrogate | None:
    if (centre := regression.likelihood.centre) is None:
        return None
    for fixed in regression.likelihood.fixed:
        kind = kernel.FixedStudentT if regression.likelihood.has_sigma else kernel.FixedSurrogate
        return kind(predictor, centre, fixed)
    return kernel.Surrogate(predictor, centre)
