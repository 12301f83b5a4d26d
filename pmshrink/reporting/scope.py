"""What a report can say of some training rows. It is settled before any long work."""

import numpy as np

from pmshrink.data import Dataset
from pmshrink.evaluation.few_rows import require_followed
from pmshrink.evaluation.survival_designs import at_asked_time, require_training_time, time_option
from pmshrink.families.survival import Survival
from pmshrink.handover.equation import round_times
from pmshrink.handover.groups import refuse_group_labels

#: The option `time` or `within` with its value, or nothing if risks have no time.
type Horizon = dict[str, float]


def horizon_of(dataset: Dataset, time: float | None, within: float | None) -> Horizon:
    """Check the user's time of the risks, or choose a round one near the median event's.

    None is chosen with delayed entry, where the span is the user's to say.
    """
    family = dataset.family
    at_asked_time(family, time, within)
    if given := {k: x for k, x in (("time", time), ("within", within)) if x is not None}:
        return given
    if not isinstance(family, Survival) or time_option(family) == "within":
        return {}
    if dataset.obs.people is not None:
        return {}
    times = round_times(min((last for *_, last in family.stretches), default=family.last_follow_up))
    return {"time": float(f"{times[np.abs(times - family.median_event_time).argmin()]:.12g}")}


def require_reportable(dataset: Dataset, horizon: Horizon, is_cross_validated: bool) -> None:
    """Refuse a model that names its groups, or a time at which its risks can't be scored."""
    try:
        refuse_group_labels(dataset.design, dataset.outcome, "")
    except ValueError:
        raise ValueError(
            "A report holds no group's label, but a term or the strata of this model name the "
            "groups of its group effects. Fit without that term or those strata."
        ) from None
    family = at_asked_time(dataset.family, horizon.get("time"), horizon.get("within"))
    if time_option(family) == "within" and not horizon and dataset.obs.people is None:
        raise ValueError(
            "With delayed entry, a report needs the span of its risks. Pass within=, for the risk "
            "in so long from each row's entry."
        )
    if is_cross_validated:
        require_training_time(family, dataset)
        require_followed(family, dataset.obs, dataset.weights.units)
