"""Reads single cells. A spelling that could mean two things is refused."""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from ....adapters.files.sheet import Sheet

T = TypeVar("T")
#: Turns a cell that is not empty into its value, or raises a ValueError that says what is wrong with it.
Parser = Callable[[Any, Sheet], T]

_NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_GROUPED_BY_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' \xa0\u202f\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,](\d+))?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]+(\d\d?)(:.*?)(?: ?UTC)?)?")


def _ambiguous(cell: str) -> ValueError:
    return ValueError(f"{cell!r} could be a fraction or thousands; save it without digit grouping, with 2 decimals")


def _spelled(cell: str, sheet: Sheet) -> float:
    cell = cell.replace("\u2212", "-")
    if _PLAIN.fullmatch(cell):
        # Spreadsheets use semicolons where the comma is the decimal mark.
        if sheet.delimiter == ";" and _GROUPED_BY_POINT.fullmatch(cell):
            raise _ambiguous(cell)
        return float(cell)
    if match := _GROUPED.fullmatch(cell):
        mark, decimals = match.groups()
        if mark == "," and cell.count(",") == 1 and not decimals:
            raise _ambiguous(cell)
        whole = cell[: match.start(2) - 1] if decimals else cell
        return float(f"{whole.replace(mark, '')}.{decimals or 0}")
    if _DECIMAL_COMMA.fullmatch(cell):
        return float(cell.replace(",", "."))
    raise ValueError(f"{cell!r} is not a number")


def number(cell: Any, sheet: Sheet) -> float:
    if isinstance(cell, str):
        return _spelled(cell, sheet)
    if isinstance(cell, bool) or not isinstance(cell, int | float | Decimal):
        raise ValueError(f"{cell!r} is not a number")
    return float(cell)


def whole(cell: Any, sheet: Sheet) -> int:
    value = number(cell, sheet)
    if not value.is_integer():
        raise ValueError(f"{cell!r} is not a whole number")
    return int(value)


def share(cell: Any, sheet: Sheet) -> float:
    if isinstance(cell, str) and cell.endswith("%"):
        return number(cell[:-1].strip(), sheet) / 100
    return number(cell, sheet)


def seconds(cell: Any, sheet: Sheet) -> float:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, str) and ":" in cell and (match := _CLOCK.fullmatch(cell)):
        return 3600 * float(match[1]) + 60 * float(match[2]) + float(match[3])
    return number(cell, sheet)


def is_date(cell: Any) -> bool:
    return isinstance(cell, date) or (isinstance(cell, str) and bool(re.match(r"\s*\d+[-/.]\w+[-/.]\d", cell)))


def moment(cell: Any, _: Sheet) -> float:
    """Unix seconds. A time without a zone is UTC."""
    try:
        if match := _YEAR_FIRST.fullmatch(str(cell)):
            year, month, day, hour, rest = match.groups()
            time = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2} {hour or '':0>2}{rest or ':00'}")
            return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        pass
    raise ValueError(f"{cell!r} is not a time like 2026-01-31 12:00:00; a column holds either such times or seconds")


def name(cell: Any, _: Sheet) -> str:
    return str(cell)


def within(parse: Parser[float], low: float, high: float) -> Parser[float]:
    def checked(cell: Any, sheet: Sheet) -> float:
        value = parse(cell, sheet)
        if not low <= value <= high:
            raise ValueError(f"{cell!r} is not from {low:,.0f} to {high:,.0f}")
        return value

    return checked


def column(sheet: Sheet, heading: str, parse: Parser[T], needed: bool, problems: list[str]) -> list[T | None]:
    """A column's values. Each bad cell adds a problem."""
    values: list[T | None] = []
    known: dict[str, T] = {}
    for row, cell in enumerate(sheet.columns[heading]):
        value = None
        try:
            if not isinstance(cell, str):
                value = None if cell is None or (isinstance(cell, float) and math.isnan(cell)) else parse(cell, sheet)
            elif (value := known.get(cell)) is None:
                bare = cell.strip()
                if bare and (parse is name or bare.lower() not in _NO_NUMBER):
                    value = known[cell] = parse(bare, sheet)
            if value is None and needed:
                raise ValueError("has no value")
        except ValueError as error:
            problems.append(f"{sheet.place(row)}: {heading}: {error}")
        values.append(value)
    return values
