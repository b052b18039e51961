"""What the commands that talk to a cluster share."""

import argparse
from importlib.util import find_spec
from typing import TYPE_CHECKING

import gangpack

from ..engine.errors import InputError
from . import options
from .output import report

if TYPE_CHECKING:
    from ..services.live.apiserver.credentials import Credentials


def add_cluster(parser: argparse.ArgumentParser) -> None:
    default = "default: $KUBECONFIG, else the pod's service account, else ~/.kube/config"
    parser.add_argument("--kubeconfig", metavar="FILE", help=default)
    parser.add_argument("--context", metavar="NAME", help="a context of the kubeconfig")


def load_credentials(args: argparse.Namespace, *other_modules: str) -> "Credentials":
    """First checks that the `live` extra is installed, with any other modules of it that the command needs."""
    if missing := [name for name in ("kubernetes", "aiohttp", *other_modules) if find_spec(name) is None]:
        raise InputError(f"this command needs {', '.join(missing)}: pip install '.[live]'")
    from ..services.live.apiserver.credentials import Credentials

    return Credentials(args.kubeconfig, args.context)


def read_cluster(args: argparse.Namespace, config: gangpack.Config) -> bytes:
    """The cluster's scheduling objects, as one List."""
    credentials = load_credentials(args)
    import asyncio

    from ..services.live.snapshot.snapshot import snapshot

    return asyncio.run(snapshot(credentials, config, report))


def add_files_or_cluster(parser: argparse.ArgumentParser) -> None:
    """The arguments that `load_files_or_cluster` reads. No cluster is contacted unless one is named."""
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a file or folder of manifests, or - for stdin")
    parser.add_argument("--kubeconfig", metavar="FILE", help="read this live cluster, with any PATH on top of it")
    parser.add_argument("--context", metavar="NAME", help="read this context of the kubeconfig")
    options.add_config(parser)


def is_live(args: argparse.Namespace) -> bool:
    return args.kubeconfig is not None or args.context is not None


def load_files_or_cluster(args: argparse.Namespace, config: gangpack.Config | None = None) -> gangpack.Scheduler:
    config = config or options.load_config(args)
    live = is_live(args)
    if not live and not args.paths:
        raise InputError("give the cluster as a PATH, or with --kubeconfig or --context")
    scheduler = gangpack.Scheduler(config, partial=not live)
    if live:
        scheduler.apply(read_cluster(args, config))
    if args.paths:
        scheduler.apply(*args.paths)
    return scheduler
