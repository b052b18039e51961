"""Copies the engine's state, sharing everything in it that never changes."""

from array import array
from collections import Counter
from copy import copy
from types import MethodType
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")


class Mutable:
    """Marks the classes whose instances a fork must copy."""


_COPIED = (Mutable, dict, set, list, np.ndarray, array, MethodType)


def forked(original: Item, copies: dict[int, Any]) -> Item:
    """`copies` maps the id of each object that is copied already to its copy. Containers hold one kind of value."""
    value: Any = original
    if id(value) in copies or not isinstance(value, _COPIED):
        return copies.get(id(value), original)  # type: ignore[no-any-return]
    result: Any
    if isinstance(value, Mutable):
        result = copies[id(value)] = object.__new__(type(value))
        vars(result).update({name: forked(each, copies) for name, each in vars(value).items()})
    elif isinstance(value, MethodType):
        result = MethodType(value.__func__, forked(value.__self__, copies))
    elif isinstance(value, np.ndarray) and value.dtype.names:
        result = value.view(np.uint8).copy().view(value.dtype)
    elif (
        isinstance(value, dict)
        and not isinstance(value, Counter)
        and isinstance(next(iter(value.values()), 0), _COPIED)
    ):
        result = {key: each.copy() if type(each) is set else forked(each, copies) for key, each in value.items()}
    else:
        result = copy(value)
    copies[id(value)] = result
    return result  # type: ignore[no-any-return]
