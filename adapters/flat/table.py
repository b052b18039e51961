"""A table of any library as columns of Python values, and the checks that cells share."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ...engine.errors import InputError
from ...engine.model.arrow.read import import_table
from ...engine.plan.columns import values

T = TypeVar("T")


class BadCell(ValueError):
    """What is wrong with a value. `Table` adds its row and column."""


def suggestion(name: str, known: Collection[str], cutoff: float = 0.6) -> str:
    """The end of a message about an unknown name."""
    close = get_close_matches(name.strip().lower(), known, 1, cutoff)
    return f"; did you mean {close[0]!r}?" if close else ""


def plain(value: Any) -> Any:
    """What is missing is NaN, NaT or NA in pandas."""
    if isinstance(value, np.timedelta64 | np.datetime64):  # Nanoseconds would become a bare number.
        value = value.astype(f"{value.dtype.char}8[us]")
    elif type(value).__name__ in ("NaTType", "NAType"):
        return None
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    value = value.as_py() if isinstance(value, pa.Scalar) else value
    return None if isinstance(value, float | Decimal) and math.isnan(value) else value


def _typed(cell: object) -> object:
    return type(cell), cell if isinstance(cell, Hashable) and not isinstance(cell, tuple) else id(cell)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def text(value: object) -> str:
    """A name or a label. A column of integers with gaps has become floats in pandas."""
    value = plain(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if value == "" or not (isinstance(value, str) or is_number(value)):
        raise BadCell(f"expected text or a number, got {value!r}")
    try:
        return str(value).encode().decode()
    except UnicodeError:
        raise BadCell(f"{value!r} is not valid text") from None


def label(value: object) -> str | None:
    """Any column of the nodes is a label, whether or not a job will name it."""
    if value == "":
        return None
    return text(value) if isinstance(value, str | bool) or is_number(value) else str(value)


def number(value: Any, least: float, most: float) -> float:
    if not is_number(value) or not least <= value <= most:
        raise BadCell(f"expected a number from {least:,} to {most:,}, got {value!r}")
    return float(value)


def whole(value: Any, least: int, most: int) -> int:
    if not number(value, least, most).is_integer():
        raise BadCell(f"expected a whole number, got {value!r}")
    return int(value)


def _columns_of(title: str, source: Any) -> dict[Any, list[Any]]:
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        # Through Arrow, a pandas frame would gain its index as a column, and cells of mixed types would be refused.
        cells = source.astype(object).where(source.notna(), None)
        names, columns = list(source.columns), [cells.iloc[:, at].tolist() for at in range(source.shape[1])]
    elif hasattr(source, "__arrow_c_stream__"):
        table = import_table(title, source)
        names = [name for name in table.column_names if not name.startswith("__index_level_")]
        columns = [values(table, name) for name in dict.fromkeys(names) if names.count(name) == 1]
    elif isinstance(source, Mapping):
        names = list(source)
        is_columns = isinstance(source.get("name"), list | tuple | range | np.ndarray)
        columns = [list(each) if is_columns and isinstance(each, Iterable) else [each] for each in source.values()]
    elif isinstance(source, Iterable) and not isinstance(source, str | bytes):
        rows = list(source)
        if odd := [(at, row) for at, row in enumerate(rows) if not isinstance(row, Mapping)]:
            raise InputError(f"{title}: row {odd[0][0]}: expected a dict, got {type(odd[0][1]).__name__}")
        names = list({name: None for row in rows for name in row})
        columns = [[row.get(name) for row in rows] for name in names]
    else:
        raise InputError(f"{title}: expected a table or a list of dicts, got {type(source).__name__}")
    if len(set(names)) < len(names):
        raise InputError(f"{title}: column {max(names, key=names.count)!r} appears twice")
    if len(set(map(len, columns))) > 1:
        raise InputError(f"{title}: its columns differ in length")
    return dict(zip(map(str, names), columns, strict=True))


class Table:
    """Owns one table's columns while they are converted, and the problems found so far."""

    def __init__(self, title: str, source: object) -> None:
        self.title = title
        self.columns = _columns_of(title, source)
        self.size = len(next(iter(self.columns.values()), ()))
        self._problems: dict[int, str] = {}

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.columns and self.size:
                close = [each for each in self.columns if suggestion(each, [name])]
                hint = f"; should {close[0]!r} be {name!r}?" if close else ""
                raise InputError(f"{self.title}: there is no column {name!r}{hint}")

    def column(self, name: str, convert: Callable[[Any], T], *, required: bool = False) -> list[T | None]:
        """Each distinct value is converted once. A cell that is missing or bad is None."""
        cells = self.columns.get(name)
        if cells is None:
            return [None] * self.size
        # Cells of mixed types go with their type, as True equals 1.
        types = set(map(type, cells)) - {type(None)}
        is_uniform = len(types) == 1 and types <= {str, int, float}
        keys = cells if is_uniform else list(map(_typed, cells))
        distinct = {cell: cell for cell in set(cells)} if is_uniform else dict(zip(keys, cells, strict=True))
        known: dict[object, T | None] = {}
        problems: dict[object, str] = {}
        for key, cell in distinct.items():
            try:
                value = plain(cell)
                if value is None and required:
                    raise BadCell("is missing")
                known[key] = None if value is None else convert(value)
            except BadCell as error:
                problems[key] = str(error)
        for at, key in enumerate(keys) if problems else ():
            if key in problems:
                self.refuse(at, name, problems[key])
        return list(map(known.get, keys))

    def names(self, taken: Collection[str] = (), noun: str = "") -> list[str]:
        """The column `name`, whose values are distinct and not `taken`."""
        cells = self.columns.get("name", [])
        is_plain = set(map(type, cells)) <= {str} and all(cells) and "".join(cells).isascii()
        names = cells if is_plain else [each or "" for each in self.column("name", text, required=True)]
        if len(set(names)) == len(names) and not any(map(taken.__contains__, names)):
            return names
        first: dict[str, int] = {}
        for at, name in enumerate(names):
            if first.setdefault(name, at) != at:
                self.refuse(at, "name", f"row {first[name]} has the same name")
            elif name in taken:
                self.refuse(at, "name", f"there is such a {noun} already")
        return names

    def refuse(self, row: int, column: str, problem: str) -> None:
        name = plain(self.columns["name"][row])
        where = f"{self.title}: row {row}" + ("" if name is None else f" ({name!r})")
        self._problems.setdefault(row, f"{where}: column {column}: {problem}")

    def check(self) -> None:
        """Raises one InputError that lists every bad row."""
        if self._problems:
            raise InputError([problem for _, problem in sorted(self._problems.items())])
