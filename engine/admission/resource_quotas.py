"""The ResourceQuota plugin: which quotas count a pod, and for how much."""

from collections.abc import Iterator
from typing import NamedTuple

from ..model.containers import Totals, add, limits_of, pod_limits, pod_requests, requests_of
from ..model.rows import Creation, Labels, ResourceQuota, Selector
from ..model.selectors import matches

#: A namespace, the name of one of its quotas, and that of a hard limit.
LimitName = tuple[str, str, str]
#: What creating one pod adds to hard limits.
Usage = tuple[tuple[LimitName, int], ...]

_COMPUTE = ("cpu", "memory")


class QuotaOutline(NamedTuple):
    """A quota without its figures, which change with every pod and so must reload no gang."""

    namespace: str
    name: str
    scopes: Selector
    limits: tuple[str, ...]

    @staticmethod
    def of(row: ResourceQuota) -> "QuotaOutline":
        return QuotaOutline(row.namespace, row.name, row.scopes, tuple(each.name for each in row.limits))


def resource_of(limit: str) -> str:
    """The resource whose unit a hard limit has."""
    return limit.removeprefix("requests.").removeprefix("limits.")


def in_scope(pod: Creation, priority_class: str | None, quotas: tuple[QuotaOutline, ...]) -> list[QuotaOutline]:
    amounts = (pod_requests(pod), pod_limits(pod))
    scopes: Labels = dict.fromkeys(pod.scopes, "")
    scopes["NotBestEffort" if any(each.get(name) for each in amounts for name in _COMPUTE) else "BestEffort"] = ""
    if "Terminating" not in scopes:
        scopes["NotTerminating"] = ""
    if priority_class:
        scopes["PriorityClass"] = priority_class
    return [quota for quota in quotas if matches(quota.scopes, scopes)]


def faults(pod: Creation, quotas: list[QuotaOutline]) -> Iterator[str]:
    """Under a quota for CPU or memory each container must state its own, unless the pod has resources as a whole."""
    for quota in () if pod.resources else quotas:
        for name in quota.limits:
            stated = limits_of if name.startswith("limits.") else requests_of
            for container in pod.containers if resource_of(name) in _COMPUTE else ():
                if resource_of(name) not in stated(container):
                    yield f"ResourceQuota {quota.name} counts {name}, and container {container.name} states none"


def usage(pod: Creation, quotas: list[QuotaOutline]) -> Usage:
    overhead = dict(pod.overhead)
    amounts: Totals = {"pods": 1, "count/pods": 1}
    for name, request in add(pod_requests(pod), overhead).items():
        amounts[f"requests.{name}"] = request
        if "/" not in name:
            amounts[name] = request
    for name, limit in pod_limits(pod).items():
        if limit and name in (*_COMPUTE, "ephemeral-storage"):
            amounts[f"limits.{name}"] = limit + overhead.get(name, 0)
    return tuple(
        ((quota.namespace, quota.name, name), amounts[name])
        for quota in quotas
        for name in quota.limits
        if amounts.get(name)
    )
