"""Time loading and one scheduling cycle, on a generated cluster or on your own manifests."""

import argparse
import tempfile
from pathlib import Path

import gangpack

from ...bench.production.events import MIN_NODES
from ...bench.production.timing import ROUNDS, EventTime
from ...bench.runner import Measurement, generate, measure, measure_production
from ...bench.scenarios import DEFAULT_NODES, SCENARIOS
from ...engine.plan.words import counted
from .. import options
from ..output import write_json
from ..tables import VERSION

MAX_NODES = 1_000_000


def configure(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(SCENARIOS)
    parser.add_argument("input", nargs="?", default="fleet", help=f"one of {names}, or a path (default: fleet)")
    parser.add_argument(
        "--nodes", type=options.between(1, MAX_NODES), metavar="N", help=f"a scenario's size (default: {DEFAULT_NODES})"
    )
    options.add_config(parser)
    options.add_output(parser)


def run(args: argparse.Namespace) -> int:
    result, events = measure_input(args)
    if args.output == "json":
        timed = {"events": [each._asdict() for each in events]} if events else {}
        write_json({"version": VERSION, **result._asdict(), "pods_per_second": result.pods_per_second, **timed})
    else:
        write_result(result)
        if events:
            write_events(events)
    return 0


def measure_input(args: argparse.Namespace) -> tuple[Measurement, list[EventTime]]:
    config = options.load_config(args)
    if args.input not in SCENARIOS:
        if args.nodes:
            names = ", ".join(SCENARIOS)
            raise gangpack.InputError(f"--nodes needs a scenario ({names}), and {args.input!r} is not one")
        return measure(args.input, config), []
    nodes, has_events = args.nodes or DEFAULT_NODES, args.input == "production"
    if has_events and nodes < MIN_NODES:
        raise gangpack.InputError(f"--nodes: the events of production need at least {MIN_NODES} nodes")
    chosen = config if args.config else SCENARIOS[args.input].config
    with tempfile.TemporaryDirectory(prefix="gangpack-") as folder:
        path = generate(args.input, nodes, Path(folder))
        return measure_production(path, chosen) if has_events else (measure(path, chosen), [])


def write_result(result: Measurement) -> None:
    print(f"placed       {result.scheduled:,} of {counted(result.gangs, 'gang')}, {counted(result.pods, 'pod')}")
    print(f"load         {result.load_seconds * 1000:,.1f} ms")
    print(f"cycle        {result.cycle_seconds * 1000:,.1f} ms, with the bindings table")
    print(f"gangs table  {result.gangs_table_seconds * 1000:,.1f} ms")
    print(f"speed        {result.pods_per_second:,.0f} pods per second of the cycle")
    print(f"peak memory  {result.peak_bytes / 1e6:,.0f} MB")


def write_events(events: list[EventTime]) -> None:
    print(f"\nCPU ms for the change, a cycle and its bindings, over {ROUNDS} rounds")
    print(f"{'EVENT':<20}{'MEDIAN':>10}{'WORST':>10}{'CHANGE':>10}")
    for each in events:
        times = (each.median_seconds, each.worst_seconds, each.change_seconds)
        print(f"{each.event:<20}" + "".join(f"{seconds * 1000:>10,.2f}" for seconds in times))
