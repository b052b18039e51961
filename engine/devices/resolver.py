"""Stands before the store, and does the joins that devices need.

The store gets no slices, classes or claims: only nodes with devices, and shapes with demands. Each rewritten object
depends on what it looked up, and is rewritten when that changes, so order and batching do not matter.
"""

from collections.abc import Collection, Iterable, KeysView, Mapping, Sequence
from functools import partial

from ..model.rows import (
    Amounts,
    Claim,
    DeviceClass,
    DeviceSlice,
    DeviceTaint,
    Gang,
    Key,
    Node,
    NodeZones,
    Pod,
    Row,
    Shape,
    source_key,
)
from ..storage.forking import Mutable
from ..storage.memo import Dependents
from ..storage.store import Objects as Stored
from . import mechanisms
from .accelerators import Accelerators
from .catalog import CLASSES, Catalog, IndexKey, shapes_of
from .demand import PodRewriter, Restrictions, asks_for, names_mechanisms, restricted, stand_in_key
from .extended import answering
from .filters import Filters
from .joins import Joins
from .kinds import CLAIM, ZONES
from .supply import NodeRewriter
from .zones import zones_of

Objects = Mapping[Key, tuple[Row, ...]]

_CONSUMED = frozenset((Claim, DeviceClass, DeviceSlice, DeviceTaint, NodeZones))
#: What a node with devices depends on, besides its lookups.
_FILTERS: IndexKey = ("filters",)


def _needs_joins(rows: Iterable[Row], accelerators: Accelerators) -> bool:
    last: Amounts = ()  # Neighbours mostly share their amounts.
    for row in rows:
        if type(row) is Node:
            if mechanisms.LABEL in row.labels or (row.allocatable is not last and accelerators.are_on(row)):
                return True
            last = row.allocatable
        elif type(row) is Pod:
            if row.shape.claims or (row.shape.cards is not None and row.shape.cards.selector):
                return True
        elif type(row) is Gang:
            for each in row.pod_sets:
                if each.shape.claims or (each.shape.cards is not None and each.shape.cards.selector):
                    return True
        elif type(row) in _CONSUMED:
            return True
    return False


def _may_be_restricted(row: Row) -> bool:
    return any(not names_mechanisms(shape) for shape in shapes_of(row))


def _ask_for(rows: Iterable[Row], resources: frozenset[str]) -> bool:
    return any(asks_for(shape, resources) for row in rows for shape in shapes_of(row))


def idle_cluster(rows: Sequence[Row], gpu: str) -> Sequence[Row]:
    """The resolved rows of a cluster, as if nothing ran on it."""
    return DeviceResolver(gpu).resolve([row for row in rows if type(row) not in (Pod, Gang, Claim)], (), {}, {})[0]


