"""Check the topology, the hardware in it, and the gangs that run on it.

The exit status is 1 if anything is found.
"""

import argparse

import msgspec

from ...engine.plan.words import some
from .. import options
from ..cluster import add_files_or_cluster, load_files_or_cluster
from ..output import write_json, write_table
from ..tables import records, report_warnings, write_tables


def configure(parser: argparse.ArgumentParser) -> None:
    add_files_or_cluster(parser)
    options.add_output(parser, "config")
    parser.add_argument("--inventory", metavar="FILE", help="compare with this CSV list of nodes")
    parser.add_argument("--since", metavar="PATH", help="compare with this earlier snapshot")
    parser.add_argument("--ignore", action="append", default=[], metavar="CHECK", help="leave out (may be repeated)")


def run(args: argparse.Namespace) -> int:
    config = options.load_config(args)
    found = load_files_or_cluster(args, config).audit(inventory=args.inventory, since=args.since, ignore=args.ignore)
    report_warnings(found.warnings)
    if args.output == "json":
        write_tables(findings=found.findings, warnings=found.warnings)
    elif args.output == "config":
        suspects = sorted({*config.suspect_nodes, *found.suspects})
        settings, defaults = msgspec.to_builtins(config), msgspec.to_builtins(type(config)())
        changed = {key: value for key, value in settings.items() if value != defaults[key]}
        write_json({"version": config.version, **changed, "suspect_nodes": suspects})
    elif found.findings.num_rows:
        lines = [
            (each.check, each.subject, each.message + (f"; suspect: {some(each.suspects)}" if each.suspects else ""))
            for each in records(found.findings)
        ]
        write_table(("CHECK", "SUBJECT", "FINDING"), lines)
    else:
        print("No findings.")
    return int(found.findings.num_rows > 0)
