"""Small panels from wide data: `python -m benchmarks.panels [NAME ...]`.

Our two searches beside the lasso, the relaxed lasso and abess, with everything inside the outer
folds. Needs Rscript with glmnet, and `pip install abess`. With no name it runs every study, and
draws docs/images/panels.png.
"""

import sys
import warnings
from pathlib import Path

import abess
import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import gmean

import pmshrink as pms
from benchmarks.rivals import glmnet
from benchmarks.studies import REAL, SIMULATED, Split, splits
from pmshrink.plots.canvas import COLOURS, DASHES

REPEATS, LARGEST = 2, 20
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
METHODS = {
    "new_rows": "pmshrink",
    "plain": "Plain search",
    "lasso": "Lasso",
    "relaxed": "Relaxed lasso",
    "abess": "abess",
}


def best_subset(split: Split, size: int) -> np.ndarray:
    kinds = {"gaussian": abess.LinearRegression, "binomial": abess.LogisticRegression}
    model = kinds.get(split.family, abess.CoxPHSurvivalAnalysis)(support_size=[size])
    model.fit(split.X.to_numpy(), split.y)
    return split.new.to_numpy() @ model.coef_ + (split.family != "survival") * model.intercept_


def scores(name: str, number: int, split: Split) -> pd.DataFrame:
    warnings.simplefilter("ignore")
    fit = split.model().fit(**QUIET)
    ours, plain = pms.select(fit, **QUIET), pms.select(fit, search="plain", validate=None, **QUIET)
    small = ours.submodel()
    rows = [("reference", 0, split.error_of(fit)), ("suggested", small.size, split.error_of(small))]
    for size in range(1, LARGEST + 1):
        rows.append(("new_rows", size, split.error_of(ours.submodel(size))))
        rows.append(("plain", size, split.error_of(plain.submodel(size))))
        rows.append(("abess", size, split.error(best_subset(split, size))))
    theirs = glmnet(split.X, split.y, split.new, split.family, LARGEST).drop("seconds")
    for label, (terms, *eta) in theirs.iterrows():
        method, _, size = label.partition(":")
        rows.append((method, int(size or terms), split.error(np.array(eta))))
    return pd.DataFrame(rows, columns=["method", "size", "error"]).assign(study=name, split=number)


def report(found: pd.DataFrame) -> None:
    def show(title: str, table: pd.DataFrame) -> None:
        print(f"\n{title}\n{table.round(3).to_string()}")

    def of(method: str, column: str = "error") -> pd.Series:
        return found[found.method == method].set_index(["study", "split"])[column]

    reference = of("reference").groupby("study", sort=False).mean()
    curves = found[found.method.isin(METHODS)].pivot_table("error", ["study", "size"], "method")
    relative = curves.div(reference, axis=0, level="study")[list(METHODS)]
    for size in (2, 3, 5):
        at = relative.xs(size, level="size").loc[reference.index]
        show(f"Error over the reference's, at {size} terms", at.T.assign(mean=at.mean()).T)
    excess = relative.query("size >= 2").groupby("study").mean().loc[reference.index] - 1
    means = {"real": excess[excess.index.isin(REAL)].mean(), "all": excess.mean()}
    show("Excess over the reference, sizes 2 to 20", excess.T.assign(**means).T)
    table = {}
    for method in ("suggested", "cv.glmnet"):
        table[f"{method} terms"] = of(method, "size").groupby("study").mean()
        table[f"{method} error"] = of(method).groupby("study").mean()
    # A repeat of the folds has the same rows, so it doesn't make a real study's error any smaller.
    independent = pd.Series({name: 5 if name in REAL else 5 * REPEATS for name in reference.index})
    table["its se"] = of("cv.glmnet").groupby("study").std() / np.sqrt(independent)
    gaps = of("suggested") - of("cv.glmnet")
    table["se of the gap"] = gaps.groupby("study").std() / np.sqrt(independent)
    table = pd.DataFrame(table).loc[reference.index].assign(reference=reference)
    show("The default submodel beside cv.glmnet", table)
    for what in ("terms", "error"):
        print(
            f"Ratio of {what}: {gmean(table[f'suggested {what}'] / table[f'cv.glmnet {what}']):.3f}"
        )


def draw(found: pd.DataFrame, path: Path) -> None:
    figure, axes = plt.subplots(2, 4, figsize=(11, 5.6), sharex=True, layout="constrained")
    for ax, (name, study) in zip(axes.flat, found.groupby("study", sort=False), strict=True):
        curves = study[study.method.isin(METHODS)].pivot_table("error", "size", "method")
        for at, (method, label) in enumerate(METHODS.items()):
            style = {"color": COLOURS[at], "linewidth": 1.2 if at else 2.2, "zorder": 5 - at}
            ax.plot(curves[method], DASHES[at % 4], label=label, **style)
        reference = study[study.method == "reference"].error.mean()
        ax.axhline(reference, color="0.4", linewidth=0.8, label="All columns", zorder=0)
        # Only abess, which overfits by far on some studies, may run off the top.
        low, high = min(reference, curves.min().min()), curves.drop(columns="abess").max().max()
        ax.set(title=name, xticks=[1, 5, 10, 15, 20])
        ax.set_ylim(low - 0.05 * (high - low), high + 0.2 * (high - low))
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Terms")
    figure.supylabel("Held-out error")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    figure.savefig(path, dpi=110)


def main(names: list[str]) -> pd.DataFrame:
    jobs = (
        joblib.delayed(scores)(name, number, split)
        for name in names or [*REAL, *SIMULATED]
        for number, split in enumerate(splits(name, REPEATS))
    )
    return pd.concat(joblib.Parallel(-1)(jobs), ignore_index=True)


if __name__ == "__main__":
    report(results := main(sys.argv[1:]))
    if not sys.argv[1:]:
        draw(results, Path(__file__).parents[1] / "docs/images/panels.png")
