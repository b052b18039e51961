"""Reads one Kueue or Volcano object the way a file is read."""

import json

from gangpack.adapters.document import Document
from gangpack.adapters.reader import Reader
from gangpack.engine.config import Config
from gangpack.engine.model.batch import Batch
from gangpack.engine.model.rows import TABLES, Notice

GPU = "nvidia.com/gpu"


def rows(api_version, kind, spec=None, name="x", metadata=None, **top):
    body = {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        "spec": spec,
        **top,
    }
    found = list(Reader(Config()).rows_of(Document(api_version, kind, json.dumps(body).encode(), "in.yaml")))
    # Even the rows of a bad object must pass the checks that tables from a caller get.
    batch = Batch.from_rows(found)
    tables = {table: getattr(batch, table) for table, row_type in TABLES.items() if row_type in map(type, found)}
    assert Batch(**tables).rows() == found
    return found


def only(found):
    (row,) = found
    assert getattr(row, "problem", None) is None
    return row


def warned(found):
    row, notice = found
    assert type(notice) is Notice and (notice.kind, notice.namespace, notice.name) == (
        row.kind,
        row.namespace,
        row.name,
    )
    return row, notice.message


def problem(found, reason="Invalid"):
    assert found[0].problem.reason == reason
    assert found[0].problem.message.startswith("in.yaml: ")
    return found[0].problem.message


def template(annotations=None, **spec):
    container = {"name": "main", "resources": {"requests": {GPU: 8}, "limits": {GPU: 8}}}
    return {"metadata": {"annotations": annotations or {}}, "spec": {"containers": [container], **spec}}


def owned_by(api_version, kind, *names, controller=True):
    owners = [{"apiVersion": api_version, "kind": kind, "name": name, "controller": controller} for name in names]
    return {"ownerReferences": owners}
