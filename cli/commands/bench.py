"""Time loading and one scheduling cycle, on a generated cluster or on your own manifests."""

import argparse
import tempfile
from pathlib import Path

import gangpack

from ...bench.runner import Measurement, generate, measure
from ...bench.scenarios import DEFAULT_NODES, SCENARIOS
from ...engine.plan.words import counted
from .. import options
from ..output import write_json
from ..tables import VERSION

MAX_NODES = 1_000_000


def configure(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(SCENARIOS)
    parser.add_argument("input", nargs="?", default="fleet", help=f"one of {names}, or a path (default: fleet)")
    parser.add_argument("--nodes", type=node_count, metavar="N", help=f"a scenario's size (default: {DEFAULT_NODES})")
    options.add_config(parser)
    options.add_output(parser)


def node_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_NODES:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {MAX_NODES}")
    return int(text)


def run(args: argparse.Namespace) -> int:
    config = options.load_config(args)
    if args.input in SCENARIOS:
        with tempfile.TemporaryDirectory(prefix="gangpack-") as folder:
            path = generate(args.input, args.nodes or DEFAULT_NODES, Path(folder))
            result = measure(path, config if args.config else SCENARIOS[args.input].config)
    elif args.nodes:
        raise gangpack.InputError(f"--nodes needs a scenario ({', '.join(SCENARIOS)}), and {args.input!r} is not one")
    else:
        result = measure(args.input, config)
    if args.output == "json":
        write_json({"version": VERSION, **result._asdict(), "pods_per_second": result.pods_per_second})
    else:
        write_result(result)
    return 0


def write_result(result: Measurement) -> None:
    print(f"placed       {result.scheduled:,} of {counted(result.gangs, 'gang')}, {counted(result.pods, 'pod')}")
    print(f"load         {result.load_seconds * 1000:,.1f} ms")
    print(f"cycle        {result.cycle_seconds * 1000:,.1f} ms, with the bindings table")
    print(f"gangs table  {result.gangs_table_seconds * 1000:,.1f} ms")
    print(f"speed        {result.pods_per_second:,.0f} pods per second of the cycle")
    print(f"peak memory  {result.peak_bytes / 1e6:,.0f} MB")
