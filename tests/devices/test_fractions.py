"""Parts of cards, as each dialect asks for them."""

import gangpack
import pytest

from ..reference import build as b
from ..reference.outcome import gangs, loaded, schedule, statuses
from .build import (
    ALIBABA,
    INDEXES,
    MODELS,
    VGPU,
    alibaba_node,
    annotated,
    asking,
    cards,
    fraction,
    limited,
    node,
    running,
    seats,
    vgpu,
    vgpu_card,
    vgpu_node,
    whole,
)

PLUGIN, SHARED = node("n", mib=16000), vgpu_node("n", vgpu_card(), vgpu_card())
#: A node with two cards of 16,000 MiB, and a pod that takes some percent of one.
DIALECTS = {
    "kai share": (PLUGIN, lambda name, percent: fraction(name, percent / 100)),
    "kai share of unknown memory": (node("n"), lambda name, percent: fraction(name, percent / 100)),
    "kai memory": (PLUGIN, lambda name, percent: asking(name, {"gpu-memory": 160 * percent})),
    "vgpu memory": (SHARED, lambda name, percent: vgpu(name, memory=160 * percent)),
    "vgpu memory alone": (SHARED, lambda name, percent: vgpu(name, None, memory=160 * percent)),
    "vgpu percentage": (SHARED, lambda name, percent: vgpu(name, memory=1, percentage=percent)),
    "vgpu cores": (SHARED, lambda name, percent: vgpu(name, memory=1, cores=percent)),
    "alibaba annotations": (
        alibaba_node("n"),
        lambda name, percent: asking(name, {ALIBABA + "count": 1, ALIBABA + "milli": 10 * percent}),
    ),
    "alibaba resources": (
        alibaba_node("n"),
        lambda name, percent: b.pod(name, limited({ALIBABA + "count": 1, ALIBABA + "milli": 10 * percent})),
    ),
}
each_dialect = pytest.mark.parametrize(("host", "pod"), DIALECTS.values(), ids=DIALECTS)


@each_dialect
def test_a_fraction_takes_the_fullest_card_that_holds_it(host, pod):
    plan = schedule(host, map(pod, "abcde", (50, 70, 20, 50, 10)))
    assert cards(plan) == {"a": [0], "b": [1], "c": [1], "d": [0], "e": [1]}


@each_dialect
def test_a_fraction_never_spans_cards(host, pod):
    plan = schedule(host, map(pod, "abcd", (60, 60, 50, 90)))
    assert statuses(plan) == {"a": "Scheduled", "b": "Scheduled", "c": "Fragmentation", "d": "Capacity"}
    assert gangs(plan)["d"]["message"] == "it needs 0.9 nvidia.com/gpu, and the nodes that it may use have 0.8 free"


@each_dialect
def test_a_running_fraction_holds_the_card_that_it_names(host, pod):
    plan = schedule(host, running(pod("old", 60), "n", [1]), pod("a", 40), pod("b", 10))
    assert cards(plan) == {"a": [1], "b": [0]}


def test_shared_cards_and_whole_ones_exclude_each_other():
    plan = schedule(node("n", 3), fraction("a", 0.1), whole("b", 2), whole("c"), fraction("d", 0.9), fraction("e", 0.1))
    assert cards(plan) == {"a": [0], "b": [1, 2], "d": [0]}


def test_a_card_is_whole_again_when_its_last_fraction_ends():
    sharers = [running(fraction(name, 0.3), "n", [0]) for name in "ab"]
    scheduler = loaded(node("n", 1), sharers, whole("w"))
    for sharer in sharers:
        assert cards(scheduler.schedule()) == {}
        scheduler.delete(sharer)
    assert cards(scheduler.schedule()) == {"w": [0]}


def test_shares_and_memory_draw_on_the_same_card():
    pods = [fraction("a", 0.5), asking("b", {"gpu-memory": 8001}), asking("c", {"gpu-memory": 8000})]
    assert cards(schedule(node("n", 1, mib=16000), pods)) == {"a": [0], "c": [0]}


def test_memory_needs_a_card_that_is_known_to_be_large_enough():
    sliced = node("sliced", mib=80000, labels={"nvidia.com/gpu.replicas": "4"})
    hosts = [node("plain"), node("small", mib=16000), sliced]
    pod = asking("p", {"gpu-memory": 30000})
    assert seats(schedule(hosts, node("tall", mib=80000), pod)) == {"p": ("tall", [0])}
    assert "it can never fit" in gangs(schedule(hosts, pod))["p"]["message"]


