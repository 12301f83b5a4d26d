"""A submodel's equation, from a row's inputs to its prediction."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data import Design, Outcome
from pmshrink.data.formula.tree import Node, call
from pmshrink.data.group_effects import GROUP_EFFECTS
from pmshrink.data.groups import Grouping, level_starts
from pmshrink.families.ordinal import CUTPOINTS
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.handover.columns import Columns
from pmshrink.handover.precision import harmless_errors
from pmshrink.handover.tree import (
    Addend,
    Curve,
    Description,
    Estimate,
    Filled,
    Number,
    Piece,
    Step,
    Sum,
    Unwritten,
)
from pmshrink.results.estimates import Estimates
from pmshrink.results.report.labels import NO_LABELS, Labels
from pmshrink.results.survival_curves import baseline_hazard

_KNOWN, _NEW = " in a known group", " in a new group"
_WHY = (
    "The coefficients allow for the model's uncertainty{}, so that one equation predicts as the "
    "whole model does. That is why they differ from its estimated effects."
)
_SIMULATED = (
    "The coefficients were matched on simulated rows, as this model's file holds no real ones. "
    "For a closer match, make it again from its fit."
)


def describe(
    model: Estimates,
    exported: Estimates,
    labels: Labels = NO_LABELS,
    is_simulated: bool = False,
    for_new_groups: Estimates | None = None,
) -> Description:
    """Describe `exported`, which has one draw. The draws of `model` set its rounding.

    If it is for known groups, `for_new_groups` is the equation for the others.
    """
    link, groups = _LINKS.get(model.family.name, _without_link), exported.design.groups
    design, sds = written_design(exported.design), model.column_sd.to_numpy()

    def builder(new_group: str | None, tag: str = "") -> _Builder:
        return _Builder(
            model, exported, Columns(design, model.outcome, sds, labels, new_group), tag
        )

    if model.family.has_identity_link:
        return link(builder("a new group, whose effect is 0"))
    # Under any other link, a new group needs other coefficients. With several group columns a row
    # can be new in some alone, and neither equation would suit it.
    if for_new_groups is not None and sum(len(each.variables) for each in groups) == 1:
        known = builder("a new group", _KNOWN)
        new = _Builder(model, for_new_groups, known.columns, _NEW)
        description = _either(link(known), link(new), known.columns)
    else:
        description = link(builder(None))
    averages_groups = bool(model.design.groups) and not exported.design.groups
    why = _WHY.format(" and for the differences between groups" if averages_groups else "")
    return replace(description, about_coefficients=(why, *[_SIMULATED] * is_simulated))


def group_notes(groups: Sequence[Grouping], labels: Labels, are_known: bool) -> list[str]:
    """Say whom the predictions are for, in words for a reader who has never seen the model."""
    names = [labels.variable(each.name) for each in groups]
    if are_known:
        return [f"Each {name!r} of the original study has its own adjustment." for name in names]
    return [
        f"The prediction is for a new {name!r}: it averages over the differences between those "
        "of the original study."
        for name in names
    ]


def written_design(design: Design) -> Design:
    """After multiple imputation the coefficients are for complete rows, and no mean suits a gap."""
    return replace(design, fills=None) if design.imputations else design


def time_note(outcome: Outcome, labels: Labels) -> str:
    return f"Time has the unit of {labels.variable(outcome.name)!r}."


def round_times(last: float) -> Floats:
    """Four to ten round times within the follow-up."""
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(last / 10))
    step = steps[last / steps < 11][0]
    return np.minimum(step * np.arange(1, int(last / step * (1 + 1e-12)) + 1), last)


def _either(known: Description, new: Description, columns: Columns) -> Description:
    """Join two equations, of which the row's group chooses one."""
    level = columns.group_level(columns.design.groups[0], 0)
    results = tuple(
        columns.step(own.name.replace(_KNOWN, ""), Filled(own, (level,), other))
        for own, other in zip(known.results, new.results, strict=True)
    )
    notes = (*known.notes, "A new or blank one gets a prediction that averages over them.")
    if known.baseline:
        notes += ("The values of the baseline survival S0 are for a known group.",)
    return replace(known, scores=known.scores + new.scores, results=results, notes=notes)


