"""Turns a pod spec into a Shape."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from ...engine.errors import InputError
from ...engine.model.rows import (
    NODE_NAME,
    ClaimUse,
    Creation,
    NodePreference,
    Port,
    Problem,
    Requirement,
    Selector,
    Shape,
    VolumeTemplate,
)
from ...engine.volumes.catalog import CLAIM, POD
from ..cache import TemplateCache, fingerprint
from ..devices import pods as cards
from ..document import Document
from ..files.lenient import decode
from ..files.objects import to_json
from . import features, terms
from .creation import creation_of
from .obstacles import obstacle
from .podspec import PREFERRED, REQUIRED, Affinity, NodeAffinity, PodSpec, PodStatus
from .priority import may_preempt
from .requests import check_requests, is_sidecar, pod_request, resize_infeasible
from .selectors import match_labels, node_selector, node_term, tolerations
from .volume_spec import claim_spec

_OS = "kubernetes.io/os"
_NODE_AFFINITY = "spec.affinity.nodeAffinity"
_POD_AFFINITY = "spec.affinity.podAffinity"
_POD_ANTI_AFFINITY = "spec.affinity.podAntiAffinity"
_SPEC = msgspec.json.Decoder(PodSpec)


class Reading(Struct, frozen=True, gc=False):
    """A spec's shape, and what would keep such a pod waiting. The problem names only the field."""

    shape: Shape
    problem: Problem | None
    #: It has resources that stand for parts of cards.
    shares_cards: bool
    #: Null for a pod that has a status, and so exists.
    creation: Creation | None


def read_spec(
    spec: PodSpec, namespace: str, labels: Mapping[str, str], cache: TemplateCache, status: PodStatus | None = None
) -> Reading:
    """Raises InputError if the request cannot be read. A spec with a `nodeName` is pinned to that node."""
    parts: list[object] = ["spec", spec]
    if (spec.affinity or spec.topology_spread_constraints) and terms.has_terms(spec):
        parts.append([namespace, *map(labels.get, terms.label_keys(spec))])
    if status is not None:
        states = (status.container_statuses, status.init_container_statuses)
        claimed = status.node_allocatable_resource_claim_statuses
        parts += (states, status.resources, status.allocated_resources, claimed, resize_infeasible(status))
    key = fingerprint(parts)
    return cache.get(key, len(key)) or cache.put(key, _read(spec, namespace, labels, status, cache), len(key))


def shape_of_spec(spec: Mapping[str, Any], namespace: str = "default") -> Shape:
    """The shape of a pod spec given as plain data. One that cannot be planned is an error."""
    body = to_json(spec, "pod spec")
    reading = read_spec(decode(Document("v1", "PodSpec", body, "<object>"), _SPEC), namespace, {}, TemplateCache())
    if reading.problem and reading.problem.reason != "Held":
        raise InputError(reading.problem.message)
    if reading.shares_cards or reading.shape.claims:
        raise InputError("spec: resourceClaims and shares of a card cannot be counted here; ask for whole GPUs")
    return reading.shape


def _read(
    spec: PodSpec, namespace: str, labels: Mapping[str, str], status: PodStatus | None, cache: TemplateCache
) -> Reading:
    """Reads each rule by itself, so that a bound pod with one bad rule still has the others."""
    requests = pod_request(spec, status)
    affinity = spec.affinity or Affinity()
    rules: dict[str, Any] = {}
    errors = [] if spec.containers else ["spec.containers: is missing or empty"]

    def add(name: str, read: Any, *arguments: object) -> None:
        try:
            value = read(*arguments)
            rules[name] = rules[name] + value if name in rules else value
        except InputError as error:
            errors.append(str(error))

    add("selector", _selector, spec)
    add("tolerations", cache.converted, tolerations, spec.tolerations, "spec.tolerations")
    add("ports", _ports, spec)
    add("volumes", _claims, spec)
    add("volume_templates", _ephemeral_volumes, spec)
    add("claims", _device_claims, spec)
    if nodes := affinity.node_affinity:
        if nodes.required is not None:
            add("any_of", node_selector, nodes.required, f"{_NODE_AFFINITY}.{REQUIRED}")
        add("node_preferences", _node_preferences, nodes)
    if terms.has_terms(spec):
        near, apart = affinity.pod_affinity, affinity.pod_anti_affinity
        add("affinity", terms.required, near, namespace, labels, _POD_AFFINITY)
        add("anti_affinity", terms.required, apart, namespace, labels, _POD_ANTI_AFFINITY)
        add("pod_preferences", terms.preferred, near, 1, namespace, labels, _POD_AFFINITY)
        add("pod_preferences", terms.preferred, apart, -1, namespace, labels, _POD_ANTI_AFFINITY)
        add("pod_preferences", terms.soft_spread, spec.topology_spread_constraints, namespace, labels)
        add("spread", terms.spread, spec.topology_spread_constraints, namespace, labels)
    try:
        check_requests(spec)
        may_preempt(spec.preemption_policy, "spec.preemptionPolicy")
    except InputError as error:
        errors.append(str(error))
    problem = Problem("Invalid", errors[0]) if errors else obstacle(spec, requests)
    shares_cards = any(resource.startswith(cards.RESOURCES) for resource, _ in requests)
    return Reading(cache.shared(Shape(requests, **rules)), problem, shares_cards, None if status else creation_of(spec))


