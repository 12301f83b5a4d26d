"""A submodel's equation, from a row's inputs to its prediction."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data import Design, Outcome
from pmshrink.data.formula.tree import Node, call
from pmshrink.data.groups.products import multiplied_columns
from pmshrink.families.follow_up import Within
from pmshrink.families.ordinal import CUTPOINTS
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.handover.columns import Columns
from pmshrink.handover.groups import KNOWN, NEW, GroupLookups, group_notes, has_one_group_column
from pmshrink.handover.hazards import baselines_of, entry_of
from pmshrink.handover.tree import (
    ROOM,
    Addend,
    Curve,
    Equation,
    Estimate,
    Number,
    Piece,
    Risk,
    Step,
    Sum,
)
from pmshrink.results.estimates import Estimates
from pmshrink.results.one_point import LARGEST_GAP, OnePoint
from pmshrink.results.report.labels import Labels
from pmshrink.results.report.precision import precision_root
from pmshrink.results.survival_curves import baseline_hazard

_WHY = (
    "The coefficients allow for the model's uncertainty{}, so that one equation predicts as the "
    "whole model does. That is why they differ from its estimated effects."
)
_KNOWN_ONLY = "No equation is close enough for a new group, which needs the whole model."
_SIMULATED = (
    "The coefficients were matched on simulated rows, as this model's file holds no real ones. "
    "For a closer match, make it again from its fit."
)


def equation_of(
    model: Estimates,
    exported: Estimates,
    labels: Labels,
    point: OnePoint,
    for_new_groups: Estimates | None = None,
    time: float | None = None,
) -> Equation:
    """Build the equation of `exported`, which has one draw. The draws of `model` set its rounding.

    `exported` comes from `point`. If it is for known groups, `for_new_groups` has the coefficients
    for the others. If `time` is `Within`, the equation's own time is counted from entry too.
    """
    link, design = _LINKS[model.family.link_name], written_design(exported.design)
    link = partial(_risk, is_within=True) if isinstance(time, Within) else link
    takes_both = for_new_groups is not None and has_one_group_column(design)
    # Only the equation for new groups has the products, and the two share their columns.
    widest = for_new_groups if for_new_groups is not None and takes_both else exported
    design = written_design(widest.design).with_blocks(design.blocks)
    columns = partial(Columns, design, model.outcome, widest.column_sd.to_numpy(), labels)
    sides = multiplied_columns(model.design, point.products)
    if model.family.has_identity_link:
        return link(_Builder(model, exported, sides, columns("a new group, whose effect is 0")))
    # Under any other link, a new group needs other coefficients.
    if takes_both:
        known = _Builder(model, exported, sides, columns("a new group"), KNOWN)
        new = _Builder(model, widest, sides, known.columns, NEW)
        equation = known.lookups.either(link(known), link(new))
    else:
        equation = link(_Builder(model, exported, sides, columns(None)))
    averages_groups = len(design.blocks) < len(model.design.blocks)
    why = _WHY.format(" and for the differences between groups" if averages_groups else "")
    notes = why, *[_SIMULATED] * point.is_simulated, *[_KNOWN_ONLY] * (point.gap > LARGEST_GAP)
    return replace(equation, about_coefficients=notes)


def written_design(design: Design) -> Design:
    """Drop a design's fill values after multiple imputation, as its slopes are for whole rows."""
    return replace(design, fills=None) if design.imputations else design


def time_note(outcome: Outcome, labels: Labels) -> str:
    return f"Time has the unit of {labels.variable(outcome.name)!r}."


def round_times(last: float) -> Floats:
    """Choose four to ten round times within the follow-up."""
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(last / 10))
    step = steps[last / steps < 11][0]
    return np.minimum(step * np.arange(1, int(last / step * (1 + 1e-12)) + 1), last)


