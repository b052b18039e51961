"""Runs FGD's experiment through the engine. Run `python -m bench.fgd FOLDER` in a checkout."""

import argparse
import csv
import statistics
import sys
from pathlib import Path

import gangpack

from . import protocol
from .replay import replay

#: Each policy's scorer. Only `learned` is not told the mix.
POLICIES = {
    "best-fit": f"{__package__}.rivals:best_fit",
    "fgd": f"{__package__}.rivals:fgd",
    "pack": "pack",
    "spread": "spread",
    "fragmentation": "fragmentation",
    "learned": "fragmentation",
}
#: Pods per cycle for `learned`. They count as seen once applied, so this is how far ahead it can see.
LEARNING_STEP = 10
LOADS = (90, 100, 130)
#: The authors' means at 100% demand, which ours must come this close to.
PUBLISHED = {
    "best-fit": {"default": 92.86, "gpushare60": 89.06, "gpuspec25": 85.67, "multigpu30": 94.57},
    "fgd": {"default": 95.23, "gpushare60": 91.25, "gpuspec25": 93.91, "multigpu30": 96.36},
}
TOLERANCE = 0.4


def measure(name: str, policy: str, tasks: list[protocol.Task], trials: list[protocol.Trial]) -> bool:
    """Prints one row. Returns false if it is too far from a published figure."""
    learns = policy == "learned"
    config = gangpack.Config(scorer=POLICIES[policy], scorer_mix=() if learns else protocol.mix_of(tasks))
    # Numba is imported and the scorer compiled once per process, which is not a cost of any one run.
    replay(trials[0]._replace(tasks=trials[0].tasks[:10]), config, 10)
    runs = [replay(trial, config, LEARNING_STEP if learns else len(trial.tasks)) for trial in trials]
    shares = {
        load: [protocol.allocation(trial, run.nodes, load) for trial, run in zip(trials, runs, strict=True)]
        for load in LOADS
    }
    published = PUBLISHED.get(policy, {}).get(name)
    close = published is None or abs(statistics.mean(shares[100]) - published) <= TOLERANCE
    print(
        f"{name:12} {policy:14} {statistics.mean(len(trial.tasks) for trial in trials):6.0f}",
        *(f"{statistics.mean(shares[load]):6.2f}" for load in LOADS),
        f"{statistics.pstdev(shares[100]):5.2f} {statistics.median(run.seconds for run in runs):8.2f}",
        "" if published is None else f" {published:.2f}{'' if close else ' MISSED'}",
        flush=True,
    )
    return close


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.fgd", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds {protocol.NODE_LIST} and openb_pod_list_*.csv")
    parser.add_argument("--lists", nargs="+", default=list(PUBLISHED["fgd"]), metavar="NAME")
    parser.add_argument("--policies", nargs="+", default=list(POLICIES), choices=POLICIES)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args(argv)
    if arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    lists = {}
    try:
        machines = protocol.read_machines(path := arguments.folder / protocol.NODE_LIST)
        if not protocol.capacity(machines):
            parser.error(f"{path}: no node has a GPU")
        for name in arguments.lists:
            lists[name] = protocol.read_tasks(path := protocol.pod_list(arguments.folder, name))
            if not any(task.demand for task in lists[name]):
                parser.error(f"{path}: no pod asks for a GPU")
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"{path}: {error}")
    print(f"{'list':12} {'policy':14} {'pods':>6}", *(f"{load:5}%" for load in LOADS), "   sd  seconds  published")
    results = []
    for name, tasks in lists.items():
        trials = [protocol.draw(machines, tasks, seed) for seed in range(arguments.seeds)]
        results += [measure(name, policy, tasks, trials) for policy in arguments.policies]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
