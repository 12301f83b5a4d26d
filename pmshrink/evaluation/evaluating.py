"""`evaluate`: score a result on new rows, or by cross-validation."""

from typing import Any

import pandas as pd

from pmshrink._base.options import Seed, flag, fraction, generator, positive, worker_count
from pmshrink.data.weights import checked_weight_type
from pmshrink.evaluation.baseline import require_same_outcome, require_same_rows
from pmshrink.evaluation.by_group import reported_groups
from pmshrink.evaluation.cross_validation import cross_validated
from pmshrink.evaluation.exported import exported_roles
from pmshrink.evaluation.few_rows import require_followed
from pmshrink.evaluation.held_together import groups_to_hold_out
from pmshrink.evaluation.new_rows import NewRows
from pmshrink.evaluation.result import Evaluation
from pmshrink.evaluation.scored_columns import ScoredColumns
from pmshrink.evaluation.subject import Subject, training_rows
from pmshrink.fit import Fit
from pmshrink.model import Model
from pmshrink.selection import Reference, Selection
from pmshrink.submodel import Submodel


def evaluate(
    result: Fit | Submodel | Reference,
    data: Any = None,
    y: Any = None,
    *,
    status: Any = None,
    time: float | None = None,
    baseline: Fit | Submodel | Reference | Model | None = None,
    exported: bool = False,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    trials: Any = None,
    groups: Any = None,
    by: Any = None,
    folds: Any = None,
    seed: Seed = None,
    alpha: float = 0.05,
    progress: bool = True,
    n_jobs: int | None = None,
) -> Evaluation:
    """How well a fit or a submodel predicts, alone or against a baseline.

    Without `data`, the training rows are cross-validated: the model is refitted in each fold,
    and a selected submodel's search is repeated there. Either way, an interval is for what
    `result` itself would score on new rows.

    Parameters
    ----------
    result : Fit, Submodel or Reference
        The model to score. A `Reference` is cross-validated, by LOO unless it has ``refit``.
    data : data frame or array, optional
        New rows. Those that chose a selected submodel are refused.
    y, status : column name or array, optional
        The new rows' outcomes: for survival, the time and the status. By default, the columns
        named at fitting.
    time : float, optional
        For survival: also score the risks of the event by this time.
    baseline : Fit, Submodel, Reference or Model, optional
        A model of the same outcome, to score on the same rows and folds. Differences are paired.
        A `Model` is fitted first, with the default settings.
    exported : bool
        Score a submodel's equation, as ``to_python`` and ``to_excel`` give it, in place of its
        ``predict``. A baseline that is a submodel is scored likewise.
    weights, offset, trials : column name, array or number, optional
        Those of the new rows. By default, the columns named at fitting.
    weight_type : {"frequency", "sampling", "likelihood"}, optional
        As for :class:`pmshrink.Model`. Needed unless the weights are all 0 or 1, or are the column
        named at fitting, which keeps its meaning.
    groups : column name, array or False, optional
        Rows with the same label are held out together, and count as one unit in the intervals.
        By default a cross-validation takes those that :func:`pmshrink.select` was given for
        `result` or `baseline`. False holds out single rows even so, to score known groups.
    by : column name or array, optional
        Also report the measures for each of these groups of rows, such as each centre.
    folds : int or scikit-learn splitter, optional
        The folds of the cross-validation; by default 5.
    seed : int or numpy.random.Generator, optional
        Repeats a cross-validation, whatever `n_jobs` and joblib's backend are.
    alpha : float
        The probability outside each interval.
    progress : bool
        Show a progress bar while refitting.
    n_jobs : int, optional
        The number of cores to use; by default all.

    Returns
    -------
    Evaluation
    """
    rng, n_jobs, progress = generator(seed), worker_count(n_jobs), flag("progress", progress)
    alpha = fraction("alpha", alpha)
    _require_kinds(result, baseline)
    given: dict[str, Any] = {"result": result} | (
        {} if baseline is None else {"baseline": baseline}
    )
    equations = exported_roles(given, flag("exported", exported))
    if data is not None and any(isinstance(model, Reference) for model in given.values()):
        raise ValueError(
            "A Reference has draws for its own rows only, so it can't score data. Leave data out "
            "to cross-validate it, or project it onto its terms first."
        )
    outcomes = [
        model.dataset.outcome if isinstance(model, Model | Reference) else model.outcome
        for model in given.values()
    ]
    if baseline is not None:
        require_same_outcome(*outcomes)
    families = [o.family if time is None else o.family.at(positive("time", time)) for o in outcomes]
    families = [family.timed_like(families[0]) for family in families]
    for_folds, for_baseline = rng.spawn(2)

    def fitted() -> dict[str, Any]:
        """Called once the input is checked, as fitting takes long."""
        if isinstance(baseline, Model):
            fit = baseline.fit(seed=for_baseline, progress=progress, n_jobs=n_jobs)
            return {"result": result, "baseline": fit}
        return given

    def reported(labels: pd.Series | None) -> pd.Series | None:
        return (
            None
            if labels is None
            else reported_groups(labels, by if isinstance(by, str) else "group")
        )

    columns = {"y": y, "status": status, "weights": weights, "offset": offset, "trials": trials}
    _refuse_mixed_options(data, folds, columns | {"weight_type": checked_weight_type(weight_type)})
    if data is not None:
        rows = NewRows(outcomes, families, data, groups, by, weight_type, columns)
        labels = reported(rows.by)
        return Evaluation(rows.scorecard(fitted(), equations), alpha, labels, rows.columns)
    training = training_rows("result", result)
    if baseline is not None:
        require_same_rows(training, training_rows("baseline", baseline))
    require_followed(families[0], training.obs, training.weights.units)
    held_together = groups_to_hold_out(training, given, groups)
    labels = reported(None if by is None else training.labels(by, "by"))
    subjects = [Subject(role, x, families[0], role in equations) for role, x in fitted().items()]
    card = cross_validated(subjects, folds, held_together, for_folds, n_jobs, progress)
    return Evaluation(card, alpha, labels, ScoredColumns.of(training))


def _require_kinds(result: object, baseline: object) -> None:
    hints = {Model: " Call its fit() first.", Selection: " Pass one of its submodel()s."}
    for role, given, fine, kinds in (
        ("result", result, Fit | Submodel | Reference, "a Fit, a Submodel or a Reference"),
        (
            "baseline",
            baseline,
            Fit | Submodel | Reference | Model | None,
            "a Fit, a Submodel, a Reference or a Model",
        ),
    ):
        if not isinstance(given, fine):
            hint = hints.get(type(given), "")
            raise TypeError(f"{role} must be {kinds}, not {type(given).__name__}.{hint}")


def _refuse_mixed_options(data: Any, folds: Any, columns: dict[str, Any]) -> None:
    given = [name for name, value in columns.items() if value is not None]
    if data is None and given:
        raise ValueError(
            f"{given[0]} describes new rows, but data is None. Cross-validation takes it from the "
            "training rows."
        )
    if data is not None and folds is not None:
        raise ValueError("folds is for cross-validation, and data for new rows. Give only one.")
