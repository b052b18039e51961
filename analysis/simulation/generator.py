"""Seeded jobs and node failures."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...engine.errors import InputError
from .draws import JOBS, OUTAGES, stream
from .study import Study
from .trace import trace_table
from .world import World

#: How often each number of GPUs is asked for. Those over a quarter of the cluster are left out.
SIZES = {1: 350, 2: 150, 4: 120, 8: 180, 16: 80, 32: 60, 64: 35, 128: 15, 256: 7, 512: 2, 1024: 1}
MEDIAN_DURATION = 3600.0
DURATIONS = (60.0, 2 * 86400.0)
MOST_OUTAGES = 10_000_000


class Outage(NamedTuple):
    start: float
    end: float
    node: int


def generate(study: Study, world: World) -> pa.Table:
    """Poisson arrivals with log-normal durations. The n-th tenant submits one n-th as many jobs as the first."""
    settings, layout, draws = study.generator, world.layout, stream(study.seed, JOBS)
    count = settings.jobs
    sizes = [size for size in SIZES if size <= max(1, layout.total // 4)]
    weights = np.array([SIZES[size] for size in sizes])
    gpus = draws.choice(sizes, count, p=weights / weights.sum())
    durations = np.clip(draws.lognormal(np.log(MEDIAN_DURATION), 1.2, count), *DURATIONS).round()
    gaps = draws.exponential(1, count)
    period = float((gpus * durations).sum()) / (settings.load * layout.total)
    names = list(study.quotas) or world.tenants() or [f"tenant-{number + 1}" for number in range(settings.tenants)]
    activity = 1 / np.arange(1, len(names) + 1)
    tenants = draws.choice(len(names), count, p=activity / activity.sum())
    node = int(layout.gpus.max())
    elastic = (draws.uniform(size=count) < settings.elastic) & (gpus > node)
    return trace_table(
        job=[f"job-{number}" for number in range(count)],
        submit=(np.cumsum(gaps) * period / gaps.sum()).round(),
        duration=durations,
        gpus=gpus,
        tenant=[names[tenant] for tenant in tenants.tolist()],
        priority=(draws.uniform(size=count) < settings.urgent).astype(np.int64),
        min_gpus=np.where(elastic, np.maximum(gpus // 4, node), gpus),
    )


def outages(study: Study, nodes: int, horizon: float) -> list[Outage]:
    """Failures up to the horizon, in order. A node that is down does not fail."""
    if study.failures is None:
        return []
    expected = nodes * horizon / study.failures.interval
    if expected > MOST_OUTAGES:
        raise InputError(f"failures: interval: gives {expected:.3g} failures; the limit is {MOST_OUTAGES:,}")
    draws = stream(study.seed, OUTAGES)
    starts = np.sort(draws.uniform(0, horizon, draws.poisson(expected)))
    found, back = [], [-1.0] * nodes
    for start, node in zip(starts.tolist(), draws.randint(nodes, size=len(starts)).tolist(), strict=True):
        if start > back[node]:
            back[node] = start + study.failures.repair
            found.append(Outage(start, back[node], node))
    return found
