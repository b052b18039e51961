"""The cluster as last seen, as rows. It passes each change on to the scheduler."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from gangpack import Batch, Config, InputError, Scheduler
from msgspec import Raw, json, structs

from ....adapters.document import Document
from ....adapters.kueue.marks import WORKLOAD
from ....adapters.reader import Reader
from ....engine.devices.kinds import GROUP as DEVICE_GROUP
from ....engine.model.rows import (
    DeviceClass,
    Gang,
    Key,
    Node,
    Pod,
    Row,
    short_kind,
    source_key,
)
from .. import logs
from ..apiserver.discovery import Resource
from ..apiserver.objects import Details, Identity
from ..options import Options
from .gates import NOMINATED
from .indexes import Entry, Indexes
from .members import Members
from .overrides import Override
from .ownership import Name, key_of
from .policy import Policy, held
from .replacements import StandIns, is_lost, lost_unseen, makers_of
from .unreadable import not_ready, stand_in

#: The override on a workload that has lost a member.
REPLACING = "replacing"
#: The labels of the Workloads that gangpack writes. They only show its decisions, so the Scheduler sees none.
OWN_WORKLOAD = {"app.kubernetes.io/managed-by": "gangpack"}

_DETAILS = json.Decoder(Details)


class InformerCache(Indexes):
    """Turns watched objects into entries, and owns what the scheduler has yet to hear of them.

    Reflectors write it. `flush` is the only way by which objects reach the Scheduler.
    """

    def __init__(
        self, scheduler: Scheduler, config: Config, policy: Policy, options: Options, notify: Callable[[], object]
    ) -> None:
        super().__init__(config, policy, notify)
        self._scheduler, self._options = scheduler, options
        self.gates, self.checks = policy.gates, policy.checks
        self._reader = Reader(config)
        #: The version in which each kind was listed.
        self.served: dict[str, Resource] = {}
        self.stand_ins = StandIns(self.ownership, options.replacement_timeout)
        self.members = Members()
        #: The nodes that have the taint `NOMINATED`.
        self.tainted: set[str] = set()
        #: When each node was created, if nodes are provisioned.
        self.node_births: dict[str, str] = {}
        #: In a dry run, the pods that were seen to be bound. The shadow empties it.
        self.newly_bound: set[Key] = set()
        self._sizes: Counter[str] = Counter()
        self._gone: list[Row] = []
        #: Lost members, for as long as their workloads may not have been listed.
        self._lost_early: list[Pod] | None = []

    def rows_of(self, resource: Resource, body: Raw) -> tuple[Row, ...]:
        return tuple(self._reader.rows_of(Document(resource.api_version, resource.kind, body, "cluster")))

    def put(self, resource: Resource, identity: Identity, body: Raw) -> None:
        key = Key(resource.full_kind, identity.namespace, identity.name)
        old = self.entries.get(key)
        if old is not None and old.uid != identity.uid:
            self._drop(key)
            old = None
        if old is not None and old.version == identity.resource_version:
            return
        failure = None
        try:
            body = self.checks.translated(key, self.gates.translated(key, body))
            rows = self.rows_of(resource, body)
            details = _DETAILS.decode(body) if self._needs_details(key, rows) else None
        except Exception as error:  # Even a fault in a dialect must cost only this object.
            failure = error
            rows, details = stand_in(key, identity, body, error)
        rows = self._as_kept(key, rows, details)
        entry = Entry(resource, identity.uid, identity.resource_version, rows, details)
        if old is None:
            self._sizes[key.kind] += 1
            self._dirty.update(self._orphans.of(key))
            if key.kind == "Node" and self._options.provisioning_class:
                self.node_births[key.name] = identity.creation_timestamp or ""
        elif rows == old.rows and not (details or old.details or failure or key in self.unreadable):
            old.version = entry.version  # Most changes, such as heartbeats, end here and start no cycle.
            return
        else:
            self._unindex(key, old)
            entry.applied, entry.refusals = old.applied, old.refusals
        if failure:
            self._note_unreadable(key, rows, failure)
        self._enter(key, entry, old)

    def _enter(self, key: Key, entry: Entry, old: Entry | None) -> None:
        self.entries[key] = entry
        self._index(key, entry, old)
        self._follow(key, old.rows if old else (), entry.rows)
        self._touch(key)

    def _as_kept(self, key: Key, rows: tuple[Row, ...], details: Details | None) -> tuple[Row, ...]:
        first = rows[0] if rows else None
        if type(first) is Pod and first.node and first.scheduler in self._policy.names:
            is_gone = "Node" in self.served and Key("Node", "", first.node) not in self.entries
            return (self.members.put(first, is_gone), *rows[1:])
        if type(first) is Node and (first.taints or key.name in self.tainted):
            taints = tuple([each for each in first.taints if each.key != NOMINATED])
            (self.tainted.discard if taints == first.taints else self.tainted.add)(key.name)
            return rows if taints == first.taints else (structs.replace(first, taints=taints), *rows[1:])
        if key.kind == WORKLOAD and details and (details.metadata.labels or {}).items() >= OWN_WORKLOAD.items():
            return rows if self._policy.admitter.is_kueue else ()
        return rows

    def _follow(self, key: Key, before: Sequence[Row], now: Sequence[Row]) -> None:
        """What the change of one object means for others."""
        old, new = (next(iter(rows), None) for rows in (before, now))
        if key.kind == "Pod":
            old, new = (row if type(row) is Pod else None for row in (old, new))
            if (pod := old or new) and pod.scheduler in self._policy.names and is_lost(old, new):
                self._expect_replacement(pod)
            if self._options.dry_run and new and new.node and not (old and old.node):
                self.newly_bound.add(key)
        elif key.kind == "Node":
            self.members.follow_node(key.name, new.ready if type(new) is Node else None)
            if old is None or new is None:
                self._renew_members(key.name)
        elif self._policy.admitter.is_kueue and _admissions(before) != _admissions(now):
            for row in (row for row in (*before, *now) if type(row) is Gang):
                for name in {each[1:] for each in self.ownership.ancestry(row)}:
                    self._dirty.update(key_of(pod) for pod in self.ownership.pods_under(name) if not pod.node)
                    self._dirty.update(map(source_key, self.ownership.named(name)))

    def finish_listing(self) -> None:
        """Every kind has been listed once."""
        lost, self._lost_early = self._lost_early or [], None
        self.gates.synced_at, self.checks.is_listing = time.monotonic(), False
        self.newly_bound.clear()
        for pod in (*lost, *lost_unseen(self.ownership)):
            self._expect_replacement(pod)

    def _expect_replacement(self, pod: Pod) -> None:
        if self._lost_early is not None:
            self._lost_early.append(pod)
            return
        makers = makers_of(self.ownership, pod)
        if not makers:
            self.stand_ins.add(pod)
        for row in makers:
            if not (row.finished or row.suspended) and (row.group or not row.independent):
                holding = partial(self._policy.holding)  # A new object, so that an earlier timer does not end it.
                self.override(source_key(row), REPLACING, holding, self._options.replacement_timeout)

    def _renew_members(self, node: str) -> None:
        """The node has come or gone."""
        for pod in self.members.on(node):
            old = self.entries[key := key_of(pod)]
            if (rows := self._as_kept(key, (pod, *old.rows[1:]), None)) != old.rows and key not in self.unreadable:
                self._unindex(key, old)
                self._enter(key, structs.replace(old, rows=rows), old)

    def remove(self, resource: Resource, identity: Identity) -> None:
        key = Key(resource.full_kind, identity.namespace, identity.name)
        if key in self.entries:
            self._drop(key)

    def retain(self, resource: Resource, names: set[tuple[str, str]]) -> None:
        kind = resource.full_kind
        self.served[kind] = resource
        for node in self.members.nodes() - {name for _, name in names} if kind == "Node" else ():
            self._renew_members(node)
        if self._sizes[kind] > len(names):
            for key in [key for key in self.entries if key.kind == kind and key[1:] not in names]:
                if resource.name in (None, key.name):
                    self._drop(key)

    @property
    def backlog(self) -> int:
        """How many objects the next `flush` will look at."""
        return len(self._dirty)

    def flush(self) -> None:
        """Gives the scheduler what has changed."""
        changed: list[Entry] = []
        for key in self._dirty:
            if (entry := self.entries.get(key)) is None:
                continue
            rows = self._adjusted(key, entry)
            if not rows:
                self._gone += entry.applied
            elif rows != entry.applied:
                changed.append(entry)
            else:
                continue
            entry.applied = entry.rows if rows == entry.rows else rows
        self._dirty = set()
        standing_in, replaced = self.stand_ins.changes()
        if self._gone or replaced:
            self._scheduler.delete(Batch.from_rows((*self._gone, *replaced)))
            self._gone = []
        if changed:
            self._apply(changed)
        if standing_in:
            self._scheduler.apply(Batch.from_rows(self._policy.adjust(pod, None) for pod in standing_in))

    def override_gang(self, name: Name, topic: str, change: Override, seconds: float | None) -> None:
        """The same for a gang's own rows and its waiting pods."""
        keys = [source_key(row) for row in self.ownership.named(name)]
        for key in (*keys, *(key_of(pod) for pod in self.ownership.pods_under(name) if not pod.node)):
            self.override(key, topic, change, seconds)

    def _adjusted(self, key: Key, entry: Entry) -> tuple[Row, ...]:
        """The object's rows as the scheduler is to see them."""
        rows = [self._policy.adjust(row, entry.details) for row in entry.rows]
        if entry.details and (controller := self._orphans.unseen_controller(key, entry.details)):
            message = f"its controller, {short_kind(controller.kind)} {controller.name}, has not been seen"
            rows = [held(row, message) for row in rows]
        if key in self._overrides:
            for override in self._overrides[key].values():
                rows = [override(row) for row in rows]
        return tuple(rows)

    def _needs_details(self, key: Key, rows: Sequence[Row]) -> bool:
        for row in rows:
            if type(row) is Pod:
                return row.node is None and (row.state == "active" or row.scheduler in self._policy.names)
        return key.kind == "Deployment.apps" or any(isinstance(row, Gang | DeviceClass) for row in rows)

    def _drop(self, key: Key) -> None:
        entry = self.entries.pop(key)
        self._sizes[key.kind] -= 1
        self._unindex(key, entry)
        self._gone += entry.applied
        self.gates.forget(key)
        self.checks.waiting.discard(key)
        if key.kind == "Node":
            self.node_births.pop(key.name, None)
            self.node_changes.remove(key.name)  # Its overrides belong to pods, and last as long as those.
            self.tainted.discard(key.name)
        else:
            self._overrides.pop(key, None)
            self.members.remove(key)
        self._follow(key, entry.rows, ())
        if entry.resource.group == DEVICE_GROUP:
            self._index_devices(key, (), entry.rows)
        elif key.kind == "Deployment.apps":
            self._observe_deployment(key, None)
        self._touch(key)

    def _apply(self, entries: list[Entry]) -> None:
        """`apply` is atomic, so a batch that it refuses is halved until the bad object stands alone."""
        try:
            self._scheduler.apply(Batch.from_rows(row for entry in entries for row in entry.applied))
        except InputError as error:
            if len(entries) > 1:
                self._apply(entries[: len(entries) // 2])
                self._apply(entries[len(entries) // 2 :])
                return
            [entry] = entries
            self._scheduler.delete(Batch.from_rows(entry.applied))
            entry.applied = ()
            self._note_unreadable(source_key(entry.rows[0]), entry.rows, error)
            self.flush()

    def _note_unreadable(self, key: Key, rows: Sequence[Row], error: Exception) -> None:
        """Nothing is placed beside a pod whose requests are unknown."""
        self.unreadable[key] = node = next((row.node for row in rows if type(row) is Pod), None)
        logs.warning("set aside an unreadable object", **key._asdict(), unusable_node=node, error=error)
        if node:
            self.override(Key("Node", "", node), "/".join(key), not_ready)
            self.node_changes.note(node)


def _admissions(rows: Sequence[Row]) -> list[tuple[object, ...]]:
    return [(x.queue, x.owner, x.admitted, x.checks_passed, x.finished) for x in rows if type(x) is Gang]
