"""Warns of objects that look like workloads, but whose kind gangpack does not read."""

import re
from typing import Any

from ...engine.errors import InputError
from ...engine.model.rows import Key, Notice
from ..document import Document
from ..kind import qualified
from ..kubernetes.metadata import dig, readable_metadata, untyped
from ..kueue.marks import QUEUE_NAME

#: Most objects have neither, and are never decoded.
_HINT = re.compile(b'"containers"|' + re.escape(QUEUE_NAME.encode()))


def key_of(document: Document) -> Key | None:
    """The key of an object's warning. Null if it has no name."""
    try:
        metadata = readable_metadata(document)
    except InputError:
        return None
    return Key(qualified(document.api_version.rpartition("/")[0], document.kind), metadata.namespace, metadata.name)


def notices(document: Document) -> list[Notice]:
    if not _HINT.search(document.body):
        return []
    try:
        body = untyped(document)
    except InputError:
        return []
    if path := _pod_spec(body):
        why = f"has a pod spec at {path:.200}"
    elif "/" in document.api_version and dig(body, "metadata", "labels", QUEUE_NAME):
        why = "names a queue"
    else:
        return []
    kind, namespace, name = key_of(document) or (document.kind, "default", "(no name)")
    message = (
        f"it {why}, but gangpack does not read {document.kind} of {document.api_version}, so its future pods are not"
        " planned; declare the kind in the setting workload_kinds"
    )
    return [Notice(kind=kind, namespace=namespace, name=name, message=message)]


def _pod_spec(body: dict[str, Any]) -> str | None:
    """The path of the shallowest mapping with containers. Those of metrics and schemas have no image or resources."""
    pending: list[tuple[str, Any]] = [(key, item) for key, item in body.items() if key not in ("metadata", "status")]
    for path, value in pending:
        if isinstance(value, list):
            pending += [(f"{path:.200}[{place}]", item) for place, item in enumerate(value)]
        elif isinstance(value, dict):
            containers = value.get("containers")
            if isinstance(containers, list) and any(
                dig(each, "image") or dig(each, "resources") for each in containers
            ):
                return path
            pending += [(f"{path:.200}.{key}", item) for key, item in value.items()]
    return None
