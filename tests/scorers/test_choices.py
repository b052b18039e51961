"""What the built-in scorers prefer, through their C functions."""

import random

import numpy as np
import pytest
from gangpack.engine.model.rows import Cards, Shape
from gangpack.kernels.scorers import remainders
from ortools.linear_solver import pywraplp

from .harness import GPU, Harness, kind, node, pod


def test_spread_takes_the_emptiest_node_and_card():
    cluster = Harness("spread", [node([300, 400]), node([600, 900, 700]), node([1000, 0, 0])])
    assert cluster.choose(pod(0.2)) == (1, 1)
    cluster = Harness("spread", [node(4)] * 3)
    assert [cluster.place(pod(1, cpu=1)) for _ in range(6)] == [0, 1, 2, 0, 1, 2]
    assert [cluster.place(pod(cpu=1)) for _ in range(3)] == [0, 1, 2]


@pytest.mark.parametrize(("common", "card"), [(0.5, 1), (0.8, 0)])
def test_a_fraction_leaves_remainders_that_the_mix_can_use(common, card):
    cluster = Harness("fragmentation", [node([500, 800])], [kind(common, weight=100), kind(0.3)])
    assert cluster.choose(pod(0.3)) == (0, card)


@pytest.mark.parametrize("resource", ["cpu", "memory"])
def test_free_gpus_are_not_starved(resource):
    nodes = [node(4, **{resource: 40}), node([0, 0], **{resource: 100})]
    assert Harness("fragmentation", nodes, [kind(1, **{resource: 10})]).place(pod(**{resource: 30})) == 1


@pytest.mark.parametrize(("size", "chosen"), [(4, 1), (2, 0)])
def test_room_is_kept_for_the_large_pods_of_the_mix(size, chosen):
    cluster = Harness("fragmentation", [node(4), node(2)], [kind(1), kind(size)])
    assert cluster.place(pod(1)) == chosen


@pytest.mark.parametrize(("needed", "chosen"), [("big", 1), ("small", 0)])
def test_a_model_is_kept_for_the_pods_that_need_it(needed, chosen):
    cluster = Harness("fragmentation", [node(4, model=0), node(4, model=1)], [kind(1), kind(1, models=[needed])])
    assert cluster.place(pod(1)) == chosen


@pytest.mark.parametrize("mix", [[], [kind(0, cpu=4)], [kind(1, models=["absent"])], [kind(0.001), kind(2**20)]])
@pytest.mark.parametrize("nodes", [[node(0), node(0, cpu=0, memory=0)], [node(2), node([1, 999], cpu=0)]])
def test_odd_mixes_and_clusters_give_finite_scores(mix, nodes):
    cluster = Harness("fragmentation", nodes, mix)
    scores = [score for each in (pod(), pod(1), pod(0.5, cpu=1)) for score, _ in cluster.score(each).values()]
    assert scores and np.isfinite(scores).all()


@pytest.mark.parametrize("seed", range(4))
def test_cached_scores_equal_fresh_ones(seed):
    chance = random.Random(seed)
    nodes = [
        node(chance.choice([1, 2, 8]), cpu=chance.choice([32, 96]), model=chance.randint(-1, 1)) for _ in range(20)
    ]
    sizes = [(gpus, cpu) for gpus in (0, 0.13, 0.32, 0.47, 0.81, 1, 2, 8) for cpu in (1, 6)]
    mix = [kind(*size, models=chance.choice([[], [], ["big"]]), weight=chance.randint(1, 9)) for size in sizes]
    cluster = Harness("fragmentation", nodes, mix)
    # Ids that share a slot of the cache.
    cluster.ids = {pod(*size): place // 2 + place % 2 * 512 for place, size in enumerate(sizes)}
    for _ in range(120):
        arrival, warm = pod(*chance.choice(sizes)), cluster.data
        cached = cluster.score(arrival)
        cluster.prepare()
        assert cluster.score(arrival) == cached
        cluster.data = warm
        cluster.place(arrival)
    assert cluster.version.sum() > 50


def test_the_mix_is_learned_and_taken_afresh_only_when_it_may_have_moved():
    cluster = Harness("fragmentation", [node([500, 800])])
    half, most = Shape(cards=Cards(milli=500)), Shape(cards=Cards(milli=800))
    first = cluster.prepare({most: 100}, cluster.data)
    assert cluster.choose(pod(0.3)) == (0, 0)
    assert cluster.prepare({most: 100, half: 10}, first) is first
    cluster.prepare({most: 100, half: 10_000}, first)
    assert cluster.choose(pod(0.3)) == (0, 1)


def test_a_given_mix_is_not_relearned():
    cluster = Harness("fragmentation", [node(2)], [kind(0.5)])
    first = cluster.data
    assert cluster.prepare({Shape(requests=((GPU, 1),)): 1000}, first) is first


def fillings(sizes, room=1000):
    if not sizes:
        return [()]
    counts = range(room // sizes[0] + 1)
    return [(count, *rest) for count in counts for rest in fillings(sizes[1:], room - count * sizes[0])]


@pytest.mark.parametrize("seed", range(20))
def test_prices_solve_the_packing_programme(seed):
    chance = random.Random(seed)
    sizes = sorted(chance.sample(range(100, 1001, 10), chance.randint(1, 8)))
    counts = np.array([chance.randint(1, 4) for _ in sizes], float)
    ways = np.array(fillings(sizes))
    solver = pywraplp.Solver.CreateSolver("GLOP")
    used = [solver.NumVar(0, solver.infinity(), "") for _ in ways]
    for column, count in zip(ways.T.tolist(), counts, strict=True):
        solver.Add(sum(times * cards for times, cards in zip(column, used, strict=True)) >= count)
    solver.Minimize(sum(used))
    assert solver.Solve() == solver.OPTIMAL
    prices = remainders.prices(np.array(sizes), counts)
    assert prices @ counts == pytest.approx(solver.Objective().Value())
    assert (ways @ prices).max() == pytest.approx(1)


def test_expected_fill():
    frequency = np.bincount([400, 600], minlength=1001).astype(float)
    assert remainders.filled(frequency)[[399, 400, 600, 1000]] == pytest.approx([0, 0.4, 0.5, 0.95])
