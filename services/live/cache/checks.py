"""Shows a Workload that waits for gangpack's admission check as if that had passed, so that it gets nodes."""

import time

from msgspec import Raw, json

from ....adapters.kubernetes.metadata import timestamp
from ....adapters.kueue.marks import WORKLOAD
from ....engine.model.rows import Key


class Checks:
    """Owns the list of the Workloads that hold quota and are not admitted yet, and have this check."""

    def __init__(self, name: str | None, hold_timeout: float) -> None:
        self.name, self._hold_timeout = name, hold_timeout
        #: At the start, one that has just been admitted counts too: an earlier leader held its nodes.
        self.is_listing = True
        self.waiting: set[Key] = set()

    def translated(self, key: Key, body: Raw) -> Raw:
        if self.name is None or key.kind != WORKLOAD:
            return body
        self.waiting.discard(key)
        workload = json.decode(body)
        status = workload.get("status") or {}
        check = next((each for each in status.get("admissionChecks") or () if each["name"] == self.name), None)
        holding = {each["type"]: each for each in status.get("conditions") or () if each["status"] == "True"}
        if not (check and status.get("admission")) or check["state"] not in ("Pending", "Ready"):
            return body
        admitted = timestamp(holding.get("Admitted", {}).get("lastTransitionTime"), "status.conditions")
        is_new = "Admitted" not in holding or (self.is_listing and time.time() - (admitted or 0) < self._hold_timeout)
        if is_new and holding.keys().isdisjoint(("Evicted", "Finished")):
            self.waiting.add(key)
        check["state"] = "Ready"
        return Raw(json.encode(workload))
