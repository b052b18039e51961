"""Counts, lists, names and times, as messages give them."""

from collections.abc import Iterable
from datetime import UTC, datetime

_NAMES_SHOWN = 4


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str]) -> str:
    listed = list(names)
    rest = len(listed) - _NAMES_SHOWN
    return ", ".join(listed[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def printable(text: str) -> str:
    """Escapes whatever a terminal would act on or hide, line breaks and changes of direction included."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def qualified(namespace: str | None, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def moment(seconds: float) -> str:
    """As RFC 3339, within the years that it can write."""
    return datetime.fromtimestamp(min(max(seconds, 0), 253_402_300_799), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
