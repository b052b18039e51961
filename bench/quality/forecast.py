"""Forecasts now and then during a replay, and compares each expected start with the one that follows."""

import argparse
import math

import numpy as np
from gangpack.analysis.forecast import forecast
from gangpack.analysis.simulation.experiment import Task, tasks_of
from gangpack.analysis.simulation.replay import Replay
from gangpack.analysis.simulation.trace import jobs_of
from gangpack.analysis.simulation.traces.jobs import read_trace
from gangpack.analysis.simulation.traces.study import read_study
from gangpack.engine.plan.columns import rows

#: What the replay assumes of jobs.
RUN_TIMES = {"exact run times": {"estimate_factor": 1, "communication": 0}, "estimates of 1 to 2 times": {}}


def waits(task: Task) -> np.ndarray:
    """A row per forecast and waiting job: the hours that it was expected to wait from then on, and that it did."""
    jobs = jobs_of(task.trace, task.study, int(task.world.layout.gpus.max()))
    replay, expected = Replay(task.world, task.study, task.policy, jobs, []), []

    def look_ahead(_: int) -> None:
        fork = replay.driver.fork()
        now, starts = fork.now, rows(forecast(fork, None, math.inf).gangs, "name", "expected_start")
        expected.extend((int(name), now, start) for name, start in starts)

    replay.run(look_ahead)
    return np.array([(start - now, replay.runs[number].start - now) for number, now, start in expected]) / 3600


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quality.forecast", description=__doc__)
    parser.add_argument("trace", nargs="*", help="default: generated jobs")
    parser.add_argument("--nodes", type=int, default=128)
    arguments = parser.parse_args()
    trace = read_trace(arguments.trace) if arguments.trace else None
    for title, jobs in RUN_TIMES.items():
        study = {"cluster": {"nodes": arguments.nodes}, "jobs": jobs, "policies": ["fifo", "best-effort", "balanced"]}
        for task in tasks_of(read_study(study), trace, None):
            expected, actual = waits(task).T
            median, high = np.percentile(abs(expected - actual), [50, 90])
            print(
                f"{task.name}, {title}: {len(actual):,} estimates, median wait {np.median(actual):.1f} h, "
                f"error {median:.1f} h (p90 {high:.1f} h), started in time {np.mean(actual <= expected + 1 / 60):.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
