"""A study as independent replays, which any executor can run."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from msgspec import structs

from ...engine.config import Config
from ...engine.errors import InputError
from ...engine.model.rows import Row
from .generator import generate, outages
from .replay import Replay
from .results import TABLES, Results
from .row_builder import quotas_of
from .study import POLICIES, Policy, Study
from .trace import jobs_of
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
        return [
            perform(task, partial(_report_progress, progress, place * size, total)) for place, task in enumerate(tasks)
        ]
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


def _report_progress(progress: Callable[[int, int], object], before: int, total: int, arrived: int) -> None:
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
    config = cluster_config(study)
    world = world_of(study, cluster, config)
    for name, policy in policies.items():
        world.layout.span_named(policy.level, f"policies: {name}: level")
    worlds = [
        world.resized(size)
        if cluster
        else world_of(structs.replace(study, cluster=structs.replace(study.cluster, nodes=size)), None, config)
        for size in dict.fromkeys(study.sizes)
    ] or [world]
    world = worlds[0]
    if trace is None:
        trace = generate(study, world)
    tasks = [
        Task(each, trace, study, policy, f"{name}, {len(each.layout.nodes):,} nodes" if len(worlds) > 1 else name)
        for each in worlds
        for name, policy in policies.items()
    ]
    if study.sweep:
        variants = {NO_LEVEL: structs.replace(first, locality="prefer") if first.locality == "require" else first}
        for level in study.sweep.levels or world.layout.levels:
            world.layout.span_named(level, "sweep: levels")
            variants[level] = structs.replace(first, locality="require", level=level)
        shares = sorted(set(study.sweep.communication))
        tasks += [Task(world, trace, study, each, name, share) for name, each in variants.items() for share in shares]
    return tasks
