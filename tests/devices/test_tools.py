"""What `capacity`, `gpus`, `explain`, `defrag` and `simulate` make of single cards."""

import gangpack
import pytest

from ..reference import build as b
from ..reference.outcome import loaded, schedule
from .build import (
    ALIBABA,
    DRIVER,
    LINK,
    MODELS,
    VGPU,
    alibaba_node,
    allocated,
    annotated,
    asking,
    cards,
    claimant,
    device,
    device_class,
    dra_node,
    fraction,
    holder,
    node,
    request,
    running,
    seats,
    taint_rule,
    vgpu,
    vgpu_card,
    vgpu_node,
    whole,
)

ONLY_A100 = f"device.attributes['{DRIVER}'].productName == 'A100'"


def room(scheduler, shapes=None):
    return [(row["shape"], row["pods"]) for row in scheduler.capacity(shapes).to_pylist() if row["level"] == "cluster"]


def test_capacity_counts_waiting_shapes_on_cards():
    host = node("n", 4, mib=16000, marks={"nvlink-groups": "0,1;2,3"})
    old = [running(fraction("half", 0.5), "n", [0]), running(whole("one"), "n", [2])]
    waiting = [fraction("a", 0.3), asking("b", {"gpu-memory": 9000}), whole("c", 2), whole("d", 2, "nvlink")]
    assert room(loaded(host, old, waiting)) == [
        ("card-memory=9000Mi", 2),
        ("card-share=0.3", 7),
        ("nvidia.com/gpu=2", 1),
        ("nvidia.com/gpu=2,card-group=nvlink", 0),
    ]


def test_capacity_for_the_gpu_resource_leaves_out_cards_that_do_not_serve_it():
    hosts = [node("plugin", 1), vgpu_node("hami", vgpu_card()), dra_node("dra", [device(0, "A100"), device(1)])]
    scheduler = loaded(hosts)
    assert room(scheduler, [{b.GPU: 1}]) == [("nvidia.com/gpu=1", 1)]
    scheduler.apply(device_class(expression=ONLY_A100, extendedResourceName=b.GPU))
    assert room(scheduler, [{b.GPU: 1}]) == [("nvidia.com/gpu=1", 2)]


def test_idle_gpus_of_alibaba_nodes_are_per_model():
    old = running(asking("old", {ALIBABA + "milli": 600, ALIBABA + "card-model": "T4"}), "t")
    table = loaded(alibaba_node("t", 2, "T4"), alibaba_node("v", 1, "V100"), old).gpus().to_pylist()
    found = [(row["model"], row["free"], row["fragmented"]) for row in table if row["level"] == "cluster"]
    assert found == [("T4", 1.4, 0.4), ("V100", 1, 1)]


def test_explain_reads_the_claims_that_it_is_given():
    scheduler = loaded(dra_node("n", [device(0), device(1, "A100")]), device_class())
    assert cards(scheduler.explain(given=claimant("p", request(1, ONLY_A100)))) == {"p": [1]}
    assert not scheduler.explain(given=claimant("p", request(2, ONLY_A100))).fits
    assert not scheduler.explain(given=whole("p")).fits
    assert not scheduler.schedule().gangs.num_rows


def test_simulate_runs_on_the_devices_of_slices():
    study = {"generator": {"jobs": 20}}
    cluster = [*dra_node("a", 9), *dra_node("b", 8), taint_rule("r", device="gpu-8"), *holder("old", "a", [0])]
    found, expected = (
        gangpack.simulate(study=study, cluster=each)["jobs"] for each in (cluster, [node("a", 8), node("b", 8)])
    )
    assert found.num_rows and found == expected


def claiming(name, host):
    pod, own = claimant(name, request(1, ONLY_A100))
    return [b.bound(pod, host), allocated(own, host, [0], name)]


def typed_vgpu(name, host):
    pod = vgpu(name, memory=9000, annotations={"nvidia.com/use-gputype": "A100"})
    return [annotated(b.bound(pod, host), {VGPU + "ids-new": f"{host}-0,NVIDIA,9000,0:"})]


#: A running pod; a node that suits it, and is half empty when it runs there; and a node that does not suit it.
MOVES = {
    "model": (
        lambda name, host: [running(asking(name, {MODELS: "A100"}, 1), host, [0])],
        lambda name: node(name, model="A100"),
        node("wrong", model="T4"),
    ),
    "link": (
        lambda name, host: [running(asking(name, {LINK: "nvlink"}, 2), host, [0, 1])],
        lambda name: node(name, 4, marks={"nvlink-groups": "0,1;2,3"}),
        node("wrong", 4),
    ),
    "claim": (claiming, lambda name: dra_node(name, [device(0, "A100"), device(1, "A100")]), dra_node("wrong")),
    "vgpu": (
        typed_vgpu,
        lambda name: vgpu_node(name, *[vgpu_card(kind="A100")] * 2),
        vgpu_node("wrong", vgpu_card(), vgpu_card()),
    ),
    "resource": (lambda name, host: [running(whole(name), host, [0])], node, dra_node("wrong")),
}


@pytest.mark.parametrize(("pod", "suitable", "unsuitable"), MOVES.values(), ids=MOVES)
def test_defrag_moves_a_pod_only_to_cards_that_suit_it(pod, suitable, unsuitable):
    def fixed(host):
        return pod(f"on-{host}", host) if host != "wrong" else running(fraction("on-wrong", 0.1), host, [1])

    mover, *rest = pod("mover", "home")
    owner = b.manifest("apps/v1", "ReplicaSet", "owner", {}, "default")
    scheduler = loaded(device_class(), suitable("home"), b.owned(mover, owner), rest, unsuitable, fixed("wrong"))
    assert not scheduler.defrag().num_rows
    scheduler.apply(suitable("right"), fixed("right"))
    assert scheduler.defrag().select(["pod", "target"]).to_pylist() == [{"pod": "mover", "target": "right"}]


@pytest.mark.parametrize("scorer", ["spread", "fragmentation"])
def test_preferences_break_a_scorers_ties(scorer):
    preference = {"weight": 1, "preference": b.node_terms(b.HOST, "In", "b")["nodeSelectorTerms"][0]}
    pod = b.pod("p", b.spec(1, affinity={"nodeAffinity": {b.SOFT: [preference]}}))
    assert seats(schedule([node(name) for name in "abc"], pod, scorer=scorer)) == {"p": ("b", [0])}


def test_a_mix_is_learned_from_lists_of_models():
    picky = [asking(f"picky{place}", {MODELS: "A100"}, 1, created=1) for place in range(2)]
    hosts = [node("a", model="A100"), node("b", model="T4")]
    assert seats(schedule(hosts, whole("easy", created=0), picky, scorer="fragmentation"))["easy"][0] == "b"


def test_an_assumed_pod_on_a_card_that_has_gone_takes_nothing_from_another_node():
    scheduler = loaded(node("a", 2), running(whole("old"), "a"), fraction("p", 0.9))
    assert cards(scheduler.schedule()) == {"p": [1]}
    scheduler.delete(whole("old"))
    scheduler.apply(node("a", 1, ready=False), node("b", 1))
    scheduler._engine.rebuild()
    scheduler.apply(fraction("q", 0.9))
    assert seats(scheduler.schedule()) == {"q": ("b", [0])}
