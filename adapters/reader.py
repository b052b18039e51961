"""Reads sources into rows, whatever their format and dialect. One InputError lists every bad object."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..engine.config import Config
from ..engine.errors import InputError
from ..engine.model.batch import Batch
from ..engine.model.rows import Gang, Key, Notice, PlainKey, Row, plain_key, short_kind, source_key
from .context import Context
from .document import Document
from .files import lenient, limits
from .files.manifests import Manifest
from .files.naming import Namer
from .files.sources import load
from .registry import BUILT_IN, registry_of, with_notice


class _Copy(Struct, gc=False):
    """One appearance of an object. It does not hold on to the text that it was read from."""

    rows: tuple[Row, ...]
    origin: str = "<Batch>"
    version: Any = None


class _TooLargeError(InputError):
    """Ends the reading, where any other problem only skips an object."""


class Reader:
    """Owns a cache of converted templates, so one that is kept reads later objects faster. Threads may share it."""

    def __init__(self, config: Config) -> None:
        self._context = Context(config)
        self._registry = registry_of(config)

    def read(self, *sources: object) -> Batch:
        if len(sources) == 1 and isinstance(sources[0], Batch):
            sources[0].rows()
            return sources[0]
        context, registry = self._context, self._registry
        objects: dict[PlainKey, _Copy] = {}
        repeated: dict[PlainKey, list[_Copy]] = {}
        pod_sets = 0

        def add(key: PlainKey, copy: _Copy) -> None:
            if (first := objects.setdefault(key, copy)) is not copy:
                repeated.setdefault(key, [first]).append(copy)

        def add_manifest(manifest: Manifest) -> None:
            nonlocal pod_sets
            rows = registry.rows_of(manifest, context)
            if rows and manifest.repeated_key is not None:
                twice = f"the key {manifest.repeated_key!r} appears twice, and as with kubectl only the last counts"
                rows = with_notice(rows, f"{manifest.origin}: {twice}")
            if rows and type(rows[0]) is Gang:
                pod_sets += sum([len(row.pod_sets) or 1 for row in rows if type(row) is Gang])
                _check_pod_sets(manifest, pod_sets, len(objects))
            if key := plain_key(rows[0]) if rows else registry.kind_of(manifest) and registry.key_of(manifest):
                add(key, _Copy(tuple(rows), manifest.origin, manifest.version))

        def add_batch(batch: Batch) -> None:
            grouped: dict[Key, list[Row]] = {}
            for row in batch.rows():
                grouped.setdefault(source_key(row), []).append(row)
            for key, rows in grouped.items():
                add(key, _Copy(tuple(rows)))

        problems = _visit(sources, add_manifest, add_batch)
        for key, copies in repeated.items():
            try:
                objects[key] = _newest(Key(*key), copies)
            except InputError as error:
                problems += error.problems
        if problems:
            raise InputError(problems)
        return Batch.from_rows([row for copy in objects.values() for row in copy.rows])

    def rows_of(self, document: Document) -> Sequence[Row]:
        """The rows of one named object, whose kind is known."""
        return self._registry.rows_of(document, self._context)


def read(*sources: object, config: Config) -> Batch:
    return Reader(config).read(*sources)


def read_keys(*sources: object) -> list[Key]:
    """The distinct keys of the objects. Only their kind and metadata need to be readable."""
    keys: list[Key | None] = []
    problems = _visit(
        sources,
        lambda manifest: keys.append(BUILT_IN.key_of(manifest)),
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
    for item in load(sources, problems, BUILT_IN.decoders):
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
        except _TooLargeError as error:
            return [*problems, *error.problems]
        except InputError as error:
            problems += error.problems
    return problems


def _check_pod_sets(manifest: Manifest, pod_sets: int, objects: int) -> None:
    if pod_sets > (most := limits.POD_SETS + limits.POD_SETS_PER_OBJECT * objects):
        raise _TooLargeError(
            f"{manifest.origin}: {lenient.describe(manifest)}: spec: with its replicas, the input has more pod sets"
            f" than the limit of {most:,}"
        )


def _version(copy: _Copy) -> int | None:
    text = str(copy.version)
    return int(text) if text.isdecimal() and len(text) < 100 else None


def _newest(key: Key, copies: list[_Copy]) -> _Copy:
    """Chooses among the copies of one object, in a way that does not depend on their order."""
    versions = list(map(_version, copies))
    latest = max((version for version in versions if version is not None), default=None)
    candidates = [copy for copy, version in zip(copies, versions, strict=True) if version in (latest, None)]
    first, *others = sorted(candidates, key=lambda copy: copy.origin)
    for other in others:
        if not _same(first, other):
            name = f"{key.namespace}/{key.name}" if key.namespace else key.name
            raise InputError(
                f"{other.origin}: {short_kind(key.kind)} {name}: differs from its copy in {first.origin},"
                " and metadata.resourceVersion does not say which is newer"
            )
    return first


def _same(first: _Copy, second: _Copy) -> bool:
    """Messages name the origin, so the rows of equal objects may differ in that."""
    if first.rows == second.rows:
        return True
    ours, theirs = ([_without(f"{copy.origin}: ", row) for row in copy.rows] for copy in (first, second))
    return len(ours) == len(theirs) and all(row in theirs for row in ours)


def _without(origin: str, row: Row) -> Row:
    if isinstance(row, Notice):
        return replace(row, message=row.message.replace(origin, ""))
    if problem := getattr(row, "problem", None):
        return replace(row, problem=replace(problem, message=problem.message.replace(origin, "")))
    return row
