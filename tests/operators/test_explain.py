"""An explanation names every obstacle, its changes work when they are made by hand, and it leaves no trace."""

import gangpack
import pytest

from ..behaviour.test_defrag import movable
from ..behaviour.test_reasons import CASES, GATED, HALF_FULL, IN_RACK, WHOLE, job
from ..reference import build as b
from ..reference import generate
from ..reference.outcome import decisions, flatten, gangs, loaded, statuses
from .follow import follow

RACKS = [b.racks([8, 8], [8, 8]), b.fabric()]
#: Nothing that could be tried helps these.
HOPELESS = {"no containers", "pod larger than any node"}


def tuples(table, *columns):
    return [tuple(row.values()) for row in table.select(columns).to_pylist()]


def changes(found):
    return found.changes["change"].to_pylist()


def explained(*objects, name="gang", now=None, **config):
    """Checks on the way that each change that a cycle confirmed works on the manifests too."""
    objects = flatten(*objects)
    found = loaded(objects, **config).explain(name, now=now)
    [before] = found.gang.to_pylist()
    for change in found.changes.to_pylist():
        if change["confirmed"] == "cycle":
            plan = loaded(follow(objects, name, change), **config).schedule(now)
            after = gangs(plan)[name]
            assert after["placed"] > before["placed"] or after["state"] == "Preempting", (change, after)
            assert plan.evictions["preemptor"].to_pylist().count(name) == change["evictions"]
    return found


@pytest.mark.parametrize("case", CASES)
def test_every_reason_is_explained_and_has_a_way_out(case):
    reason, word, objects = CASES[case]
    found = explained(RACKS, objects)
    first = found.obstacles.to_pylist()[0]
    assert not found.fits and first["reason"] == reason and word in first["message"]
    assert ("cycle" in found.changes["confirmed"].to_pylist()) == (case not in HOPELESS)


def test_a_search_that_is_cut_short_is_an_obstacle():
    roles = {f"gpus{gpus}": b.job_spec(count, b.spec(gpus)) for gpus, count in ((5, 1), (4, 1), (3, 3), (2, 1))}
    found = loaded(b.racks([10, 10]), b.fabric(), b.job_set("gang", roles, queue="main"), search_limit=0).explain(
        "gang"
    )
    assert found.obstacles["reason"].to_pylist() == ["SearchLimit"]
    assert "add 1 node like a1" in changes(found)


def test_every_obstacle_is_listed_and_each_change_deals_with_all():
    found = explained(RACKS, HALF_FULL, b.queue("q", 16), job(3, GATED, IN_RACK, queue="q"))
    assert found.obstacles["reason"].to_pylist() == ["Held", "Quota", "Capacity", "Topology"]
    assert changes(found) == [
        f"lift every hold, and raise the quota of ClusterQueue q for {b.GPU} in flavor gpu from 16 to 24,"
        " and add 3 nodes like a1 to rack block1/a"
    ]


def test_the_funnel_counts_what_each_rule_removes():
    ssd = {"labels": {"disk": "ssd"}}
    nodes = [
        b.node("down", ready=False, **ssd),
        b.node("hdd1"),
        b.node("hdd2"),
        b.node("cordoned", unschedulable=True, **ssd),
        b.node("tainted", taints=[b.taint("repair")], **ssd),
        b.node("small", 2, **ssd),
        b.node("busy", **ssd),
        b.node("ported", **ssd),
        b.node("good", **ssd),
    ]
    pods = [b.pod("big", b.spec(6), on="busy"), b.pod("web", b.spec(0, port=80), on="ported")]
    found = explained(nodes, pods, job(2, b.spec(4, port=80, nodeSelector={"disk": "ssd"}), queue=None))
    assert tuples(found.funnel, "rule", "removed", "nodes", "pods") == [
        ("all nodes", 0, 9, 14),
        ("not ready", 1, 8, 12),
        ("selector disk=ssd", 2, 6, 8),
        ("cordoned", 1, 5, 6),
        ("taint repair", 1, 4, 4),
        (f"under 4 {b.GPU} in all", 1, 3, 4),
        (f"under 4 {b.GPU} free", 1, 2, 4),
        ("host ports", 1, 1, 2),
        ("its pods keep apart", 0, 1, 1),
    ]
    wanted = {"drop the selector disk=ssd", "uncordon the cordoned nodes", "tolerate the taint repair"}
    assert wanted | {"drop its host ports"} <= set(changes(found))


def test_the_closest_domains_and_the_smallest_changes():
    pods = [b.pod("two", b.spec(2), on="a1"), *(b.pod(f"on-{node}", WHOLE, on=node) for node in ("b1", "b2"))]
    found = explained(b.racks([8] * 4, [8] * 4), b.fabric(), pods, job(4, place=IN_RACK))
    assert tuples(found.domains, "domain", "needed", "room", "capacity", "lacks") == [
        ("block1/a", 4, 3, 4, f"2 {b.GPU}"),
        ("block1/b", 4, 2, 4, f"16 {b.GPU}"),
    ]
    assert changes(found) == [
        f"require one block ({b.BLOCK}) instead of one rack",
        "ask for 3 pods instead of 4",
        "wait for the end of 1 pod (default/two)",
        "add 1 node like a1 to rack block1/a",
    ]


