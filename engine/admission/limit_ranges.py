"""The LimitRanger plugin: defaults for containers, and bounds on containers and pods."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ..model.containers import Totals, container_requests, is_extended, limits_of, pod_limits, pod_requests, requests_of
from ..model.quantity import quantity
from ..model.rows import Container, Creation, Limit, LimitRange, Resource


def with_defaults(pod: Creation, ranges: Sequence[LimitRange]) -> Creation:
    """Where several give a default, the first counts. The API server may take any."""
    defaults = [each for row in ranges for each in row.defaults]
    return replace(pod, containers=tuple(_filled(each, defaults) for each in pod.containers))


def _filled(container: Container, defaults: list[Resource]) -> Container:
    found = {each.name: each for each in container.resources}
    for default in defaults:
        own = found.get(default.name, default)
        request = own.limit if own.request is None else own.request
        found[default.name] = Resource(
            default.name,
            default.request if request is None else request,
            default.limit if own.limit is None else own.limit,
        )
    return replace(container, resources=tuple(found.values()))


def faults(pod: Creation, ranges: Sequence[LimitRange]) -> Iterator[str]:
    """Why the API server refuses a pod that has its defaults."""
    for row in ranges:
        for fault in (*_invalid_defaults(pod, {each.name for each in row.defaults}), *_out_of_bounds(pod, row)):
            yield f"LimitRange {row.name}: {fault}"


def _invalid_defaults(pod: Creation, names: set[str]) -> Iterator[str]:
    whole_requests, whole_limits = requests_of(pod), limits_of(pod)
    for container in pod.containers:
        for each in container.resources:
            name, request, limit = each.name, each.request, each.limit
            if name not in names or limit is None:
                continue
            has = f"with its defaults, container {container.name} has a {name} limit of {quantity(name, limit)}"
            is_exact = is_extended(name) or name.startswith("hugepages-")
            if request is not None and (request != limit if is_exact else request > limit):
                yield f"{has} and a request of {quantity(name, request)}"
            if container.role == "app" and limit > whole_limits.get(name, limit):
                yield f"{has}, and the pod one of {quantity(name, whole_limits[name])}"
    for name, request in container_requests(pod).items():
        if name in names and request > whole_requests.get(name, request):
            amounts = f"{quantity(name, request)} {name}, and the pod {quantity(name, whole_requests[name])}"
            yield f"with its defaults, the containers request {amounts}"


def _out_of_bounds(pod: Creation, row: LimitRange) -> Iterator[str]:
    for limit in row.limits:
        if limit.per == "Pod":
            yield from _past(limit, "the pod", pod_requests(pod), pod_limits(pod))
            continue
        for each in pod.containers:
            yield from _past(limit, f"container {each.name}", requests_of(each), limits_of(each))


def _past(bounds: Limit, holder: str, requests: Totals, limits: Totals) -> Iterator[str]:
    name, least, most, ratio = bounds.resource, bounds.least, bounds.most, bounds.max_ratio
    request, limit = requests.get(name), limits.get(name)
    stated = [each for each in (request, limit) if each is not None]
    texts = (
        f"no {what}" if each is None else f"a {what} of {quantity(name, each)}"
        for what, each in (("request", request), ("limit", limit))
    )
    has = f"and {holder} has {' and '.join(texts)}"
    if least is not None and (request is None or min(stated) < least):
        yield f"the minimum for {name} is {quantity(name, least)}, {has}"
    if most is not None and (limit is None or max(stated) > most):
        yield f"the maximum for {name} is {quantity(name, most)}, {has}"
    if ratio is not None and not (request and limit and limit * 1000 <= ratio * request):
        yield f"a limit for {name} may be {ratio / 1000:g} times its request, {has}"
