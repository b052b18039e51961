"""Pods that lack nodes, as a ProvisioningRequest with its PodTemplates."""

from collections.abc import Sequence
from typing import Any

from ...engine.model.rows import NODE_NAME, Selector, Shape, Toleration

Json = dict[str, Any]

GROUP = "autoscaling.x-k8s.io"


def toleration_of(each: Toleration) -> Json:
    how = {"operator": "Exists"} if each.value is None else {"operator": "Equal", "value": each.value}
    return {"key": each.key, "effect": each.effect} | how


def _term(selector: Selector) -> Json:
    tests = [{"key": each.key, "operator": each.operator, "values": each.values} for each in selector]
    return {"matchExpressions": [each for each in tests if each["key"] != NODE_NAME]}


def _pod_spec(shape: Shape) -> Json:
    amounts = {resource: f"{amount}m" if resource == "cpu" else str(amount) for resource, amount in shape.requests}
    ports = [{"containerPort": each.port, "hostPort": each.port, "protocol": each.protocol} for each in shape.ports]
    container = {"name": "main", "image": "none", "resources": {"requests": amounts, "limits": amounts}, "ports": ports}
    spec: Json = {"containers": [container], "tolerations": list(map(toleration_of, shape.tolerations))}
    terms = [_term(shape.selector + each) for each in shape.any_of or ((),)]
    if all(term["matchExpressions"] for term in terms):
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        spec["affinity"] = {"nodeAffinity": required}
    spec["resourceClaims"] = [
        {"name": f"claim-{at}"}
        | ({"resourceClaimTemplateName": use.template} if use.template else {"resourceClaimName": use.claim})
        for at, use in enumerate(shape.claims)
    ]
    return spec


def manifests(metadata: Json, class_name: str, pod_sets: Sequence[tuple[Shape, int]]) -> tuple[Json, list[Json]]:
    """The request, and the templates that it names."""
    names = [f"{metadata['name']}-{at}" for at in range(len(pod_sets))]
    templates = [
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata | {"name": name}}
        | {"template": {"spec": _pod_spec(shape)}}
        for name, (shape, _) in zip(names, pod_sets, strict=True)
    ]
    sets = [{"podTemplateRef": {"name": name}, "count": each[1]} for name, each in zip(names, pod_sets, strict=True)]
    spec = {"provisioningClassName": class_name, "podSets": sets}
    return {"apiVersion": f"{GROUP}/v1", "kind": "ProvisioningRequest", "metadata": metadata, "spec": spec}, templates
