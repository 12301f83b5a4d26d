"""A Bambi model's rows, outcome and candidate terms, or why it can't be a reference."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.text import listed
from pmshrink.data import Dataset
from pmshrink.selection.references.bambi_outcome import BambiOutcome
from pmshrink.selection.references.bambi_terms import (
    AS_A_COLUMN,
    OWN_CANDIDATES,
    Detail,
    Translator,
)
from pmshrink.selection.references.structure import left_by_candidates


class Match(NamedTuple):
    """The family, link and parameters that stand for one of Bambi's families."""

    family: str
    link: str
    #: Our name for each of Bambi's parameters.
    parameters: dict[str, str]


FAMILIES = {
    "gaussian": Match("gaussian", "identity", {"sigma": "sigma"}),
    "t": Match("student_t", "identity", {"sigma": "sigma", "nu": "nu"}),
    "bernoulli": Match("binomial", "logit", {}),
    "binomial": Match("binomial", "logit", {}),
    "poisson": Match("poisson", "log", {}),
    "negativebinomial": Match("negative_binomial", "log", {"alpha": "phi"}),
    "gamma": Match("gamma", "log", {"alpha": "shape"}),
    "cumulative": Match("ordinal", "logit", {"threshold": "cutpoints"}),
    "categorical": Match("multinomial", "softmax", {}),
}
# The share of a column's variance that rounding can leave outside a span that holds it.
_ROUNDING = 1e-10


class BambiData(NamedTuple):
    """A Bambi model's dataset, and how its rows and terms match Bambi's."""

    dataset: Dataset
    #: The place of each of the dataset's rows among those that Bambi fitted.
    rows: Ints
    #: Our name for each of Bambi's terms, by its name and by its alias.
    term_names: dict[str, str]
    #: For each of the design's group terms, Bambi's term and the place among that one's columns.
    group_terms: list[tuple[Any, int]]


def predictor_of(model: Any) -> Any:
    """Get the part of a Bambi model that holds the terms."""
    return model.parameters[model.family.likelihood.parent]


def columns_of(term: Any) -> Floats:
    """Get the values of one of Bambi's common terms, as rows x columns."""
    return np.asarray(term.data, float).reshape(len(term.data), -1)


def group_values(term: Any) -> Floats:
    """Get what a group term's effects are multiplied by, as rows x columns."""
    return np.asarray(term.predictor, float).reshape(len(term.predictor), -1)


def read_data(model: Any, formula: str | None) -> BambiData:
    """Make a dataset of a Bambi model's rows, with its own terms or `formula` as candidates."""
    _refuse_other_models(model)
    predictor = predictor_of(model)
    used = model.data.columns.intersection(list(predictor.design.model.var_names))
    fitted = model.data[used].notna().all(axis=1).to_numpy()
    group_terms = list(predictor.group_specific_terms.values())
    slopes = [term.term.expr for term in group_terms if term.kind != "intercept"]
    sloped = frozenset(each.name for slope in slopes for each in slope.components)
    translator = Translator(model.data[fitted], sloped=sloped)
    outcome = BambiOutcome(model, list(predictor.offset_terms.values()), fitted)
    groups = translator.group_terms(group_terms)

    def data_with(candidates: list[str], names: dict[str, str]) -> BambiData:
        terms = " + ".join([*groups, *candidates]) or "1"
        dataset = Dataset.from_formula(
            f"{outcome.code} ~ {terms}",
            outcome.table,
            family=FAMILIES[model.family.name].family,
            missing="raise" if fitted.all() else "drop",
            **outcome.options,
        )
        if outcome.name:
            dataset = replace(dataset, outcome=replace(dataset.outcome, name=outcome.name))
        rows = (np.cumsum(fitted) - 1)[dataset.kept]
        return BambiData(dataset, rows, names, _matched(dataset, rows, group_terms, translator))

    if formula is not None:
        return data_with([_right_side(formula)], {})
    terms = [*predictor.common_terms.values(), *predictor.hsgp_terms.values()]
    for detail in Detail:
        codes = [replace(translator, detail=detail).term(term) for term in terms]
        names = {n: c for t, c in zip(terms, codes, strict=True) for n in (t.name, t.alias) if n}
        data = data_with(codes, names)
        if not (beyond := [term.name for term in terms if not _is_spanned(term, data)]):
            return data
    raise ValueError(
        f"Bambi computes {listed(beyond)} otherwise than pmshrink does. {OWN_CANDIDATES}"
    )


