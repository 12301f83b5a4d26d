"""Five-year risk of death in primary biliary cholangitis: every table and figure, in ./pbc/."""

import sys
from pathlib import Path

import pandas as pd

import pmshrink as pms

USAGE = 'Usage: pbc.py pbc.csv. In R: write.csv(survival::pbc, "pbc.csv", row.names=FALSE)'
patients = pd.read_csv(sys.argv[1] if len(sys.argv) == 2 else sys.exit(USAGE))
patients["years"] = patients.time / 365.25
patients["status"] = patients.status.map({0: "alive", 1: "transplant", 2: "death"})
labels = {"age": "Age (years)", "bili": "Bilirubin (mg/dl)", "log2(bili)": "log2 bilirubin"}
labels |= {"stage": "Stage", "edema": "Oedema", "albumin": "Albumin (g/dl)"}
usual = "Surv(years, status) ~ age + log2(bili)"
more = "+ sex + ascites + hepato + spiders + C(edema) + stage + albumin + protime + platelet"
more += "+ log2(copper) + log2(chol) + log2(trig) + log2(ast) + log2(`alk.phos`)"
causes = {"event": "death", "censored": "alive"}  # so a transplant competes with death
fit = pms.Model.from_formula(usual + more, patients, **causes, missing="multiple").fit(seed=1)
selection = pms.select(fit, seed=1)
small, baseline = selection.submodel(), pms.Model.from_formula(usual, patients, **causes)
report = pms.evaluate(small, time=5, baseline=baseline, seed=1)  # imputes, fits and searches again

(out := Path("pbc")).mkdir(exist_ok=True)
for name, result in {"fit": fit, "selection": selection}.items():
    (out / f"{name}.txt").write_text(str(result.summary(labels=labels)), "utf-8")
small.effects(exponentiate=True, labels=labels).to_csv(out / "hazard_ratios.csv")
pd.concat([report.table, report.at_threshold(0.3)]).to_csv(out / "performance.csv")
(out / "equation.txt").write_text(small.equation(labels=labels), "utf-8")
(out / "calculator.py").write_text(small.to_python(time=5, labels=labels), "utf-8")
small.to_excel(out / "calculator.xlsx", time=5, labels=labels)
for plot in (pms.plot_performance, pms.plot_stability, pms.plot_effect):
    pms.save_plot(plot(selection, labels=labels), out / f"{plot.__name__}.png")
for plot in (pms.plot_roc, pms.plot_calibration, pms.plot_decision_curve, pms.plot_residuals):
    pms.save_plot(plot(report, labels=labels), out / f"{plot.__name__}.png")
pms.save_plot(pms.plot_survival(small), out / "plot_survival.png")
