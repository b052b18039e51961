"""Reads the items of a large JSON List a block at a time, so that the file is never in memory as a whole.

Where an item ends is guessed from how the first one starts, and proved by decoding: only a whole value decodes.
"""

import re
from collections.abc import Generator, Iterator
from itertools import chain

import msgspec

from . import text
from .json_text import NO_GAP, Gap
from .manifests import Manifest, Unpacker, item_type, outline

#: The text before the first item, unless it holds another list, and how that item starts.
_HEAD = re.compile(rb'\s*(\{[^\[]*"items"\s*:\s*)?\[\s*(?=(\{\s*"[^"]*"))')
_LONGEST_HEAD = 4096
#: In a text without indentation, a list inside an item can look like the end of the item.
_MAX_WRONG_GUESSES = 64
_LONGEST_ITEM = 16 << 20

_Rest = tuple[bytes, Gap]


def leading_items(blocks: Iterator[bytes], name: str, unpacker: Unpacker) -> Generator[Manifest, None, _Rest]:
    """Yields the objects that it can take. Returns the text without them, but with their line breaks.

    That rest holds the last item, and everything from the first fault on. It is all of a text that is no such List.
    """
    data = next(blocks, b"")
    if not (layout := _layout(data)):
        return text.joined(chain([data], blocks)), NO_GAP
    head, comma, opening, (api_version, kind) = layout
    # An item without a kind is a problem here, but the List's own kind may yet follow its items.
    unpacker = Unpacker([], unpacker.decoders)
    boundary, comma_lines = comma + opening, comma.count(b"\n")
    line = first_line = head.count(b"\n") + 1
    start = searched = len(head)
    columns = wrong = 0
    while wrong < _MAX_WRONG_GUESSES:
        if (end := data.find(boundary, searched)) < 0:
            if len(data) - start > _LONGEST_ITEM or not (more := next(blocks, b"")):
                break
            data, searched, start = data[start:] + more, searched - start, 0
            continue
        body, searched = data[start:end], end + len(comma)
        try:
            if not body.isascii():
                body.decode()
            manifests = unpacker.item(body, f"{name}:{line}", api_version, kind)
        except (msgspec.DecodeError, UnicodeError):
            wrong += 1
            continue
        if unpacker.problems:
            break
        yield from manifests
        # Finding a line break is many times faster than counting them.
        if lines := comma_lines + (body.count(b"\n") if body.find(b"\n") >= 0 else 0):
            line, columns = line + lines, searched - data.rfind(b"\n", start, searched) - 1
        else:
            columns += searched - start
        start, wrong = searched, 0
    return text.joined(chain([head, b"\n" * (line - first_line), data[start:]], blocks)), Gap(line, columns)


def _layout(data: bytes) -> tuple[bytes, bytes, bytes, tuple[object, object]] | None:
    """The text before a List's items, between two of them and at the start of each, and the type that it gives them."""
    if not (head := _HEAD.match(data, 0, _LONGEST_HEAD)):
        return None
    try:
        given = item_type(outline(head[0] + (b"]}" if head[1] else b"]")))
    except (msgspec.DecodeError, UnicodeError):
        return None
    comma = re.search(rb"\}(\s*,\s*)" + re.escape(head[2]), data)
    return (head[0], comma[1], head[2], given) if given and comma else None
