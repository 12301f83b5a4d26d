"""Checks of selection's options that need no reference, so that they can precede sampling."""

from numbers import Real
from typing import Any

from pmshrink._base.options import flag, one_of, positive, whole_number


def search_options(
    max_draws: Any, clusters: Any = 1, exhaustive: Any = False, search: Any = "auto"
) -> dict[str, Any]:
    """Checked, under `select`'s names."""
    if isinstance(clusters, str):
        one_of("clusters", clusters, ["auto"])
    elif clusters is not None:
        clusters = whole_number("clusters", clusters)
    return {
        "max_draws": None if max_draws is None else whole_number("max_draws", max_draws),
        "clusters": clusters,
        "exhaustive": flag("exhaustive", exhaustive),
        "search": one_of("search", search, ["auto", "new_rows", "plain"]),
    }


def check_size_options(explained: Any, tolerance: Any) -> None:
    is_zero = isinstance(tolerance, Real) and not isinstance(tolerance, bool) and tolerance == 0
    if tolerance is not None and not is_zero:
        positive("tolerance", tolerance)
    if explained is not None and positive("explained", explained) > 1:
        raise ValueError(f"explained must be a share of at most 1, not {explained}.")


def check_validation_options(validate: Any, folds: Any, groups: Any) -> str | None:
    """Returns the name of the option that calls for K-fold, if one does."""
    one_of("validate", validate, ["auto", "loo", "kfold", None])
    given = "groups" if groups is not None else "folds" if folds is not None else None
    if given and validate in ("loo", None):
        raise ValueError(f"{given} can't be used with validate={validate!r}. Use validate='kfold'.")
    return given
