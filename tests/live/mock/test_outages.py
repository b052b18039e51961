"""An API server that is away or starting, at each kind of write. No node, victim or Job is blamed for it."""

import time

import pytest
from gangpack.services.live.apiserver import client

from ...reference import build
from .. import manifests
from ..api import until
from ..manifests import DRA, claiming_gang, device_class, dra_node, gang, nodes, pod, spec, suspended
from ..proxy import LOSE_REPLY
from ..server import status

NO_ROLES = 'pods "a" is forbidden: User "gangpack" cannot create resource "pods/binding" in API group ""'
OUTAGES = {
    "roles not read": (403, NO_ROLES),
    "admission not ready": (403, 'pods "a" is forbidden: not yet ready to handle request'),
    "unavailable": (503, "try again"),
}
BLAME = ("binding refused", "could not evict", "a Job did not start", "could not change a pod's finalizer")


def begin_outage(proxy, answer, at, seconds, first=None):
    """Every call fails for a while, from the first write whose path has `at`. Returns when that was, in a list."""
    began = []

    def fault(call):
        if not began and call.method != "GET" and at in call.path:
            began.append(time.monotonic())
            if first:
                return first
        return status(*answer) if began and time.monotonic() < began[0] + seconds else None

    proxy.fault = fault
    return began


def binding(api):
    api.create(*nodes(3), *gang("train", 3))
    return lambda: len(api.bound()) == 3


def allocating(api):
    api.create(*dra_node("n0"), device_class(), *claiming_gang("train", 2, 2))
    return lambda: len(api.bound()) == 2


def resuming(api):
    job = suspended(build.job("train", 2, spec(), queue="main"))
    api.create(*nodes(2), build.flavor(topology=None), *build.queue("main", 16), job)
    return lambda: not api.get(job)["spec"]["suspend"]


def evicting(api):
    victim = build.owned(build.pod("low", build.spec(8, priorityClassName="low"), on="n0"), manifests.owner())
    api.create(*nodes(1), *build.priority_classes(), victim, pod("high", priorityClassName="high"))
    return lambda: api.bound("low") == {}


def suspending(api):
    job, *members = build.running_job("low", ["n0", "n1"], spec(priorityClassName="low"))
    api.create(*nodes(2), *build.priority_classes(), job, *members)
    api.create(pod("high", priorityClassName="high"))
    return lambda: api.get(job)["spec"].get("suspend")


@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize(
    ("work", "at"),
    [
        (binding, "/binding"),
        (allocating, "/resourceclaims/"),
        (resuming, "/jobs/"),
        (evicting, "/eviction"),
        (suspending, "/jobs/"),
    ],
)
def test_work_goes_on_after_an_outage(cluster, api, proxy, launch, said, monkeypatch, work, at, outage):
    monkeypatch.setattr(client, "_LONGEST_DELAY", 0.02)  # Far more than the usual attempts fit into the outage.
    for kind in ("ResourceSlice", "DeviceClass", "ResourceClaim", "ResourceClaimTemplate"):
        cluster.serve(DRA, kind)
    began, is_done = begin_outage(proxy, OUTAGES[outage], at, 0.5), work(api)
    launch(lease_duration=600, refusal_timeout=600)
    until(lambda: is_done() or any(map(said, BLAME)))
    assert began and not any(map(said, BLAME))


def test_room_stays_held_while_a_starting_server_will_not_show_the_pod(cluster, api, proxy, launch):
    api.create(*nodes(1), pod("a"))
    begin_outage(proxy, (403, NO_ROLES), "/binding", 1, first=LOSE_REPLY)
    outage = proxy.fault

    def unseen(call):
        cluster.silent |= call.binds
        return outage(call)

    proxy.fault = unseen
    running = launch(lease_duration=600)
    until(lambda: running.metric("bindings_total", result="bound"))
    assert len(proxy.bindings()) == 1


@pytest.mark.parametrize("answer", [(403, NO_ROLES), (500, "failed calling webhook")])
def test_a_call_that_keeps_failing_while_the_lease_is_renewed_is_refused(api, proxy, launch, said, answer):
    proxy.fault = lambda call: status(*answer) if call.binds else None
    api.create(*nodes(1), pod("a"))
    launch(lease_duration=9)
    assert answer[1] in until(lambda: said("binding refused"))[0]["error"]


def test_a_webhook_that_quotes_a_starting_server_is_a_refusal(api, proxy, launch):
    denial = f'admission webhook "policy" denied the request: {NO_ROLES}'
    proxy.fault = lambda call: status(403, denial) if call.binds and call.body["target"]["name"] == "n0" else None
    api.create(*nodes(2), pod("a"))
    launch(lease_duration=600)
    assert api.all_bound("a", 1) == {"a": "n1"}
