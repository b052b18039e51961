"""Reads JSON text, one value or several in a row, without copying or building the objects in it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw

from ...engine.errors import InputError
from .manifests import Manifest, Outline, Unpacker, outline

_values = msgspec.json.Decoder(Raw).decode_lines
_SEPARATOR = re.compile(rb"[\s,]*")
_SYNTAX = re.compile(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)")


class Gap(NamedTuple):
    """The columns that were taken out of one line of a text."""

    line: int
    columns: int


NO_GAP = Gap(0, 0)


class _Lines:
    """Owns a position in one text, and gives the origins of slices of it, asked for in order."""

    def __init__(self, data: bytes, name: str) -> None:
        self._data, self._name = data, name
        self._one_line = data.find(b"\n", 0, -1) < 0
        self._offset, self._line = 0, 1

    def origins(self, values: Sequence[Raw]) -> Sequence[str]:
        """The values must be neighbours."""
        if self._one_line:
            return [f"{self._name}:1"] * len(values)
        return [f"{self._name}:{line}" for line in self._lines(values)]

    def _lines(self, values: Sequence[Raw]) -> Iterator[int]:
        data = self._data
        start = data.find(memoryview(values[0]), self._offset)
        for value in values:
            self._line += data.count(b"\n", self._offset, start)
            self._offset = start
            yield self._line
            start += len(value)
            start = separator.end() if (separator := _SEPARATOR.match(data, start)) else start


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
    starts, items = _Lines(data, name), _Lines(data, name)
    origins = starts.origins([Raw(body) if isinstance(body, bytes) else body for body, _ in values])
    for (body, value), origin in zip(values, origins, strict=True):
        yield from unpacker.unpack(body, value, origin, items.origins)
