"""Joins the rows that make one gang: a workload, its policies and children, and their pods."""

from dataclasses import dataclass, field
from operator import attrgetter

from msgspec.structs import replace

from ..model.rows import DEFAULT_QUEUE, Gang, Pod, Problem, is_policy_part, short_kind
from ..model.status import Status, first_status, status_of
from ..storage.store import Id, Store, implied_id, kind_in, name_in
from .amendments import advanced, amended, reduced

#: Fields that a policy sets for its owner, where it states them.
_OVERRIDES = (
    "minimum", "set_minimums", "minimum_resources", "locality", "anti_affinity", "preferences", "assignments", "sites",
    "updates",
)  # fmt: skip
_FILLERS = ("disruption", "run_time", "started", "created")


@dataclass(slots=True)
class Subgroup:
    """A row with a minimum and locality of its own, and the subgroups and pods directly in it."""

    row: Gang
    pods: list[Pod] = field(default_factory=list)
    children: list["Subgroup"] = field(default_factory=list)
    #: False where placeholders would count pods twice, since some that it made are planned in another gang.
    stands_in: bool = True

    def descendants(self) -> list["Subgroup"]:
        found = list(self.children)
        for subgroup in found:
            found += subgroup.children
        return found

    def has_placeholders(self) -> bool:
        return self.stands_in and self.row.placeholders and not self.row.finished


@dataclass(slots=True)
class GangObjects:
    id: Id
    root: Subgroup
    status: Status | None = None
    #: The object that already asks for its quota.
    workload: str | None = None
    #: The pods that were admitted, if it has grown past those since.
    admitted_pods: int = 0
    #: The rows that it takes templates from.
    templates: tuple[Id, ...] = ()

    def subgroups(self) -> list[Subgroup]:
        return [self.root, *self.root.descendants()]


