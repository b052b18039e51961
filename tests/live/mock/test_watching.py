"""Discovery, lists, watches and objects that cannot be read."""

import asyncio
import threading
import time

import pytest

from ...reference import build
from ..api import PODS, Api, Refused, condition, until
from ..control_plane import HOST, free_ports
from ..manifests import gang, nodes, pod, spec
from ..server import status


def lists(proxy, plural):
    return [call for call in proxy.calls if call.path.endswith(f"/{plural}") and "limit" in call.query]


@pytest.mark.parametrize(
    ("version", "name"), [("v1alpha2", "PodGroupScheduled"), ("v1beta1", "PodGroupInitiallyScheduled")]
)
def test_pods_join_by_scheduling_group(cluster, api, launch, version, name):
    """The 1.34 API server drops `spec.schedulingGroup`, so only the mock can show this."""
    cluster.serve(f"scheduling.k8s.io/{version}", "PodGroup")
    group, *members = build.pod_group("train", 3, spec())
    group["apiVersion"] = f"scheduling.k8s.io/{version}"
    api.create(*nodes(2), group, *members)
    launch()
    assert until(lambda: condition(api.get(group), name)["message"]).startswith("Capacity")
    assert api.bound() == {}
    api.create(build.node("third"))
    api.all_bound("train", 3)
    until(lambda: condition(api.get(group), name)["status"] == "True")


def test_nothing_is_bound_before_the_last_page(api, proxy, launch):
    api.create(*nodes(2), pod("a-waits"), pod("y", on="n0"), pod("z", on="n1"))
    release = threading.Event()

    async def slow_last_page(call):
        while call.path == "/api/v1/pods" and call.query.get("continue", "").endswith(":2") and not release.is_set():
            await asyncio.sleep(0.01)

    proxy.fault = slow_last_page
    port = free_ports(1)[0]
    launch(page_size=1, listen=(HOST, port))
    until(lambda: len(lists(proxy, "pods")) == 3)
    time.sleep(0.3)
    endpoints = Api(f"http://{HOST}:{port}")
    assert endpoints.raw("GET", "/healthz") == b"ok\n"
    with pytest.raises(Refused, match="503: waiting for Pod"):
        endpoints.raw("GET", "/readyz")
    release.set()
    api.waits("a-waits", "Capacity")
    assert proxy.bindings() == [] and endpoints.raw("GET", "/readyz") == b"ok\n"


def test_pods_that_are_seen_before_their_job_are_not_planned_one_by_one(api, launch):
    job = build.job("train", 2, spec())
    api.create(*nodes(1), *(build.job_pod(job, index) for index in range(2)))
    launch()
    assert "Job train" in api.waits("train-0-abcde", "Held")["message"]
    api.create(job)
    api.waits("train-0-abcde", "Capacity")
    assert api.bound() == {}


def test_watches_resume_from_bookmarks(cluster, api, proxy, launch):
    launch()
    until(lambda: lists(proxy, "nodes"))
    version = int(api.create(pod("moves-the-version"))["metadata"]["resourceVersion"])
    until(
        lambda: any(
            call.path == "/api/v1/nodes" and int(call.query.get("resourceVersion", 0)) >= version
            for call in proxy.calls
        )
    )
    assert len(lists(proxy, "nodes")) == 1


def test_an_expired_watch_lists_again_and_sees_what_it_missed(cluster, api, proxy, launch):
    api.create(*nodes(1), pod("old", on="n0"), pod("new"))
    launch()
    api.waits("new", "Capacity")
    cluster.silent = True
    api.delete(f"{PODS}/old")
    cluster.expire_watches()
    api.all_bound("new", 1)
    assert len(lists(proxy, "pods")) == 2


def test_retry_after_is_honoured(api, proxy, launch):
    times = []

    def throttle(call):
        if call.path == "/api/v1/nodes" and "limit" in call.query:
            times.append(time.monotonic())
            return status(429, Retry_After="1") if len(times) == 1 else None
        return None

    proxy.fault = throttle
    api.create(*nodes(1), pod("a"))
    launch()
    api.all_bound("a", 1)
    assert times[1] - times[0] >= 1


def test_a_kind_that_discovery_lists_but_nobody_serves(api, proxy, launch):
    proxy.fault = lambda call: status(404) if call.path.endswith("/hypernodes") else None
    api.create(*nodes(1), pod("a"))
    launch()
    api.all_bound("a", 1)


def test_a_forbidden_kind_stops_all_binding(api, proxy, launch, said):
    proxy.fault = lambda call: status(403, "forbidden") if call.path.endswith("/clusterqueues") else None
    api.create(*nodes(1), pod("a"))
    running = launch()
    until(lambda: len(said("watch failed")) > 2)
    assert running.service.not_ready() == "waiting for ClusterQueue.kueue.x-k8s.io" and api.bound() == {}
    proxy.fault = lambda call: None
    api.all_bound("a", 1)


def test_a_kind_that_is_withdrawn_takes_its_objects_along(cluster, api, launch, said):
    api.create(*gang("train", 2))
    running = launch()
    running.settle()
    cluster.withdraw("scheduling.volcano.sh/v1beta1", "PodGroup")
    until(lambda: said("no longer served"))
    api.create(*nodes(2))
    running.settle()
    assert api.bound() == {}


def test_unreadable_objects_cost_only_their_node_or_gang(api, launch, said):
    broken_node = build.node("a-broken", cpu="many")
    broken_pod = pod("unreadable", 0, cpu="much", on="n0")
    group, *members = gang("odd", 1, 1)
    group["spec"]["minMember"] = "several"
    api.create(broken_node, *nodes(2), broken_pod, group, *members, pod("a"), pod("b"))
    running = launch()
    api.waits("odd-0", "Invalid")
    until(lambda: condition(api.get(f"{PODS}/b"))["status"] == "False")
    assert api.bound() == {"unreadable": "n0", "a": "n1"}
    assert {line["name"] for line in said("set aside an unreadable object")} >= {"a-broken", "unreadable"}
    assert until(lambda: api.events("a-broken", "Unreadable")) and running.metric("unreadable_objects") >= 2
    api.delete(broken_pod)
    assert api.all_bound("b", 1) == {"b": "n0"}


def test_only_the_named_config_map_gives_settings(cluster, api, launch, said):
    """The nodegroup plugin keeps a queue without affinity off every node."""
    cluster.serve("scheduling.volcano.sh/v1beta1", "PodGroup")
    own, copy = (build.volcano_config("allocate", "nodegroup", namespace=each, name="mine") for each in "ab")
    api.create(*nodes(1), own, copy)
    api.create(*build.volcano_group("p", 1)[:1])
    api.create(waiting := build.pod("p-0", spec(), annotations={build.VOLCANO_GROUP: "p"}))
    launch(config={"volcano_config_map": "a/mine"})
    until(lambda: condition(api.get(waiting))["status"] == "False")
    api.delete(own)
    api.all_bound("p", 1)
    logged = str(said("warning"))
    assert "volcano_config_map" in logged and "nothing is evicted" not in logged
