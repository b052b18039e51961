"""The gangs whose records are written, and how they are taken out again."""

from collections import Counter
from collections.abc import Iterator

from ...kernels import pod_ops
from ...kernels.core import Kernel
from ..model.rows import Labels, Selector
from ..model.selectors import matches
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.store import Id, Store, id_of, link
from .assumptions import Assumptions
from .held_quota import release_held
from .info import GangInfo
from .limits import PlaceholderLimit
from .read_back import remember
from .spec import Sources
from .updates import Changes
from .waiting import Waiting


class LoadedGangs(Mutable):
    """Owns each loaded gang's info, the indexes from rows to gangs, and the dirty rows that wait to be loaded."""

    def __init__(self, store: Store, arrays: Arrays, kernel: Kernel, quota_nodes: QuotaNodes, sources: Sources) -> None:
        self.loaded: dict[Id, GangInfo] = {}
        self.waiting = Waiting()
        self.assumptions = Assumptions()
        #: How many waiting gangs do without each kind that the input lacks.
        self.missing: Counter[str] = Counter()
        self._store = store
        self._arrays = arrays
        self._kernel = kernel
        self._quota_nodes = quota_nodes
        self._sources = sources
        self._limit = PlaceholderLimit(store)
        self._changes: dict[Id, Changes] = {}
        self._root_of_gang: dict[Id, Id] = {}
        self._root_of_pod: dict[Id, Id] = {}
        #: For each row that others take their pod sets from, those gangs.
        self._users: dict[Id, set[Id]] = {}
        self._kinds = {"Pod"}
        # Ordered, so that records lie in the order of their input, which is mostly that of their turns.
        self._dirty_gangs: dict[Id, None] = {}
        self._dirty_pods: dict[Id, None] = {}

    def info(self, root: Id) -> GangInfo:
        """A loaded gang, with the pods that have changed in place among its `pods` and `members`."""
        changes = self._changes.get(root)
        return changes.merged(self.loaded[root]) if changes else self.loaded[root]

    def _mark_referrers_dirty(self, identity: Id) -> None:
        store = self._store
        for gang in store.gangs_naming.get(identity, ()):
            self._mark_gang_dirty(gang)
        for pod in (*store.pods_naming.get(identity, ()), *store.implying.get(identity, ())):
            self._mark_pod_dirty(pod)

    def _mark_gang_dirty(self, identity: Id) -> None:
        if root := self._root_of_gang.get(identity):
            self.unload(root)
        self._dirty_gangs[identity] = None

    def _mark_pod_dirty(self, identity: Id) -> None:
        if root := self._root_of_pod.get(identity):
            self.unload(root)
        self._dirty_pods[identity] = None

    def root_of_pod(self, identity: Id) -> Id | None:
        return self._root_of_pod.get(identity)

    def is_bound_or_ending(self, identity: Id) -> bool:
        pod = self._store.pods.get(identity)
        return pod is None or pod.node is not None or pod.state != "active"

    def roots_named(self, namespace: str, name: str) -> list[Id]:
        return [root for kind in self._kinds if (root := (namespace, f"{kind}/{name}")) in self.loaded]

    def unload(self, root: Id) -> None:
        """Take a gang's records out, keeping what it holds for the next `load`."""
        if root not in self.loaded:
            return
        arrays, info = self._arrays, self.info(root)
        remember(arrays, info, self.assumptions)
        del self.loaded[root]
        self._changes.pop(root, None)
        self._limit.release(root)
        pod_ops.drop(self._kernel, info.first_pod, info.first_pod + info.pod_count)
        arrays.pods.give_back(info.first_pod, info.pod_count)
        arrays.marks.give_back(info.first_mark, info.mark_count)
        if info.gang_status:
            release_held(arrays, self._kernel, info.index)
            arrays.parts.give_back(info.first_part, len(info.gang_status.parts))
            arrays.unschedulable["clock"][info.index], arrays.gang_statuses[info.index] = 0, None
            if info.demand and info.gang_status.admission.queue:
                self._quota_nodes.add_demand(info.gang_status.admission.queue, info.demand, -1)
        self._unindex(info)

    def all_assumptions(self) -> Assumptions:
        """Of loaded and unloaded gangs alike. That holds even if a change was interrupted at any point."""
        unloaded, found = self.assumptions, Assumptions()
        for root in self.loaded.keys() - unloaded.gangs.keys():
            remember(self._arrays, self.info(root), found)
        return Assumptions(found.pods | unloaded.pods, found.gangs | unloaded.gangs, found.cards | unloaded.cards)

    def take_over(self, assumptions: Assumptions, gangs: int) -> None:
        """Start from another loader's assumptions. Gangs keep their indexes, by which victims name their preemptors."""
        self.assumptions, table = assumptions, self._arrays.gangs
        table.take(gangs)
        for index in sorted(set(range(gangs)) - {each.index for each in assumptions.gangs.values()}):
            table.give_back(index)

    def _index(self, info: GangInfo) -> None:
        root, dependents = info.id, self._sources.references.dependents
        self.loaded[root] = info
        if info.order:
            self.waiting.put(info.order, info.index)
        for identity in info.gangs:
            self._root_of_gang[identity] = root
        for pod in info.pods:
            self._root_of_pod[id_of(pod)] = root
        dependents.add(root, info.asked)
        for template in info.templates:
            link(self._users, template, root, True)
        if info.missing:
            self.missing.update(info.missing)
        self._sources.labels.put(root, info.all_labels(), True)

    def _unindex(self, info: GangInfo) -> None:
        root, dependents = info.id, self._sources.references.dependents
        if info.order:
            self.waiting.put(info.order, None)
        for identity in info.gangs:
            del self._root_of_gang[identity]
            self._dirty_gangs[identity] = None
        for identity in map(id_of, info.pods):
            del self._root_of_pod[identity]
            self._dirty_pods[identity] = None
        dependents.remove(root, info.asked)
        for template in info.templates:
            link(self._users, template, root, False)
        if info.missing:
            self.missing.subtract(info.missing)
        self._sources.labels.put(root, info.all_labels(), False)

    def _unload_selected(self, selectors: list[tuple[tuple[str, ...] | None, Selector]]) -> None:
        """Terms or budgets have come or gone. Each has a selector, and its namespaces or null for any."""
        index = self._sources.labels
        index.watch((selector for _, selector in selectors), self._all_labels())
        for namespaces, selector in selectors if self.loaded else ():
            found = index.candidates(selector)
            if found is None:
                found = {root for root, labels in self._all_labels(namespaces) if matches(selector, labels)}
            for root in sorted(found):
                if namespaces is None or root[0] in namespaces:
                    self.unload(root)

    def _all_labels(self, namespaces: tuple[str, ...] | None = None) -> Iterator[tuple[Id, Labels]]:
        for root, info in self.loaded.items():
            if namespaces is None or root[0] in namespaces:
                for labels in (self.info(root) if root in self._changes else info).all_labels():
                    yield root, labels
