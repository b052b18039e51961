"""A gang's priority, by which queues rank it, and the priorities that its pods have on their own."""

from collections.abc import Callable

from ..model.rows import WORKLOAD_PRIORITY_CLASS, Gang, Pod, PodSet
from ..storage.memo import Dependencies
from ..storage.store import kind_in
from .members import PodSetMembers
from .objects import GangObjects
from .references import Priority, References
from .structure import Part

Stating = Gang | Pod | PodSet


def states_priority(row: Stating) -> bool:
    return row.priority is not None or bool(row.priority_class)


class Priorities:
    """Owns the priorities of one gang while it is compiled."""

    def __init__(self, references: References, asked: Dependencies, on_missing: Callable[[str], None]) -> None:
        self.gang = Priority()
        #: Its priority is stated for the group, so that it also holds for pods that state none.
        self.is_shared = False
        self._references = references
        self._asked = asked
        self._on_missing = on_missing

    def rank(self, objects: GangObjects, is_lending: bool) -> None:
        """The gang takes the priority of its first row that states one, else its highest pod's, else the default."""
        subgroups = objects.subgroups() if objects.root.children else [objects.root]
        if is_lending and (default := self._queue_default(objects)):
            self.gang = default
            return
        pods = [pod for subgroup in subgroups for pod in subgroup.pods]
        if row := next((each.row for each in subgroups if states_priority(each.row)), None):
            self.gang, self.is_shared = self._stated_by(row), _is_for_all_pods(row)
            if self.gang.is_guess() and (stated := [pod.priority for pod in pods if pod.priority is not None]):
                self.gang = self.gang._replace(value=max(stated))
            return
        stating = {(pod.priority, pod.priority_class): pod for pod in pods if states_priority(pod)}
        priorities = [self._stated_by(pod) for pod in stating.values()] or [self._stated_by(objects.root.row)]
        self.gang = max(priorities, key=lambda priority: (priority.status is not None, priority.value))

    def _queue_default(self, objects: GangObjects) -> Priority | None:
        """It does not replace a class of its own kind, or the priority with which quota has been asked for."""
        row = objects.root.row
        if (objects.workload or (row.policy and row.pod_sets)) and states_priority(row):
            return None
        default = self._references.queue_default.ask(None, self._asked)
        if not default or any(
            kind_in(each.row.priority_class or "") == kind_in(default) for each in objects.subgroups()
        ):
            return None
        return self._references.priorities.ask(default, self._asked)

    def _stated_by(self, row: Stating) -> Priority:
        priority = self._references.priorities.ask(row.priority_class, self._asked)
        if row.priority is not None:
            return Priority(row.priority, priority.may_preempt or not row.priority_class, priority.name)
        if priority.missing:
            self._on_missing(priority.missing)
        return priority

    def of_pod(self, pod: Pod | None, template: PodSet | None) -> Priority:
        """What the API server gives a pod, or a placeholder once it is created."""
        if pod and pod.node and pod.priority is not None:
            return Priority(pod.priority)
        for row in (pod, template):
            if row and states_priority(row):
                return self._stated_by(row)
        return self.gang if self.is_shared else self._references.priorities.ask(None, self._asked)

    def of_unbound(self, pod_set: PodSetMembers) -> list[Priority]:
        stating = {
            pod and (pod.priority, pod.priority_class): pod
            for member in pod_set.members
            if not ((pod := member.pod) and pod.node)
        }
        return [self.of_pod(pod, pod_set.template) for pod in stating.values()]

    def as_preemptor(self, parts: list[tuple[Part, int]]) -> Priority:
        """The lowest of the pods that the gang has yet to place. Those that it can do without do not count."""
        leaves = [part for part, _ in parts if part.pod_set and part.shape]
        needed = [part for part in leaves if part.minimum]
        if sum(part.minimum for part in needed) < parts[0][0].least():
            needed = leaves
        pod_sets = {id(part.pod_set): part.pod_set for part in needed if part.pod_set}
        found = [each for pod_set in pod_sets.values() for each in self.of_unbound(pod_set)]
        return Priority(
            self.gang.value if self.is_shared or not found else min(each.value for each in found),
            self.gang.may_preempt and all(each.may_preempt for each in found),
            status=next((each.status for each in found if each.status), None),
        )


def _is_for_all_pods(row: Gang) -> bool:
    """Not if it only ranks the gang in its queue, or only repeats what one of its templates says."""
    if row.priority_class:
        is_repeated = any(each.priority_class == row.priority_class for each in row.pod_sets)
        return not is_repeated and kind_in(row.priority_class) != WORKLOAD_PRIORITY_CLASS
    return all(each.priority != row.priority for each in row.pod_sets)
