"""What stands in for an object that cannot be read."""

from msgspec import DecodeError, Raw, json, structs

from ....engine.model.rows import Gang, Key, Node, Pod, Problem, Row
from ..apiserver.objects import Details, Identity


def stand_in(key: Key, identity: Identity, body: Raw, error: Exception) -> tuple[tuple[Row, ...], Details | None]:
    """For an object that cannot be read: rows that take no work."""
    try:
        details = json.decode(body, type=Details)
    except DecodeError:
        details = None
    labels, problem = (details and details.metadata.labels) or {}, Problem("Invalid", str(error))
    if key.kind == "Node":
        return (Node(name=key.name, labels=labels, ready=False),), details
    if key.kind == "Pod" and details and details.status.phase not in ("Succeeded", "Failed"):
        pod = Pod(namespace=key.namespace, name=key.name, uid=identity.uid, labels=labels, node=details.spec.node_name)
        return (
            structs.replace(pod, scheduler=details.spec.scheduler_name, problem=problem, preemptable=False),
        ), details
    if key.kind != "Pod" and key.namespace:
        # If it is a workload or group, this stops its pods from being planned one by one.
        return (Gang(kind=key.kind, namespace=key.namespace, name=key.name, problem=problem),), details
    return (), details


def not_ready(row: Row) -> Row:
    return structs.replace(row, ready=False) if type(row) is Node else row
