"""`compare_blocks`: what each block of columns adds to a model of some others."""

from copy import copy
from typing import Any

import pandas as pd

from pmshrink._base.options import Seed, draw_seed, generator, one_of, one_or_many
from pmshrink.evaluation.evaluating import evaluate
from pmshrink.fit import Fit

_ALL = "all blocks"


def compare_blocks(
    fit: Fit,
    baseline: Any,
    *,
    time: float | None = None,
    within: float | None = None,
    groups: Any = None,
    folds: Any = None,
    seed: Seed = None,
    alpha: float = 0.05,
    progress: bool = True,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Measure what each block adds to a model of the baseline's columns, on held-out rows.

    For each other block, it fits the model of the baseline and that block, and cross-validates it
    beside the baseline's alone. All comparisons have the same folds.

    Parameters
    ----------
    fit : Fit
        A fit of a model with ``blocks=``. The smaller models get its prior and its settings.
    baseline : str or sequence of str
        The block that is there anyway, such as ``"clinical"``, or several.
    time, within, groups, folds, seed, alpha, progress, n_jobs
        As for :func:`pmshrink.evaluate`.

    Returns
    -------
    pandas.DataFrame
        :attr:`pmshrink.Evaluation.table` for each ``block``, where ``diff`` is what it adds. If
        there are several, ``"all blocks"`` is the whole fit.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"compare_blocks needs a Fit, not {type(fit).__name__}.")
    design, seed = fit.design, draw_seed(generator(seed))
    if not (names := [name for name, columns in design.column_blocks.items() if columns]):
        raise ValueError("This model has no blocks. Give Model the option blocks=, and fit again.")
    base = {one_of("baseline", name, names) for name in one_or_many(baseline)}
    if not base or not (others := [name for name in names if name not in base]):
        raise ValueError("baseline must name at least one block, and leave one to add.")
    for term in (design.terms[at] for at in design.sloped_terms):
        if outside := {design.block_of_variables[name] for name in term.variables} - base:
            raise ValueError(
                f"{term.name!r} has a group slope, so every model holds it. Add its block, "
                f"{min(outside)!r}, to the baseline, or move it into the baseline's block."
            )
    if not isinstance(getattr(folds, "random_state", 0), int):  # it would shuffle anew each time
        folds = copy(folds)
        folds.random_state = seed % 2**32
    shared: dict[str, Any] = {"seed": seed, "progress": progress, "n_jobs": n_jobs}

    def fitted(blocks: set[str]) -> Fit:
        kept = {name for block in blocks for name in design.column_blocks[block]}
        terms = [at for at, term in enumerate(design.terms) if kept.issuperset(term.variables)]
        lengths = {"draws": fit.settings.draws, "chains": fit.settings.chains}
        return fit.model.restricted(terms).fit(fit.method, **lengths, **shared, **fit.options)

    options: dict[str, Any] = shared | {
        "time": time,
        "within": within,
        "groups": groups,
        "folds": folds,
    }
    options |= {"alpha": alpha, "baseline": fitted(base)}
    whole = evaluate(fit, **options).table  # first, as it checks the options
    if len(others) == 1:
        return pd.concat({others[0]: whole}, names=["block"])
    tables = {name: evaluate(fitted({*base, name}), **options).table for name in others}
    return pd.concat([*tables.values(), whole], keys=[*tables, _ALL], names=["block"])
