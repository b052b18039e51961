"""The simulation's one way into the engine: rows in, and what each cycle did to jobs and nodes out."""

from typing import NamedTuple

import numpy as np

from ...engine.cache.cache import Cache
from ...engine.config import Config
from ...engine.engine import Engine
from ...engine.model.rows import Key, Row
from ...engine.storage.arrays import Array
from ...kernels import records
from .row_builder import RowBuilder
from .trace import Ask, Job

#: By the kernels' number for them.
REASONS = {
    records.BLOCKED: "Held",
    records.QUEUED: "Queued",
    records.QUOTA: "Quota",
    records.SELECTORS: "Constraints",
    records.CAPACITY: "Capacity",
    records.FRAGMENTATION: "Fragmentation",
    records.POD_RULES: "Constraints",
    records.TOPOLOGY: "Topology",
    records.SEARCH_LIMIT: "SearchLimit",
}


class Decisions(NamedTuple):
    """For each job's number, the nodes of the pods that it gained or lost."""

    started: dict[int, list[int]]
    evicted: dict[int, list[int]]
    #: Room has changed hands, so another cycle at the same instant may place more.
    unsettled: bool


class Driver:
    """Owns the engine of one replay, the map from its node slots to the layout's nodes, and the waits by reason."""

    def __init__(self, builder: RowBuilder, config: Config | None = None) -> None:
        self._engine = Engine(config or builder.config)
        self._engine.change(builder.rows())
        self._names = [node.name for node in builder.nodes]
        self._cache: Cache | None = None
        self._node_in_slot: dict[int, int] = {}
        self._listed: Array = np.zeros(0, np.int32)
        #: Seconds that gangs waited, by the kernels' reason.
        self.waited = np.zeros(records.OUT_OF_TIME + 1)

    def change(self, rows: list[Row], deleted: list[Key]) -> None:
        self._engine.change(rows, deleted)

    def cycle(self, now: float) -> Decisions:
        self._listed, bindings, nominations, evictions = self._engine.cycle(now)
        cache = self._engine.cache
        if cache is not self._cache:
            self._cache, slots = cache, cache.cluster.nodes.slots
            self._node_in_slot = {slots[name]: node for node, name in enumerate(self._names)}
        started = self._by_job(bindings.tolist()) if len(bindings) else {}
        evicted = self._by_job(evictions["pod"].tolist(), evictions["node"].tolist()) if len(evictions) else {}
        return Decisions(started, evicted, bool(evicted) or len(nominations) > 0)

    def _by_job(self, pods: list[int], former_slots: list[int] | None = None) -> dict[int, list[int]]:
        # Most cycles bind one pod, for which indexing by arrays costs several times as much.
        arrays = self._engine.cache.arrays
        by_gang: dict[int, list[int]] = {}
        gang_of, slots = arrays.pods.rows["gang"].item, former_slots or map(arrays.pods.rows["node"].item, pods)
        for pod, slot in zip(pods, slots, strict=True):
            by_gang.setdefault(gang_of(pod), []).append(self._node_in_slot[slot])
        return {int(arrays.gang_statuses[gang].row.name): nodes for gang, nodes in by_gang.items()}

    def add_waits(self, seconds: float) -> None:
        """Count a time for each gang that the last cycle left with no pod. Call it before any change."""
        self._engine.cache.kernel.add_waits(self._listed, self.waited, seconds)

    def available_gpus(self, with_fractions: bool) -> float:
        """The GPUs that are neither in use nor reserved."""
        arrays = self._engine.cache.arrays
        rests = (arrays.card_free % 1000).sum() / 1000 if with_fractions else 0
        return float(np.maximum(arrays.free[records.GPU], 0).sum() + rests)

    def fork(self) -> Engine:
        return self._engine.fork()

    def why_unschedulable(self) -> str | None:
        """Why the only gang there is cannot start, if it cannot."""
        snapshot, _ = self._engine.schedule(0.0)
        if len(snapshot.bindings.nodes):
            return None
        status = snapshot.gang_statuses[0].blocked_by
        return str(status.reason if status else REASONS[int(snapshot.outcomes["reason"][0])])


def impossible_asks(builder: RowBuilder, jobs: list[Job]) -> dict[Ask, str]:
    """Try one job of each kind alone on the empty cluster. Left in, those that fail would block a strict queue."""
    config = builder.config
    driver = Driver(
        builder, Config(levels=config.levels, gpu_resource=config.gpu_resource, suspect_nodes=config.suspect_nodes)
    )
    impossible = {}
    for ask, job in {job.ask: job for job in reversed(jobs)}.items():
        driver.change([builder.gang(0, job, None)], [])
        if reason := driver.why_unschedulable():
            impossible[ask] = reason
        driver.change([], [builder.key(0, job)])
    return impossible
