"""The ways to stop a victim, none of which counts as a failure of its Job."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import convert

from ....adapters.kubernetes.annotations import GROUP
from ....adapters.kueue.marks import WORKLOAD
from ....engine.model.rows import Gang, Key, Pod
from .. import logs
from ..apiserver.client import ATTEMPTS, STRATEGIC, ApiError, Client
from ..apiserver.discovery import PODS
from ..apiserver.objects import Details, stamped, timestamp
from ..cache.admitter import admitted_workloads
from ..cache.cache import InformerCache
from ..cache.ownership import Name, key_of
from ..cache.policy import JOB, Policy
from ..decisions import Eviction
from ..options import Options
from .jobs import Jobs

#: The Job controller counts only the pods that have this. It takes it off too, before it deletes a pod itself.
_TRACKING = "batch.kubernetes.io/job-tracking"
#: The label of a pod that gangpack has taken that from, so that the next leader can put it back.
_EVICTING = f"{GROUP}/evicting"


def _is_of_job(pod: Pod | None) -> bool:
    return pod is not None and any(owner.startswith(f"{JOB}/") for owner in pod.owners)


class Stopper:
    """Stops workloads as a whole where their owner can do that, and evicts other pods singly. It keeps no state."""

    def __init__(self, client: Client, cache: InformerCache, policy: Policy, jobs: Jobs, options: Options) -> None:
        self._client, self._cache, self._policy, self._jobs = client, cache, policy, jobs
        self._slots = asyncio.Semaphore(options.connections)

    def by_owner(self, victims: Iterable[Eviction]) -> dict[Key | None, list[Eviction]]:
        """The victims under the Workload to evict or the job to suspend, and under null those to evict singly."""
        gangs: defaultdict[Name, list[Eviction]] = defaultdict(list)
        found: defaultdict[Key | None, list[Eviction]] = defaultdict(list)
        for victim in victims:
            gangs[victim.namespace, victim.gang].append(victim)
        for name, members in gangs.items():
            job = next((row for row in self._cache.ownership.named(name) if self._is_suspended_for(row, members)), None)
            for victim in members:
                owner, pod = job, self._cache.pod(victim.key)
                if pod and self._policy.admitter.is_kueue:
                    owner = next(admitted_workloads(self._cache.ownership, pod), job)
                if owner or victim.uid:
                    found[key_of(owner) if owner else None].append(victim)
        return found

    def _is_suspended_for(self, gang: Gang, victims: list[Eviction]) -> bool:
        """A workload that loses every pod goes back to wait, instead of making new pods that would."""
        details, doomed = self._cache.details(gang), {victim.key for victim in victims}
        if details is None or not self._policy.may_suspend(gang, details):
            return False
        running = [pod for pod in self._cache.ownership.members(key_of(gang)) if pod.node]
        if not doomed.issuperset(map(key_of, running)):
            return False
        is_rigid_job = not gang.independent and any(map(_is_of_job, running))
        return is_rigid_job or self._policy.manages(gang, details)

    async def stop(self, owner: Key, message: str) -> None:
        if owner.kind == WORKLOAD:
            await self._evict_workload(owner, message)
        elif gang := self._cache.ownership.gangs.get(owner):
            await self._jobs.suspend(gang)

    async def _evict_workload(self, key: Key, message: str) -> None:
        """Kueue then stops the job, frees its quota and requeues it, as after a preemption of its own."""
        if (entry := self._cache.entries.get(key)) is None:
            return
        path = entry.resource.path(key.namespace, key.name, "status")
        wanted = {"type": "Evicted", "status": "True", "reason": "Preempted", "message": f"By gangpack: {message}"}

        def evicted(workload: dict[str, Any]) -> dict[str, Any] | None:
            found = convert(workload, Details)
            if found.metadata.uid != entry.uid or found.condition("Evicted").get("status") == "True":
                return None
            conditions = [each for each in found.status.conditions or () if each.get("type") != "Evicted"]
            # As Kueue does. Checks that stayed ready would admit it again at once.
            pending = {"state": "Pending", "message": "it was evicted", "lastTransitionTime": timestamp()}
            checks = [
                {"name": each["name"]} | pending for each in workload.get("status", {}).get("admissionChecks") or ()
            ]
            return {"status": {"conditions": [*conditions, stamped(found, wanted)], "admissionChecks": checks or None}}

        await self._client.update(path, evicted)

    async def try_evicting(self, victim: Eviction) -> None:
        """Raises if the server would refuse."""
        async with self._slots:
            await self._post(victim, dry_run=True)

    def needs_trial(self, victim: Eviction) -> bool:
        """Whether `evict` changes the pod first."""
        return _is_of_job(self._cache.pod(victim.key))

    async def evict(self, victim: Eviction) -> bool:
        """False if it has gone already."""
        async with self._slots:
            is_untracked = self.needs_trial(victim) and await self._track(victim.key, victim.uid, False)
            try:
                return await self._post(victim, dry_run=False)
            except ApiError:
                if is_untracked:
                    await self._track(victim.key, victim.uid, True)
                raise

    async def undo_unfinished_evictions(self) -> None:
        """An earlier leader may have ended between the two steps of `evict`."""
        rows = (row for entry in self._cache.entries.values() for row in entry.rows)
        for pod in [row for row in rows if type(row) is Pod and _EVICTING in row.labels]:
            if pod.state in ("active", "succeeded") and _is_of_job(pod):
                await self._track(key_of(pod), pod.uid, True)

    async def _track(self, pod: Key, uid: str | None, is_tracked: bool) -> bool:
        change = "finalizers" if is_tracked else "$deleteFromPrimitiveList/finalizers"
        patch = {"metadata": {"uid": uid, change: [_TRACKING], "labels": {_EVICTING: None if is_tracked else "true"}}}
        try:
            await self._client.send_retrying("PATCH", PODS.path(*pod[1:]), patch, content_type=STRATEGIC)
        except ApiError as error:
            if error.status not in (404, 409):
                logs.warning("could not change a pod's finalizer", namespace=pod.namespace, pod=pod.name, error=error)
            return False
        return True

    async def _post(self, victim: Eviction, dry_run: bool) -> bool:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": victim.pod},
            "deleteOptions": {"preconditions": {"uid": victim.uid}},
        }
        path, retries = PODS.path(victim.namespace, victim.pod, "eviction"), self._client.retries()
        conflicts = 0
        while True:
            try:
                await self._client.send("POST", path, body, query={"dryRun": "All"} if dry_run else None)
                return True
            except ApiError as error:
                if error.status == 404 or (error.status == 409 and "UID" in str(error)):
                    return False
                conflicts += error.status == 409
                is_conflict = error.status == 409 and conflicts < ATTEMPTS
                is_final = error.transient and "budget" in str(error).lower()
                if is_final or not await retries.allow(error, endless=is_conflict):
                    raise
