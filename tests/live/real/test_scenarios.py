"""What users do, on a real API server with the real Job controller."""

import base64
import json
import subprocess
import time

from ...reference import build
from .. import manifests
from ..api import PODS, condition, path_of, until
from ..checker import partial_gangs
from ..manifests import gang, nodes, pod, spec, suspended
from ..process import COMMAND
from .conftest import NAMESPACE, define


def test_two_interleaved_gangs_with_room_for_one(api, launch):
    api.create(*nodes(4))
    gangpack = launch()
    first, second = gang("first", 4), gang("second", 4)
    api.create(*(manifest for pair in zip(first, second, strict=True) for manifest in pair))
    assert len(set(api.all_bound("first", 4).values())) == 4
    assert api.waits("second-0", "Capacity")["reason"] == "Unschedulable"
    assert api.bound("second") == {}
    until(lambda: condition(api.get(first[0]), "Scheduled")["status"] == "True")
    until(lambda: condition(api.get(second[0]), "Unschedulable").get("reason") == "Capacity")
    assert len(until(lambda: api.events("second", "Capacity"))) == 1
    assert gangpack.metric('gangpack_waiting_gangs{reason="Capacity"}') == 1
    assert gangpack.metric("gangpack_admission_seconds_count") == 1

    for member in first[1:]:
        api.patch(f"{path_of(member)}/status", {"status": {"phase": "Succeeded"}})
    api.all_bound("second", 4)
    assert gangpack.terminate() == 0


def test_a_job_has_no_pods_until_its_quota_allows_all(api, launch):
    queue = manifests.cpu_queue(4)
    job = suspended(build.job("train", 8, spec(0, 2), queue="main"))
    api.create(*nodes(4, cpu=4), *queue, job)
    launch()
    [event] = until(lambda: api.events("train", "Quota"))
    assert "cpu" in event["message"]
    assert api.pods() == [] and api.get(job)["spec"]["suspend"]

    api.patch(path_of(queue[1]), {"spec": manifests.cpu_queue(16)[1]["spec"]})
    bound = api.all_bound("train", 8)
    assert [bound[name] for name in sorted(bound)] == ["n0", "n0", "n1", "n1", "n2", "n2", "n3", "n3"]
    assert until(lambda: api.events("train", "Admitted"))


def test_a_whole_group_is_preempted(api, launch, kubelet):
    api.create(*nodes(4), *build.priority_classes())
    launch()
    api.create(build.job("low", 4, spec(priorityClassName="low"), annotations={"gangpack.io/disruption-mode": "gang"}))
    api.all_bound("low", 4)
    kubelet.lets_pods_end = False
    api.create(build.job("high", 2, spec(priorityClassName="high")))

    def nominated():
        found = [member["status"].get("nominatedNodeName") for member in api.pods("high")]
        return len(found) == 2 and all(found) and found

    chosen = until(nominated)
    until(lambda: api.bound("low") == {})
    time.sleep(1)
    assert api.bound("high") == {}

    kubelet.lets_pods_end = True
    assert list(api.all_bound("high", 2).values()) == chosen
    assert api.bound("low") == {}


def test_a_preempted_job_goes_back_to_its_queue(api, launch):
    policy = {"withinClusterQueue": "LowerPriority"}
    api.create(*nodes(2), *build.priority_classes(), build.flavor(topology=None))
    api.create(*build.queue("main", 16, preemption=policy))
    launch()
    low, high = (suspended(build.job(name, 2, spec(priorityClassName=name), queue="main")) for name in ("low", "high"))
    api.create(low)
    api.all_bound("low", 2)
    api.create(high)
    api.all_bound("high", 2)
    until(lambda: not api.pods("low"))
    requeued = api.get(low)
    assert requeued["spec"]["suspend"] and not requeued["status"].get("failed")
    api.delete(high)
    api.all_bound("low", 2)


def test_a_budget_that_allows_some_victims_spares_them_all(api, launch):
    api.create(*nodes(2), *build.priority_classes())
    gangpack = launch()
    api.create(build.job("low", 2, spec(priorityClassName="low"), pod_labels={"app": "low"}))
    victims = api.all_bound("low", 2)
    budget = build.budget("one", {"app": "low"}, 0)
    budget["spec"]["minAvailable"] = 1
    api.create(budget)
    until(lambda: api.get(budget)["status"]["disruptionsAllowed"] == 1)
    api.create(build.job("high", 2, spec(priorityClassName="high")))
    assert "allows 1 of 2" in until(lambda: gangpack.said("could not evict"))[0]["cause"]
    api.waits(api.pods("high")[0]["metadata"]["name"], "Capacity")
    assert api.bound() == victims
    assert not any(member["status"].get("nominatedNodeName") for member in api.pods("high"))


def test_a_required_rack(api, launch):
    api.create(*build.racks([8, 8], [8, 8, 8], [8, 8]), *build.fabric())
    launch()
    jobs = [suspended(build.job(name, 3, spec(), {build.REQUIRED: build.RACK}, queue="main")) for name in ("a", "b")]
    api.create(*jobs)
    bound = api.all_bound("a-", 3)
    assert [bound[name] for name in sorted(bound)] == ["b1", "b2", "b3"]
    assert until(lambda: api.events("b", "Topology"))
    assert api.pods("b-") == []


