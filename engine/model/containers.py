"""How the amounts of containers add up to a pod's."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from .rows import MAX_AMOUNT, Container, Creation, Shape

Totals = dict[str, int]


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def add(total: Totals, more: Mapping[str, int]) -> Totals:
    for resource, value in more.items():
        total[resource] = total.get(resource, 0) + value
    return total


def raise_to(total: Totals, other: Mapping[str, int]) -> None:
    for resource, value in other.items():
        total[resource] = max(total.get(resource, 0), value)


def peak(containers: Iterable[tuple[str, Mapping[str, int]]]) -> Totals:
    """The most that is in use at once, given each container's role and amounts in the order in which they start."""
    total: Totals = {}
    most: Totals = {}
    for role, amounts in containers:
        if role == "init":
            raise_to(most, add(dict(amounts), total))
        else:
            add(total, amounts)
    raise_to(total, most)
    return total


def requests_of(holder: Container | Creation) -> Totals:
    """In a container, a limit stands in for a missing request."""
    stated = {each.name: each.request for each in holder.resources if each.request is not None}
    return limits_of(holder) | stated if isinstance(holder, Container) else stated


def limits_of(holder: Container | Creation) -> Totals:
    return {each.name: each.limit for each in holder.resources if each.limit is not None}


def container_requests(pod: Creation) -> Totals:
    return peak((each.role, requests_of(each)) for each in pod.containers)


def pod_requests(pod: Creation) -> Totals:
    """Without the overhead."""
    return container_requests(pod) | requests_of(pod)


def pod_limits(pod: Creation) -> Totals:
    """Without the overhead."""
    return peak((each.role, limits_of(each)) for each in pod.containers) | limits_of(pod)


def with_gains(shape: Shape, before: Creation, after: Creation) -> Shape:
    """Adds only the difference, as a shape's requests also stand for claims and shares of cards."""
    old, new = (add(pod_requests(pod), dict(pod.overhead)) for pod in (before, after))
    gains = {name: amount - old.get(name, 0) for name, amount in new.items() if name != "pods"}
    requests = sorted(add(dict(shape.requests), gains).items())
    return replace(shape, requests=tuple((name, min(amount, MAX_AMOUNT)) for name, amount in requests if amount > 0))
