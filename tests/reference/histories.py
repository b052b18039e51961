"""A crowded cluster over many cycles, in which queues, flavors, rules, reservations and edits meet."""

import gangpack

from . import build as b
from . import evictions
from .cluster import Cluster
from .policies import STRATEGIES, Policies
from .queue_trees import cluster_queue, kueue_tree, preemption, volcano_tree

POOLS = ["old", "new"]
CLASSES = ["low", "low", "mid", "mid", "high", "polite", None]


class JudgedCluster(Cluster):
    """Verifies the evictions of every plan."""

    def __init__(self, *parts, grace=0, **config):
        super().__init__(*parts, grace=grace, **config)
        self.config, self.nominations = gangpack.Config(**config), []

    def policies(self):
        return Policies(self.world(), self.config, b.EPOCH + self.now)

    def check(self, plan):
        super().check(plan)
        if plan.evictions.num_rows:
            policies = self.policies()
            assert evictions.faults(policies, plan, self.nominations) == []
        self.nominations = plan.nominations.to_pylist()


class History:
    """A subclass has the dialect: `queues`, `queued_gang` and `edit_queue`."""

    def __init__(self, rng, **config):
        self.rng = rng
        self.nodes = [self.node(f"n{index}") for index in range(rng.randint(2, 8))]
        config |= {"levels": b.LEVELS, "repair_timeout": None, "grace": rng.choice([0, 0, 2, 3])}
        config |= rng.choice([{}] * 4 + [{"minimum_run_time": 2}, {"reserve_after": {"priority-class/mid": 1}}])
        classes = [b.priority_class("filler", -5), b.priority_class("polite", 70, preemptionPolicy="Never")]
        self.cluster = JudgedCluster(self.nodes, b.priority_classes(), classes, self.queues(), **config)

    def node(self, name):
        rng = self.rng
        labels = {"pool": rng.choice(POOLS), "disk": rng.choice(["ssd", "hdd"])}
        return b.node(name, rng.choice([4, 8, 8]), block="b", rack=f"r{rng.randrange(2)}", labels=labels)

    def pod_spec(self, labels, classes=CLASSES):
        rng = self.rng
        rules = [{"nodeSelector": {"disk": "ssd"}}, {"port": 80}, {"affinity": b.apart(b.term(b.HOST, labels))}]
        rules += [{"activeDeadlineSeconds": rng.randint(3, 9)}]
        return b.spec(
            rng.choice([1, 1, 2, 2, 4]), priorityClassName=rng.choice(classes), **rng.choice(rules + [{}] * 8)
        )

    def submit(self):
        rng, name = self.rng, f"g{next(self.cluster.serial)}"
        labels, created = {"app": rng.choice("ab")}, self.cluster.now
        if rng.random() < 0.85:
            self.cluster.apply(self.queued_gang(name, labels, created))
            return
        spec = self.pod_spec(labels, ["filler", "filler", *CLASSES])
        group = {"mode": rng.choice(["Pod", "PodGroup"]), "priority": spec.get("priorityClassName")}
        self.cluster.apply(b.pod_group(name, rng.randint(1, 2), spec, labels=labels, created=created, **group))

    def finish(self):
        if self.cluster.starts:
            self.cluster.finish(self.rng.choice(list(self.cluster.starts)))

    def cordon(self):
        self.cluster.apply(self.rng.choice(self.nodes) | {"spec": {"unschedulable": self.rng.random() < 0.5}})

    def run(self, cycles):
        for _ in range(cycles):
            events = [self.submit] * 14 + [self.finish, self.cordon, self.edit_queue, self.edit_queue]
            for event in self.rng.choices(events, k=self.rng.randint(0, 4)):
                event()
            self.cluster.cycle()
            # A long backlog only hides the gangs that can evict.
            waiting = [gang.name for gang in self.cluster.world().gangs.values() if not gang.running]
            for name in self.rng.sample(waiting, max(0, len(waiting) - 6)):
                self.cluster.finish(name)

    def come_to_rest(self):
        """With no more changes, evictions end and every nominee starts."""
        quiet = 0
        for _ in range(80):
            plan = self.cluster.cycle()
            busy = plan.bindings.num_rows or plan.nominations.num_rows or self.cluster.gone_at or self.cluster.done_at
            quiet = 0 if busy else quiet + 1
            if quiet > self.cluster.config.minimum_run_time:
                return
        raise AssertionError(f"still evicting: {self.cluster.evictions[-12:]}")


