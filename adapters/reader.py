"""Reads sources into rows, whatever their format and dialect. One InputError lists every bad object."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from ..engine.config import Config
from ..engine.errors import InputError
from ..engine.model.batch import Batch
from ..engine.model.rows import Key, Row, short_kind, source_key
from .files import lenient, limits
from .files.manifests import Manifest
from .files.naming import Namer, fingerprint
from .files.sources import load
from .registry import KINDS, key_of, rows_of

#: One appearance of an object: its manifest, unless it came in a Batch, and its rows.
_Copy = tuple[Manifest | None, Sequence[Row]]


def read(*sources: object, config: Config) -> Batch:
    if len(sources) == 1 and isinstance(sources[0], Batch):
        sources[0].rows()
        return sources[0]
    objects: dict[Key, _Copy] = {}
    repeated: dict[Key, list[_Copy]] = {}

    def add(key: Key, copy: _Copy) -> None:
        if (first := objects.setdefault(key, copy)) is not copy:
            repeated.setdefault(key, [first]).append(copy)

    def add_manifest(manifest: Manifest) -> None:
        rows = rows_of(manifest, config)
        if key := source_key(rows[0]) if rows else key_of(manifest):
            add(key, (manifest, rows))
        else:
            _refuse_misspelling(manifest)

    def add_batch(batch: Batch) -> None:
        grouped: dict[Key, list[Row]] = {}
        for row in batch.rows():
            grouped.setdefault(source_key(row), []).append(row)
        for key, rows in grouped.items():
            add(key, (None, rows))

    problems = _visit(sources, add_manifest, add_batch)
    for key, copies in repeated.items():
        try:
            objects[key] = _newest(key, copies)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(problems)
    return Batch.from_rows([row for _, rows in objects.values() for row in rows])


def read_keys(*sources: object, config: Config) -> list[Key]:
    """The distinct keys of the objects. Only their kind and metadata need to be readable."""
    keys: list[Key | None] = []
    problems = _visit(
        sources,
        lambda manifest: keys.append(key_of(manifest)),
        lambda batch: keys.extend(map(source_key, batch.rows())),
    )
    if problems:
        raise InputError(problems)
    return [key for key in dict.fromkeys(keys) if key]


def _visit(
    sources: Iterable[object], on_manifest: Callable[[Manifest], None], on_batch: Callable[[Batch], None]
) -> list[str]:
    """Hands on every object, with a name. Returns the problems."""
    problems: list[str] = []
    namer = Namer()
    for item in load(sources, problems):
        try:
            if isinstance(item, Batch):
                on_batch(item)
                continue
            try:
                on_manifest(namer.named(item) if item.unnamed else item)
            except msgspec.DecodeError as error:
                problems.append(f"{item.origin}: {lenient.describe(item)}: {error}")
            except RecursionError:
                problems.append(f"{item.origin}: {limits.TOO_DEEP}")
        except InputError as error:
            problems += error.problems
    return problems


def _refuse_misspelling(manifest: Manifest) -> None:
    """Unrelated kinds are skipped, but `kind: job`, or a Job in `v1`, was meant to be planned."""
    group, kind = (
        unicodedata.normalize("NFKC", text).strip(" .").lower()
        for text in (manifest.api_version.rpartition("/")[0], manifest.kind)
    )
    for known in KINDS:
        if known.kind.lower() == kind and group in (known.group, ""):
            if (known.group, known.kind) == (manifest.api_version.rpartition("/")[0], manifest.kind):
                return
            meant = f"{known.group}/{known.versions[0]}".lstrip("/")
            raise InputError(
                f"{manifest.origin}: {lenient.describe(manifest)}: kind: {manifest.api_version!r} has no"
                f" {manifest.kind!r}; did you mean {known.kind} of {meant}?"
            )


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: Any = None


class _Versioned(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


_VERSIONED = msgspec.json.Decoder(_Versioned)


def _version(manifest: Manifest | None) -> int | None:
    text = str(lenient.decode(manifest, _VERSIONED).metadata.resource_version) if manifest else ""
    return int(text) if text.isdecimal() and len(text) < 100 else None


def _newest(key: Key, copies: list[_Copy]) -> _Copy:
    """Chooses among the copies of one object, in a way that does not depend on their order."""
    versions = [_version(manifest) for manifest, _ in copies]
    latest = max((version for version in versions if version is not None), default=None)
    candidates = [copy for copy, version in zip(copies, versions, strict=True) if version in (latest, None)]
    first, *others = sorted(candidates, key=_origin)
    for other in others:
        if not _same(first, other):
            name = f"{key.namespace}/{key.name}" if key.namespace else key.name
            raise InputError(
                f"{_origin(other)}: {short_kind(key.kind)} {name}: differs from its copy in {_origin(first)},"
                " and metadata.resourceVersion does not say which is newer"
            )
    return first


def _origin(copy: _Copy) -> str:
    return copy[0].origin if copy[0] else "<Batch>"


def _same(first: _Copy, second: _Copy) -> bool:
    if len(first[1]) == len(second[1]) and all(row in second[1] for row in first[1]):
        return True
    # The rows of equal objects differ where a Problem names the origin.
    try:
        return first[0] is not None and second[0] is not None and fingerprint(first[0]) == fingerprint(second[0])
    except (msgspec.DecodeError, RecursionError):
        return False
