"""Scorers inside the engine."""

import random
import subprocess
import sys
from pathlib import Path

import gangpack
import pytest

from bench.fgd import protocol
from bench.fgd.protocol import Machine, Task, Trial
from bench.fgd.replay import replay

from ..reference import build
from .harness import MODELS, Harness

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_scorer.py"


def random_trial(seed):
    chance = random.Random(seed)
    machines = [
        Machine(12_000 * gpus, 65_536 * gpus, gpus, chance.choice(MODELS)) for gpus in chance.choices([2, 4, 8], k=30)
    ]
    sizes = [(0, 0), (1, 190), (1, 320), (1, 470), (1, 810), (1, 1000), (1, 1000), (2, 1000)]
    tasks = [
        Task(chance.choice([2000, 6000, 16_000]), chance.choice([4096, 32_768]), *chance.choice(sizes), ())
        for _ in range(150)
    ]
    return protocol.draw(machines, tasks, seed)


@pytest.mark.parametrize("scorer", ["spread", "fragmentation"])
@pytest.mark.parametrize("step", [7, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_the_cycle_places_pods_one_by_one_where_the_scorer_says(scorer, step, seed):
    trial = random_trial(seed)
    mix = protocol.mix_of(trial.tasks)
    nodes = [([1000] * gpus, cpu, memory << 20, MODELS.index(model)) for cpu, memory, gpus, model in trial.machines]
    cluster = Harness(scorer, nodes, mix)
    pods = [(task.demand // 1000, task.cpu_milli, task.memory_mib << 20, task.demand % 1000) for task in trial.tasks]
    expected = [cluster.place(pod) for pod in pods]
    assert None in expected
    assert replay(trial, gangpack.Config(scorer=scorer, scorer_mix=mix), step).nodes == expected


def test_a_learned_mix_protects_a_model():
    machines = [Machine(64_000, 2**18, 4, model) for model in ("big", "big", "small")]
    picky, easy = Task(1000, 1024, 1, 1000, ("big",)), Task(1000, 1024, 1, 1000, ())
    trial = Trial(machines, [picky] * 2 + [easy] * 4 + [picky] * 6)
    assert None not in replay(trial, gangpack.Config(scorer="fragmentation"), 1).nodes
    assert None in replay(trial, gangpack.Config(), 1).nodes


@pytest.mark.parametrize("scorer", ["spread", "fragmentation"])
def test_scorers_follow_nodes_that_come_and_go(scorer):
    scheduler = gangpack.Scheduler(gangpack.Config(scorer=scorer))
    assert scheduler.schedule().bindings.num_rows == 0
    for turn in range(3):
        nodes = [build.node(f"n{turn}-{place}", gpus=1) for place in range(40)]
        pods = [build.pod(f"p{turn}-{place}") for place in range(41)]
        scheduler.replace(nodes, pods)
        chosen = scheduler.schedule().bindings["node"].to_pylist()
        assert sorted(chosen) == sorted(node["metadata"]["name"] for node in nodes)


def test_the_example():
    result = subprocess.run([sys.executable, EXAMPLE], check=True, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["a thrifty", "b thrifty", "c dear"]
