"""Checks of selection's options that need no reference, so that they can precede sampling."""

from numbers import Real
from typing import Any

from pmshrink._base.options import flag, one_of, positive, whole_number


def search_options(
    max_draws: Any, clusters: Any = 1, exhaustive: Any = False, search: Any = "auto"
) -> dict[str, Any]:
    """Check the options of the search, and give them under the names that `select` has."""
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


def ridge_option(ridge: Any) -> float | None:
    """Check `ridge`, and give None for "auto"."""
    if isinstance(ridge, str):
        one_of("ridge", ridge, ["auto"])
        return None
    return 0.0 if _is_zero(ridge) else positive("ridge", ridge)


def _is_zero(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and value == 0


def check_size_options(explained: Any, tolerance: Any) -> None:
    """Check the options of `Selection.suggest_size`."""
    if tolerance is not None and not _is_zero(tolerance):
        positive("tolerance", tolerance)
    if explained is not None and positive("explained", explained) > 1:
        raise ValueError(f"explained must be a share of at most 1, not {explained}.")


def check_validation_options(validate: Any, folds: Any, groups: Any) -> str | None:
    """Check how to validate, and name the option that calls for K-fold, if one does."""
    one_of("validate", validate, ["auto", "loo", "kfold", None])
    given = "groups" if groups is not None else "folds" if folds is not None else None
    if given and validate in ("loo", None):
        raise ValueError(f"{given} can't be used with validate={validate!r}. Use validate='kfold'.")
    return given
