"""Plan where waiting gangs go, and say why the others wait.

Nothing is changed in any cluster.
"""

import argparse
from pathlib import Path

import gangpack
import pyarrow as pa

from ...analysis import html
from ...engine.plan.columns import values
from .. import options
from ..cluster import add_files_or_cluster, load_files_or_cluster
from ..output import report, write_manifests
from ..plan_table import write_plan
from ..tables import report_warnings, write_tables

TABLES = ("bindings", "nominations", "evictions", "gangs", "warnings", "devices")


def configure(parser: argparse.ArgumentParser) -> None:
    add_files_or_cluster(parser)
    options.add_scheduler_name(parser)
    options.add_output(parser, "bindings", "kueue")
    options.add_now(parser)
    parser.add_argument("--history", type=Path, metavar="FILE", help="usage history to read, if it exists, and update")
    parser.add_argument("--fail-on-pending", action="store_true", help="exit with status 1 if any gang waits")
    options.add_report(parser)


def run(args: argparse.Namespace) -> int:
    if args.report:
        html.check_possible(args.report)
    config = options.load_config(args)
    scheduler = load_files_or_cluster(args, config)
    if args.history:
        restore_history(scheduler, args.history)
    plan = scheduler.schedule(now=args.now)
    if args.history:
        save_history(scheduler, args.history)
    report_warnings(plan.warnings)
    if args.report:
        forecast = scheduler.forecast()
        more = {"nodes": scheduler.occupancy(), "queues": scheduler.queues(), "forecast": forecast.gangs}
        html.write_schedule(args.report, tables_of(plan) | more | {"notes": forecast.notes}, config.gpu_resource)
    write(plan, args.output)
    return int(args.fail_on_pending and any(state != "Scheduled" for state in values(plan.gangs, "state")))


def restore_history(scheduler: gangpack.Scheduler, path: Path) -> None:
    try:
        scheduler.restore_history(path.read_bytes())
    except FileNotFoundError:
        return
    except gangpack.InputError as error:
        raise gangpack.InputError(f"{path}: {problem}" for problem in error.problems) from None


def save_history(scheduler: gangpack.Scheduler, path: Path) -> None:
    try:
        scheduler.save_history(path)
    except OSError as error:
        # The error itself names a temporary file.
        raise gangpack.InputError(f"{path}: {error.strerror}") from None


def tables_of(plan: gangpack.Plan) -> dict[str, pa.Table]:
    return {name: getattr(plan, name) for name in TABLES}


def write(plan: gangpack.Plan, output: str) -> None:
    if output == "table":
        write_plan(plan)
    elif output == "json":
        write_tables(**tables_of(plan))
    else:
        items = plan.to_kubernetes() if output == "bindings" else plan.to_kueue()
        write_manifests(items)
        if output == "bindings" and len(items) < plan.bindings.num_rows:
            report(f"{plan.bindings.num_rows - len(items):,} of the planned pods do not exist yet, and get no Binding")
