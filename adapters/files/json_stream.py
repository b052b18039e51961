"""Reads the items of a large JSON List a block at a time, so that the file is never in memory as a whole.

Where an item ends is guessed from how the first one starts, and proved by decoding: only whole values decode.
"""

import re
from collections.abc import Generator, Iterator
from itertools import chain, islice

import msgspec

from . import text
from .json_text import NO_GAP, Gap, Lines
from .manifests import Manifest, Unpacker, is_list, outline

#: The text before the first item, unless it holds another list, and how that item starts.
_HEAD = re.compile(rb'(\s*(\{[^\[]*"items"\s*:\s*)?\[)(\s*\{\s*"[^"]*")')
_LONGEST_HEAD = 4096


def leading_items(
    blocks: Iterator[bytes], name: str, unpacker: Unpacker
) -> Generator[Manifest, None, tuple[bytes, Gap]]:
    """Yields the objects that it can take. Returns the text without them, but with their line breaks.

    That rest holds the last item, and everything from the first fault on. It is all of a text that is no such List.
    """
    data = next(blocks, b"")
    found = _HEAD.match(data, 0, _LONGEST_HEAD)
    tail = b"]}" if found and found[2] else b"]"
    if not (found and _is_list(found[1] + tail)):
        return text.joined(chain([data], blocks)), NO_GAP
    head, opening, data = found[1], found[3], data[found.end(1) :]
    lines = columns = 0
    # Reading more after each wrong guess keeps the work linear.
    while more := b"".join(islice(blocks, len(data) // text.BLOCK_BYTES // 2 + 1)):
        if (comma := _last_comma(data, opening)) > 0:
            run = b"".join((head, memoryview(data)[:comma], tail))
            run_lines = Lines(run, name, lines + 1)
            if manifests := _manifests(run, run_lines, unpacker):
                yield from manifests
                lines += len(run_lines.breaks) - head.count(b"\n")
                last_break = data.rfind(b"\n", 0, comma)
                columns = comma - last_break if last_break >= 0 else columns + comma + 1
                data = data[comma + 1 :]
        data += more
    return b"".join((head, b"\n" * lines, data)), Gap(head.count(b"\n") + lines + 1, columns)


def _is_list(shell: bytes) -> bool:
    try:
        return is_list(outline(shell))
    except (msgspec.DecodeError, UnicodeError):
        return False


def _last_comma(data: bytes, opening: bytes) -> int:
    """Where two items seem to part, or -1. In a text of one line, only the later items have a space before them."""
    comma = data.rfind(b"," + opening)
    return comma if comma >= 0 else data.rfind(b", " + opening)


def _manifests(run: bytes, lines: Lines, unpacker: Unpacker) -> list[Manifest]:
    """Empty if the run has any fault. An item without a kind counts as one, since the List's may follow it."""
    problems: list[str] = []
    try:
        if not run.isascii():
            run.decode()
        manifests = list(Unpacker(problems, unpacker.usual).unpack(run, outline(run), "", lines.origins))
    except (msgspec.DecodeError, UnicodeError):
        return []
    return [] if problems else manifests