class Joiner:
    """Finds each row's gang. It owns the answers that it has found, which hold until the store changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._roots: dict[Id, Id] = {}
        self._homes: dict[tuple[str, str | None, tuple[str, ...]], Id | None] = {}

    def _parent(self, identity: Id) -> tuple[Id, bool] | None:
        """The gang that a row belongs to, and whether that is its owner."""
        store = self._store
        row = store.gangs.get(identity)
        if row is None:
            return None
        owner = (row.namespace, row.owner) if row.owner else None
        if owner and (owner in store.gangs or owner in store.implying) and not (row.policy and row.group):
            return owner, True
        if row.replaces and (row.namespace, row.replaces) in store.gangs:
            return (row.namespace, row.replaces), True
        return ((row.namespace, row.group), False) if row.group else None

    def root_of_gang(self, identity: Id) -> Id:
        if (root := self._roots.get(identity)) is not None:
            return root
        line = {identity: 0}
        root = identity
        while parent := self._parent(root):
            root = parent[0]
            if root in line:
                # A Job names the group that it owns. The workload, not the policy, gives the name.
                root = min(list(line)[line[root] :], key=lambda each: (self._store.gangs[each].policy, each))
                break
            line[root] = len(line)
        self._roots[identity] = root
        return root

    def _named_home(self, pod: Pod) -> Id | None:
        """The row, real or not, that a pod's group and owners put it in."""
        key = (pod.namespace, pod.group, pod.owners)
        if key in self._homes:
            return self._homes[key]
        gangs, namespace = self._store.gangs, pod.namespace
        home = next(((namespace, each) for each in pod.owners if (namespace, each) in gangs), None)
        if pod.group:
            group = (namespace, pod.group)
            is_apart = home and self.root_of_gang(home) != self.root_of_gang(group) and self.is_described(group)
            if not home or is_apart or is_policy_part(gangs.get(group)):
                home = group
        self._homes[key] = home
        return home

    def is_described(self, identity: Id) -> bool:
        return identity in self._store.gangs or identity in self._store.implying

    def root_of_pod(self, pod: Pod, identity: Id) -> Id:
        home = self._named_home(pod) or (pod.implied and implied_id(pod))
        return self.root_of_gang(home) if home else identity

    def is_only_in(self, pod: Pod, root: Id) -> bool:
        """Whether all that a pod names and that exists is of this gang, which it would not describe anew."""
        store = self._store
        if pod.group and not self.is_described((pod.namespace, pod.group)):
            return False
        if pod.implied and pod.implied.problem:
            return False
        owners = store.gangs.keys() & {(pod.namespace, each) for each in pod.owners} if pod.group else ()
        return all(self.root_of_gang(owner) == root for owner in owners)

    def join(self, root: Id, gangs: list[Id], pods: list[Pod]) -> GangObjects:
        store = self._store
        if len(gangs) == 1 and not pods and gangs[0] == root and root not in store.pods_naming:
            row = store.gangs[root]
            if not row.template and not row.group:
                return GangObjects(root, Subgroup(row), status_of(row.problem))
        pods.sort(key=attrgetter("name"))
        statuses: list[Status | None] = []
        objects = GangObjects(root, Subgroup(self._head(root, gangs, pods, statuses)))
        subgroups = {root: objects.root}
        links = {identity: link for identity in sorted(gangs) if identity != root and (link := self._parent(identity))}
        subgroups |= {identity: Subgroup(store.gangs[identity]) for identity, link in links.items() if not link[1]}

        def subgroup_of(identity: Id) -> Subgroup:
            while identity not in subgroups:
                identity = links[identity][0]
            return subgroups[identity]

        #: By the row that they rule, the rows that ask for its quota.
        workloads: dict[Id, list[Gang]] = {}
        for identity, (parent, is_owned) in links.items():
            if is_owned and _is_workload(row := store.gangs[identity]):
                while parent not in subgroups and (_is_workload(above := store.gangs[parent]) or above.finished):
                    parent = links[parent][0]
                workloads.setdefault(parent, []).append(row)
        if root in workloads and _is_workload(head := objects.root.row):
            workloads[root].append(head)
            objects.root.row = replace(_in_force(workloads[root])[-1], name=head.name, created=head.created)
        for identity, subgroup in subgroups.items():
            if subgroup.row.template:
                objects.templates += ((root[0], subgroup.row.template), ("", subgroup.row.template))
                subgroup.row = self._with_template(subgroup.row)
            statuses.append(status_of(subgroup.row.problem))
            subgroup.stands_in = not self._has_strays(identity, root)
        if not pods and root not in store.gangs and root in store.implying and len(subgroups) == 1:
            objects.root.stands_in = False  # the pods that describe it are planned with their owner
        for identity, (parent, is_owned) in links.items():
            row = store.gangs[identity]
            if not is_owned:
                subgroup_of(parent).children.append(subgroups[identity])
                if row.anti_affinity:
                    statuses.append(Status("Unsupported", f"{row.name} has anti-affinity for only a part of the gang"))
            elif row.runs_for_owner:
                subgroup_of(parent).row = reduced(subgroup_of(parent).row, row)
            elif row.progress:
                subgroup_of(parent).row = advanced(subgroup_of(parent).row, row.progress)
            elif row.policy and parent in subgroups and not _is_workload(row):
                subgroups[parent].row = _ruled_by(subgroups[parent].row, row)
                statuses.append(status_of(row.problem))
            elif row.policy and parent not in subgroups and _has_hard_topology(row):
                title = f"{short_kind(row.kind)} {row.name}"
                statuses.append(Status("Unsupported", f"{title} sets a hard topology rule for only a part of the gang"))
        for identity in filter(subgroups.__contains__, workloads):
            for row in _in_force(workloads[identity]):
                subgroups[identity].row, objects.workload = _ruled_by(subgroups[identity].row, row), row.name
                statuses.append(status_of(row.problem))
                if row.admitted and not (row.finished or subgroups[identity].row.admitted):
                    objects.admitted_pods += _size(row)
        if pods and not any(each.row.queue for each in subgroups.values()):
            objects.root.row = _in_queue_of_pods(objects.root.row, pods)
        divided: set[Id] = set()
        for pod in pods:
            subgroup = subgroup_of(self._named_home(pod) or implied_id(pod)) if len(subgroups) > 1 else objects.root
            subgroup.pods.append(pod)
            if is_policy_part(subgroup.row):
                divided.update((pod.namespace, each) for each in pod.owners)
            if pod.group and objects.root.row.independent and not self.is_described((pod.namespace, pod.group)):
                statuses.append(_absent(pod.group))
        if len(subgroups) > 1:
            owners = [subgroup_of(each) for each in divided if each == root or each in links]
            for subgroup in subgroups.values():
                _count_once(subgroup, owners)
            waiting = [each.row for each in subgroups.values() if not (each.row.admitted or each.row.finished)]
            if len({row.queue for row in waiting if row.queue and not row.policy}) > 1:
                statuses.append(Status("Unsupported", "its workloads name different queues"))
            objects.root.row = _as_strict_as(objects.root.row, [each.row for each in subgroups.values()])
        if (link := self._parent(root)) and (not link[1] and objects.root.row.policy):
            statuses.append(Status("Invalid", "its groups form a cycle"))
        objects.status = first_status(statuses)
        return objects

    def _head(self, root: Id, gangs: list[Id], pods: list[Pod], statuses: list[Status | None]) -> Gang:
        if row := self._store.gangs.get(root):
            return row
        implied = [pod.implied for pod in pods if pod.implied and implied_id(pod) == root]
        if implied:
            if any((each.minimum, each.queue) != (implied[0].minimum, implied[0].queue) for each in implied):
                statuses.append(Status("Invalid", "its pods disagree on the size or the queue of their group"))
            statuses += [status_of(each.problem) for each in implied[1:]]
            return implied[0]
        head = Gang(kind=kind_in(root[1]), namespace=root[0], name=name_in(root[1]))
        if group := next(filter(None, (self._store.gangs[each].implied_group for each in sorted(gangs))), None):
            return replace(head, minimum=group.minimum, locality=group.locality)
        if root not in self._store.pods:
            statuses.append(_absent(root[1]))
        return head

    def _has_strays(self, identity: Id, root: Id) -> bool:
        pods = ((self._store.pods[each], each) for each in self._store.pods_naming.get(identity, ()))
        return any(pod.group and pod.state == "active" and self.root_of_pod(pod, each) != root for pod, each in pods)

    def _with_template(self, row: Gang) -> Gang:
        assert row.template
        template = self._store.gangs.get((row.namespace, row.template)) or self._store.gangs.get(("", row.template))
        if template is None:
            missing = Problem("Invalid", f"{short_kind(kind_in(row.template))} {name_in(row.template)} does not exist")
            return replace(row, pod_sets=(), problem=row.problem or missing)
        amendments = {each.name: each for each in row.pod_sets}
        problem = row.problem or template.problem
        for name in sorted(amendments.keys() - {each.name for each in template.pod_sets}):
            if not problem and amendments[name].shape.selector:
                problem = Problem("Unsupported", f"it selects nodes for {name}, which is no pod set of {template.name}")
        return replace(
            row,
            pod_sets=tuple(amended(each, amendments.get(each.name)) for each in template.pod_sets),
            problem=problem,
            priority=template.priority if row.priority is None and not row.priority_class else row.priority,
            priority_class=row.priority_class or template.priority_class,
            queue=row.queue or template.queue,
            locality=row.locality or template.locality,
            may_preempt=row.may_preempt and template.may_preempt,
            placeholders=row.placeholders and template.placeholders,
        )


