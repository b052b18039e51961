"""Shared inputs, and a summary of the figures that stand beside the timings."""

import functools
import subprocess
import sys

import pytest
from gangpack.bench.runner import generate
from gangpack.bench.scenarios import DEFAULT_NODES

NOTES = pytest.StashKey[dict]()
# In a process of its own, since the time depends on what else the collector has to scan.
YARDSTICK = """
import json, sys, timeit
text = open(sys.argv[1], "rb").read()
print(1000 * sorted(timeit.repeat(lambda: json.loads(text), "gc.enable()", number=1, repeat=3))[1])
"""


def pytest_addoption(parser):
    parser.addoption(
        "--nodes",
        type=int,
        default=DEFAULT_NODES,
        help="the size of test_production, test_growth and test_gangs_table, from 500 up; the others have one size",
    )


@pytest.fixture(scope="session")
def nodes(request):
    return request.config.getoption("--nodes")


@pytest.fixture(scope="session")
def scenario_file(tmp_path_factory):
    once = functools.cache(functools.partial(generate, folder=tmp_path_factory.mktemp("scenarios")))
    return lambda name, nodes=DEFAULT_NODES: once(name, nodes)


@pytest.fixture(autouse=True)
def notes(benchmark, request, scenario_file):
    """Figures to report, in the summary and in --benchmark-json. A yardstick follows each, as machines drift."""
    figures = request.config.stash.setdefault(NOTES, {}).setdefault(request.node.name, benchmark.extra_info)
    yield figures
    figures["json_loads_ms"] = float(subprocess.check_output([sys.executable, "-c", YARDSTICK, scenario_file("fleet")]))


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("beside the timings")
    for name, figures in config.stash.get(NOTES, {}).items():
        terminalreporter.line(f"{name}: " + ", ".join(f"{key}={round(value, 2):,}" for key, value in figures.items()))
