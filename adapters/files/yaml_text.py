"""Reads YAML text. A large file is cut into runs of whole objects, so that memory stays low and plain runs go fast."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec
from msgspec import Raw

from ...engine.errors import InputError
from .manifests import Manifest, Unpacker, outline
from .yaml_events import Parsed, Parser

#: Smaller texts are not worth importing rapidyaml for.
RUN_BYTES = 64 << 10
_DOCUMENT = re.compile(rb"\n(?=---\s)")
_PREAMBLE = re.compile(rb"(?:---)?(?: *(?:#.*)?\n)*")
#: An item that starts on a later line than its dash.
_BARE_DASH = re.compile(rb"- +[#\n]")
_ITEMS = re.compile(rb"^items: *\n( *)- ", re.MULTILINE)


def manifests(data: bytes, name: str, unpacker: Unpacker) -> Iterator[Manifest]:
    parser = Parser(name, len(data), allows_repeats=True)
    for parsed in _documents(data.replace(b"\r\n", b"\n"), parser):
        body = parsed.value if isinstance(parsed.value, Raw) else msgspec.json.encode(parsed.value)
        origins = [f"{name}:{line}" for line in parsed.item_lines]
        unpacker.marked = parser.marked
        locate = (lambda _, origins=origins: origins) if origins else None
        repeats = _repeats(parsed, name)
        for manifest in unpacker.unpack(body, outline(body), f"{name}:{parsed.line}", locate):
            manifest.repeated_key = repeats.get(manifest.origin)
            yield manifest


def _repeats(parsed: Parsed, name: str) -> dict[str, str]:
    """By the origin of each object, its first repeated key."""
    starts = [parsed.line, *parsed.item_lines] if parsed.repeats else []
    return {f"{name}:{starts[bisect_right(starts, line) - 1]}": key for line, key in reversed(parsed.repeats)}


def _documents(data: bytes, parser: Parser) -> Iterator[Parsed]:
    # A directive belongs to the document after it, so cutting at `---` would part them.
    if len(data) < RUN_BYTES or data.startswith(b"%") or b"\n%" in data:
        yield from parser.parse(data, 1)
        return
    starts = [0, *(found.end() for found in _DOCUMENT.finditer(data)), len(data)]
    for text, lines in _runs(data, starts, 1):
        if len(lines) == 1:
            whole = _list(text, lines[0], parser)
            yield from [whole] if whole else parser.parse(text, lines[0])
        elif b"\nitems:" not in text and (values := _convert(text, len(lines), stream=True)):
            for value, line, piece in zip(values, lines, _DOCUMENT.split(text), strict=True):
                preamble = _PREAMBLE.match(piece)
                yield Parsed(value, line + (preamble[0].count(b"\n") if preamble else 0), [])
        else:
            yield from parser.parse(text, lines[0])


def _list(text: bytes, first_line: int, parser: Parser) -> Parsed | None:
    """A List whose items are read a run at a time. None if they cannot be: an alias may lead to another run."""
    if not (found := _ITEMS.search(text)):
        return None
    begin, dash = found.start(1), found[1] + b"- "
    after = re.compile(rb"\n(?!%b[- ]| *[#\n])" % found[1]).search(text, begin)
    end = after.end() if after else len(text)
    starts = [begin, *(item.end() for item in re.compile(rb"\n(?=%b)" % dash).finditer(text, begin, end)), end]
    shell = text[: found.start()] + b"items: []\n" + text[end:]
    aliased = parser.aliased
    try:
        match list(parser.parse(shell, first_line)):
            case [Parsed(value={"items": []}) as whole] if b"*" not in shell and shell.count(b"items") == 1:
                pass
            case _:
                return None
        for run, lines in _runs(text, starts, first_line + text.count(b"\n", 0, begin)):
            if not _BARE_DASH.search(run) and (values := _convert(run, len(lines), stream=False)):
                whole.value["items"] += values
                whole.item_lines += lines
                continue
            for part in parser.parse(run, lines[0]):
                whole.value["items"] += [Raw(msgspec.json.encode(item)) for item in part.value]
                whole.item_lines += part.item_lines
                whole.repeats += part.repeats
    except InputError:
        parser.aliased = aliased
        return None
    return whole


def _runs(text: bytes, starts: Sequence[int], line: int) -> Iterator[tuple[bytes, list[int]]]:
    """Joins neighbouring pieces up to RUN_BYTES. Gives each run with the first line of each of its pieces."""
    begin = starts[0]
    lines: list[int] = []
    for start, end in pairwise(starts):
        if lines and end - begin > RUN_BYTES:
            yield text[begin:start], lines
            begin, lines = start, []
        lines.append(line)
        line += text.count(b"\n", start, end)
    yield text[begin : starts[-1]], lines


def _convert(text: bytes, count: int, *, stream: bool) -> list[Raw] | None:
    from .yaml_rapid import convert

    values = convert(b"---\n" + text if stream and not text.startswith(b"---") else text)
    return values if values and len(values) == count else None
