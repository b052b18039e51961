"""The experiment of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), on Alibaba's 2023 GPU trace."""

import csv
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

NODE_LIST = "openb_node_list_gpu_node.csv"
#: Pods arrive until they have asked for this much of the cluster's GPUs.
OVERLOAD = 1.3


class Machine(NamedTuple):
    cpu_milli: int
    memory_mib: int
    gpus: int
    model: str


class Task(NamedTuple):
    cpu_milli: int
    memory_mib: int
    gpus: int
    #: Thousandths of each of those GPUs.
    milli: int
    models: tuple[str, ...]

    @property
    def demand(self) -> int:
        return self.gpus * self.milli


class Trial(NamedTuple):
    #: Their order settles ties.
    machines: list[Machine]
    #: In order of arrival.
    tasks: list[Task]


def pod_list(folder: Path, name: str) -> Path:
    return folder / f"openb_pod_list_{name}.csv"


def _read(path: Path, numbers: Sequence[str], text: str) -> Iterator[tuple[list[int], str]]:
    """Each row's numbers, and a text whose column may be absent."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file, restval="")
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        if missing := [name for name in numbers if name not in reader.fieldnames]:
            raise ValueError(f"line 1: has no column {missing[0]}; it must name the columns, with commas between")
        for row in reader:
            cells = [row[name].strip() for name in numbers]
            if not any(cells):
                continue
            for name, cell in zip(numbers, cells, strict=True):
                if not re.fullmatch("[0-9]{1,9}", cell):
                    raise ValueError(f"line {reader.line_num}: {name}: {cell!r:.40} is not a whole number")
            yield [int(cell) for cell in cells], row.get(text, "").strip()


def read_machines(path: Path) -> list[Machine]:
    rows = _read(path, ("cpu_milli", "memory_mib", "gpu"), "model")
    return [Machine(cpu, memory, gpus, model) for (cpu, memory, gpus), model in rows]


def read_tasks(path: Path) -> list[Task]:
    rows = _read(path, ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"), "gpu_spec")
    tasks = [
        Task(cpu, memory, gpus, milli, tuple(sorted(set(models.split("|")) - {""})))
        for (cpu, memory, gpus, milli), models in rows
    ]
    if odd := next((task for task in tasks if task.milli > 1000 or (task.gpus > 1 and task.milli < 1000)), None):
        raise ValueError(f"gpu_milli: {odd.gpus} x {odd.milli} is neither whole GPUs nor a part of one")
    return tasks


def capacity(machines: Sequence[Machine]) -> int:
    return 1000 * sum(machine.gpus for machine in machines)


def draw(machines: Sequence[Machine], tasks: Sequence[Task], seed: int) -> Trial:
    """Shuffles both lists, then adds random tasks at the end, or deletes some, to reach the overload."""
    chance = random.Random(seed)
    arrivals = chance.sample(tasks, len(tasks))
    excess = sum(task.demand for task in tasks) - OVERLOAD * capacity(machines)
    if excess > 0:
        while excess > 0:
            excess -= arrivals.pop(chance.randrange(len(arrivals))).demand
    else:
        while excess + (task := chance.choice(tasks)).milli <= 0:
            arrivals.append(task)
            excess += task.demand
    return Trial(chance.sample(machines, len(machines)), arrivals)


def allocation(trial: Trial, nodes: Sequence[int | None], percent: int) -> float:
    """The percentage of GPUs allocated, averaged over the steps at which the demand so far rounds to `percent`."""
    demand = np.array([task.demand for task in trial.tasks]) * 100 / capacity(trial.machines)
    placed = [node is not None for node in nodes]
    return float(np.cumsum(demand * placed)[np.round(np.cumsum(demand)) == percent].mean())


def mix_of(tasks: Sequence[Task]) -> tuple[Any, ...]:
    """The list's distribution as a `scorer_mix`. It says nothing of any order."""
    return tuple(
        {
            "gpus": task.demand / 1000,
            "cpu_milli": task.cpu_milli,
            "memory_mib": task.memory_mib,
            "models": task.models,
            "weight": count,
        }
        for task, count in sorted(Counter(tasks).items())
    )
