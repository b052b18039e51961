"""Takes a fork back to an earlier state, for far less than a new fork costs."""

from collections.abc import Container
from copy import copy
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ...kernels.compare import changed_items
from .arrays import Array
from .forking import CHANGING, Mutable, holds_changing, plain

_ABSENT = object()
#: Arrays with fewer bytes are copied whole.
_LARGE = 1 << 14


class _Patch(NamedTuple):
    """A large array, its shadow, and what the shadow held before it was last brought up to date."""

    array: Array
    shadow: Array
    places: Array
    before: Array


class _Savepoint:
    """Owns what objects held at one moment. An object is entered, by its id, before it can first change."""

    def __init__(self, shadows: dict[int, Array]) -> None:
        self.contents: dict[int, tuple[Any, Any]] = {}
        self.patches: dict[int, _Patch] = {}
        #: By the id of a logged dict and a key: the dict, and the value that the key had.
        self.entries: dict[tuple[int, Any], tuple[dict[Any, Any], Any]] = {}
        #: A copy of each large array, as it was at the latest savepoint that has it.
        self.shadows = shadows.copy()

    def watch(self, value: Any) -> None:
        if not isinstance(value, CHANGING) or type(value) is _LoggedDict:
            return
        if isinstance(value, MethodType):
            self.watch(value.__self__)
        elif isinstance(value, Mutable):
            self._watch_dict(vars(value), True)
        elif isinstance(value, dict):
            self._watch_dict(value, holds_changing(value))
        elif isinstance(value, np.ndarray):
            self._watch_array(value)
        elif id(value) not in self.contents:
            self.contents[id(value)] = value, copy(value)

    def _watch_dict(self, mapping: dict[Any, Any], deep: bool) -> None:
        if id(mapping) not in self.contents:
            self.contents[id(mapping)] = mapping, dict(mapping)
            for each in mapping.values() if deep else ():
                self.watch(each)

    def _watch_array(self, array: Array) -> None:
        key = id(array)
        if key in self.contents or key in self.patches or not array.flags.writeable:
            return
        if array.nbytes < _LARGE or not array.flags.c_contiguous:
            self.contents[key] = array, plain(array).copy()
            return
        items = plain(array).reshape(-1)
        if (shadow := self.shadows.get(key)) is None:
            # The spare room at the end of a table is mostly zeros, which cost no memory while they are only read.
            shadow = self.shadows[key] = items.copy() if items.dtype == object else np.zeros(len(items), items.dtype)
            places = changed_items(items, shadow)
            shadow[places], places = items[places], np.zeros(0, np.intp)
        else:
            places = changed_items(items, shadow)
        self.patches[key] = _Patch(array, shadow, places, shadow[places])
        shadow[places] = items[places]

    def restore(self, but: Container[int] = ()) -> None:
        """`but` has the ids of large arrays that are about to be taken further back anyway."""
        for (_, key), (mapping, old) in self.entries.items():
            if old is _ABSENT:
                dict.pop(mapping, key, None)
            else:
                dict.__setitem__(mapping, key, old)
        self.entries.clear()
        for target, old in self.contents.values():
            if isinstance(target, dict):
                target.clear()
                dict.update(target, old)
            elif isinstance(target, set):
                target.clear()
                target.update(old)
            elif isinstance(target, np.ndarray):
                plain(target)[...] = old
            else:
                target[:] = old
        for array, shadow, _, _ in (each for key, each in self.patches.items() if key not in but):
            items = plain(array).reshape(-1)
            places = changed_items(items, shadow)
            items[places] = shadow[places]

    def discard(self) -> None:
        """After `restore`: hand the shadows back to the savepoint before."""
        for _, shadow, places, before in self.patches.values():
            shadow[places] = before


class _LoggedDict(dict[Any, Any]):
    """Tells the latest savepoint of each key that changes and each value that is handed out, so it needs no copy."""

    __slots__ = ("savepoints",)
    savepoints: list[_Savepoint]

    def _changing(self, key: Any) -> None:
        for latest in self.savepoints[-1:]:
            latest.entries.setdefault((id(self), key), (self, self._lent(dict.get(self, key, _ABSENT))))

    def _lent(self, value: Any) -> Any:
        if self.savepoints and isinstance(value, CHANGING):
            self.savepoints[-1].watch(value)
        return value

    def _lend_all(self) -> None:
        for value in dict.values(self) if holds_changing(self) else ():
            self._lent(value)

    def __getitem__(self, key: Any) -> Any:
        return self._lent(dict.__getitem__(self, key))

    def get(self, key: Any, default: Any = None) -> Any:
        return self._lent(dict.get(self, key, default))

    def values(self) -> Any:
        self._lend_all()
        return dict.values(self)

    def items(self) -> Any:
        self._lend_all()
        return dict.items(self)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._changing(key)
        dict.__setitem__(self, key, value)

    def __delitem__(self, key: Any) -> None:
        self._changing(key)
        dict.__delitem__(self, key)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        self._changing(key)
        return self._lent(dict.setdefault(self, key, default))

    def pop(self, key: Any, *default: Any) -> Any:
        self._changing(key)
        return self._lent(dict.pop(self, key, *default))

    def popitem(self) -> tuple[Any, Any]:
        key = next(reversed(self), None)
        return key, self.pop(key)

    def update(self, other: Any = (), /, **more: Any) -> None:
        for key, value in dict(other, **more).items():
            self[key] = value

    def __ior__(self, other: Any) -> "_LoggedDict":  # type: ignore[misc]
        self.update(other)
        return self

    def clear(self) -> None:
        for key in self:
            self._changing(key)
        dict.clear(self)


class UndoLog:
    """Owns a stack of savepoints of one Mutable and of all that it holds.

    Objects are restored in place, so references to them stay good. A restored key may come later in its dict's order.
    """

    def __init__(self, root: Mutable) -> None:
        self._root = root
        self._savepoints: list[_Savepoint] = []
        self._log_dicts(root, {})

    def _log_dicts(self, owner: Mutable, seen: dict[int, tuple[Any, Any]]) -> None:
        """`seen` keeps what it has met alive, so that no id comes twice."""
        seen[id(owner)] = owner, owner
        for name, value in vars(owner).items():
            if isinstance(value, Mutable) and id(value) not in seen:
                self._log_dicts(value, seen)
            elif type(value) is dict:
                if id(value) not in seen:
                    logged = _LoggedDict(value)
                    logged.savepoints = self._savepoints
                    seen[id(value)] = value, logged
                vars(owner)[name] = seen[id(value)][1]

    def save(self) -> int:
        """Returns the new savepoint's number."""
        savepoint = _Savepoint(self._savepoints[-1].shadows if self._savepoints else {})
        savepoint.watch(self._root)
        self._savepoints.append(savepoint)
        return len(self._savepoints) - 1

    def restore(self, number: int) -> None:
        """Go back to a savepoint, which can be used again. Later ones are dropped."""
        while len(self._savepoints) > number + 1:
            later = self._savepoints.pop()
            later.restore(but=self._savepoints[number].patches)
            later.discard()
        self._savepoints[number].restore()

    def close(self) -> None:
        """Drop every savepoint. They and the logged dicts refer to each other, which would keep the arrays alive."""
        self._savepoints.clear()
