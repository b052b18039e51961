"""Asks an autoscaler for the nodes of a whole gang, and keeps those that arrive for that gang."""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec import Raw, Struct, field, json, structs

from ....adapters.kubernetes import provisioning
from ....adapters.kubernetes.annotations import GANG
from ....engine.model.rows import Key, Node, PodSetUpdate, Row, Shape, Taint, Toleration, source_key
from ....engine.model.selectors import matches
from ....engine.model.status import NEEDS_NODES
from .. import logs
from ..apiserver.client import ApiError, Client, decode
from ..apiserver.discovery import Resource
from ..apiserver.objects import Details, Identity
from ..apiserver.reflector import Reflector
from ..cache.cache import OWN_WORKLOAD, InformerCache
from ..cache.overrides import updated
from ..cache.ownership import Name, key_of
from ..options import Options
from ..status.events import Events
from ..status.statuses import Statuses
from .backoff import Backoff

_REQUESTS = Resource(provisioning.GROUP, "v1", "ProvisioningRequest", "provisioningrequests")
_TEMPLATES = Resource("", "v1", "PodTemplate", "podtemplates")
#: A taint that only the Scheduler sees. Its value is the request's uid.
_PROVISIONED = "gangpack.io/provisioned"
_ENDS = ("Failed", "BookingExpired", "CapacityRevoked")
_MOST_POD_SETS = 32

_PodSets = tuple[tuple[Shape, int], ...]


class _Want(NamedTuple):
    """What a waiting gang would ask for."""

    gang: str
    request: Name
    pod_sets: _PodSets
    #: The object that the request goes with.
    owner: Key
    #: Since when it has lacked nodes. Null if it waits for something else now.
    since: float | None


class _Spec(Struct, rename="camel"):
    pod_sets: list[Raw] = []


class _Sized(Struct):
    spec: _Spec = field(default_factory=_Spec)


class _Request(NamedTuple):
    details: Details
    templates: int

    def holds(self, condition: str) -> bool:
        return self.details.condition(condition).get("status") == "True"


