"""The watched objects, and the indexes over them."""

from collections.abc import Callable, Iterator, Sequence

from gangpack import Config
from msgspec import Struct

from ....adapters.registry import registry_of
from ....engine.devices.catalog import Catalog
from ....engine.devices.kinds import GROUP as DEVICE_GROUP
from ....engine.model.rows import (
    Claim,
    DeviceSlice,
    Flavor,
    Gang,
    Key,
    Node,
    Pod,
    Queue,
    Route,
    Row,
    source_key,
)
from ....engine.volumes.catalog import ROWS, VolumeCatalog
from ..apiserver.discovery import Resource
from ..apiserver.objects import Details
from .node_changes import NodeChanges
from .overrides import Overrides
from .ownership import Orphans
from .policy import Policy

#: The override on a claim that this process is writing.
OWN_ALLOCATION = "allocation"


class Entry(Struct, gc=False):
    """One object, as the API server last showed it."""

    resource: Resource
    uid: str
    version: str
    rows: tuple[Row, ...]
    #: Kept for workloads, groups, device classes and waiting pods.
    details: Details | None = None
    #: The rows that the scheduler has.
    applied: tuple[Row, ...] = ()
    #: How often the server has refused to bind it.
    refusals: int = 0


class Indexes(Overrides):
    """Owns every watched object's entry, and the indexes that `_index` and `_unindex` keep in step with them."""

    def __init__(self, config: Config, policy: Policy, notify: Callable[[], object]) -> None:
        super().__init__(notify)
        self._policy = policy
        self.entries: dict[Key, Entry] = {}
        self.ownership = policy.ownership
        self.node_changes = NodeChanges()
        #: The active, unbound pods that name this scheduler.
        self.waiting: dict[Key, Pod] = {}
        #: Those of them that claims may be reserved for. Whoever finds that none is may take a pod out.
        self.claimants: set[Key] = set()
        #: The waiting pods of other schedulers, each with the node that it is nominated to.
        self.foreign: dict[Key, str | None] = {}
        #: Flavors, queues and the namespaces' names for them.
        self.queueing: dict[Key, Row] = {}
        #: Objects that could not be read, each with the node that is out of use because of it.
        self.unreadable: dict[Key, str | None] = {}
        #: Slices, device classes and claims.
        self.catalog = Catalog()
        self.volumes = VolumeCatalog()
        self._orphans = Orphans(self.entries, registry_of(config).kinds)

    def has(self, key: Key, uid: str | None) -> bool:
        return key in self.entries and self.entries[key].uid == uid

    def details(self, row: Row) -> Details | None:
        entry = self.entries.get(source_key(row))
        return entry.details if entry else None

    def pod(self, key: Key) -> Pod | None:
        entry = self.entries.get(key)
        return next((row for row in entry.rows if type(row) is Pod), None) if entry else None

    def node(self, name: str) -> Node:
        """An empty one if there is none."""
        entry = self.entries.get(Key("Node", "", name))
        return next((row for row in (entry.rows if entry else ()) if type(row) is Node), None) or Node(name=name)

    def _index(self, key: Key, entry: Entry, old: Entry | None) -> None:
        for row in entry.rows:
            if type(row) is Pod:
                ours = row.scheduler in self._policy.names
                if ours:
                    self._index_our_pod(key, row, entry)
                elif row.node is None and row.state == "active" and entry.details:
                    self.foreign[key] = entry.details.status.nominated_node_name
                    self.node_changes.note(self.foreign[key])
                if old is None or (not ours and _was_unbound(old)):
                    self.node_changes.note(row.node)
            elif type(row) is Gang:
                self.ownership.add(row)
            elif type(row) is Claim:
                self.claimants.update(pod for pod in _consumers(row) if pod in self.waiting)
            elif type(row) is Node and (old is None or old.rows != entry.rows):
                self.node_changes.add(row.name)
            elif type(row) in ROWS:
                self.volumes.put(row, True)
            elif type(row) in (Flavor, Queue, Route):
                self.queueing[key] = row
        if entry.resource.group == DEVICE_GROUP:
            self._index_devices(key, entry.rows, old.rows if old else ())
        elif key.kind == "Deployment.apps":
            self._observe_deployment(key, entry.details)

    def _index_our_pod(self, key: Key, pod: Pod, entry: Entry) -> None:
        self._count_made(pod, entry, 1)
        if pod.state == "active":
            self.ownership.add(pod)
            if pod.node is None:
                self.waiting[key] = pod
                if pod.shape.claims:
                    self.claimants.add(key)

    def _observe_deployment(self, key: Key, details: Details | None) -> None:
        if self._policy.admitter.observe(key, details):
            self._dirty.update(self.entries)
            self.ownership.changed.update(gang[1:] for gang in self.ownership.gangs)

    def _count_made(self, pod: Pod, entry: Entry, change: int) -> None:
        for owner in self.ownership.count(pod, entry.details, change):
            if gang := self.ownership.gangs.get(owner):
                above = self.ownership.gangs_above(gang)
                self._dirty.update(map(source_key, (gang, *(row for row in above if row.source))))

    def _index_devices(self, key: Key, rows: Sequence[Row], old: Sequence[Row]) -> None:
        if not self.catalog.put(key, tuple(rows)) or OWN_ALLOCATION in self._overrides.get(key, ()):
            return
        pools = {(row.driver, row.pool) for row in (*old, *rows) if type(row) is DeviceSlice}
        nodes = {row.node for row in old if type(row) is DeviceSlice}
        had = {device for row in old if type(row) is Claim for device in row.allocation or ()}
        for row in rows:
            if type(row) is Claim and not self._is_for_our_pod(row):
                pools.update((each.driver, each.pool) for each in row.allocation or () if each not in had)
        nodes.update(each.node for pool in pools for each in self.catalog.pool(*pool))
        for node in nodes:
            self.node_changes.note(node)

    def _is_for_our_pod(self, claim: Claim) -> bool:
        return any(pod in self.ownership.pods and pod not in self.waiting for pod in _consumers(claim))

    def _unindex(self, key: Key, entry: Entry) -> None:
        self.waiting.pop(key, None)
        self.foreign.pop(key, None)
        self.queueing.pop(key, None)
        self.claimants.discard(key)
        self._orphans.forget(key)
        for row in entry.rows:
            if type(row) is Gang:
                self.ownership.remove(row)
            elif type(row) is Pod and row.scheduler in self._policy.names:
                self.ownership.remove(row)
                self._count_made(row, entry, -1)
            elif type(row) in ROWS:
                self.volumes.put(row, False)
        if node := self.unreadable.pop(key, None):
            self.restore(Key("Node", "", node), "/".join(key))


def _consumers(claim: Claim) -> Iterator[Key]:
    return (Key("Pod", claim.namespace, each.partition("/")[2]) for each in claim.reserved_for)


def _was_unbound(entry: Entry) -> bool:
    return all(row.node is None for row in entry.rows if type(row) is Pod)
