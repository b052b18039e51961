"""Finds the dialect that reads an object."""

from collections.abc import Sequence

from ..engine.errors import InputError
from ..engine.model.rows import Key, Notice, Problem, Row
from .admission import kinds as admission
from .config_maps import config_map_kind
from .context import Context
from .devices import kinds as devices
from .document import Document
from .kind import Kind
from .kubernetes import kinds as kubernetes
from .kubernetes.metadata import located, readable_metadata
from .kueue import kinds as kueue
from .kueue import settings as kueue_settings
from .volcano import kinds as volcano
from .volcano import settings as volcano_settings
from .workloads import kinds as workloads

SETTINGS_FILES = (volcano_settings.FILE, kueue_settings.FILE)
KINDS: tuple[Kind, ...] = (
    kubernetes.pod_kind((*volcano.RECOGNIZERS, *workloads.RECOGNIZERS)),
    *kubernetes.KINDS,
    *admission.KINDS,
    *workloads.KINDS,
    *kueue.KINDS,
    *volcano.KINDS,
    config_map_kind(SETTINGS_FILES),
    *devices.KINDS,
)

_BY_GROUP = {(kind.group, kind.kind): kind for kind in KINDS}
_BY_VERSION = {
    (f"{kind.group}/{version}" if kind.group else version, kind.kind): kind
    for kind in KINDS
    for version in kind.versions
}
DECODERS = {names: kind.decoder for names, kind in _BY_VERSION.items() if kind.decoder}


def kind_of(document: Document) -> Kind | None:
    return _BY_GROUP.get((document.api_version.rpartition("/")[0], document.kind))


def key_of(document: Document) -> Key | None:
    """The key under which the object's rows are applied. Null for an unrelated kind."""
    kind = kind_of(document)
    if kind is None:
        return None
    metadata = document.decoded.metadata if document.decoded else readable_metadata(document)
    return Key(kind.name, (metadata.namespace or "default") if kind.namespaced else "", metadata.name)


def rows_of(document: Document, context: Context) -> Sequence[Row]:
    """The object's rows. A bad object gives rows with a Problem, unless planning cannot go on without it."""
    kind = _BY_VERSION.get((document.api_version, document.kind))
    if kind is not None:
        return _convert(kind, document, context)
    kind = kind_of(document)
    if kind is None:
        return ()
    rows = _convert(kind, document, context)
    if not rows:
        return rows
    metadata = readable_metadata(document)
    known = ", ".join(kind.versions)
    message = f"apiVersion: {document.api_version} is none of {known}, so any fields that it adds are not read"
    messages = [*(row.message for row in rows if isinstance(row, Notice)), message]
    notice = Notice(kind=kind.name, namespace=rows[0].namespace, name=metadata.name, message="; ".join(messages))
    return [*(row for row in rows if not isinstance(row, Notice)), notice]


def _convert(kind: Kind, document: Document, context: Context) -> Sequence[Row]:
    try:
        return kind.convert(document, context)
    except InputError as error:
        message = located(document, "; ".join(error.problems), kind.namespaced)
    if kind.salvage is None:
        raise InputError(message)
    return kind.salvage(document, context, Problem("Invalid", message))
