"""The API calls that allocate a pod's ResourceClaims and take them back. Each is safe to repeat."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from msgspec import Struct

from ....engine.devices.catalog import class_key
from ....engine.devices.kinds import CLAIM
from ....engine.model.rows import DeviceId, Key
from ..apiserver.client import ATTEMPTS, MERGE, PROTOBUF, ApiError, Client, decode
from ..apiserver.discovery import PODS, Resource
from ..apiserver.protobuf import with_finalizer
from ..cache.cache import InformerCache
from ..decisions import Placement

Json = dict[str, Any]

_FINALIZER = "resource.kubernetes.io/delete-protection"
_EXTENDED = "resource.kubernetes.io/extended-resource-claim"


class Unusable(Exception):
    """A claim is not as it was when the pod was planned."""


class Allocation(Struct, frozen=True):
    """A claim, and the devices that it is to get."""

    name: str
    devices: tuple[DeviceId, ...]
    #: The request that each serves.
    requests: tuple[str, ...] = ()


class _Object(Struct):
    metadata: Json
    spec: Json
    status: Json = {}


class Claims:
    """Owns only a lock for each claim that is being written. Each call starts from the server's newest copy."""

    def __init__(self, client: Client, cache: InformerCache) -> None:
        self._client, self._cache = client, cache
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    @property
    def _resource(self) -> Resource:
        return self._cache.served[CLAIM]

    @property
    def _is_flat(self) -> bool:
        """Whether a request has the fields of `exactly` itself."""
        return self._resource.api_version.endswith("/v1beta1")

    async def allocate(self, pod: Placement, wanted: Allocation) -> None:
        """The finalizer comes first, or deleting the claim would free devices that are in use."""

        def protected(claim: _Object) -> Json | None:
            if claim.metadata.get("deletionTimestamp"):
                raise Unusable(f"ResourceClaim {wanted.name} is being deleted")
            finalizers = claim.metadata.get("finalizers", [])
            return None if _FINALIZER in finalizers else {"metadata": {"finalizers": [*finalizers, _FINALIZER]}}

        def allocated(claim: _Object) -> Json | None:
            consumers, status = claim.status.get("reservedFor", []), Json()
            if not claim.status.get("allocation"):
                status["allocation"] = self._allocation(claim, wanted, pod.node)
            elif _devices(claim) != set(wanted.devices):
                raise Unusable(f"ResourceClaim {wanted.name} has been allocated other devices")
            if all(each["uid"] != pod.uid for each in consumers):
                status["reservedFor"] = [*consumers, {"resource": "pods", "name": pod.pod, "uid": pod.uid}]
            return {"status": status} if status else None

        try:
            await self._update(pod.namespace, wanted.name, protected, allocated)
        except ApiError as error:
            if error.status != 422 or "immutable" not in str(error):
                raise
            # A patch rewrites the spacing of opaque parameters, and the server then refuses it for changing the spec.
            path = self._resource.path(pod.namespace, wanted.name)
            encoded = await self._client.send_retrying("GET", path, content_type=PROTOBUF)
            await self._client.send_retrying("PUT", path, with_finalizer(encoded, _FINALIZER), content_type=PROTOBUF)
            await self._update(pod.namespace, wanted.name, protected, allocated)

    async def deallocate(self, namespace: str, name: str, pod_uid: str | None) -> None:
        """A claim keeps its devices while it has another consumer. Kubernetes' controller removes the finalizer."""

        def cleared(claim: _Object) -> Json | None:
            consumers = claim.status.get("reservedFor", [])
            if (others := [each for each in consumers if each["uid"] != pod_uid]) == consumers:
                return None
            if others:
                return {"status": {"reservedFor": others}}
            return {"status": {"allocation": None, "reservedFor": None, "devices": None}}

        try:
            await self._update(namespace, name, cleared)
        except ApiError as error:
            if error.status != 404:
                raise

    async def is_bound(self, pod: Key, uid: str | None) -> bool:
        try:
            found = decode(await self._client.send_retrying("GET", PODS.path(pod.namespace, pod.name)), _Object)
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        return found.metadata["uid"] == uid and bool(found.spec.get("nodeName"))

    async def make_extended(self, pod: Placement, name: str, classes: dict[str, str]) -> tuple[str, ...]:
        """Makes the claim that stands for a pod's extended resources, each with its class, and tells the kubelet of it.

        Returns the request for each device.
        """
        found = decode(await self._client.send_retrying("GET", PODS.path(pod.namespace, pod.pod)), _Object)
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.pod, "uid": pod.uid, "controller": True}
        requests, mappings, served = list[Json](), list[Json](), Counter[str]()
        for resource, device_class in classes.items():
            counts, containers = container_requests(found.spec, resource, len(requests))
            for request, count in counts.items():
                fields, served[request] = {"deviceClassName": device_class, "count": count}, count
                requests.append({"name": request} | (fields if self._is_flat else {"exactly": fields}))
            mappings += [
                {"containerName": container, "resourceName": resource, "requestName": request}
                for container, request in containers.items()
            ]
        body = {
            "apiVersion": self._resource.api_version,
            "kind": self._resource.kind,
            "metadata": {"name": name, "annotations": {_EXTENDED: "true"}, "ownerReferences": [owner]},
            "spec": {"devices": {"requests": requests}},
        }
        try:
            await self._client.send_retrying("POST", self._resource.path(pod.namespace), body)
        except ApiError as error:
            if error.status != 409:
                raise
        if not await self.name_extended(pod, {"resourceClaimName": name, "requestMappings": mappings}):
            raise Unusable("the API server drops extendedResourceClaimStatus, so no kubelet would find its devices")
        return tuple(served.elements())

    async def name_extended(self, pod: Placement, status: Json | None) -> bool:
        """Whether the pod now names such a claim."""
        body = {"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}}
        reply = await self._client.send_retrying(
            "PATCH", PODS.path(pod.namespace, pod.pod, "status"), body, content_type=MERGE
        )
        return "extendedResourceClaimStatus" in decode(reply, _Object).status

    async def _update(self, namespace: str, name: str, *steps: Callable[[_Object], Json | None]) -> None:
        """The pods that share a claim take turns, as they would otherwise keep each other in conflict."""
        async with self._locks.setdefault((namespace, name), asyncio.Lock()):
            await self._patch(namespace, name, *steps)

    async def _patch(self, namespace: str, name: str, *steps: Callable[[_Object], Json | None]) -> None:
        """Each step gives a patch for the newest copy. After a conflict or a lost reply, all look again."""
        for attempt in range(1, ATTEMPTS + 1):
            claim = decode(await self._client.send_retrying("GET", self._resource.path(namespace, name)), _Object)
            try:
                for step in steps:
                    if patch := step(claim):
                        patch.setdefault("metadata", {})["resourceVersion"] = claim.metadata["resourceVersion"]
                        path = self._resource.path(namespace, name, "status" if "status" in patch else "")
                        claim = decode(
                            await self._client.send_retrying("PATCH", path, patch, content_type=MERGE), _Object
                        )
                return
            except ApiError as error:
                if error.status != 409 or attempt == ATTEMPTS:
                    raise

    def _allocation(self, claim: _Object, wanted: Allocation, node: str) -> Json:
        asked = claim.spec.get("devices", {})
        counts, requests = Counter(wanted.requests), _alternatives(asked.get("requests", []))
        are_served = {each.partition("/")[0] for each in counts} == {each.partition("/")[0] for each in requests}
        if (
            len(wanted.requests) != len(wanted.devices)
            or not are_served
            or any(
                name not in requests
                or (requests[name].get("allocationMode") != "All" and requests[name].get("count", 1) != count)
                for name, count in counts.items()
            )
        ):
            raise Unusable(f"ResourceClaim {wanted.name} no longer asks for the {len(wanted.devices)} planned devices")
        results = [
            {"request": name, "driver": device.driver, "pool": device.pool, "device": device.device}
            | ({"tolerations": tolerations} if (tolerations := requests[name].get("tolerations")) else {})
            for name, device in zip(wanted.requests, wanted.devices, strict=True)
        ]
        config = [
            {**entry, "source": "FromClass", "requests": [name]}
            for name in counts
            for entry in self._class_config(requests[name]["deviceClassName"])
        ]
        chosen = {*counts, *(each.partition("/")[0] for each in counts)}
        config += [
            {**entry, "source": "FromClaim"}
            for entry in asked.get("config", [])
            if not entry.get("requests") or not chosen.isdisjoint(entry["requests"])
        ]
        here = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]}
        return {"devices": {"results": results, "config": config}, **({"nodeSelector": here} if results else {})}

    def _class_config(self, name: str) -> Sequence[Json]:
        entry = self._cache.entries.get(class_key(name))
        if entry is None or entry.details is None:
            raise Unusable(f"DeviceClass {name} is gone")
        return entry.details.spec.config or ()


