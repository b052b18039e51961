"""Reports follow changes, and cost what those change."""

import random

import pytest
from gangpack import Scheduler
from gangpack.engine.model.rows import Gang
from gangpack.services.live.cache.ownership import Ownership
from gangpack.services.live.status import conditions, events, reporter

from ...reference import build
from ..api import PODS, condition, path_of, until
from ..manifests import gang, nodes, pod
from ..server import status


def spy(monkeypatch, owner, name):
    """The arguments of each call from now on."""
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda self, *given: calls.append(given) or method(self, *given))
    return calls


def test_a_gang_that_two_objects_make_leaves_nothing_in_the_index():
    ownership, rows = Ownership(), [Gang(name="twin", group=f"Gang/{parent}") for parent in "ab"]
    for row in rows:
        ownership.add(row)
    assert ownership.gangs_under(("default", "b")) == {("Gang", "default", "twin")}
    for row in rows:
        ownership.remove(row)
    assert not any(ownership.gangs_under(("default", name)) for name in ("a", "b", "twin"))


def test_a_change_visits_only_its_own_gang(api, launch, monkeypatch):
    api.create(*nodes(1), *(each for index in range(10) for each in gang(f"old{index}", 2)))
    running = launch()
    until(lambda: all(condition(each)["message"] for each in api.pods()) and api.events("old9", "Capacity"))
    running.settle()
    running.settle()
    visited = spy(monkeypatch, Ownership, "ancestry")
    api.create(*gang("new", 2))
    api.waits("new-1", "Capacity")
    until(lambda: running.metric("waiting_gangs", reason="Capacity") == 11)
    assert {row.name for (row,) in visited} == {"new", "new-0", "new-1"}


def test_heartbeats_and_pod_status_do_not_reach_the_scheduler(api, launch, monkeypatch, said):
    api.create(*nodes(1), runs := pod("runs", 1, on="n0"))
    launch(report_interval=600)
    until(lambda: said("synced"))
    applied = spy(monkeypatch, Scheduler, "apply")
    beat = {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}]}
    api.patch("/api/v1/nodes/n0", {"status": beat})
    api.patch(path_of(runs), {"status": {"podIP": "10.0.0.1"}})
    api.create(pod("next", 1))
    api.all_bound("next", 1)
    assert {row.name for (batch,) in applied for row in batch.rows()} == {"next"}


def test_a_new_message_is_written_by_the_resync_in_one_call(api, proxy, launch, monkeypatch):
    for module in (conditions, events, reporter):
        monkeypatch.setattr(module, "REWORD_INTERVAL", 0.3)
    api.create(*nodes(1), *gang("train", 3))
    running = launch()
    first = api.waits("train-0", "Capacity")["message"]
    [event] = until(lambda: api.events("train", "Capacity"))
    running.settle()
    api.create(build.node("second"))
    until(lambda: condition(api.get(f"{PODS}/train-0"))["message"] != first)
    path = f"/api/v1/namespaces/default/events/{event['metadata']['name']}"
    until(lambda: api.get(path)["count"] == 2)
    assert api.get(path)["message"] != event["message"]
    assert [call.method for call in proxy.calls if call.path == path] == ["PATCH"]
    api.delete(path)  # As the server does after an hour.
    api.delete("/api/v1/nodes/second")
    assert until(lambda: api.find(path))["count"] == 1


def test_a_condition_that_was_refused_is_written_again(api, proxy, launch, said):
    proxy.fault = lambda call: status(403, "forbidden") if call.path.endswith("/status") else None
    api.create(*nodes(1), pod("big", 16))
    launch()
    until(lambda: said("could not report"))
    proxy.fault = lambda call: None
    until(lambda: condition(api.get(f"{PODS}/big"))["status"] == "False", 20)


@pytest.mark.parametrize("seed", range(2))
def test_after_any_changes_a_new_leader_has_nothing_to_correct(api, launch, seed):
    rng = random.Random(seed)
    job = build.job("job", 2, pod("any")["spec"])
    objects = [*nodes(3), pod("single"), pod("huge", 16), job, *(build.job_pod(job, index) for index in range(2))]
    objects += [each for index in range(4) for each in gang(f"gang{index}", index + 1)]

    def reported(running):
        running.settle()
        waiting = [each for each in api.pods() if not each["spec"].get("nodeName")]
        families = running.service.metrics.registry.restricted_registry(
            ["gangpack_waiting_gangs", "gangpack_held_idle_gpus"]
        ).collect()
        gauges = {str(each.labels): each.value for family in families for each in family.samples if each.value}
        return gauges, {each["metadata"]["name"]: condition(each)["message"].partition(":")[0] for each in waiting}

    running = launch()
    for _ in range(8):
        for manifest in rng.sample(objects, 5):
            if not api.find(manifest):
                api.create(manifest)
            elif manifest["kind"] != "Node":
                api.delete(manifest)
        running.settle()
    followed = reported(running)
    assert followed[0] and followed[1] and all(followed[1].values())
    running.stop()
    assert reported(launch()) == followed
