"""The summary's sentences on the suggested size: what it keeps, and what to beware of."""

import numpy as np
import pandas as pd

from pmshrink._base.text import listed
from pmshrink.families.causes import Causes
from pmshrink.results.report.figures import significant
from pmshrink.selection.procedure import Run
from pmshrink.selection.sizes import TOLERANCE, SizeRule, nats
from pmshrink.selection.validating.comparisons import Comparison
from pmshrink.selection.validating.held_out_kl import HeldOutKl

_MOST, _CLOSE = 0.9, 0.7  # the shares of the gain that count as "most" and "close"
_ABSORBED = 1.15  # a group SD this many times the largest submodel's gets a note
_Z = 1.96
_NO_EVIDENCE = (
    "Neither the full model nor any size beats size 0 on held-out rows by more than chance would "
    "({} nats of elpd{}). So there is no evidence that the terms help, which is not evidence that "
    "they don't."
)
_FOR_CHOOSING = (
    "These standard errors are for comparing sizes, and leave out the chance in fitting and "
    "searching. For a paper, report evaluate(submodel), with baseline= for a gain."
)
_FOR_NEW_ROWS = (
    "The search was for new rows: it held back columns that match the reference on these rows "
    "but have little effect in it. The kl is on these rows."
)


def search_notes(run: Run) -> list[str]:
    """Say what was unusual about the reference, the search or the projection."""
    trouble, procedure = run.reference.trouble, run.procedure
    notes = [f"The reference had sampling trouble. {' '.join(trouble)}"] if trouble else []
    notes += [_FOR_NEW_ROWS] if procedure.for_new_rows else []
    notes += ["The terms are ranked by KL removed per cost."] if procedure.costs else []
    if isinstance(family := run.space.family, Causes):
        notes += family.score_notes
    if procedure.ridge:
        notes.append(f"The submodels' slopes have a ridge of {significant(procedure.ridge, 2)}.")
    return notes


def cost_notes(rule: SizeRule, kl: HeldOutKl, size: int) -> list[str]:
    """Say what the suggested size keeps of the full model's gain, and what other sizes do."""
    if not rule.has_evidence:
        diff = rule.against_reference.table["diff"]
        is_swamped = max(diff.max(), 0) - diff[0] > TOLERANCE
        where = ", without the rows that swamp the comparison" if is_swamped else ""
        return [_NO_EVIDENCE.format(TOLERANCE, where)]
    kept, notes = kl.gain_kept, []
    if size:
        low, high = kept[size] - _Z * kl.gain_kept_se[size], kept[size] + _Z * kl.gain_kept_se[size]
        diff, se = rule.against_reference.table.loc[size, ["diff", "se"]]
        notes.append(
            f"On new rows, size {size} gives up {_percent(1 - kept[size])} of the full model's "
            f"gain over size 0 (95% interval {_percent(1 - high)} to {_percent(1 - low)}), by the "
            f"held-out KL. Its elpd differs from the full model's by {nats(diff)} "
            f"({nats(diff - _Z * se)} to {nats(diff + _Z * se)})."
        )
        notes.append(" ".join([_smaller_size(kept, size), *_similar_sizes(rule, size)]))
    if kept.max() < _CLOSE and rule.against_reference.table["diff"][size] < 0:
        notes.append(
            f"No size up to {len(kept) - 1} comes close to the full model: the best keeps "
            f"{_percent(kept.max())} of its gain. Use the full fit, unless its terms are too many "
            "to measure."
        )
    return [*notes, _FOR_CHOOSING]


def _smaller_size(kept: np.ndarray, size: int) -> str:
    """Name a smaller size that keeps most of the gain, or else most of what `size` keeps."""
    if (enough := np.flatnonzero(kept[:size] >= _MOST)).size:
        return f"Size {enough[0]} keeps at least {_MOST:.0%} of that gain."
    enough = np.flatnonzero(kept[:size] >= _MOST * kept[size])
    if 0 < kept[size] < _MOST and enough.size:
        return f"Size {enough[0]} keeps at least {_MOST:.0%} of what size {size} does."
    return f"No smaller size keeps {_MOST:.0%} of that gain."


