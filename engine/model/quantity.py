"""Kubernetes quantities, in exact integers."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ..errors import InputError
from .rows import MAX_AMOUNT, Amounts

#: Resource names with their quantities as written: text, a number or null.
Quantities = dict[str, Any]

_MAX_LENGTH = 100
_MAX_MILLIS = MAX_AMOUNT * 1000
#: From here on, nine places would be past the limit.
_WHOLE_FACTOR = 10**12
_SYNTAX = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?[0-9]+))?")
_BINARY = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, None: 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def millis(value: object) -> int:
    """A quantity in thousandths, rounded up as the API server does. Negative ones are refused."""
    if isinstance(value, str):
        return _parse(value)
    if value is None:
        return 0
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _parse(str(value))
    raise InputError(f"{value!r:.{_MAX_LENGTH}} is not a quantity")


@lru_cache(maxsize=4096)
def _parse(text: str, places: int = 3) -> int:
    match = _SYNTAX.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if match is None or not (match[2] or match[3]):
        raise InputError(f"{text[:_MAX_LENGTH]!r} is not a quantity")
    sign, whole, fraction, binary, decimal, exponent = match.groups()
    digits = int(whole + (fraction or ""))
    if sign == "-" and digits:
        raise InputError(f"{text!r} is negative")
    if binary:
        digits <<= 10 * ("KMGTPE".index(binary) + 1)
    power = places - len(fraction or "") + (int(exponent) if exponent else _POWERS_OF_TEN[decimal])
    # No text is long enough for a larger power to change the outcome.
    power = max(-2 * _MAX_LENGTH, min(power, 2 * _MAX_LENGTH))
    result: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    if result > _MAX_MILLIS and not binary:
        raise InputError(f"{text!r} is more than {MAX_AMOUNT}")
    return min(result, _MAX_MILLIS)


def factor(value: object) -> float:
    """A quantity that may be negative, to the nine places that Kubernetes keeps."""
    text = str(value).strip()
    whole = millis(text.removeprefix("-")) / 1000
    size = whole if whole > _WHOLE_FACTOR else _parse(text.removeprefix("-"), 9) / 10**9
    return -size if text.startswith("-") else size


def rounded(resource: str, thousandths: int) -> int:
    """CPU in millicores, all else rounded up to whole units."""
    return min(thousandths if resource == "cpu" else -(-thousandths // 1000), MAX_AMOUNT)


def amount(resource: str, value: object) -> int:
    return rounded(resource, millis(value))


def all_millis(quantities: Mapping[str, object], field: str) -> dict[str, int]:
    result = {}
    for resource, value in quantities.items():
        try:
            result[resource] = millis(value)
        except InputError as error:
            raise InputError(f"{field}[{resource}]: {error}") from None
    return result


def rounded_amounts(thousandths: Mapping[str, int]) -> Amounts:
    return tuple([(resource, rounded(resource, value)) for resource, value in sorted(thousandths.items()) if value])


def amounts(quantities: Mapping[str, object], field: str = "resources") -> Amounts:
    """A resource list as the model holds it. `field` names it in errors."""
    return rounded_amounts(all_millis(quantities, field))


def all_amounts(quantities: Mapping[str, object], field: str) -> dict[str, int]:
    """Unlike `amounts`, it keeps zeros."""
    return {resource: rounded(resource, value) for resource, value in all_millis(quantities, field).items()}


def quantity(resource: str, amount: float) -> str:
    """An amount as people write it."""
    if resource == "cpu":
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix, unit in _BINARY:
            if amount >= unit and (amount % unit == 0 or amount >= 10 * unit):
                return f"{amount / unit:.2f}".rstrip("0").rstrip(".") + suffix
    return f"{amount:.3f}".rstrip("0").rstrip(".")
