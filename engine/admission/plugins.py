"""Runs the admission plugins on a pod that has yet to be created, in the API server's order."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from ..model.containers import is_extended, with_gains
from ..model.rows import Creation, LimitRange, Problem, RuntimeClass, Shape, Toleration
from ..model.selectors import matches, selector_of
from . import limit_ranges, resource_quotas
from .resource_quotas import QuotaOutline, Usage


class Policies(NamedTuple):
    """What holds for the pods that are created in one namespace."""

    limit_ranges: tuple[LimitRange, ...]
    quotas: tuple[QuotaOutline, ...]
    #: Whether the ExtendedResourceToleration plugin runs.
    tolerates_extended: bool


class Admitted(NamedTuple):
    shape: Shape
    usage: Usage = ()
    #: Why the pod would not be created at all.
    refusal: Problem | None = None


def admit(
    shape: Shape, given: Creation, policies: Policies, runtime: RuntimeClass | None, priority_class: str | None
) -> Admitted:
    """`runtime` and `priority_class` are the classes that the pod will have."""
    pod, faults, usage = given, list[str](), Usage()
    if policies.limit_ranges:
        pod = limit_ranges.with_defaults(pod, policies.limit_ranges)
        faults += limit_ranges.faults(pod, policies.limit_ranges)
    if policies.tolerates_extended:
        names = sorted({each.name for container in pod.containers for each in container.resources})
        shape = _tolerating(shape, tuple(Toleration(name, None, "NoSchedule") for name in names if is_extended(name)))
    if runtime:
        faults += _conflicts(shape, pod, runtime)
        pod = replace(pod, overhead=runtime.overhead)
        selector = tuple(dict.fromkeys(chain(shape.selector, selector_of(runtime.node_labels))))
        shape = _tolerating(replace(shape, selector=selector), runtime.tolerations)
    if policies.quotas:
        quotas = resource_quotas.in_scope(pod, priority_class, policies.quotas)
        faults += resource_quotas.faults(pod, quotas)
        usage = resource_quotas.usage(pod, quotas)
    if faults:
        return Admitted(shape, refusal=Problem("Invalid", f"the API server would refuse its pods: {faults[0]}"))
    return Admitted(shape if pod is given else with_gains(shape, given, pod), usage)


def _tolerating(shape: Shape, tolerations: tuple[Toleration, ...]) -> Shape:
    added = tuple(each for each in tolerations if each not in shape.tolerations)
    return replace(shape, tolerations=shape.tolerations + added) if added else shape


def _conflicts(shape: Shape, pod: Creation, runtime: RuntimeClass) -> Iterator[str]:
    if pod.overhead and pod.overhead != runtime.overhead:
        yield f"their overhead is not that of RuntimeClass {runtime.name}"
    for each in shape.selector:
        if each.key in runtime.node_labels and not matches((each,), runtime.node_labels):
            yield f"their nodeSelector and that of RuntimeClass {runtime.name} differ in {each.key}"
