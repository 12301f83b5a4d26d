"""Time a selection from saved draws and record its paths, under the pmshrink on the path."""

import json
import sys
import time
import warnings

import numpy as np

import pmshrink as pms
from pmshrink.selection import procedure

saved, options = np.load(sys.argv[1]), json.loads(sys.argv[2])
reference = pms.Reference(
    *(saved[name] for name in ("X", "y", "eta")),
    family=str(saved["family"]),
    dispersion=saved.get("dispersion"),
)
forward_search, paths, select = procedure.forward_search, [], pms.select


def recorded(*arguments):
    found = forward_search(*arguments)
    paths.extend([[int(term) for term in path] for path in found])
    return found


procedure.forward_search = recorded
warnings.simplefilter("ignore")
times = []
for _ in range(1 if options["validate"] else 7):
    paths.clear()
    start = time.process_time()
    select(reference, clusters=20, seed=1, progress=False, n_jobs=1, **options)
    times.append(time.process_time() - start)
print(json.dumps({"seconds": np.median(times), "paths": paths}))
