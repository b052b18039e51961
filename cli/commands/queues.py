"""Show the queue tree, with quota, use, borrowing, share and waiting gangs.

The figures are those of the input as it stands, before any gang is placed.
"""

import argparse
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ...engine.plan.words import qualified
from .. import options
from ..cluster import add_files_or_cluster, load_files_or_cluster
from ..output import Cell, write_table
from ..tables import records, write_tables

HEADER = ("QUEUE", "KIND", "STATE", "WAITING", "SHARE", "FLAVOR", "RESOURCE", "QUOTA", "LIMIT", "USED", "BORROWED")
BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")


def configure(parser: argparse.ArgumentParser) -> None:
    add_files_or_cluster(parser)
    options.add_scheduler_name(parser)
    options.add_output(parser)


def run(args: argparse.Namespace) -> int:
    table = load_files_or_cluster(args).queues()
    if args.output == "json":
        write_tables(queues=table)
    elif table.num_rows:
        write_table(HEADER, lines(records(table)))
    else:
        print("There are no queues.")
    return 0


def lines(rows: list[Any]) -> Iterator[list[Cell]]:
    for _, group in groupby(rows, lambda row: (row.kind, row.namespace, row.name)):
        for index, row in enumerate(group):
            name = "  " * row.depth + qualified(row.namespace, row.name)
            share = None if row.share is None else f"{row.share:.3g}"
            queue: list[Cell] = [name, row.kind.partition(".")[0], row.state, row.waiting, share]
            amounts = (quantity(row.resource, amount) for amount in (row.quota, row.limit, row.used, row.borrowed))
            yield [*([" "] * len(queue) if index else queue), row.flavor, row.resource, *amounts]


def quantity(resource: str, amount: int | None) -> str | None:
    """An exact amount, as a manifest would write it."""
    if amount is None:
        return None
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    power = 0
    if resource.endswith(("memory", "storage")) or resource.startswith("hugepages-"):
        while amount and amount % 1024 == 0:
            amount //= 1024
            power += 1
    return f"{amount}{BINARY_SUFFIXES[power]}"
