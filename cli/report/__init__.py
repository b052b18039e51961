"""One HTML page that needs nothing else to be read. Plotly is imported only when a page is written."""

import argparse
from importlib.util import find_spec
from pathlib import Path

import gangpack

from ...adapters.files.atomic import write_atomically
from ..comparison import Tables


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an HTML page with charts and a map")


def check_possible(path: Path) -> None:
    if find_spec("plotly") is None:
        raise gangpack.InputError("--report needs plotly: pip install '.[report]'")
    if (path.exists() and not path.is_file()) or not path.resolve().parent.is_dir():
        raise gangpack.InputError(f"--report: {path} is not a file in a folder that exists")


def write_simulation(path: Path, tables: Tables) -> None:
    from .simulation import simulation_page

    write_atomically(path, simulation_page(tables).encode(), private=False)


def write_schedule(path: Path, scheduler: gangpack.Scheduler, plan: gangpack.Plan) -> None:
    from ...engine.simulation.occupancy import occupancy
    from .schedule import schedule_page

    write_atomically(path, schedule_page(plan, occupancy(scheduler._engine)).encode(), private=False)
