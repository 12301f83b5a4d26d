"""What R's packages predict from the same rows. Needs Rscript, and Debian's r-cran-glmnet."""

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats


def glmnet(
    X: pd.DataFrame, y: Floats, new: pd.DataFrame, family: str, sizes: int = 0
) -> pd.DataFrame:
    """By method: the `terms` kept, and then each new row's linear predictor.

    For survival, `y` has the time and the status as columns. Beside "cv.glmnet" are "lasso:1",
    "relaxed:1" and so on up to `sizes`.
    """
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "y": y, "new": new}.items():
            np.asarray(values, float).T.tofile(Path(folder, name))
        script = Path(__file__).with_name("jobs") / "rivals.R"
        theirs = "cox" if family == "survival" else family
        command = ["Rscript", script, folder, str(len(X)), str(len(new)), theirs, str(sizes)]
        printed = subprocess.check_output(command, text=True)
    table = pd.read_csv(io.StringIO(printed), sep=r"\s+", header=None, index_col=0)
    return table.rename(columns={1: "terms"})


def susie(X: pd.DataFrame, y: Floats) -> list[set[str]]:
    """Its credible sets. Needs Debian's r-cran-susier."""
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([X, y]).T.tofile(path := Path(folder, "table"))
        script = Path(__file__).with_name("jobs") / "susie.R"
        printed = subprocess.check_output(["Rscript", script, path, str(len(X))], text=True)
    return [set(X.columns[np.array(line.split(), int)]) for line in printed.splitlines()]
