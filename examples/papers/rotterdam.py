"""Breast cancer relapse, fitted in Rotterdam and validated on GBSG: a paper, in ./rotterdam/."""

import sys
from pathlib import Path

import pandas as pd

import pmshrink as pms

USAGE = "Usage: rotterdam.py rotterdam.csv gbsg.csv. Write both from R's survival package."
cohort, gbsg = map(pd.read_csv, sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(USAGE)
years = cohort.rtime.where(cohort.recur == 1, cohort.dtime) / 365.25
cohort["years"], cohort["status"] = years.clip(upper=5), (cohort.recur | cohort.death) * (years < 5)
gbsg["size"] = pd.cut(gbsg["size"], [0, 20, 50, 999], labels=["<=20", "20-50", ">50"])
gbsg["years"] = gbsg.rfstime / 365.25
labels = {"size": "Size (mm)", "nodes": "Nodes", "age": "Age", "hormon": "Hormone therapy"}
labels |= {"pgr": "PgR", "er": "ER", "I(grade == 3)": "Grade 3", "status": "relapse or death"}
usual = "Surv(years, status) ~ C(size, reference='<=20') + log2(nodes + 1) + I(grade == 3)"
more = "+ cr(age, df=3) + meno + log2(pgr + 1) + log2(er + 1) + hormon"
fit = pms.Model.from_formula(usual + more, cohort).fit(seed=1)
selection = pms.select(fit, seed=1)
small, baseline = selection.submodel(), pms.Model.from_formula(usual, cohort)
report = pms.evaluate(small, gbsg, time=5, baseline=baseline, seed=1)

(out := Path("rotterdam")).mkdir(exist_ok=True)
for name, result in {"fit": fit, "selection": selection}.items():
    (out / f"{name}.txt").write_text(str(result.summary(labels=labels)), "utf-8")
small.effects(exponentiate=True, labels=labels).to_csv(out / "hazard_ratios.csv")
pd.concat([report.table, report.at_threshold(0.4)]).to_csv(out / "performance.csv")
(out / "equation.txt").write_text(small.equation(labels=labels), "utf-8")
(out / "points.txt").write_text(str(small.points(time=5, labels=labels)), "utf-8")
(out / "calculator.py").write_text(small.to_python(time=5, labels=labels), "utf-8")
small.to_excel(out / "calculator.xlsx", time=5, labels=labels)
for plot in (pms.plot_performance, pms.plot_stability, pms.plot_effect):
    pms.save_plot(plot(selection, labels=labels), out / f"{plot.__name__}.png")
for plot in (pms.plot_roc, pms.plot_calibration, pms.plot_decision_curve, pms.plot_residuals):
    pms.save_plot(plot(report, labels=labels), out / f"{plot.__name__}.png")
pms.save_plot(pms.plot_survival(small, gbsg, risk_groups=3), out / "plot_survival.png")
