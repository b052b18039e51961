"""Copies the engine's state, sharing everything in it that never changes."""

from array import array
from copy import copy
from types import MethodType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item")


class Mutable:
    """Marks the classes whose instances a fork must copy, and an undo log must watch.

    All that such an object changes in place is in its attributes: other Mutables, arrays, and dicts, sets and lists.
    The values of a dict are of one kind, and may be any of these. Sets and lists hold only what never changes.
    """


#: What can change in place.
CHANGING = (Mutable, dict, set, list, np.ndarray, array, MethodType)


def holds_changing(mapping: dict[Any, Any]) -> bool:
    return isinstance(next(iter(dict.values(mapping)), None), CHANGING)


def plain(values: NDArray[Any]) -> NDArray[Any]:
    """Records as bytes, which NumPy copies many times faster than it does field by field."""
    return values.view((np.void, values.itemsize)) if values.dtype.names else values


def forked(original: Item, copies: dict[int, Any]) -> Item:
    """`copies` maps the id of each object that is copied already to its copy."""
    value: Any = original
    if id(value) in copies or not isinstance(value, CHANGING):
        return copies.get(id(value), original)  # type: ignore[no-any-return]
    result: Any
    if isinstance(value, Mutable):
        result = copies[id(value)] = object.__new__(type(value))
        vars(result).update({name: forked(each, copies) for name, each in vars(value).items()})
    elif isinstance(value, MethodType):
        result = MethodType(value.__func__, forked(value.__self__, copies))
    elif isinstance(value, np.ndarray):
        result = plain(value).copy().view(value.dtype)
    elif isinstance(value, dict):
        result = value.copy()
        if holds_changing(value):
            result.update(
                {key: each.copy() if type(each) is set else forked(each, copies) for key, each in value.items()}
            )
    else:
        result = copy(value)
    copies[id(value)] = result
    return result  # type: ignore[no-any-return]
