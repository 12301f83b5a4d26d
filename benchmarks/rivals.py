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


def run_r(script: str, files: Mapping[str, Any], *arguments: object) -> str:
    """What a script in jobs/ prints. It gets a folder with these texts and arrays, by columns."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in files.items():
            if isinstance(values, str):
                Path(folder, name).write_text(values)
            else:
                np.asarray(values, float).T.tofile(Path(folder, name))
        path = Path(__file__).with_name("jobs") / script
        return subprocess.check_output(["Rscript", path, folder, *map(str, arguments)], text=True)


def glmnet(
    X: pd.DataFrame, y: Floats, new: pd.DataFrame, family: str, sizes: int = 0
) -> pd.DataFrame:
    """By method: the `terms` kept, and then each new row's linear predictor.

    For survival, `y` has the time and the status as columns. Beside "cv.glmnet" are "lasso:1",
    "relaxed:1" and so on up to `sizes`.
    """
    theirs = "cox" if family == "survival" else family
    printed = run_r("rivals.R", {"X": X, "y": y, "new": new}, len(X), len(new), theirs, sizes)
    table = pd.read_csv(io.StringIO(printed), sep=r"\s+", header=None, index_col=0)
    return table.rename(columns={1: "terms"})


def grouped_lasso(X: pd.DataFrame, codes: Floats, new: pd.DataFrame) -> tuple[int, Floats]:
    """The terms that `cv.glmnet` keeps for all classes, and the new rows x classes."""
    terms, *chances = run_r("grouped.R", {"X": X, "y": codes, "new": new}, len(X), len(new)).split()
    return int(terms), np.array(chances, float).reshape(len(new), -1)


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
