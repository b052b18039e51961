"""Keeps the kernels' records in step with the store, by loading again only the gangs that a change touches."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ...kernels import records
from ...kernels.core import Kernel
from ..model.rows import Gang, Labels, Pod
from ..model.selectors import matches
from ..queues.quota import Cells
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.store import Id, Store, id_of, implied_id
from .assumptions import Carried
from .info import Loaded
from .members import Crew, Member
from .objects import Family, Joiner
from .read_back import remember
from .spec import Blueprint, Sources
from .tags import Matcher, has_terms, matchers_of_gang, matchers_of_shape
from .templates import Stencils, likeness
from .waiting import Waiting
from .writer import Writer


class Loader(Mutable):
    def __init__(
        self, store: Store, arrays: Arrays, kernel: Kernel, cells: Cells, sources: Sources, writer: Writer
    ) -> None:
        self.loaded: dict[Id, Loaded] = {}
        self.waiting = Waiting()
        self.carried = Carried()
        self.stencils = Stencils(arrays, kernel, cells, writer)
        #: How many waiting gangs do without each kind that the input lacks.
        self.missing: Counter[str] = Counter()
        self._store = store
        self._arrays = arrays
        self._kernel = kernel
        self._cells = cells
        self._sources = sources
        self._writer = writer
        self._root_of_gang: dict[Id, Id] = {}
        self._root_of_pod: dict[Id, Id] = {}
        self._users: dict[Id, set[Id]] = {}
        #: Gangs by their labels, kept only once a term has had to be matched against loaded gangs.
        self._by_label: dict[tuple[str, str], set[Id]] | None = None
        self._kinds: set[str] = set()
        # Ordered, so that records lie in the order of their input, which is mostly that of their turns.
        self._loose_gangs: dict[Id, None] = {}
        self._loose_pods: dict[Id, None] = {}

    def touch_gang(self, identity: Id) -> None:
        """A gang row has come, changed or gone, and with it the meaning of references to it."""
        store = self._store
        self._loosen_gang(identity)
        if identity in store.gangs_naming or identity in store.pods_naming or identity in store.implying:
            self._loosen_referrers(identity)
        for user in list(self._users.get(identity, ())):
            self.unload(user)

    def touch_pod(self, identity: Id, pod: Pod) -> None:
        self._loosen_pod(identity)
        for reference in pod.owners if pod.group else ():
            if (pod.namespace, reference) in self._store.gangs:
                self._loosen_gang((pod.namespace, reference))
        if pod.implied and len(self._store.implying.get(implied_id(pod), ())) <= 1:
            self._loosen_referrers(implied_id(pod))

    def _loosen_referrers(self, identity: Id) -> None:
        store = self._store
        for gang in store.gangs_naming.get(identity, ()):
            self._loosen_gang(gang)
        for pod in (*store.pods_naming.get(identity, ()), *store.implying.get(identity, ())):
            self._loosen_pod(pod)

    def _loosen_gang(self, identity: Id) -> None:
        if root := self._root_of_gang.get(identity):
            self.unload(root)
        self._loose_gangs[identity] = None

    def _loosen_pod(self, identity: Id) -> None:
        if root := self._root_of_pod.get(identity):
            self.unload(root)
        self._loose_pods[identity] = None

    def root_of_pod(self, identity: Id) -> Id | None:
        return self._root_of_pod.get(identity)

    def roots_named(self, namespace: str, name: str) -> list[Id]:
        return [root for kind in self._kinds if (root := (namespace, f"{kind}/{name}")) in self.loaded]

    def unload(self, root: Id) -> None:
        """Take a gang's records out, keeping what it holds for the next `load`."""
        loaded = self.loaded.pop(root, None)
        if loaded is None:
            return
        arrays = self._arrays
        remember(arrays, loaded, self.carried)
        arrays.bind(self._kernel)
        self._kernel.drop(loaded.first_pod, loaded.first_pod + loaded.pod_count, arrays.mask_relief.size)
        arrays.pods.give_back(loaded.first_pod, loaded.pod_count)
        arrays.marks.give_back(loaded.first_mark, loaded.mark_count)
        if loaded.summary:
            arrays.parts.give_back(loaded.first_part, len(loaded.summary.parts))
            arrays.refusals["clock"][loaded.index], arrays.summaries[loaded.index] = 0, None
            if loaded.demand and loaded.summary.admission.queue:
                self._cells.add_demand(loaded.summary.admission.queue, loaded.demand, -1)
        self._strike_out(loaded)

    def _enter(self, loaded: Loaded) -> None:
        root, askers = loaded.id, self._sources.references.askers
        self.loaded[root] = loaded
        if loaded.order:
            self.waiting.put(loaded.order, loaded.index)
        for identity in loaded.gangs:
            self._root_of_gang[identity] = root
        for pod in loaded.pods:
            self._root_of_pod[id_of(pod)] = root
        for ticket in loaded.asked:
            askers[ticket].add(root)
        for template in loaded.templates:
            self._users.setdefault(template, set()).add(root)
        if loaded.missing:
            self.missing.update(loaded.missing)
        if self._by_label is not None:
            self._list_labels(loaded, self._by_label, True)

    def _strike_out(self, loaded: Loaded) -> None:
        root, askers = loaded.id, self._sources.references.askers
        if loaded.order:
            self.waiting.put(loaded.order, None)
        for identity in loaded.gangs:
            del self._root_of_gang[identity]
            self._loose_gangs[identity] = None
        for identity in map(id_of, loaded.pods):
            del self._root_of_pod[identity]
            self._loose_pods[identity] = None
        for ticket in filter(askers.__contains__, loaded.asked):
            askers[ticket].discard(root)
        for template in loaded.templates:
            self._users[template].discard(root)
        if loaded.missing:
            self.missing.subtract(loaded.missing)
        if self._by_label is not None:
            self._list_labels(loaded, self._by_label, False)

    @staticmethod
    def _list_labels(loaded: Loaded, index: dict[tuple[str, str], set[Id]], present: bool) -> None:
        for pair in {pair for labels in loaded.labels for pair in labels.items()}:
            if present:
                index.setdefault(pair, set()).add(loaded.id)
            elif index[pair] == {loaded.id}:
                del index[pair]
            else:
                index[pair].remove(loaded.id)

    def load(self) -> None:
        """Load every gang that has been unloaded or is new."""
        singles: dict[Id, Gang | Pod] = {}
        families = self._families(singles)
        while affected := self._matched_by(self._sources.tags.register(_matchers(families.values()))):
            for root in affected:
                self.unload(root)
            families |= self._families(singles)
        for family, gangs, pods in families.values():
            self._enter(self._load_one(family, gangs, pods))
        self._load_singles(singles)
        for root, past in self.carried.gangs.items():
            if past.index >= 0 and (root not in self.loaded or self.loaded[root].index < 0):
                self._arrays.gangs.give_back(past.index)
        self.carried = Carried()
        self.waiting.sync()

    def _families(self, singles: dict[Id, Gang | Pod]) -> dict[Id, tuple[Family, list[Id], list[Pod]]]:
        store, joiner = self._store, Joiner(self._store)
        members: dict[Id, tuple[list[Id], list[Pod]]] = {}
        while self._loose_gangs or self._loose_pods:
            gangs, pods = self._loose_gangs, self._loose_pods
            self._loose_gangs, self._loose_pods = {}, {}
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
            for loaded in self.loaded.values():
                self._list_labels(loaded, self._by_label, True)
        found: set[Id] = set()
        for matcher in matchers:
            choices = [
                [self._by_label.get((each.key, value), set()) for value in each.values]
                for each in matcher.terms[0].selector
                if each.operator == "In"
            ]
            found.update(*min(choices, key=lambda sets: sum(map(len, sets)), default=[set(self.loaded)]))
        return found

    def _load_one(self, family: Family, gangs: list[Id], pods: list[Pod]) -> Loaded:
        plan = Blueprint(family, self._sources, self.carried.gangs.get(family.id), self.carried.seats)
        loaded = Loaded(family.id, gangs, pods, plan.asked, list(_labels(family)), templates=family.templates)
        hold = self.carried.pods.get(family.id)
        # Once a pod is seen bound, only its eviction is worth remembering.
        if not gangs and len(pods) == 1 and _is_resident(pods[0]) and not (hold and hold.state == records.LEAVING):
            self._load_resident(plan, loaded, pods[0])
        else:
            plan.gather(self.carried)
            self._writer.write(plan, loaded)
            loaded.flavors = plan.past.flavors if plan.past else {}
        self._kinds.add(plan.row.kind)
        return loaded

    def _load_singles(self, singles: dict[Id, Gang | Pod]) -> None:
        """Gangs of one row, which can often be copied from an earlier one."""
        stencils, carried = self.stencils, self.carried
        labels_matter = bool(self._sources.tags.matchers) or self._sources.references.has_budgets()
        for identity, row in singles.items():
            has_past = identity in carried.gangs or identity in carried.pods or identity in carried.seats
            key = None if has_past or (labels_matter and self._is_selected(row)) else likeness(row)
            if key is None or (stencil := stencils.known.get(key)) is None:
                members: tuple[list[Id], list[Pod]] = ([], [row]) if isinstance(row, Pod) else ([identity], [])
                loaded = self._load_one(Joiner(self._store).join(identity, *members), *members)
                if key is not None:
                    stencils.keep(key, loaded)
            elif isinstance(row, Pod) and row.node:
                loaded = stencils.copy_resident(stencil, identity, row)
            else:
                loaded = stencils.copy_gang(stencil, identity, row)
            self._enter(loaded)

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

    def _load_resident(self, plan: Blueprint, loaded: Loaded, pod: Pod) -> None:
        """Most pods of a cluster just hold room, and need only their own record."""
        if pod.state in ("succeeded", "failed"):
            return
        plan.rank = plan.rank_of(pod)
        state = records.BOUND if pod.state == "active" else records.LEAVING
        member = Member((0,), pod.shape, pod.labels, pod, pod.node, state)
        loaded.first_pod, loaded.pod_count = self._arrays.pods.take(), 1
        self._writer.write_pods(plan, loaded, [(Crew("main", None, None), member, None, -1)])


def _is_resident(pod: Pod) -> bool:
    return bool(pod.node) and not pod.group and not pod.implied


def _labels(family: Family) -> Iterator[Labels]:
    for section in family.sections():
        yield section.row.labels
        yield from (each.labels for each in section.row.pod_sets)
        yield from (pod.labels for pod in section.pods)


def _matchers(families: Iterable[tuple[Family, list[Id], list[Pod]]]) -> Iterator[Matcher]:
    for family, _, pods in families:
        row = family.root.row
        if row.anti_affinity or row.preferences:
            yield from matchers_of_gang(row)
        shapes = [pod.shape for pod in pods] + [
            each.shape for section in family.sections() for each in section.row.pod_sets
        ]
        for shape in shapes:
            if has_terms(shape):
                yield from matchers_of_shape(shape)
