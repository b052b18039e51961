"""Random use of a Cluster, against a plain record of what its plans have said, and beside a pickled twin."""

import pickle
import random
from collections import Counter

import gangpack
import pytest

from ..reference.outcome import decisions


def draw_job(rng, name):
    pods = rng.choice([1, 1, 2, 3, 4])
    return {
        "name": name,
        "pods": pods,
        "gpus": rng.choice([0.5, 1, 2, 4, 8]),
        "cpus": rng.randrange(1, 10**6) / 1000,  # so that no two victims are equal
        "min_pods": rng.choice([None, None, rng.randint(1, pods)]),
        "priority": rng.choice([0, 0, 1, 2]),
        "queue": rng.choice([None, "a", "b"]),
        "required": rng.choice([None, None, "rack"]),
        "run_time": rng.choice([None, 5]),
    }


def check(held, jobs, racks, down):
    used = Counter()
    for (job, _), node in held.items():
        used[node] += jobs[job]["gpus"]
    assert max(used.values(), default=0) <= 8
    assert not down & used.keys()
    for name, count in Counter(job for job, _ in held).items():
        job = jobs[name]
        assert (job["min_pods"] or job["pods"]) <= count <= job["pods"]
        assert not job["required"] or len({racks[node] for key, node in held.items() if key[0] == name}) == 1


def pods(table):
    return {(row["gang"], row["pod"]): row["node"] for row in table.to_pylist()}


RESERVING = {1: {"reserve_after": {"*": 2}}, 2: {"reserve_after": {"*": 0}, "order": "response-ratio"}}
DIFFERS = pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="beside reservations a copy may decide otherwise"
)


@pytest.mark.parametrize(
    ("seed", "settings"),
    [
        *((seed, {}) for seed in range(40)),
        *((seed, RESERVING[seed % 3]) for seed in range(24) if seed % 3),
        *(pytest.param(seed, RESERVING[seed % 3], marks=DIFFERS) for seed in (28, 44, 146)),
    ],
)
def test_jobs_are_whole_and_a_saved_cluster_goes_on_alike(seed, settings):
    rng, racks = random.Random(seed), {f"n{at}": at // 3 for at in range(7)}
    nodes, borrowing = [{"name": name, "gpus": 8, "rack": rack} for name, rack in racks.items()], seed % 2
    config = gangpack.Config(**settings)
    cluster = gangpack.Cluster(nodes, ["rack"], {"a": 16, "b": 24}, borrowing=borrowing, config=config)
    jobs, held, down = {}, {}, set()
    for now in range(30):
        both, step = (cluster, pickle.loads(pickle.dumps(cluster))), rng.random()
        if step < 0.6 or not jobs:
            new = [draw_job(rng, f"j{now}-{at}") for at in range(rng.randint(1, 3))]
            jobs |= {each["name"]: each for each in new}
            for each in both:
                each.submit(new)
        elif step < 0.8:
            name = jobs.pop(rng.choice(list(jobs)))["name"]
            held = {key: node for key, node in held.items() if key[0] != name}
            for each in both:
                each.finish(name)
        elif (node := rng.choice(list(racks))) in down:
            down.remove(node)
            for each in both:
                each.restore_node(node)
        else:
            down.add(node)
            hit = {job for (job, _), at in held.items() if at == node}
            assert [set(each.fail_node(node)) for each in both] == [hit, hit]
            left = pods(cluster.allocations())
            assert {key: at for key, at in held.items() if key[0] not in hit}.items() <= left.items() <= held.items()
            held = left
        late = pickle.loads(pickle.dumps(cluster))
        plan, *twins = (each.schedule(now) for each in (*both, late))
        assert [decisions(plan)] * 2 == list(map(decisions, twins))
        stopped = pods(plan.evictions)
        held = {key: node for key, node in (held | pods(plan.bindings)).items() if key not in stopped}
        assert held == pods(cluster.allocations())
        check(held, jobs, racks, down)
        for queue, quota in {"a": 16, "b": 24}.items():
            assert borrowing or sum(jobs[job]["gpus"] for job, _ in held if jobs[job]["queue"] == queue) <= quota
