"""The RE2 patterns that select nodes. A match takes at most a name's length times the program's size."""

from collections.abc import Iterable
from typing import Any

from ..errors import InputError

MAX_PATTERN_LENGTH = 65_536
#: Over all the patterns of one Domain.
MAX_PROGRAM_SIZE = 100_000


def compiled(pattern: str) -> Any:
    """Raises InputError with the cause alone; the caller names the field."""
    import re2

    if not 1 <= len(pattern) <= MAX_PATTERN_LENGTH:
        raise InputError(f"has {len(pattern)} characters, not from 1 to the limit of {MAX_PATTERN_LENGTH}")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0]
        text = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        raise InputError(f"RE2 refuses it: {text[:200]}") from None


def first_fault(patterns: Iterable[str]) -> tuple[int, str] | None:
    """For the patterns of one Domain: the place of the first that cannot be used, and why."""
    size = 0
    for place, pattern in enumerate(patterns):
        try:
            size += compiled(pattern).programsize
        except InputError as error:
            return place, str(error)
        if size > MAX_PROGRAM_SIZE:
            return place, f"the patterns compile to more than the limit of {MAX_PROGRAM_SIZE} steps"
    return None
