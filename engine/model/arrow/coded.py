"""A column as its distinct values and a code per entry.

Equal lists and structs are found by comparing their children's codes inside Arrow. So Python builds and checks each
distinct value once, and rows share it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Codes = NDArray[np.int32]
Indexes = NDArray[np.int64]


def as_numpy(numbers: pa.Array) -> NDArray[Any]:
    """A view of numbers without nulls. `to_numpy` would import pandas where that is installed."""
    return np.from_dlpack(numbers)


@dataclass
class Coded:
    """Owns a column's distinct values, and the faults that were found in them."""

    codes: Codes
    #: None stands for null, and for what could not be built.
    values: list[Any]
    #: What is wrong with some values, by code: the path below this column, a colon and the cause.
    faults: dict[int, str] = field(default_factory=dict)

    def take(self, indexes: Indexes | slice) -> list[Any]:
        if len(self.values) == 1:
            return self.values * len(self.codes[indexes])
        values: list[Any] = np.fromiter(self.values, object, len(self.values))[self.codes[indexes]].tolist()
        return values

    def faulty(self, indexes: Indexes | slice) -> list[tuple[int, str]]:
        """The bad entries among those chosen: each one's position there, and its fault."""
        if not self.faults:
            return []
        codes = self.codes[indexes]
        bad = np.zeros(len(self.values), bool)
        bad[list(self.faults)] = True
        positions = np.flatnonzero(bad[codes]).tolist()
        return [(position, self.faults[int(codes[position])]) for position in positions]

    def check(self, rule: Callable[[Any], str | None]) -> None:
        for code, value in enumerate(self.values):
            if value is not None and code not in self.faults and (fault := rule(value)):
                self.faults[code] = fault

    def nulls(self) -> list[int]:
        if all(self.values):
            return []
        return [code for code, value in enumerate(self.values) if value is None and code not in self.faults]

    def forbid_nulls(self) -> None:
        self.faults.update(dict.fromkeys(self.nulls(), ": must not be null"))

    def with_nulls_of(self, array: pa.Array) -> "Coded":
        if array.null_count:
            self.codes = np.where(as_numpy(array.is_null().cast(pa.uint8())), len(self.values), self.codes)
            self.values.append(None)
        return self


def constant(value: object, length: int) -> Coded:
    return Coded(np.zeros(length, np.int32), [value])


def encoded(array: pa.Array) -> Coded:
    """Of an array of scalars. Changes mostly come as one row, where each call into Arrow's kernels would count."""
    if len(array) == 1:
        return constant(array[0].as_py(), 1)
    found = array.dictionary_encode(null_encoding="encode")
    return Coded(as_numpy(found.indices), found.dictionary.to_pylist())


def _all_alike(length: int) -> tuple[Codes, Indexes]:
    return np.zeros(length, np.int32), np.zeros(1, np.int64)


def distinct_runs(codes: Codes, offsets: Indexes) -> tuple[Codes, Indexes]:
    """Numbers the runs of codes between offsets, equal runs alike. Also gives one run that has each number."""
    if (count := len(offsets) - 1) == 1:
        return _all_alike(1)
    buffers = [None, pa.py_buffer(offsets * codes.itemsize), pa.py_buffer(codes)]
    runs = pa.Array.from_buffers(pa.large_binary(), count, buffers).dictionary_encode()
    numbers = as_numpy(runs.indices)
    examples = np.empty(len(runs.dictionary), np.int64)
    examples[numbers] = np.arange(count)
    return numbers, examples


def distinct_rows(columns: list[Coded], length: int) -> tuple[Codes, Indexes]:
    """The same for the rows of several columns."""
    varying = [column.codes for column in columns if len(column.values) > 1]
    if not varying:
        return _all_alike(length)
    if any(len(column.values) >= length and np.bincount(column.codes).max() == 1 for column in columns):
        return np.arange(length, dtype=np.int32), np.arange(length)
    return distinct_runs(np.column_stack(varying).ravel(), np.arange(length + 1, dtype=np.int64) * len(varying))
