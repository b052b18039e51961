"""What a pod costs, by the rules of the API server and kube-scheduler. Sums are in thousandths."""

from collections.abc import Iterable, Iterator
from typing import Literal

from ...engine.errors import InputError
from ...engine.model.containers import add, is_extended, peak, raise_to
from ...engine.model.quantity import all_millis, millis, rounded_amounts
from ...engine.model.rows import Amounts
from ..files.lenient import exact
from .metadata import dig
from .podspec import Container, ContainerStatus, PodSpec, PodStatus, Resources

Millis = dict[str, int]


def pod_request(spec: PodSpec, status: PodStatus | None = None) -> Amounts:
    """The effective request. With the status of a bound pod, a resize under way counts at its larger side."""
    infeasible = status is not None and resize_infeasible(status)
    states = {} if status is None else _states(status)
    each = []
    for field, role, container in roles(spec):
        requested = _requested(container.resources, field)
        each.append(
            (role, requested if role == "init" else _resized(requested, states.get(container.name), infeasible))
        )
    total = peak(each)
    if spec.resources is not None:
        limits = all_millis(spec.resources.limits or {}, "spec.resources.limits")
        whole = pod_level(all_millis(spec.resources.requests or {}, "spec.resources.requests"), limits, total)
        held = _resized(whole, status, infeasible)
        total.update({resource: held.get(resource, 0) for resource in whole})
    for claim in status.node_allocatable_resource_claim_statuses if status else ():
        add(total, all_millis(claim.resources, "status.nodeAllocatableResourceClaimStatuses: resources"))
    if spec.overhead:
        add(total, all_millis(spec.overhead, "spec.overhead"))
    total.pop("pods", None)
    return rounded_amounts(total)


def check_requests(spec: PodSpec) -> None:
    """Refuses what the API server would: a request over its limit or, for a device, a fraction or any other amount."""
    for field, _, container in roles(spec):
        if container.resources is None:
            continue
        requests, limits = container.resources.requests or {}, container.resources.limits or {}
        for resource, value in (limits | requests).items():
            path = f"{field}.resources.{'requests' if resource in requests else 'limits'}[{resource}]"
            excess = millis(value) - millis(limits.get(resource, value))
            if is_extended(resource) and millis(value) % 1000:
                raise InputError(f"{path}: {value!r} is not a whole number")
            if is_extended(resource) and excess:
                raise InputError(f"{path}: {value!r} differs from its limit of {limits[resource]!r}")
            if excess > 0:
                raise InputError(f"{path}: {value!r} is more than its limit of {limits[resource]!r}")


def roles(spec: PodSpec) -> Iterator[tuple[str, Literal["app", "init", "sidecar"], Container]]:
    """Every container with its field and role, in the order in which they start."""
    for position, container in enumerate(spec.init_containers):
        yield f"spec.initContainers[{position}]", "sidecar" if is_sidecar(container) else "init", container
    for position, container in enumerate(spec.containers):
        yield f"spec.containers[{position}]", "app", container


def is_sidecar(container: Container) -> bool:
    return container.restart_policy == "Always"


def resize_infeasible(status: PodStatus) -> bool:
    text = bytes(status.conditions)
    if text.find(b'"Infeasible"') < 0 or not isinstance(conditions := exact(text), list):
        return False
    return any((dig(each, "type"), dig(each, "reason")) == ("PodResizePending", "Infeasible") for each in conditions)


def _states(status: PodStatus) -> dict[str, ContainerStatus]:
    return {state.name: state for state in (*status.container_statuses, *status.init_container_statuses)}


def _requested(resources: Resources | None, field: str) -> Millis:
    """A limit stands in for a missing request."""
    if resources is None:
        return {}
    limits = all_millis(resources.limits or {}, f"{field}.resources.limits")
    return limits | all_millis(resources.requests or {}, f"{field}.resources.requests")


def _resized(requested: Millis, state: ContainerStatus | PodStatus | None, infeasible: bool) -> Millis:
    if state is None or (state.resources is None and state.allocated_resources is None):
        return requested
    held = {} if infeasible else dict(requested)
    if state.resources is not None:
        raise_to(held, all_millis(state.resources.requests or {}, "status: resources.requests"))
    raise_to(held, all_millis(state.allocated_resources or {}, "status: allocatedResources"))
    return held


def pod_level(requests: Millis, limits: Millis, of_containers: Millis) -> Millis:
    """The requests that replace the containers' totals."""
    result = {name: limits[name] for name in _pod_level_names(limits) if name not in of_containers or _is_huge(name)}
    return result | {name: requests[name] for name in _pod_level_names(requests)}


def _pod_level_names(names: Iterable[str]) -> list[str]:
    return [name for name in names if name in ("cpu", "memory") or _is_huge(name)]


def _is_huge(resource: str) -> bool:
    return resource.startswith("hugepages-")