@pytest.mark.parametrize("host", [node("n"), PLUGIN])
def test_nothing_joins_a_running_pod_whose_memory_exceeds_what_is_known_of_its_card(host):
    greedy = [running(asking(name, {"gpu-memory": 2**31 - 1}), "n", [0]) for name in "xy"]
    assert cards(schedule(host, greedy, fraction("p", 0.1))) == {"p": [1]}


def test_a_fraction_of_several_cards_takes_each_once():
    def job(count):
        return b.job("j", count, b.spec(0), {"gpu-fraction": "0.5", "gpu-fraction-num-devices": "2"})

    assert sorted(cards(schedule(node("n", 3), job(3))).values()) == [[0, 1], [0, 2], [1, 2]]
    assert statuses(schedule(node("n", 1), job(1))) == {"j": "Capacity"}


def test_a_gang_of_fractions_starts_whole_or_not_at_all():
    def job(count):
        return b.job("j", count, b.spec(0), {"gpu-fraction": "0.4", b.GANG_REQUIRED: b.RACK})

    assert sorted(seats(schedule(b.racks([1], [1, 1]), job(4))).values()) == [("b1", [0])] * 2 + [("b2", [0])] * 2
    assert statuses(schedule(b.racks([1], [1, 1]), job(5))) == {"j": "Topology"}


@pytest.mark.parametrize("shares", [{"a": 0.3, "b": 0.7}, {"a": 0.7, "b": 0.3}])
def test_the_larger_fractions_of_a_gang_choose_first(shares):
    roles = {name: b.job_spec(2, b.spec(0), {"gpu-fraction": str(share)}) for name, share in shares.items()}
    assert statuses(schedule(node("n"), b.job_set("s", roles))) == {"s": "Scheduled"}


@pytest.mark.parametrize("order", [(0.3, 0.3, 0.7, 0.7), (0.7, 0.3, 0.7, 0.3)])
@pytest.mark.parametrize("together", [True, False])
def test_running_fractions_that_name_no_card_are_packed_largest_first(order, together):
    pods = [running(fraction(f"r{place}", share), "n") for place, share in enumerate(order)]
    scheduler = loaded(node("n"), fraction("p", 0.2))
    for batch in [pods] if together else pods:
        scheduler.apply(batch)
    assert cards(scheduler.schedule()) == {}


@pytest.mark.parametrize("pod", [whole, lambda name: fraction(name, 0.6)])
def test_a_guessed_card_gives_way_to_a_pod_that_names_it(pod):
    scheduler = loaded(node("n", 3), running(pod("vague"), "n"))
    scheduler.apply(running(pod("exact"), "n", [0]), whole("a"), whole("b"))
    assert cards(scheduler.schedule()) == {"a": [2]}


@pytest.mark.parametrize(
    ("annotations", "gpus", "words"),
    [
        *(({"gpu-fraction": text}, 0, "gpu-fraction") for text in ("0", "1.5", "-1", "nan", "half", "")),
        ({"gpu-memory": "4Gi"}, 0, "gpu-memory"),
        ({"gpu-fraction": 0.5, "gpu-memory": 100}, 0, "together"),
        ({"gpu-fraction": 0.5, "gpu-fraction-num-devices": 65}, 0, "num-devices"),
        ({"gpu-fraction": 0.5}, 1, "both"),
        ({ALIBABA + "milli": 1001}, 0, "gpu-milli"),
        ({MODELS: ","}, 1, "names no model"),
    ],
)
def test_a_bad_request_is_invalid(annotations, gpus, words):
    row = gangs(schedule(PLUGIN, asking("p", annotations, gpus)))["p"]
    assert row["reason"] == "Invalid"
    assert "Pod default/p" in row["message"] and words in row["message"]


@pytest.mark.parametrize("annotations", [{"gpu-fraction": "lots"}, {"gpu-fraction": 1, INDEXES: "first"}])
def test_a_running_pod_with_a_bad_annotation_still_holds_a_card(annotations):
    plan = schedule(node("n", 1), b.bound(asking("old", annotations), "n"), fraction("p", 0.1))
    assert cards(plan) == {}
    assert plan.warnings["name"].to_pylist() == ["old"]


def test_vgpu_slots_limit_the_pods_of_a_card():
    plan = schedule(vgpu_node("n", vgpu_card(slots=2)), [vgpu(name, memory=1) for name in "abc"])
    assert set(cards(plan)) == {"a", "b"}


