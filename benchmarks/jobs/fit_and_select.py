"""Time a default fit and selection of a pickled table, under whichever pmshrink is on the path."""

import json
import sys
import time
import warnings

import pandas as pd

import pmshrink as pms

table, family = pd.read_pickle(sys.argv[1]), sys.argv[2]
y, offset = table.pop("y"), table.pop("offset") if "offset" in table else None
Model, select = pms.Model, pms.select
for late in ("pmshrink.fit", "pmshrink.refit", "nutpie", "pymc"):  # imports are not timed
    __import__(late)

with warnings.catch_warnings(record=True, action="always") as caught:
    start = time.perf_counter()
    fit = Model(table, y, family=family, offset=offset).fit(seed=1, progress=False)
    fitted = time.perf_counter()
    selection = select(fit, seed=1, progress=False)
    end = time.perf_counter()
    size = selection.suggest_size()
found = {"fit": fitted - start, "select": end - fitted, "total": end - start, "size": size}
troubled = any(warning.category is pms.SamplingWarning for warning in caught)
print(json.dumps(found | {"validation": selection.validation, "converged": not troubled}))
