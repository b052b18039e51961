"""Count how many more pods of each shape fit in each domain, and which free GPUs are wasted.

The table sums up each level; --level lists one level's domains.
"""

import argparse

import gangpack
import pyarrow as pa

from ...engine.plan.columns import numbers, rows, values
from ...engine.plan.messages import level_title
from .. import options
from ..cluster import add_files_or_cluster, load_files_or_cluster
from ..output import report, write_table
from ..tables import write_tables


def configure(parser: argparse.ArgumentParser) -> None:
    add_files_or_cluster(parser)
    options.add_scheduler_name(parser)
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
    scheduler = load_files_or_cluster(args)
    summary, gpus = scheduler.capacity_summary(args.shape), scheduler.gpus()
    if not summary.num_rows:
        report("no pods are waiting: name a shape with --shape")
    level = args.level
    if level is not None:
        level = level_named(level, list(dict.fromkeys(values(summary, "level") + values(gpus, "level"))))
        gpus = one_level(gpus, level)
    if args.output == "json":
        write_tables(capacity=scheduler.capacity(args.shape, level=level), gpus=gpus)
    elif level is None:
        write_table(("SHAPE", "LEVEL", "DOMAINS", "WITH ROOM", "MOST IN ONE"), rows(summary, *summary.column_names))
        write_gpus(one_level(gpus, "cluster"), "model")
    else:
        table = scheduler.capacity(args.shape, level=level)
        write_table(("SHAPE", "DOMAIN", "NODES", "PODS"), rows(table, "shape", "domain", "nodes", "pods"))
        write_gpus(gpus, "model", "domain")
    return 0


def level_named(name: str, levels: list[str]) -> str:
    if name in levels or not levels:
        return name
    meant = [level for level in levels if level_title(level) == name]
    if len(meant) != 1:
        raise gangpack.InputError(f"--level: {name!r} is not one of {', '.join(meant or levels)}")
    return meant[0]


def one_level(table: pa.Table, wanted: str) -> pa.Table:
    chosen = [row for row, level in enumerate(values(table, "level")) if level == wanted]
    return table.take(numbers(chosen, pa.int32()))


def write_gpus(table: pa.Table, *keys: str) -> None:
    if table.num_rows:
        amounts = ("gpus", "free", "stranded", "fragmented")
        print()
        write_table(
            [name.upper() for name in keys + amounts],
            (
                (*names, *(f"{round(amount, 2):.10g}" for amount in numbers))
                for names, numbers in zip(rows(table, *keys), rows(table, *amounts), strict=True)
            ),
        )
