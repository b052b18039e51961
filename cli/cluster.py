"""What the commands that talk to a cluster share."""

import argparse
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..engine.errors import InputError
from .output import report

if TYPE_CHECKING:
    from ..adapters.live.credentials import Credentials


def add_cluster(parser: argparse.ArgumentParser) -> None:
    default = "default: $KUBECONFIG, else the pod's service account, else ~/.kube/config"
    parser.add_argument("--kubeconfig", metavar="FILE", help=default)
    parser.add_argument("--context", metavar="NAME", help="a context of the kubeconfig")


def load_credentials(args: argparse.Namespace) -> "Credentials":
    if missing := [name for name in ("kubernetes", "aiohttp", "prometheus_client") if find_spec(name) is None]:
        raise InputError(f"this command needs {', '.join(missing)}: pip install 'gangpack[live]'")
    from ..adapters.live.credentials import Credentials

    return Credentials(args.kubeconfig, args.context)


def read_cluster(args: argparse.Namespace) -> bytes:
    """The cluster's scheduling objects, as one List."""
    credentials = load_credentials(args)
    import asyncio

    from ..adapters.live.snapshot import snapshot

    return asyncio.run(snapshot(credentials, report))
