"""One HTML page that needs nothing else to be read. Plotly is imported only when a page is written."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa

from ...adapters.files.atomic import write_atomically
from ...engine.errors import InputError
from ..simulation.comparison import Tables


def check_possible(path: Path) -> None:
    if find_spec("plotly") is None:
        raise InputError("--report needs plotly: pip install '.[report]'")
    if (path.exists() and not path.is_file()) or not path.resolve().parent.is_dir():
        raise InputError(f"--report: {path} is not a file in a folder that exists")


def write_simulation(path: Path, tables: Tables) -> None:
    from .simulation import simulation_page

    write_atomically(path, simulation_page(tables).encode(), private=False)


def write_schedule(path: Path, plan: Mapping[str, pa.Table], gpu: str) -> None:
    """`plan` has the tables of a plan by name, and the `nodes`, `queues`, `forecast` and its `notes` after it."""
    from .schedule import schedule_page

    write_atomically(path, schedule_page(plan, gpu).encode(), private=False)
