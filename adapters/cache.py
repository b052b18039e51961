"""Clusters repeat a few templates many times, so a reader converts each distinct one once."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import msgspec

from ..engine.model.rows import Labels

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)

#: A hashable stand-in for decoded JSON. Unlike a tuple, it tells `true` from `1`.
fingerprint = msgspec.json.Encoder().encode

#: An entry counts as its key's bytes plus `_ENTRY_BYTES`.
GENERATION_BYTES = 16 << 20
_ENTRY_BYTES = 200


class TemplateCache:
    """Owns what one reader has converted, so that equal parts of rows are one object. Nobody may change those.

    It keeps two generations: when the young one is full, what has not been used since the last time is dropped.
    Threads need no lock, since the worst that a race does is to convert a template twice.
    """

    def __init__(self) -> None:
        self._young: dict[Hashable, Any] = {}
        self._old: dict[Hashable, Any] = {}
        self._size = 0

    def get(self, key: Hashable, size: int) -> Any:
        """The value that was put, or None. `size` is the key's, in bytes."""
        value = self._young.get(key)
        if value is None and (value := self._old.get(key)) is not None:
            self.put(key, value, size)
        return value

    def put(self, key: Hashable, value: T, size: int) -> T:
        self._size += size + _ENTRY_BYTES
        if self._size > GENERATION_BYTES:
            self._old, self._young, self._size = self._young, {}, size
        self._young[key] = value
        return value

    def converted(self, convert: Callable[..., T], *arguments: object) -> T:
        """What a pure function gives for arguments that were decoded from JSON. An error is raised each time."""
        text = fingerprint(arguments)
        value: T | None = self.get(key := (convert, text), len(text))
        return self.put(key, convert(*arguments), len(text)) if value is None else value

    def shared(self, value: H) -> H:
        """The first seen of the values that equal this string, or this part of a row."""
        known: H | None = self._young.get(value)
        if known is None:
            known = self.put(value, self._old.get(value, value), len(fingerprint(value)))
        return known

    def labels(self, labels: Labels) -> Labels:
        """The first seen of the dicts that equal this one."""
        return self.converted(dict, labels)
