"""Say when each waiting gang will start, and what it waits behind.

The present is run forward on a copy of the cluster, with pods ending as their run times pass.
"""

import argparse
import math
import time

from ...engine.plan.columns import values
from ...engine.plan.words import moment, qualified, some
from .. import options
from ..cluster import add_files_or_cluster, is_live, load_files_or_cluster
from ..output import write_table
from ..tables import records, write_tables


def configure(parser: argparse.ArgumentParser) -> None:
    add_files_or_cluster(parser)
    options.add_scheduler_name(parser)
    options.add_output(parser)
    options.add_now(parser)
    parser.add_argument(
        "--run-time", type=seconds, metavar="SECONDS", help="assume this of pods with GPUs that state no run time"
    )
    parser.add_argument("--exact", action="store_true", help="run a cycle at every end, however large the cluster")


def seconds(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise ValueError(text)
    return value


def run(args: argparse.Namespace) -> int:
    now = time.time() if args.now is None and is_live(args) else args.now
    found = load_files_or_cluster(args).forecast(now, run_time=args.run_time, exact=args.exact)
    if args.output == "json":
        write_tables(gangs=found.gangs, notes=found.notes)
    elif not found.gangs.num_rows:
        print("No gang is waiting.")
    else:
        lines = [
            (
                *(qualified(each.namespace, each.name), each.queue, each.position),
                "no estimate" if each.expected_start is None else moment(each.expected_start),
                f"{each.reason}: {each.message}" if each.expected_start is None else some(each.behind),
            )
            for each in records(found.gangs)
        ]
        write_table(("GANG", "QUEUE", "POSITION", "EXPECTED START", "WAITS BEHIND"), lines)
        print()
        write_table(["Notes"], ([note] for note in values(found.notes, "note")))
    return 0
