"""What only a real process shows."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from gangpack.bench import objects

COMMAND = [sys.executable, "-P", "-m", "gangpack.cli"]


def test_version_and_usage(cli):
    assert cli("--version")[:2] == (0, f"gangpack {version('gangpack')}\n")
    assert cli("--help").line("schedule")
    assert cli().status == cli("plan").status == cli("schedule").status == 2


def test_standard_input(manifests):
    text = manifests(objects.node(0), objects.pod("lone", 1)).read_bytes()
    done = subprocess.run([*COMMAND, "schedule", "-", "-o", "json"], input=text, capture_output=True, check=True)
    assert [row["pod"] for row in json.loads(done.stdout)["bindings"]] == ["lone"]


@pytest.mark.parametrize("output", ["table", "json"])
def test_closed_pipe_is_quiet(demo, output):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "schedule", demo, "-o", output], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_text_that_the_terminal_cannot_encode(manifests):
    command = [*COMMAND, "schedule", manifests(objects.node(0), objects.pod("caf\u00e9", 1))]
    done = subprocess.run(command, env={**os.environ, "PYTHONIOENCODING": "ascii"}, capture_output=True, check=True)
    assert b"caf\\xe9" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("schedule", "pandas numba kubernetes"),
        ("schedule -o kueue", "pandas numba kubernetes"),
        ("queues", "pandas numba kubernetes"),
        ("capacity --level cluster", "pandas kubernetes"),
    ],
)
def test_commands_load_nothing_heavy_that_they_do_not_need(demo, arguments, unwanted):
    script = f"""
import sys
from gangpack.cli import main
assert main() == 0
sys.exit(", ".join(name for name in {unwanted.split()} if name in sys.modules) or 0)
"""
    done = subprocess.run(
        [sys.executable, "-P", "-c", script, *arguments.split(), demo], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
