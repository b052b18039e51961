"""Scenarios as one Kubernetes List in JSON, an object to a line, so that a large one never has to be in memory."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from .objects import Object


def json_pieces(items: Iterable[Object], sort_keys: bool = False) -> Iterator[bytes]:
    yield b'{"apiVersion": "v1", "kind": "List", "items": [\n'
    for number, item in enumerate(items):
        yield (b",\n" if number else b"") + json.dumps(item, sort_keys=sort_keys).encode()
    yield b"\n]}\n"


def objects_in(path: Path) -> Iterator[Object]:
    """Reads back a file of `json_pieces`."""
    with path.open("rb") as lines:
        next(lines)
        yield from (msgspec.json.decode(line.rstrip(b",\n")) for line in lines if line.startswith(b"{"))
