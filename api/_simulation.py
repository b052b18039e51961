from collections.abc import Callable
from typing import TYPE_CHECKING

import pyarrow as pa
from gangpack.adapters import reader

if TYPE_CHECKING:
    from concurrent.futures import Executor


def simulate(
    *traces: object,
    study: object = None,
    cluster: object = None,
    executor: "Executor | None" = None,
    progress: Callable[[int, int], object] | None = None,
) -> dict[str, pa.Table]:
    """Replay traces, or generated jobs, under each policy of a study. Returns the tables of results by name.

    A trace is a CSV or Parquet file, an Arrow table, the output of `sacct`, or an export of Jobs or Workloads.
    `study` is a file or a mapping. `cluster` is anything that `read` takes.
    Replays run on `executor`, or else one after another in this process. `progress` is called with the
    jobs that have been replayed and their total.
    """
    from gangpack.analysis.simulation.combining import combine
    from gangpack.analysis.simulation.experiment import cluster_config, perform_all, tasks_of
    from gangpack.analysis.simulation.traces.jobs import read_trace
    from gangpack.analysis.simulation.traces.study import read_study
    from gangpack.engine.devices.resolver import idle_cluster

    settings = read_study(study)
    config = cluster_config(settings)
    rows = None if cluster is None else idle_cluster(reader.read(cluster, config=config).rows(), config.gpu_resource)
    tasks = tasks_of(settings, read_trace(traces, config) if traces else None, rows)
    return combine(tasks, perform_all(tasks, executor, progress or (lambda done, total: None)))