class DeviceResolver(Mutable):
    """Owns the given form of every object that takes part in a join, and what each rewritten object depends on.

    All else in it derives from those objects. It is empty, and passes changes through, while no object needs a join.
    """

    def __init__(self, gpu: str, accelerators: Iterable[str] = ()) -> None:
        self._gpu = gpu
        self._accelerators = Accelerators(gpu, accelerators)
        #: The objects that keep pods within NUMA zones.
        self._zones: set[Key] = set()
        self._catalog = Catalog()
        self._filters = Filters()
        self._dependents: Dependents[IndexKey, Key] = Dependents()
        self._dependencies: dict[Key, frozenset[IndexKey]] = {}
        #: The nodes that cannot answer a request for the GPU resource, and those that answer claims as well.
        self._without_resource: set[Key] = set()
        self._mixed: set[Key] = set()
        #: The extended resources that some class answers, but for the GPU resource.
        self._resources: frozenset[str] = frozenset()

    def keys(self) -> KeysView[Key]:
        """The objects that it holds, some of which the store does not."""
        return self._catalog.objects.keys()

    def given_rows(self, stored: Stored, key: Key) -> tuple[Row, ...]:
        """An object's rows, as they were applied."""
        return self._catalog.objects.get(key) or stored.get(key, ())

    def given_row(self, stored: Stored, key: Key) -> Row | None:
        return next(iter(self.given_rows(stored, key)), None)

    def given(self, stored: Stored) -> Iterable[tuple[Row, ...]]:
        """The rows of every object as they were applied, without those that it has made up."""
        own = self._catalog.objects
        made_up = {stand_in_key(key) for key in own if key.kind == CLAIM}
        return [*(rows for key, rows in stored.items() if key not in own and key not in made_up), *own.values()]

    def restricted(self, shape: Shape) -> Shape:
        """A shape without claims, as the store would get it in a pod."""
        return restricted(shape, self._gpu, self._restrictions())

    def resolve(
        self, rows: Sequence[Row], deleted: Collection[Key], stored: Stored, replaced: dict[Key, tuple[Row, ...]]
    ) -> tuple[Sequence[Row], Collection[Key]]:
        """Takes in a change, and returns the one to make to the store.

        `replaced` collects the old rows of each object before they change, for `restored`.
        """
        if not self._catalog.objects and not _needs_joins(rows, self._accelerators):
            return rows, deleted
        given: dict[Key, tuple[Row, ...]] = dict.fromkeys(deleted, ())
        for row in rows:
            key = source_key(row)
            given[key] = (*given.get(key, ()), row)
        result = self._resolve(given, stored, replaced)
        return [row for each in result.values() for row in each], [key for key, each in result.items() if not each]

    def restored(self, replaced: Objects, stored: Stored) -> "DeviceResolver":
        """A resolver as this one was before a call of `resolve`, however far that call got."""
        resolver = DeviceResolver(self._gpu, self._accelerators.names)
        objects = {**self._catalog.objects, **replaced}
        resolver.resolve([row for rows in objects.values() for row in rows], (), stored, {})
        return resolver

    def _resolve(self, given: Objects, stored: Stored, replaced: dict[Key, tuple[Row, ...]]) -> Objects:
        catalog, restrictions, filters = self._catalog, self._restrictions(), set(self._filters.all())
        result, joins, resources = dict(given), Joins(catalog), self._resources

        def original(key: Key) -> tuple[Row, ...]:
            return catalog.objects.get(key) or (given[key] if key in given else stored.get(key, ()))

        def rewrite(keys: Iterable[Key], rewriter: PodRewriter | NodeRewriter) -> None:
            for key in sorted(keys):
                rows = original(key)
                found = self._rewritten(key, rows, rewriter)
                result[key] = tuple(row for row in found if key.kind != CLAIM or type(row) is not Pod)
                if key.kind == CLAIM:
                    result[stand_in_key(key)] = tuple(row for row in found if type(row) is Pod)
                is_kept = key in self._dependencies or found != rows or _needs_joins(rows, self._accelerators)
                if is_kept != (key in catalog.objects):
                    # Such rows are in no index, so nothing else is affected.
                    replaced.setdefault(key, catalog.objects.get(key, ()))
                    catalog.put(key, rows if is_kept else ())

        stale = self._take_in(given, replaced)
        stale.update(key for key in given if key.kind == "Node" or any(restrictions))
        if self._resources:
            stale.update(key for key, rows in given.items() if _ask_for(rows, self._resources))
        if added := self._resources - resources:
            stale.update(
                key for key in map(Key._make, stored.keys() | catalog.objects) if _ask_for(original(key), added)
            )
        nodes = {key for key in stale if key.kind == "Node"}
        rewrite(stale - nodes, self._pod_rewriter(joins))
        for key in nodes:
            self._note_accelerators(key, original(key), joins)
        if (accelerators := self._restrictions().accelerators) != restrictions.accelerators:
            nodes.update(key for key in catalog.objects if key.kind == "Node")
        self._filters.drop_unused(self._dependents)
        if filters != self._filters.all():
            nodes |= self._dependents.of([_FILTERS])
        rewrite(nodes, NodeRewriter(joins, self._gpu, self._filters, accelerators, bool(self._zones)))
        if self._restrictions() != restrictions:
            # Objects whose shapes already say which nodes serve them, such as stand-ins, do not change.
            users = [key for key in {*map(Key._make, stored), *given} if any(map(_may_be_restricted, original(key)))]
            rewrite(users, self._pod_rewriter(joins))
        return result

    def _take_in(self, given: Objects, replaced: dict[Key, tuple[Row, ...]]) -> set[Key]:
        """Puts the objects that take part in joins into the catalog. Returns them, and all that depend on them."""
        catalog = self._catalog
        changed: set[IndexKey] = set()
        slices: dict[str, DeviceSlice | None] = {}
        for key, rows in given.items():
            if key in catalog.objects or _needs_joins(rows, self._accelerators):
                replaced[key] = catalog.objects.get(key, ())
                changed |= catalog.put(key, rows)
                if any(type(row) is DeviceSlice for row in (*replaced[key], *rows)):
                    slices[key.name] = catalog.get(DeviceSlice, key)
                elif key.kind == ZONES:
                    changed.add(("slices of", key.name))
                    (self._zones.add if zones_of(catalog, key.name) else self._zones.discard)(key)
        if slices:
            changed.update(self._filters.update(slices))
        if CLASSES in changed:
            self._resources = frozenset(answering(catalog)) - {self._gpu}
        stale = self._dependents.of(changed) | replaced.keys()
        for index_key in changed:
            match index_key:
                case ("slices of", str(node)):
                    stale.add(Key("Node", "", node))
        return stale

    def _restrictions(self) -> Restrictions:
        accelerators = self._accelerators.counted() - self._resources
        return Restrictions(bool(self._without_resource), bool(self._mixed), accelerators, bool(self._zones))

    def _note_accelerators(self, key: Key, rows: tuple[Row, ...], joins: Joins) -> None:
        node = next((row for row in rows if type(row) is Node and self._accelerators.are_on(row)), None)
        has_gpus = node and (node.devices or dict(node.allocatable).get(self._gpu) or joins.listing(key.name).gpus)
        self._accelerators.note(key, node, bool(has_gpus))

    def _pod_rewriter(self, joins: Joins) -> PodRewriter:
        use = partial(self._filters.use, self._catalog)
        return PodRewriter(joins, self._gpu, use, self._restrictions(), self._resources)

    def _rewritten(self, key: Key, rows: tuple[Row, ...], rewriter: PodRewriter | NodeRewriter) -> tuple[Row, ...]:
        """An object's rows for the store. Notes what they depend on."""
        read: set[IndexKey] = set()
        self._catalog.read = read
        found: list[Row] = []
        mechanism, has_inventory = None, False
        for row in rows:
            if type(row) is Node and isinstance(rewriter, NodeRewriter):
                found += (made := rewriter.rows(row))
                assert type(made[0]) is Node
                mechanism, has_inventory = made[0].labels.get(mechanisms.LABEL), made[0].inventory is not None
            elif isinstance(row, Pod | Gang) and isinstance(rewriter, PodRewriter):
                found += rewriter.rows(row)
            elif type(row) is Claim and isinstance(rewriter, PodRewriter):
                found += rewriter.stand_in(key, row)
            elif type(row) not in _CONSUMED:
                found.append(row)
        if isinstance(rewriter, NodeRewriter):
            self._note_mechanism(key, mechanism)
            # A slice names its node, so a node without slices need not be listed as waiting for one.
            read.discard(("slices of", key.name))
            if mechanism or has_inventory:
                read.add(_FILTERS)
        self._dependents.remove(key, self._dependencies.pop(key, ()))
        if read:
            self._dependents.add(key, read)
            self._dependencies[key] = frozenset(read)
        return tuple(found)

    def _note_mechanism(self, node: Key, mechanism: str | None) -> None:
        for nodes, kinds in ((self._without_resource, mechanisms.WITHOUT_RESOURCE), (self._mixed, mechanisms.MIXED)):
            if mechanism in kinds:
                nodes.add(node)
            else:
                nodes.discard(node)
