"""Which whole cards a pod gets: health, link groups, and NVLink domains of several nodes."""

import pytest

from ..reference import build as b
from ..reference.outcome import gangs, loaded, nodes, schedule, statuses
from .build import LINK, asking, cards, fraction, node, running, seats, vgpu, vgpu_card, vgpu_node, whole

CLIQUE = "nvidia.com/gpu.clique"
ISLANDS = {"nvlink-groups": "0-3;4-7"}


def busy(*indexes):
    return [running(whole(f"on{index}"), "n", [index]) for index in indexes]


@pytest.mark.parametrize(
    ("marks", "taken", "gpus", "chosen"),
    [
        (ISLANDS, [0], 4, [4, 5, 6, 7]),
        (ISLANDS, [4, 5], 2, [6, 7]),
        (ISLANDS, [4], 1, [5]),
        (ISLANDS, [0, 1], 5, [2, 4, 5, 6, 7]),
        ({"nvlink-groups": "0,2;1,3;4,6;5,7"}, [0], 2, [1, 3]),
        ({"pcie-root-groups": "0,1;2,3;4,5;6,7", "numa-groups": "0-3;4-7"}, [0], 4, [4, 5, 6, 7]),
        ({"pcie-root-groups": "0,1;2,3;4,5;6,7", "numa-groups": "0-3;4-7"}, [0, 2, 4], 2, [6, 7]),
        ({"nvlink-groups": "0-7", "numa-groups": "0-3;4-7"}, [0, 1], 3, [4, 5, 6]),
        ({"nvlink-groups": "3,4", "numa-groups": "0-3;4-7"}, [], 2, [3, 4]),
    ],
)
def test_a_pod_gets_the_best_linked_set(marks, taken, gpus, chosen):
    assert cards(schedule(node("n", 8, marks=marks), busy(*taken), whole("p", gpus))) == {"p": chosen}


@pytest.mark.parametrize("link", ["nvlink", "pcie-root", "numa"])
def test_a_required_group_is_never_split(link):
    state = [node("n", 8, marks={f"{link}-groups": "0-3;4-7"}), busy(0, 4)]
    assert cards(schedule(state, whole("p", 3, link))) == {"p": [1, 2, 3]}
    assert statuses(schedule(state, whole("p", 4, link))) == {"p": "Fragmentation"}
    assert "it can never fit" in gangs(schedule(state, whole("p", 5, link)))["p"]["message"]
    other = node("other", 8, marks={f"{link}-groups": "0,2,4,6;1,3,5,7"})
    assert seats(schedule(state, node("bare", 4), other, whole("p", 4, link))) == {"p": ("other", [0, 2, 4, 6])}


def test_each_pod_of_a_gang_has_a_group_of_its_own():
    def job(count):
        return b.job("j", count, b.spec(3), {LINK: "nvlink"})

    hosts = [node(name, 8, marks={"nvlink-groups": "0-4;5-7"}) for name in "mn"]
    assert sorted(cards(schedule(hosts, job(4))).values()) == [[0, 1, 2]] * 2 + [[5, 6, 7]] * 2
    assert cards(schedule(hosts, job(5))) == {}


def test_a_fraction_of_several_cards_can_require_a_group():
    pod = asking("p", {"gpu-fraction": 0.5, "gpu-fraction-num-devices": 2, LINK: "nvlink"})
    assert cards(schedule(node("n", 4, marks={"nvlink-groups": "0,1;2,3"}), busy(0), pod)) == {"p": [2, 3]}


def test_an_unknown_kind_of_link_is_invalid():
    assert statuses(schedule(node("n"), whole("p", 2, "infiniband"))) == {"p": "Invalid"}


@pytest.mark.parametrize("groups", ["0-9", "0,1;1,2", "left;right", "3-1"])
def test_groups_that_cannot_be_read_are_not_used(groups):
    plan = schedule(node("n", 4, marks={"nvlink-groups": groups}), whole("a", 2, "nvlink"), whole("b", 2))
    assert cards(plan) == {"b": [0, 1]}
    assert "nvlink-groups" in plan.warnings["message"][0].as_py()


