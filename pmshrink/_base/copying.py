"""Copies of objects whose pickles leave something out."""

from copy import deepcopy
from typing import Any, Self


class CopiedWhole:
    """A mixin that makes `copy` and `deepcopy` keep the attributes that pickling omits."""

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(deepcopy(vars(self), memo))
        return twin
