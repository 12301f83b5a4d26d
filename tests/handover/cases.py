"""Submodels of every shape, each with rows to predict, and what pmshrink's own matrix predicts."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from pmshrink.data import Dataset
from pmshrink.data.typical_rows import with_typical
from pmshrink.families import FAMILIES
from pmshrink.results.draws import ParameterDraws
from pmshrink.submodel import Submodel
from tests.fakes import grouped_table, outcome_of, simulated_table

TIME = 0.37

SPLINES = [
    "cr(b, df=4) + bs(a, df=6) + cc(hour, df=3, period=24) + poly(c, 4)",
    "cr(a, df=3, extrapolation='clip') + cr(b, df=3, extrapolation='zero') + poly(c, 2, raw=True)",
    "bs(a, df=4, extrapolation='extend') + bs(b, df=4, degree=2, extrapolation='zero')"
    " + bs(hour, knots=[6, 12], degree=0) + cc(c, 3, None, -2, 2, extrapolation='clip')",
    "cr(log(dose), df=3) + bs(dose, df=5) + I(2 * bs(a, df=3) + 1) + exp(poly(c, 2))",
    "cr(a, df=2) * group + group:poly(c, 2) + cr(b, df=2):bs(dose, df=3) + hour:cr(a, df=2)",
]
EXPRESSIONS = [
    "scale(b) + center(a) + standardize(c) + scale(dose, center=False) + I(a * c) + I(-a ** 2)",
    "a * c + group * flag + C(grade) + grade:a + group:C(grade) + I(c - (a - b) / -b)",
    "I(a > 0) + I((a > 0) + (c <= 0)) + I((a > 0) & ~(c > 1) | (b < 400)) + I(-1 < a < 1)"
    " + I(group == 'top') + I(a * (group != 'low')) + isin(group, ['low', 'x'])"
    " + isin(hour, [1, 2])",
    "C(where(a > 0, 'up', 'down')) + C(c > 0) + C(hour // 8) + I(hour % 5) + I(group == other)"
    " + where(a > 0, log(a), 0) + clip(c, -1, 1) + clip(a, None, 0.5) + round(c, 1)"
    " + round(hour / 2)",
    "abs(a) + absolute(c) + arccos(tanh(a)) + arcsin(sin(c)) + arcsinh(a) + arctan(c) + cbrt(a)"
    " + ceil(c) + floor(a) + cos(a) + cosh(c) + sinh(a) + tan(tanh(c)) + exp2(a) + expm1(c)"
    " + exp10(tanh(a)) + hypot(a, c) + log10(dose) + log1p(dose) + log2(b) + sqrt(dose) + sign(a)"
    " + square(c) + power(dose, 0.3) + maximum(a, c) + minimum(a, 0) + logit(expit(a) / 2)"
    " + logical_and(a > 0, c) + logical_or(a > 1, c > 1) + logical_not(c > 0.5) + I(+a % -2)",
]
AWKWARD = [
    "=cmd|' /C calc'!A0",
    '"""); raise SystemExit #',
    "line\nbreak\ttab\x07",
    "a*",
    "ab",
    "AB",
    "a?",
    "<r>&</r>",
    "_x0041_",
    "{0} \\ é 日本",
    "01",
    "1",
    "long " * 2000 + "1",
    "long " * 2000 + "2",
]


class Case(NamedTuple):
    submodel: Submodel
    rows: pd.DataFrame

    @property
    def groups(self):
        """The option that exports its groups' effects, if it has any."""
        return {"known_groups": bool(self.submodel.design.blocks)}

    @property
    def options(self):
        return {"time": TIME} if self.submodel.family.name == "survival" else {}

    @property
    def expected(self):
        """Rows x results, by a link that is written out here."""
        small, family = self.submodel, self.submodel.family.name
        eta = small.mean_linear_predictor(self.rows)
        if family == "multinomial":
            return softmax(eta, axis=1)
        if family == "ordinal":
            below = expit(small.cutpoints.mean().to_numpy() - eta[:, None])
            return np.diff(below, prepend=0, append=1)
        if family == "survival":
            return 1 - small.exported().baseline_survival(TIME).item() ** np.exp(eta[:, None])
        logs = ["poisson", "negative_binomial", "gamma"]
        links = {"binomial": expit} | dict.fromkeys(logs, np.exp)
        return links.get(family, np.asarray)(eta[:, None])


