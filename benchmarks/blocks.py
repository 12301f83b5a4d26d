"""What `blocks=` gains and costs, by the error on fresh rows.

`python -m benchmarks.blocks CHECK [FAMILY ...] [--runs 20] [--first 100]`, where a check is
clinical, genes, at_random, noise or tcga. The last takes no family.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import pmshrink as pms
from benchmarks.common import timed
from benchmarks.smooths import QUIET, main
from benchmarks.studies import Split, modules, outcome, splits

BLOCKS = {"clinical": "c*", "genes": "x*"}
CLINICAL, GENES, WEAK, STRONG = 15, 2000, 0.2, 0.5
REAL_GENES = ["x0", "x500", "x1000"]


def simulated(family: str, seed: int, clinical: float, genes: float) -> Split:
    """Make 200 rows and fresh ones. Genes correlate by 0.5 in sets of ten."""
    rng, made = np.random.default_rng([2700, seed]), []
    for rows in 200, 2000:
        own = pd.DataFrame(rng.normal(size=(rows, CLINICAL))).add_prefix("c")
        X = pd.concat([own, modules(rows, GENES, 10, 0.5, rng)], axis=1)
        eta = clinical * own.sum(axis=1) + genes * X[REAL_GENES].sum(axis=1)
        made += [X, outcome(family, eta.to_numpy(), rng)]
    return Split(family, *made)


def job(split: Split, **options: Any) -> tuple[dict[str, float], pms.Submodel]:
    """Give the errors of the fit and its default submodel, and the seconds for both."""
    fitting, fit = timed(lambda: split.model(**options).fit(**QUIET))
    selecting, small = timed(lambda: pms.select(fit, **QUIET).submodel())
    errors = [split.error(split.predicted_by(each)) for each in (fit, small)]
    return {"fit": errors[0], "panel": errors[1], "seconds": fitting + selecting}, small


def ratios(label: str, own: dict[str, float], other: dict[str, float]) -> dict[str, float]:
    return {f"{label}: {name}": own[name] / other[name] for name in own}


def clinical(family: str, seeds: range) -> Iterator[dict[str, float]]:
    """Compare with the clinical columns alone, where all genes are noise."""
    for seed in seeds:
        split = simulated(family, seed, WEAK, 0)
        alone, blocked = (
            job(split._replace(X=split.X.filter(like="c")))[0],
            job(split, blocks=BLOCKS)[0],
        )
        plain = job(split)[0]
        found = ratios("blocks", blocked, alone) | ratios("none", plain, alone)
        yield found | {"seconds over none": blocked["seconds"] / plain["seconds"]}


def genes(family: str, seeds: range) -> Iterator[dict[str, float]]:
    for seed in seeds:
        terms = job(simulated(family, seed, WEAK, STRONG), blocks=BLOCKS)[1].terms
        chosen = {name for name in terms if name.startswith("x")}
        yield {"real": len(chosen & {*REAL_GENES}), "others": len(chosen - {*REAL_GENES})}


def at_random(family: str, seeds: range) -> Iterator[dict[str, float]]:
    """Deal the columns into three blocks."""
    for seed in seeds:
        split = simulated(family, seed, WEAK, STRONG)
        parts = np.array_split(np.random.default_rng(seed).permutation(split.X.columns), 3)
        yield ratios(
            "over none", job(split, blocks=dict(zip("abc", parts, strict=True)))[0], job(split)[0]
        )


def noise(family: str, seeds: range) -> Iterator[dict[str, float]]:
    for seed in seeds:
        yield {"nothing": job(simulated(family, seed, 0, 0), blocks=BLOCKS)[1].size == 0}


def tcga(family: str, seeds: range) -> Iterator[dict[str, float]]:
    """Give the log loss in each of breast_tcga's outer folds."""
    blocks = {name: f"{name}_*" for name in ("mrna", "mirna", "protein")}
    for split in splits("breast_tcga"):
        found = {"blocks": job(split, blocks=blocks), "none": job(split)}
        found = {label: errors | {"terms": small.size} for label, (errors, small) in found.items()}
        yield {f"{label}: {x}": own[x] for label, own in found.items() for x in own}


if __name__ == "__main__":
    main([clinical, genes, at_random, noise, tcga], __doc__, ["gaussian"])
