"""Joins the rows that make one gang: a workload, its policies and children, and their pods."""

from operator import attrgetter

from msgspec.structs import replace

from ..model.rows import Gang, Pod, Problem, is_policy_part, short_kind
from ..model.status import Status, first_status, status_of
from ..storage.store import Id, Store, implied_id, kind_in, name_in
from .amendments import amended
from .objects import GangObjects, Subgroup
from .row_tree import RowTree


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
        links = {identity: link for identity in sorted(gangs) if identity != root and (link := self._parent(identity))}
        tree = RowTree(objects, store.gangs, links, statuses)
        workloads = tree.find_workloads()
        for identity, subgroup in tree.subgroups.items():
            if subgroup.row.template:
                objects.templates += ((root[0], subgroup.row.template), ("", subgroup.row.template))
                subgroup.row = self._with_template(subgroup.row)
            statuses.append(status_of(subgroup.row.problem))
            subgroup.stands_in = not self._has_strays(identity, root)
        if not pods and root not in store.gangs and root in store.implying and len(tree.subgroups) == 1:
            objects.root.stands_in = False  # the pods that describe it are planned with their owner
        tree.attach_rows()
        tree.rule_by(workloads)
        divided = self._attach_pods(tree, pods)
        if len(tree.subgroups) > 1:
            tree.reconcile_subgroups(divided)
        if (link := self._parent(root)) and (not link[1] and objects.root.row.policy):
            statuses.append(Status("Invalid", "its groups form a cycle"))
        objects.status = first_status(statuses)
        return objects

    def _attach_pods(self, tree: RowTree, pods: list[Pod]) -> set[Id]:
        """Returns the owners whose pods a policy has divided among its parts."""
        head, subgroups, divided = tree.objects.root, tree.subgroups, set[Id]()
        if pods and not any(each.row.queue for each in subgroups.values()):
            head.row = _in_queue_of_pods(head.row, pods)
        for pod in pods:
            subgroup = tree.subgroup_of(self._named_home(pod) or implied_id(pod)) if len(subgroups) > 1 else head
            subgroup.pods.append(pod)
            if is_policy_part(subgroup.row):
                divided.update((pod.namespace, each) for each in pod.owners)
            if pod.group and head.row.independent and not self.is_described((pod.namespace, pod.group)):
                tree.statuses.append(_absent(pod.group))
        return divided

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


def _in_queue_of_pods(row: Gang, pods: list[Pod]) -> Gang:
    """Pods may name a queue that their owner does not."""
    lone = next((pod.implied for pod in pods if pod.implied and pod.implied.queue), None)
    if lone is None:
        return row
    return replace(row, queue=lone.queue, admitted=lone.admitted, may_preempt=row.may_preempt and lone.may_preempt)
