"""Offer a scheduler to programs in other languages, over Arrow Flight.

It listens on loopback unless it is given a token and TLS, and prints its address once it is ready.
"""

import argparse
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import gangpack

from ...services.flight.access import TOKEN_VARIABLE, checked_access
from .. import options
from ..output import report

_GRACE_SECONDS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    options.add_scheduler_name(parser)
    parser.add_argument("--host", default="127.0.0.1", metavar="ADDRESS", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=8815, help="default: %(default)s; 0 takes a free one")
    parser.add_argument(
        "--token-file", type=Path, metavar="FILE", help=f"what callers send; default: ${TOKEN_VARIABLE}"
    )
    parser.add_argument("--tls-cert", type=Path, metavar="FILE", help="the certificate chain, as PEM")
    parser.add_argument("--tls-key", type=Path, metavar="FILE", help="its key, as PEM")


def run(args: argparse.Namespace) -> int:
    path = args.token_file
    token = path.read_text("utf-8-sig", "replace") if path else os.environ.get(TOKEN_VARIABLE)
    access = checked_access(args.host, args.port, token and token.strip(), args.tls_cert, args.tls_key)
    scheduler = gangpack.Scheduler(options.load_config(args))
    try:
        from ...services.flight.server import Server
    except ImportError as error:
        raise gangpack.InputError(f"this command needs a pyarrow that is built with Flight: {error}") from None

    signals: list[int] = []
    server = Server(scheduler, access)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    print(access._replace(port=server.port).uri, flush=True)
    # A signal that reaches one of gRPC's threads does not wake this one.
    while not signals:
        time.sleep(0.1)
    _stop(server.shutdown)
    return 0


def _stop(shutdown: Callable[[], None]) -> None:
    """Flight waits for every open call, and a client can keep one open for ever."""
    closing = threading.Thread(target=shutdown, daemon=True)
    closing.start()
    closing.join(_GRACE_SECONDS)
    if closing.is_alive():
        report(f"calls were still open after {_GRACE_SECONDS} s, and are cut off")
        sys.stderr.flush()
        os._exit(0)
