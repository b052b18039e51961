"""What Kubernetes adds to CEL for device selectors: quantities, versions and some functions of strings."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from celpy.celtypes import BoolType, DoubleType, IntType, ListType, MapType, StringType, UintType
from celpy.evaluation import CELEvalError, base_functions, operator_in

from ..errors import InputError
from ..model.quantity import millis

_VERSION = re.compile(r"(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")
_LONGEST = 10_000
_NUMBERS: dict[type, Callable[[Any], float]] = {IntType: int, UintType: int, DoubleType: float}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Quantity:
    thousandths: int


@dataclass(frozen=True)
class Version:
    numbers: tuple[int, int, int]
    #: Ordered as Semantic Versioning says: a release comes after its pre-releases, and numbers before words.
    stage: tuple[tuple[int, int, str], ...]


def quantity(text: str) -> Quantity:
    try:
        size = millis(str.__str__(text).removeprefix("-"))
        return Quantity(-size if text.startswith("-") else size)
    except InputError as error:
        raise ValueError(str(error)) from None


def semver(text: str) -> Version:
    match = _VERSION.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r:.80} is not a version")
    parts = match[4].split(".") if match[4] else ()
    stage = tuple((0, int(part), "") if part.isdigit() else (1, 0, part) for part in parts)
    return Version((int(match[1]), int(match[2]), int(match[3])), stage or ((2, 0, ""),))


def _compare(left: Any, right: Any) -> int:
    if type(left) is not type(right) or type(left) not in (Quantity, Version):
        raise TypeError("no such overload")
    one, other = tuple(vars(left).values()), tuple(vars(right).values())
    return (one > other) - (one < other)


def _parses(parse: Callable[[str], object]) -> Callable[[str], BoolType]:
    def test(text: str) -> BoolType:
        try:
            parse(text)
        except ValueError:
            return BoolType(False)
        return BoolType(True)

    return test


def _thousandths(value: Any) -> int:
    return int(value) * 1000 if isinstance(value, IntType) else int(value.thousandths)


def _as_integer(value: Quantity) -> IntType:
    if value.thousandths % 1000:
        raise ValueError("not an integer")
    return IntType(value.thousandths // 1000)


def _plus(left: Any, right: Any) -> Any:
    result = left + right
    if isinstance(result, str | bytes | list) and len(result) > _LONGEST:
        raise OverflowError("too long")
    return ListType(result) if isinstance(result, list) else result


def _contains(item: Any, container: Any) -> Any:
    if isinstance(container, MapType) and not isinstance(item, CELEvalError):
        return BoolType(item in container)
    return operator_in(item, container)


def _comparison(name: str, compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    """Numbers compare whatever their types. Other values of different types are unequal, and have no order."""

    def evaluate(left: Any, right: Any) -> Any:
        if type(left) is type(right) or isinstance(left, CELEvalError) or isinstance(right, CELEvalError):
            return base_functions[name](left, right)
        if type(left) in _NUMBERS and type(right) in _NUMBERS:
            return BoolType(compare(*(_NUMBERS[type(each)](each) for each in (left, right))))
        if isinstance(left, MapType) and isinstance(right, MapType):
            return base_functions[name](left, right)
        return (
            BoolType(compare is operator.ne)
            if compare in (operator.eq, operator.ne)
            else CELEvalError("no such overload")
        )

    return evaluate


def _string(value: Any) -> Any:
    return StringType(str(bool(value)).lower()) if isinstance(value, BoolType) else StringType(value)


def _ascii(change: Callable[[bytes], bytes]) -> Callable[[str], StringType]:
    return lambda text: StringType(change(text.encode()).decode())


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"_{sign}_": _comparison(f"_{sign}_", compare) for sign, compare in _COMPARISONS.items()},
    "string": _string,
    "_+_": _plus,
    "_in_": _contains,
    "quantity": quantity,
    "semver": semver,
    "isQuantity": _parses(quantity),
    "isSemver": _parses(semver),
    "compareTo": lambda left, right: IntType(_compare(left, right)),
    "isGreaterThan": lambda left, right: BoolType(_compare(left, right) > 0),
    "isLessThan": lambda left, right: BoolType(_compare(left, right) < 0),
    "add": lambda left, right: Quantity(left.thousandths + _thousandths(right)),
    "sub": lambda left, right: Quantity(left.thousandths - _thousandths(right)),
    "isInteger": lambda value: BoolType(value.thousandths % 1000 == 0),
    "asInteger": _as_integer,
    "asApproximateFloat": lambda value: DoubleType(value.thousandths / 1000),
    "major": lambda value: IntType(value.numbers[0]),
    "minor": lambda value: IntType(value.numbers[1]),
    "patch": lambda value: IntType(value.numbers[2]),
    "lowerAscii": _ascii(bytes.lower),
    "upperAscii": _ascii(bytes.upper),
    "trim": lambda text: StringType(text.strip()),
}
