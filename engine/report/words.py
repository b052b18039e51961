"""Counts and lists, as messages give them."""

from collections.abc import Iterable

_NAMES_SHOWN = 4


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str]) -> str:
    listed = list(names)
    rest = len(listed) - _NAMES_SHOWN
    return ", ".join(listed[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")
