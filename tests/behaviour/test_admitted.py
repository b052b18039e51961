"""Which gangs a plan counts as admitted."""

import pytest

from ..reference import build as b
from ..reference.outcome import loaded


@pytest.mark.parametrize("obstacle", ["stopped queue", "no queue"])
def test_a_gang_that_only_keeps_its_earlier_room_is_not_admitted_again(obstacle):
    job, queue = b.job("train", 2, b.spec(8), queue="main"), b.queue("main", 16)
    scheduler = loaded(b.racks([8, 8]), b.flavor(topology=None), queue, job)
    assert [each.name for each in scheduler.schedule().admitted()] == ["train"]
    if obstacle == "no queue":
        scheduler.delete(queue)
    else:
        scheduler.apply(b.queue("main", 16, stopPolicy="Hold"))
    scheduler.apply([b.job_pod(job, index) for index in range(2)])
    plan = scheduler.schedule()
    assert (len(plan.bindings), list(plan.admitted())) == (2, [])
