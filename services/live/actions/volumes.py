"""Gets a gang's volumes ready before it is bound: gives each claim a free volume or a node, and waits."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct, structs

from ....adapters.kubernetes.volumes import SELECTED_NODE
from ....engine.model.rows import Key, Row, Volume, VolumeSpec, source_key
from ....engine.volumes.catalog import CLAIM, claims_of, has_volumes
from ....engine.volumes.pools import reaches, smallest, suits
from .. import logs
from ..apiserver.client import MERGE, ApiError, Client
from ..cache.cache import InformerCache
from ..decisions import Placement
from ..options import Options

_FIRST_POLL, _LONGEST_POLL = 0.02, 0.5
#: The override on a claim whose node this process selects.
_SELECTING = "selecting"


class Failure(NamedTuple):
    placement: Placement
    cause: str
    #: Another node might do better.
    blames_node: bool = False


class _Write(NamedTuple):
    """A patch that holds only for the version that the choice was made from, so that no volume is given twice."""

    key: Key
    version: str
    body: dict[str, dict[str, object]]


class _Claim(Struct):
    """A claim, the members that mount it, and how far it has come."""

    key: Key
    members: list[Placement]
    is_ephemeral: bool
    #: The last that was sent. Until the watch shows another version of its object, there is nothing new to see.
    write: _Write | None = None
    #: It has been seen with, or been given, a node or a volume.
    has_begun: bool = False
    is_ready: bool = False

    def failure(self, cause: str, blames_node: bool = False) -> Failure:
        return Failure(self.members[0], f"PersistentVolumeClaim {self.key.name}: {cause}", blames_node)


class Volumes:
    """Owns the free volumes that have been chosen for claims, until the watch shows that or the gang gives up.

    A volume that has been given or provisioned is not taken back. The next plan follows it.
    """

    def __init__(self, client: Client, cache: InformerCache, options: Options) -> None:
        self._client, self._cache, self._timeout = client, cache, options.volume_timeout
        self._slots = asyncio.Semaphore(options.connections)
        self._chosen: dict[Key, _Claim] = {}

    def has_claims(self, placement: Placement) -> bool:
        pod = self._cache.waiting.get(placement.key)
        return pod is not None and has_volumes(pod.shape)

    async def prepare(self, members: list[Placement], stale: Callable[[], bool]) -> list[Failure]:
        """Returns once every claim is bound within reach of its pods' nodes, some have failed, or the plan is stale."""
        claims = [] if stale() else self._claims_of(members)
        try:
            return await self._follow(claims, stale)
        finally:
            for claim in claims:
                self._release(claim)
                self._cache.restore(claim.key, f"{_SELECTING} {id(claim)}")

    def _claims_of(self, members: list[Placement]) -> list[_Claim]:
        claims: dict[str, _Claim] = {}
        for member in members:
            pod = self._cache.waiting[member.key]
            for name, template in claims_of(pod.shape, pod.name).items():
                key = Key(CLAIM, pod.namespace, name)
                claims.setdefault(name, _Claim(key, [], bool(template and template.ephemeral))).members.append(member)
        return list(claims.values())

    async def _follow(self, claims: list[_Claim], stale: Callable[[], bool]) -> list[Failure]:
        deadline, pause = time.monotonic() + self._timeout, _FIRST_POLL
        while claims and not stale():
            rows = [(claim, row) for claim in claims if (row := self._row(claim))]
            # Nothing is written until all claims exist and each has something to be given.
            if len(rows) == len(claims) and (failures := await self._advance(rows)):
                return failures
            if not (claims := [claim for claim in claims if not claim.is_ready]):
                break
            if time.monotonic() > deadline:
                await asyncio.gather(*map(self._deselect, claims))
                return [each.failure(f"it was not bound in {self._timeout:g} s", each.has_begun) for each in claims]
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL)
        return []

    def _row(self, claim: _Claim) -> Volume | None:
        row = self._cache.volumes.find(claim.key.namespace, f"{CLAIM}/{claim.key.name}")
        return None if row and claim.is_ephemeral and row.holder_uid != claim.members[0].uid else row

    async def _advance(self, rows: list[tuple[_Claim, Volume]]) -> list[Failure]:
        # A claim with a selector has fewer volumes to choose from.
        rows.sort(key=lambda each: not (each[1].spec and each[1].spec.selector))
        steps = [(claim, self._step(claim, row)) for claim, row in rows]
        if failures := [step for _, step in steps if isinstance(step, Failure)]:
            return failures
        writes = [self._send(claim, step) for claim, step in steps if isinstance(step, _Write)]
        return [failure for failure in await asyncio.gather(*writes) if failure]

    def _step(self, claim: _Claim, row: Volume) -> _Write | Failure | None:
        """What to do about one claim now. Null is nothing."""
        catalog = self._cache.volumes
        if row.problem or (claim.write and self._version(claim.write.key) == claim.write.version):
            return None
        if row.uses:
            if volume := catalog.find("", row.uses):
                for member in claim.members:
                    if not reaches(volume, self._cache.node(member.node).labels):
                        return Failure(member, f"its volume {volume.name} is out of that node's reach")
                claim.is_ready = True
            return None
        spec = row.spec or VolumeSpec()
        of_class = catalog.classes.get(catalog.class_name(spec))
        if row.node and all(member.node != row.node for member in claim.members):
            return claim.failure(f"node {row.node} has been selected for it")
        if row.node or catalog.kept_for(row.namespace, row.name, row.uid, spec):
            claim.has_begun = True
            return None
        if claim.has_begun:
            return claim.failure("provisioning or binding failed", blames_node=True)
        if of_class is None or not of_class.waits:
            return None
        if volume := smallest(self._free_volumes(spec, claim.members)):
            return self._give(volume, claim, row)
        return self._select(claim) if of_class.driver else claim.failure("no free volume suits it any more")

    def _free_volumes(self, spec: VolumeSpec, members: Iterable[Placement]) -> Iterator[Volume]:
        first, *others = (self._cache.node(node).labels for node in {member.node for member in members})
        pool = self._cache.volumes.pools.get(self._cache.volumes.pool_name(spec))
        for volume in pool.within_reach(first) if pool else ():
            is_usable = suits(volume, spec) and all(reaches(volume, labels) for labels in others)
            if is_usable and source_key(volume) not in self._chosen:
                yield volume

    def _give(self, volume: Volume, claim: _Claim, row: Volume) -> _Write:
        """Kubernetes' volume controller completes the binding."""
        self._release(claim)
        reference = {"apiVersion": "v1", "kind": CLAIM, "namespace": row.namespace, "name": row.name, "uid": row.uid}
        marks = {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
        claim.write = write = self._patch(source_key(volume), marks, spec={"claimRef": reference})
        self._chosen[write.key] = claim
        return write

    def _release(self, claim: _Claim) -> None:
        if claim.write and self._chosen.get(claim.write.key) is claim:
            del self._chosen[claim.write.key]

    def _select(self, claim: _Claim) -> _Write:
        self._release(claim)
        # The plan has chosen the nodes already. Seeing this one, it would confine all the claim's pods to it.
        self._cache.override(claim.key, f"{_SELECTING} {id(claim)}", _unselected)
        claim.write = self._patch(claim.key, {"annotations": {SELECTED_NODE: claim.members[0].node}})
        return claim.write

    async def _deselect(self, claim: _Claim) -> None:
        """As a provisioner does when it gives up, so that the next plan may choose another node."""
        if not ((row := self._row(claim)) and row.node and claim.has_begun):
            return
        if failure := await self._send(claim, self._patch(claim.key, {"annotations": {SELECTED_NODE: None}})):
            logs.warning("could not take a claim's node back", namespace=row.namespace, error=failure.cause)

    def _patch(self, key: Key, metadata: Mapping[str, object], **others: dict[str, object]) -> _Write:
        entry = self._cache.entries[key]
        return _Write(key, entry.version, {"metadata": {"resourceVersion": entry.version, **metadata}, **others})

    async def _send(self, claim: _Claim, write: _Write) -> Failure | None:
        path = self._cache.served[write.key.kind].path(write.key.namespace, write.key.name)
        try:
            async with self._slots:
                await self._client.send_retrying("PATCH", path, write.body, content_type=MERGE)
            claim.has_begun = True
        except ApiError as error:
            # Otherwise the watch is about to show what has become of the object.
            if error.status not in (404, 409):
                return claim.failure(str(error))
        return None

    def _version(self, key: Key) -> str | None:
        entry = self._cache.entries.get(key)
        return entry.version if entry else None


def _unselected(row: Row) -> Row:
    return structs.replace(row, node=None) if type(row) is Volume else row
