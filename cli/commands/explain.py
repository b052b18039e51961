"""Say why a gang waits, and which changes would let it start.

Every change is tried on a copy of the cluster. For a job that has not been submitted, this says whether it would fit.
"""

import argparse

import gangpack

from .. import options
from ..cluster import read_cluster
from ..explanation import TABLES, write_explanation
from ..output import write_json
from ..tables import VERSION, records


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="[NAMESPACE/]NAME", help="a gang, or one of its pods")
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a file or folder of manifests, or - for stdin")
    options.add_config(parser)
    options.add_scheduler_name(parser)
    options.add_output(parser)
    parser.add_argument("--now", type=options.moment, metavar="TIME", help="the time, as RFC 3339 or Unix seconds")
    parser.add_argument("--fail-on-pending", action="store_true", help="exit with status 1 unless the gang fits now")
    parser.add_argument("--kubeconfig", metavar="FILE", help="read this live cluster, with any PATH on top of it")
    parser.add_argument("--context", metavar="NAME", help="read this context of the kubeconfig")


def run(args: argparse.Namespace) -> int:
    live = args.kubeconfig is not None or args.context is not None
    if not live and not args.paths:
        raise gangpack.InputError("give the cluster as a PATH, or with --kubeconfig or --context")
    scheduler = gangpack.Scheduler(options.load_config(args), partial=not live)
    if live:
        scheduler.apply(read_cluster(args))
    if args.paths:
        scheduler.apply(*args.paths)
    found = scheduler.explain(args.name, now=args.now)
    if args.output == "json":
        write_json({"version": VERSION, "fits": found.fits, **{name: records(getattr(found, name)) for name in TABLES}})
    else:
        write_explanation(found)
    return int(args.fail_on_pending and not found.fits)
