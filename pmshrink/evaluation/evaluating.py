"""`evaluate`: score a result on new rows, or by cross-validation."""

from typing import Any

from pmshrink._base.options import Seed, flag, fraction, generator, worker_count
from pmshrink.data.weights import checked_weight_type
from pmshrink.evaluation.baseline import require_same_outcome, require_same_rows
from pmshrink.evaluation.by_group import reported_groups
from pmshrink.evaluation.cross_validation import cross_validated
from pmshrink.evaluation.few_rows import require_followed
from pmshrink.evaluation.held_together import groups_to_hold_out
from pmshrink.evaluation.new_rows import NewRows
from pmshrink.evaluation.result import Evaluation
from pmshrink.evaluation.survival_designs import at_asked_time, require_training_time
from pmshrink.evaluation.trained_model import TrainedModel, training_rows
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
    within: float | None = None,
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
    """Measure how well a fit or a submodel predicts, alone or against a baseline.

    Without `data`, the training rows are cross-validated: the model is refitted in each fold,
    and a selected submodel's search is repeated there. Either way, an interval is for what
    `result` itself would score on new rows.

    Parameters
    ----------
    result : Fit, Submodel or Reference
        The model to score. A `Reference` is cross-validated, by LOO unless it has ``refit``.
    data : data frame or array, optional
        New rows. For a selected submodel, the rows that it was selected on are refused, and
        so are any that recalibrated it.
    y, status : column name or array, optional
        The new rows' outcomes: for survival, the time and the status. By default, the columns
        named at fitting.
    time : float, optional
        For survival: also score the risks of the event by this time.
    within : float, optional
        In place of `time`, with delayed entry: score the risks in so long from each row's entry.
        Both need one row a person.
    baseline : Fit, Submodel, Reference or Model, optional
        A model of the same outcome, to score on the same rows and folds. Differences are paired.
        A `Model` is fitted first, with the default settings.
    exported : bool
        Score a submodel's equation, as ``to_python`` and ``to_excel`` give it, in place of its
        ``predict``. A baseline that is a submodel is scored likewise.
    weights, offset, trials : column name, array or number, optional
        The new rows' weights, offset and trials; by default, the columns named at fitting.
    weight_type : {"frequency", "sampling", "likelihood"}, optional
        As for :class:`pmshrink.Model`. Needed unless the weights are all 0 or 1, or are the column
        named at fitting, which keeps its meaning.
    groups : column name, array or False, optional
        Rows with the same label are held out together, and count as one unit in the intervals.
        By default, cross-validation uses the groups that :func:`pmshrink.select` was given for
        `result` or `baseline`. False holds out single rows even so, to score known groups.
        A person's rows always stay together.
    by : column name or array, optional
        Also report the measures for each of these groups of rows, such as each centre.
    folds : int or scikit-learn splitter, optional
        The folds of the cross-validation; by default 5.
    seed : int or numpy.random.Generator, optional
        Makes a cross-validation repeatable, whatever `n_jobs` and joblib's backend are.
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
    _require_kinds(result, baseline, exported := flag("exported", exported))
    given: dict[str, Any] = {"result": result}
    if baseline is not None:
        given["baseline"] = baseline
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
    families = [at_asked_time(outcome.family, time, within) for outcome in outcomes]
    families = [family.timed_like(families[0]) for family in families]
    for_folds, for_baseline = rng.spawn(2)

    def fitted() -> dict[str, Any]:
        """Give the models by role, fitting a baseline `Model`. Call it after every cheap check."""
        if isinstance(baseline, Model):
            fit = baseline.fit(seed=for_baseline, progress=progress, n_jobs=n_jobs)
            return {"result": result, "baseline": fit}
        return given

    columns = {"y": y, "status": status, "weights": weights, "offset": offset, "trials": trials}
    _refuse_mixed_options(data, folds, columns | {"weight_type": checked_weight_type(weight_type)})
    if data is not None:
        rows = NewRows(outcomes, families, data, groups, weight_type, columns)
        labels = None if by is None else reported_groups(rows.evaluated.labels(by, "by"), by)
        return Evaluation(rows.performance(fitted(), exported), alpha, labels, rows.evaluated)
    training = training_rows("result", result)
    if baseline is not None:
        require_same_rows(training, training_rows("baseline", baseline))
    for (role, model), family in zip(given.items(), families, strict=True):
        require_training_time(family, training_rows(role, model))
    require_followed(families[0], training.obs, training.weights.units)
    held_together = groups_to_hold_out(training, given, groups)
    labels = None if by is None else reported_groups(training.labels(by, "by"), by)
    models = [TrainedModel(role, x, families[0], exported) for role, x in fitted().items()]
    performance = cross_validated(models, folds, held_together, for_folds, n_jobs, progress)
    return Evaluation(performance, alpha, labels, training.kept_rows)


def _require_kinds(result: object, baseline: object, exported: bool) -> None:
    def refusal(requirement: str, given: object) -> TypeError:
        hints = {Model: " Call its fit() first.", Selection: " Pass one of its submodel()s."}
        return TypeError(f"{requirement}, not {type(given).__name__}.{hints.get(type(given), '')}")

    if not isinstance(result, Fit | Submodel | Reference):
        raise refusal("result must be a Fit, a Submodel or a Reference", result)
    if not isinstance(baseline, Fit | Submodel | Reference | Model | None):
        raise refusal("baseline must be a Fit, a Submodel, a Reference or a Model", baseline)
    if exported and not isinstance(result, Submodel):
        raise ValueError(
            f"exported=True scores a submodel's equation, and a {type(result).__name__} has "
            "none. Pass a selection's submodel(), or one from project(), or leave exported out."
        )


def _refuse_mixed_options(data: Any, folds: Any, columns: dict[str, Any]) -> None:
    given = [name for name, value in columns.items() if value is not None]
    if data is None and given:
        raise ValueError(
            f"{given[0]} describes new rows, but data is None. Cross-validation takes it from the "
            "training rows."
        )
    if data is not None and folds is not None:
        raise ValueError("folds is for cross-validation, and data for new rows. Give only one.")