def made_up(formula, table, **options):
    """A submodel of all the terms, with random draws of about one SD's effect in all.

    It was not projected, so its equation is at the draws' means.
    """
    dataset, rng = Dataset.from_formula(formula, table, **options), np.random.default_rng(0)
    family, design, sds = dataset.family, dataset.design, dataset.X.std(axis=0)

    def drawn(*shape):
        return rng.normal(size=shape) + 0.05 * rng.normal(size=(150, *shape))

    sds = np.where(sds > 0, sds, 1)
    slopes = drawn(len(sds), family.predictors) / sds[:, None]
    slopes /= np.sqrt(max(len(sds), 1))
    intercept = drawn(family.predictors) - np.tensordot(slopes, dataset.X.mean(axis=0), (1, 0))
    named = {k: np.sort(drawn(*np.shape(v))) for k, v in family.guessed(1.0).items()}
    if design.blocks:
        levels = sum(len(each.levels) for each in design.blocks[0].terms)
        named["group_effects"] = drawn(levels, family.predictors)
        named["group_sd"] = np.exp(drawn(len(design.blocks[0].terms)))
        if pairs := design.blocks[0].pairs:
            named["group_correlation"] = np.tanh(drawn(len(pairs))) / len(design.blocks[0].terms)
    draws = ParameterDraws(slopes, {"Intercept": intercept, **named}).reported(family)
    return Submodel(with_typical(design, dataset), dataset.outcome, draws, sds, kl=0, forced=())


def wide_table(family="gaussian"):
    table, rng = simulated_table(family), np.random.default_rng(1)
    return table.assign(
        hour=np.resize(np.arange(24), len(table)),
        dose=rng.lognormal(0, 2, len(table)),
        grade=rng.choice([0, 0.5, 1], len(table)),
        flag=rng.random(len(table)) < 0.4,
        other=rng.choice(["low", "top"], len(table)),
    )


def new_rows(table, gaps):
    """Some as they are, some far outside the training rows, and some with each gap."""
    low = table[:1].assign(a=-4.0, b=10.0, c=-3.5, hour=0, dose=1e-5)
    high = table[:1].assign(a=4.5, b=1200.0, c=3.9, hour=23, dose=900.0)
    blanked = [table[1:2].assign(**{name: np.nan}) for name in ("a", "c", "dose", "group", "grade")]
    return pd.concat([table[:4], low, high, *(blanked if gaps else [])], ignore_index=True)


def _of_formula(right, missing):
    table = wide_table()
    return Case(made_up(f"y ~ {right}", table, missing=missing), new_rows(table, missing != "drop"))


def _of_family(family):
    table = wide_table(family)
    options = {"offset": "log(b / 500)"} if family in ("poisson", "survival", "ordinal") else {}
    formula = f"{outcome_of(family)} ~ cr(a, df=3) + c + group"
    small = made_up(formula, table, family=family, missing="impute", **options)
    return Case(small, new_rows(table, gaps=True))


def _of_groups(family):
    table = grouped_table(family)
    small = made_up("y ~ a + (1 | site/ward) + (1 | rater)", table, family=family)
    others = [table[:1].assign(**new) for new in ({"site": "x"}, {"ward": 7}, {"rater": np.nan})]
    # With several group columns, only an identity link lets the equation take new groups too.
    return Case(small, pd.concat([table[:4], *others * (family == "gaussian")], ignore_index=True))


