"""Propose the cheapest moves that would let a waiting gang start, or free whole domains.

Nothing is moved.
"""

import argparse

from ...analysis.defrag.defrag import NEEDLESS
from ...engine.plan.words import qualified
from .. import options
from ..cluster import add_files_or_cluster, load_files_or_cluster
from ..output import write_json, write_table
from ..tables import VERSION, records


def configure(parser: argparse.ArgumentParser) -> None:
    add_files_or_cluster(parser)
    options.add_scheduler_name(parser)
    options.add_output(parser)
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument("--gang", metavar="[NAMESPACE/]NAME", help="make room for this waiting gang")
    goal.add_argument("--level", help="free whole domains of this level (default: node)")
    options.add_now(parser)


def run(args: argparse.Namespace) -> int:
    moves = load_files_or_cluster(args).defrag(gang=args.gang, level=args.level, now=args.now)
    outcome = moves.schema.metadata[b"outcome"].decode()
    if args.output == "json":
        write_json({"version": VERSION, "outcome": outcome, "moves": records(moves)})
    elif moves.num_rows:
        lines = [
            (m.goal, qualified(m.namespace, m.pod), m.source, m.target, m.gpus, m.stalled, m.gain)
            for m in records(moves)
        ]
        write_table(("GOAL", "POD", "FROM", "TO", "GPUS", "STALLED", "GAIN"), lines)
    elif outcome == NEEDLESS:
        print("It needs no moves: it can start now." if args.gang else "It needs no moves: no domain is partly used.")
    elif args.gang:
        print("No moves were found that let it start. `gangpack explain` says what is in its way.")
    else:
        print("No helpful moves were found. Only pods that a controller would recreate can move.")
    return 0