def _matched(
    dataset: Dataset, rows: Ints, terms: list[Any], translator: Translator
) -> list[tuple[Any, int]]:
    """Find the column of Bambi's group terms that each of the dataset's group terms equals."""
    found: dict[int, tuple[Any, int]] = {}
    for block in dataset.obs.blocks:
        ours = [set(name.split(":")) for name in block.grouping_names]
        for term in terms:
            theirs = set(":".join(translator.group_columns(term)).split(":"))
            for place, column in enumerate(group_values(term)[rows].T):
                gaps = np.abs(block.values.T - column).max(axis=1)
                equal = np.flatnonzero(gaps <= _ROUNDING * np.abs(column).max()).tolist()
                same = [at for at in equal if ours[at] == theirs]
                if not same or same[0] in found:
                    raise ValueError(
                        f"Bambi computes ({term.name}) otherwise than pmshrink does. {AS_A_COLUMN}"
                    )
                found[same[0]] = term, place
        if extra := [name for at, name in enumerate(block.names) if at not in found]:
            raise ValueError(
                f"formula has effects of {listed(extra)}, which the Bambi model lacks."
            )
    return [found[at] for at in sorted(found)]


def _right_side(formula: Any) -> str:
    if not isinstance(formula, str):
        raise TypeError(f'formula must be text such as "~ a + b", not {type(formula).__name__}.')
    outcome, tilde, terms = formula.partition("~")
    if tilde and outcome.strip():
        raise ValueError(
            f'The model gives the outcome, so write only the terms: "~ a + b", not {formula!r}.'
        )
    return terms if tilde else formula


def _is_spanned(term: Any, data: BambiData) -> bool:
    columns = columns_of(term)[data.rows]
    spread = columns.var(axis=0)
    return bool((left_by_candidates(data.dataset, columns) <= _ROUNDING * spread)[spread > 0].all())


def _refuse_other_models(model: Any) -> None:
    if not hasattr(model, "response_term"):
        raise TypeError(
            f"model must be a bambi.Model, from Bambi 0.21 on, not {type(model).__name__}."
        )
    name, parent = model.family.name, model.family.likelihood.parent
    if name not in FAMILIES:
        raise ValueError(
            f"pmshrink has no counterpart of Bambi's {name} family. Fit the model with one of "
            f"{', '.join(FAMILIES)}."
        )
    if (link := model.family.link[parent].name) != FAMILIES[name].link:
        raise ValueError(
            f"A {name} reference can't have the {link} link. Fit the model with "
            f'link="{FAMILIES[name].link}".'
        )
    if varying := [each for each in model.conditional_parameters if each != parent]:
        raise ValueError(
            f"The model has a formula for {listed(varying)}, but a submodel has one value of it "
            "for all rows. Fit the model without that formula."
        )
    for kind in ("censored", "truncated", "constrained"):
        if getattr(model.response_term, f"is_{kind}"):
            raise ValueError(
                f"A {kind} outcome, {model.response_term.name}, is not supported. Fit the plain "
                'outcome, or for times to an event use pmshrink.Model with family="survival".'
            )
    for term in predictor_of(model).group_specific_terms.values():
        _refuse_other_groups(term)


def _refuse_other_groups(term: Any) -> None:
    mean, sd = term.prior.args.get("mu", 0), term.prior.args.get("sigma")
    if term.prior.name != "Normal" or not hasattr(sd, "args") or np.any(mean != 0):
        raise ValueError(
            f"The effects of ({term.name}) have the prior {term.prior}, but a submodel's are "
            'normal around 0. Fit the model with Prior("Normal", mu=0, sigma=Prior(...)).'
        )
