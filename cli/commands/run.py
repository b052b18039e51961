"""Run as a Kubernetes scheduler.

It binds the pods whose schedulerName is `gangpack`, or one of the names given, until it gets SIGTERM or SIGINT.
"""

import argparse
import gc
import re
import signal

from msgspec import structs

from ...engine.errors import InputError
from ...services.live.options import Options
from ..cluster import add_cluster, load_credentials
from ..options import add_config, add_scheduler_name, load_config

DEFAULTS = Options()
#: Live, room is held for a replacement that is on its way, so a gang that stays short has none to wait for.
REPAIR_TIMEOUT = 30.0
NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,238}[a-z0-9])?")


def configure(parser: argparse.ArgumentParser) -> None:
    add_cluster(parser)
    add_config(parser)
    add_scheduler_name(parser)
    parser.add_argument(
        "--namespace", default=DEFAULTS.namespace, help="where to keep the Lease and history (default: %(default)s)"
    )
    parser.add_argument("--listen", type=address, metavar="HOST:PORT", help="serve /metrics, /healthz and /readyz")
    parser.add_argument(
        "--mode",
        choices=("bind", "gates"),
        default="bind",
        help="with gates, also pin the pods that have the gate gangpack.io/placement, for their own scheduler to bind",
    )
    parser.add_argument(
        "--gke-gates", action="store_true", help="--mode gates, also for the gates gke.io/topology-aware-auto-*"
    )
    parser.add_argument("--admission-check", metavar="NAME", help="answer this AdmissionCheck of Kueue")
    parser.add_argument(
        "--provisioning-class", metavar="NAME", help="file ProvisioningRequests of this class for gangs that lack nodes"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="write nothing, and compare with what other schedulers do"
    )
    parser.add_argument(
        "--delete-bare-pods", action="store_true", help="also evict pods that no controller would recreate"
    )
    parser.add_argument(
        "--no-taints", action="store_true", help="do not taint nominated nodes against other schedulers' pods"
    )
    parser.add_argument(
        "--admission",
        choices=("auto", "gangpack", "kueue"),
        default=DEFAULTS.admission,
        help="who admits work in Kueue's queues (default: Kueue if its Deployment is in its namespace)",
    )
    parser.add_argument(
        "--lease-duration",
        type=lease_seconds,
        default=DEFAULTS.lease_duration,
        metavar="SECONDS",
        help="how long a standby waits for a silent leader (default: %(default)g)",
    )


def run(args: argparse.Namespace) -> int:
    config = load_config(args, repair_timeout=REPAIR_TIMEOUT)
    config = structs.replace(config, scheduler_names=config.scheduler_names or ("gangpack",))
    given = [each for each in (args.namespace, args.admission_check, args.provisioning_class) if each is not None]
    if bad := [name for name in (*config.scheduler_names, *given) if not NAME.fullmatch(name)]:
        raise InputError(f"{name!r} is not a Kubernetes name: use lower-case letters, digits, - and ." for name in bad)
    if args.admission_check and args.admission == "gangpack":
        raise InputError("--admission-check: only Kueue asks checks, so it cannot go with --admission gangpack")
    if (args.mode == "gates" or args.gke_gates) and "default-scheduler" in config.scheduler_names:
        raise InputError("--mode gates leaves binding to default-scheduler, so gangpack cannot have that name too")
    options = Options(
        namespace=args.namespace,
        listen=args.listen,
        dry_run=args.dry_run,
        delete_bare_pods=args.delete_bare_pods,
        taints=not args.no_taints,
        admission=args.admission,
        gates=args.mode == "gates" or args.gke_gates,
        gke_gates=args.gke_gates,
        admission_check=args.admission_check,
        provisioning_class=args.provisioning_class,
        lease_duration=args.lease_duration,
    )
    credentials = load_credentials(args, "prometheus_client", "uvloop")
    import asyncio

    import uvloop

    from ...services.live.service import Service
    from ..logs import log_to_standard_error

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        # Cancelled tasks keep the old copy of the cluster in cycles, and the next would come on top of it.
        await Service(config, options, on_lease_lost=gc.collect).run(credentials, stop)

    log_to_standard_error()
    # Nearly all that is allocated lives on: by default, collections take a quarter of the time to load 50,000 pods.
    gc.set_threshold(100_000)
    uvloop.run(serve())  # With uvloop's TLS, a binding costs about a fifth less CPU.
    return 0


def address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or not 0 < int(port) < 65536:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 127.0.0.1:8080, or :8080 for every interface")
    return host.strip("[]"), int(port)


def lease_seconds(text: str) -> int:
    if not text.isdecimal() or not 2 <= int(text) <= 3600:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 2 to 3600")
    return int(text)
