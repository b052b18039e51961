"""Keeps the kernels' records in step with the store, by loading again only the gangs that a change touches."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ...kernels import pod_ops, records
from ...kernels.core import Kernel
from ..model.rows import Gang, Labels, Pod
from ..model.selectors import matches
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.store import Id, Store, id_of, implied_id
from .assumptions import Assumptions
from .info import GangInfo
from .members import Member, PodSetMembers
from .objects import GangObjects, Joiner
from .read_back import remember
from .spec import GangSpec, Sources
from .tags import Matcher, has_terms, matchers_of_gang, matchers_of_shape
from .templates import Templates, template_key
from .waiting import Waiting
from .writer import Writer


class Loader(Mutable):
    def __init__(
        self, store: Store, arrays: Arrays, kernel: Kernel, quota_nodes: QuotaNodes, sources: Sources, writer: Writer
    ) -> None:
        self.loaded: dict[Id, GangInfo] = {}
        self.waiting = Waiting()
        self.assumptions = Assumptions()
        self.templates = Templates(arrays, kernel, quota_nodes, writer)
        #: How many waiting gangs do without each kind that the input lacks.
        self.missing: Counter[str] = Counter()
        self._store = store
        self._arrays = arrays
        self._kernel = kernel
        self._quota_nodes = quota_nodes
        self._sources = sources
        self._writer = writer
        self._root_of_gang: dict[Id, Id] = {}
        self._root_of_pod: dict[Id, Id] = {}
        self._users: dict[Id, set[Id]] = {}
        #: Gangs by their labels, kept only once a term has had to be matched against loaded gangs.
        self._by_label: dict[tuple[str, str], set[Id]] | None = None
        self._kinds: set[str] = set()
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

    def touch_pod(self, identity: Id, pod: Pod) -> None:
        self._mark_pod_dirty(identity)
        for reference in pod.owners if pod.group else ():
            if (pod.namespace, reference) in self._store.gangs:
                self._mark_gang_dirty((pod.namespace, reference))
        if pod.implied and len(self._store.implying.get(implied_id(pod), ())) <= 1:
            self._mark_referrers_dirty(implied_id(pod))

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
        info = self.loaded.pop(root, None)
        if info is None:
            return
        arrays = self._arrays
        remember(arrays, info, self.assumptions)
        pod_ops.drop(self._kernel, info.first_pod, info.first_pod + info.pod_count)
        arrays.pods.give_back(info.first_pod, info.pod_count)
        arrays.marks.give_back(info.first_mark, info.mark_count)
        if info.gang_status:
            arrays.parts.give_back(info.first_part, len(info.gang_status.parts))
            arrays.unschedulable["clock"][info.index], arrays.gang_statuses[info.index] = 0, None
            if info.demand and info.gang_status.admission.queue:
                self._quota_nodes.add_demand(info.gang_status.admission.queue, info.demand, -1)
        self._unindex(info)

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
            self._users.setdefault(template, set()).add(root)
        if info.missing:
            self.missing.update(info.missing)
        if self._by_label is not None:
            self._list_labels(info, self._by_label, True)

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
            self._users[template].discard(root)
        if info.missing:
            self.missing.subtract(info.missing)
        if self._by_label is not None:
            self._list_labels(info, self._by_label, False)

    @staticmethod
    def _list_labels(info: GangInfo, index: dict[tuple[str, str], set[Id]], present: bool) -> None:
        for pair in {pair for labels in info.labels for pair in labels.items()}:
            if present:
                index.setdefault(pair, set()).add(info.id)
            elif index[pair] == {info.id}:
                del index[pair]
            else:
                index[pair].remove(info.id)

    def load(self) -> None:
        """Load every gang that has been unloaded or is new."""
        singles: dict[Id, Gang | Pod] = {}
        joined = self._join(singles)
        while affected := self._matched_by(self._sources.tags.register(_matchers(joined.values()))):
            for root in affected:
                self.unload(root)
            joined |= self._join(singles)
        for objects, gangs, pods in joined.values():
            self._index(self._load_one(objects, gangs, pods))
        self._load_singles(singles)
        for root, previous in self.assumptions.gangs.items():
            if previous.index >= 0 and (root not in self.loaded or self.loaded[root].index < 0):
                self._arrays.gangs.give_back(previous.index)
        self.assumptions = Assumptions()
        self.waiting.sync()

    def _join(self, singles: dict[Id, Gang | Pod]) -> dict[Id, tuple[GangObjects, list[Id], list[Pod]]]:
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
                if (pod := store.pods.get(identity)) and self._is_single(identity, pod):
                    singles[identity] = pod
                elif pod:
                    members.setdefault(joiner.root_of_pod(pod), ([], []))[1].append(pod)
            for root in members.keys() & self.loaded.keys():
                self.unload(root)
        return {root: (joiner.join(root, *members[root]), *members[root]) for root in sorted(members)}

    def _matched_by(self, matchers: list[Matcher]) -> set[Id]:
        """The loaded gangs that new terms might select."""
        if not matchers or not self.loaded:
            return set()
        if self._by_label is None:
            self._by_label = {}
            for info in self.loaded.values():
                self._list_labels(info, self._by_label, True)
        found: set[Id] = set()
        for matcher in matchers:
            choices = [
                [self._by_label.get((each.key, value), set()) for value in each.values]
                for each in matcher.terms[0].selector
                if each.operator == "In"
            ]
            found.update(*min(choices, key=lambda sets: sum(map(len, sets)), default=[set(self.loaded)]))
        return found

    def _load_one(self, objects: GangObjects, gangs: list[Id], pods: list[Pod]) -> GangInfo:
        spec = GangSpec(objects, self._sources, self.assumptions.gangs.get(objects.id), self.assumptions.seats)
        info = GangInfo(objects.id, gangs, pods, spec.asked, list(_labels(objects)), templates=objects.templates)
        assumed = self.assumptions.pods.get(objects.id)
        # Once a pod is seen bound, only its eviction is worth remembering.
        if (
            not gangs
            and len(pods) == 1
            and _is_resident(pods[0])
            and not (assumed and assumed.state == records.LEAVING)
        ):
            self._load_resident(spec, info, pods[0])
        else:
            spec.gather(self.assumptions)
            self._writer.write(spec, info)
            info.flavors = spec.previous.flavors if spec.previous else {}
        self._kinds.add(spec.row.kind)
        return info

    def _load_singles(self, singles: dict[Id, Gang | Pod]) -> None:
        """Gangs of one row, which can often be copied from an earlier one."""
        templates, assumptions = self.templates, self.assumptions
        labels_matter = bool(self._sources.tags.matchers) or self._sources.references.has_budgets()
        for identity, row in singles.items():
            has_past = identity in assumptions.gangs or identity in assumptions.pods or identity in assumptions.seats
            key = None if has_past or (labels_matter and self._is_selected(row)) else template_key(row)
            if key is None or (template := templates.known.get(key)) is None:
                members: tuple[list[Id], list[Pod]] = ([], [row]) if isinstance(row, Pod) else ([identity], [])
                info = self._load_one(Joiner(self._store).join(identity, *members), *members)
                if key is not None:
                    templates.keep(key, info)
            elif isinstance(row, Pod) and row.node:
                info = templates.copy_resident(template, identity, row)
            else:
                info = templates.copy_gang(template, identity, row)
            self._index(info)

    def _is_selected(self, row: Gang | Pod) -> bool:
        """Whether a term or a disruption budget may tell the row from its likes."""
        guards = self._sources.references.guards.ask(row.namespace, set())
        # A lone pod's gang has no labels.
        others = [{}] if isinstance(row, Pod) else [each.labels for each in row.pod_sets]
        return any(
            self._sources.tags.might_select(labels) or any(matches(each.selector, labels) for each in guards)
            for labels in (row.labels, *others)
        )

    def _is_single(self, identity: Id, row: Gang | Pod) -> bool:
        store = self._store
        if isinstance(row, Pod):
            if row.group or row.implied or row.state != "active" or has_terms(row.shape):
                return False
            return not row.owners or not any((row.namespace, each) in store.gangs for each in row.owners)
        if row.owner or row.group or row.template or row.anti_affinity or row.preferences:
            return False
        is_named = identity in store.pods_naming or identity in store.gangs_naming or identity in store.implying
        return not is_named and not any(has_terms(each.shape) for each in row.pod_sets)

    def _load_resident(self, spec: GangSpec, info: GangInfo, pod: Pod) -> None:
        """Most pods of a cluster just hold room, and need only their own record."""
        if pod.state in ("succeeded", "failed"):
            return
        spec.priority = spec.priority_of(pod)
        state = records.BOUND if pod.state == "active" else records.LEAVING
        member = Member((0,), pod.shape, pod.labels, pod, pod.node, state)
        info.first_pod, info.pod_count = self._arrays.pods.take(), 1
        self._writer.write_pods(spec, info, [(PodSetMembers("main", None, None), member, None, -1)])


def _is_resident(pod: Pod) -> bool:
    return bool(pod.node) and not pod.group and not pod.implied


def _labels(objects: GangObjects) -> Iterator[Labels]:
    for subgroup in objects.subgroups():
        yield subgroup.row.labels
        yield from (each.labels for each in subgroup.row.pod_sets)
        yield from (pod.labels for pod in subgroup.pods)


def _matchers(joined: Iterable[tuple[GangObjects, list[Id], list[Pod]]]) -> Iterator[Matcher]:
    for objects, _, pods in joined:
        row = objects.root.row
        if row.anti_affinity or row.preferences:
            yield from matchers_of_gang(row)
        shapes = [pod.shape for pod in pods] + [
            each.shape for subgroup in objects.subgroups() for each in subgroup.row.pod_sets
        ]
        for shape in shapes:
            if has_terms(shape):
                yield from matchers_of_shape(shape)
