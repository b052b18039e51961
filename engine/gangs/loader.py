"""Keeps the kernels' records in step with the store, by loading again only the gangs that a change touches."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from ...kernels import pod_ops, records
from ...kernels.core import Kernel
from ..model.rows import Gang, Labels, Pod, Selector, Shape
from ..model.selectors import matches
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.store import Id, Store, id_of, implied_id, link
from .assumptions import Assumptions
from .info import GangInfo
from .limits import LARGE, PlaceholderLimit
from .objects import GangObjects, Joiner
from .pods import PodWriter
from .read_back import remember
from .spec import GangSpec, Sources
from .tags import Matcher, has_terms, matchers_of_gang, matchers_of_shape
from .templates import Templates
from .updates import Changes, Updater
from .waiting import Waiting
from .writer import NOTHING_TO_PLACE, Writer

#: Gangs of one row, by their id.
_Singles = dict[Id, Gang | Pod]
#: For each other gang: its rows joined, the ids of its gang rows, and its pods.
_Joined = dict[Id, tuple[GangObjects, list[Id], list[Pod]]]


class Loader(Mutable):
    """Owns the loaded gangs, and knows which rows each was made from and which are dirty.

    A change unloads the gangs that it touches. `load` then compiles them again, and `write_pods` finishes that.
    """

    def __init__(
        self,
        store: Store,
        arrays: Arrays,
        kernel: Kernel,
        quota_nodes: QuotaNodes,
        sources: Sources,
        writer: Writer,
        pods: PodWriter,
    ) -> None:
        self.loaded: dict[Id, GangInfo] = {}
        self.waiting = Waiting()
        self.assumptions = Assumptions()
        self.templates = Templates(arrays, kernel, quota_nodes, sources, pods)
        self.updates_in_place = True
        #: How many waiting gangs do without each kind that the input lacks.
        self.missing: Counter[str] = Counter()
        self._store = store
        self._arrays = arrays
        self._kernel = kernel
        self._quota_nodes = quota_nodes
        self._sources = sources
        self._writer = writer
        self._pods = pods
        self._updater = Updater(arrays, kernel, sources)
        self._limit = PlaceholderLimit()
        self._changes: dict[Id, Changes] = {}
        #: The pods that have been touched since the last `load`, each as it was before.
        self._changed_pods: dict[Id, Pod | None] = {}
        self._root_of_gang: dict[Id, Id] = {}
        self._root_of_pod: dict[Id, Id] = {}
        #: For each row that others take their pod sets from, those gangs.
        self._users: dict[Id, set[Id]] = {}
        self._kinds = {"Pod"}
        # Ordered, so that records lie in the order of their input, which is mostly that of their turns.
        self._dirty_gangs: dict[Id, None] = {}
        self._dirty_pods: dict[Id, None] = {}

    def touch_gang(self, identity: Id) -> None:
        """A gang row has come, changed or gone, and with it the meaning of references to it."""
        store = self._store
        self._mark_gang_dirty(identity)
        if identity in store.gangs_naming or identity in store.pods_naming or identity in store.implying:
            self._mark_referrers_dirty(identity)
        for user in list(self._users.get(identity, ())):
            self.unload(user)

    def touch_pod(self, identity: Id, pod: Pod, present: bool) -> None:
        """A pod row has come or gone. One that changes goes and then comes."""
        if identity not in self._changed_pods:
            self._changed_pods[identity] = None if present else pod
        if pod.implied and len(self._store.implying.get(implied_id(pod), ())) <= 1:
            self._mark_referrers_dirty(implied_id(pod))

    def _take_changed_pods(self) -> None:
        changed, self._changed_pods, pods = self._changed_pods, {}, self._store.pods
        if self.loaded and self.updates_in_place:
            joiner = Joiner(self._store)
            # Pods without an index take their placeholders in the order of their names.
            for identity in sorted(changed):
                if (new := pods.get(identity)) and self._update_in_place(joiner, identity, changed[identity], new):
                    del changed[identity]
        for identity, old in changed.items():
            self._mark_pod_dirty(identity)
            for pod in (old, pods.get(identity)):
                if pod and pod.group:
                    # An owner has placeholders only while none of its pods is in another gang.
                    for owner in self._store.gangs.keys() & {(pod.namespace, each) for each in pod.owners}:
                        self._mark_gang_dirty(owner)

    def _update_in_place(self, joiner: Joiner, identity: Id, old: Pod | None, new: Pod) -> bool:
        root = self._root_of_pod.get(identity) if old else joiner.root_of_pod(new, identity)
        if root is None or root == identity or (info := self.loaded.get(root)) is None:
            return False
        changes = self._changes.get(root) or Changes(info)
        if old:
            if not self._updater.update(info, changes, identity, old, new):
                return False
        elif joiner.is_only_in(new, root) and (grown := self._updater.add(info, changes, identity, new)):
            self.loaded[root], self._root_of_pod[identity] = grown, root
        else:
            return False
        self._changes[root] = changes
        if info.unbound and not changes.unbound:
            self._stop_waiting(info)
        return True

    def _stop_waiting(self, info: GangInfo) -> None:
        """All its pods are bound."""
        if info.order:
            self.waiting.put(info.order, None)
        self.missing.subtract(info.missing)
        self._arrays.gangs.rows["blocked"][info.index] = NOTHING_TO_PLACE
        self.loaded[info.id] = replace(info, order=None, missing=frozenset(), unbound=0)

    def info(self, root: Id) -> GangInfo:
        """A loaded gang, with the pods that have changed in place among its `pods` and `members`."""
        changes = self._changes.get(root)
        return changes.merged(self.loaded[root]) if changes else self.loaded[root]

    def stop_updating_in_place(self) -> None:
        """From the next `load` on, `loaded` and each gang's parts list its pods as they are."""
        self.updates_in_place = False
        for root in list(self._changes):
            self.unload(root)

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
            self._root_of_pod[root if info.index < 0 else id_of(pod)] = root
        dependents.add(root, info.asked)
        for template in info.templates:
            link(self._users, template, root, True)
        if info.missing:
            self.missing.update(info.missing)
        self._sources.labels.put(root, info.labels, True)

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
        self._sources.labels.put(root, info.labels, False)

    def load(self) -> None:
        """Compile every gang that has been unloaded or is new."""
        singles: _Singles = {}
        joined: _Joined = {}
        selectors, pods = self._sources.budgets.sync()
        self._unload_selected([((namespace,), selector) for namespace, selector in selectors])
        for pod in self._root_of_pod.keys() & pods:
            self._mark_pod_dirty(pod)
        self._take_changed_pods()
        while self._dirty_gangs or self._dirty_pods:
            joined |= self._join(singles)
            new = self._sources.tags.register(_matchers(joined, singles))
            self._unload_selected([
                (term.namespaces if term.namespace_selector is None else None, term.selector)
                for matcher in new
                for term in matcher.terms
            ])  # fmt: skip
        for objects, gangs, members in joined.values():
            self._index(self._load_joined(objects, gangs, members))
        for identity, row in singles.items():
            self._index(self._load_single(identity, row))
        self._pods.add_missing_nodes()
        self.waiting.sync()

    def write_pods(self) -> None:
        """Call this after `load`, once nodes and quota are up to date."""
        self._pods.write()
        gangs, self.assumptions = self.assumptions.gangs, Assumptions()
        for root, previous in gangs.items():
            if previous.index >= 0 and (root not in self.loaded or self.loaded[root].index < 0):
                self._arrays.gangs.give_back(previous.index)

    def unload_refused(self) -> bool:
        """Unload the gangs that were past the limit on placeholders, and are not any more. False if there is none."""
        roots = self._limit.now_within()
        for root in roots:
            self.unload(root)
        return bool(roots)

    def _join(self, singles: _Singles) -> _Joined:
        store, joiner = self._store, Joiner(self._store)
        members: dict[Id, tuple[list[Id], list[Pod]]] = {}
        while self._dirty_gangs or self._dirty_pods:
            gangs, pods = self._dirty_gangs, self._dirty_pods
            self._dirty_gangs, self._dirty_pods = {}, {}
            for identity in gangs:
                if (row := store.gangs.get(identity)) and self._is_single(identity, row):
                    singles[identity] = row
                elif row:
                    members.setdefault(joiner.root_of_gang(identity), ([], []))[0].append(identity)
            for identity in pods:
                if (pod := store.pods.get(identity)) is None:
                    continue
                if (root := joiner.root_of_pod(pod, identity)) == identity and not (pod.implied or pod.group):
                    singles[identity] = pod
                elif root in members:
                    members[root][1].append(pod)
                else:
                    members[root] = ([], [pod])
            for root in members.keys() & self.loaded.keys():
                self.unload(root)
        return {root: (joiner.join(root, *members[root]), *members[root]) for root in sorted(members)}

    def _is_single(self, identity: Id, row: Gang) -> bool:
        store = self._store
        if row.owner or row.group or row.template or row.anti_affinity or row.preferences:
            return False
        return not (identity in store.pods_naming or identity in store.gangs_naming or identity in store.implying)

    def _unload_selected(self, selectors: list[tuple[tuple[str, ...] | None, Selector]]) -> None:
        """Terms or budgets have come or gone. Each has a selector, and its namespaces or null for any."""
        if not selectors:
            return
        index = self._sources.labels
        self.templates.clear()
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
                for labels in self.info(root).labels if root in self._changes else info.labels:
                    yield root, labels

    def _load_joined(self, objects: GangObjects, gangs: list[Id], pods: list[Pod]) -> GangInfo:
        self._limit.admit(objects)
        spec = GangSpec(objects, self._sources, self.assumptions.gangs.get(objects.id), self.assumptions.cards)
        info = GangInfo(objects.id, gangs, pods, spec.asked, _labels(objects), templates=objects.templates)
        spec.gather(self.assumptions)
        self._writer.write(spec, info)
        info.priority, info.is_flat = spec.priority, not (objects.root.children or spec.row.subgroups)
        info.unbound = sum([len(m.ranks) for each in spec.pod_sets for m in each.members if m.state != records.BOUND])
        if spec.previous:
            info.flavors = spec.previous.flavors
        self._kinds.add(spec.row.kind)
        return info

    def _load_single(self, identity: Id, row: Gang | Pod) -> GangInfo:
        assumptions = self.assumptions
        if type(row) is Pod and row.node:
            # Once a pod is seen bound, only its eviction is worth remembering.
            assumed = assumptions.pods.get(identity)
            if not (assumed and assumed.state == records.LEAVING):
                return self.templates.load_bound_pod(identity, row, assumptions.cards)
        is_new = not (identity in assumptions.gangs or identity in assumptions.pods or identity in assumptions.cards)
        key = self.templates.key(identity, row) if is_new else None
        if key and (info := self.templates.copy(key, identity, row)):
            return info
        members: tuple[list[Id], list[Pod]] = ([], [row]) if isinstance(row, Pod) else ([identity], [])
        info = self._load_joined(Joiner(self._store).join(identity, *members), *members)
        if key and info.pod_count <= LARGE:
            self.templates.keep(key, info)
        return info


def _labels(objects: GangObjects) -> list[Labels]:
    found = []
    for subgroup in objects.subgroups():
        found += [subgroup.row.labels, *[each.labels for each in subgroup.row.pod_sets]]
        found += [pod.labels for pod in subgroup.pods]
    return found


def _shapes(rows: Iterable[Gang | Pod]) -> dict[Shape, None]:
    shapes: dict[Shape, None] = {}
    for row in rows:
        if isinstance(row, Pod):
            shapes[row.shape] = None
        else:
            shapes.update({each.shape: None for each in row.pod_sets})
    return shapes


def _matchers(joined: _Joined, singles: _Singles) -> Iterator[Matcher]:
    rows: list[Gang | Pod] = []
    for objects, _, pods in joined.values():
        if objects.root.row.anti_affinity or objects.root.row.preferences:
            yield from matchers_of_gang(objects.root.row)
        rows += pods
        rows += [subgroup.row for subgroup in objects.subgroups()]
    for shape in _shapes(chain(rows, singles.values())):
        if has_terms(shape):
            yield from matchers_of_shape(shape)
