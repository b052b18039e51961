"""Times one load and the first cycle after it, and on `production` the events that follow."""

import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter, process_time
from typing import NamedTuple, TypeVar

import gangpack

from .export import objects_in
from .production.events import Events
from .production.timing import EventTime, Player, time_events

Loaded = TypeVar("Loaded")


class Measurement(NamedTuple):
    gangs: int
    scheduled: int
    pods: int
    load_seconds: float
    cycle_seconds: float
    gangs_table_seconds: float
    peak_bytes: int

    @property
    def pods_per_second(self) -> float:
        return self.pods / self.cycle_seconds


def generate(scenario: str, nodes: int, folder: Path) -> Path:
    """Writes a scenario from another process, whose memory does not count towards this one's peak."""
    path = folder / f"{scenario}-{nodes}.json"
    with path.open("wb") as file:
        command = [sys.executable, "-P", "-m", "gangpack.bench", scenario, f"--nodes={nodes}"]
        subprocess.run(command, stdout=file, check=True)
    return path


def load(source: str | Path | gangpack.Batch, config: gangpack.Config | None = None) -> gangpack.Scheduler:
    scheduler = gangpack.Scheduler(config, partial=True)
    scheduler.apply(source)
    return scheduler


def cycle(scheduler: gangpack.Scheduler) -> gangpack.Plan:
    """One cycle, with the tables that a caller acts on built, should the plan build them on first use."""
    plan = scheduler.schedule()
    _ = plan.bindings, plan.nominations, plan.evictions
    return plan


def measure(source: str | Path, config: gangpack.Config | None = None) -> Measurement:
    return _measure(partial(load, source, config), cycle, perf_counter)[0]


def measure_production(path: Path, config: gangpack.Config | None = None) -> tuple[Measurement, list[EventTime]]:
    """The load and first cycle, and then each event, all in CPU time."""
    first, player, plan = _measure(lambda: Player(load(path, config)), Player.cycle, process_time)
    player.settle(plan)
    return first, list(time_events(player, Events(objects_in(path), seed=1)))


def _measure(
    load: Callable[[], Loaded], cycle: Callable[[Loaded], gangpack.Plan], clock: Callable[[], float]
) -> tuple[Measurement, Loaded, gangpack.Plan]:
    started = clock()
    scheduler = load()
    loaded = clock()
    plan = cycle(scheduler)
    planned = clock()
    gangs = plan.gangs
    explained = clock()
    measurement = Measurement(
        gangs=gangs.num_rows,
        scheduled=gangs["state"].to_pylist().count("Scheduled"),
        pods=plan.bindings.num_rows,
        load_seconds=loaded - started,
        cycle_seconds=planned - loaded,
        gangs_table_seconds=explained - planned,
        peak_bytes=peak_bytes(resource.RUSAGE_SELF),
    )
    return measurement, scheduler, plan


def peak_bytes(who: int) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