@pytest.mark.parametrize("first", [vgpu("a"), vgpu("a", memory=1, cores=100)], ids=["all memory", "all cores"])
def test_a_vgpu_can_take_its_card_alone(first):
    assert cards(schedule(SHARED, first, vgpu("b", memory=1))) == {"a": [0], "b": [1]}
    assert cards(schedule(SHARED, vgpu("_", memory=1), first)) == {"_": [0], "a": [1]}


def test_a_vgpu_without_cores_avoids_a_card_that_has_none_left():
    pods = [vgpu(name, memory=1, cores=cores) for name, cores in zip("abc", (50, 50, None), strict=True)]
    assert cards(schedule(SHARED, pods)) == {"a": [0], "b": [0], "c": [1]}


@pytest.mark.parametrize(
    ("annotations", "card"),
    [
        ({"nvidia.com/use-gputype": "h100, a100"}, 1),
        ({"nvidia.com/nouse-gputype": "T4,A100"}, 2),
        ({VGPU + "use-gpuuuid": "n-2"}, 2),
        ({VGPU + "nouse-gpuuuid": "n-0"}, 1),
    ],
)
def test_a_vgpu_pod_narrows_its_cards(annotations, card):
    scheduler = loaded(vgpu_node("n", *(vgpu_card(kind=f"NVIDIA-{kind}") for kind in ("T4", "A100", "L4"))))
    scheduler.apply(vgpu("p", memory=1, annotations=annotations))
    assert cards(scheduler.schedule()) == {"p": [card]}


def test_a_running_vgpu_holds_what_its_annotation_lists():
    old = annotated(b.bound(vgpu("old", memory=1), "n"), {VGPU + "ids-new": "n-1,NVIDIA,12000,30:"})
    plan = schedule(SHARED, old, vgpu("a", memory=4001), vgpu("b", memory=1, cores=71), vgpu("c", memory=4000))
    assert cards(plan) == {"a": [0], "b": [0], "c": [1]}


@pytest.mark.parametrize(
    "pod",
    [
        vgpu("p", annotations={VGPU + "mode": "mig"}),
        vgpu("p", annotations={VGPU + "podgroup-policy": "spread"}),
        b.pod("p", limited({"volcano.sh/gpu-memory": 1})),
        b.pod("p", limited({VGPU + "number": 1}, initContainers=vgpu("q")["spec"]["containers"])),
    ],
)
def test_vgpu_features_that_are_not_covered(pod):
    assert statuses(schedule(SHARED, pod)) == {"p": "Unsupported"}


def test_each_request_goes_to_a_node_that_serves_it():
    hosts = [alibaba_node("ali", 8), vgpu_node("hami", *[vgpu_card()] * 8), node("plugin", 2)]
    alibaba = b.pod("d", limited({ALIBABA + "count": 1, ALIBABA + "milli": 1000}))
    plan = schedule(hosts, whole("a"), fraction("b", 0.5), vgpu("c"), alibaba, whole("e"), fraction("f", 0.6))
    assert {pod: seat[0] for pod, seat in seats(plan).items()} == {
        "a": "plugin",
        "b": "plugin",
        "c": "hami",
        "d": "ali",
    }


def test_mig_profiles_are_resources_of_their_own():
    small, large = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
    pods = [b.pod(name, limited({profile: 1})) for name, profile in zip("abcd", [small] * 3 + [large], strict=True)]
    plan = schedule(node("n", 1, offers={small: 2, large: 1}), pods, whole("e"))
    assert cards(plan) == {"a": [], "b": [], "d": [], "e": [0]}
    assert small in gangs(plan)["c"]["message"]


@pytest.mark.parametrize("key", [MODELS, ALIBABA + "card-model"])
@pytest.mark.parametrize("host", [lambda name, gpus, model: node(name, gpus, model=model), alibaba_node])
def test_a_list_of_models_is_a_hard_rule(key, host):
    hosts = [host(model.lower(), 1, model) for model in ("A10", "T4", "V100")]
    lists = {"a": "V100|T4", "b": "T4, V100", "c": "T4|V100", "d": "P100"}
    plan = schedule(hosts, [asking(name, {key: text, ALIBABA + "milli": 600}) for name, text in lists.items()])
    assert {seat[0] for seat in seats(plan).values()} == {"t4", "v100"}
    assert statuses(plan) == {"a": "Scheduled", "b": "Scheduled", "c": "Fragmentation", "d": "Constraints"}


def test_cards_survive_the_arrow_tables():
    batch = gangpack.read([SHARED, running(vgpu("old", memory=9000), "n", [0]), vgpu("a", 2, memory=7000, cores=10)])
    assert cards(gangpack.schedule(gangpack.Batch(nodes=batch.nodes, pods=batch.pods))) == {"a": [0, 1]}