class Provisioning:
    """Owns gangpack's ProvisioningRequests as last seen, what each gang wants, and the nodes that are held."""

    def __init__(
        self,
        client: Client,
        cache: InformerCache,
        statuses: Statuses,
        events: Events,
        options: Options,
        notify: Callable[[], object],
    ) -> None:
        self._client, self._cache, self._statuses, self._events = client, cache, statuses, events
        self._options, self._notify = options, notify
        self._class = None if options.dry_run else options.provisioning_class
        self._reflector = Reflector(client, _REQUESTS, self, options.page_size, notify)
        self._requests: dict[Name, _Request] = {}
        self._wants: dict[Name, _Want] = {}
        self._backoff = Backoff(options.refusal_timeout)
        #: By node, the uid of the request that it is held for.
        self.held: dict[str, str] = {}
        #: What `held` was worked out from.
        self._basis: object = None
        self._has_followed = False
        self.loaded = self._class is None

    def put(self, resource: Resource, identity: Identity, body: Raw) -> None:
        details = decode(body, Details)
        if (details.metadata.labels or {}).items() >= OWN_WORKLOAD.items():
            self._requests[identity.namespace, identity.name] = _Request(
                details, len(decode(body, _Sized).spec.pod_sets)
            )
            self._notify()

    def remove(self, resource: Resource, identity: Identity) -> None:
        self._requests.pop((identity.namespace, identity.name), None)

    def retain(self, resource: Resource, names: set[tuple[str, str]]) -> None:
        self._requests = {name: each for name, each in self._requests.items() if name in names}
        self.loaded = True

    def follow(self, names: Iterable[Name]) -> None:
        """The statuses or objects of these gangs have changed."""
        self._has_followed = True
        for name in names if self._class else ():
            before = self._wants.pop(name, None)
            reasons = {status.reason for status in self._statuses.named(name)}
            if reasons and (want := self._want(name)):
                since = (before and before.request == want.request and before.since) or time.monotonic()
                lacks_nodes = not reasons.isdisjoint(NEEDS_NODES)
                self._wants[name] = want._replace(since=since if lacks_nodes else None)

    def follow_all(self) -> None:
        """Finds the gangs of the requests, before any plan has said which gangs wait."""
        for (namespace, _), request in self._requests.items():
            gang = namespace, request.details.metadata.annotations.gang or ""
            if want := self._want(gang):
                self._wants[gang] = want
                self._cache.ownership.changed.add(gang)

    def _want(self, name: Name) -> _Want | None:
        ownership = self._cache.ownership
        rows = sorted(ownership.named(name), key=key_of)
        pods = sorted((pod for pod in ownership.pods_under(name) if not pod.node), key=key_of)
        counts = Counter(pod.shape for pod in pods)
        for row in () if pods else [row for row in rows if row.suspended][:1]:
            for pod_set in ownership.template(row).pod_sets:
                counts[pod_set.shape] += pod_set.count
        owner = next((key for key in (*map(source_key, rows), *map(key_of, pods)) if key in self._cache.entries), None)
        if not (owner and (pod_sets := tuple((+counts).items()))):
            return None
        digest = hashlib.sha256(json.encode((self._cache.entries[owner].uid, pod_sets))).hexdigest()[:10]
        return _Want(name[1], (name[0], f"{name[1][:40].rstrip('.-')}-{digest}"), pod_sets, owner, None)

    def hold_arrivals(self) -> None:
        """Call it before each flush, so that no cycle sees such a node free."""
        if not (self._requests or self.held):
            return
        cache = self._cache
        accepted = {name: each for name, each in self._requests.items() if each.holds("Accepted")}
        gangs = {want.request: name for name, want in self._wants.items() if want.request in accepted}
        basis = cache.node_changes.clock, [(name, accepted[name].details.metadata.uid) for name in gangs]
        if basis == self._basis:
            return
        held: dict[str, str] = {}
        for name in sorted(gangs, key=lambda name: (accepted[name].details.metadata.creation_timestamp, name)):
            metadata = accepted[name].details.metadata
            arrived = sorted(
                (at, x) for x, at in cache.node_births.items() if at >= (metadata.creation_timestamp or "")
            )
            nodes = [cache.node(node) for _, node in arrived if node not in held]
            held |= dict.fromkeys(_enough(nodes, self._wants[gangs[name]].pod_sets), metadata.uid)
            tolerating = partial(updated, PodSetUpdate("", (), (Toleration(_PROVISIONED, metadata.uid),)))
            cache.override_gang(gangs[name], "provisioned", tolerating, None)
        for node in self.held.keys() - held:
            cache.restore(Key("Node", "", node), "provisioned")
        for node, uid in held.items() - self.held.items():
            cache.override(Key("Node", "", node), "provisioned", partial(_tainted, Taint(_PROVISIONED, uid)))
        self.held, self._basis = held, basis

    async def run(self) -> None:
        if self._class:
            await asyncio.gather(self._watch(), self._reconcile(self._class))

    async def _watch(self) -> None:
        while True:
            await self._reflector.run()
            logs.warning("this cluster serves no ProvisioningRequests, so no nodes are asked for")
            await asyncio.sleep(self._options.hold_timeout)

    async def _reconcile(self, class_name: str) -> None:
        while True:
            await asyncio.sleep(self._options.report_interval)
            if not (self._has_followed and self._reflector.current):
                continue
            wants = {want.request: want for want in self._wants.values()}
            for name in wants.keys() | self._requests.keys():
                try:
                    await self._reconcile_one(name, wants.get(name), self._requests.get(name), class_name)
                except ApiError as error:
                    self._fail(name, wants.get(name), str(error))

    async def _reconcile_one(self, name: Name, want: _Want | None, request: _Request | None, class_name: str) -> None:
        if request and (end := next(filter(request.holds, _ENDS), None)):
            self._fail(name, want, f"{end}: {request.details.condition(end).get('message')}")
            await self._delete(name, request)
        elif request and not want:
            await self._delete(name, request)
        elif want and not request and not self._backoff.left(name):
            has_waited = want.since and time.monotonic() - want.since >= self._options.provisioning_delay
            if has_waited:
                await self._file(want, class_name)

    def _fail(self, name: Name, want: _Want | None, cause: str) -> None:
        logs.warning("provisioning failed", namespace=name[0], request=name[1], cause=cause)
        if want:
            self._events.emit(want.owner, "FailedProvisioning", f"{cause}; next try in {self._backoff.next(name):g} s")

    async def _file(self, want: _Want, class_name: str) -> None:
        (namespace, name), entry = want.request, self._cache.entries.get(want.owner)
        if entry is None:
            return
        owner = {"apiVersion": entry.resource.api_version, "kind": entry.resource.kind, "name": want.owner.name}
        metadata = {"name": name, "labels": OWN_WORKLOAD, "ownerReferences": [owner | {"uid": entry.uid}]}
        metadata["annotations"] = {GANG: want.gang}
        if (shapes := len(want.pod_sets)) > _MOST_POD_SETS:
            raise ApiError(422, f"its pods have {shapes} shapes, and a request holds only {_MOST_POD_SETS}")
        request, templates = provisioning.manifests(metadata, class_name, want.pod_sets)
        for resource, manifest in (*((_TEMPLATES, each) for each in templates), (_REQUESTS, request)):
            await self._send("POST", resource.path(namespace), manifest, unless=409)
        pods = sum(count for _, count in want.pod_sets)
        self._events.emit(want.owner, "Provisioning", f"ProvisioningRequest {name} asks for {pods} pod(s)", "Normal")

    async def _delete(self, name: Name, request: _Request) -> None:
        for at in range(request.templates):
            await self._send("DELETE", _TEMPLATES.path(name[0], f"{name[1]}-{at}"), None, unless=404)
        await self._send("DELETE", _REQUESTS.path(*name), None, unless=404)
        self._requests.pop(name, None)

    async def _send(self, method: str, path: str, body: object, unless: int) -> None:
        try:
            await self._client.send_retrying(method, path, body)
        except ApiError as error:
            if error.status != unless:
                raise


def _tainted(taint: Taint, row: Row) -> Row:
    return structs.replace(row, taints=(*row.taints, taint)) if type(row) is Node else row


def _enough(nodes: list[Node], pod_sets: _PodSets) -> Iterator[str]:
    """The first nodes that would hold the pods. Taints do not count, as a new node has some for a while."""
    left = [count for _, count in pod_sets]
    for node in nodes:
        free, before = Counter(dict(node.allocatable)), sum(left)
        for at, (shape, _) in enumerate(pod_sets):
            if any(matches(shape.selector + each, node.labels) for each in shape.any_of or ((),)):
                fits = [free[resource] // amount for resource, amount in shape.requests if amount]
                pods = min(left[at], 1 if shape.claims else left[at], *fits)
                free.subtract({resource: amount * pods for resource, amount in shape.requests})
                left[at] -= pods
        if sum(left) < before:
            yield node.name
