"""Copies what a cycle decided out of the engine's arrays, which go on changing."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..admission.resource_quotas import LimitName
from ..cache.cache import Cache
from ..nodes.frozen import FrozenNodes
from ..nodes.tree import Tree
from ..queues.quota import Column
from ..storage.arrays import Array, Arrays
from ..storage.store import Id
from . import schemas
from .columns import gathered, index_lists, numbers
from .devices import Held, held_by
from .outcomes import Page, look_up, whole_page

_EVICTION_REASONS = np.array(["Preempted", "Reclaimed", "Released"], object)
_NO_BINDINGS = pa.Table.from_batches([], schemas.BINDINGS)
_NO_EVICTIONS = pa.Table.from_batches([], schemas.EVICTIONS)


class Placed(NamedTuple):
    """Bindings or nominations. Those of one gang are contiguous."""

    table: pa.Table
    gangs: Array
    nodes: Array
    flags: Array


@dataclass
class Snapshot:
    bindings: Placed
    nominations: Placed
    evictions: pa.Table
    #: For each row of the `gangs` table, its record's index. `outcomes` and `gang_statuses` go with it.
    gangs: Array
    page: Page
    trees: tuple[Tree, ...]
    #: These lists only ever grow.
    resources: list[str]
    quota_nodes: list[tuple[Id, Column]]
    hard_limits: list[LimitName]
    now: float
    nodes: FrozenNodes
    #: By quota node: what it has left once the plan is carried out, and the quota node whose limit that is.
    quota_left: Array
    ceilings: Array
    clock: int
    devices: Held | None

    @cached_property
    def _found(self) -> tuple[Array, Array]:
        return look_up(self.page, self.gangs)

    @property
    def outcomes(self) -> Array:
        return self._found[0]

    @property
    def gang_statuses(self) -> Array:
        return self._found[1]

    def outdated(self) -> Array:
        """Which gangs this cycle skipped although something has changed since their last turn."""
        outcomes = self.outcomes
        found: Array = (outcomes["cycle"] != self.page.cycle) & (outcomes["clock"] != self.clock % 2**32)
        return found


def _pod_columns(arrays: Arrays, pods: Array) -> list[pa.Array]:
    texts = arrays.texts
    names = gathered(texts.name, pods, texts.number[pods])
    return [gathered(texts.namespace, pods), names, gathered(texts.uid, pods), gathered(texts.gang, pods)]


def placed(cache: Cache, pods: Array, has_known_cards: Array | bool = True) -> Placed:
    arrays = cache.arrays
    if not len(pods):
        return Placed(_NO_BINDINGS, pods, pods, pods)
    found = cache.kernel.describe(pods)
    nodes = found["node"]
    columns = [
        *_pod_columns(arrays, pods),
        gathered(arrays.texts.pod_set, pods),
        numbers(arrays.texts.rank[pods], pa.int32()),
        gathered(arrays.node_names, nodes),
        index_lists(found["cards"] * has_known_cards),
    ]
    table = pa.Table.from_arrays(columns, schema=schemas.BINDINGS)
    return Placed(table, found["gang"], nodes, found["flags"])


def _evictions(arrays: Arrays, evictions: Array) -> pa.Table:
    if not len(evictions):
        return _NO_EVICTIONS
    preemptors, rows = np.unique(evictions["preemptor"], return_inverse=True)
    names = np.array(
        [arrays.gang_statuses[gang].row.name if gang >= 0 else None for gang in preemptors.tolist()], object
    )
    columns = [
        *_pod_columns(arrays, evictions["pod"]),
        gathered(arrays.node_names, evictions["node"]),
        gathered(names, rows),
        gathered(_EVICTION_REASONS, evictions["reason"]),
    ]
    return pa.Table.from_arrays(columns, schema=schemas.EVICTIONS)


def take_snapshot(
    cache: Cache,
    gangs: Array,
    bindings: Array,
    nominations: Array,
    evictions: Array,
    now: float,
    page: Page | None = None,
) -> Snapshot:
    arrays = cache.arrays
    return Snapshot(
        placed(cache, bindings),
        placed(cache, nominations),
        _evictions(arrays, evictions),
        gangs,
        page or whole_page(arrays, gangs),
        tuple(cache.cluster.trees),
        cache.resources.names,
        cache.quota_nodes.names,
        cache.sources.hard_limits.names,
        now,
        cache.cluster.nodes.frozen(),
        *cache.kernel.quota_left(),
        int(arrays.header["clock"][0]),
        held_by(cache, bindings),
    )
