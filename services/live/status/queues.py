"""Reports the queues: as metrics, and where gangpack admits, in the status of ClusterQueues and LocalQueues."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any

import pyarrow as pa

from ....adapters.kueue.marks import CLUSTER_QUEUE
from ....engine.model.rows import Key, Route, short_kind
from ....engine.storage.store import name_in
from ..apiserver.client import MERGE, Client
from ..apiserver.objects import timestamp
from ..cache.cache import InformerCache
from ..metrics import Metrics
from .outbox import Outbox
from .workloads import VERSION, Phase, Workloads

Json = dict[str, Any]


class Queues:
    """Owns the status that was last written to each queue."""

    def __init__(
        self, client: Client, cache: InformerCache, workloads: Workloads, outbox: Outbox, metrics: Metrics
    ) -> None:
        self._client, self._cache, self._workloads = client, cache, workloads
        self._outbox, self._metrics = outbox, metrics
        self._written: dict[Key, tuple[str, Json]] = {}

    def report(self, table: pa.Table) -> None:
        """`table` is that of `Scheduler.queues`."""
        rows, metrics = table.to_pylist(), self._metrics
        metrics.quota.clear()
        metrics.usage.clear()
        for row in (row for row in rows if row["resource"]):
            labels = "/".join(filter(None, (row["namespace"], row["name"]))), row["flavor"] or "", row["resource"]
            unit = 1000 if row["resource"] == "cpu" else 1
            metrics.usage.labels(*labels).set(row["used"] / unit)
            if row["quota"] is not None:
                metrics.quota.labels(*labels).set(row["quota"] / unit)
        if self._workloads.is_on:
            self._write_all([row for row in rows if row["kind"] == short_kind(CLUSTER_QUEUE)])

    def retry(self, names: set[tuple[str, str]]) -> None:
        """The last writes to objects of these names have failed."""
        if names:
            self._written = {key: written for key, written in self._written.items() if key[1:] not in names}

    def _write_all(self, rows: list[Json]) -> None:
        states, usage = {row["name"]: row["state"] for row in rows}, _usage(rows)
        counts: Counter[tuple[Key, Phase]] = Counter(self._workloads.counts)
        statuses: dict[Key, Json] = {}
        for key, route in self._cache.queueing.items():
            if type(route) is Route and route.queue.startswith(CLUSTER_QUEUE):
                queue = Key(CLUSTER_QUEUE, "", name_in(route.queue))
                state = route.problem.reason if route.problem else states.get(queue.name, "Invalid")
                statuses[key] = self._status(key, counts, state)
                counts[queue, "Pending"] += counts[key, "Pending"]
                counts[queue, "Admitted"] += counts[key, "Admitted"]
        for name, state in states.items():
            key = Key(CLUSTER_QUEUE, "", name)
            statuses[key] = self._status(key, counts, state) | dict.fromkeys(
                ("flavorsReservation", "flavorsUsage"), usage[name]
            )
        before, self._written = self._written, {}
        for key, status in statuses.items():
            if (entry := self._cache.entries.get(key)) and entry.resource.version == VERSION:
                self._written[key] = entry.uid, status
                if before.get(key) != self._written[key]:
                    path = entry.resource.path(key.namespace, key.name, "status")
                    send = partial(self._client.send_retrying, "PATCH", path, {"status": status}, content_type=MERGE)
                    self._outbox.add(key, "status", send)

    def _status(self, key: Key, counts: Counter[tuple[Key, Phase]], state: str) -> Json:
        active = {"type": "Active", "status": str(state == "Open"), "reason": "Ready" if state == "Open" else state}
        last = self._written[key][1]["conditions"][0] if key in self._written else {}
        since = last["lastTransitionTime"] if last.get("status") == active["status"] else timestamp()
        return {
            "pendingWorkloads": counts[key, "Pending"],
            "reservingWorkloads": counts[key, "Admitted"],
            "admittedWorkloads": counts[key, "Admitted"],
            "conditions": [active | {"message": "by gangpack", "lastTransitionTime": since}],
        }


def _usage(rows: list[Json]) -> defaultdict[str, list[Json]]:
    by_flavor: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    for row in (row for row in rows if row["flavor"]):
        unit = "m" if row["resource"] == "cpu" else ""
        amounts = {"total": f"{row['used']}{unit}", "borrowed": f"{row['borrowed']}{unit}"}
        by_flavor[row["name"], row["flavor"]].append({"name": row["resource"], **amounts})
    usage: defaultdict[str, list[Json]] = defaultdict(list)
    for (queue, flavor), resources in by_flavor.items():
        usage[queue].append({"name": flavor, "resources": resources})
    return usage
