"""Writes data to standard output and messages to standard error. Users' text stays text."""

import sys
from collections.abc import Iterable, Sequence

import msgspec

from ..engine.plan.words import printable

Cell = str | int | float | None


def report(message: str) -> None:
    print(f"gangpack: {printable(message)}", file=sys.stderr)


def write_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.writelines((msgspec.json.encode(value), b"\n"))


def write_manifests(items: Sequence[object]) -> None:
    write_json({"apiVersion": "v1", "kind": "List", "items": items})


def write_table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Prints aligned columns. The last is not padded, so it may hold long messages."""
    lines = [list(header), *([cell_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    widths[-1] = 0
    sys.stdout.writelines("  ".join(map(str.ljust, line, widths)) + "\n" for line in lines)


def cell_text(cell: Cell) -> str:
    return "-" if cell is None or cell == "" else printable(str(cell))
