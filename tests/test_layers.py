"""Imports point one way, modules keep to each other's public names, and importing the package is light."""

import ast
import subprocess
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
#: Each may import only those before it.
LAYERS = ["kernels", "engine", "adapters", "analysis", "api", "services", "bench", "cli"]
#: Likewise within engine/.
ENGINE = [
    "errors",
    "config",
    "model",
    "storage",
    "nodes",
    "devices",
    "queues",
    "admission",
    "volumes",
    "gangs",
    "cache",
    "scoring",
    "plan",
    "engine",
    "saving",
]
#: What a service may import of the engine and the kernels: values and pure functions, and no scheduler's state.
FOR_SERVICES = (
    "engine.errors.",
    "engine.config.",
    "engine.model.",
    "engine.plan.columns.",
    "engine.plan.words.",
    "engine.plan.admitted.",
    "engine.plan.totals.",
    "engine.plan.overfull.OVERFULL",
    "engine.storage.store.name_in",
    # The live scheduler keeps a catalog of its own, from which it writes the allocations of claims.
    "engine.devices.catalog.",
    "engine.devices.kinds.",
    "engine.devices.marks",
    "engine.devices.mechanisms",
    "engine.devices.demand.entry_name",
    "engine.devices.extended.",
    "engine.devices.joins.",
    # Likewise of volumes, which it gives to claims.
    "engine.volumes.catalog.",
    "engine.volumes.pools.",
)
#: Public names of the standard library.
PUBLIC = {"_asdict", "_exit", "_field_defaults", "_fields", "_make", "_replace"}


class Module(NamedTuple):
    #: Without `gangpack.`, as in `engine.model.rows`.
    name: str
    tree: ast.Module

    @property
    def parts(self):
        return self.name.split(".")


def parsed(name, source):
    return Module(name, ast.parse(source))


@cache
def modules(*layers):
    paths = sorted(path.relative_to(ROOT) for layer in layers for path in (ROOT / layer).rglob("*.py"))
    return [parsed(".".join(path.with_suffix("").parts), (ROOT / path).read_text()) for path in paths]


def imports(module):
    """The full name of each thing that it imports from gangpack. The top of the package is `api`."""
    package = ".".join(["gangpack", *module.parts[module.parts[0] == "api" : -1]])
    for node in ast.walk(module.tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{source}.{alias.name}" for alias in node.names]
        else:
            continue
        for top, *rest in (name.split(".") for name in names):
            if top == "gangpack":
                yield ".".join(rest if rest and rest[0] in LAYERS else ["api", *rest])


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in PUBLIC


def private_imports(module):
    """The modules of api/ are private to the package's users, not to each other."""
    for name in imports(module):
        layer, *rest = name.split(".")
        if any(map(is_private, rest[layer == module.parts[0] == "api" :])):
            yield name


def is_self(node):
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


def foreign_attributes(module):
    """The private attributes that it uses on other objects than `self`, and that none of its own classes has."""
    nodes = list(ast.walk(module.tree))
    used = [node for node in nodes if isinstance(node, ast.Attribute) and is_private(node.attr)]
    own = {node.attr for node in used if is_self(node.value)}
    for member in (member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body):
        own.add(getattr(member, "name", None) or getattr(getattr(member, "target", None), "id", None))
    return sorted({node.attr for node in used} - own)


def undocumented_state(module):
    """The classes that set attributes of their instances and have no docstring."""
    for node in ast.walk(module.tree):
        if isinstance(node, ast.ClassDef) and not ast.get_docstring(node):
            attributes = (each for each in ast.walk(node) if isinstance(each, ast.Attribute))
            if any(is_self(each.value) and isinstance(each.ctx, ast.Store) for each in attributes):
                yield node.name


def found_by(check, *layers):
    return [f"{module.name}: {each}" for module in modules(*layers) for each in check(module)]


def test_the_checks_see_what_they_look_for():
    module = parsed(
        "engine.sample",
        """
import os, gangpack
from .. import cli
from .model import Row, _hidden
def f(other):
    from gangpack.bench import x
    return other._theirs, other._mine, other._method(), other._replace(), other.__dict__
class Stateful:
    def _method(self): self._mine = 1
class Stateless:
    def method(self): return self.value
""",
    )
    assert list(imports(module)) == ["api", "cli", "engine.model.Row", "engine.model._hidden", "bench.x"]
    assert list(private_imports(module)) == ["engine.model._hidden"]
    assert foreign_attributes(module) == ["_theirs"]
    assert list(undocumented_state(module)) == ["Stateful"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    assert not found_by(lambda module: [name for name in imports(module) if name.split(".")[0] not in allowed], layer)


def test_imports_point_one_way_within_the_engine():
    def upward(module):
        for name in imports(module):
            layer, folder, *_ = name.split(".")
            if layer == "engine" and ENGINE.index(folder) > ENGINE.index(module.parts[1]):
                yield name

    assert not found_by(upward, "engine")


def test_services_reach_a_schedulers_state_only_through_its_public_class():
    def internal(module):
        core = (name for name in imports(module) if name.startswith(("engine.", "kernels.", "analysis.")))
        return [name for name in core if not name.startswith(FOR_SERVICES)]

    assert not found_by(internal, "services")


def test_no_module_imports_a_private_name():
    assert not found_by(private_imports, *LAYERS)


def test_no_module_uses_the_private_attributes_of_another():
    assert not found_by(foreign_attributes, *LAYERS)


def test_every_stateful_class_has_a_docstring():
    assert not found_by(undocumented_state, *LAYERS)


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
