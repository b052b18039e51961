"""Imports point one way, and importing the package is light."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
#: Each may import only those before it.
LAYERS = ["kernels", "engine", "adapters", "analysis", "api", "services", "bench", "cli"]


def imported_layers(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        for top, folder, *_ in (f"{name}.".split(".") for name in names):
            if top == "gangpack":
                yield folder if folder in LAYERS else "api"


def test_every_form_of_import_is_seen():
    source = "import os, gangpack\nfrom .. import cli\nfrom .model import Row\ndef f(): from gangpack.bench import x"
    assert list(imported_layers(source, "gangpack.engine")) == ["api", "cli", "engine", "bench"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    upward = []
    for path in (ROOT / layer).rglob("*.py"):
        folders = path.parent.relative_to(ROOT).parts
        package = ".".join(["gangpack", *folders[layer == "api" :]])
        upward += [(path, used) for used in imported_layers(path.read_text(), package) if used not in allowed]
    assert upward == []


def test_importing_loads_nothing_heavy_and_changes_no_global_state():
    script = """
import gc, logging, os, signal, sys
def state():
    return dict(os.environ), gc.isenabled(), signal.getsignal(signal.SIGINT), list(logging.root.handlers)
before = state()
from gangpack import *
assert state() == before
assert not {"numba", "kubernetes", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
