"""Writes the status of pods and groups, where it differs from what the cluster shows."""

import time
from collections import OrderedDict
from functools import partial
from typing import Any

from ....engine.model.rows import Key
from ....engine.model.status import NEEDS_NODES
from ..apiserver.client import MERGE, STRATEGIC, ApiError, Client
from ..apiserver.objects import Details, stamped
from ..cache.cache import InformerCache
from ..cache.indexes import Entry
from ..options import Options
from .events import MESSAGE_LIMIT, REWORD_INTERVAL
from .outbox import Outbox
from .statuses import ESTIMATE

VOLCANO_GROUP = "PodGroup.scheduling.volcano.sh"
GROUP_KINDS = (VOLCANO_GROUP, "PodGroup.scheduling.k8s.io", "CompositePodGroup.scheduling.k8s.io")
_CONFLICT_RETRY = 3


class Conditions:
    """Owns the times of its recent writes, oldest first, which hold back a write that would only reword one."""

    def __init__(self, client: Client, cache: InformerCache, outbox: Outbox, options: Options) -> None:
        self._client, self._cache, self._outbox = client, cache, outbox
        #: Nodes that a ProvisioningRequest asks for must not be added a second time.
        self._scales_up = options.provisioning_class is None
        self._written: OrderedDict[Key, float] = OrderedDict()

    def pod_waits(self, key: Key, reason: str, message: str, nominated: str | None) -> None:
        entry = self._cache.entries[key]
        if entry.details is None or entry.details.spec.scheduling_gates:
            return
        # Autoscalers add nodes for pods that are `Unschedulable`.
        shown = "Unschedulable" if self._scales_up and reason in (*NEEDS_NODES, "Preempting") else reason
        if self._cache.gates.hides_gates_of(key):
            shown, nominated = "SchedulingGated", None
        wanted = _condition("PodScheduled", "False", shown)
        wanted["message"] = f"{reason}: {message}"[:MESSAGE_LIMIT]
        if self._differs(key, entry.details, wanted) or (entry.details.status.nominated_node_name or None) != nominated:
            status = {"conditions": [stamped(entry.details, wanted)], "nominatedNodeName": nominated}
            self._outbox.add(key, "status", partial(self._patch_pod, key, entry, status))

    def group(self, key: Key, reason: str | None, message: str) -> None:
        """With no reason, the group is scheduled."""
        self._outbox.add(key, "status", partial(self._patch_group, key, reason, message[:MESSAGE_LIMIT]))

    def enqueue(self, key: Key) -> None:
        """Volcano's Job controller makes no pods for a group that is still Pending."""
        entry = self._cache.entries[key]
        if entry.details is not None and entry.details.status.phase in ("", "Pending"):
            self._outbox.add(key, "status", partial(self._patch, key, entry, "", {"phase": "Inqueue"}, MERGE))

    def prune(self) -> None:
        limit = time.monotonic() - REWORD_INTERVAL
        while self._written and next(iter(self._written.values())) < limit:
            self._written.popitem(last=False)

    def _differs(self, key: Key, details: Details, wanted: dict[str, Any]) -> bool:
        found = details.condition(wanted["type"])
        if (found.get("status"), found.get("reason")) != (wanted["status"], wanted["reason"]):
            return True
        message = str(found.get("message"))
        if _gist(message) != _gist(wanted["message"]):
            return True
        return message != wanted["message"] and key not in self._written

    async def _patch_pod(self, key: Key, entry: Entry, status: dict[str, Any]) -> None:
        if self._cache.entries.get(key) is entry:
            await self._patch(key, entry, "status", status, STRATEGIC)

    async def _patch_group(self, key: Key, reason: str | None, message: str) -> None:
        """Its controller writes it too, so after a conflict this starts again from the newest copy."""
        for attempt in range(_CONFLICT_RETRY):
            entry = self._cache.entries.get(key)
            if entry is None or entry.details is None:
                return
            status = self._group_status(key, entry, entry.details, reason, message)
            try:
                if status:
                    # Volcano's definition has no status subresource.
                    await self._patch(key, entry, "" if key.kind == VOLCANO_GROUP else "status", status, MERGE)
                return
            except ApiError as error:
                if error.status != 409:
                    raise
                await error.back_off(attempt)

    def _group_status(
        self, key: Key, entry: Entry, details: Details, reason: str | None, message: str
    ) -> dict[str, Any]:
        status: dict[str, Any] = {}
        if key.kind == VOLCANO_GROUP:
            wanted = _condition("Unschedulable" if reason else "Scheduled", "True", reason or "Scheduled")
            replaced = {"Unschedulable", "Scheduled"}
            if details.status.phase in ("", "Pending") or (not reason and details.status.phase == "Inqueue"):
                status["phase"] = "Inqueue" if reason else "Running"
        else:
            name = entry.resource.kind + ("Scheduled" if entry.resource.version == "v1alpha2" else "InitiallyScheduled")
            if details.condition(name).get("status") == "True":  # It never goes back.
                return {}
            wanted = _condition(name, "False", "Unschedulable") if reason else _condition(name, "True", "Scheduled")
            replaced = {name}
        wanted["message"] = f"{reason or 'Scheduled'}: {message}"
        if self._differs(key, details, wanted):
            others = [found for found in details.status.conditions or () if found.get("type") not in replaced]
            status["conditions"] = [*others, stamped(details, wanted)]
        return status

    async def _patch(self, key: Key, entry: Entry, subresource: str, status: dict[str, Any], content_type: str) -> None:
        # The version keeps a late report from overwriting a binding.
        body = {"metadata": {"resourceVersion": entry.version}, "status": status}
        path = entry.resource.path(key.namespace, key.name, subresource)
        await self._client.send_retrying("PATCH", path, body, content_type=content_type)
        self._written[key] = time.monotonic()
        self._written.move_to_end(key)


def _condition(kind: str, status: str, reason: str) -> dict[str, Any]:
    return {"type": kind, "status": status, "reason": reason}


def _gist(message: str) -> tuple[str, bool]:
    return message.partition(":")[0], ESTIMATE in message