def _absent(reference: str) -> Status:
    return Status("Incomplete", f"{short_kind(kind_in(reference))} {name_in(reference)} does not exist")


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


def _has_hard_topology(row: Gang) -> bool:
    return bool(row.anti_affinity or (row.locality and row.locality.required))


def _in_queue_of_pods(row: Gang, pods: list[Pod]) -> Gang:
    """Pods may name a queue that their owner does not."""
    lone = next((pod.implied for pod in pods if pod.implied and pod.implied.queue), None)
    if lone is None:
        return row
    return replace(row, queue=lone.queue, admitted=lone.admitted, may_preempt=row.may_preempt and lone.may_preempt)


def _is_workload(row: Gang) -> bool:
    """Whether it asks for quota on behalf of its owner."""
    return row.policy and bool(row.pod_sets)


def _size(row: Gang) -> int:
    return sum(each.count for each in row.pod_sets)


def _in_force(workloads: list[Gang]) -> list[Gang]:
    """A job gets a new one each time it grows. The last that was admitted counts, and then the last of all."""
    ordered = sorted(workloads, key=lambda row: (not row.finished, row.created or 0, _size(row), row.name))
    admitted = [row for row in ordered[:-1] if row.admitted and not row.finished]
    return [*([] if ordered[-1].admitted else admitted[-1:]), ordered[-1]]


def _admits(policy: Gang, row: Gang) -> bool:
    """An admission does not cover pods that were added since, and ends with its policy."""
    return policy.admitted and not policy.finished and (_size(policy) >= _size(row) or not policy.pod_sets)


def _ruled_by(row: Gang, policy: Gang) -> Gang:
    changes = {name: value for name in _OVERRIDES if (value := getattr(policy, name))}
    if policy.minimum == 1 and row.pod_sets and not (row.independent or row.group):
        # Controllers give such a policy to any owner that has none. It must not break up a gang.
        del changes["minimum"]
    changes |= {name: getattr(policy, name) for name in _FILLERS if getattr(row, name) is None}
    if policy.queue and (row.queue in (None, DEFAULT_QUEUE) or policy.admitted):
        changes["queue"] = policy.queue
    if policy.priority is not None or policy.priority_class:
        changes |= {"priority": policy.priority, "priority_class": policy.priority_class}
    if policy.subgroups and not any(each.locality and each.locality.slices for each in row.pod_sets):
        changes["subgroups"] = policy.subgroups
    if policy.minimum_groups is not None:
        changes["minimum_groups"] = policy.minimum_groups
    if policy.disruption == "gang":
        changes["disruption"] = "gang"
    if "minimum" in changes:
        changes["no_minimum"] = policy.no_minimum
    if policy.minimum or policy.independent:
        changes["independent"] = policy.independent
    return replace(
        row,
        labels=row.labels | policy.labels,
        may_preempt=row.may_preempt and policy.may_preempt,
        preemptable=row.preemptable and policy.preemptable,
        counts_succeeded=row.counts_succeeded or policy.counts_succeeded,
        admitted=row.admitted or _admits(policy, row),
        checks_passed=row.checks_passed or policy.checks_passed,
        **changes,
    )
