"""Finds the objects that admission applies to a pod, and remembers which gangs depend on them."""

from collections.abc import Container
from typing import NamedTuple

from ..model.rows import NODE_POOL, LimitRange, Pod, Problem, ResourceQuota, Row, RuntimeClass
from ..nodes.columns import Nodes
from ..storage.forking import Mutable
from ..storage.memo import Dependencies, Memo
from ..storage.store import Store, kind_in, name_in
from .plugins import Policies
from .resource_quotas import QuotaOutline


class Runtime(NamedTuple):
    row: RuntimeClass | None = None
    problem: Problem | None = None
    #: Its kind, if that is missing from the input altogether.
    missing: str | None = None


class AdmissionLookups(Mutable):
    """Owns the memos of each namespace's policies, and of what references to a RuntimeClass mean."""

    def __init__(self, store: Store, used: Container[int], tolerates_extended: bool | None) -> None:
        self._finder = _Finder(store, bool(tolerates_extended))
        self._follows_nodes = tolerates_extended is None
        self.policies = Memo(self._finder.policies, used)
        self.runtimes = Memo(self._finder.runtime, used)

    def refresh(self, changed: list[Row]) -> Dependencies:
        """Follow rows that have come or gone. Returns the answers that are dropped."""
        dropped = self.policies.refresh({row.namespace for row in changed if type(row) in (LimitRange, ResourceQuota)})
        if any(type(row) is RuntimeClass for row in changed):
            dropped |= self.runtimes.refresh()
        return dropped

    def may_alter(self, pod: Pod) -> bool:
        return bool(pod.creation and (pod.creation.runtime_class or any(self._finder.policies(pod.namespace))))

    def follow_nodes(self, nodes: Nodes) -> Dependencies:
        """GKE's API server runs the ExtendedResourceToleration plugin."""
        is_gke = NODE_POOL in nodes.label_keys and nodes.distinct(NODE_POOL) > 0
        if not self._follows_nodes or is_gke == self._finder.tolerates_extended:
            return set()
        self._finder.tolerates_extended = is_gke
        return self.policies.refresh()


class _Finder(Mutable):
    """Looks up the answers for the memos. It owns whether the ExtendedResourceToleration plugin is taken to run."""

    def __init__(self, store: Store, tolerates_extended: bool) -> None:
        self.tolerates_extended = tolerates_extended
        self._store = store

    def policies(self, namespace: str) -> Policies:
        quotas = tuple(map(QuotaOutline.of, self._store.all_in(ResourceQuota, namespace)))
        return Policies(tuple(self._store.all_in(LimitRange, namespace)), quotas, self.tolerates_extended)

    def runtime(self, reference: str) -> Runtime:
        if row := self._store.find(RuntimeClass, "", reference):
            return Runtime(row, row.problem)
        if not self._store.kinds[kind_in(reference)]:
            return Runtime(missing=kind_in(reference))
        return Runtime(problem=Problem("Invalid", f"RuntimeClass {name_in(reference)} does not exist"))
