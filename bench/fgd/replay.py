"""Offers a trial's pods to a Scheduler, one after another."""

import functools
import time
from collections.abc import Sequence
from typing import NamedTuple

import gangpack
from gangpack.engine.model.rows import Cards, Node, Pod, Requirement, Shape
from gangpack.engine.scoring.mix import MODEL_LABEL

from .protocol import Machine, Task, Trial

GPU = "nvidia.com/gpu"


class Replay(NamedTuple):
    #: Each pod's node, or null if it was dropped.
    nodes: list[int | None]
    #: CPU seconds in gangpack, from making the Scheduler to reading its last bindings.
    seconds: float


def _amounts(amounts: dict[str, int]) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(pair for pair in amounts.items() if pair[1]))


def _node(place: int, machine: Machine) -> Node:
    amounts = {"cpu": machine.cpu_milli, "memory": machine.memory_mib << 20, GPU: machine.gpus, "pods": 1001}
    return Node(name=f"{place:06}", labels={MODEL_LABEL: machine.model}, allocatable=_amounts(amounts))


@functools.cache
def _shape(task: Task) -> Shape:
    gpus, share = divmod(task.demand, 1000)
    return Shape(
        requests=_amounts({"cpu": task.cpu_milli, "memory": task.memory_mib << 20, GPU: gpus}),
        selector=(Requirement(MODEL_LABEL, "In", task.models),) if task.models else (),
        cards=Cards(milli=share) if share else None,
    )


def replay(trial: Trial, config: gangpack.Config, step: int) -> Replay:
    """Applies `step` pods before each cycle, which tries each once, in order. Those that fit nowhere are deleted."""
    nodes = [_node(place, machine) for place, machine in enumerate(trial.machines)]
    pods = [Pod(name=str(place), shape=_shape(task), created=place) for place, task in enumerate(trial.tasks)]
    bound: dict[str, str] = {}
    dropped: Sequence[Pod] = ()
    start = time.process_time()
    scheduler = gangpack.Scheduler(config)
    scheduler.apply(gangpack.Batch.from_rows(nodes))
    for first in range(0, len(pods), step):
        if dropped:
            scheduler.delete(gangpack.Batch.from_rows(dropped))
        offered = pods[first : first + step]
        scheduler.apply(gangpack.Batch.from_rows(offered))
        bindings = scheduler.schedule().bindings
        bound.update(zip(bindings["pod"].to_pylist(), bindings["node"].to_pylist(), strict=True))
        dropped = [pod for pod in offered if pod.name not in bound]
    seconds = time.process_time() - start
    return Replay([int(bound[pod.name]) if pod.name in bound else None for pod in pods], seconds)
