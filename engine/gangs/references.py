"""What gangs look up in other rows: queues, priorities, volumes, budgets, namespaces and levels."""

from collections.abc import Hashable
from typing import NamedTuple

from ..config import Config
from ..model.rows import Budget, Labels, PriorityClass, Selector, Volume, short_kind
from ..model.status import Status, status_of
from ..nodes.cluster import Cluster
from ..nodes.levels import LevelFinder
from ..queues.admission import Admissions, namespace_labels
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.memo import Dependents, Memo
from ..storage.store import Id, Store, id_of, kind_in, name_in

_LONGEST_CHAIN = 8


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


class Mount(NamedTuple):
    choices: tuple[tuple[Selector, ...], ...] = ()
    exclusive: tuple[Hashable, ...] = ()
    status: Status | None = None
    missing: str | None = None


class Guard(NamedTuple):
    record: int
    selector: Selector
    disrupted: tuple[str, ...]


class References(Mutable):
    def __init__(self, store: Store, arrays: Arrays, cluster: Cluster, config: Config, partial: bool) -> None:
        self.admissions = Admissions(store, partial)
        self.finder = LevelFinder(cluster, store, config.levels)
        self.dependents: Dependents[int, Id] = Dependents()
        self.queues = Memo(self.admissions.resolve, self.dependents)
        self.levels = Memo(self.finder.resolve, self.dependents)
        self.priorities = Memo(self._priority, self.dependents)
        self.mounts = Memo(self._mount, self.dependents)
        self.guards = Memo(self._guards, self.dependents)
        self.namespaces = Memo(self._namespace, self.dependents)
        self.nodes = Memo(self._node, self.dependents)
        self.tiers = Memo(self._tier, self.dependents)
        self.smallest_card = Memo(cluster.cards.smallest_memory, self.dependents)
        self._store = store
        self._arrays = arrays
        self._cluster = cluster
        self._partial = partial
        self._budgets: dict[Id, int] = {}

    def _is_unexported(self, reference: str) -> bool:
        return self._partial and not self._store.kinds[kind_in(reference)]

    def _priority(self, reference: str | None) -> Priority:
        if reference is None:
            defaults = [row for row in self._store.all(PriorityClass) if row.default and not row.problem]
            row = min(defaults, key=lambda each: each.value, default=None)
            return Priority(row.value, row.may_preempt, row.name) if row else Priority()
        if row := self._store.find(PriorityClass, "", reference):
            return Priority(row.value, row.may_preempt, row.name, status_of(row.problem))
        if self._is_unexported(reference):
            return Priority(name=name_in(reference), missing=kind_in(reference))
        return Priority(name=name_in(reference), status=_absent("Invalid", reference))

    def _mount(self, claim: Id) -> Mount:
        namespace, reference = claim
        mount = Mount()
        for _ in range(_LONGEST_CHAIN):
            row = self._store.find(Volume, namespace, reference)
            if row is None and self._is_unexported(reference):
                return mount._replace(missing=kind_in(reference))
            if row is None or row.problem:
                return Mount(status=status_of(row.problem) if row else _absent("Held", reference))
            mount = Mount(
                mount.choices + (() if row.any_of is None else (row.any_of,)),
                mount.exclusive + ((id_of(row),) if row.exclusive else ()),
            )
            if row.uses is None:
                return mount
            reference = row.uses
        return Mount(status=Status("Invalid", f"the volumes behind {claim[1]} form a cycle"))

    def put_budget(self, row: Budget) -> None:
        if id_of(row) not in self._budgets:
            self._budgets[id_of(row)] = self._arrays.budgets.take()
        self._arrays.budgets.rows[self._budgets[id_of(row)]] = (row.allowed, 0)

    def has_budgets(self) -> bool:
        return bool(self._budgets)

    def _guards(self, namespace: str) -> tuple[Guard, ...]:
        rows = (row for row in self._store.all(Budget) if row.namespace == namespace)
        return tuple(Guard(self._budgets[id_of(row)], row.selector, row.disrupted) for row in rows)

    def _namespace(self, namespace: str) -> Labels:
        return namespace_labels(self._store, namespace)

    def _node(self, name: str) -> Labels | None:
        nodes = self._cluster.nodes
        return nodes.rows[nodes.slots[name]].labels if nodes.exists(name) else None

    def _tier(self, name: str) -> int | Status | None:
        return self._cluster.tiers.fault or self._cluster.tiers.exact_level(name)


def _absent(reason: str, reference: str) -> Status:
    return Status(reason, f"{short_kind(kind_in(reference))} {name_in(reference)} does not exist")
