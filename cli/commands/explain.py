"""Say why a gang waits, and which changes would let it start.

Every change is tried on a copy of the cluster. For a job that has not been submitted, this says whether it would fit.
"""

import argparse

from .. import options
from ..cluster import add_files_or_cluster, load_files_or_cluster
from ..explanation import TABLES, write_explanation
from ..output import write_json
from ..tables import VERSION, records, report_warnings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="[NAMESPACE/]NAME", help="a gang, or one of its pods")
    add_files_or_cluster(parser)
    options.add_scheduler_name(parser)
    options.add_output(parser)
    options.add_now(parser)
    parser.add_argument("--fail-on-pending", action="store_true", help="exit with status 1 unless the gang fits now")


def run(args: argparse.Namespace) -> int:
    found = load_files_or_cluster(args).explain(args.name, now=args.now)
    report_warnings(found.warnings)
    if args.output == "json":
        write_json({"version": VERSION, "fits": found.fits, **{name: records(getattr(found, name)) for name in TABLES}})
    else:
        write_explanation(found)
    return int(args.fail_on_pending and not found.fits)
