"""A Scheduler that changes pods in place, against one that compiles their gang again."""

from collections import Counter
from copy import deepcopy

import pytest
from gangpack.engine.gangs.loader import Loader

from ..adapters.test_workloads_plans import each_sample
from ..reference import build as b
from ..reference import generate
from ..reference.cluster import key
from ..reference.outcome import decisions, loaded, unordered

COLUMNS = ("namespace", "name", "state", "placed", "running", "minimum", "desired")
DEFAULT_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for name in ("not-ready", "unreachable")
]


def as_admitted(pod):
    """What the API server adds to a pod."""
    pod = deepcopy(pod)
    spec = pod["spec"]
    spec["tolerations"] = spec.get("tolerations", []) + DEFAULT_TOLERATIONS
    spec["priority"] = b.PRIORITIES.get(spec.get("priorityClassName"), 0)
    return pod


class Twins:
    def __init__(self, rng):
        self.rng, self.serial, self.log = rng, 0, []
        nodes = generate.nodes(rng, rng.randint(4, 14))
        policy = {"withinClusterQueue": "LowerPriority"}
        objects = [*nodes, *b.priority_classes(), *b.fabric(preemption=policy), b.budget("few", {"app": "a"}, 1)]
        config = {"levels": b.LEVELS} | rng.choice(
            [{}, {}, {"minimum_run_time": 3.0}, {"reserve_after": {"priority-class/high": 0.0}}]
        )
        config["cache"] = rng.random() < 0.6
        # A gang that is known to be unschedulable keeps the reason of its last turn.
        self.columns = COLUMNS if config["cache"] else (*COLUMNS, "reason")
        self.quick, self.plain = loaded(objects, **config), loaded(objects, **config)
        self.plain._engine.cache.loader.stop_updating_in_place()
        #: Pods that a controller has yet to make, pods that exist, and those that a plan has bound.
        self.future, self.pods, self.assumed, self.now = [], {}, {}, 0

    def both(self, method, objects):
        self.log.append(f"{method} {[key(each)[1::2] for each in objects]}")
        for scheduler in (self.quick, self.plain):
            getattr(scheduler, method)(objects)

    def apply_pods(self, pods):
        self.pods |= {pod["metadata"]["name"]: pod for pod in pods}
        self.both("apply", pods)

    def some(self, items, most=3):
        return self.rng.sample(list(items), min(len(items), self.rng.randint(1, most)))

    def add_gang(self):
        rng, self.serial = self.rng, self.serial + 1
        name, count, priority = f"g{self.serial}", rng.randint(2, 7), rng.choice([None, *b.PRIORITIES])
        labels = {"app": rng.choice("abc")}
        extra = rng.choice(
            [{}] * 4
            + [{"affinity": b.apart(b.term(b.HOST, {"app": rng.choice("abc")}))}, {"port": 80}]
            + [{"activeDeadlineSeconds": 50}, {"preemptionPolicy": "Never"}]
        )
        spec = b.spec(rng.choice([1, 1, 2, 4]), 1, priorityClassName=priority, **extra)
        if rng.random() < 0.25:
            make = rng.choice([b.pod_group, b.volcano_group])
            owner, *pods = make(name, count + 1, spec, minimum=count, priority=priority, labels=labels, created=1)
        else:
            place = rng.choice([None, generate.place(rng), {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "2"}])
            notes = rng.choice([None, None, {b.MIN_COUNT: "2"}])
            queue, created = rng.choice([None, "main"]), rng.choice([None, self.serial])
            owner = b.job(name, count, spec, place, queue=queue, pod_labels=labels, annotations=notes, created=created)
            pods = [b.job_pod(owner, index) for index in range(count)]
        self.future += [self.altered(as_admitted(pod) if rng.random() < 0.8 else pod) for pod in pods]
        self.both("apply", [owner])

    def altered(self, pod):
        """Now and then a webhook makes a pod differ from its template."""
        spec, metadata, change = pod["spec"], pod["metadata"], self.rng.randrange(40)
        if change == 0:
            spec["containers"][0]["resources"]["requests"]["cpu"] = "9"
        elif change == 1:
            metadata["labels"]["app"] = "b"
        elif change == 2:
            spec["priority"] = 77
        elif change == 3:
            spec["preemptionPolicy"] = "Never"
        elif change == 4:
            spec["nodeSelector"] = {"disk": "ssd"}
        elif change == 5:
            spec["schedulingGates"] = [{"name": "example.com/wait"}]
        elif change == 6:
            metadata["creationTimestamp"] = b.stamp(-5)
        return pod

    def make_pods(self):
        pods = self.some(self.future[:10])
        self.future = [pod for pod in self.future if pod not in pods]
        self.apply_pods(pods)

    def bind(self):
        names = self.some([name for name in self.assumed if name in self.pods])
        self.apply_pods([b.bound(self.pods[name], self.assumed.pop(name), self.now) for name in names])

    def relabel(self):
        pods = deepcopy(self.some(self.pods.values()))
        for pod in pods:
            pod["metadata"]["labels"][self.rng.choice(["note", "note", "app"])] = self.rng.choice("abc")
            if "startTime" in pod["status"]:
                pod["status"]["startTime"] = b.stamp(self.now)
        self.apply_pods(pods)

    def select_by_note(self):
        """A term on a label that nothing read so far."""
        self.serial += 1
        rule = b.apart(b.term(b.HOST, {"note": self.rng.choice("abc")}))
        self.both("apply", [b.pod(f"shy{self.serial}", b.spec(0, 1, affinity=rule))])

    def delete_pod(self):
        self.both("delete", [self.pods.pop(name) for name in self.some(self.pods, 1)])

    def cordon(self):
        self.both("apply", [generate.node(self.rng, f"n{self.rng.randrange(4)}")])

    def fork(self):
        self.quick = self.quick.fork()

    def rebuild(self):
        self.quick._engine.rebuild()

    def forget(self):
        names = self.some(self.assumed, 1)
        for scheduler in (self.quick, self.plain):
            scheduler.forget([{"namespace": "default", "pod": name} for name in names])
        self.assumed = {name: node for name, node in self.assumed.items() if name not in names}

    def schedule(self):
        self.now += 1
        found, expected = (
            decisions(each.schedule(b.EPOCH + self.now), self.columns) for each in (self.quick, self.plain)
        )
        for table, rows in found.items():
            assert rows == expected[table], "\n".join(self.log)
        assert unordered(self.quick.queues()) == unordered(self.plain.queues())
        self.log.append(f"schedule {[(row['pod'], row['node']) for row in found['bindings']]}")
        self.assumed |= {row["pod"]: row["node"] for row in found["bindings"] if row["uid"]}
        if ended := [self.pods.pop(row["pod"]) for row in found["evictions"] if row["pod"] in self.pods]:
            self.both("delete", ended)


