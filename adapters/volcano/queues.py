"""Queue and NamespaceQueue."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import msgspec
from msgspec import field

from ...engine.errors import InputError
from ...engine.model.quantity import Quantities
from ...engine.model.rows import Problem, Queue, Quota, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import qualified
from ..kubernetes.metadata import Condition, Fields, Object, identified, located, readable_metadata, text_at, untyped
from ..mark_values import INT32_MAX
from ..queue_fields import choice, quota_amount, with_notices
from .marks import GROUP, NAMESPACE_QUEUE, QUEUE
from .node_groups import Affinity, allowed_nodes, node_limits, node_preferences

_ROOT = "root"
_MAX_WEIGHT = 65_535
_STRICT = {"traverse": False, "fifo": True}


class _Guarantee(Fields):
    resource: Quantities = field(default_factory=dict)


class _Spec(Fields):
    parent: str = ""
    capability: Quantities = field(default_factory=dict)
    deserved: Quantities = field(default_factory=dict)
    guarantee: _Guarantee = field(default_factory=_Guarantee)
    weight: int = 0
    priority: int = 0
    reclaimable: bool = True
    dequeue_strategy: str = ""
    affinity: Affinity | None = None
    allowed_namespaces: tuple[str, ...] = ()
    state: str = ""


class _Status(Fields):
    state: str = ""
    conditions: tuple[Condition, ...] = ()


class _Queue(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_Queue)


def convert_queue(document: Document, context: Context) -> list[Row]:
    queue = decode(document, _DECODER)
    metadata, spec = identified(document, queue.metadata), queue.spec
    if not 0 <= spec.weight <= _MAX_WEIGHT:
        raise InputError(f"spec.weight: {spec.weight} is not from 1 to {_MAX_WEIGHT}")
    if "*" in spec.allowed_namespaces and len(spec.allowed_namespaces) > 1:
        raise InputError("spec.allowedNamespaces: * must stand alone")
    affinity = spec.affinity or Affinity()
    nodes = allowed_nodes(affinity)
    row = Queue(
        kind=QUEUE,
        name=metadata.name,
        parent=_cluster_parent(spec.parent),
        takes_gangs=metadata.name != _ROOT,
        weight=float(spec.weight or 1),
        tenants=spec.allowed_namespaces,
        nodes=nodes,
        node_preferences=tuple(node_preferences(affinity)),
        inherits_nodes=spec.affinity is None,
        node_limits=tuple(node_limits(metadata.annotations)),
        **_shared_fields(document, queue, namespaced=False),
    )
    notices = []
    if nodes == ():
        notices.append("spec.affinity: allows no node group; as in Volcano, anti-affinity alone allows none")
    if "volcano.sh/hierarchy" in metadata.annotations:
        notices.append("volcano.sh/hierarchy: has no effect; spec.parent makes the tree")
    return with_notices(row, [*notices, *_unenforced(row)])


def convert_namespace_queue(document: Document, context: Context) -> list[Row]:
    queue = decode(document, _DECODER)
    metadata, parent = identified(document, queue.metadata), queue.spec.parent
    if parent in (f"cluster/{_ROOT}", "cluster/") or "/" in parent.removeprefix("cluster/"):
        raise InputError(f"spec.parent: {parent!r:.60} is neither cluster/NAME, other than the root, nor a bare name")
    row = Queue(
        kind=NAMESPACE_QUEUE,
        namespace=metadata.namespace,
        name=metadata.name,
        parent=_tenant_parent(parent),
        **_shared_fields(document, queue, namespaced=True),
    )
    return with_notices(row, _unenforced(row))


def _unenforced(row: Queue) -> list[str]:
    names = [each.resource for each in row.quotas if "deviceclass/" in each.resource]
    return [f"spec: {name}: has no effect; claims count as the GPU resource, so limit that" for name in names]


def salvage(document: Document, context: Context, problem: Problem) -> list[Queue]:
    """A bad queue keeps its place in the tree, so that what runs under it still counts above it."""
    metadata, parent = readable_metadata(document), text_at(untyped(document), "spec", "parent")
    kind = qualified(GROUP, document.kind)
    row = Queue(
        kind=kind,
        namespace="" if kind == QUEUE else metadata.namespace,
        name=metadata.name,
        model="shares",
        parent=_cluster_parent(parent) if kind == QUEUE else _tenant_parent(parent),
        problem=problem,
    )
    return [row]


def _cluster_parent(name: str) -> str | None:
    return None if name in ("", _ROOT) else f"{QUEUE}/{name}"


def _tenant_parent(text: str) -> str:
    if text and not text.startswith("cluster/"):
        return f"{NAMESPACE_QUEUE}/{text}"
    return f"{QUEUE}/{text.removeprefix('cluster/') or 'default'}"


def _shared_fields(document: Document, queue: _Queue, namespaced: bool) -> dict[str, Any]:
    spec, closure = queue.spec, _closure(queue)
    if not 0 <= spec.priority <= INT32_MAX:
        raise InputError(f"spec.priority: {spec.priority} is not from 0 to {INT32_MAX}")
    return {
        "model": "shares",
        "quotas": tuple(_quotas(spec)),
        "priority": spec.priority,
        "strict": choice(spec.dequeue_strategy, _STRICT, "spec.dequeueStrategy"),
        "preempt_within": "lower",
        "reclaim": "any",
        "reclaimable": spec.reclaimable,
        "problem": Problem("Invalid", located(document, closure, namespaced)) if closure else None,
    }


def _closure(queue: _Queue) -> str | None:
    for path, state in (("spec.state", queue.spec.state), ("status.state", queue.status.state)):
        if state not in ("", "Open"):
            return f"{path}: is {state}, not Open"
    for condition in queue.status.conditions:
        if condition.type == "Ready" and not condition.holds():
            return f"status.conditions: it is not Ready ({condition.reason or 'no reason given'})"
    return None


def _quotas(spec: _Spec) -> Iterator[Quota]:
    # From the least to the most.
    stated = {"guarantee.resource": spec.guarantee.resource, "deserved": spec.deserved, "capability": spec.capability}
    for resource in sorted({resource for quantities in stated.values() for resource in quantities}):
        figures = {
            name: quota_amount(resource, quantities[resource], f"spec.{name}[{resource}]")
            for name, quantities in stated.items()
            if quantities.get(resource) is not None
        }
        if resource in ("cpu", "memory") and figures.get("capability") == 0:
            del figures["capability"]
        for less, more in combinations(figures, 2):
            if figures[less] > figures[more]:
                value, bound = stated[less][resource], stated[more][resource]
                raise InputError(f"spec.{less}[{resource}]: {value} is more than the {more} of {bound}")
        guarantee = figures.get("guarantee.resource", 0)
        yield Quota(
            resource, capability=figures.get("capability"), deserved=figures.get("deserved"), guarantee=guarantee
        )
