"""Save a cluster's scheduling objects for offline use.

Environment variables, commands, secrets and unrelated annotations are left out.
"""

import argparse
import sys
from pathlib import Path

from ...adapters.files.atomic import write_atomically
from ..cluster import add_cluster, read_cluster
from ..options import add_config, load_config


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", default="-", metavar="FILE", help="default: standard output")
    add_cluster(parser)
    add_config(parser)


def run(args: argparse.Namespace) -> int:
    data = read_cluster(args, load_config(args))
    if args.path == "-":
        sys.stdout.buffer.write(data)
    elif (path := Path(args.path)).exists() and not path.is_file():
        path.write_bytes(data)  # A pipe or a device must not be replaced.
    else:
        write_atomically(path, data)
    return 0