def test_a_move_is_suggested():
    found = explained(b.racks([8, 8]), movable("five", 5, "a1"), movable("two", 2, "a2"), b.pod("gang", WHOLE))
    assert "move 1 pod (default/two to a1)" in changes(found)


def test_a_move_does_not_count_on_pods_that_are_leaving():
    ending = b.pod("ending", WHOLE, on="a3")
    ending["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    objects = [b.racks([8, 8, 8]), movable("five", 5, "a1"), movable("two", 2, "a2"), ending, b.pod("gang", WHOLE)]
    assert tuples(loaded(objects).defrag("gang"), "pod", "target") == [("two", "a1")]


def test_a_gang_is_explained_with_the_pods_that_came_after_it():
    gang, nodes = b.pod_group("gang", 3, WHOLE), b.racks([8, 8])
    *early, last = flatten(gang)
    scheduler = loaded([nodes, early])
    scheduler.schedule()
    scheduler.apply(last)
    assert scheduler.explain("gang") == loaded([nodes, gang]).explain("gang")


def test_it_need_not_wait_for_pods_that_it_may_evict():
    pods = [b.pod(name, b.spec(8, priorityClassName=name), on=on) for name, on in (("low", "a1"), ("high", "a2"))]
    found = explained(b.racks([8, 8]), b.priority_classes(), pods, b.pod_group("gang", 2, WHOLE, priority="mid"))
    assert ("wait for the end of 1 pod (default/high)", 1) in tuples(found.changes, "change", "evictions")


def test_a_change_that_helps_another_gang_first_is_marked():
    pods = [b.pod("old", WHOLE, on="a1"), b.pod("ahead", WHOLE, created=1), b.pod("gang", WHOLE, created=2)]
    assert tuples(explained(b.racks([8]), pods).changes, "kind", "confirmed") == [("end", "turn"), ("nodes", "turn")]


def test_a_nomination_that_has_become_useless_hides_nothing():
    old = [b.pod(f"on-{node}", b.spec(8, priorityClassName="low"), on=node) for node in ("a1", "a2")]
    scheduler = loaded(b.racks([8, 8]), b.priority_classes(), old, b.pod_group("gang", 2, WHOLE, priority="high"))
    assert statuses(scheduler.schedule()) == {"gang": "Preempting"}
    scheduler.apply(b.node("a2", unschedulable=True))
    found = scheduler.explain("gang")
    assert ("cordoned", 1) in tuples(found.funnel, "rule", "removed")
    assert "uncordon the cordoned nodes" in changes(found)


def test_a_pod_that_no_node_could_take():
    assert tuples(explained(RACKS, job(1, b.spec(9))).domains, "lacks") == [("a node that could take one of its pods",)]


def test_a_reservation_is_named():
    old = b.pod("old", b.spec(8, activeDeadlineSeconds=600), on="a1")
    objects = [b.racks([8, 8]), b.fabric(), old, b.job("big", 2, WHOLE, queue="main", created=1), job(1)]
    found = explained(objects, now=b.EPOCH + 100, reserve_after={"queue/main": 0})
    assert found.obstacles["reason"].to_pylist() == ["Queued"]
    assert tuples(found.changes, "change", "confirmed") == [
        ("withdraw default/big, for which the room is reserved", "cycle")
    ]


@pytest.mark.parametrize(
    ("queues", "wanted"),
    [
        ([b.volcano_queue("q", capability=16)], f"raise the capability of Queue q for {b.GPU} from 16 to 24"),
        (
            [b.volcano_queue("q"), b.volcano_queue("rival"), b.volcano_group("huge", 5, WHOLE, queue="rival")],
            "raise the weight of Queue q from 1 to 3",
        ),
    ],
    ids=["capability", "weight"],
)
def test_volcano_quota_rises_just_enough(queues, wanted):
    pods = [b.volcano_group("old", ["a1"], WHOLE, queue="q"), b.volcano_group("gang", 2, WHOLE, queue="q")]
    assert changes(explained(RACKS, queues, pods))[0] == wanted


def fraction(name, share, **options):
    return b.pod(name, b.spec(0), annotations={"gpu-fraction": str(share)}, **options)


def test_quota_for_a_fraction_rises_by_a_whole_gpu():
    labels = b.queued("q")
    pods = [fraction("first", 0.7, labels=labels, created=1), fraction("gang", 0.5, labels=labels, created=2)]
    found = explained(RACKS, b.queue("q", 1), pods)
    assert changes(found)[0] == f"raise the quota of ClusterQueue q for {b.GPU} in flavor gpu from 1 to 2"


def test_the_funnel_sees_cards():
    pods = [fraction(name, 0.6, on="a1") for name in ("one", "two")]
    found = explained(b.racks([2]), pods, fraction("gang", 0.6))
    assert tuples(found.funnel, "rule", "removed", "pods") == [("all nodes", 0, 0), ("no suitable cards free", 1, 0)]
    assert tuples(found.domains, "room", "capacity") == [(0, 1)]
    assert found.changes["kind"].to_pylist() == ["end", "nodes"]


def test_an_elastic_gang_is_told_how_to_grow():
    found = explained(RACKS, b.pod_group("gang", 3, WHOLE, minimum=1, key=b.RACK))
    assert found.fits and found.bindings.num_rows == 2
    assert found.changes["kind"].to_pylist() == ["level", "nodes"]


def test_a_gang_that_preempts_shows_its_victims():
    pods = [b.pod(name, b.spec(8, priorityClassName=name), on=on) for name, on in (("low", "a1"), ("high", None))]
    found = explained(b.racks([8]), b.priority_classes(), pods, name="high")
    assert not found.fits and not found.obstacles.num_rows
    assert tuples(found.evictions, "pod") + tuples(found.nominations, "pod") == [("low",), ("high",)]


@pytest.mark.parametrize("dialect", generate.DIALECTS)
@pytest.mark.seeds(8)
def test_random_gangs_are_explained_as_planned_and_without_a_trace(rng, dialect):
    objects, config = generate.scenario(rng, dialect), {"levels": b.LEVELS}
    asked, untouched = loaded(objects, **config), loaded(objects, **config)
    plan = untouched.schedule()
    for name, row in list(gangs(plan).items())[-3:]:
        assert asked.explain(name).gang.to_pylist() == [row]
        found = explained(objects, name=name, **config)
        if row["reason"]:
            assert tuples(found.obstacles, "reason", "message")[0] == (row["reason"], row["message"])
    assert decisions(asked.schedule()) == decisions(plan)


def test_a_dry_run_says_where_a_job_would_go_and_changes_nothing():
    scheduler = loaded(RACKS, b.pod("assumed", WHOLE))
    scheduler.schedule(now=100)
    before = scheduler.queues(), scheduler.history()
    found = scheduler.explain(given=job(2, place=IN_RACK), now=200)
    assert found.fits and found.bindings["node"].to_pylist() == ["b1", "b2"]
    assert not scheduler.explain(given=job(4)).fits
    assert (scheduler.queues(), scheduler.history()) == before
    scheduler.apply(b.job("real", 3, WHOLE))
    assert statuses(scheduler.schedule()) == {"real": "Scheduled"}


def test_a_dry_run_joins_claims_with_devices():
    def resource(kind, name, spec, namespace=None):
        return b.manifest("resource.k8s.io/v1", kind, name, {"spec": spec}, namespace)

    def claiming(count):
        request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": count}}
        template = resource("ResourceClaimTemplate", "gpus", {"spec": {"devices": {"requests": [request]}}}, "default")
        return [template, b.pod("p", b.spec(0, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "gpus"}]))]

    pool = {"name": "dra", "generation": 1, "resourceSliceCount": 1}
    cards = {"driver": "gpu.nvidia.com", "nodeName": "dra", "pool": pool, "devices": [{"name": "a"}, {"name": "b"}]}
    devices = [resource("DeviceClass", "gpu.nvidia.com", {}), resource("ResourceSlice", "dra", cards)]
    scheduler = loaded(b.node("dra", 0), b.node("plugin"), devices)
    assert tuples(scheduler.explain(given=claiming(2)).bindings, "node", "gpus") == [("dra", [0, 1])]
    refused = scheduler.explain(given=claiming(3))
    assert not refused.fits and "rule" not in refused.changes["kind"].to_pylist()
    scheduler.apply(claiming(2)[1])
    assert not scheduler.schedule().bindings.num_rows


