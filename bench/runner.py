"""Times one load and the first cycle after it."""

import resource
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import gangpack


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
    started = perf_counter()
    scheduler = load(source, config)
    loaded = perf_counter()
    plan = cycle(scheduler)
    planned = perf_counter()
    gangs = plan.gangs
    explained = perf_counter()
    return Measurement(
        gangs=gangs.num_rows,
        scheduled=gangs["state"].to_pylist().count("Scheduled"),
        pods=plan.bindings.num_rows,
        load_seconds=loaded - started,
        cycle_seconds=planned - loaded,
        gangs_table_seconds=explained - planned,
        peak_bytes=peak_bytes(resource.RUSAGE_SELF),
    )


def peak_bytes(who: int) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
