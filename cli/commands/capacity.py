"""Count how many more pods of each shape fit in each domain.

The table sums up each level; --level lists one level's domains.
"""

import argparse
from collections import defaultdict

import gangpack
import pyarrow as pa

from .. import options
from ..output import report, write_table
from ..tables import rows, values, write_tables


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_input(parser)
    options.add_output(parser)
    parser.add_argument(
        "--shape",
        action="append",
        type=requests,
        metavar="RESOURCE=AMOUNT,...",
        help="a pod's requests (may be repeated; default: the shapes of the waiting pods)",
    )
    parser.add_argument("--level", help="show only the domains of this level")


def requests(text: str) -> dict[str, str]:
    shape: dict[str, str] = {}
    for item in text.split(","):
        resource, _, amount = (part.strip() for part in item.partition("="))
        if not resource or not amount:
            raise argparse.ArgumentTypeError(f"{text!r} is not like nvidia.com/gpu=8,cpu=24")
        if resource in shape:
            raise argparse.ArgumentTypeError(f"{resource!r} is listed twice")
        shape[resource] = amount
    return shape


def run(args: argparse.Namespace) -> int:
    table = options.load_scheduler(args).capacity(args.shape)
    if not table.num_rows:
        report("no pods are waiting: name a shape with --shape")
    elif args.level is not None:
        table = one_level(table, args.level)
    if args.output == "json":
        write_tables(capacity=table)
    elif args.level is None:
        write_levels(table)
    else:
        write_table(("SHAPE", "DOMAIN", "NODES", "PODS"), rows(table, "shape", "domain", "nodes", "pods"))
    return 0


def one_level(table: pa.Table, wanted: str) -> pa.Table:
    levels = values(table, "level")
    if wanted not in levels:
        raise gangpack.InputError(f"--level: {wanted!r} is not one of {', '.join(dict.fromkeys(levels))}")
    return table.filter([level == wanted for level in levels])


def write_levels(table: pa.Table) -> None:
    counts: dict[tuple[str, str], list[int]] = defaultdict(list)
    for shape, level, pods in rows(table, "shape", "level", "pods"):
        counts[shape, level].append(pods)
    write_table(
        ("SHAPE", "LEVEL", "DOMAINS", "WITH ROOM", "MOST IN ONE"),
        ((*key, len(pods), len(pods) - pods.count(0), max(pods)) for key, pods in counts.items()),
    )
