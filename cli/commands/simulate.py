"""Replay a trace of jobs through the engine, and compare policies.

Without a trace, jobs are generated. Without --cluster, the nodes are equal and the racks even.
"""

import argparse
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import gangpack
import pyarrow as pa
from msgspec import structs

from ...adapters.config_file import read_config
from ...adapters.files.atomic import write_atomically
from ...analysis import html
from ...analysis.simulation.comparison import Tables, conclusion, sections
from ...analysis.simulation.study import MOST_GPUS, POLICIES, Policy, Study, Sweep
from ...analysis.simulation.traces.jobs import read_weights
from ...analysis.simulation.traces.study import policy_named, read_study
from ...engine.plan.columns import values
from .. import executors, options
from ..cluster import is_live, read_cluster
from ..output import write_table
from ..tables import VERSION, write_tables

#: Seconds before a progress bar appears.
BAR_DELAY = 2.0


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "traces",
        nargs="*",
        metavar="TRACE",
        help="jobs as CSV, Parquet, output of sacct -P or an export, or - for stdin",
    )
    add("--study", metavar="FILE", help="the cluster, policies, network and failures, as YAML or JSON")
    add("--policy", action="append", metavar="NAME", help=f"one of the study's, or {', '.join(POLICIES)} (repeatable)")
    add("--config", action="append", metavar="FILE", help="compare these engine settings too (repeatable)")
    add("--cluster", action="append", metavar="PATH", help="manifests of nodes and queues")
    add("--kubeconfig", metavar="FILE", help="read the nodes and queues of this live cluster")
    add("--context", metavar="NAME", help="read this context of the kubeconfig")
    add("--nodes", action="extend", type=sizes, metavar="N,...", help="the cluster's size, or several to compare")
    add("--quotas", metavar="FILE", help="a CSV or Parquet file with the columns tenant and weight")
    add("--seed", type=options.between(0, 2**32 - 1), metavar="N", help="for all that is drawn at random (default: 0)")
    add("--sweep", action="store_true", help="find the communication share at which requiring each level pays")
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--workers", type=options.between(1, 1024), metavar="N", help="local processes (default: one per core)"
    )
    place.add_argument("--dask", metavar="ADDRESS", help="run the replays on the Dask cluster with this scheduler")
    options.add_report(parser)
    add("--parquet", type=Path, metavar="FOLDER", help="write each table there as a Parquet file")
    options.add_output(parser)


def sizes(text: str) -> list[int]:
    return [options.between(1, MOST_GPUS)(each.strip()) for each in text.split(",")]


def load_study(args: argparse.Namespace) -> Study:
    """The study file, with what the flags say in place of its own settings."""
    study = read_study(args.study)
    policies = {name: study.policies.get(name) or policy_named(name) for name in args.policy or ()} or study.policies
    for path in args.config or ():
        name = Path(path).stem
        policies = policies | {path if name in policies else name: Policy(config=read_config(path))}
    return structs.replace(
        study,
        policies=policies,
        seed=study.seed if args.seed is None else args.seed,
        sizes=tuple(args.nodes or study.sizes),
        quotas=read_weights(args.quotas) if args.quotas else study.quotas,
        sweep=study.sweep or (Sweep() if args.sweep else None),
    )


def executor_for(args: argparse.Namespace, study: Study) -> AbstractContextManager[Executor | None]:
    if args.dask:
        return executors.on_dask(args.dask)
    workers = args.workers or executors.cores()
    if workers > 1 and (study.sweep or len(study.policies) > 1 or len(study.sizes) > 1):
        return executors.in_processes(workers)
    return nullcontext()


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ...analysis.simulation.experiment import cluster_config

    study = load_study(args)
    # A long replay should not end in finding that its results have nowhere to go.
    if args.report:
        html.check_possible(args.report)
    if args.parquet:
        args.parquet.mkdir(parents=True, exist_ok=True)
    cluster = [read_cluster(args, cluster_config(study)), *(args.cluster or ())] if is_live(args) else args.cluster
    bar = tqdm(unit=" jobs", unit_scale=True, delay=BAR_DELAY, miniters=0, disable=None, leave=False)

    def progress(done: int, total: int) -> None:
        bar.total = total
        bar.update(done - bar.n)

    with bar, executor_for(args, study) as executor:
        tables = gangpack.simulate(*args.traces, study=study, cluster=cluster, executor=executor, progress=progress)
    if args.parquet:
        write_parquet(tables, args.parquet)
    if args.report:
        html.write_simulation(args.report, tables)
    if args.output == "json":
        write_tables(**tables)
    else:
        _write_comparison(tables)
    return 0


def write_parquet(tables: dict[str, pa.Table], folder: Path) -> None:
    from pyarrow import parquet

    metadata = {"version": str(VERSION), "notes": "\n".join(values(tables["notes"], "note"))}
    for name, table in tables.items():
        buffer = pa.BufferOutputStream()
        parquet.write_table(table.replace_schema_metadata(metadata), buffer)
        write_atomically(folder / f"{name}.parquet", buffer.getvalue().to_pybytes(), private=False)


def _write_comparison(tables: Tables) -> None:
    for section in sections(tables):
        print(section.title)
        write_table(section.header, section.rows)
        print()
    write_table(["Conclusion"], ([line] for line in conclusion(tables)))
    print()
    write_table(["Notes"], ([note] for note in values(tables["notes"], "note")))
