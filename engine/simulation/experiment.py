"""A study as independent replays, and their results put side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from ..config import Config
from ..errors import InputError
from ..model import Row
from .generator import generate, outages
from .replay import Replay
from .results import TABLES, Results
from .stage import quotas_of
from .study import POLICIES, Policy, Study
from .trace import DEFAULT_TENANT, jobs_of
from .world import World, world_of

Tables = dict[str, pa.Table]
#: In a sweep, the level of the replay that requires none.
NO_LEVEL = "none"
#: Seconds between reports of progress while other processes work.
_HEARTBEAT = 1.0


class Task(NamedTuple):
    """One replay, with all that another process needs for it."""

    world: World
    trace: pa.Table
    study: Study
    policy: Policy
    #: The policy's name, or in a sweep the level that is required.
    name: str
    #: In a sweep, the communication share of every job.
    communication: float | None = None


def perform(task: Task, progress: Callable[[int], object] | None = None) -> Tables:
    layout, study = task.world.layout, task.study
    jobs = jobs_of(task.trace, study, int(layout.gpus.max()))
    if task.communication is not None:
        jobs = [structs.replace(job, communication=task.communication) for job in jobs]
    horizon = max(job.submit + job.duration for job in jobs)
    replay = Replay(task.world, study, task.policy, jobs, outages(study, len(layout.nodes), horizon))
    replay.run(progress)
    results = Results(replay, quotas_of(study, layout.total))
    if task.communication is None:
        return {name: _labelled(make(results), policy=task.name) for name, make in TABLES.items()}
    return {"sweep": _labelled(results.summary(), level=task.name, communication=task.communication)}


def _labelled(table: pa.Table, **labels: str | float) -> pa.Table:
    for place, (name, value) in enumerate(labels.items()):
        table = table.add_column(place, name, pa.repeat(value, len(table)))
    return table


def perform_all(
    tasks: Sequence[Task], executor: Executor | None, progress: Callable[[int, int], object]
) -> list[Tables]:
    size = len(tasks[0].trace)
    total = size * len(tasks)
    progress(0, total)
    if executor is None:
        return [perform(task, partial(_tell, progress, place * size, total)) for place, task in enumerate(tasks)]
    futures = [executor.submit(perform, task) for task in tasks]
    try:
        running = set(futures)
        while running:
            done, running = wait(running, _HEARTBEAT, FIRST_COMPLETED)
            for future in done:
                future.result()
            progress(total - len(running) * size, total)
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def _tell(progress: Callable[[int, int], object], before: int, total: int, arrived: int) -> None:
    progress(before + arrived, total)


def cluster_config(study: Study) -> Config:
    """The policies share one cluster, so what one of them says about reading it holds for all."""
    settings = {}
    for key in ("levels", "gpu_resource"):
        stated = {getattr(policy.config, key) for policy in study.policies.values()} - {getattr(Config(), key)}
        if len(stated) > 1:
            raise InputError(f"policies: config: {key}: must be the same in every policy that sets it")
        if stated:
            settings[key] = stated.pop()
    return Config(**settings)


def tasks_of(study: Study, trace: pa.Table | None, cluster: Sequence[Row] | None) -> list[Task]:
    policies = study.policies or {"best-effort": POLICIES["best-effort"]}
    first = next(iter(policies.values()))
    world = world_of(study, cluster, cluster_config(study))
    for name, policy in policies.items():
        world.layout.span_named(policy.level, f"policies: {name}: level")
    if trace is None:
        trace = generate(study, world)
    tasks = [Task(world, trace, study, policy, name) for name, policy in policies.items()]
    if study.sweep:
        variants = {NO_LEVEL: structs.replace(first, locality="prefer") if first.locality == "require" else first}
        for level in study.sweep.levels or world.layout.levels:
            world.layout.span_named(level, "sweep: levels")
            variants[level] = structs.replace(first, locality="require", level=level)
        shares = sorted(set(study.sweep.communication))
        tasks += [Task(world, trace, study, each, name, share) for name, each in variants.items() for share in shares]
    return tasks


def break_even(shares: Sequence[float], gains: Sequence[float]) -> float | None:
    """The share above which the gain stays positive, interpolated between the two replays around it."""
    if gains[-1] <= 0:
        return None
    for (high, won), (low, lost) in pairwise(reversed(list(zip(shares, gains, strict=True)))):
        if lost <= 0:
            return low + (high - low) * -lost / (won - lost)
    return shares[0]


def _break_even_table(sweep: pa.Table) -> pa.Table:
    times: dict[str, dict[float, float]] = {}
    for row in sweep.to_pylist():
        times.setdefault(row["level"], {})[row["communication"]] = row["completion_mean"] or 0.0
    free = times.pop(NO_LEVEL)
    found = [break_even(list(free), [free[share] - own[share] for share in free]) for own in times.values()]
    return pa.table({"level": list(times), "communication": pa.array(found, pa.float64())})


def _notes(task: Task, summary: pa.Table) -> list[str]:
    trace, settings = task.trace, task.study.jobs
    notes = ["Communication time, cross-rack traffic and the stretch of spread-out gangs are modelled, not measured."]
    if missing := trace["communication"].null_count:
        notes.append(f"A communication share of {settings.communication:g} was assumed for {missing:,} of the jobs.")
    if (missing := trace["estimate"].null_count) and settings.estimate_factor is not None:
        notes.append(
            f"Run-time estimates were synthesised for {missing:,} of the jobs, "
            f"at 1 to {settings.estimate_factor:g} times the duration."
        )
    blind = [name for name, policy in task.study.policies.items() if policy.locality == "blind"]
    if blind and (strict := len(trace) - trace["required"].null_count):
        notes.append(f"Under {', '.join(blind)}, the required levels of {strict:,} of the jobs were ignored.")
    tenants = set(trace["tenant"].fill_null(DEFAULT_TENANT).unique().to_pylist())
    if task.study.quotas and (landless := tenants - set(task.study.quotas)):
        notes.append(f"{len(landless):,} of the {len(tenants):,} tenants had no quota, and could only borrow.")
    if task.study.failures:
        notes.append("Node failures were drawn at random.")
    if rejected := pc.max(summary["rejected"]).as_py():
        notes.append(f"{rejected:,} of the jobs could not run even on the empty cluster, and were left out.")
    for row in summary.to_pylist():
        if stuck := row["jobs"] - row["finished"] - row["rejected"]:
            notes.append(f"Under {row['policy']}, {stuck:,} of the jobs still waited when nothing more could happen.")
    return notes


def combine(tasks: Sequence[Task], results: Sequence[Tables]) -> Tables:
    names = dict.fromkeys(name for tables in results for name in tables)
    combined = {name: pa.concat_tables(tables[name] for tables in results if name in tables) for name in names}
    if "sweep" in combined:
        combined["break_even"] = _break_even_table(combined["sweep"])
    return combined | {"notes": pa.table({"note": _notes(tasks[0], combined["summary"])})}
