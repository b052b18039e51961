"""What a Queue says about node groups: its `affinity`, and its limits in each."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import field

from ...engine.errors import InputError
from ...engine.model.rows import NodeLimit, NodePreference, Requirement, Selector
from ..kubernetes.metadata import Fields
from ..kubernetes.podspec import PREFERRED, REQUIRED
from ..mark_values import Marks
from ..queue_fields import quota_amount
from .marks import NODE_GROUP

_LIMITS = "volcano.sh/nodegroup-resource-limits"
_LIMITS_DECODER = msgspec.json.Decoder(dict[str, dict[str, str | int | float] | None] | None)


class _Groups(Fields):
    required: frozenset[str] = field(default=frozenset(), name=REQUIRED)
    preferred: frozenset[str] = field(default=frozenset(), name=PREFERRED)


class Affinity(Fields):
    node_group_affinity: _Groups = field(default_factory=_Groups)
    node_group_anti_affinity: _Groups = field(default_factory=_Groups)


def _in_groups(groups: Iterable[str]) -> Selector:
    return (Requirement(NODE_GROUP, "In", tuple(sorted(groups))),)


def allowed_nodes(affinity: Affinity) -> tuple[Selector, ...] | None:
    near, far = affinity.node_group_affinity, affinity.node_group_anti_affinity
    if not (near.required or near.preferred or far.required or far.preferred):
        return None
    allowed = ((near.required | near.preferred) - far.required) | far.preferred
    return (_in_groups(allowed),) if allowed else ()


def node_preferences(affinity: Affinity) -> Iterator[NodePreference]:
    """A group that is only tolerated scores nothing. Without a preferred list, all allowed groups are equal."""
    near, tolerated = affinity.node_group_affinity, affinity.node_group_anti_affinity.preferred
    if near.preferred or tolerated:
        for weight, groups in ((100, near.required - tolerated), (50, near.preferred - tolerated)):
            if groups:
                yield NodePreference(weight, _in_groups(groups))


def node_limits(annotations: Marks) -> Iterator[NodeLimit]:
    at = f"metadata.annotations: {_LIMITS}"
    try:
        groups = _LIMITS_DECODER.decode(annotations.get(_LIMITS) or "{}") or {}
    except msgspec.DecodeError as error:
        raise InputError(f"{at}: is not JSON with the resources of each node group: {error}") from None
    for group, quantities in sorted(groups.items()):
        for resource, value in sorted((quantities or {}).items()):
            yield NodeLimit(NODE_GROUP, group, resource, quota_amount(resource, value, f"{at}[{group}][{resource}]"))
