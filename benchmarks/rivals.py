"""What R's packages predict from the same rows. Needs Rscript, and Debian's r-cran-glmnet."""

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats


def glmnet(X: pd.DataFrame, y: Floats, new: pd.DataFrame, family: str) -> pd.DataFrame:
    """By method: the `terms` kept, and then each new row's linear predictor.

    For survival, `y` has the time and the status as columns.
    """
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "y": y, "new": new}.items():
            np.asarray(values, float).T.tofile(Path(folder, name))
        script = Path(__file__).with_name("jobs") / "rivals.R"
        theirs = "cox" if family == "survival" else family
        command = ["Rscript", script, folder, str(len(X)), str(len(new)), theirs]
        printed = subprocess.check_output(command, text=True)
    table = pd.read_csv(io.StringIO(printed), sep=r"\s+", header=None, index_col=0)
    return table.rename(columns={1: "terms"})
