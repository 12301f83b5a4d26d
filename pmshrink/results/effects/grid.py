"""The made-up rows along which one variable's effect is followed."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pmshrink.data.typical import Typical, Value
from pmshrink.results.effects.variables import Setting, Variables, require_few_rows

_POINTS = 101


@dataclass(frozen=True)
class Grid:
    """The values of a variable at which its effect is found, in each stratum of a second one."""

    variable: str
    values: list[Value]
    #: A setting of the second variable for each curve; without one, a single empty setting.
    strata: list[Setting]
    has_levels: bool

    @classmethod
    def of(cls, variables: Variables, variable: Any, values: Any, by: Any) -> Self:
        """Read the user's options `variable`, `values` and `by`."""
        name = variables.name(variable, "variable")
        strata = variables.strata(by, [name])
        if values is None:
            typical = variables.typical(name, "values=[...]")
            values, has_levels = [*typical.levels] or values_across(typical), bool(typical.levels)
        else:
            values = list(dict.fromkeys(variables.values(name, values, "values")))
            has_levels = isinstance(values[0], str)
        require_few_rows(len(values) * len(strata))
        return cls(name, values, strata, has_levels)

    @property
    def by(self) -> str | None:
        return next(iter(self.strata[0]), None)

    @property
    def rows(self) -> list[Setting]:
        """The settings of all points, curve after curve."""
        return [stratum | {self.variable: x} for stratum in self.strata for x in self.values]

    def reference(self, variables: Variables, at: Setting) -> Setting:
        """Find what ratios are against: the user's value, or the reference level or the median.

        Curves for strata with baseline hazards of their own are each against their own stratum.
        """
        found = {}
        for name in [self.variable, *(self.strata[0].keys() - variables.of_strata)]:
            if name in at:
                found[name] = at[name]
            else:
                typical = variables.typical(name, f"at={{{name!r}: ...}}")
                found[name] = typical.levels[0] if typical.levels else typical.value
        return found


def values_across(typical: Typical) -> list[Value]:
    """Choose even steps over a variable's range, and its median, where a ratio's band closes."""
    (low, high), (q1, q3) = typical.bounds, typical.quartiles
    parts = [np.linspace(low, high, _POINTS), np.array([typical.value])]
    # Most of a skewed variable's rows lie within a few of those steps, and its curve bends there.
    for start, end in ((low, q3), (q1, high)):
        if end - start < (high - low) / 5:
            parts.append(np.linspace(start, end, _POINTS // 4 + 1))
    return [*sorted({float(f"{x:.12g}") for x in np.concatenate(parts)})]
