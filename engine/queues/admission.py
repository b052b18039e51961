"""What a queue reference means for a gang in some namespace."""

from collections.abc import Iterable
from typing import NamedTuple

from ..model.rows import (
    DEFAULT_QUEUE,
    Flavor,
    Namespace,
    NodeLimit,
    NodePreference,
    Queue,
    Route,
    Row,
    Selector,
    Settings,
    Taint,
    Toleration,
    Topology,
    short_kind,
)
from ..model.selectors import matches, selector_of
from ..model.status import Status, first_status, status_of
from ..storage.forking import Mutable
from ..storage.store import Id, Store, kind_in, name_in
from .accounting import AS_REQUESTED, Accounting
from .tree import Branch, QueueTree

_NAME_LABEL = "kubernetes.io/metadata.name"


class Offer(NamedTuple):
    """A flavor, as one queue offers it."""

    reference: str
    selector: Selector = ()
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    levels: tuple[str, ...] | None = None
    #: Admission checks that have to pass first.
    checks: tuple[str, ...] = ()


class Group(NamedTuple):
    resources: frozenset[str]
    offers: tuple[Offer, ...]


class Admission(NamedTuple):
    """All of a queue that shapes a gang's records. Quota is not part of it, so changing that reloads no gang."""

    queue: Id | None = None
    name: str | None = None
    route: str | None = None
    lending: bool = False
    groups: tuple[Group, ...] = ()
    nodes: tuple[Selector, ...] | None = None
    preferences: tuple[NodePreference, ...] = ()
    status: Status | None = None
    #: Kinds that are missing from the input altogether, and that it does without.
    missing: tuple[str, ...] = ()
    node_limits: tuple[NodeLimit, ...] = ()
    accounting: Accounting = AS_REQUESTED
    #: The resources for which it states a quota with no flavor.
    without_flavor: frozenset[str] = frozenset()


NO_QUEUE = Admission()


def namespace_labels(store: Store, namespace: str) -> dict[str, str]:
    row = store.find(Namespace, "", f"Namespace/{namespace}")
    return {**(row.labels if row else {}), _NAME_LABEL: namespace}


class Admissions(Mutable):
    """Owns the queue tree, and resolves references to queues against it."""

    def __init__(self, store: Store, partial: bool) -> None:
        self.tree = QueueTree(store)
        self._store = store
        self._partial = partial

    def is_unexported(self, reference: str) -> bool:
        """Whether the input is a partial export that lacks the reference's kind altogether."""
        return self._partial and not self._store.kinds[kind_in(reference)]

    def update_tree(self, changed: list[Row]) -> set[Id]:
        """Follow rows that have come or gone. Returns the queues that are not as they were."""
        if not any(type(row) in (Queue, Settings) for row in changed):
            return set()
        earlier, self.tree = self.tree, QueueTree(self._store)
        return self.tree.changed_since(earlier)

    def in_doubt(
        self, answers: Iterable[tuple[tuple[str, str], Admission]], changed: list[Row], queues: set[Id]
    ) -> list[tuple[str, str]]:
        """The questions that may be answered otherwise, now that these rows and queues have changed."""
        spaces = {row.name for row in changed if type(row) is Namespace}
        are_all_changed = spaces and self._store.kinds["Namespace"] <= len(spaces)
        spaces |= {row.namespace for row in changed if type(row) is Route}
        if are_all_changed or "" in spaces or any(type(row) in (Flavor, Topology, Settings) for row in changed):
            return [question for question, _ in answers]
        references = {reference for _, reference in queues}
        return [
            question
            for question, answer in (answers if spaces or queues else ())
            if question[0] in spaces or answer.queue is None or answer.queue[1] in references
        ]

    def resolve(self, question: tuple[str, str]) -> Admission:
        namespace, reference = question
        if row := self._store.find(Namespace, "", f"Namespace/{namespace}"):
            reference = dict(row.redirects).get(reference, reference)
        route = self._store.find(Route, namespace, reference)
        target = route.queue if route else reference
        branch = self.tree.find(namespace, target)
        if branch is None and self.is_unexported(target):
            status = status_of(route.problem) if route else None
            return Admission(name=name_in(target), status=status, missing=(kind_in(target),))
        if branch is None:
            absent = Status("Invalid", f"{short_kind(kind_in(target))} {name_in(target)} does not exist")
            return Admission(name=name_in(target), status=(route and status_of(route.problem)) or absent)
        missing: list[str] = []
        statuses = [
            branch.status,
            status_of(route.problem) if route else None,
            self._refusal(branch, namespace, missing),
        ]
        queue = branch.row
        groups = tuple(
            Group(
                frozenset(group.resources),
                tuple(self._offer(branch, each, statuses, missing) for each in group.flavors),
            )
            for group in queue.resource_groups
        )
        source = branch.nodes_from
        nodes, fallback = source.nodes if source else None, self.tree.settings.unrestricted_nodes
        if nodes is None and queue.model == "shares" and fallback is not None:
            nodes = (fallback,)
        return Admission(
            branch.id,
            queue.name,
            route.name if route else None,
            queue.model == "lending",
            groups,
            nodes,
            source.node_preferences if source else (),
            first_status(statuses),
            tuple(sorted(set(missing))),
            node_limits=queue.node_limits if source else (),
            accounting=Accounting.of(self.tree.settings) if queue.model == "lending" else AS_REQUESTED,
            without_flavor=frozenset(each.resource for each in queue.quotas if each.flavor is None),
        )

    def _refusal(self, branch: Branch, namespace: str, missing: list[str]) -> Status | None:
        if not branch.row.takes_gangs or branch.children:
            hint = "; name one of its children" if branch.id[1] == DEFAULT_QUEUE else ""
            return Status("Invalid", f"{branch.title} is not a leaf queue, so it takes no gangs{hint}")
        selector = branch.row.namespace_selector
        if selector is not None and matches(selector, namespace_labels(self._store, namespace)):
            return None
        if selector and self.is_unexported("Namespace") and any(each.key != _NAME_LABEL for each in selector):
            missing.append("Namespace")
            hint = ", whose labels are not in the input"
        else:
            hint = ""
        return Status("Invalid", f"{branch.title}: its namespaceSelector does not match namespace {namespace}{hint}")

    def _offer(self, branch: Branch, reference: str, statuses: list[Status | None], missing: list[str]) -> Offer:
        checks = tuple(name for name, flavor in branch.row.checks if flavor in ("", reference))
        flavor = self._store.find(Flavor, "", reference)
        topology = self._store.find(Topology, "", flavor.topology) if flavor and flavor.topology else None
        absent = reference if flavor is None else flavor.topology if topology is None else None
        if absent and self.is_unexported(absent):
            missing.append(kind_in(absent))
        elif absent:
            message = f"{branch.title}: {short_kind(kind_in(absent))} {name_in(absent)} does not exist"
            statuses.append(Status("Invalid", message))
        if flavor is None:
            return Offer(reference, checks=checks)
        statuses += [status_of(flavor.problem), status_of(topology.problem) if topology else None]
        levels = topology.levels if topology else None
        return Offer(reference, selector_of(flavor.node_labels), flavor.taints, flavor.tolerations, levels, checks)