class KueueHistory(History):
    def __init__(self, rng, *, fair_sharing):
        strategies = rng.choice([STRATEGIES, STRATEGIES, STRATEGIES[:1], STRATEGIES[1:]])
        super().__init__(rng, fair_sharing=fair_sharing, preemption_strategies=strategies)

    def come_to_rest(self):
        super().come_to_rest()
        if not self.cluster.config.reserve_after:
            assert list(evictions.missed(self.cluster.policies())) == []

    def fungibility(self):
        fields = ("whenCanBorrow", "whenCanPreempt")
        return {field: self.rng.choice(["MayStopSearch", "TryNextFlavor"]) for field in fields}

    def queues(self):
        tree, self.leaves = kueue_tree(self.rng, POOLS, preempting=True, flavorFungibility=self.fungibility())
        if self.rng.random() < 0.6:
            # One tree, so that there is much to reclaim.
            for each in tree:
                if field := {"ClusterQueue": "cohortName", "Cohort": "parentName"}.get(each["kind"]):
                    each["spec"].setdefault(field, "only-named")
        kind = ("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass")
        classes = [b.manifest(*kind, name, {"value": value}) for name, value in (("batch", 5), ("urgent", 200))]
        return [b.topology(), [b.flavor(pool) for pool in POOLS], classes, tree]

    def queued_gang(self, name, labels, created):
        rng, count = self.rng, self.rng.randint(1, 3)
        return b.job(
            name,
            count,
            self.pod_spec(labels),
            rng.choice([None, None, {b.REQUIRED: b.RACK}, {b.PREFERRED: b.RACK}]),
            queue=rng.choice(self.leaves),
            pod_labels=labels,
            labels=rng.choice([None] * 6 + [{b.KUEUE + "priority-class": each} for each in ("batch", "urgent")]),
            annotations={b.MIN_PARALLELISM: "1"} if count > 1 and rng.random() < 0.2 else None,
            created=created,
        )

    def edit_queue(self):
        """It keeps its flavors, which running gangs are charged to."""
        old = self.rng.choice(self.cluster.of_kind("ClusterQueue"))
        new = cluster_queue(self.rng, old["metadata"]["name"], old["spec"].get("cohortName"), POOLS)
        groups = new["spec"]["resourceGroups"]
        change = {"preemption": preemption(self.rng)}
        if len(groups[0]["flavors"]) == len(POOLS) and self.rng.random() < 0.6:
            change = {"resourceGroups": groups}
        self.cluster.apply(old | {"spec": old["spec"] | change})


class VolcanoHistory(History):
    def __init__(self, rng, *, flat):
        self.flat = flat
        super().__init__(rng)

    def configuration(self):
        rng = self.rng
        actions = rng.choice(["preempt, reclaim", "gangpreempt, gangreclaim", "preempt", "reclaim", "gangreclaim"])
        levels = f"ancestorReclaimLevel: {rng.choice([0, 0, 1, 2])}"
        shares = "proportion" if self.flat else f"capacity, enableHierarchy: true, arguments: {{{levels}}}"
        gang = rng.choice(["gang", "gang, enablePreemptable: false", "gang, enableReclaimable: false"])
        return b.volcano_config(f"enqueue, allocate, {actions}", "priority", gang, "conformance", shares)

    def queues(self):
        gpus = sum(int(node["status"]["allocatable"][b.GPU]) for node in self.nodes)
        tree, leaves = volcano_tree(self.rng, gpus, flat=self.flat)
        self.leaves = [queue for namespace, queue in leaves if namespace == "default"] or ["spare"]
        spare = b.volcano_queue("spare", weight=1, deserved=None if self.flat else 0)
        critical = b.priority_class("system-cluster-critical", 2_000_000_000)
        return [tree, spare, critical, self.rng.choice([[], self.configuration(), self.configuration()])]

    def queued_gang(self, name, labels, created):
        rng, count = self.rng, self.rng.randint(1, 4)
        spec = self.pod_spec(labels, [*CLASSES, *CLASSES, "system-cluster-critical"])
        group, *pods = b.volcano_group(
            name,
            count,
            spec,
            minimum=rng.choice([1, count]),
            queue=rng.choice(self.leaves),
            priority=spec.get("priorityClassName"),
            labels=labels,
            created=created,
        )
        if rng.random() < 0.1:
            pods[0]["metadata"]["annotations"]["volcano.sh/preemptable"] = "false"
        return [group, *pods]

    def edit_queue(self):
        if self.rng.random() < 0.3:
            self.cluster.apply(self.configuration())
        else:
            old = self.rng.choice(self.cluster.of_kind("Queue"))
            change = {"reclaimable": self.rng.random() < 0.5, "weight": self.rng.randint(1, 4)}
            self.cluster.apply(old | {"spec": old["spec"] | change})
