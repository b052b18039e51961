"""Converts plain YAML, such as kubectl writes, to JSON without running Python per value.

It declines whatever rapidyaml might read differently from `yaml_events`, and the tests hold the two equal.
"""

import re

import msgspec
import ryml
import yaml
from msgspec import Raw

from . import scalars
from .yaml_events import Loader

_WORDS = (scalars.NULLS | scalars.BOOLEANS.keys()) - {"", "null", "true", "false"}
_END = r"(?=[ ]*(?:[\n#,\]}]|:\s))"
_SHARED_NUMBER = r"(?:0|-?[1-9][0-9]{0,17})(?:\.[0-9]+)?"
_ANY_NUMBER = r"[-+]?0[xXoObB][0-9a-fA-F_.pP+-]*|[-+_0-9]*\.?[_0-9]*(?:[eE][-+_0-9]*)?"
_UNUSUAL = re.compile(
    rf"""[\n:,\[{{-][ ]*(?:(?<=[\n ,\[{{])|(?<=["'\]}} ]:))  # Where a value may start:
    (?: [&*!%?] | << | \.\.\. | [|>][-+]?[0-9+ ]           # syntax beyond mappings, sequences and strings;
      | (?:{"|".join(sorted(_WORDS))}|[-+]?\.?(?i:nan|inf|infinity)){_END}  # a word that JSON lacks;
      | (?=[-+.0-9])(?!-[ \n]|---[ \n]|{_SHARED_NUMBER}{_END})(?:{_ANY_NUMBER}){_END}  # or such a number.
    )""".encode(),
    re.VERBOSE,
)
_UNUSUAL_ESCAPE = re.compile(rb'\\[^"\\nt\n ]')
#: rapidyaml loses a blank line after an escaped line break.
_LOST_LINE = re.compile(rb"\\\n *\n")
_UNUSUAL_LINES = (b"[\n", b"{\n", b"\n|", b"\n>", b"--- |", b"--- >")
_UNUSUAL_BYTES = (b"\t", b"\r", b"\xc2\x85", b"\xe2\x80\xa8", b"\xe2\x80\xa9", b"\xef\xbb\xbf")
#: libyaml's time grows with the square of the depth of brackets.
_MAX_BRACKETS = 4000
_values = msgspec.json.Decoder(list[object], float_hook=lambda text: Raw(text.encode())).decode
_entries = msgspec.json.Decoder(list[Raw]).decode


def convert(text: bytes) -> list[Raw] | None:
    """The entries of a sequence, or the documents of a stream that starts with `---`. None declines."""
    if not _is_plain(text):
        return None
    try:
        # rapidyaml prints its errors and accepts some bad YAML, so let libyaml judge first.
        Loader(text).raw_parse()
        emitted = msgspec.json.format(ryml.emit_json(ryml.parse_in_arena(text)).encode(), indent=-1)
        # A repeated key does not survive decoding.
        return _entries(emitted) if msgspec.json.encode(_values(emitted)) == emitted else None
    except (yaml.YAMLError, ryml.ExceptionBasic, msgspec.DecodeError, UnicodeError):
        return None


def _is_plain(text: bytes) -> bool:
    if not hasattr(Loader, "raw_parse") or not text.endswith(b"\n") or any(part in text for part in _UNUSUAL_BYTES):
        return False
    if text.count(b"[") + text.count(b"{") - text.count(b"{}") > _MAX_BRACKETS or _LOST_LINE.search(text):
        return False
    # Most lines repeat, so this leaves little to search.
    lines = b"\n%b\n" % b"\n".join(map(bytes.lstrip, set(text.split(b"\n"))))
    return not (
        any(part in lines for part in _UNUSUAL_LINES) or _UNUSUAL.search(lines) or _UNUSUAL_ESCAPE.search(lines)
    )
