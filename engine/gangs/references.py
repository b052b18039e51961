"""What gangs look up in other rows: queues, priorities, volumes, namespaces, nodes and levels."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from ..admission.lookups import AdmissionLookups
from ..config import Config
from ..model.rows import NODE_NAME, Labels, Namespace, PriorityClass, Row, short_kind
from ..model.status import Status, status_of
from ..nodes.cluster import Cluster
from ..nodes.columns import Nodes
from ..nodes.levels import LevelFinder
from ..queues.admission import Admissions, namespace_labels
from ..storage.forking import Mutable
from ..storage.memo import Dependencies, Dependents, Memo
from ..storage.store import Id, Store, id_of, kind_in, name_in
from ..volumes.volumes import Volumes


class Priority(NamedTuple):
    value: int = 0
    may_preempt: bool = True
    name: str | None = None
    status: Status | None = None
    #: Its kind, if that is missing from the input altogether.
    missing: str | None = None

    def is_guess(self) -> bool:
        """Whether the class that would give its priority is absent or unreadable."""
        return self.status is not None or self.missing is not None


class References(Mutable):
    """Owns the memos of what references mean, and which gangs depend on each answer."""

    def __init__(self, store: Store, cluster: Cluster, config: Config, partial: bool) -> None:
        self.admissions = Admissions(store, partial)
        self.finder = LevelFinder(cluster, store, config.levels)
        self.dependents: Dependents[int, Id] = Dependents()
        resolver = _Resolver(store, cluster, self.admissions)
        self.queues = Memo(self.admissions.resolve, self.dependents)
        self.levels = Memo(self.finder.resolve, self.dependents)
        self.priorities = Memo(resolver.priority, self.dependents)
        self.queue_default = Memo(resolver.queue_default, self.dependents)
        self.volumes = Volumes(store, cluster.nodes, self.dependents, self.admissions.is_unexported)
        self.namespaces = Memo(resolver.namespace, self.dependents)
        self.nodes = NodeLabels(cluster.nodes, Memo(resolver.node_label, self.dependents))
        self.tiers = Memo(resolver.tier, self.dependents)
        self.smallest_card = Memo(cluster.cards.smallest_memory, self.dependents)
        self.creation = AdmissionLookups(store, self.dependents, config.extended_resource_toleration)

    def refresh(self, changed: list[Row], queues: set[Id]) -> Dependencies:
        """Follow rows that have come or gone, and queues that have changed. Returns the answers that are dropped."""
        dropped = self.queues.refresh(self.admissions.in_doubt(self.queues.items(), changed, queues))
        dropped |= self.creation.refresh(changed)
        dropped |= self.namespaces.refresh([row.name for row in changed if type(row) is Namespace])
        if any(type(row) is PriorityClass for row in changed):
            dropped |= self.priorities.refresh() | self.queue_default.refresh()
        return dropped

    def _memos(self) -> tuple[Memo[Any, Any], ...]:
        of_nodes = (self.levels, self.nodes.memo, self.tiers)
        return (
            self.queues,
            self.priorities,
            self.namespaces,
            self.creation.policies,
            self.creation.runtimes,
            *of_nodes,
        )

    def footprint(self) -> int:
        return sum(map(len, self._memos())) + self.volumes.footprint()

    def prune(self) -> None:
        """Drop the answers that no gang depends on."""
        for memo in self._memos():
            memo.prune()
        self.nodes.forget_unread_keys()
        self.volumes.prune()


class NodeLabels(Mutable):
    """Owns the memo of single labels of nodes, so that a gang depends only on those that it read."""

    def __init__(self, nodes: Nodes, memo: Memo[tuple[str, str], str | None]) -> None:
        self.memo = memo
        self._nodes = nodes
        self._keys: set[str] = set()

    def ask(self, name: str, asked: Dependencies) -> Labels | None:
        """Null if there is no such node. Read the labels with `get`, which adds each to `asked`."""
        if self._label(name, asked, NODE_NAME) is None:
            return None
        return _TrackedLabels(self._nodes.rows[self._nodes.slots[name]].labels, partial(self._label, name, asked))

    def _label(self, name: str, asked: Dependencies, key: str) -> str | None:
        self._keys.add(key)
        return self.memo.ask((name, key), asked)

    def refresh(self, names: list[str]) -> Dependencies:
        return self.memo.refresh(product(names, self._keys))

    def forget_unread_keys(self) -> None:
        self._keys = {key for (_, key), _ in self.memo.items()}


class _TrackedLabels(Labels):
    """A copy of a node's labels that reports each key read with `get`."""

    def __init__(self, labels: Labels, on_read: Callable[[str], object]) -> None:
        super().__init__(labels)
        self._on_read = on_read

    def __bool__(self) -> bool:
        """Even where there are none, as reading one that is absent counts too."""
        return True

    def get(self, key: str, default: Any = None) -> Any:
        self._on_read(key)
        return super().get(key, default)


class _Resolver(Mutable):
    """Looks up the answers for the memos. It owns nothing."""

    def __init__(self, store: Store, cluster: Cluster, admissions: Admissions) -> None:
        self._store = store
        self._cluster = cluster
        self._admissions = admissions

    def priority(self, reference: str | None) -> Priority:
        if reference is None:
            defaults = [row for row in self._store.all(PriorityClass) if row.default and not row.problem]
            row = min(defaults, key=lambda each: each.value, default=None)
            return Priority(row.value, row.may_preempt, row.name) if row else Priority()
        if row := self._store.find(PriorityClass, "", reference):
            return Priority(row.value, row.may_preempt, row.name, status_of(row.problem))
        if self._admissions.is_unexported(reference):
            return Priority(name=name_in(reference), missing=kind_in(reference))
        return Priority(name=name_in(reference), status=_absent("Invalid", reference))

    def queue_default(self, _: None) -> str | None:
        """A reference to the class that gangs in `lending` queues take if they name none."""
        return next((id_of(row)[1] for row in self._store.all(PriorityClass) if row.queue_default), None)

    def namespace(self, namespace: str) -> Labels:
        return namespace_labels(self._store, namespace)

    def node_label(self, question: tuple[str, str]) -> str | None:
        (name, key), nodes = question, self._cluster.nodes
        if not nodes.exists(name):
            return None
        return name if key == NODE_NAME else nodes.rows[nodes.slots[name]].labels.get(key)

    def tier(self, name: str) -> int | Status | None:
        return self._cluster.tiers.fault or self._cluster.tiers.exact_level(name)


def _absent(reason: str, reference: str) -> Status:
    return Status(reason, f"{short_kind(kind_in(reference))} {name_in(reference)} does not exist")
