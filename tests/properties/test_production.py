"""A long-lived Scheduler on a small `production` cluster, whose plans are carried out late and pod by pod.

While assumptions are open, only twins that got the same calls can say what is right. Once the cluster shows all that
was planned, so can the plain checker and a fresh load.
"""

from collections import Counter
from functools import partial

import gangpack
import pytest
from gangpack.bench.production.cluster import COMPLETION_INDEX, production
from gangpack.bench.production.events import EVENTS, Events
from gangpack.bench.production.manifests import NODE_POOL, NOW, Manifests

from ..reference import build as b
from ..reference.cluster import key, pod_key
from ..reference.outcome import decisions, unordered
from ..reference.production import plain, production_faults

SHAPES = [{b.GPU: 1}, {b.GPU: 8, "cpu": "64"}, {"cpu": "8", "memory": "32Gi"}]
GANG_COLUMNS = ("namespace", "name", "state", "placed", "running", "minimum", "desired")


def comparable(plan, gang_columns):
    for table, rows in decisions(plan, GANG_COLUMNS + gang_columns).items():
        for row in rows:
            # These pods do not say which cards they hold, so `gpus` is a guess. A replica's rank follows the order
            # in which it came or its name, and a Job's pod has its rank in its name.
            ignored = ("gpus", "rank") if row.get("uid") else ("gpus",)
            yield f"{table}: {[value for column, value in row.items() if column not in ignored]}"


def differences(one, other, *gang_columns):
    """The rows that only one of two plans has."""
    first, second = (Counter(comparable(plan, gang_columns)) for plan in (one, other))
    return [*(f"- {row}" for row in sorted(first - second)), *(f"+ {row}" for row in sorted(second - first))]


def scheduler_of(objects, cache=True):
    # The watchdog must not be what wakes a gang.
    scheduler = gangpack.Scheduler(gangpack.Config(cache=cache, cache_watchdog=10**9, repair_timeout=None))
    scheduler.apply(objects)
    return scheduler


def owner_of(pod):
    return pod["metadata"]["ownerReferences"][0]["name"]


def is_live(pod):
    return pod["status"]["phase"] in ("Pending", "Running") and "deletionTimestamp" not in pod["metadata"]


