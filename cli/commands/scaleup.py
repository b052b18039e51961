"""Say how many nodes of which pool, and in which domains, would start the waiting gangs.

New nodes are copies of each pool's usual node. They are tried on a copy of the cluster, and nobody is evicted.
"""

import argparse
from collections import Counter

from ...analysis.scaling.scale_up import NOTHING, OTHER
from ...engine.plan.columns import rows, values
from ...engine.plan.words import counted, qualified
from .. import options
from ..cluster import add_files_or_cluster, load_files_or_cluster
from ..output import write_table
from ..tables import records, write_tables


def configure(parser: argparse.ArgumentParser) -> None:
    add_files_or_cluster(parser)
    options.add_scheduler_name(parser)
    options.add_output(parser)
    options.add_now(parser)
    parser.add_argument("--queue", metavar="NAME", help="only the gangs of this queue, and of those under it")
    parser.add_argument(
        "--template", action="append", metavar="PATH", help="a Node of a pool that has none yet (may be repeated)"
    )


def run(args: argparse.Namespace) -> int:
    found = load_files_or_cluster(args).scale_up(args.queue, templates=args.template, now=args.now)
    if args.output == "json":
        write_tables(nodes=found.nodes, gangs=found.gangs)
        return 0
    if found.nodes.num_rows:
        write_table(("POOL", "DOMAIN", "NODES", "GPUS", "WITHIN QUOTA"), rows(found.nodes, *found.nodes.column_names))
        print()
    if stuck := [each for each in records(found.gangs) if each.needs == OTHER]:
        lines = [(qualified(each.namespace, each.name), f"{each.reason}: {each.message}") for each in stuck]
        write_table(("GANG", "WHY NO NODE HELPS"), lines)
        print()
    needs = Counter(values(found.gangs, "needs"))
    parts = (f"{n:,} can start now" if what == NOTHING else f"{n:,} short of {what}" for what, n in needs.items())
    nodes, gpus = (sum(values(found.nodes, name)) for name in ("nodes", "gpus"))
    summary = f"Add {counted(nodes, 'node')} with {counted(gpus, 'GPU')}. Waiting gangs: {', '.join(parts)}."
    if args.queue and needs:
        summary += " The gangs of other queues are assumed to take no room."
    print(summary if needs else "No gang is waiting.")
    return 0
