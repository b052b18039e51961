"""How CPU time grows with the input. With --nodes, all sizes change in proportion."""

from random import Random
from time import process_time

import pytest
from gangpack.bench import awkward
from gangpack.bench.awkward import AWKWARD
from gangpack.bench.objects import GPU
from gangpack.bench.production.manifests import NOW
from gangpack.bench.runner import load
from gangpack.bench.scenarios import DEFAULT_NODES, as_json

pytestmark = pytest.mark.benchmark(timer=process_time)

#: Sizes are multiples of this, so that they divide into whole slices, Jobs and Deployments.
STEP = 80


def check(case, size, plan):
    """Returns how many pods the plan binds or nominates."""
    pods, gangs = plan.bindings.num_rows + plan.nominations.num_rows, plan.gangs.to_pydict()
    assert not {"Invalid", "Unsupported"} & set(gangs["reason"])
    assert pods == size if case.places_all else pods or any(gangs["expected_start"])
    return pods


@pytest.mark.parametrize("name", AWKWARD)
def test_ten_times_the_input(benchmark, notes, nodes, name):
    """Times the load and the first cycle of the larger input. `growth` compares that with the smaller one."""
    case = AWKWARD[name]
    size = STEP * max(1, case.size * nodes // DEFAULT_NODES // STEP)
    small, large = (as_json(case.build(each, Random(1))) for each in (size, 10 * size))

    def plan_for(source):
        plan = load(source, case.config).schedule(NOW + 100)
        return plan, plan.bindings, plan.nominations, plan.evictions

    times = []
    for _ in range(3):
        started = process_time()
        plan, *_ = plan_for(small)
        times.append(process_time() - started)
    check(case, size, plan)
    plan, *_ = benchmark.pedantic(plan_for, (large,), rounds=2)
    notes.update(size=10 * size, pods=check(case, 10 * size, plan), tenth_ms=1000 * min(times))
    notes["growth"] = benchmark.stats.stats.min / min(times)


@pytest.mark.parametrize("pods", [1000, 16_000])
@pytest.mark.parametrize("event", ["appears", "is_seen_bound"])
def test_one_pod_of_a_placed_gang(benchmark, nodes, pods, event):
    pods = max(STEP, pods * nodes // DEFAULT_NODES)
    job = awkward.job("large", pods, {GPU: 2}, awkward.PREFERS_A_RACK)
    scheduler = load(as_json([*awkward.nodes(pods // 4 + 1), job]), AWKWARD["large_gang"].config)
    planned = {row["rank"]: row["node"] for row in scheduler.schedule().bindings.to_pylist()}
    ranks = Random(1).sample(range(pods), min(pods, 200))
    if event == "appears":
        timed = [awkward.job_pod(job, rank) for rank in ranks]
    else:
        scheduler.apply(as_json(awkward.job_pod(job, rank) for rank in range(pods)))
        scheduler.schedule()
        timed = [awkward.job_pod(job, rank, nodeName=planned[rank]) for rank in ranks]
    left = iter(timed)
    benchmark.pedantic(scheduler.apply, setup=lambda: ((next(left),), {}), rounds=len(timed))
    if event == "is_seen_bound":
        # Only the pods that are not seen bound can be taken back.
        scheduler.forget([{"namespace": "default", "pod": f"large-{rank}-x"} for rank in range(pods)])
    listed = {row["rank"]: row["node"] for row in scheduler.schedule().bindings.to_pylist()}
    if event == "appears":
        assert listed == {rank: planned[rank] for rank in ranks}
    else:
        assert listed.keys() == planned.keys() - set(ranks)
