"""Skipping refused gangs changes no decision, whatever happens to the cluster."""

from copy import deepcopy

import gangpack
import pytest

from ..reference import build as b
from ..reference import generate, queue_trees
from ..reference.cluster import Cluster, key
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
    "balanced": {"reserve_after": {"*": 2}, "order": "response-ratio"},
    "repack": {"repack": True, "reserve_after": {"*": 5}},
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


class CohortEvents(Events):
    """A full cluster of two flavors, whose queues borrow and reclaim, with budgets and small pods on every node."""

    POOLS = ("gpu", "other")

    def __init__(self, rng, cluster):
        self.rng, self.cluster = rng, cluster
        self.queues = [f"q{index}" for index in range(4)]
        cohorts = [b.cohort("left", None, "top"), b.cohort("right", None, rng.choice(["top", "top", None]))]
        cluster.apply(b.priority_classes(), b.topology(), [b.flavor(pool) for pool in self.POOLS], cohorts)
        for index, name in enumerate(self.queues):
            cluster.apply(self.queue(name, "left" if index < 2 else "right"), b.local_queue(name))
        for _ in range(rng.randint(4, 7)):
            self.add_node()

    def queue(self, name, cohort):
        rng = self.rng
        quotas = {pool: b.quota(rng.choice([0, 4, 8, 8])) for pool in rng.sample(self.POOLS, rng.choice([1, 2, 2]))}
        policy = queue_trees.preemption(rng) | {"reclaimWithinCohort": rng.choice(["LowerPriority", "Any"])}
        return b.cluster_queue(name, quotas, cohort=cohort, others=("cpu",), preemption=policy)

    def add_node(self):
        name, pool = f"n{next(self.cluster.serial)}", self.rng.choice(self.POOLS)
        self.cluster.apply(b.node(name, 8, 8, block="b", rack=self.rng.choice("rs"), labels={"pool": pool}))

    def submit(self):
        rng = self.rng
        selector = rng.choice([None, *({"pool": pool} for pool in self.POOLS)])
        spec = b.spec(rng.choice([2, 4, 8]), rng.choice([1, 1, 4, 7]), nodeSelector=selector)
        spec["priorityClassName"] = rng.choice(list(b.PRIORITIES))
        options = {"queue": rng.choice([*self.queues * 2, None]), "pod_labels": {"app": rng.choice("ab")}}
        name, count = f"g{next(self.cluster.serial)}", rng.randint(1, 3)
        self.cluster.apply(b.job(name, count, spec, generate.place(rng), created=self.cluster.now, **options))

    def add_daemon(self):
        """On a node that has a core to spare."""
        for name in generate.names(self.pick("Node")):
            if name not in self.cluster.world().running.values():
                self.cluster.apply(b.pod(f"daemon-{name}", b.spec(0, 2, priority=1000), on=name))

    def delete_daemon(self):
        self.cluster.delete(self.pick("Pod", lambda pod: pod["metadata"]["name"].startswith("daemon")))

    def end_pod(self):
        for pod in self.running_pod():
            self.cluster.gone_at[key(pod)] = self.cluster.now + self.cluster.grace
            self.cluster.apply(b.terminating(pod, self.cluster.now))

    def alter_budget(self):
        name = self.rng.choice("ab")
        self.cluster.apply(b.budget(name, {"app": name}, self.rng.randint(0, 2)))

    def cordon(self):
        for node in self.pick("Node"):
            node["spec"]["unschedulable"] = not node["spec"].get("unschedulable")
            self.cluster.apply(node)

    def alter_queue(self):
        for queue in self.pick("ClusterQueue"):
            self.cluster.apply(self.queue(queue["metadata"]["name"], queue["spec"]["cohortName"]))

    def idle(self):
        pass


COHORT_MENU = ["submit"] * 8 + ["finish", "idle", "delete_daemon", "end_pod"] * 2
COHORT_MENU += ["add_daemon", "lose_pod", "alter_budget", "cordon", "add_node", "alter_queue", "alter_class", "wait"]


@pytest.mark.seeds(12)
@pytest.mark.parametrize("fair_sharing", [False, True])
def test_the_cache_hides_no_gang_that_could_reclaim(rng, fair_sharing):
    twins = Twins(levels=b.LEVELS, fair_sharing=fair_sharing)
    cluster = Cluster(scheduler=twins, grace=rng.choice([0, 4, 15]))
    events = CohortEvents(rng, cluster)
    for event in ["add_daemon"] * 4 + ["submit"] * 8 + rng.choices(COHORT_MENU, k=35):
        twins.log.append(event)
        getattr(events, event)()
        cluster.cycle()


def tried(cluster):
    """The gangs that one more cycle does not skip."""
    cluster.cycle()
    cache = cluster.scheduler._engine.cache
    return {status.row.name for status in cache.arrays.gang_statuses[cache.kernel.tried()]}


def test_an_event_wakes_only_the_gangs_that_it_could_help():
    pools, policy = CohortEvents.POOLS, {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    cluster = Cluster(
        b.priority_classes(), b.budget("any", {"app": "a"}, 1), b.node("no-gpus", 0, labels={"pool": "x"})
    )
    for name in ("q0", "q1"):
        quotas = dict.fromkeys(pools, b.quota(8))
        cluster.apply(b.cluster_queue(name, quotas, cohort="all", preemption=policy), b.local_queue(name))
    for pool in pools:
        spec = b.spec(4, nodeSelector={"pool": pool}, priorityClassName="low")
        cluster.apply(
            b.flavor(pool, None), b.node(pool, labels={"pool": pool}), b.job(f"runs-{pool}", 2, spec, queue="q0")
        )
    daemons = [b.pod(f"daemon-{node}", b.spec(0, 1, priority=1000), on=node) for node in ("gpu", "no-gpus")]
    cluster.apply(daemons)
    assert cluster.cycle().bindings.num_rows == 4
    for pool in pools:
        cluster.apply(b.job(f"waits-{pool}", 1, b.spec(8, nodeSelector={"pool": pool}), queue="q1"))
    assert tried(cluster) == {"waits-gpu", "waits-other"}
    assert tried(cluster) == set()
    cluster.delete(daemons)
    assert tried(cluster) == set()
    cluster.finish("runs-gpu")
    assert tried(cluster) == {"waits-gpu"}
    assert "waits-gpu" in cluster.starts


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
