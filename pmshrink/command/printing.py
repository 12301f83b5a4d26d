"""What the command prints beside the library's summaries."""

import sys
from typing import Any

import pandas as pd

from pmshrink.families.survival import Survival
from pmshrink.fit import Fit
from pmshrink.model import Model
from pmshrink.results.report.escaping import for_text
from pmshrink.submodel import Submodel

_ROWS_SHOWN = 8


def print_meaning(model: Model) -> None:
    """Print what the model took the table to mean."""
    data = model.dataset
    event = "" if data.outcome.event is None else f", event {data.outcome.event!r}"
    outcome = f"Outcome: {data.outcome.name} ({data.family.name}{event})"
    if data.family.classes:
        outcome += f", {data.family.outcome_type.facts(data.obs, data.weights.units)['Levels']}"
    else:
        outcome += f", mean {data.obs.mean:.6g}"
    lines = [f"Rows: {len(data.X):,}", outcome]
    lines += [f"Terms: {', '.join(term.name for term in data.design.terms)}", "Column means:"]
    means = zip(data.design.column_names, model.scaling.mean, strict=True)
    lines += [f"  {name}: {mean:.6g}" for name, mean in means]
    print(*map(for_text, lines), sep="\n")
    # Apart from the result, so that two spellings of one table print the same.
    for note in data.notes:
        print(for_text(note), file=sys.stderr)


def print_predictions(fit: Fit, small: Submodel, horizon: dict[str, Any]) -> None:
    """Print the submodel's predictions for a few training rows, beside their outcomes."""
    data = fit.model.dataset
    if isinstance(data.family, Survival) and not horizon:
        return
    rows = data.table.iloc[:: max(1, len(data.X) // _ROWS_SHOWN)].head(_ROWS_SHOWN)
    if data.family.classes:
        shown, what = small.predict(rows), "probabilities for some training rows"
    else:
        shown = small.predict_interval(rows, kind="mean", **horizon)
        shown.insert(0, "predicted", small.predict(rows, **horizon))
        shown["full model"] = fit.predict(rows, **horizon)
        what = "mean outcome"
        for option, time in horizon.items():
            what = f"risk {'by' if option == 'time' else option} {time:.4g}"
        what += " for some training rows, with 95% intervals"
    roles = {"observed": "y", "status": "status"}
    sources = data.outcome.sources
    known = {name: sources[role].series(rows) for name, role in roles.items() if role in sources}
    print(f"The submodel's {what}:")
    shown = pd.concat([pd.DataFrame(known, rows.index), shown], axis=1)
    print(shown.to_string(float_format="{:.4g}".format))