class History:
    """Three schedulers that get the same calls, and the controllers and kubelets of their cluster."""

    def __init__(self, rng):
        export = list(production(rng.choice([60, 70, 90]), rng.randrange(1000)))
        self.rng, self.make, self.events = rng, Manifests(rng), Events(export, rng.randrange(1000))
        self.objects = {key(each): each for each in export}
        self.plain = {key(each): plain(each) for each in export}
        #: `tuned` is the subject. `uncached` tries every gang in every cycle, and `rebuilt` keeps no records either.
        self.tuned, self.uncached, self.rebuilt = (scheduler_of(export, cache) for cache in (True, False, False))
        #: Rows of plans that the cluster does not show yet: bindings by gang and rank or pod, and evictions by pod.
        self.bindings, self.evictions = {}, {}
        self.nominations, self.now, self.log = [], 0, []
        #: How many plans that place something the checker has seen.
        self.checked = 0

    def change(self, applied=(), deleted=()):
        deleted = [each for each in deleted if key(each) in self.objects]
        if not applied and not deleted:
            return
        self.log.append(f"  +{[key(each)[1::2] for each in applied]} -{[key(each)[1::2] for each in deleted]}")
        for each in deleted:
            del self.objects[key(each)], self.plain[key(each)]
        self.objects |= {key(each): each for each in applied}
        self.plain |= {key(each): plain(each) for each in applied}
        for scheduler in (self.tuned, self.uncached, self.rebuilt):
            scheduler.delete(deleted)
            scheduler.apply(list(applied))
        if not self.evictions:
            self.rebuilt._engine.rebuild()
        self.bindings = {at: row for at, row in self.bindings.items() if self.can_be_bound(row)}
        self.evictions = {at: row for at, row in self.evictions.items() if at in self.objects}

    def can_be_bound(self, row):
        has_pod = pod_key(row) in self.objects if row["uid"] else self.workload(row["namespace"], row["gang"])
        return has_pod and ("v1", "Node", None, row["node"]) in self.objects

    def workload(self, namespace, name):
        job = self.objects.get(("batch/v1", "Job", namespace, name))
        return job or self.objects.get(("apps/v1", "Deployment", namespace, name))

    def of_kind(self, kind):
        return [each for at, each in self.objects.items() if at[1] == kind]

    def some(self, items, most=1):
        items = list(items)
        return self.rng.sample(items, min(len(items), most))

    # What users and hardware do

    def event(self, name):
        draw = partial(Events.preempting_gang, pods=self.rng.choice([1, 2, 4])) if name == "preempting_gang" else None
        change = (draw or EVENTS[name])(self.events)
        jobs = {each["metadata"]["name"] for each in change.deleted if each["kind"] == "Job"}
        self.change(change.applied, [*change.deleted, *self.pods_of(jobs, change.deleted)])

    def pods_of(self, jobs, but):
        listed = set(map(key, but))
        return [pod for pod in self.of_kind("Pod") if owner_of(pod) in jobs and key(pod) not in listed]

    def small_gang(self):
        """Most of the scenario's waiting gangs are too large or too low for so small a cluster."""
        [job] = self.events.new_gang().applied
        pods = self.rng.choice([1, 2, 3, 4])
        job["spec"] |= {"parallelism": pods, "completions": pods}
        job["spec"]["template"]["spec"]["priorityClassName"] = self.rng.choice(["low", "normal", "high", "urgent"])
        self.change([job])

    def running_gang_pod(self):
        pods = [pod for pod in self.of_kind("Pod") if COMPLETION_INDEX in pod["metadata"]["labels"] and is_live(pod)]
        return self.some(pod for pod in pods if "nodeName" in pod["spec"])

    def pod_fails(self):
        self.change([pod | {"status": pod["status"] | {"phase": "Failed"}} for pod in self.running_gang_pod()])

    def pod_succeeds(self):
        self.change([pod | {"status": pod["status"] | {"phase": "Succeeded"}} for pod in self.running_gang_pod()])

    def pod_starts_to_end(self):
        self.change([b.terminating(pod, self.now) for pod in self.running_gang_pod()])

    def pod_is_gone(self, most=1):
        self.change(deleted=self.some((pod for pod in self.of_kind("Pod") if not is_live(pod)), most))

    # What the cluster does about plans

    def new_pod(self, row):
        """The waiting pod that a controller would make for a placeholder."""
        owner = self.workload(row["namespace"], row["gang"])
        name, template = f"{row['gang']}-{row['rank']}-{self.make.hex(5)}", owner["spec"]["template"]
        if owner["kind"] == "Job":
            index = {COMPLETION_INDEX: str(row["rank"])}
            pod = self.make.running_pod(name, owner, template, "", labels=index, annotations=index)
        else:
            known = [each for each in self.of_kind("Pod") if owner_of(each).rpartition("-")[0] == row["gang"]]
            revision = known[0]["metadata"]["labels"]["pod-template-hash"] if known else "abcdef"
            replicas = self.make.object(
                "apps/v1", "ReplicaSet", f"{row['gang']}-{revision}", {"namespace": row["namespace"]}
            )
            pod = self.make.running_pod(name, replicas, template, "", labels={"pod-template-hash": revision})
        del pod["spec"]["nodeName"]
        return pod | {"status": {"phase": "Pending"}}

    def admitted(self, rows):
        """The suspended Jobs of these bindings, and their Workloads, as Kueue starts them."""
        for namespace, name in sorted({(row["namespace"], row["gang"]) for row in rows}):
            job = self.objects.get(("batch/v1", "Job", namespace, name))
            if not job or not job["spec"]["suspend"]:
                continue
            yield job | {"spec": job["spec"] | {"suspend": False}}
            spec = job["spec"]["template"]["spec"]
            flavors = dict.fromkeys(spec["containers"][0]["resources"]["requests"], spec["nodeSelector"][NODE_POOL])
            granted = [{"name": "main", "count": job["spec"]["parallelism"], "flavors": flavors}]
            status = {
                "admission": {"clusterQueue": namespace, "podSetAssignments": granted},
                "conditions": [{"type": kind, "status": "True"} for kind in ("QuotaReserved", "Admitted")],
            }
            yield from (each | {"status": status} for each in self.of_kind("Workload") if owner_of(each) == name)

    def pod_appears(self):
        """A Job's pod takes over the node of its rank's placeholder. A later plan lists it again, with its uid."""
        rows = [row for row in self.bindings.values() if not row["uid"]]
        for row in self.some(row for row in rows if self.workload(row["namespace"], row["gang"])["kind"] == "Job"):
            pod = self.new_pod(row)
            row |= {"pod": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
            self.change([*self.admitted([row]), pod])

    def replicas_appear(self):
        """A Deployment's pods take over its placeholders' nodes in an order of their own, which the next plan tells."""
        self.schedule()
        open_rows = {at: row for at, row in self.bindings.items() if not row["uid"]}
        replicas = [at for at in open_rows if self.workload(*at[:2])["kind"] == "Deployment"]
        for at in replicas:
            self.change([self.new_pod(self.bindings.pop(at))])
        self.schedule(has_adopted=True)

    def pod_is_seen_bound(self, most=1):
        rows = [self.bindings.pop(at) for at in self.some(self.bindings, most)]
        pods = [self.objects[pod_key(row)] if row["uid"] else self.new_pod(row) for row in rows]
        bound = [b.bound(pod, row["node"], self.now) for pod, row in zip(pods, rows, strict=True)]
        self.change([*self.admitted(rows), *bound])

    def eviction_is_seen(self, most=1):
        pods = [self.objects[pod_key(self.evictions.pop(at))] for at in self.some(self.evictions, most)]
        jobs, evicted = set(map(owner_of, pods)), {"conditions": [{"type": "Evicted", "status": "True"}]}
        workloads = [x | {"status": x["status"] | evicted} for x in self.of_kind("Workload") if owner_of(x) in jobs]
        self.change([*workloads, *(b.terminating(pod, self.now) for pod in pods)])

    def catch_up(self):
        """Nominations and ending pods stay open."""
        self.pod_is_seen_bound(len(self.bindings))
        self.eviction_is_seen(len(self.evictions))

    # The schedulers

    def expect_none(self, faults):
        assert not faults, "\n".join([*self.log, *faults])

    def fork(self):
        self.tuned = self.tuned.fork()

    def ask(self):
        """Questions must leave no trace."""
        planned = {row["gang"] for row in (*self.bindings.values(), *self.nominations)}
        waiting = [job["metadata"] for job in self.of_kind("Job") if job["spec"]["suspend"]]
        for job in self.some(each for each in waiting if each["name"] not in planned):
            name = f"{job['namespace']}/{job['name']}"
            self.rng.choice([self.tuned.explain, self.tuned.defrag])(name)

    def schedule(self, has_adopted=False):
        is_shown = not (self.bindings or self.evictions or has_adopted)
        self.now += 1
        plan, uncached, rebuilt = (each.schedule(NOW + self.now) for each in (self.tuned, self.uncached, self.rebuilt))
        self.expect_none(differences(plan, uncached))
        if self.evictions:
            # A victim's replacement waits once the cluster shows the eviction, or sooner if its gang is loaded anew.
            self.rebuilt = self.uncached.fork()
        else:
            self.expect_none(differences(uncached, rebuilt, "reason"))
        if is_shown and plan.bindings.num_rows + plan.nominations.num_rows:
            self.checked += 1
            self.expect_none(production_faults(list(self.plain.values()), plan))
        for row in plan.bindings.to_pylist():
            has_index = ("batch/v1", "Job", row["namespace"], row["gang"]) in self.objects or not row["uid"]
            self.bindings[row["namespace"], row["gang"], row["rank"] if has_index else row["pod"]] = row
        self.evictions |= {pod_key(row): row for row in plan.evictions.to_pylist()}
        self.nominations = plan.nominations.to_pylist()
        self.log.append(
            f"  bound {len(plan.bindings)}, nominated {len(self.nominations)}, evicted {len(plan.evictions)}"
        )

    def compare_with_a_fresh_load(self):
        """A fresh load knows no nominations, so a fork forgets them."""
        self.catch_up()
        twin, fresh, story = self.tuned.fork(), scheduler_of(list(self.objects.values())), "\n".join(self.log)
        twin.forget(self.nominations)
        assert unordered(twin.capacity(SHAPES)) == unordered(fresh.capacity(SHAPES)), story
        self.expect_none(differences(twin.schedule(NOW + self.now), fresh.schedule(NOW + self.now)))
        assert unordered(twin.queues()) == unordered(fresh.queues()), story


STEPS = {
    "schedule": 11,
    "small_gang": 5,
    "pod_appears": 5,
    "pod_is_seen_bound": 5,
    "eviction_is_seen": 3,
    "pod_is_gone": 4,
    "replicas_appear": 2,
    "pod_succeeds": 1,
    "pod_fails": 2,
    "pod_starts_to_end": 2,
    "catch_up": 4,
    "compare_with_a_fresh_load": 1,
    "fork": 1,
    "ask": 1,
}


@pytest.mark.seeds(3)
def test_any_history_of_production_gives_the_plans_of_its_twins_and_of_a_fresh_load(rng):
    history = History(rng)
    steps = [
        *EVENTS,
        "job_finishes",
        "preempting_gang",
        "new_deployment",
        *(step for step in STEPS for _ in range(STEPS[step])),
    ]
    rng.shuffle(steps)
    for step in ["preempting_gang", "schedule", *steps, "schedule", "compare_with_a_fresh_load"]:
        history.log.append(step)
        if step in EVENTS:
            history.event(step)
        else:
            getattr(history, step)()
    assert history.checked
