"""Find the equation of a submodel whose file holds neither it nor any rows."""

from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.normals import even_normals
from pmshrink.families import Observations
from pmshrink.families.survival import Survival
from pmshrink.handover.points.rows import SIMULATED_ROWS, simulated_table
from pmshrink.results.one_point import OnePoint
from pmshrink.selection.one_point import one_point_of
from pmshrink.submodel import Submodel

_ROWS_PER_LEVEL = 4


def simulated_one_point(submodel: Submodel) -> OnePoint:
    """Match the submodel's predictions on simulated rows, with no offset and no censoring."""
    design, family, rng = submodel.design, submodel.family, np.random.default_rng(0)
    sizes = [size for block in design.blocks for size in block.sizes]
    count = max(SIMULATED_ROWS, _ROWS_PER_LEVEL * max(sizes, default=0))
    try:
        X = design.matrix(simulated_table(design, count))
    except ValueError:  # it has no quartiles, or unrelated values break a term such as log(a - b)
        X = _normal_columns(submodel, count)
    time = np.full(count, family.last_follow_up) if isinstance(family, Survival) else None
    obs = Observations.of(np.zeros(count), time=time)
    for block in (block for block in design.blocks if block.size):
        codes = np.column_stack([rng.permutation(count) % size for size in block.sizes])
        obs = replace(obs, blocks=(*obs.blocks, replace(block, codes=codes + block.starts[:-1])))
    point = one_point_of(design, submodel.outcome, X, obs, submodel.parameters)
    return replace(point, is_simulated=not family.has_identity_link)


def _normal_columns(submodel: Submodel, count: int) -> Floats:
    """Simulate the design's columns from what the draws show of them.

    The linear predictor is most certain at the rows' centre, and the slopes' precision is about
    proportional to the columns' covariance.
    """
    draws, sds = submodel.parameters.anchored(submodel.family), submodel.column_sd.to_numpy()
    if not len(sds):
        return np.empty((count, 0))
    level = draws.intercept + np.expand_dims(submodel.family.shift(draws.named), -1)
    sds = np.where(sds > 0, sds, 1)
    # Each class's draws tell of the same columns, so they are stacked.
    slopes = (draws.slopes - draws.slopes.mean(axis=0)).mT.reshape(-1, len(sds))
    inverse = np.linalg.pinv(slopes * sds)
    centre = -inverse @ (level - level.mean(axis=0)).ravel()
    root = np.linalg.qr(inverse.T, mode="r")
    spread = np.linalg.norm(root, axis=0)
    return sds * (centre + even_normals(count, len(root)) @ root / np.where(spread > 0, spread, 1))