EVENTS = {"add_gang": 4, "make_pods": 14, "bind": 12, "schedule": 14, "relabel": 3}
EVENTS |= dict.fromkeys(("select_by_note", "delete_pod", "cordon", "fork", "rebuild", "forget"), 1)


@pytest.mark.seeds(30)
def test_changes_in_place_decide_as_compiling_again_does(rng):
    twins = Twins(rng)
    for event in rng.choices(list(EVENTS), list(EVENTS.values()), k=80):
        getattr(twins, event)()
    twins.schedule()


@pytest.fixture
def compiled(monkeypatch):
    """How often each gang is compiled."""
    counts, original = Counter(), Loader._load_joined

    def counting(self, objects, *rest):
        counts[objects.root.row.name] += 1
        return original(self, objects, *rest)

    monkeypatch.setattr(Loader, "_load_joined", counting)
    return counts


@pytest.mark.parametrize("queue", [None, "main"])
@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("has_uid", [True, False])
def test_a_job_is_compiled_once_from_its_plan_to_its_last_binding(compiled, queue, indexed, has_uid):
    job = b.job("train", 12, b.spec(2, priorityClassName="mid"), {b.REQUIRED: b.RACK}, queue=queue, created=0)
    scheduler = loaded(b.racks([8] * 4), b.priority_classes(), b.fabric(), job, levels=b.LEVELS)
    planned = {row["rank"]: row["node"] for row in scheduler.schedule().bindings.to_pylist()}
    for index in range(12):
        pod = as_admitted(b.job_pod(job, index))
        pod["metadata"]["uid"] = f"uid-{index}" if has_uid else None
        if not indexed:
            del pod["metadata"]["labels"][b.INDEX], pod["metadata"]["annotations"][b.INDEX]
        scheduler.apply(pod)
        (row,) = scheduler.schedule().bindings.to_pylist()
        assert (row["pod"], row["rank"], row["node"]) == (pod["metadata"]["name"], index, planned[index])
        scheduler.apply(b.bound(pod, row["node"]))
    assert scheduler.schedule().gangs.num_rows == 0
    assert compiled == {"train": 1}


def test_slices_stay_whole_when_an_adopted_node_is_lost(compiled):
    job = b.job("train", 4, b.spec(8), {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "2"})
    scheduler = loaded(b.racks([8] * 3, [8] * 2, [8] * 2), job, levels=b.LEVELS)
    planned = {row["rank"]: row["node"] for row in scheduler.schedule().bindings.to_pylist()}
    scheduler.apply(b.job_pod(job, 0))
    scheduler.schedule()
    scheduler.apply(b.job_pod(job, 1))
    assert compiled == {"train": 1}
    scheduler.apply(b.pod("stranger", b.spec(8), on=planned[1]))
    racks = {row["rank"]: row["node"][0] for row in scheduler.schedule().bindings.to_pylist()}
    assert racks.get(1, planned[0][0]) == planned[0][0] and racks.get(2) == racks.get(3)
    assert compiled == {"train": 2}


@each_sample
def test_no_kind_of_workload_is_compiled_for_each_pod(compiled, sample):
    children = sample.children()
    pods = {each["metadata"]["name"]: as_admitted(each) for each in children if each["kind"] == "Pod"}
    others = [each for each in children if each["kind"] != "Pod"]
    scheduler = loaded(b.racks([64] * 8, cpu=4096, memory="9Ti"), sample.workload, others)
    scheduler.schedule()
    compiled.clear()
    for pod in pods.values():
        scheduler.apply(pod)
    for row in scheduler.schedule().bindings.to_pylist():
        scheduler.apply(b.bound(pods[row["pod"]], row["node"]))
    assert compiled.total() <= 1


def kueue_group(name, count):
    labels = {b.QUEUE: "main", b.KUEUE + "pod-group-name": name}
    return b.members(name, count, b.spec(1), labels=labels, annotations={b.KUEUE + "pod-group-total-count": str(count)})


@pytest.mark.parametrize("make", [b.pod_group, b.volcano_group, kueue_group])
def test_an_incomplete_group_is_not_compiled_for_each_pod(compiled, make):
    *others, last = make("group", 30)
    scheduler = loaded(b.racks([8] * 4), b.fabric())
    for each in others:
        scheduler.apply(each)
    (row,) = scheduler.schedule().gangs.to_pylist()
    assert row["message"] == "29 of the 30 pods that it needs exist"
    scheduler.apply(last)
    assert scheduler.schedule().bindings.num_rows == 30
    assert compiled["group"] <= 3
