"""The cluster as last seen, as rows. It passes each change on to the scheduler."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from gangpack import Batch, Config, InputError, Scheduler
from msgspec import DecodeError, Raw, Struct, json, structs

from ....adapters.devices.catalog import Catalog
from ....adapters.devices.slices import GROUP as DEVICE_GROUP
from ....adapters.document import Document
from ....adapters.registry import rows_of
from ....engine.model.rows import (
    Claim,
    DeviceClass,
    DeviceSlice,
    Gang,
    Key,
    Node,
    Pod,
    Problem,
    Row,
    short_kind,
    source_key,
)
from .. import logs
from ..apiserver.discovery import Resource
from ..apiserver.objects import Details, Identity
from .ownership import Ownership
from .policy import Policy, held

Override = Callable[[Row], Row]

#: The override on a claim that this process is writing.
OWN_ALLOCATION = "allocation"

_DETAILS = json.Decoder(Details)


class Entry(Struct, gc=False):
    resource: Resource
    uid: str
    version: str
    rows: Sequence[Row]
    #: Kept for workloads, groups, device classes and our own waiting pods.
    details: Details | None = None
    #: The rows that the scheduler has.
    applied: Sequence[Row] = ()
    #: How often the server has refused to bind it.
    refusals: int = 0


class InformerCache:
    def __init__(self, scheduler: Scheduler, config: Config, policy: Policy, notify: Callable[[], object]) -> None:
        self._scheduler, self._config, self._policy, self._notify = scheduler, config, policy, notify
        self.entries: dict[Key, Entry] = {}
        #: The version in which each kind was listed.
        self.served: dict[str, Resource] = {}
        self.gangs: dict[Key, Gang] = {}
        #: The active pods that name this scheduler.
        self.waiting: dict[Key, Pod] = {}
        self.running: dict[Key, Pod] = {}
        #: Objects that could not be read, each with the node that is out of use because of it.
        self.unreadable: dict[Key, str | None] = {}
        #: Slices, device classes and claims.
        self.catalog = Catalog()
        #: Counts changes.
        self.clock = 0
        self._node_changed_at: dict[str, int] = {}
        self._ownership = Ownership(self.entries)
        self._overrides: defaultdict[Key, dict[str, Override]] = defaultdict(dict)
        self._dirty: set[Key] = set()
        self._gone: list[Row] = []

    def put(self, resource: Resource, identity: Identity, body: Raw) -> None:
        key = Key(resource.full_kind, identity.namespace, identity.name)
        old = self.entries.get(key)
        if old is not None:
            if old.uid != identity.uid:
                self._drop(key)
                old = None
            elif old.version == identity.resource_version:
                return
            else:
                self._unindex(key, old)
        try:
            rows = rows_of(Document(resource.api_version, resource.kind, body, "cluster"), self._config)
            entry = Entry(resource, identity.uid, identity.resource_version, rows)
            if self._needs_details(key, rows):
                entry.details = _DETAILS.decode(body)
        except Exception as error:  # Even a fault in a dialect must cost only this object.
            entry = self._set_aside(key, resource, identity, body, error)
        if old is not None:
            entry.applied, entry.refusals = old.applied, old.refusals
        self.entries[key] = entry
        self._index(key, entry, old)
        self._touch(key)

    def remove(self, resource: Resource, identity: Identity) -> None:
        key = Key(resource.full_kind, identity.namespace, identity.name)
        if key in self.entries:
            self._drop(key)

    def retain(self, resource: Resource, names: set[tuple[str, str]]) -> None:
        kind = resource.full_kind
        self.served[kind] = resource
        for key in [key for key in self.entries if key.kind == kind and key[1:] not in names]:
            self._drop(key)

    def flush(self) -> None:
        """Gives the scheduler what has changed."""
        changed: list[Entry] = []
        adjust, begun = self._policy.adjust, self.has_begun
        self._dirty.update(self._ownership.adopted())
        for key in self._dirty & self.entries.keys():
            entry = self.entries[key]
            rows = [adjust(row, entry.details, begun) for row in entry.rows]
            if entry.details and (controller := self._ownership.unseen_controller(key, entry.details)):
                message = f"its controller, {short_kind(controller.kind)} {controller.name}, has not been seen"
                rows = [held(row, message) for row in rows]
            if key in self._overrides:
                for override in self._overrides[key].values():
                    rows = [override(row) for row in rows]
            if not rows:
                self._gone += entry.applied
            elif rows != entry.applied:
                changed.append(entry)
            entry.applied = rows
        self._dirty = set()
        if self._gone:
            self._scheduler.delete(Batch.from_rows(self._gone))
            self._gone = []
        if changed:
            self._apply(changed)

    def override(self, key: Key, name: str, change: Override, seconds: float | None = None) -> None:
        """Alters an object's rows for a while, or until it is deleted."""
        self._overrides[key][name] = change
        self._touch(key)
        if seconds is not None:
            asyncio.get_running_loop().call_later(seconds, self.restore, key, name, change)

    def restore(self, key: Key, name: str, change: Override | None = None) -> None:
        overrides = self._overrides.get(key, {})
        if name in overrides and change in (None, overrides[name]):
            del overrides[name]
            if not overrides:
                del self._overrides[key]
            self._touch(key)

    def has(self, key: Key, uid: str | None) -> bool:
        return key in self.entries and self.entries[key].uid == uid

    def has_begun(self, gang: Key) -> bool:
        return self._ownership.has_begun(gang)

    def pod(self, key: Key) -> Pod | None:
        entry = self.entries.get(key)
        return next((row for row in entry.rows if type(row) is Pod), None) if entry else None

    def node_changed(self, node: str, since: int) -> bool:
        """Whether the node has changed, or somebody else has put a pod on it or taken some of its devices."""
        return self._node_changed_at.get(node, since + 1) > since

    def ancestry(self, row: Pod | Gang) -> Iterator[Key]:
        """The row, and every gang that it may be planned as a part of."""
        queue = [Key(row.kind, row.namespace, row.name)]
        for key in queue:
            yield key
            found = row if key is queue[0] else self.gangs.get(key)
            references: Sequence[str | None] = ()
            if isinstance(found, Pod):
                implied = f"{found.implied.kind}/{found.implied.name}" if found.implied else None
                references = (found.group, *found.owners, implied)
            elif found is not None:
                references = (found.group, found.owner)
            for reference in filter(None, references):
                kind, _, name = reference.partition("/")
                if (parent := Key(kind, row.namespace, name)) not in queue:
                    queue.append(parent)

    def _needs_details(self, key: Key, rows: Sequence[Row]) -> bool:
        for row in rows:
            if type(row) is Pod:
                return row.node is None and row.scheduler in self._policy.names
        return key.kind == "Deployment.apps" or any(isinstance(row, Gang | DeviceClass) for row in rows)

    def _index(self, key: Key, entry: Entry, old: Entry | None) -> None:
        for row in entry.rows:
            if type(row) is Pod:
                ours = row.scheduler in self._policy.names
                if ours and row.state == "active":
                    (self.running if row.node else self.waiting)[key] = row
                if ours and row.owners:
                    self._count_made(row, entry, 1)
                if row.node in self._node_changed_at and (old is None or (not ours and _was_unbound(old))):
                    self._node_changed_at[row.node] = self.clock + 1
            elif type(row) is Gang:
                self.gangs[Key(row.kind, row.namespace, row.name)] = row
            elif type(row) is Node and (old is None or old.rows != entry.rows):
                self._node_changed_at[row.name] = self.clock + 1
        if entry.resource.group == DEVICE_GROUP:
            self._index_devices(key, entry.rows, old.rows if old else ())
        elif key.kind == "Deployment.apps" and self._policy.observe_deployment(key, entry.details):
            self._dirty.update(self.entries)

    def _count_made(self, pod: Pod, entry: Entry, change: int) -> None:
        for owner in self._ownership.count(pod, entry.details, change):
            if gang := self.gangs.get(owner):
                self._dirty.add(source_key(gang))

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
            if node in self._node_changed_at:
                self._node_changed_at[node] = self.clock + 1

    def _is_for_our_pod(self, claim: Claim) -> bool:
        return any(Key("Pod", claim.namespace, each.partition("/")[2]) in self.running for each in claim.reserved_for)

    def _unindex(self, key: Key, entry: Entry) -> None:
        self.waiting.pop(key, None)
        self.running.pop(key, None)
        self._ownership.forget(key)
        for row in entry.rows:
            if type(row) is Gang:
                self.gangs.pop(Key(row.kind, row.namespace, row.name), None)
            elif type(row) is Pod and row.owners and row.scheduler in self._policy.names:
                self._count_made(row, entry, -1)
        if node := self.unreadable.pop(key, None):
            self.restore(Key("Node", "", node), "/".join(key))

    def _drop(self, key: Key) -> None:
        entry = self.entries.pop(key)
        self._unindex(key, entry)
        self._gone += entry.applied
        if key.kind == "Node":
            del self._node_changed_at[key.name]  # Its overrides belong to pods, and last as long as those.
        else:
            self._overrides.pop(key, None)
        if entry.resource.group == DEVICE_GROUP:
            self._index_devices(key, (), entry.rows)
        if key.kind == "Deployment.apps" and self._policy.observe_deployment(key, None):
            self._dirty.update(self.entries)
        self._touch(key)

    def _touch(self, key: Key) -> None:
        self.clock += 1
        self._dirty.add(key)
        self._notify()

    def _apply(self, entries: list[Entry]) -> None:
        """`apply` is atomic, so a batch that it refuses is halved until the bad object stands alone."""
        try:
            self._scheduler.apply(Batch.from_rows(row for entry in entries for row in entry.applied))
        except InputError as error:
            if len(entries) > 1:
                self._apply(entries[: len(entries) // 2])
                self._apply(entries[len(entries) // 2 :])
                return
            entry, row = entries[0], entries[0].rows[0]
            key = Key(row.kind, row.namespace, getattr(row, "source", None) or row.name)
            self._scheduler.delete(Batch.from_rows(entry.applied))
            entry.applied = ()
            self._note_unreadable(key, row.node if type(row) is Pod else None, error)
            self.flush()

    def _set_aside(self, key: Key, resource: Resource, identity: Identity, body: Raw, error: Exception) -> Entry:
        """A stand-in that takes no work, and on whose node nothing is placed."""
        try:
            details = _DETAILS.decode(body)
        except DecodeError:
            details = None
        labels = (details and details.metadata.labels) or {}
        node, rows = None, list[Row]()
        if key.kind == "Node":
            rows = [Node(name=key.name, labels=labels, ready=False)]
        elif key.kind == "Pod" and details and details.status.phase not in ("Succeeded", "Failed"):
            node = details.spec.node_name
            pod = Pod(namespace=key.namespace, name=key.name, uid=identity.uid, labels=labels, node=node)
            problem = Problem("Invalid", str(error))
            rows = [structs.replace(pod, scheduler=details.spec.scheduler_name, problem=problem, preemptable=False)]
        elif key.kind != "Pod" and key.namespace:
            # If it is a workload or group, this stops its pods from being planned one by one.
            rows = [Gang(kind=key.kind, namespace=key.namespace, name=key.name, problem=Problem("Invalid", str(error)))]
        self._note_unreadable(key, node, error)
        return Entry(resource, identity.uid, identity.resource_version, rows, details)

    def _note_unreadable(self, key: Key, node: str | None, error: Exception) -> None:
        self.unreadable[key] = node
        logs.warning("set aside an unreadable object", **key._asdict(), unusable_node=node, error=error)
        if node:
            self.override(Key("Node", "", node), "/".join(key), _not_ready)
            if node in self._node_changed_at:
                self._node_changed_at[node] = self.clock


def _was_unbound(entry: Entry) -> bool:
    return all(row.node is None for row in entry.rows if type(row) is Pod)


def _not_ready(row: Row) -> Row:
    return structs.replace(row, ready=False) if type(row) is Node else row
