"""What admission will read of a pod spec."""

from collections.abc import Mapping

from msgspec.structs import replace

from ...engine.model.containers import container_requests
from ...engine.model.quantity import all_amounts, amounts
from ...engine.model.rows import Container, Creation, Resource
from . import terms
from .podspec import PodSpec, Resources
from .requests import pod_level, roles


def stated(requests: Mapping[str, int], limits: Mapping[str, int]) -> tuple[Resource, ...]:
    return tuple([Resource(name, requests.get(name), limits.get(name)) for name in sorted({*requests, *limits})])


def _amounts(resources: Resources | None) -> tuple[dict[str, int], dict[str, int]]:
    resources = resources or Resources()
    return all_amounts(resources.requests or {}, "requests"), all_amounts(resources.limits or {}, "limits")


def creation_of(spec: PodSpec) -> Creation:
    """For a spec whose quantities have been checked."""
    containers = []
    for _, role, container in roles(spec):
        requests, limits = _amounts(container.resources)
        containers.append(Container(container.name, role, stated(requests, limits)))
    scopes = ("Terminating",) * (spec.active_deadline_seconds is not None)
    scopes += ("CrossNamespacePodAffinity",) * terms.crosses_namespaces(spec)
    pod = Creation(
        tuple(containers),
        overhead=amounts(spec.overhead) if spec.overhead else (),
        runtime_class=f"RuntimeClass.node.k8s.io/{spec.runtime_class_name}" if spec.runtime_class_name else None,
        scopes=scopes,
    )
    if spec.resources is None:
        return pod
    requests, limits = _amounts(spec.resources)
    of_containers = container_requests(pod)
    inherited = {name: of_containers[name] for name in ("cpu", "memory") if limits and name in of_containers}
    return replace(pod, resources=stated(inherited | pod_level(requests, limits, of_containers), limits))
