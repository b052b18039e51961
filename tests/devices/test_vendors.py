"""HAMi's shares and TPU slices."""

import json

import pytest

from ..reference import build as b
from ..reference.outcome import gangs, nodes, schedule, statuses

CARD = {"id": "GPU-0", "count": 10, "devmem": 24000, "devcore": 100, "type": "NVIDIA-A10", "health": True}
REGISTERS = [
    "GPU-0,10,24000,100,NVIDIA-A10,0,true,0,hami-core:",
    "GPU-0,10,24000,100,NVIDIA-A10,0,true:",
    json.dumps([CARD]),
]


def hami_node(register):
    made = b.node("shared", 10)
    made["metadata"]["annotations"] = {"hami.io/node-nvidia-register": register}
    return made


def asking(**limits):
    return {"containers": [{"name": "c", "resources": {"limits": limits}}]}


def share(memory):
    return asking(**{b.GPU: 1, "nvidia.com/gpumem": memory})


@pytest.mark.parametrize("register", REGISTERS)
def test_shares_fill_a_registered_card_and_no_plain_node(register):
    held = {"hami.io/vgpu-devices-allocated": "GPU-0,NVIDIA,9000,0:;"}
    old = b.pod("old", share(1000), on="shared", annotations=held)
    assert nodes(schedule(b.node("plain"), hami_node(register), old, b.deployment("d", 3, share(7000)))) == {
        "shared": 2
    }


def test_a_slot_of_a_card_is_not_a_whole_gpu():
    assert len(schedule(hami_node(REGISTERS[0]), b.deployment("d", 3, b.spec(1))).bindings) == 1


def test_a_bad_share_names_its_own_resource():
    plan = schedule(hami_node(REGISTERS[0]), b.pod("p", asking(**{b.GPU: 1, "nvidia.com/gpucores": 101})))
    assert "nvidia.com/gpucores: 101 is more than 100" in gangs(plan)["p"]["message"]


TOPOLOGY = {"cloud.google.com/gke-tpu-topology": "2x2x2"}
TPU_POD = asking(**{"google.com/tpu": 4}) | {"nodeSelector": TOPOLOGY}


def slices(*hosts):
    made = [
        b.node(f"{pool}{index}", 0, labels=TOPOLOGY | {"cloud.google.com/gke-nodepool": pool})
        for pool, count in zip("abc", hosts, strict=False)
        for index in range(count)
    ]
    for each in made:
        each["status"]["allocatable"]["google.com/tpu"] = 4
    return made


@pytest.mark.parametrize(("hosts", "state"), [((2, 1, 2), "Scheduled"), ((2, 1, 1), "Topology"), ((), "Capacity")])
def test_each_replica_lies_in_one_slice(hosts, state):
    assert statuses(schedule(b.node("cpu", 0), slices(*hosts), b.job("j", 4, TPU_POD))) == {"j": state}


def test_a_leader_shares_its_slice_with_its_worker():
    gang = b.job_set("j", {"leader": b.job_spec(1, TPU_POD), "worker": b.job_spec(1, TPU_POD)})
    assert set(nodes(schedule(slices(1, 2), gang))) == {"b0", "b1"}


@pytest.mark.parametrize(("policy", "state"), [("single-numa-node", "Unsupported"), ("best-effort", "Scheduled")])
def test_a_numa_policy_is_not_dropped(policy, state):
    marks = {"volcano.sh/numa-topology-policy": policy}
    plan = schedule(b.node("n"), b.pod("p", annotations=marks), b.job("j", 1, place=marks))
    assert statuses(plan) == {"p": state, "j": state}


def test_shares_in_two_containers_are_not_added_up():
    both = {"containers": [*share(1000)["containers"], share(1000)["containers"][0] | {"name": "d"}]}
    assert gangs(schedule(hami_node(REGISTERS[0]), b.pod("p", both)))["p"]["reason"] == "Unsupported"


def test_a_whole_card_under_hami_is_of_the_type_that_the_pod_names():
    node = hami_node("GPU-0,10,16000,100,NVIDIA-T4,0,true:")
    pods = [b.pod(name.lower(), b.spec(1), annotations={"nvidia.com/use-gputype": name}) for name in ("A100", "T4")]
    assert schedule(node, pods).bindings["pod"].to_pylist() == ["t4"]
