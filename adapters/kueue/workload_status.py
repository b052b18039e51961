"""A Workload's status: whether Kueue holds it back, and what Kueue has given it."""

from collections.abc import Iterator
from typing import Any

from msgspec import field

from ...engine.model.quantity import Quantities, amounts
from ...engine.model.rows import (
    HOSTNAME,
    MAX_AMOUNT,
    NODE_NAME,
    Assignment,
    PodSet,
    PodSetUpdate,
    Requirement,
    Selector,
    Site,
)
from ..kubernetes.builder import GangBuilder
from ..kubernetes.metadata import Condition, Fields, any_condition
from ..kubernetes.podspec import Named
from ..kubernetes.selectors import TolerationFields, match_labels, tolerations
from . import marks
from .assignment import TopologyAssignment, selectors

_ASSIGNMENTS = "status.admission.podSetAssignments"


class _SetAssignment(Fields):
    name: str = "main"
    count: int | None = None
    flavors: dict[str, str] = field(default_factory=dict)
    resource_usage: Quantities | None = None
    topology_assignment: TopologyAssignment | None = None


class _Admission(Fields):
    cluster_queue: str = ""
    pod_set_assignments: tuple[_SetAssignment, ...] = ()


class _Update(Fields):
    name: str = "main"
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[TolerationFields, ...] = ()


class _Check(Fields):
    name: str = ""
    state: str = ""
    pod_set_updates: tuple[_Update, ...] = ()


class _Gate(Fields):
    name: str = ""
    position: str = ""


class _Reclaimable(Fields):
    name: str = ""
    count: int = 0


class _Requeue(Fields):
    requeue_at: str | None = None


class Conditions(Fields):
    conditions: tuple[Condition, ...] = ()


class Status(Conditions):
    admission: _Admission | None = None
    admission_checks: tuple[_Check, ...] = ()
    reclaimable_pods: tuple[_Reclaimable, ...] = ()
    preemption_gates: tuple[_Gate, ...] = ()
    requeue_state: _Requeue | None = None
    unhealthy_nodes: tuple[Named, ...] = ()
    cluster_name: str = ""


def admission_of(status: Status, counts: dict[str, int], is_active: bool, builder: GangBuilder) -> dict[str, Any]:
    """Fields of the Gang row. The builder has the pod sets as they are now, and `counts` their sizes in the spec."""
    admission = status.admission
    is_through = admission is not None and any_condition(status.conditions, "Admitted")
    waiting = [
        f"{check.name} is {check.state or 'Pending'}" for check in status.admission_checks if check.state != "Ready"
    ]
    if waiting and not is_through:
        builder.report("Held", f"status.admissionChecks: {', '.join(waiting)}")
    fields: dict[str, Any] = {"checks_passed": is_through or (bool(status.admission_checks) and not waiting)}
    if updates := tuple(_updates(status)):
        fields["updates"] = updates
    if admission is None:
        if why := _held_back(status):
            builder.report("Held", why)
        return fields
    if any_condition(status.conditions, "Evicted"):
        builder.report("Held", "status.conditions: it is evicted, and its pods have yet to end")
    if status.cluster_name:
        builder.placeholders = False
    if admission.cluster_queue:
        fields["queue"] = f"{marks.CLUSTER_QUEUE}/{admission.cluster_queue}"
    # An evicted one holds only what its pods do, so that a preemptor waits for those and evicts nobody else.
    holds = is_active and not any_condition(status.conditions, "Finished", "Evicted")
    assignments = tuple(_assignments(admission, counts, builder.pod_sets if holds else []))
    return fields | {"admitted": True, "assignments": assignments, "sites": tuple(_sites(admission, status))}


def _held_back(status: Status) -> str | None:
    """Why Kueue does not try to admit a pending Workload."""
    for each in status.conditions:
        if each.type == "QuotaReserved" and each.reason == "OnHold" and not each.holds():
            return "status.conditions: it is on hold"
        if each.type == "Requeued" and each.status in ("False", "false"):
            return f"status.conditions: it is not requeued yet ({each.reason or 'no reason given'})"
        if each.type == "WaitingForReplacementPods" and each.holds():
            return "status.conditions: it waits for replacement pods"
    # Kueue clears the time once it has passed.
    if status.requeue_state and status.requeue_state.requeue_at:
        return f"status.requeueState.requeueAt: it backs off until {status.requeue_state.requeue_at}"
    return None


def _assignments(admission: _Admission, counts: dict[str, int], holding: list[PodSet]) -> Iterator[Assignment]:
    by_name = {each.name: each for each in holding}
    for position, each in enumerate(admission.pod_set_assignments):
        usage: dict[str, int] = {}
        if (pod_set := by_name.get(each.name)) and pod_set.count:
            per_pod = {**dict(pod_set.shape.requests), "pods": 1}
            usage = {resource: amount * pod_set.count for resource, amount in per_pod.items()}
            if each.resource_usage is not None:
                # Reclaimable pods give their part back.
                admitted = counts[each.name] if each.count is None else each.count
                stated = amounts(each.resource_usage, f"{_ASSIGNMENTS}[{position}].resourceUsage")
                usage = {resource: amount * pod_set.count // admitted for resource, amount in stated}
        for resource, flavor in sorted(each.flavors.items()):
            yield Assignment(each.name, resource, f"{marks.FLAVOR}/{flavor}", min(usage.get(resource, 0), MAX_AMOUNT))


def _sites(admission: _Admission, status: Status) -> Iterator[Site]:
    """A pod set that has lost a node may need one outside its assignment."""
    unhealthy = {each.name for each in status.unhealthy_nodes}
    for position, each in enumerate(admission.pod_set_assignments):
        if (domains := each.topology_assignment) and (domains.domains or domains.slices):
            any_of = selectors(domains, f"{_ASSIGNMENTS}[{position}].topologyAssignment")
            if not unhealthy or unhealthy.isdisjoint(_hosts(any_of)):
                yield Site(each.name, any_of)


def _hosts(any_of: tuple[Selector, ...]) -> Iterator[str]:
    return (host for selector in any_of for each in selector if each.key == HOSTNAME for host in each.values)


def _updates(status: Status) -> Iterator[PodSetUpdate]:
    if names := tuple(each.name for each in status.unhealthy_nodes):
        # Kueue takes the two to be the same.
        yield PodSetUpdate("", (Requirement(NODE_NAME, "NotIn", names), Requirement(HOSTNAME, "NotIn", names)))
    for position, check in enumerate(status.admission_checks):
        for place, each in enumerate(check.pod_set_updates):
            path = f"status.admissionChecks[{position}].podSetUpdates[{place}].tolerations"
            if each.node_selector or each.tolerations:
                yield PodSetUpdate(
                    each.name or "main", match_labels(each.node_selector), tolerations(each.tolerations, path)
                )