def _of_one_group(family):
    table = grouped_table(family)
    formula = f"{outcome_of(family)} ~ cr(a, df=2) + (1 | site)"
    small = made_up(formula, table, family=family, offset="c")
    return Case(small, table[:3].assign(site=["s001", "x", None]))


def _of_slopes(family, groups):
    table = grouped_table(family).assign(arm=np.resize(["p", "q", "r"], 120), dose=np.arange(120))
    formula = f"{outcome_of(family)} ~ a + {groups}"
    small = made_up(formula, table.assign(dose=table.dose + 1), family=family, missing="impute")
    rows = table[:7].assign(dose=np.arange(7) + 20)
    others = [rows[:1].assign(**new) for new in ({"site": "x"}, {"site": None})]
    takes_others = family == "gaussian" or "rater" not in groups
    gaps = rows[:1].assign(a=np.nan)
    return Case(small, pd.concat([rows, gaps, *others * takes_others], ignore_index=True))


def _of_unseen():
    table = wide_table()
    small = made_up("y ~ a * group + C(grade)", table, unseen="average")
    return Case(small, pd.concat([table[:3], table[:2].assign(group="new", grade=[0, 7])]))


def _of_codes():
    table = wide_table().assign(clinic=np.resize(["007", "012"], 120), flag=np.resize([0, 1], 120))
    small = made_up("y ~ I(flag == 1) + group + (1 | clinic)", table)
    return Case(small, table[:2])


def _of_awkward_text():
    rng = np.random.default_rng(0)
    names = [*AWKWARD[:3], AWKWARD[-1], "row", "math", "class", "a b", "a_b", "A_B", "offset"]
    table = pd.DataFrame(rng.normal(size=(140, len(names))), columns=names)
    table[AWKWARD[7]] = pd.Categorical(np.resize(AWKWARD, 140))
    table["y"] = pd.Categorical(rng.choice(AWKWARD[:3], 140))
    return Case(made_up("y ~ .", table, family="multinomial"), table[: len(AWKWARD)])


def _of_long_formulas():
    table = wide_table()
    deep, many = "sin(" * 70 + "a" + ")" * 70, list(range(0, 900, 3))
    right = f"{deep} + isin(hour, {many}) + poly(dose, 9) + bs(b, df=20, degree=18)"
    return Case(made_up(f"y ~ {right}", table), table[:4])


def _of_no_terms():
    case = _of_formula("a", "drop")
    small = case.submodel
    draws = replace(small.parameters, slopes=small.parameters.slopes[:, :0])
    bare = Submodel(small.design.restrict([]), small.outcome, draws, np.empty(0), kl=0, forced=())
    return case._replace(submodel=bare)


_MAKERS = {
    **{
        f"{kind} {at}, {missing}": (_of_formula, right, missing)
        for kind, formulas in (("splines", SPLINES), ("expressions", EXPRESSIONS))
        for at, right in enumerate(formulas)
        for missing in ("drop", "impute")
    },
    **{family: (_of_family, family) for family in FAMILIES},
    **{
        f"groups, {family}": (_of_groups, family)
        for family in ("gaussian", "binomial", "multinomial")
    },
    "one group": (_of_one_group, "ordinal"),
    "slopes": (_of_slopes, "gaussian", "(a + log(dose) | site/ward) + (0 + arm | rater)"),
    "slopes, one group": (_of_slopes, "ordinal", "(a + arm || site)"),
    "slopes, classes": (_of_slopes, "multinomial", "(0 + a:b + cr(c, df=2) | site) + (1 | rater)"),
    "codes": (_of_codes,),
    "unseen": (_of_unseen,),
    "awkward text": (_of_awkward_text,),
    "long formulas": (_of_long_formulas,),
    "no terms": (_of_no_terms,),
}
NAMES = list(_MAKERS)


@cache
def case_named(name):
    make, *arguments = _MAKERS[name]
    return make(*arguments)
