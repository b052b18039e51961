"""Ports, affinity, anti-affinity, spread and volumes, against trying every order of every layout."""

import pytest

from ..reference import build as b
from ..reference import generate
from ..reference.checker import broken_rules, check
from ..reference.inter_pod import some_order_passes
from ..reference.outcome import gangs, schedule
from ..reference.world import World

APPS = ("red", "blue")
NAMESPACES = [b.namespace("default", {"team": "ml"}), b.namespace("lab", {"team": "ml"}), b.namespace("web")]


def term(rng):
    scope = rng.choice(
        [{}] * 3
        + [{"namespaces": ["lab"]}, {"namespaceSelector": {}}, {"namespaceSelector": {"matchLabels": {"team": "ml"}}}]
    )
    return b.term(rng.choice(b.LEVELS), {"app": rng.choice(APPS)}, **scope)


def port(rng):
    number = rng.choice([80, 80, 81])
    other = rng.choice([{}, {}, {"protocol": "UDP"}, {"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}])
    return {"port": {"containerPort": number, "hostPort": number, **other}}


def affinity(rng):
    return {"affinity": b.near(*(term(rng) for _ in range(rng.choice([1, 1, 2]))))}


def anti_affinity(rng):
    return {"affinity": b.apart(term(rng))}


def all_but_one(rng):
    def others():
        expressions = [{"key": "app", "operator": "NotIn", "values": [rng.choice(APPS)]}]
        expressions += [{"key": "app", "operator": "Exists"}] * rng.randrange(2)
        return {"topologyKey": rng.choice(b.LEVELS[-2:]), "labelSelector": {"matchExpressions": expressions}}

    return {"affinity": b.apart(*(others() for _ in range(rng.choice([1, 1, 2]))))}


def spread(rng):
    options = [{}, {}, {"minDomains": 3}, {"nodeAffinityPolicy": "Ignore"}, {"nodeTaintsPolicy": "Honor"}]
    rules = [
        b.spread(level, {"app": rng.choice(APPS)}, rng.choice([1, 1, 2]), **rng.choice(options))
        for level in rng.sample(b.LEVELS, rng.choice([1, 1, 2]))
    ]
    return {"topologySpreadConstraints": rules, "nodeSelector": rng.choice([None, None, {"disk": "ssd"}])}


def volumes(rng):
    return {"volumes": b.mount(*rng.sample(["in-rack", "on-ssd"], rng.randint(1, 2)))}


def mixed(rng):
    one, other = rng.sample([port, affinity, anti_affinity, spread, volumes], 2)
    return one(rng) | other(rng)


def draw(rng, rule):
    machines = [
        b.node(
            f"n{index}",
            rng.choice([1, 2, 4]),
            block=f"b{rng.randrange(2)}",
            rack=rng.choice(["r0", "r0", "r1", "r1", "r2", None]),
            labels={"disk": rng.choice(["ssd", "ssd", "hdd"])},
            taints=[b.taint("special")] if rng.random() < 0.1 else [],
        )
        for index in range(rng.randint(2, 5))
    ]
    running = []
    for index in range(rng.randint(0, 3)):
        own = (
            rule(rng)
            if rule in (port, anti_affinity, all_but_one)
            else rng.choice([{}, {}, anti_affinity(rng), port(rng)])
        )
        where = {
            "on": rng.choice(generate.names(machines)),
            "namespace": rng.choice(["default", "default", "lab", "web"]),
        }
        running.append(b.pod(f"old{index}", b.spec(0, 1, **own), labels={"app": rng.choice(APPS)}, **where))
    roles = [(b.spec(1, **rule(rng)), rng.choice(APPS)), (b.spec(rng.choice([1, 2])), rng.choice(APPS))]
    if rng.random() < 0.5:
        roles[1] = b.spec(rng.choice([1, 2]), **rule(rng)), rng.choice(APPS)
    counts = rng.choice([(1, 0), (2, 0), (3, 0), (4, 0), (1, 1), (1, 2), (2, 2), (3, 1)])
    pods = [role for role, count in zip(roles, counts, strict=True) for _ in range(count)]
    rng.shuffle(pods)
    group, *_ = b.pod_group("gang", len(pods), key=rng.choice([None, None, b.BLOCK]))
    member = {"schedulingGroup": {"podGroupName": "gang"}}
    waiting = [b.pod(f"gang-{index}", spec | member, labels={"app": app}) for index, (spec, app) in enumerate(pods)]
    claims = [
        b.volume("in-rack", b.node_terms(b.RACK, "In", "r0")),
        b.volume("on-ssd", b.node_terms("disk", "In", "ssd")),
    ]
    return [NAMESPACES, machines, running, claims, group, waiting]


@pytest.mark.seeds(80)
@pytest.mark.parametrize("rule", [port, affinity, anti_affinity, all_but_one, spread, volumes, mixed])
def test_a_gang_starts_exactly_if_some_order_of_its_pods_passes(rng, rule):
    objects = draw(rng, rule)
    world, plan = World(objects), schedule(objects, levels=b.LEVELS)
    check(world, plan)
    gang, row = world.gang("gang"), gangs(plan)["gang"]
    assert row["reason"] not in ("Invalid", "Unsupported"), row
    if row["state"] != "Scheduled" and row["reason"] != "SearchLimit":
        choices = {member: [node for node in world.nodes if world.allows(member, node)] for member in gang.members}
        assert not some_order_passes(
            world, choices, world.running, accept=lambda placed: not any(broken_rules(world, gang, placed))
        ), row


@pytest.mark.seeds(40)
def test_gangs_of_one_plan_respect_each_other(rng):
    objects = [NAMESPACES, generate.nodes(rng, rng.randint(4, 16), tidy=True)]
    for index in range(8):
        spec = b.spec(1, **rng.choice([port, anti_affinity, lambda rng: {}])(rng))
        place = {b.PREFERRED: rng.choice(b.LEVELS)}
        labels, namespace = {"app": rng.choice([*APPS, "grey"])}, rng.choice(["default", "default", "lab", "web"])
        objects.append(b.job(f"g{index}", rng.randint(2, 4), spec, place, pod_labels=labels, namespace=namespace))
    check(World(objects), schedule(objects, levels=b.LEVELS))
