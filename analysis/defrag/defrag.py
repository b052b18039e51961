"""The cheapest moves of running pods that let a gang start, or free whole domains."""

from collections.abc import Iterator

import pyarrow as pa

from ...engine.engine import Engine
from ...engine.errors import InputError
from ...engine.plan import schemas
from ...engine.plan.columns import table_of
from ..partition import partition_named
from ..sandbox import Sandbox
from .clearing import make_room
from .emptying import Proposal, empty_domains
from .moving import Movables


def defrag_table(fork: Engine, gang: str | None, level: str | None, now: float | None) -> pa.Table:
    if gang is not None and level is not None:
        raise InputError("defrag: give a gang or a level, not both")
    box = Sandbox(fork, now)
    movables = Movables(box)
    if gang is None:
        proposals = empty_domains(movables, partition_named(box.cache, level))
    elif box.waits(root := box.find(gang)):
        proposals = [found] if (found := make_room(movables, root)) else []
    else:
        raise InputError(f"{gang}: it has no pod waiting")
    return table_of(schemas.MOVES, list(_lines(movables, proposals)))


def _lines(movables: Movables, proposals: list[Proposal]) -> Iterator[tuple[object, ...]]:
    stalled = movables.stalled(index for each in proposals for index in each.targets)
    for goal, gain, targets in proposals:
        for index, target in targets.items():
            pod, gang = movables.row(index), movables.box.arrays.texts.gang[index]
            cost = int(movables.gpus[index])
            yield goal, pod.namespace, pod.name, gang, pod.node, target, cost, stalled.get(index, 0), gain
