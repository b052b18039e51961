"""Arranges the rows of one gang: each is a subgroup, or changes the subgroup that owns it."""

from msgspec.structs import replace

from ..model.rows import Gang, is_policy_part, short_kind
from ..model.status import Status, status_of
from ..storage.store import Id
from .amendments import advanced, reduced
from .objects import GangObjects, Subgroup
from .policies import has_hard_topology, in_force, is_workload, ruled_by, size_of

#: By the row that they rule, the rows that ask for its quota.
Workloads = dict[Id, list[Gang]]


class RowTree:
    """Owns a gang's subgroups while it is joined, and what has been found wrong with them.

    `links` has the parent of each row but the root, and whether that is its owner.
    """

    def __init__(
        self,
        objects: GangObjects,
        rows: dict[Id, Gang],
        links: dict[Id, tuple[Id, bool]],
        statuses: list[Status | None],
    ) -> None:
        self.objects, self.statuses = objects, statuses
        self.subgroups = {objects.id: objects.root}
        self.subgroups |= {identity: Subgroup(rows[identity]) for identity, link in links.items() if not link[1]}
        self._rows, self._links = rows, links

    def subgroup_of(self, identity: Id) -> Subgroup:
        while identity not in self.subgroups:
            identity = self._links[identity][0]
        return self.subgroups[identity]

    def find_workloads(self) -> Workloads:
        """A root that is one itself becomes the one in force."""
        rows, root, workloads = self._rows, self.objects.id, Workloads()
        for identity, (parent, is_owned) in self._links.items():
            if is_owned and is_workload(row := rows[identity]):
                while parent not in self.subgroups and (is_workload(above := rows[parent]) or above.finished):
                    parent = self._links[parent][0]
                workloads.setdefault(parent, []).append(row)
        if root in workloads and is_workload(head := self.objects.root.row):
            workloads[root].append(head)
            self.objects.root.row = replace(in_force(workloads[root])[-1], name=head.name, created=head.created)
        return workloads

    def attach_rows(self) -> None:
        for identity, (parent, is_owned) in self._links.items():
            row, above = self._rows[identity], self.subgroup_of(parent)
            if not is_owned:
                above.children.append(self.subgroups[identity])
                if row.anti_affinity:
                    self._refuse(f"{row.name} has anti-affinity for only a part of the gang")
            elif row.runs_for_owner:
                above.row = reduced(above.row, row)
            elif row.progress:
                above.row = advanced(above.row, row.progress)
            elif row.policy and parent in self.subgroups and not is_workload(row):
                self._rule(above, row)
            elif row.policy and parent not in self.subgroups and has_hard_topology(row):
                self._refuse(f"{short_kind(row.kind)} {row.name} sets a hard topology rule for only a part of the gang")

    def rule_by(self, workloads: Workloads) -> None:
        for identity in filter(self.subgroups.__contains__, workloads):
            for row in in_force(workloads[identity]):
                self._rule(subgroup := self.subgroups[identity], row)
                self.objects.workload = row.name
                if row.admitted and not (row.finished or subgroup.row.admitted):
                    self.objects.admitted_pods += size_of(row)

    def reconcile_subgroups(self, divided: set[Id]) -> None:
        """`divided` has the owners whose pods a policy has divided among its parts."""
        owners = [self.subgroup_of(each) for each in divided if each == self.objects.id or each in self._links]
        for subgroup in self.subgroups.values():
            _count_once(subgroup, owners)
        rows = [each.row for each in self.subgroups.values()]
        if len({row.queue for row in rows if row.queue and not (row.policy or row.admitted or row.finished)}) > 1:
            self._refuse("its workloads name different queues")
        self.objects.root.row = _as_strict_as(self.objects.root.row, rows)

    def _rule(self, subgroup: Subgroup, policy: Gang) -> None:
        subgroup.row = ruled_by(subgroup.row, policy)
        self.statuses.append(status_of(policy.problem))

    def _refuse(self, message: str) -> None:
        self.statuses.append(Status("Unsupported", message))


def _count_once(group: Subgroup, divided: list[Subgroup]) -> None:
    """A policy's parts have the same pods as its workloads' pod sets, which count only until there are pods.

    `divided` has the workloads whose pods are in such parts.
    """
    parts = [each for each in group.children if is_policy_part(each.row)]
    has_pods = any(each.pods for part in parts for each in (part, *part.descendants()))
    if group.row.pod_sets and (has_pods or any(group is each for each in divided)):
        row = group.row
        stated = row.minimum or sum(each.minimum or 0 for each in row.pod_sets) or None
        minimum = stated if parts and not row.independent else None
        group.row = replace(row, pod_sets=(), independent=False, minimum=minimum)
    elif parts and not has_pods and not group.row.policy:
        group.children = [each for each in group.children if not is_policy_part(each.row)]
        group.row = replace(group.row, minimum_groups=None)


def _as_strict_as(row: Gang, parts: list[Gang]) -> Gang:
    """A gang preempts and is evicted as one, so what a part forbids holds for all of it."""
    disruption = "gang" if any(each.disruption == "gang" for each in parts) else row.disruption
    return replace(row, disruption=disruption, may_preempt=all(each.may_preempt for each in parts))
