"""The flat prior, and the checks that the data alone bound every coefficient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from pmshrink._base.arrays import Bools
from pmshrink._base.memory import require_memory
from pmshrink._base.text import listed
from pmshrink.data.lazy_columns import Matrix
from pmshrink.families import Family, Observations
from pmshrink.priors.base import Prior
from pmshrink.priors.identification import dependent_columns, separating_columns
from pmshrink.priors.mixture import ScaleMixture
from pmshrink.priors.site import Site

_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Flat(Prior):
    """No prior on the coefficients: the plain regression to compare with.

    It is refused where the data leave a coefficient unbounded: constant, collinear or too many
    columns, and separated outcomes. Its ELBO is not comparable with other priors'.
    """

    is_proper = False

    def constants(self, p: int, n: float) -> dict[str, float]:
        return {}

    def add_to(self, site: Site) -> tuple[Any, Any]:
        import pymc as pm

        return pm.Flat(site.name, dims=site.dims), np.inf

    def scale_mixture(self, p: int, n: float) -> ScaleMixture:
        return ScaleMixture("constant", tau=np.inf)

    def check_constant(self, columns: Sequence[str]) -> None:
        if columns:
            _refuse(f"these columns are redundant or constant: {listed(columns, _NAMES_SHOWN)}")

    def check_proper(
        self, X: Matrix, penalized: Bools, obs: Observations, family: Family, columns: Sequence[str]
    ) -> None:
        def named(found: Sequence[int]) -> str:
            return listed((columns[j] for j in found), _NAMES_SHOWN)

        X = X[:, penalized]
        rows, count = X.shape
        if count >= rows:
            _refuse(f"{count} columns and an intercept are too many for {rows} rows")
        exact = obs.y - obs.offset if family.has_identity_link else None
        # With its half-t(3) prior, sigma's density then falls as sigma^(count - weights - 4).
        if exact is not None and obs.weights.sum() <= count - 1:
            raise ValueError(
                f"With Flat() the posterior is improper or has no finite variance, because the "
                f"weights add up to {obs.weights.sum():.6g} observations, too few for {count} "
                'columns. If they are not counts of rows, pass weight_type="sampling".'
            )
        X /= np.sqrt(np.einsum("ij,ij->j", X, X) / rows)
        if found := dependent_columns(X):
            _refuse(f"these columns are collinear: {named(found)}")
        pairs = family.axis.free
        job = f"Checking {rows:,} rows for separation"
        compared = rows * max(pairs, 2 if family.classes else 1)
        cells = compared * (count * pairs + len(family.classes))
        require_memory(3 * cells, job, "Use a shrinkage prior such as Ridge().")
        separating = separating_columns(*family.outcome_type.open_rows(X, obs), count * pairs)
        if found := sorted({at // pairs for at in separating}):
            _refuse(
                "these columns separate the outcome, predicting some rows perfectly as their "
                f"coefficients grow without limit: {named(found)}"
            )
        if exact is not None and dependent_columns(np.column_stack([X, exact / exact.std()])):
            _refuse(f"the {count} columns fit the outcome exactly, leaving no noise to estimate")


def _refuse(reason: str) -> NoReturn:
    raise ValueError(
        f"With Flat() the posterior is improper, because {reason}. Remove columns, or use a "
        "shrinkage prior such as RegularizedHorseshoe()."
    )
