"""Skipping refused gangs changes no decision, whatever happens to the cluster."""

from copy import deepcopy

import gangpack
import pytest

from ..reference import build as b
from ..reference import generate, queue_trees
from ..reference.cluster import Cluster
from ..reference.outcome import decisions


class Twins:
    """Two schedulers that get the same calls and must make the same plans."""

    def __init__(self, **config):
        # The watchdog must not be what wakes a gang.
        configs = [gangpack.Config(cache=cache, cache_watchdog=10**9, **config) for cache in (True, False)]
        self.both = [gangpack.Scheduler(each) for each in configs]
        self.log = []

    def __getattr__(self, method):
        return lambda source: [getattr(scheduler, method)(source) for scheduler in self.both]

    def schedule(self, now):
        cached, plain = (scheduler.schedule(now=now) for scheduler in self.both)
        assert decisions(cached) == decisions(plain), self.log
        return cached


class Events:
    def __init__(self, rng, cluster, dialects):
        self.rng, self.cluster, self.dialects = rng, cluster, dialects
        nodes = generate.nodes(rng, rng.randint(3, 8), tidy=True)
        tree, self.queues = queue_trees.kueue_tree(rng, ["gpu"], preempting=True, others=("cpu", "memory"))
        shares = [b.volcano_queue("v0", weight=2), b.volcano_queue("v1")]
        hyper_nodes = generate.hyper_nodes(rng, generate.names(nodes))
        cluster.apply(nodes, b.priority_classes(), b.topology(), b.flavor(), tree, shares, hyper_nodes)

    def pick(self, kind, keep=lambda each: True):
        found = [each for each in self.cluster.of_kind(kind) if keep(each)]
        return [deepcopy(self.rng.choice(found))] if found else []

    def running_pod(self):
        return self.pick("Pod", lambda pod: "nodeName" in pod["spec"] and "deletionTimestamp" not in pod["metadata"])

    def submit(self):
        rng, dialect = self.rng, self.rng.choice(self.dialects)
        watched = b.term(rng.choice([b.RACK, b.HOST]), {"app": "marker"})
        rules = [{"port": 80}, {"affinity": b.apart(watched)}, {"affinity": b.near(watched)}]
        spec = generate.spec(rng, activeDeadlineSeconds=rng.choice([None, 100, 400]), **rng.choice(rules + [{}] * 6))
        queue = rng.choice(self.queues if dialect == "kueue" else ["v0", "v1"])
        options = {"queue": queue, "created": self.cluster.now, "elastic": rng.random() < 0.3, "most": 4}
        self.cluster.apply(generate.gang(rng, dialect, f"g{next(self.cluster.serial)}", pod_spec=spec, **options))

    def finish(self):
        for workload in self.pick(self.rng.choice(["Job", "PodGroup"])):
            self.cluster.finish(workload["metadata"]["name"])

    def lose_pod(self):
        for pod in self.running_pod():
            self.cluster.requeue(pod)

    def mark_node(self):
        """A pod that takes next to nothing, but that affinities look for."""
        for node in self.pick("Node"):
            name = node["metadata"]["name"]
            self.cluster.apply(b.pod(f"marker-{name}", b.spec(0), on=name, labels={"app": "marker"}))

    def relabel_marker(self):
        for pod in self.pick("Pod", lambda pod: pod["metadata"]["name"].startswith("marker")):
            pod["metadata"]["labels"] = {"app": self.rng.choice(["marker", "other"])}
            self.cluster.apply(pod)

    def add_node(self):
        self.cluster.apply(generate.node(self.rng, f"added{next(self.cluster.serial)}", tidy=True))

    def fail_node(self):
        self.cluster.fail(*generate.names(self.pick("Node")))

    def alter_node(self):
        """Changes one of its taints, size and labels. Only an idle node moves to another rack."""
        busy = set(self.cluster.world().running.values())
        for node in self.pick("Node"):
            other = generate.node(self.rng, node["metadata"]["name"], tidy=True)
            part = self.rng.choice(["spec", "status", "metadata"])
            if part == "metadata" and node["metadata"]["name"] in busy:
                node["metadata"]["labels"]["disk"] = other["metadata"]["labels"]["disk"]
            else:
                node[part] = other[part]
            self.cluster.apply(node)

    def alter_queue(self):
        rng = self.rng
        for queue in self.pick("ClusterQueue"):
            fields = rng.choice([{}, {}, {"stopPolicy": "Hold"}, {"queueingStrategy": "StrictFIFO"}])
            fields |= {"preemption": queue_trees.preemption(rng), "others": ("cpu", "memory")}
            name, cohort = queue["metadata"]["name"], queue["spec"].get("cohortName")
            self.cluster.apply(queue_trees.cluster_queue(rng, name, cohort, ["gpu"], **fields))
        options = {"capability": rng.choice([None, 4, 16]), "weight": rng.randint(1, 3)}
        self.cluster.apply(b.volcano_queue(rng.choice(["v0", "v1"]), **options))

    def alter_class(self):
        self.cluster.apply(b.priority_class("mid", self.rng.choice([5, 50, 500])))

    def wait(self):
        self.cluster.now += self.rng.choice([1, 30, 200])


MENU = ["submit"] * 6 + ["finish", "wait"] * 2 + ["alter_node"] * 2
MENU += ["lose_pod", "mark_node", "relabel_marker", "add_node", "fail_node", "alter_queue", "alter_class"]
SETTINGS = {
    "plain": {"preemption": False},
    "preemption": {"minimum_run_time": 60, "repair_timeout": 150},
    "fairness": {"fair_sharing": True, "history": True},
    "reservation": {"reserve_after": {"priority-class/mid": 50, "priority-class/high": 0}},
}


@pytest.mark.seeds(12)
@pytest.mark.parametrize("setting", SETTINGS)
def test_plans_are_valid_and_equal_with_and_without_the_cache(rng, setting):
    twins = Twins(levels=b.LEVELS, **SETTINGS[setting])
    cluster = Cluster(scheduler=twins, grace=rng.choice([0, 3, 40]))
    events = Events(rng, cluster, rng.sample(generate.DIALECTS, rng.randint(1, 3)))
    for event in ["submit"] * 5 + rng.choices(MENU, k=35):
        twins.log.append(event)
        getattr(events, event)()
        cluster.cycle()


def test_a_refused_gang_that_a_placement_wakes_is_bound_in_that_cycle():
    follower = b.pod("follower", b.spec(affinity=b.near(b.term(b.HOST, {"app": "anchor"}))), created=2)
    cluster = Cluster(b.racks([8]), follower)
    assert cluster.cycle().bindings.num_rows == 0
    cluster.apply(b.pod("anchor", labels={"app": "anchor"}, created=1))
    assert set(cluster.cycle().bindings["pod"].to_pylist()) == {"anchor", "follower"}


@pytest.mark.seeds(2)
def test_old_plans_keep_their_reasons_while_a_long_backlog_changes(rng):
    twins, plans = Twins(levels=b.LEVELS), []
    twins.apply([*b.racks([8] * 8), *(b.job(f"wide-{n}", 9 + n % 5, b.spec(8)) for n in range(1500))])
    for step in range(12):
        twins.apply([b.job(f"new-{step}", rng.choice([1, 99]), b.spec(1)), b.job(f"wide-{step}", 20, b.spec(8))])
        twins.delete(b.job(f"wide-{100 + step}", 1))
        plans.append([scheduler.schedule() for scheduler in twins.both])
    for cached, plain in plans:
        columns = ["name", "state", "placed", "desired", "reason"]
        assert cached.gangs.select(columns) == plain.gangs.select(columns)