class _Builder:
    """Makes an equation's steps. `tag` ends their names, where two equations share `columns`.

    `sides` has the two columns that each product of group slopes multiplies.
    """

    def __init__(
        self, model: Estimates, exported: Estimates, sides: Ints, columns: Columns, tag: str = ""
    ) -> None:
        self.model, self.exported, self.columns, self.tag = model, exported, columns, tag
        self.family, self.labels, self.lookups = model.family, columns.labels, GroupLookups(columns)
        self.predicted, self.sides = self.labels.predicted(model.outcome), sides

    def step(self, name: str, node: Node) -> Step:
        return self.columns.step(name + self.tag, node)

    def predictor(
        self, errors: Floats | None = None, k: int = 0, of: str = "", tag: str = ""
    ) -> Step:
        """Write linear predictor `k`, whose intercept and slopes may be `errors` off.

        One of several says what it is the predictor `of`, and ends its steps' names with `tag`.
        """
        draws, point = self.model.parameters, self.exported.parameters
        errors = _harmless_errors(draws.coefficients()[..., k]) if errors is None else errors
        # A product has no draws. The intercept's error over a slope's is about that column's size,
        # and a tenth allows for both columns at three times theirs.
        errors = np.append(errors, errors[1 + self.sides].prod(axis=1) / (10 * errors[0] or np.inf))
        error = 0.0 if self.family.is_ordered else float(errors[0])
        addends = [Addend(Estimate(float(point.intercept[0, k]), error))]
        addends += self.columns.addends(point.slopes[0, :, k], errors[1:], tag + self.tag)
        addends += self.lookups.addends(point, draws, k, tag)
        if self.model.outcome.has_offset:
            addends.append(Addend(None, (self.columns.offset(),)))
        return self.step(f"{self.family.link_label}({of or self.predicted})", Sum(tuple(addends)))

    def probability(self, k: int, node: Node, sign: str = "=") -> Step:
        return self.step(f"probability({self.is_class(k, sign)})", node)

    def equation(
        self,
        predictors: list[Step],
        results: list[Step],
        baseline: tuple[tuple[float, float], ...] = (),
        risk: str = "",
        cautions: Sequence[str] = (),
    ) -> Equation:
        model, cautions = self.model, (*filter(None, [self.model.outcome.note]), *cautions)
        notes = [*cautions]
        if model.outcome.has_trials:
            notes.append("The probability is that of one trial.")
        if risk:
            notes.append(time_note(model.outcome, self.labels))
        if model.design.imputations and model.design.variables:
            notes.append("The prediction needs every input: none may be left out.")
        notes += group_notes(model.design, self.exported.design, self.labels)
        steps = tuple(predictors), tuple(results), self.family.classes
        others = self.family.mean_range == (0, 1), tuple(notes), baseline, self.columns.checks()
        return Equation(*(steps + others), risk=risk, cautions=cautions)

    def class_name(self, k: int) -> str:
        return self.labels.level(self.model.outcome.name, self.family.classes[k])

    def is_class(self, k: int, sign: str = "=") -> str:
        return f"{self.labels.variable(self.model.outcome.name)} {sign} {self.class_name(k)}"


def _harmless_errors(draws: Floats) -> Floats:
    """Find errors in the coefficients that together move no linear predictor by 0.1 of its SD.

    One coefficient's error moves it by at most `error / sd` of its SDs, where `sd` is that
    coefficient's with the others held fixed. For collinear columns, or those far from zero, that
    is far below the plain SD. Draws too few to show it allow no error.
    """
    root = precision_root(draws)
    if root is None:
        return np.zeros(draws.shape[1])
    inverse_sd = np.linalg.norm(root, axis=1)
    return 1 / (10 * len(root) * np.where(inverse_sd > 0, inverse_sd, np.inf))


def _identity(builder: _Builder) -> Equation:
    eta = builder.predictor()
    return builder.equation([eta], [eta])


def _through(function: str, name: str) -> Callable[[_Builder], Equation]:
    def equation(builder: _Builder) -> Equation:
        eta = builder.predictor()
        result = builder.step(f"{name}({builder.predicted})", call(function, eta))
        return builder.equation([eta], [result])

    return equation


def _grades(builder: _Builder) -> Equation:
    cutpoints = builder.model.parameters.named[CUTPOINTS]
    count = cutpoints.shape[1]
    errors = _harmless_errors(np.hstack([cutpoints, builder.model.parameters.slopes[..., 0]]))
    eta = builder.predictor(np.append(errors[:count].max(), errors[count:]))
    up_to: list[Node] = [
        builder.probability(k, call("expit", call("-", Estimate(at, errors[k]), eta)), "<=")
        for k, at in enumerate(builder.exported.parameters.named[CUTPOINTS][0].tolist())
    ]
    chances = [up_to[0], *(call("-", b, a) for a, b in pairwise([*up_to, Number(1.0)]))]
    return builder.equation([eta], [builder.probability(*each) for each in enumerate(chances)])