def _similar_sizes(rule: SizeRule, size: int) -> list[str]:
    sizes = rule.about_as_good(size)
    return [f"Sizes {sizes[0]} to {sizes[-1]} do about as well."] if len(sizes) > 1 else []


def _percent(share: float) -> str:
    return f"{np.clip(share, 0, 1):.0%}"


def warning_notes(index: pd.Index, rule: SizeRule, kl: HeldOutKl) -> list[str]:
    """Name the rows that swamp a comparison, and say if the reference is worse than size 0."""
    notes = _swamping_notes(index, rule.against_reference)
    if len(kl.swamping):
        notes.append(
            f"The held-out KL leaves out row {listed(index[kl.swamping])}, whose prediction is so "
            "extreme that it would outweigh all other rows. Check its predictors for a wrong value."
        )
    return notes + _loss_notes(rule.against_reference)


def absorbed_notes(run: Run, size: int) -> list[str]:
    """Name a left-out term that new groups need, though known groups' effects stand in for it."""
    design, notes = run.reference.dataset.design, []
    for space in run.space.blocks:
        of_event = (run.space.family.axis.apart(x.parameters.named)[0] for x in run.projected)
        sds = [space.centred_sds(named).mean(axis=0) for named in of_event]
        for at, own in enumerate(np.transpose(sds[size:])):
            if own[0] <= _ABSORBED * own[-1]:
                continue
            name = design.terms[run.path[size + np.diff(own).argmin()]].name
            grouping, slope = space.block.grouping_names[at], space.block.slope_names[at]
            how = f" in the slope of {slope!r}" if slope else ""
            if not slope and space.basis[at, at + 1 :].any():
                how = " at the means of their slopes' columns"
            notes.append(
                f"The suggested size leaves out {name!r}, which explains part of how the groups of "
                f"{grouping!r} differ{how}: their SD is {significant(own[0], 2)} at that size, "
                f"and {significant(own[-1], 2)} at the last. A known group's effect stands in for "
                "it, but a new group needs it."
            )
    return notes


def _loss_notes(found: Comparison) -> list[str]:
    diff, se, trimmed, *_ = found.table.iloc[0]
    if round(diff, 1) <= 0:
        return []
    cause = (
        "That comes from the rows that swamp the comparison."
        if trimmed < -TOLERANCE
        else "The terms may hold no signal, or the prior may shrink them too little."
    )
    return [
        f"The reference predicts held-out rows worse than size 0 does, by {nats(diff)} "
        f"(SE {nats(se)}) in elpd. {cause}"
    ]


def _swamping_notes(index: pd.Index, found: Comparison) -> list[str]:
    """Name the first rows to change a verdict or double an SE, up to a size that passes."""
    table, qualifying = found.table, np.flatnonzero(found.qualifies(TOLERANCE))
    stop = qualifying[0] + 1 if len(qualifying) else None
    matters = found.passes(TOLERANCE) != found.passes(TOLERANCE, "trimmed_")
    matters |= np.asarray(table["se"] > 2 * table["trimmed_se"] + TOLERANCE)
    sizes = np.flatnonzero(matters[:stop])
    if not len(sizes):
        return []
    rows = found.swamping[sizes[0]]
    diff, se, trimmed, trimmed_se, _ = map(nats, table.iloc[sizes[0]])
    subject, them = ("Row {} swamps", "it") if len(rows) == 1 else ("Rows {} swamp", "them")
    return [
        f"{subject.format(listed(index[rows]))} the comparison with the reference: at size "
        f"{sizes[0]}, elpd_diff is {diff} (SE {se}) with {them} and {trimmed} (SE {trimmed_se}) "
        f"without. A suggested size must pass both ways. Check {them} for a wrong value, and "
        "whether the outcome needs a transformation or another family."
    ]
