"""What a pod costs, by the rules of the API server and kube-scheduler. Sums are in thousandths."""

from collections.abc import Iterable, Iterator

from ...engine.errors import InputError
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
    total: Millis = {}
    peak: Millis = {}
    for position, container in enumerate(spec.init_containers):
        field = f"spec.initContainers[{position}]"
        if is_sidecar(container):
            _add(total, _resized(_requested(container.resources, field), states.get(container.name), infeasible))
        else:
            _raise_to(peak, _add(_requested(container.resources, field), total))
    for position, container in enumerate(spec.containers):
        requested = _requested(container.resources, f"spec.containers[{position}]")
        _add(total, _resized(requested, states.get(container.name), infeasible))
    _raise_to(total, peak)
    if spec.resources is not None:
        whole = _pod_level(spec.resources, total)
        held = _resized(whole, status, infeasible)
        total.update({resource: held.get(resource, 0) for resource in whole})
    if spec.overhead:
        _add(total, all_millis(spec.overhead, "spec.overhead"))
    total.pop("pods", None)
    return rounded_amounts(total)


def check_extended(spec: PodSpec) -> None:
    """Refuses what the API server would: a part of a device, or a request for one that differs from its limit."""
    for field, container in containers(spec):
        if container.resources is None:
            continue
        requests, limits = container.resources.requests or {}, container.resources.limits or {}
        for resource, value in (limits | requests).items():
            if "/" not in resource or "kubernetes.io/" in resource:
                continue
            path = f"{field}.resources.{'requests' if resource in requests else 'limits'}[{resource}]"
            if millis(value) % 1000:
                raise InputError(f"{path}: {value!r} is not a whole number")
            if resource in limits and millis(value) != millis(limits[resource]):
                raise InputError(f"{path}: {value!r} differs from its limit of {limits[resource]!r}")


def containers(spec: PodSpec) -> Iterator[tuple[str, Container]]:
    """Every container with its field."""
    for position, container in enumerate(spec.init_containers):
        yield f"spec.initContainers[{position}]", container
    for position, container in enumerate(spec.containers):
        yield f"spec.containers[{position}]", container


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
        _raise_to(held, all_millis(state.resources.requests or {}, "status: resources.requests"))
    _raise_to(held, all_millis(state.allocated_resources or {}, "status: allocatedResources"))
    return held


def _pod_level(resources: Resources, of_containers: Millis) -> Millis:
    """The requests that replace the containers' totals."""
    limits = all_millis(resources.limits or {}, "spec.resources.limits")
    requests = all_millis(resources.requests or {}, "spec.resources.requests")
    result = {name: limits[name] for name in _pod_level_names(limits) if name not in of_containers or _is_huge(name)}
    return result | {name: requests[name] for name in _pod_level_names(requests)}


def _pod_level_names(names: Iterable[str]) -> list[str]:
    return [name for name in names if name in ("cpu", "memory") or _is_huge(name)]


def _is_huge(resource: str) -> bool:
    return resource.startswith("hugepages-")


def _add(total: Millis, more: Millis) -> Millis:
    for resource, value in more.items():
        total[resource] = total.get(resource, 0) + value
    return total


def _raise_to(total: Millis, other: Millis) -> None:
    for resource, value in other.items():
        total[resource] = max(total.get(resource, 0), value)
