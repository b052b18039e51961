"""Another scheduler's settings, which count only in the ConfigMap that the config names: tenants can make copies."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec import field

from ..engine.config import Config
from ..engine.errors import InputError
from ..engine.model.rows import Problem, Row, Settings
from .context import Context
from .document import Document
from .files.lenient import decode
from .kind import Kind
from .kubernetes.metadata import Metadata, Object, identified, readable_metadata
from .queue_fields import with_notices


@dataclass(frozen=True)
class SettingsFile:
    #: The field of Config that names its ConfigMap, as `namespace/name`.
    setting: str
    #: Its key in the ConfigMap's data.
    key: str
    #: Gets the file as a Document to decode. Returns fields of Settings, and warnings. May raise InputError.
    read: Callable[[Document], tuple[dict[str, Any], list[str]]]

    def place(self, config: Config) -> str:
        return str(getattr(config, self.setting))


class _ConfigMap(Object):
    data: dict[str, Any] = field(default_factory=dict)


_DECODER = msgspec.json.Decoder(_ConfigMap)


def config_map_kind(files: Sequence[SettingsFile]) -> Kind:
    return Kind("", "ConfigMap", "configmaps", ("v1",), True, partial(_convert, files), partial(_salvage, files))


def _convert(files: Sequence[SettingsFile], document: Document, context: Context) -> list[Row]:
    words = [word for file in files for word in (file.key, file.place(context.config).partition("/")[2])]
    if not re.search("|".join(map(re.escape, words)).encode(), memoryview(document.body)):
        return []
    config_map = decode(document, _DECODER)
    metadata = identified(document, config_map.metadata)
    if own := _own(files, metadata, context.config):
        choices, warnings = own.read(_parse(own.key, config_map.data.get(own.key)))
        row = Settings(namespace=metadata.namespace, name=metadata.name, **choices)
        return with_notices(row, (f"{own.key}: {warning}" for warning in warnings))
    if not (copy := next((file for file in files if file.key in config_map.data), None)):
        return []
    place = copy.place(context.config)
    row = Settings(namespace=metadata.namespace, name=metadata.name, missing=place)
    return with_notices(row, [f"{copy.key}: has no effect, because the setting {copy.setting} names {place}"])


def _salvage(files: Sequence[SettingsFile], document: Document, context: Context, problem: Problem) -> list[Row]:
    metadata = readable_metadata(document)
    own = _own(files, metadata, context.config)
    missing = own.place(context.config) if own else None
    row = Settings(namespace=metadata.namespace, name=metadata.name, missing=missing)
    return with_notices(row, [problem.message, "nothing in it has any effect"])


def _own(files: Sequence[SettingsFile], metadata: Metadata, config: Config) -> SettingsFile | None:
    return next((file for file in files if file.place(config) == f"{metadata.namespace}/{metadata.name}"), None)


def _parse(key: str, text: object) -> Document:
    # Importing a YAML parser would slow down every run on JSON.
    from .files.manifests import Manifest
    from .files.yaml_events import Parser

    origin = f"data[{key}]"
    if not isinstance(text, str):
        raise InputError(f"{origin}: is missing, or is not text")
    data = text.encode()
    parser = Parser(origin, len(data))
    value = next((parsed.value for parsed in parser.parse(data, 1)), None)
    if not isinstance(value, dict):
        raise InputError(f"{origin}: expected a mapping of keys to values")
    return Manifest("", "configuration", msgspec.json.encode(value), origin, marked=parser.marked)
