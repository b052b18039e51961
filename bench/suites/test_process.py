"""`gangpack schedule FILE -o json`, from the start of the process to its end."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from gangpack.bench.scenarios import DEFAULT_NODES

# A child's peak memory starts from its parent's size, so a small process stands between this one and the command.
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def as_yaml(path):
    """Block style without aliases, as kubectl writes it."""
    target = path.with_suffix(".yaml")
    with target.open("w") as file:
        yaml.dump(json.loads(path.read_bytes()), file, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))
    return target


@pytest.mark.parametrize(
    ("nodes", "convert", "rounds"),
    [
        pytest.param(DEFAULT_NODES, Path, 5, id="json"),
        pytest.param(DEFAULT_NODES, as_yaml, 2, id="yaml"),
        pytest.param(100_000, Path, 1, id="100k"),
    ],
)
def test_process(benchmark, notes, scenario_file, tmp_path, nodes, convert, rounds):
    command = [
        Path(sys.executable).with_name("gangpack"),
        "schedule",
        convert(scenario_file("fleet", nodes)),
        "-o",
        "json",
    ]
    output, peaks = tmp_path / "plan.json", []

    def run():
        with output.open("wb") as file:
            launch = [sys.executable, "-S", "-c", LAUNCHER, *command]
            peaks.append(
                int(subprocess.run(launch, stdout=file, stderr=subprocess.PIPE, check=True).stderr.split()[-1])
            )

    benchmark.pedantic(run, rounds=rounds)
    notes["peak_mb"] = max(peaks) / 1e6
    notes["pods"] = len(json.loads(output.read_bytes())["bindings"])
    assert notes["pods"] > 0.8 * nodes
