"""Answers Kueue's AdmissionCheck: a Workload passes once gangpack holds nodes for it."""

import asyncio
from collections.abc import Iterable
from typing import Any

from ....adapters.kubernetes.annotations import GATE
from ....adapters.kueue.marks import GROUP, WORKLOAD
from ....engine.model.rows import Key
from .. import logs
from ..apiserver.client import ApiError, Client
from ..apiserver.discovery import Resource
from ..apiserver.objects import timestamp
from ..cache.cache import InformerCache
from ..options import Options

Json = dict[str, Any]
#: The `controllerName` that the AdmissionCheck must have.
CONTROLLER = GATE


class AdmissionCheck:
    """Writes the check's own status, and its state in Workloads. It keeps no state."""

    def __init__(self, client: Client, cache: InformerCache, options: Options) -> None:
        self._client, self._cache, self._interval = client, cache, options.discovery_interval
        self._name = None if options.dry_run else options.admission_check

    async def run(self) -> None:
        """Kueue uses no queue whose check is not active."""
        said = None
        while self._name:
            if served := self._cache.served.get(WORKLOAD):
                path = Resource(GROUP, served.version, "AdmissionCheck", "admissionchecks").path(
                    "", self._name, "status"
                )
                try:
                    await self._client.update(path, _activated)
                except ApiError as error:
                    if said != (said := str(error)):
                        logs.warning("could not activate the AdmissionCheck", name=self._name, error=error)
            await asyncio.sleep(self._interval if served else 0.1)

    async def pass_all(self, workloads: Iterable[Key]) -> None:
        for key in workloads:
            await self.answer(key, "Ready", "gangpack holds nodes for all its pods")

    async def answer(self, key: Key, state: str, message: str) -> None:
        """Only a pending check of a Workload that still holds its quota is changed."""
        if (entry := self._cache.entries.get(key)) is None or key not in self._cache.checks.waiting:
            return

        def answered(workload: Json) -> Json | None:
            status = workload.get("status") or {}
            checks = status.get("admissionChecks") or []
            check = next((each for each in checks if (each["name"], each["state"]) == (self._name, "Pending")), None)
            if not check or workload["metadata"]["uid"] != entry.uid or not status.get("admission"):
                return None
            if (state, message) == ("Pending", check.get("message")):
                return None
            check |= {"state": state, "message": message} | (
                {"lastTransitionTime": timestamp()} if state == "Ready" else {}
            )
            return {"status": {"admissionChecks": checks}}

        await self._client.update(entry.resource.path(key.namespace, key.name, "status"), answered)


def _activated(check: Json) -> Json | None:
    if check["spec"]["controllerName"] != CONTROLLER:
        raise ApiError(422, f"spec.controllerName: must be {CONTROLLER}")
    conditions = (check.get("status") or {}).get("conditions") or []
    others = [each for each in conditions if each["type"] != "Active"]
    if any((each["type"], each["status"]) == ("Active", "True") for each in conditions):
        return None
    active = {"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": timestamp()}
    return {"status": {"conditions": [*others, active]}}
