"""The cheapest moves of running pods that let a gang start, or free whole domains."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ...engine.engine import Engine
from ...engine.errors import InputError
from ...engine.plan import schemas
from ...engine.plan.columns import table_of
from ...kernels import records
from ..partition import partition_named
from ..sandbox import Sandbox
from .clearing import make_room
from .emptying import Proposal, empty_domains
from .moving import Movables

#: The `outcome` in the metadata of the table.
FOUND, NEEDLESS, NOT_FOUND = "found moves", "needs no moves", "found none"


def defrag_table(fork: Engine, gang: str | None, level: str | None, now: float | None) -> pa.Table:
    if gang is not None and level is not None:
        raise InputError("defrag: give a gang or a level, not both")
    box = Sandbox(fork, now)
    movables = Movables(box)
    if gang is None:
        domains = partition_named(box.cache, level)
        size = len(box.cache.cluster.nodes)
        free, gpus = (
            np.bincount(domains.of_node, each[records.GPU, :size]) for each in (box.arrays.free, box.arrays.allocatable)
        )
        is_needless = not ((free > 0) & (free < gpus)).any()
        proposals = empty_domains(movables, domains)
    elif box.waits(root := box.find(gang)):
        is_needless = box.would_start(root)
        proposals = [found] if not is_needless and (found := make_room(movables, root)) else []
    else:
        raise InputError(f"{gang}: it has no pod waiting")
    outcome = FOUND if proposals else NEEDLESS if is_needless else NOT_FOUND
    return table_of(schemas.MOVES, list(_lines(movables, proposals))).replace_schema_metadata({"outcome": outcome})


def _lines(movables: Movables, proposals: list[Proposal]) -> Iterator[tuple[object, ...]]:
    stalled = movables.stalled(index for each in proposals for index in each.targets)
    for goal, gain, targets in proposals:
        for index, target in targets.items():
            pod, gang = movables.row(index), movables.box.arrays.texts.gang[index]
            cost = int(movables.gpus[index])
            yield goal, pod.namespace, pod.name, gang, pod.node, target, cost, stalled.get(index, 0), gain
