"""Builds values from libyaml's events. This defines how YAML is read, and words its errors."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from ...engine.errors import InputError
from . import limits, scalars

Loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TYPED_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))
_TEMPLATE = "is this a template that has not been rendered?"
_HINTS = (
    (rb"(?m)^ *\t", "indent with spaces, not tabs"),
    (rb"(?m)^ *```", "remove the Markdown fence"),
    (rb"(?m)^ *(//|/\*)", "JSON has no comments, and YAML's start with #"),
    (rb"\{\{", _TEMPLATE),
    (rb"\xc2\xa0", "replace the no-break space"),
)


class Parsed(Struct):
    """One YAML document."""

    value: Any
    line: int
    #: Where each entry starts, if the document is a sequence or has `items`.
    item_lines: list[int]
    #: The keys that replaced another value of theirs, each with its line.
    repeats: list[tuple[int, str]] = []


class _Anchor(Struct):
    """A value, and its size with aliases expanded."""

    value: Any
    values: int
    characters: int
    height: int


class Parser:
    """Reads the pieces of one source. It owns their budget for aliases, and the anchors of the current document."""

    def __init__(self, name: str, size: int, allows_repeats: bool = False) -> None:
        self.name = name
        self._allows_repeats = allows_repeats
        #: Whether any scalar so far has had two readings.
        self.marked = False
        self._source_bytes = size
        #: The values and characters that aliases have added.
        self.aliased = (0, 0)
        self._scalars: dict[str, object] = {}

    def parse(self, text: bytes, first_line: int) -> Iterator[Parsed]:
        self._first_line = first_line
        try:
            self._next = Loader(text).get_event
            while (event := self._next()) is not None:
                if type(event) is yaml.DocumentStartEvent:
                    yield self._document()
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, text) from None
        except yaml.reader.ReaderError as error:
            line = first_line + text.count(b"\n", 0, error.position)
            raise InputError(f"{self.name}:{line}: bad YAML: {error.reason}") from None

    def _document(self) -> Parsed:
        self._anchors: dict[str, _Anchor] = {}
        self._values = self._characters = self._deepest = 0
        self._repeats: list[tuple[int, str]] = []
        event = self._next()
        lines: list[int] = []
        return Parsed(self._value(event, 0, lines), self._line(event), lines, self._repeats)

    def _value(self, event: Any, depth: int, lines: list[int] | None = None) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._content(event, depth, lines)
        values, characters, deepest, self._deepest = self._values, self._characters, self._deepest, depth
        self._anchors.pop(event.anchor, None)
        value = self._content(event, depth, lines)
        self._anchors[event.anchor] = _Anchor(
            value, self._values - values, self._characters - characters, self._deepest - depth
        )
        self._deepest = max(deepest, self._deepest)
        return value

    def _content(self, event: Any, depth: int, lines: list[int] | None) -> Any:
        self._values += 1
        if type(event) is yaml.ScalarEvent:
            self._characters += len(event.value)
            return self._scalar(event)
        self._descend(event, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(depth + 1, lines if depth == 0 else None)
        entries = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if lines is not None:
                lines.append(self._line(event))
            entries.append(self._value(event, depth + 1))
        return entries

    def _scalar(self, event: Any) -> object:
        text: str = event.value
        if event.tag not in _TYPED_TAGS and (event.style or event.tag):
            return text
        if text not in self._scalars:
            self._scalars[text] = value = scalars.to_json(text)
            self.marked |= type(value) is list
        return self._scalars[text]

    def _mapping(self, depth: int, lines: list[int] | None) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            value = self._value(self._next(), depth, lines if key == "items" and key not in entries else None)
            if key == "<<" and type(event) is yaml.ScalarEvent and not event.style:
                for part in reversed(value if isinstance(value, list) else [value]):
                    if not isinstance(part, dict):
                        raise self._error(event, "<< takes a mapping, or a list of mappings")
                    merged.update(part)
            elif key not in entries:
                entries[key] = value
            elif msgspec.json.encode(entries[key], order="sorted") != msgspec.json.encode(value, order="sorted"):
                # In an object's own mapping, the last value would hide a whole object.
                if depth == 1 or "apiVersion" in entries or not self._allows_repeats:
                    hint = "; is a --- missing between two objects?" if depth == 1 else ""
                    raise self._error(event, f"the key {key!r} appears twice, with different values{hint}")
                entries[key] = value
                self._repeats.append((self._line(event), key))
        return merged | entries if merged else entries

    def _key(self, event: Any, depth: int) -> str:
        key = self._value(event, depth)
        # A key counts only by its length.
        self._values -= 1
        if type(event) is yaml.ScalarEvent:
            key = event.value
        if not isinstance(key, str):
            raise self._error(event, f"a key must be a string; {_TEMPLATE}")
        return key

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"the alias *{event.anchor} has no finished anchor before it in its document")
        anchor = self._anchors[event.anchor]
        self._values += anchor.values
        self._characters += anchor.characters
        self.aliased = self.aliased[0] + anchor.values, self.aliased[1] + anchor.characters
        if excess := limits.excess(*self.aliased, self._source_bytes):
            raise self._error(event, f"aliases expand to {excess}")
        self._descend(event, depth + anchor.height)
        return anchor.value

    def _descend(self, event: Any, depth: int) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > limits.MAX_DEPTH:
                raise self._error(event, limits.TOO_DEEP)

    def _line(self, event: Any) -> int:
        return self._first_line + int(event.start_mark.line)

    def _error(self, event: Any, message: str) -> InputError:
        return InputError(f"{self.name}:{self._line(event)}: {message}")

    def _syntax_error(self, error: yaml.MarkedYAMLError, text: bytes) -> InputError:
        index = error.problem_mark.line if error.problem_mark else 0
        if "nesting depth" in str(error.problem):
            return InputError(f"{self.name}:{self._first_line + index}: {limits.TOO_DEEP}")
        message = f"{self.name}:{self._first_line + index}: bad YAML: {error.problem}"
        if error.context and error.context_mark:
            message += f" ({error.context} from line {self._first_line + error.context_mark.line})"
        # A missing space or a stray line is often noticed only on the next line.
        nearby = b"\n".join(text.split(b"\n", index + 1)[max(index - 1, 0) : index + 1])
        return InputError(message + next((f"; {hint}" for sign, hint in _HINTS if re.search(sign, nearby)), ""))
