"""The default panel beside the lasso on real studies: `python -m benchmarks.panels [NAME ...]`.

Everything runs inside five outer folds. Needs Rscript with glmnet. With no name it runs every
study, and draws docs/images/panels.png.
"""

import sys
import warnings
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import gmean

import pmshrink as pms
from benchmarks.rivals import glmnet
from benchmarks.studies import FAMILIES, JUDGING, SHORT_CHAINS, TALL, TUNING, Split, splits
from pmshrink.plots.chart import BLUE, VERMILION, plain_log_ticks

#: The largest size at which searches are compared, and the largest at which the lasso is drawn.
COMPARED, TRACED = 20, 80
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
WIDE = {"tuning": list(TUNING), "judging": list(JUDGING), "all wide": [*TUNING, *JUDGING]}
KINDS = {
    "continuous, binary": ["gaussian", "binomial"],
    "classes, grades": ["multinomial", "ordinal"],
    "survival": ["survival"],
}


def scores(name: str, number: int, split: Split) -> pd.DataFrame:
    """Each method's terms, error and accuracy in one outer fold."""
    warnings.simplefilter("ignore")
    fit = split.model().fit(**SHORT_CHAINS, **QUIET)
    ours = pms.select(fit, **QUIET)
    plain = pms.select(fit, search="plain", validate=None, **QUIET)
    models = [("suggested", ours.submodel())]
    models += [("by elpd alone", ours.submodel(ours.suggest_size(tolerance=4)))]
    for method, path in {"path": ours, "plain": plain}.items():
        models += [(method, path.submodel(size + 1)) for size in range(len(path.ranking))]
    found = [(method, model.size, split.predicted_by(model)) for method, model in models]
    found.append(("reference", split.X.shape[1], reference := split.predicted_by(fit)))
    theirs = glmnet(split.X, split.y, split.new, split.family, TRACED).drop("seconds")
    for label, (terms, *predicted) in theirs.iterrows():
        method, _, size = label.partition(":")
        found.append((method, int(size or terms), np.reshape(predicted, reference.shape, "F")))
    rows = [
        (method, terms, split.error(each), split.accuracy(each)) for method, terms, each in found
    ]
    table = pd.DataFrame(rows, columns=["method", "terms", "error", "accuracy"])
    return table.assign(study=name, fold=number)


def report(found: pd.DataFrame) -> None:
    def show(title: str, table: pd.DataFrame) -> None:
        print(f"\n{title}\n{table.round(3).to_string()}")

    def over_halves(table: pd.DataFrame) -> pd.DataFrame:
        halves = {half: table[table.index.isin(names)] for half, names in WIDE.items()}
        for kind, families in KINDS.items():
            halves[kind] = halves["all wide"].loc[
                lambda t, f=families: t.index.map(FAMILIES).isin(f)
            ]
        means = {half: own.apply(gmean) for half, own in halves.items() if len(own)}
        return pd.DataFrame(means | {"worst": halves["all wide"].max()}).T

    by_method = found.groupby(["method", "study"], sort=False)[["terms", "error", "accuracy"]]
    means, errors = by_method.mean(), by_method.sem()
    lasso, reference = means.loc["cv.glmnet"], means.loc["reference"]
    for method in ("suggested", "by elpd alone"):
        own = means.loc[method]
        ratios = pd.DataFrame(
            {
                "error / lasso's": own.error / lasso.error,
                "terms / lasso's": own.terms.clip(lower=1) / lasso.terms,
                "error / reference's": own.error / reference.error,
            }
        )
        show(method, pd.concat([ratios, over_halves(ratios)]))
    shown = {method: means.loc[method] for method in ("suggested", "cv.glmnet", "reference")}
    show("Means", pd.concat(shown | {"the lasso's SE": errors.loc["cv.glmnet"]}, axis=1))
    small = found[found.terms.between(2, COMPARED)]
    curves = small.pivot_table("error", ["study", "terms"], "method")[["path", "plain", "lasso"]]
    relative = curves.dropna().groupby("study").agg(gmean).div(reference.error, axis=0)
    title = f"Error over the reference's, at 2 to {COMPARED} terms"
    show(title, pd.concat([relative, over_halves(relative)]))


def draw(found: pd.DataFrame, path: Path) -> None:
    names = WIDE["all wide"]
    figure, axes = plt.subplots(3, 5, figsize=(11, 6.6), sharex=True, layout="constrained")
    for ax, name in zip(axes.flat, names, strict=False):
        study = found[found.study == name]
        means = study.groupby("method")[["terms", "error"]].mean()
        curves = study.pivot_table("error", ["method", "terms"], "fold").dropna().mean(axis=1)
        ax.plot(curves["path"], color=BLUE, label="pmshrink, by size")
        ax.plot(*means.loc["suggested"], "o", color=BLUE, ms=8, label="Its default panel")
        ax.plot(curves["lasso"], "--", color=VERMILION, lw=1, label="Lasso, by size")
        ax.plot(*means.loc["cv.glmnet"], "s", color=VERMILION, label="cv.glmnet")
        ax.axhline(means.error["reference"], color="0.4", lw=0.8, label="Full model", zorder=0)
        ax.set(title=name, xscale="log")
        # The end of the lasso's path, which can overfit by far, may run off the top.
        low, high = curves[["path", "lasso"]].min(), max(curves["path"].max(), curves["lasso"][1])
        low = min(low, *means.error[["reference", "suggested"]])
        high = max(high, means.error["suggested"])
        ax.set_ylim(low - 0.08 * (high - low), high + 0.08 * (high - low))
        ax.tick_params(labelbottom=True)
        plain_log_ticks(ax.xaxis)
        ax.set_xticks([1, 3, 10, 30, 100])
        ax.spines[["top", "right"]].set_visible(False)
    axes.flat[-1].legend(*ax.get_legend_handles_labels(), loc="center", frameon=False)
    axes.flat[-1].axis("off")
    figure.supxlabel("Terms")
    figure.supylabel("Held-out error")
    figure.savefig(path, dpi=110)


def main(names: list[str]) -> pd.DataFrame:
    jobs = (
        joblib.delayed(scores)(name, number, split)
        for name in names or [*WIDE["all wide"], *TALL]
        for number, split in enumerate(splits(name))
    )
    return pd.concat(joblib.Parallel(-1)(jobs), ignore_index=True)


if __name__ == "__main__":
    report(results := main(sys.argv[1:]))
    if not sys.argv[1:]:
        draw(results, Path(__file__).parents[1] / "docs/images/panels.png")