def test_hyper_nodes(api, launch):
    api.create(*nodes(6), build.hyper_node("small", 1, nodes=["n0", "n3"]), build.hyper_node("odd", 1, pattern="n[15]"))
    api.create(build.hyper_node("spine", 2, children=["small", "odd"]), build.hyper_node("far", 1, nodes=["n2", "n4"]))
    launch()
    api.create(*gang("tight", 3, tier=1))
    api.waits("tight-0", "Topology")
    api.create(*gang("wide", 4, tier=2))
    assert set(api.all_bound("wide", 4).values()) == {"n0", "n1", "n3", "n5"}
    assert api.bound("tight") == {}


def test_a_kind_that_is_installed_later(api, launch):
    api.create(*nodes(2))
    launch()
    members = build.members("late", 2, spec(), labels={"scheduling.x-k8s.io/pod-group": "late"})
    api.create(*members)
    until(lambda: condition(api.get(members[0]))["status"] == "False")
    define(api, "scheduling.x-k8s.io/v1alpha1", "PodGroup")
    api.create(
        build.manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "late", {"spec": {"minMember": 2}}, "default")
    )
    api.all_bound("late", 2)


def test_other_schedulers_work_is_left_alone(api, launch):
    foreign = suspended(build.job("foreign", 2, build.spec(8), queue="main"))
    api.create(*nodes(2, rack="a", block="b"), *build.fabric(), foreign, build.pod("default", build.spec(8)))
    launch()
    [event] = until(lambda: api.events("foreign", "NotManaged"))
    assert "default-scheduler" in event["message"]
    api.create(*gang("ours", 2))
    api.all_bound("ours", 2)
    assert api.get(foreign)["spec"]["suspend"]
    assert condition(api.get(f"{PODS}/default"))["status"] == ""
    assert partial_gangs(api, {"ours": 2}) == {}


def test_a_gang_whose_pods_are_made_one_after_another(api, launch):
    template = build.template(spec(restartPolicy="Always"), labels={"app": "ordered"})
    body = {"spec": {"replicas": 3, "selector": {"matchLabels": {"app": "ordered"}}, "template": template}}
    ordered = build.manifest("apps/v1", "StatefulSet", "ordered", body, "default", {build.QUEUE: "main"})
    api.create(*nodes(2), build.flavor(topology=None), *build.queue("main", 64), ordered)
    launch()
    until(lambda: api.pods("ordered"))
    api.waits("ordered-0", "Capacity")
    api.create(build.node("third"))
    api.all_bound("ordered", 3)


def test_history_is_kept_in_a_config_map(api, launch):
    api.create(*nodes(1, rack="a", block="b"), *build.fabric())
    gangpack = launch(history=True)
    api.create(suspended(build.job("train", 1, spec(), queue="main")))
    api.all_bound("train", 1)
    time.sleep(2.5)
    assert gangpack.terminate() == 0
    path = f"/api/v1/namespaces/{NAMESPACE}/configmaps/gangpack-history"
    saved = api.get(path)["binaryData"]["history"]
    assert "default" in str(json.loads(base64.b64decode(saved)))
    api.delete(path)


def test_a_dry_run_writes_nothing(api, launch):
    api.create(*nodes(2), *gang("fits", 2), *gang("waits", 3))
    gangpack = launch(release="shadow")
    until(lambda: gangpack.said("waiting"))
    assert gangpack.terminate() == 0
    assert {line["pod"] for line in gangpack.said("would bind")} == {"fits-0", "fits-1"}
    assert gangpack.proxy.writes() == [] and api.bound() == {}


def test_a_snapshot_plans_offline(plane, api, tmp_path):
    secretive = pod("secretive")
    secretive["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": "hunter2"}], "command": ["hunter2"]}
    api.create(*nodes(3), *gang("train", 2), secretive)
    saved = tmp_path / "cluster.json"
    subprocess.run([*COMMAND, "snapshot", f"--kubeconfig={plane.kubeconfig}", saved], check=True)
    assert "hunter2" not in saved.read_text()
    plan = json.loads(subprocess.run([*COMMAND, "schedule", saved, "-o", "json"], capture_output=True).stdout)
    assert {row["pod"] for row in plan["bindings"] if row["uid"]} == {"train-0", "train-1", "secretive"}


def test_explain_reads_a_live_cluster(plane, api):
    api.create(*nodes(2), *gang("fits", 2), *gang("waits", 3))

    def explained(name):
        command = [*COMMAND, "explain", name, f"--kubeconfig={plane.kubeconfig}", "--fail-on-pending"]
        return subprocess.run(command, capture_output=True, text=True)

    assert explained("fits").returncode == 0
    waits = explained("default/waits-1")
    assert waits.returncode == 1 and "Capacity" in waits.stdout
    assert api.bound() == {}
