"""Compare the running gangs with where gangpack would have put them.

Each gang is taken off a copy of the cluster, planned while all others stay, and put back.
"""

import argparse

from ...engine.plan.totals import ACTUAL, PLANNED, totals
from ...engine.plan.words import qualified
from .. import options
from ..cluster import add_files_or_cluster, load_files_or_cluster
from ..output import write_table
from ..tables import write_tables

_TITLES = {
    "gangs": "Gangs started",
    "broken_levels": "Required levels broken",
    "partial_gangs": "Gangs under their minimum",
    "partial_gpu_seconds": "GPU-seconds that those have held",
    "stranded_gpus": "GPUs stranded",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_files_or_cluster(parser)
    options.add_output(parser)
    options.add_now(parser)


def run(args: argparse.Namespace) -> int:
    table = load_files_or_cluster(args).compare(now=args.now)
    if args.output == "json":
        write_tables(gangs=table)
        return 0
    if not (gangs := table.to_pylist()):
        print("No gang is running.")
        return 0
    differing = [x for x in gangs if x["domains"] != x["planned_domains"] or x["broken_levels"] or x["partial"]]
    lines = [
        (
            qualified(each["namespace"], each["name"]),
            spans(each["domains"]) + ", breaks a level" * bool(each["broken_levels"]) + ", partial" * each["partial"],
            spans(each["planned_domains"]) or f"waits ({each['reason']}): {each['message']}",
        )
        for each in differing
    ]
    if lines:
        write_table(("GANG", "ACTUAL", "GANGPACK"), lines)
        print()
    sums = totals(gangs)
    is_timed = all(each["partial_gpu_seconds"] is not None for each in gangs)
    write_table(
        ("TOTAL", "ACTUAL", "GANGPACK"),
        (
            (
                _TITLES.get(name) or f"Domains: {name.partition('/')[2]}",
                *(f"{round(sums[name, x], 1):.12g}" for x in (ACTUAL, PLANNED)),
            )
            for name in dict.fromkeys(name for name, _ in sums)
            if is_timed or name != "partial_gpu_seconds"
        ),
    )
    return 0


def spans(domains: list[tuple[str, int]]) -> str:
    return ", ".join(f"{count} {level}" for level, count in domains)