def _alternatives(requests: list[Json]) -> dict[str, Json]:
    """By the names that results give them."""
    found = {}
    for each in requests:
        listed = {f"{each['name']}/{inner['name']}": inner for inner in each.get("firstAvailable", ())}
        found.update(listed or {each["name"]: each.get("exactly", each)})
    return found


def _devices(claim: _Object) -> set[DeviceId]:
    results = claim.status["allocation"].get("devices", {}).get("results", [])
    return {DeviceId(each["driver"], each["pool"], each["device"]) for each in results}


def container_requests(spec: Json, resource: str, first: int = 0) -> tuple[dict[str, int], dict[str, str]]:
    """The count of each request, and the request of each container. An init container borrows another's."""
    counts: dict[str, int] = {}
    containers: dict[str, str] = {}
    inits = spec.get("initContainers", [])
    lasting = [*spec["containers"], *(each for each in inits if each.get("restartPolicy") == "Always")]
    borrowable: dict[int, str] = {}
    for container in (*lasting, *(each for each in inits if each not in lasting)):
        text = str(container.get("resources", {}).get("requests", {}).get(resource, "0"))
        if not (count := int(text) if text.isdecimal() else 0):
            continue
        if container not in lasting and counts:
            if count not in borrowable:
                raise Unusable(f"init container {container['name']} asks for a count of devices that no other one does")
            containers[container["name"]] = borrowable[count]
            continue
        request = containers[container["name"]] = f"container-{first + len(counts)}"
        counts[request] = count
        if container not in inits or container not in lasting:
            borrowable.setdefault(count, request)
    return counts, containers
