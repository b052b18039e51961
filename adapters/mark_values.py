"""Numbers and flags written as the text of a label or annotation (a *mark*)."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec

from ..engine.errors import InputError

Value = TypeVar("Value")
Marks = Mapping[str, str]

INT32_MAX = 2**31 - 1
_FLAGS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)


def number(marks: Marks, key: str, lowest: int = 0, highest: int = INT32_MAX) -> int | None:
    text = marks.get(key)
    if text is None:
        return None
    digits = text[1:] if text.startswith(("+", "-")) else text
    if len(digits) < 20 and digits.isascii() and digits.isdigit() and lowest <= (value := int(text)) <= highest:
        return value
    raise InputError(f"{key}: {text!r} is not a whole number from {lowest} to {highest}")


def flag(marks: Marks, key: str) -> bool | None:
    """Accepts the spellings that Go's `strconv.ParseBool` does."""
    text = marks.get(key)
    if text is None:
        return None
    if text not in _FLAGS:
        raise InputError(f"{key}: {text!r} is neither true nor false")
    return _FLAGS[text]


def decoded(marks: Marks, key: str, decoder: msgspec.json.Decoder[Value]) -> Value | None:
    """A mark that holds JSON."""
    try:
        return decoder.decode(marks[key]) if key in marks else None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{key}: {error}") from None
