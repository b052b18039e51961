"""Print the topology as a tree, or convert it for Kueue or Volcano.

Conversions are written as manifests. Nothing is changed in any cluster.
"""

import argparse
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import gangpack

from ...adapters import topologies
from ...engine.plan.columns import rows
from ...engine.plan.messages import level_title
from .. import options
from ..cluster import add_files_or_cluster, load_files_or_cluster
from ..output import Cell, report, write_manifests, write_table
from ..tables import records, write_tables


def configure(parser: argparse.ArgumentParser) -> None:
    add_files_or_cluster(parser)
    options.add_output(parser, "kueue", "hypernodes", "labels")
    parser.add_argument("--tree", metavar="NAME", help="read this tree: labels, hypernodes, or a Topology's name")
    parser.add_argument("--nodes", action="store_true", help="list the nodes in the tree too")
    parser.add_argument("--name", default="default", help="the name of the Topology of -o kueue")


def run(args: argparse.Namespace) -> int:
    if (
        args.output in ("labels", "hypernodes")
        and args.tree
        and (args.tree == "hypernodes") != (args.output == "labels")
    ):
        raise gangpack.InputError(f"--tree {args.tree} is made of {args.output} already")
    scheduler = load_files_or_cluster(args)
    if args.output == "json":
        write_tables(nodes=scheduler.topology(args.tree))
    elif args.output == "table":
        nodes = records(scheduler.topology(args.tree))
        write_table(("DOMAIN", "LEVEL", "NODES", "GPUS", "FREE"), _lines("cluster", "cluster", nodes, 0, args.nodes))
    else:
        write_manifests(_converted(scheduler, args))
    return 0


def _converted(scheduler: gangpack.Scheduler, args: argparse.Namespace) -> list[dict[str, Any]]:
    tree = args.tree or ("hypernodes" if args.output == "labels" else "labels")
    places = dict(rows(scheduler.topology(tree), "node", "domains"))
    if args.output == "hypernodes":
        return topologies.to_hypernodes(places)
    if args.output == "labels":
        return topologies.to_nodes(topologies.as_labels(places))
    if tree == "hypernodes" or not (args.tree or any(places.values())):
        places = topologies.as_labels(dict(rows(scheduler.topology(args.tree), "node", "domains")))
        report("the nodes also need the labels that -o labels writes")
    return topologies.to_topology(places, args.name)


def _lines(name: str, level: str, nodes: list[Any], depth: int, with_nodes: bool) -> Iterator[tuple[Cell, ...]]:
    indent = "  " * depth
    yield indent + name, level, len(nodes), sum(each.gpus for each in nodes), sum(each.free for each in nodes)
    if levels := list(nodes[0].domains)[depth:] if nodes else []:
        for value, inside in groupby(nodes, lambda each: each.domains[levels[0]]):
            yield from _lines(value or "(none)", level_title(levels[0]), list(inside), depth + 1, with_nodes)
    elif with_nodes:
        yield from ((f"{indent}  {each.node}", "node", 1, each.gpus, each.free) for each in nodes)
