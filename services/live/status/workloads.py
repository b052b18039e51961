"""Writes a Kueue Workload for each gang that gangpack admits, so that kubectl shows it as under Kueue."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, NamedTuple

from msgspec import structs

from ....adapters.kueue.admission import MAX_POD_SETS, workload_name, workload_of
from ....adapters.kueue.marks import LOCAL_QUEUE, WORKLOAD
from ....engine.model.rows import Gang, Key, Pod, Route, short_kind, source_key
from ....engine.plan.admitted import Admitted, AdmittedSet
from ....engine.storage.store import name_in
from ..apiserver.client import APPLY, Client
from ..apiserver.discovery import Resource
from ..apiserver.objects import stamped
from ..cache.cache import OWN_WORKLOAD, InformerCache
from ..cache.ownership import Name, key_of
from ..cache.policy import Policy
from .events import MESSAGE_LIMIT
from .outbox import Outbox
from .statuses import Status, Statuses

VERSION = "v1beta2"
OWNED = {"fieldManager": "gangpack", "force": "true"}
#: So many of a group's pods own its Workload, which goes when they all have.
_MOST_OWNERS = 32
Phase = Literal["Pending", "Admitted", "Finished"]


class _Shown(NamedTuple):
    workload: Key
    local_queue: Key
    phase: Phase
    message: str


class Workloads:
    """Owns what each Workload was last told to show, and the admissions that plans have made."""

    def __init__(
        self, client: Client, cache: InformerCache, policy: Policy, statuses: Statuses, outbox: Outbox
    ) -> None:
        self._client, self._cache, self._policy, self._statuses, self._outbox = client, cache, policy, statuses, outbox
        #: By LocalQueue and phase.
        self.counts: Counter[tuple[Key, Phase]] = Counter()
        self._shown: dict[Name, _Shown] = {}
        self._admissions: dict[Name, Admitted] = {}

    @property
    def is_on(self) -> bool:
        return bool(self._cache.queueing) and not self._policy.admitter.is_kueue

    def admit(self, gangs: Iterable[Admitted]) -> None:
        for gang in gangs:
            self._admissions[gang.namespace, gang.name] = gang
            self._cache.ownership.changed.add((gang.namespace, gang.name))

    def report(self, names: Iterable[Name], failed: set[Name]) -> None:
        """`failed` has the names of the objects whose last write has failed."""
        again = {name for name, shown in self._shown.items() if shown.workload[1:] in failed} if failed else set()
        for name in again.union(names) if self.is_on or self._shown else ():
            before, now = self._shown.pop(name, None), None
            if gang := self._queued(name):
                now = self._shown[name] = self._show(gang, None if name in again else before)
            elif before and before.phase != "Finished" and self.is_on:
                self._write(before._replace(phase="Finished", message="its pods have ended"), None)
            if now is None or now.phase == "Finished":
                self._admissions.pop(name, None)
            for shown, change in ((before, -1), (now, 1)):
                if shown:
                    self.counts[shown.local_queue, shown.phase] += change

    def _queued(self, name: Name) -> Gang | None:
        ownership, policy = self._cache.ownership, self._policy
        for row in ownership.named(name):
            if policy.admits(row) and row.kind != WORKLOAD and not ownership.owner(row):
                return row if policy.schedulers(row) <= policy.names else None
        for pod in ownership.pods_under(name) if not ownership.named(name) else ():
            is_alone = not any(map(ownership.gangs.get, ownership.ancestry(pod)))
            if pod.implied and pod.implied.name == name[1] and policy.admits(pod.implied) and is_alone:
                return pod.implied
        return None

    def _show(self, gang: Gang, before: _Shown | None) -> _Shown:
        key, name = key_of(gang), (gang.namespace, gang.name)
        status = next((x for x in self._statuses.named(name) if x.gang.kind == short_kind(gang.kind)), None)
        identity = Admitted(kind=gang.kind, namespace=gang.namespace, name=gang.name, uid=gang.uid, pod_sets=())
        workload = Key(WORKLOAD, gang.namespace, workload_name(identity))
        shown = _Shown(
            workload, Key(LOCAL_QUEUE, gang.namespace, name_in(gang.queue or "")), *self._phase(gang, status, workload)
        )
        if shown.phase == "Pending" and status:
            self._admissions.pop(name, None)
        # An earlier leader knew the flavors, which this one cannot. What has ended unseen gets no Workload.
        is_left = self._shows(workload, shown.phase) or (gang.finished and workload not in self._cache.entries)
        if shown != before and not (before is None and is_left):
            self._write(shown, self._described(identity, gang, shown, self._cache.ownership.members(key)))
        return shown

    def _phase(self, gang: Gang, status: Status | None, workload: Key) -> tuple[Phase, str]:
        if gang.finished:
            return "Finished", "it has ended"
        if status and not status.running:
            return "Pending", f"{status.reason}: {self._statuses.message(status)}"[:MESSAGE_LIMIT]
        has_room = key_of(gang) in self._cache.ownership.running or (gang.namespace, gang.name) in self._admissions
        if not gang.suspended and (has_room or self._shows(workload, "Admitted")):
            return "Admitted", "by gangpack"
        return "Pending", "it has not started"

    def _shows(self, workload: Key, phase: Phase) -> bool:
        entry = self._cache.entries.get(workload)
        return bool(entry and entry.details and entry.details.condition(phase).get("status") == "True")

    def _described(self, identity: Admitted, gang: Gang, shown: _Shown, pods: list[Pod]) -> dict[str, Any]:
        cache, admission = self._cache, self._admissions.get((gang.namespace, gang.name))
        route = cache.queueing.get(shown.local_queue)
        queue = admission.cluster_queue if admission else name_in(route.queue) if type(route) is Route else None
        sets = admission.pod_sets if admission else _pod_sets(cache.ownership.template(gang), pods)
        described = structs.replace(
            identity, local_queue=shown.local_queue.name, cluster_queue=queue, pod_sets=sets[:MAX_POD_SETS]
        )
        manifest = workload_of(described)
        owners = [source_key(gang)] if source_key(gang) in cache.entries else sorted(map(key_of, pods))[:_MOST_OWNERS]
        manifest["metadata"]["labels"] = manifest["metadata"].get("labels", {}) | OWN_WORKLOAD
        manifest["metadata"]["ownerReferences"] = [
            {"apiVersion": entry.resource.api_version, "kind": entry.resource.kind, "name": key.name, "uid": entry.uid}
            for key, entry in zip(owners, map(cache.entries.__getitem__, owners), strict=True)
        ]
        return manifest

    def _write(self, shown: _Shown, manifest: dict[str, Any] | None) -> None:
        resource = self._cache.served.get(WORKLOAD)
        if resource and resource.version == VERSION:
            self._outbox.add(shown.workload, "status", partial(self._apply, resource, shown, manifest))

    async def _apply(self, resource: Resource, shown: _Shown, manifest: dict[str, Any] | None) -> None:
        key, entry = shown.workload, self._cache.entries.get(shown.workload)
        details, path = entry.details if entry else None, resource.path(key.namespace, key.name)
        head = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": key.name}}
        send = partial(self._client.send_retrying, "PATCH", query=OWNED, content_type=APPLY)
        if shown.phase == "Finished":
            # A manager of its own leaves the admission as it is.
            conditions = [stamped(details, _condition("Finished", True, "Finished", shown.message))]
            query = OWNED | {"fieldManager": "gangpack-finished"}
            await send(f"{path}/status", head | {"status": {"conditions": conditions}}, query=query)
            return
        assert manifest
        is_admitted, status = shown.phase == "Admitted" and "clusterQueue" in manifest["status"]["admission"], {}
        if is_admitted:
            status["admission"] = manifest["status"]["admission"]
        status["conditions"] = [
            stamped(details, _condition(kind, is_admitted, kind if is_admitted else "Pending", shown.message))
            for kind in ("QuotaReserved", "Admitted")
        ]
        writes = [
            (path, {name: part for name, part in manifest.items() if name != "status"}),
            (f"{path}/status", head | {"status": status}),
        ]
        if details and details.condition("QuotaReserved").get("status") == "True":
            # Its pod sets cannot change while it has quota.
            released = [stamped(details, _condition("QuotaReserved", False, "Pending", shown.message))]
            writes.insert(0, (f"{path}/status", head | {"status": {"conditions": released}}))
        for target, body in writes:
            await send(target, body)


def _condition(kind: str, holds: bool, reason: str, message: str) -> dict[str, Any]:
    return {"type": kind, "status": str(holds), "reason": reason, "message": message}


def _pod_sets(gang: Gang, pods: list[Pod]) -> tuple[AdmittedSet, ...]:
    counts = Counter((pod.pod_set or "main", pod.shape.requests) for pod in pods)
    sets = [(each.name, each.shape.requests, each.count) for each in gang.pod_sets]
    sets = sets or [(*each, count) for each, count in sorted(counts.items())] or [("main", (), 1)]
    return tuple(AdmittedSet(name=name, requests=requests, count=count) for name, requests, count in sets)
