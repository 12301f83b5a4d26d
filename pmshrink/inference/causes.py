"""One posterior from a run of the sampler on each cause, as causes share no parameter."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink._base.options import draw_seed
from pmshrink.inference.problem import Posterior, Problem, Settings
from pmshrink.results.draws import ParameterDraws


def sample_causes(
    run: Callable[[Problem, Settings], Posterior], problem: Problem, settings: Settings
) -> Posterior:
    """Run a sampler on each cause alone, and put the draws side by side."""
    axis, rng = problem.family.axis, np.random.default_rng(settings.seed)
    parts = [run(own, replace(settings, seed=draw_seed(rng))) for own in problem.by_predictor()]
    labelled, draws = list(zip(axis.labels, parts, strict=True)), [x.parameters for x in parts]
    slopes = np.concatenate([own.slopes for own in draws], axis=-1)
    stats = {"lp": np.sum([own.stats["lp"] for own in parts], axis=0)}
    if "diverging" in parts[0].stats:
        stats["diverging"] = np.any([own.stats["diverging"] for own in parts], axis=0)
    facts = {name: ", ".join(own.facts.get(name, "0") for own in parts) for name in parts[0].facts}
    notes = tuple(f"For {label!r}: {note}" for label, own in labelled for note in own.notes)
    return replace(
        parts[0],
        parameters=ParameterDraws(slopes, axis.together([own.named for own in draws])),
        variances=np.sum([own.variances for own in parts], axis=0),
        # By number, as a file can't have a user's label in the name of a variable.
        scales={
            f"{name}_{k}": x for k, own in enumerate(parts, 1) for name, x in own.scales.items()
        },
        stats=stats,
        facts=facts,
        notes=notes,
        trouble=tuple(f"For {label!r}: {each}" for label, own in labelled for each in own.trouble),
        elbo=_joined_runs([own.elbo for own in parts if own.elbo is not None]),
    )


def _joined_runs(histories: list[pd.DataFrame]) -> pd.DataFrame | None:
    """Join ADVI's histories, with each cause's runs numbered after those of the cause before."""
    if not histories:
        return None
    runs = histories[0]["run"].nunique()
    renumbered = [own.assign(run=own["run"] + k * runs) for k, own in enumerate(histories)]
    return pd.concat(renumbered, ignore_index=True)
