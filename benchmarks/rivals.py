"""What R's packages find from the same rows. Needs Rscript, and Debian's r-cran-* of each."""

import io
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats


def run_r(
    script: str, files: Mapping[str, Any], *arguments: object, timeout: float | None = None
) -> str:
    """What a script in jobs/ prints. It gets a folder with these texts and arrays, by columns."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in files.items():
            if isinstance(values, str):
                Path(folder, name).write_text(values)
            else:
                np.asarray(values, float).T.tofile(Path(folder, name))
        path = Path(__file__).with_name("jobs") / script
        command = ["Rscript", path, folder, *map(str, arguments)]
        return subprocess.check_output(command, text=True, timeout=timeout)


def glmnet(
    X: pd.DataFrame, y: Floats, new: pd.DataFrame, family: str, sizes: int = 0
) -> pd.DataFrame:
    """By method: the `terms` kept, and then the new rows' predictions, one class after another.

    For survival, `y` has the time and the status as columns. Grades and classes get the grouped
    multinomial lasso. Beside "cv.glmnet" are "lasso:1" and so on up to `sizes`, and "seconds".
    """
    theirs = {"survival": "cox", "ordinal": "multinomial"}.get(family, family)
    coded = pd.get_dummies(pd.concat([X, new]), drop_first=True)
    files = {"X": coded[: len(X)], "y": y, "new": coded[len(X) :]}
    printed = run_r("rivals.R", files, len(X), len(new), theirs, sizes)
    table = pd.read_csv(io.StringIO(printed), sep=r"\s+", header=None, index_col=0)
    return table.rename(columns={1: "terms"})


def level_projections(
    family: str, X: Floats, weights: Floats, sets: Sequence[Sequence[int]], tolerance: float = 0
) -> list[Floats]:
    """For each set of columns: the seconds, the loss and the coefficients of polr or multinom.

    `weights` is rows x levels.
    """
    lines = "".join(" ".join(str(1 + at) for at in columns) + "\n" for columns in sets)
    files = {"X": X, "weights": weights, "sets": lines}
    printed = run_r("levels.R", files, len(X), family, tolerance)
    return [np.array(line.split(), float) for line in printed.splitlines()]


def susie(X: pd.DataFrame, y: Floats) -> list[set[str]]:
    """Its credible sets."""
    printed = run_r("susie.R", {"table": np.column_stack([X, y])}, len(X))
    return [set(X.columns[np.array(line.split(), int)]) for line in printed.splitlines()]