def _device_claims(spec: PodSpec) -> tuple[ClaimUse, ...]:
    for position, each in enumerate(spec.resource_claims):
        if bool(each.resource_claim_name) == bool(each.resource_claim_template_name):
            raise InputError(f"spec.resourceClaims[{position}]: needs resourceClaimName or resourceClaimTemplateName")
    return tuple(
        ClaimUse(each.resource_claim_name or None, each.resource_claim_template_name or None, name=each.name or None)
        for each in spec.resource_claims
    )


def with_made_claims(shape: Shape, spec: PodSpec, status: PodStatus) -> Shape:
    """Names the claims that were made for a pod. A status without a name says that none was needed."""
    made = {each.name: each.resource_claim_name for each in status.resource_claim_statuses}
    claims = [
        ClaimUse(made.get(entry.name, use.claim), use.template, name=use.name)
        for entry, use in zip(spec.resource_claims, shape.claims, strict=False)
        if made.get(entry.name) != ""
    ]
    if (extended := status.extended_resource_claim_status) and extended.resource_claim_name:
        claims.append(ClaimUse(extended.resource_claim_name, extended=True))
    return msgspec.structs.replace(shape, claims=tuple(claims))


def _selector(spec: PodSpec) -> Selector:
    selector = match_labels(spec.node_selector or {}) + features.needed(spec)
    if spec.node_name:
        selector += (Requirement(NODE_NAME, "In", (spec.node_name,)),)
    if spec.os is not None:
        # The kubelet fails a pod of the other system. A node without the label is taken to run Linux.
        selector += (Requirement(_OS, "In" if spec.os.name == "windows" else "NotIn", ("windows",)),)
    return selector


def _node_preferences(affinity: NodeAffinity) -> tuple[NodePreference, ...]:
    result = []
    for position, each in enumerate(affinity.preferred):
        field = f"{_NODE_AFFINITY}.{PREFERRED}[{position}]"
        if selector := node_term(each.preference, f"{field}.preference"):
            result.append(NodePreference(terms.weight(each.weight, field), selector))
    return tuple(result)


def _ports(spec: PodSpec) -> tuple[Port, ...]:
    ports = set()
    for name, containers in (("initContainers", spec.init_containers), ("containers", spec.containers)):
        for position, container in enumerate(containers):
            for port in container.ports if name == "containers" or is_sidecar(container) else ():
                number = port.host_port or (port.container_port if spec.host_network else 0)
                if not 0 <= number <= 65535:
                    raise InputError(f"spec.{name}[{position}].ports: {number} is not a port")
                if port.protocol not in ("", "TCP", "UDP", "SCTP"):
                    raise InputError(f"spec.{name}[{position}].ports: {port.protocol!r} is none of TCP, UDP, SCTP")
                if number:
                    ports.add((number, port.protocol or "TCP", port.host_ip or "0.0.0.0"))
    return tuple([Port(*port) for port in sorted(ports)])


def _claims(spec: PodSpec) -> tuple[str, ...]:
    claims = set()
    for position, volume in enumerate(spec.volumes):
        if claim := volume.persistent_volume_claim:
            if not claim.claim_name:
                raise InputError(f"spec.volumes[{position}].persistentVolumeClaim.claimName: is missing")
            claims.add(f"{CLAIM}/{claim.claim_name}")
    return tuple(sorted(claims))


def _ephemeral_volumes(spec: PodSpec) -> tuple[VolumeTemplate, ...]:
    templates = []
    for position, volume in enumerate(spec.volumes):
        if volume.ephemeral:
            at, given = f"spec.volumes[{position}]", volume.ephemeral.volume_claim_template
            if given is None or not volume.name:
                raise InputError(f"{at}: needs a name and ephemeral.volumeClaimTemplate")
            asked = claim_spec(given.spec, given.metadata.annotations, f"{at}.ephemeral.volumeClaimTemplate.spec")
            templates.append(VolumeTemplate(f"{POD}-{volume.name}", asked, ephemeral=True))
    return tuple(templates)
