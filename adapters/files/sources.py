"""Tells what kind of thing a source is, and reads the objects in it."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, cast

import msgspec
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.batch import Batch
from ..document import Document
from . import json_stream, json_text, limits, objects, text
from .manifests import Decoders, Manifest, Unpacker, outline

SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_JSON_START = re.compile(rb"\s*[\[{]")
#: Larger text that starts like JSON is not tried as YAML, unless it has a document marker.
_MAX_FLOW_YAML = 1 << 20


def load(
    sources: Iterable[object], problems: list[str], decoders: Decoders | None = None
) -> Iterator[Manifest | Batch]:
    """Everything in the sources, in order. What cannot be read is added to `problems`."""
    unpacker = Unpacker(problems, decoders or {})
    for index, source in enumerate(sources):
        yield from _guarded(_source(source, str(index + 1), unpacker, 0), f"<source {index + 1}>", problems)


def _guarded(reading: Iterator[Manifest | Batch], name: str, problems: list[str]) -> Iterator[Manifest | Batch]:
    try:
        yield from reading
    except InputError as error:
        problems += error.problems
    except OSError as error:
        problems.append(f"{name}: {error.strerror or error}")
    except (UnicodeError, msgspec.DecodeError) as error:
        problems.append(f"{name}: {error}")
    except RecursionError:
        problems.append(f"{name}: {limits.TOO_DEEP}")


def _source(source: object, position: str, unpacker: Unpacker, depth: int) -> Iterator[Manifest | Batch]:
    name, problems = f"<source {position}>", unpacker.problems
    if type(source) is dict:
        yield from objects.manifests(source, name, unpacker)
    elif isinstance(source, Manifest | Batch):
        yield source
    elif isinstance(source, Document):
        yield from _guarded(_document(source, unpacker), source.origin, problems)
    elif isinstance(source, str) and source == "-":
        yield from _guarded(_stream(getattr(sys.stdin, "buffer", sys.stdin), "<stdin>", unpacker), "<stdin>", problems)
    elif isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        if not path or "\n" in path or "\0" in path:
            raise InputError(f"{name}: a string is a path, and {path[:40]!r} is not one; pass a manifest as bytes")
        yield from _guarded(_path(Path(path), unpacker), path, problems)
    elif isinstance(source, bytes | bytearray | memoryview):
        yield from _bytes(bytes(source), name, unpacker)
    elif hasattr(type(source), "__arrow_c_stream__"):
        raise InputError(f"{name}: say which table this is, as in Batch(nodes=table)")
    elif objects.is_object(source):
        yield from objects.manifests(source, name, unpacker)
    elif hasattr(source, "read"):
        name = given if isinstance(given := getattr(source, "name", None), str) else name
        yield from _guarded(_stream(cast("IO[Any]", source), name, unpacker), name, problems)
    elif isinstance(source, Iterable):
        if depth >= limits.MAX_DEPTH:
            raise InputError(f"<source>: lists are {limits.TOO_DEEP}")
        if not depth and (excess := limits.excess(_repeated_entries(source), 0, 0)):
            raise InputError(f"{name}: lists that it holds several times expand to {excess}")
        for index, item in enumerate(source):
            # `yaml.safe_load_all` gives None for an empty document.
            if item is not None:
                place = f"{position}[{index}]"
                yield from _guarded(_source(item, place, unpacker, depth + 1), f"<source {place}>", problems)
    else:
        raise InputError(f"{name}: expected a path, bytes, a file, an object or a Batch, got {type(source).__name__}")


def _repeated_entries(source: object) -> int:
    """How many entries of nested lists would be read again. Counting stops once it is past the limit."""
    seen, pending, repeats = set(), [(source, 0)], 0
    while pending and repeats <= limits.REPEATED_VALUES:
        entries, depth = pending.pop()
        if isinstance(entries, list | tuple) and depth < limits.MAX_DEPTH:
            repeats += len(entries) if id(entries) in seen else 0
            seen.add(id(entries))
            pending += [(entry, depth + 1) for entry in entries if isinstance(entry, list | tuple)]
    return repeats


def _document(document: Document, unpacker: Unpacker) -> Iterator[Manifest]:
    body, origin, api_version, kind = document.body, document.origin, document.api_version, document.kind
    if manifest := unpacker.as_likely((api_version, kind), body, origin, api_version, kind):
        yield manifest
    else:
        yield from unpacker.unpack(body, outline(body), origin, None, api_version, kind)


def _path(path: Path, unpacker: Unpacker) -> Iterator[Manifest | Batch]:
    if not stat.S_ISDIR(path.stat().st_mode):
        yield from _file(path, unpacker)
        return
    files = list(_walk(path, set()))
    if not files:
        raise InputError(f"{path}: the folder has no {', '.join(SUFFIXES)} file")
    for file in files:
        yield from _guarded(_file(file, replace(unpacker, found=True)), str(file), unpacker.problems)


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, but nothing is visited twice."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if path.resolve() not in seen:
                yield from _walk(path, seen)
        # A broken link is reported when it is opened; a pipe would block.
        elif path.name.lower().removesuffix(".gz").endswith(SUFFIXES) and (path.is_file() or not path.exists()):
            real = Path(os.path.realpath(path))
            if real not in seen:
                seen.add(real)
                yield path


def _file(path: Path, unpacker: Unpacker) -> Iterator[Manifest]:
    with path.open("rb") as stream:
        text.check_size(os.fstat(stream.fileno()).st_size, str(path))
        yield from _stream(stream, str(path), unpacker)


def _stream(stream: IO[Any] | None, name: str, unpacker: Unpacker) -> Iterator[Manifest]:
    if stream is None or getattr(stream, "closed", False):
        raise InputError(f"{name}: is closed")
    rest, gap = yield from json_stream.leading_items(text.blocks(stream, name), name, unpacker)
    yield from _bytes(rest, name, unpacker, gap)


def _bytes(data: bytes, name: str, unpacker: Unpacker, gap: json_text.Gap = json_text.NO_GAP) -> Iterator[Manifest]:
    if data.startswith(text.GZIP):
        data, gap = yield from json_stream.leading_items(text.gunzipped(data, name), name, unpacker)
    data = text.recoded(data, name)
    yield from _text(data, name, unpacker, gap)


def _text(data: bytes, name: str, unpacker: Unpacker, gap: json_text.Gap) -> Iterator[Manifest]:
    if (not data or data.isspace()) and not unpacker.found:
        raise InputError(f"{name}: is empty; did the command that wrote it fail?")
    if not _JSON_START.match(data):
        return _yaml(data, name, unpacker)
    try:
        return json_text.manifests(data, json_text.split(data, name, gap), name, unpacker)
    except InputError as error:
        if b"\n---" in data:
            return _yaml(data, name, unpacker)
        if len(data) > _MAX_FLOW_YAML:
            raise
        known = len(unpacker.problems)
        try:
            return iter(list(_yaml(data, name, unpacker)))
        except InputError:
            del unpacker.problems[known:]
            if name.endswith((".yaml", ".yml")):
                raise
            raise error from None


def _yaml(data: bytes, name: str, unpacker: Unpacker) -> Iterator[Manifest]:
    from . import yaml_text

    return yaml_text.manifests(data, name, replace(unpacker))
