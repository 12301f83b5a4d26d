"""What each block of columns, and each curve, does in a fit."""

import re

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, chunks, times_matrix
from pmshrink.data import Design
from pmshrink.inference.dense_blocks import block_endings, prior_blocks
from pmshrink.inference.problem import Posterior, Problem
from pmshrink.inference.specification import Specification

_DRAWS = 200
_LEAST_BEND, _MOST_NAMED = 0.5, 30


def block_table(model: Specification, posterior: Posterior, effective: Floats) -> pd.DataFrame:
    """Make the table of `Fit.blocks`, from each penalized column's `effective` coefficients."""
    problem, design = model.problem, model.dataset.design
    names = prior_blocks(design)[model.prior_columns.terms(design)]
    shown = [name for name in block_endings(design) if name in names]
    members = names == np.array(shown, object)[:, None]
    counted = np.ones(len(names))
    counted[problem.penalized] = effective
    scale = "R2" if any(name.startswith("R2") for name in posterior.scales) else "tau"
    medians, cause = dict.fromkeys(shown, np.nan), "_1" * model.family.axis.is_separate
    for block in problem.shrunk:
        if (draws := posterior.scales.get(scale + block.ending + cause)) is not None:
            medians[block.name] = float(np.median(draws))
    table = {
        "terms": [np.sum(prior_blocks(design) == name) for name in shown],
        scale: [medians[name] for name in shown],
        "effective_coefficients": members @ counted,
        "variance_share": _variance_shares(problem, posterior, members),
    }
    return pd.DataFrame(table, pd.Index(shown, name="block"))


def _variance_shares(problem: Problem, posterior: Posterior, members: np.ndarray) -> Floats:
    """Average each block's covariance with the sum of all, over that sum's variance."""
    slopes = posterior.parameters.slopes
    slopes = slopes[:: -(-len(slopes) // _DRAWS)]
    sums = np.zeros((len(members), len(slopes)))
    for rows in chunks(len(problem.X), max(slopes[:, 0].size * len(members), slopes.shape[1])):
        X = problem.X[rows]
        parts = np.array([times_matrix(slopes[:, own], X[:, own].T) for own in members])
        sums += np.einsum("bdrp,drp,r->bd", parts, parts.sum(axis=0), problem.obs.mass[rows])
    return np.mean(sums / sums.sum(axis=0), axis=1)


def scale_label(scale: str, design: Design) -> str:
    """Name a prior's scale for a reader, with the name of its block in place of the number."""
    names = {ending: name for name, ending in block_endings(design).items() if ending}
    found = re.fullmatch(r"(.+?)(_block\d+|_curves)(_\d+)?", scale)
    return f"{found[1]}{found[3] or ''} ({names[found[2]]})" if found else scale


def curve_notes(model: Specification, effective: Floats) -> list[str]:
    """Say how far each shrunk curve bends, by its effective coefficients."""
    design, columns = model.dataset.design, model.prior_columns
    by_term = np.bincount(columns.terms(design)[columns.penalized], effective, len(design.terms))
    if not (curves := [t for t in design.curves if model.penalized[design.starts[t]]]):
        return []
    bent = sorted((t for t in curves if by_term[t] >= _LEAST_BEND), key=lambda t: -by_term[t])
    named = [f"{design.terms[t].name} {by_term[t]:.1f}" for t in bent[:_MOST_NAMED]]
    if rest := len(curves) - len(named):
        limit = by_term[bent[len(named) - 1]] if len(named) < len(bent) else _LEAST_BEND
        named.append(f"{'the other ' * bool(named)}{rest:,} under {limit:.1f}")
    return [
        f"Effective coefficients of the curves, where 0 is straight: {', '.join(named)}. "
        "plot_effect draws them, and select says which are needed."
    ]
