"""The squares and products of the terms with group slopes, which a new group's equation gains.

The variance between groups is quadratic in the slopes' columns. Under any link but the identity it
moves a new group's mean outcome, which an equation can only follow with these further terms.
"""

from dataclasses import replace
from itertools import combinations_with_replacement, product
from math import prod

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.design import Design
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.parts import Part
from pmshrink.data.terms import Term
from pmshrink.families import Family

#: The names of the two terms that each product multiplies.
type Products = tuple[tuple[str, str], ...]


def slope_products(design: Design, family: Family) -> Products:
    """List the products of terms that the variance between a model's groups depends on."""
    if family.has_identity_link:
        return ()
    terms = [design.terms[at] for at in design.sloped_terms]
    owners = {name: term for term in terms if _has_all_cells(design, term) for name in term.columns}
    sloped = (columns for block in design.blocks for _, columns in block.sloped)
    sets = [dict.fromkeys(owners[name] for name in own if name in owners) for own in sloped]
    found: dict[frozenset[Term], tuple[str, str]] = {}
    for a, b in (pair for own in sets for pair in combinations_with_replacement(own, 2)):
        # An indicator is its own square.
        if a != b or not a.recipe or not all(design.parts[n].levels for n, _ in a.recipe):
            found.setdefault(frozenset([a, b]), (a.name, b.name))
    return tuple(found.values())


def design_with(design: Design, products: Products) -> Design:
    """Append a term for each product to a design."""
    terms, parts = list(design.terms), dict(design.parts)

    def recipe(term: Term) -> tuple[tuple[int, bool], ...]:
        if term.recipe:
            return term.recipe
        name, number = term.variables[0], max(parts, default=-1) + 1
        parts[number] = Part(Expression.column(name), None, ((design.fills or {}).get(name, 0.0),))
        return ((number, False),)

    for pair in products:
        a, b = (design.terms[at] for at in _positions(design, pair))
        names = [f"{x}:{y}" for x, y in [pair, *product(a.columns, b.columns)]]
        while any({term.name, *term.columns}.intersection(names) for term in terms):
            names = [f"{name}'" for name in names]
        variables = tuple(dict.fromkeys(a.variables + b.variables))
        terms.append(Term(names[0], tuple(names[1:]), variables, (), recipe(a) + recipe(b)))
    return replace(design, terms=tuple(terms), parts=parts)


def multiplied_columns(design: Design, products: Products) -> Ints:
    """Find the two columns of the design that each of the products' columns multiplies."""
    sides = ([design.columns_of([at]) for at in _positions(design, pair)] for pair in products)
    return np.array([cell for own in sides for cell in product(*own)], np.intp).reshape(-1, 2)


def product_values(design: Design, products: Products, X: Floats) -> Floats:
    """Compute the products' columns from `X`, whose last axis has the design's columns."""
    return X[..., multiplied_columns(design, products)].prod(axis=-1)


def _positions(design: Design, pair: tuple[str, str]) -> list[int]:
    return [design.find([name], "A product")[0] for name in pair]


def _has_all_cells(design: Design, term: Term) -> bool:
    """Tell whether a term has no reference cell. A recipe can't multiply a term that has one."""
    return len(term.columns) == prod(len(design.parts[n].suffixes(f)) for n, f in term.recipe)