def _classes(builder: _Builder) -> Equation:
    etas = [
        builder.predictor(None, k, builder.is_class(k), f" in {builder.class_name(k)}")
        for k in range(builder.family.predictors)
    ]
    top = builder.step("top", call("max", *etas))  # keeps the exponentials in range
    odds = [call("exp", call("-", eta, top)) for eta in etas]
    total = builder.step("total", Sum(tuple(Addend(None, (each,)) for each in odds)))
    chances = [builder.probability(k, call("/", each, total)) for k, each in enumerate(odds)]
    return builder.equation(etas, chances)


def _risk(builder: _Builder, is_within: bool = False) -> Equation:
    model, family, etas = builder.model, builder.family, []
    assert isinstance(family, Survival)
    baselines = family.axis.apart({BASELINE: model.parameters.named[BASELINE]})
    for k, cause in enumerate(builder.labels.predictors(model.outcome) or [""]):
        # The baseline holds the level, so the intercept is as uncertain as that is.
        draws, level = model.parameters.coefficients()[..., k], baselines[k][BASELINE].mean(axis=1)
        draws[:, 0] += level - level.mean()
        tag = f" for {cause}" if cause else ""
        etas.append(builder.predictor(_harmless_errors(draws), k, str(cause), tag))
    if family.cells or len(etas) > 1:
        return _risk_by_intervals(builder, family, etas, is_within)
    return _risk_by_curve(builder, family, etas[0])


def _risk_by_intervals(
    builder: _Builder, family: Survival, etas: list[Step], is_within: bool
) -> Equation:
    """Write the risk with competing causes, strata or entry, as a sum over the intervals."""
    columns, causes = builder.columns, builder.labels.predictors(builder.model.outcome)
    what = f"cumulative incidence of {causes[0]}" if causes else "risk"
    baselines = baselines_of(family, builder.exported.parameters.named, columns)
    first, end = entry_of(family, columns), family.last_follow_up * (1 + ROOM)
    if is_within:
        time = columns.argument("within", "t", (0.0, end - family.start))
        last: Node = call("+", first, time)
        name, said = f"{what} within {time.title} of entry", f"{what} within that time"
    else:
        last = time = columns.argument("time", "t", (family.start * (1 - ROOM), end))
        name, said = f"{what} by time {time.title}", f"{what} by that time"
    risk = Risk(builder.step("baseline hazards", baselines), tuple(etas), first, last)
    cautions = []
    if entry := builder.model.outcome.sources.get("entry"):
        shown = repr(builder.labels.variable(entry.label))
        cautions.append(f"A risk is for someone who is free of any event at entry, {shown}.")
        if any(columns.inputs[name].may_be_missing for name in entry.variables):
            cautions.append(f"Without {shown}, it is counted from {family.start:.12g}.")
    if family.cells:
        cautions.append("There is no risk from or until a time at which nobody was followed.")
    return builder.equation(etas, [builder.step(name, risk)], (), said, cautions)


def _risk_by_curve(builder: _Builder, family: Survival, eta: Step) -> Equation:
    """Write the risk under a single baseline, from its cumulative hazard."""
    ends, hazard = family.ends, baseline_hazard(family, builder.exported.parameters, family.ends)
    times = [Number(end, float(np.diff(ends).min())) for end in ends.tolist()]
    values = [Number(value, value) for value in hazard.tolist()]
    slopes = map(Number, (np.diff(hazard) / np.diff(ends)).tolist())
    pieces = [Piece(t, (h, slope)) for t, h, slope in zip(times, values, slopes, strict=False)]
    time = builder.columns.argument("time", "t", (0.0, family.last_follow_up * (1 + ROOM)))
    curve = Curve(time, tuple(times[1:-1]), tuple(pieces), (times[-1], values[-1]))
    baseline = builder.step(f"H0({time.title})", curve)
    risk = builder.step(f"risk by time {time.title}", call("risk", baseline, eta))
    shown = round_times(family.last_follow_up)
    survival = np.exp(-np.interp(shown, ends, hazard))
    points = tuple(zip(shown, survival, strict=True))
    return builder.equation([eta], [risk], points, "risk by that time")


#: By `Family.link_name`, the way from the linear predictors to the prediction.
_LINKS: dict[str, Callable[[_Builder], Equation]] = {
    "identity": _identity,
    "logit": _through("expit", "probability"),
    "log": _through("exp", "mean"),
    "cumulative_logit": _grades,
    "softmax": _classes,
    "log_hazard": _risk,
}
