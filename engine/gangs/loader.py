"""Keeps the kernels' records in step with the store, by loading again only the gangs that a change touches."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from msgspec.structs import replace

from ...kernels import pod_ops, records
from ...kernels.core import Kernel
from ..model.rows import Gang, Labels, Pod, Shape, Term
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.store import Id, RowsByTable, Store
from .assumptions import Assumptions
from .info import GangInfo
from .joiner import Joiner
from .loaded import LoadedGangs
from .objects import GangObjects
from .pods import PodWriter
from .spec import GangSpec, Sources
from .tags import Matcher, has_terms, matchers_of_gang, matchers_of_shape
from .templates import Templates
from .updates import Changes, Updater
from .writer import Writer

#: Gangs of one row, by their id.
_Singles = dict[Id, Gang | Pod]
#: For each other gang: its rows joined, the ids of its gang rows, and its pods.
_Joined = dict[Id, tuple[GangObjects, list[Id], list[Pod]]]


class Loader(LoadedGangs):
    """Owns the pods that have changed since the last load, and the templates.

    `touch` unloads the gangs that a change affects. `load` compiles them again, and `write_pods` finishes that.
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
        super().__init__(store, arrays, kernel, quota_nodes, sources)
        self.templates = Templates(arrays, kernel, quota_nodes, sources, pods)
        self.updates_in_place = True
        self._writer = writer
        self._pods = pods
        self._updater = Updater(arrays, kernel, sources)
        self._adopted_in_slices: set[Id] = set()
        #: Each as it was before.
        self._changed_pods: dict[Id, Pod | None] = {}

    def touch(self, rows: RowsByTable, present: bool) -> None:
        """Gang rows have come or gone, and with them the meaning of references to them. Pods wait for `load`."""
        for identity in rows.gangs:
            self._mark_gang_dirty(identity)
            for user in list(self._users.get(identity, ())):
                self.unload(user)
        if self.loaded:  # otherwise every row is dirty anyway
            for identity in (*rows.gangs, *rows.implied):
                self._mark_referrers_dirty(identity)
        before: dict[Id, Pod | None] = dict.fromkeys(rows.pods) if present else dict(rows.pods)
        self._changed_pods = before | self._changed_pods

    def _take_changed_pods(self) -> None:
        changed, self._changed_pods, pods = self._changed_pods, {}, self._store.pods
        if not self.loaded:
            self._dirty_pods.update(dict.fromkeys(changed))
            return
        joiner = Joiner(self._store)
        # Pods without an index take their placeholders in the order of their names.
        for identity in (
            sorted([each for each in changed if each not in self._dirty_pods]) if self.updates_in_place else ()
        ):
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
        if changes.splits_slices and not old:
            self._adopted_in_slices.add(root)
        if info.unbound and not changes.unbound:
            self._stop_waiting(info)
        return True

    def _stop_waiting(self, info: GangInfo) -> None:
        """All its pods are bound."""
        if info.order:
            self.waiting.put(info.order, None)
        self.missing.subtract(info.missing)
        pod_ops.stop_waiting(self._kernel, info.index)
        self.loaded[info.id] = replace(info, order=None, missing=frozenset(), unbound=0)

    def torn_by_adoption(self) -> set[Id]:
        """The gangs that the next cycle would leave with parts of slices, unless they are loaded again before it."""
        roots, self._adopted_in_slices = self._adopted_in_slices, set()
        changed = filter(self._changes.__contains__, roots)
        return {root for root in changed if not pod_ops.adopted_pods_fit(self._kernel, self.loaded[root].index)}

    def stop_updating_in_place(self) -> None:
        """From the next `load` on, `loaded` and each gang's parts list its pods as they are."""
        self.updates_in_place = False
        for root in list(self._changes):
            self.unload(root)

    def load(self) -> None:
        """Compile every gang that has been unloaded or is new."""
        self._take_changed_budgets()
        if self._changed_pods:
            self._take_changed_pods()
        if self._dirty_gangs or self._dirty_pods:
            joined, singles = self._join_all()
            for objects, gangs, members in joined.values():
                self._index(self._load_joined(objects, gangs, members))
            for identity, row in self._load_bound_pods(singles).items():
                self._index(self._load_single(identity, row))
            self._pods.add_missing_nodes()
        self.waiting.sync()

    def _take_changed_budgets(self) -> None:
        selectors, pods = self._sources.budgets.sync()
        if selectors:
            self.templates.clear()
            self._unload_selected([((namespace,), selector) for namespace, selector in selectors])
        for pod in filter(self._root_of_pod.__contains__, pods):
            self._mark_pod_dirty(pod)

    def _join_all(self) -> tuple[_Joined, _Singles]:
        """The dirty rows as gangs, with those that have to be loaded again because a new term selects them."""
        singles: _Singles = {}
        joined: _Joined = {}
        while self._dirty_gangs or self._dirty_pods:
            joined |= self._join(singles)
            if new := self._sources.tags.register(_matchers(joined, singles)):
                self.templates.clear()
                terms = [term for matcher in new for term in matcher.terms]
                self._unload_selected([(_namespaces_of(term), term.selector) for term in terms])
        return joined, singles

    def write_pods(self) -> None:
        """Call this after `load`, once nodes and quota are up to date."""
        self._pods.write()
        gangs, self.assumptions = self.assumptions.gangs, Assumptions()
        gone = [
            previous.index
            for root, previous in gangs.items()
            if previous.index >= 0 and (root not in self.loaded or self.loaded[root].index < 0)
        ]
        for index in gone:
            self._arrays.gangs.give_back(index)
            self._arrays.outcomes["never"][index] = False
        if gone:
            evicted_by = self._arrays.gangs.rows["evicted_by"][: self._arrays.gangs.size]
            victims = np.flatnonzero(evicted_by >= 0)
            evicted_by[victims[np.isin(evicted_by[victims], gone)]] = -1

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
                root = joiner.root_of_pod(pod, identity) if pod.owners or pod.group or pod.implied else identity
                if root is identity:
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
        if row.owner or row.group or row.replaces or row.template or matchers_of_gang(row):
            return False
        return not (identity in store.pods_naming or identity in store.gangs_naming or identity in store.implying)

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

    def _load_bound_pods(self, singles: _Singles) -> _Singles:
        """Most pods of a cluster are in no gang and just hold room. Returns the other singles."""
        # Once a pod is seen bound, only its eviction is worth remembering.
        evicted = {pod for pod, assumed in self.assumptions.pods.items() if assumed.state == records.LEAVING}
        pods = {each: row for each, row in singles.items() if type(row) is Pod and row.node and each not in evicted}
        dependents, labels = self._sources.references.dependents, self._sources.labels
        for info, is_selected in self.templates.load_bound_pods(pods, self.assumptions.cards):
            self.loaded[info.id], self._root_of_pod[info.id] = info, info.id
            if info.asked:
                dependents.add(info.id, info.asked)
            if is_selected:
                labels.put(info.id, info.all_labels(), True)
        return {each: row for each, row in singles.items() if each not in pods} if pods else singles

    def _load_single(self, identity: Id, row: Gang | Pod) -> GangInfo:
        assumptions = self.assumptions
        is_new = not (identity in assumptions.gangs or identity in assumptions.pods or identity in assumptions.cards)
        key = self.templates.key(identity, row) if is_new else None
        template = self.templates.find(key) if key else None
        if template and (isinstance(row, Pod) or not self._limit.take(identity, row, template.weight)):
            return self.templates.copy(template, identity, row)
        members: tuple[list[Id], list[Pod]] = ([], [row]) if isinstance(row, Pod) else ([identity], [])
        info = self._load_joined(Joiner(self._store).join(identity, *members), *members)
        if key:
            self.templates.keep(key, info)
        return info


def _namespaces_of(term: Term) -> tuple[str, ...] | None:
    return term.namespaces if term.namespace_selector is None else None


def _labels(objects: GangObjects) -> list[Labels]:
    found = []
    for subgroup in objects.subgroups():
        found += [subgroup.row.labels, *[each.labels for each in subgroup.row.pod_sets]]
    return found


def _shapes(rows: Iterable[Gang | Pod]) -> dict[Shape, None]:
    shapes: dict[Shape, None] = {}
    for row in rows:
        if type(row) is Pod:
            shapes[row.shape] = None
        elif type(row) is Gang:
            shapes.update({each.shape: None for each in row.pod_sets})
    return shapes


def _matchers(joined: _Joined, singles: _Singles) -> Iterator[Matcher]:
    rows: list[Gang | Pod] = []
    for objects, _, pods in joined.values():
        yield from matchers_of_gang(objects.root.row)
        rows += pods
        rows += [subgroup.row for subgroup in objects.subgroups()]
    for shape in _shapes(chain(rows, singles.values())):
        if has_terms(shape):
            yield from matchers_of_shape(shape)
