"""Simulated rows whose true risks are known, and dcurves' net benefits for them.

dcurves needs an older pandas, so its answers are recorded. To make them again, run this file in
an environment with dcurves alone: `python tests/evaluation/known_risks.py`.
"""

import numpy as np
import pandas as pd

TIME, THRESHOLDS = 0.75, [0.05, 0.2, 0.35, 0.5, 0.65, 0.8]

#: From dcurves 1.1.7, by outcome and then by the column of risks or the policy.
DCURVES = {
    "y": {
        "of_y": [0.388289474, 0.29125, 0.189423077, 0.11, 0.029285714, 0.005],
        "all": [0.386842105, 0.271875, 0.103846154, -0.165, -0.664285714, -1.9125],
    },
    "died": {
        "of_death": [0.327915508, 0.231664322, 0.193661503, 0.124082664, 0.066284555, 0.035631136],
        "all": [0.326255343, 0.199928219, 0.01529627, -0.280114849, -0.828735498, -2.200287122],
    },
}


def patients(rows=400, seed=0):
    """`y` has the risk `of_y`, and `died` by `TIME` the risk `of_death`. Times have many ties."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    eta = -0.7 + table.a + 0.5 * table.b
    event = np.ceil(40 * rng.exponential(np.exp(-eta))) / 40
    censoring = np.ceil(40 * rng.uniform(0, 2, rows)) / 40
    return table.assign(
        of_y=1 / (1 + np.exp(-eta)),
        of_death=1 - np.exp(-TIME * np.exp(eta)),
        y=1 * (rng.logistic(size=rows) < eta),
        time=np.minimum(event, censoring),
        died=1 * (event <= censoring),
    )


if __name__ == "__main__":
    from dcurves import dca

    timed = {"time": TIME, "time_to_outcome_col": "time"}
    recorded = {}
    for outcome, risk, options in (("y", "of_y", {}), ("died", "of_death", timed)):
        found = dca(patients(), outcome, [risk], THRESHOLDS, **options).set_index("model")
        recorded[outcome] = {
            name: found.net_benefit[name].astype(float).round(9).tolist() for name in (risk, "all")
        }
    print(recorded)
