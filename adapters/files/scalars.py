"""Unquoted YAML scalars, read as kubectl reads them (YAML 1.1, without base 60).

`no` is false and `010` is 8, but a label that is written so means its text. JSON cannot hold both readings, so such
a scalar becomes `[[MARK, text]]`. No field of a manifest has that type, and `lenient` picks the reading that fits.
"""

import math
import re

from msgspec import Raw

MARK = "gangpack:unquoted"
NULLS = frozenset(("", "~", "null", "Null", "NULL"))
BOOLEANS = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
}
_JSON_NUMBER = re.compile(r"(?:0|-?[1-9][0-9]{0,39}|-0(?=\.))(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 64


def to_json(text: str) -> object:
    """What to encode for an unquoted scalar. A number keeps its digits."""
    if text in NULLS:
        return None
    if text in ("true", "false"):
        return text == "true"
    if _JSON_NUMBER.fullmatch(text):
        return Raw(text.encode())
    return text if isinstance(meaning(text), str) else [[MARK, text]]


def marked_text(value: object) -> str | None:
    match value:
        case [[mark, str(text)]] if mark == MARK:
            return text
    return None


def meaning(text: str) -> bool | int | float | str:
    if text in BOOLEANS:
        return BOOLEANS[text]
    if len(text) > _LONGEST_NUMBER or text[:1] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text
