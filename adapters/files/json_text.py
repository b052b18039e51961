"""Reads JSON text, one value or several in a row, without copying or building the objects in it."""

import copy
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Raw

from ...engine.errors import InputError
from .manifests import Manifest, Outline, Unpacker, outline

_values = msgspec.json.Decoder(Raw).decode_lines
_MASK_BYTES = 256 << 10
_SEPARATOR = re.compile(rb"[\s,]*")
_SYNTAX = re.compile(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)")


class Gap(NamedTuple):
    """The columns that were taken out of one line of a text."""

    line: int
    columns: int


NO_GAP = Gap(0, 0)


class Lines:
    """Owns the offsets of one text's line breaks, and gives the origins of slices of it, asked for in order."""

    def __init__(self, data: bytes, name: str, first_line: int = 1) -> None:
        self._data, self._name, self._first_line = data, name, first_line
        self._offset = 0
        # Several times as fast as `bytes.count`. Taking blocks keeps the mask small.
        codes, starts = np.frombuffer(data, np.uint8), range(0, len(data), _MASK_BYTES)
        self.breaks = np.concatenate([np.flatnonzero(codes[at : at + _MASK_BYTES] == ord("\n")) + at for at in starts])

    def origins(self, values: Sequence[Raw]) -> Sequence[str]:
        """The values must be neighbours."""
        if not len(self.breaks) or self.breaks[0] == len(self._data) - 1:
            return [f"{self._name}:{self._first_line}"] * len(values)
        data, starts = self._data, []
        start = data.find(memoryview(values[0]), self._offset)
        for value in values:
            starts.append(start)
            start += len(value)
            start = gap.end() if (gap := _SEPARATOR.match(data, start)) else start
        self._offset = starts[-1]
        return [f"{self._name}:{line}" for line in (self.breaks.searchsorted(starts) + self._first_line).tolist()]


def split(data: bytes, name: str, gap: Gap) -> list[tuple[Raw | bytes, Outline]]:
    """The top-level values, each with its outline. Raises InputError unless all of the text is JSON."""
    try:
        try:
            return [(data, outline(data))]
        except msgspec.DecodeError as error:
            if "trailing characters" not in str(error):
                raise
        return [(value, outline(value)) for value in _values(data)]
    except msgspec.DecodeError as error:
        if found := _SYNTAX.match(str(error)):
            cause, offset = found[1], int(found[2])
        else:
            cause, offset = str(error).replace("Input data was", "the file is"), len(data.rstrip())
        line, column = data.count(b"\n", 0, offset) + 1, offset - data.rfind(b"\n", 0, offset)
        column += gap.columns if line == gap.line else 0
        raise InputError(f"{name}:{line}: bad JSON at column {column}: {cause}") from None


def manifests(
    data: bytes, values: list[tuple[Raw | bytes, Outline]], name: str, unpacker: Unpacker
) -> Iterator[Manifest]:
    starts = Lines(data, name)
    items = copy.copy(starts)
    origins = starts.origins([Raw(body) if isinstance(body, bytes) else body for body, _ in values])
    for (body, value), origin in zip(values, origins, strict=True):
        yield from unpacker.unpack(body, value, origin, items.origins)