class _Builder:
    def __init__(self, model: Estimates, exported: Estimates, columns: Columns, tag: str) -> None:
        """`tag` ends the name of each step, where two equations share the `columns`."""
        self.model, self.family, self.columns, self.tag = model, model.family, columns, tag
        self.labels = labels = columns.labels
        self.point, self.groups = exported.parameters, exported.design.groups
        self.draws = model.parameters.coefficients()
        self.outcome = labels.variable(model.outcome.name)
        self.predicted = labels.predicted(model.outcome)
        self.classes = [labels.level(model.outcome.name, each) for each in self.family.classes]

    def step(self, name: str, node: Node) -> Step:
        return self.columns.step(name + self.tag, node)

    def score(self, errors: Floats | None = None, k: int | None = None) -> Step:
        """The linear predictor, or that of class `k`. `errors` are the intercept's and slopes'."""
        model, which = self.model, (..., k or 0)
        draws, tag = self.draws[which], "" if k is None else f" in {self.classes[k]}"
        errors = harmless_errors(draws) if errors is None else errors
        values = self.point.coefficients()[which][0]
        addends = [Addend(Estimate(float(values[0]), float(errors[0])))]
        addends += self.columns.addends(values[1:], errors[1:], tag + self.tag)
        for group, (start, stop) in zip(
            self.groups, pairwise(level_starts(self.groups)), strict=True
        ):
            drawn, effects = (
                each.named[GROUP_EFFECTS][:, start:stop][which]
                for each in (model.parameters, self.point)
            )
            error = float(drawn.std(axis=0).min()) / 100
            addends.append(
                Addend(None, (self.columns.group_effect(group, effects[0], error, tag),))
            )
        if model.outcome.has_offset:
            addends.append(Addend(None, (self.columns.offset(),)))
        of = self.predicted if k is None else f"{self.outcome} = {self.classes[k]}"
        return self.step(f"{self.family.link_label}({of})", Sum(tuple(addends)))

    def described(
        self,
        scores: list[Step],
        results: list[Step],
        baseline: tuple[tuple[float, float], ...] = (),
    ) -> Description:
        model, notes = self.model, []
        if model.outcome.has_trials:
            notes.append("The probability is that of one trial.")
        if baseline:
            notes.append(time_note(model.outcome, self.labels))
        if model.design.imputations and model.design.variables:
            notes.append("The prediction needs every input: none may be left out.")
        notes += group_notes(model.design.groups, self.labels, bool(self.groups))
        kinds = self.family.classes, self.family.mean_range == (0, 1)
        return Description(
            tuple(scores), tuple(results), *kinds, tuple(notes), baseline, self.columns.checks()
        )

    def chance_of(self, k: int, node: Node, sign: str = "=") -> Step:
        return self.step(f"probability({self.outcome} {sign} {self.classes[k]})", node)


def _identity(builder: _Builder) -> Description:
    score = builder.score()
    return builder.described([score], [score])


def _through(function: str, name: str) -> Callable[[_Builder], Description]:
    def described(builder: _Builder) -> Description:
        score = builder.score()
        result = builder.step(f"{name}({builder.predicted})", call(function, score))
        return builder.described([score], [result])

    return described


def _without_link(builder: _Builder) -> Description:
    score = builder.score()
    reason = f"the link of the {builder.family.name} family has no written form"
    return builder.described([score], [builder.step("prediction", Unwritten(reason))])


def _grades(builder: _Builder) -> Description:
    cutpoints = builder.model.parameters.named[CUTPOINTS]
    count = cutpoints.shape[1]
    errors = harmless_errors(np.hstack([cutpoints, builder.model.parameters.slopes[..., 0]]))
    score = builder.score(np.append(0, errors[count:]))
    up_to: list[Node] = [
        builder.chance_of(k, call("expit", call("-", Estimate(at, errors[k]), score)), "<=")
        for k, at in enumerate(builder.point.named[CUTPOINTS][0].tolist())
    ]
    chances = [up_to[0], *(call("-", b, a) for a, b in pairwise([*up_to, Number(1.0)]))]
    return builder.described([score], [builder.chance_of(*each) for each in enumerate(chances)])


def _classes(builder: _Builder) -> Description:
    scores = [builder.score(k=k) for k in range(len(builder.classes))]
    top = builder.step("top", call("max", *scores))  # keeps the exponentials in range
    odds = [call("exp", call("-", score, top)) for score in scores]
    total = builder.step("total", Sum(tuple(Addend(None, (each,)) for each in odds)))
    chances = [builder.chance_of(k, call("/", each, total)) for k, each in enumerate(odds)]
    return builder.described(scores, chances)


def _risk(builder: _Builder) -> Description:
    model, family = builder.model, builder.family
    assert isinstance(family, Survival)
    # The baseline holds the level, so the intercept is as uncertain as that is.
    draws, level = builder.draws[..., 0].copy(), model.parameters.named[BASELINE].mean(axis=1)
    draws[:, 0] += level - level.mean()
    score = builder.score(harmless_errors(draws))

    ends, hazard = family.ends, baseline_hazard(family, builder.point)
    times = [Number(end, float(np.diff(ends).min())) for end in ends.tolist()]
    values = [Number(value, value) for value in hazard.tolist()]
    slopes = map(Number, (np.diff(hazard) / np.diff(ends)).tolist())
    pieces = [Piece(t, (h, slope)) for t, h, slope in zip(times, values, slopes, strict=False)]
    # A little room, so that the last follow-up is allowed as it is printed.
    time = builder.columns.argument("time", "t", (0.0, family.last_follow_up * (1 + 1e-7)))
    curve = Curve(time, tuple(times[1:-1]), tuple(pieces), (times[-1], values[-1]))
    baseline = builder.step(f"H0({time.title})", curve)
    risk = builder.step(f"risk by time {time.title}", call("risk", baseline, score))
    shown = round_times(family.last_follow_up)
    survival = np.exp(-np.interp(shown, ends, hazard))
    return builder.described([score], [risk], tuple(zip(shown, survival, strict=True)))


#: By family, the way from the linear predictors to the prediction.
_LINKS: dict[str, Callable[[_Builder], Description]] = {
    "gaussian": _identity,
    "student_t": _identity,
    "binomial": _through("expit", "probability"),
    "poisson": _through("exp", "mean"),
    "negative_binomial": _through("exp", "mean"),
    "ordinal": _grades,
    "multinomial": _classes,
    "survival": _risk,
}