@pytest.mark.parametrize("allocatable", [2, 4])
def test_unhealthy_cards_take_nothing(allocatable):
    host = node("n", allocatable, marks={"unhealthy-gpus": "0,2"})
    host["status"]["capacity"] = {b.GPU: "4"}
    assert cards(schedule(host, whole("a"), fraction("b", 0.6), fraction("c", 0.6), whole("d"))) == {"a": [1], "b": [3]}


def test_health_that_cannot_be_read_closes_every_card():
    plan = schedule(node("n", marks={"unhealthy-gpus": "the first"}), whole("p"))
    assert cards(plan) == {}
    assert "unhealthy-gpus" in plan.warnings["message"][0].as_py()


def test_a_card_that_fails_under_a_fraction_costs_no_other_card():
    scheduler = loaded(vgpu_node("n", vgpu_card(), vgpu_card()), running(vgpu("old", memory=1), "n", [0]))
    scheduler.apply(vgpu_node("n", vgpu_card(healthy=False), vgpu_card()), vgpu("a", memory=9000), vgpu("b"))
    assert cards(scheduler.schedule()) == {"a": [1]}
    scheduler.delete(vgpu("b"))
    scheduler.apply(vgpu_node("n", vgpu_card(), vgpu_card()), vgpu("c", memory=9000))
    assert cards(scheduler.schedule()) == {"c": [0]}


def test_a_node_with_very_many_gpus_has_only_their_number():
    assert cards(schedule(node("n", 65), whole("a", 65), fraction("b", 0.5))) == {"a": []}
    assert cards(schedule(node("n", 64), whole("a", 63), fraction("b", 0.5))) == {"a": [*range(63)], "b": [63]}


def crossed():
    """Each clique has a node in each of three racks, and a fourth rack has no clique."""
    hosts = [node(f"{rack}{n}", 4, block="x", rack=rack, labels={CLIQUE: f"u.{n}"}) for rack in "abc" for n in (1, 2)]
    return [*hosts, *(node(f"d{n}", 4, block="x", rack="d") for n in range(4))]


@pytest.mark.parametrize("config", [{}, {"levels": b.LEVELS}, {"levels": (b.BLOCK, b.RACK, CLIQUE, b.HOST)}])
@pytest.mark.parametrize("queue", [None, "main"])
def test_a_clique_is_a_level_although_it_does_not_nest(config, queue):
    def job(name, count, level):
        return b.job(name, count, b.spec(4), {b.GANG_REQUIRED: level}, queue=queue)

    state = [crossed(), b.fabric(), running(whole("old"), "a1")]
    plan = schedule(state, job("i", 3, CLIQUE), job("j", 3, CLIQUE), job("k", 4, b.RACK), **config)
    assert set(nodes(plan, "i")) == {"a2", "b2", "c2"}
    assert statuses(plan) == {"i": "Scheduled", "j": "Topology", "k": "Scheduled"}


def test_a_kubernetes_group_can_name_the_clique():
    group = b.pod_group("g", ["b1", None, None], b.spec(4), key=CLIQUE)
    assert set(nodes(schedule(crossed(), group))) == {"a1", "c1"}


@pytest.mark.parametrize(("required", "preferred", "count"), [(CLIQUE, b.RACK, 3), (b.RACK, CLIQUE, 2)])
def test_a_preferred_level_does_not_split_a_required_one_that_it_crosses(required, preferred, count):
    job = b.job("j", count, b.spec(4), {b.GANG_REQUIRED: required, b.GANG_PREFERRED: preferred})
    plan = schedule(crossed()[:6], job, levels=b.LEVELS)
    assert set(nodes(plan)) == ({"a1", "b1", "c1"} if required == CLIQUE else {"a1", "a2"})


def test_racks_of_one_name_stay_apart_when_a_clique_is_named_too():
    hosts = [node(block, 4, block=block, rack="r", labels={CLIQUE: "u.1"}) for block in "xy"]
    job = b.job("j", 2, b.spec(4), {b.GANG_REQUIRED: b.RACK, b.GANG_PREFERRED: CLIQUE})
    assert statuses(schedule(hosts, job, levels=b.LEVELS)) == {"j": "Topology"}