@pytest.mark.parametrize("name", ["gang", "default/gang", "gang-1", "default/gang-1"])
def test_a_gang_is_found_by_its_pods_too(name):
    assert tuples(loaded(RACKS, job(5)).explain(name).gang, "name") == [("gang",)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gang": "nobody"}, "nobody: there is no such gang or pod"),
        ({"gang": "twin"}, "could mean Pod x/twin, Pod y/twin"),
        ({"gang": "running"}, "running: it has no pod waiting"),
        ({"gang": 7}, "gang: 7 is not a name"),
        ({}, "give a name"),
        ({"given": [b.pod("one"), b.pod("two")]}, "2 waiting gangs"),
    ],
)
def test_an_unclear_question_is_refused(arguments, message):
    scheduler = loaded(RACKS, b.pod("running", on="a1"), [b.pod("twin", namespace=each) for each in "xy"])
    with pytest.raises(gangpack.InputError, match=message):
        scheduler.explain(**arguments)


@pytest.mark.parametrize("case", CASES)
def test_a_cluster_without_nodes_is_explained(case):
    objects = [each for each in flatten(b.fabric(), CASES[case][2]) if each["kind"] != "Node"]
    emptied = loaded(RACKS, objects)
    emptied.delete(RACKS[0])
    for scheduler in (loaded(objects), emptied):
        found = scheduler.explain("gang")
        assert (found.fits, found.domains.num_rows) == (False, 0) and found.obstacles.num_rows
        assert scheduler.defrag("gang").num_rows == scheduler.defrag().num_rows == 0
