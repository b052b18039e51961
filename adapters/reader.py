"""Reads sources into rows."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..engine.batch import Batch
from ..engine.config import Config
from ..engine.model import Key, Row, source_key
from .document import Document


def _documents(source: Any, origin: str = "<object>") -> Iterator[Document | Batch]:
    if isinstance(source, Document | Batch):
        yield source
    elif isinstance(source, str | Path):
        yield from _documents(Path(source).read_bytes(), str(source))
    elif isinstance(source, bytes):
        import yaml

        is_json = source.lstrip().startswith(b"{")
        yield from _documents(json.loads(source) if is_json else yaml.load_all(source, yaml.CSafeLoader), origin)
    elif isinstance(source, dict):
        if "items" in source:
            yield from _documents(source["items"], origin)
        else:
            yield Document(source["apiVersion"], source["kind"], json.dumps(source, default=str).encode(), origin)
    elif source is not None:
        for item in source:
            yield from _documents(item, origin)


def read(*sources: object, config: Config) -> Batch:
    from .registry import rows_of

    rows: list[Row] = []
    for item in _documents(sources):
        rows += item.rows() if isinstance(item, Batch) else rows_of(item, config)
    return Batch.from_rows(rows)


def read_keys(*sources: object, config: Config) -> list[Key]:
    from .registry import key_of

    keys: list[Key | None] = []
    for item in _documents(sources):
        keys += map(source_key, item.rows()) if isinstance(item, Batch) else [key_of(item)]
    return [key for key in dict.fromkeys(keys) if key]
