"""A long-lived Scheduler against a fresh one that is given the surviving assumptions as bound pods."""

from copy import deepcopy

import gangpack
import pytest

from ..devices.build import running
from ..reference import build as b
from ..reference import generate
from ..reference.churn import Churn
from ..reference.cluster import key, pod_key
from ..reference.outcome import decisions, loaded, unordered
from ..reference.workloads import gang_name, labels_of
from ..reference.world import World

SHAPES = [{b.GPU: 1}, {b.GPU: 4, "cpu": "12"}, {"cpu": "1", "memory": "16Gi"}]
GANG_COLUMNS = ("namespace", "name", "state", "placed", "running", "minimum", "desired", "reason")


@pytest.fixture
def frequent_sweeps(seed, monkeypatch):
    """Every change sweeps. With odd seeds a sweep cannot finish, so that unused records come back into use."""
    monkeypatch.setattr("gangpack.engine.cache.garbage._SLACK", -(10**9))
    monkeypatch.setattr("gangpack.engine.cache.garbage._ALLOWANCE", 3 if seed % 2 else 1000)


def as_planned(pod, row):
    return running(pod, row["node"], row["gpus"])


def with_indexes(manifest):
    """The cards of a running pod that names none are a guess, which a fresh load may make differently."""
    if manifest["kind"] != "Pod" or "nodeName" not in manifest["spec"]:
        return manifest
    gpus = int(manifest["spec"]["containers"][0]["resources"]["requests"].get(b.GPU, 0))
    return running(manifest, manifest["spec"]["nodeName"], range(gpus))


class History:
    """Random changes to a Scheduler, with a plain record of what it should hold."""

    def __init__(self, rng, dialect):
        self.rng, self.dialect = rng, dialect
        self.config = {"levels": b.LEVELS, "preemption": False, "cache": False}
        first = list(map(with_indexes, generate.scenario(rng, dialect)))
        self.scheduler = loaded(first, **self.config)
        self.objects = {key(each): each for each in first}
        self.deleted, self.log, self.serial = [], [], 0
        #: Binding rows: of real pods by their key, and of placeholders by Job and rank.
        self.pods, self.placeholders = {}, {}
        #: The uids of pods that took over a placeholder's node since the last plan.
        self.adopted = set()

    def some(self, kind=None, most=3):
        found = [each for each in self.objects.values() if kind in (None, each["kind"])]
        return self.rng.sample(found, min(len(found), self.rng.randint(1, most)))

    def change(self, applied=(), deleted=()):
        for each in deleted:
            self.deleted.append(self.objects.pop(key(each)))
        self.objects |= {key(each): each for each in applied}
        if self.rng.random() < 0.2:
            self.log.append("(by replace)")
            self.scheduler.replace(self.rng.sample(list(self.objects.values()), len(self.objects)))
        else:
            if deleted:
                self.scheduler.delete(list(deleted))
            if applied:
                self.scheduler.apply(list(applied))
        self.log.append(f"+{[key(each)[1::2] for each in applied]} -{[key(each)[1::2] for each in deleted]}")
        self.settle()

    def job(self, name):
        return self.objects.get(("batch/v1", "Job", "default", name))

    def settle(self):
        for at, pod in self.objects.items():
            slot = at[1] == "Pod" and b.INDEX in labels_of(pod) and (gang_name(pod), int(labels_of(pod)[b.INDEX]))
            if row := self.placeholders.pop(slot, None):
                self.pods[at] = row | {"pod": at[3], "uid": pod["metadata"]["uid"]}
                self.adopted.add(pod["metadata"]["uid"])

        def has_node(row):
            return ("v1", "Node", None, row["node"]) in self.objects

        def waits(at):
            return at in self.objects and "nodeName" not in self.objects[at]["spec"]

        self.pods = {at: row for at, row in self.pods.items() if has_node(row) and waits(at)}
        self.placeholders = {at: row for at, row in self.placeholders.items() if has_node(row) and self.job(at[0])}
        self.adopted &= {row["uid"] for row in self.pods.values()}

    def add_gang(self):
        self.serial += 1
        self.change(generate.gang(self.rng, self.dialect, f"new{self.serial}", created=self.serial))

    def add_or_alter_node(self):
        self.change([generate.node(self.rng, f"n{self.rng.randrange(24)}")])

    def apply_again(self):
        self.change(self.some(most=10))

    def delete_anything(self):
        self.change(deleted=self.some())

    def delete_node(self):
        self.change(deleted=self.some("Node", 1))

    def restore(self):
        missing = {key(each): each for each in self.deleted if key(each) not in self.objects}
        self.change([each for each in missing.values() if b.INDEX not in labels_of(each)])

    def bind(self):
        chosen = [at for at in self.pods if self.rng.random() < 0.5]
        self.change([as_planned(self.objects[at], self.pods[at]) for at in chosen])

    def create_job_pods(self):
        jobs = self.some("Job", 2)
        pods = [b.job_pod(job, index) for job in jobs for index in range(job["spec"]["parallelism"])]
        self.change([pod for pod in pods if key(pod) not in self.objects and self.rng.random() < 0.7])

    def forget(self):
        rows = [each.pop(at) for each in (self.pods, self.placeholders) for at in list(each) if self.rng.random() < 0.3]
        self.log.append(str([row["pod"] for row in rows]))
        self.scheduler.forget(rows)
        self.settle()

    def as_bound(self):
        bound = {at: as_planned(self.objects[at], row) for at, row in self.pods.items()}
        made = [as_planned(b.job_pod(self.job(name), rank), row) for (name, rank), row in self.placeholders.items()]
        return [*(self.objects | bound).values(), *made]

    def fresh(self):
        return loaded(self.as_bound(), **self.config)

    def forget_stranded_adoptions(self):
        """A cycle plans these again in their gang's turn, which no fresh load can show."""
        world = World(self.as_bound())
        free = world.free(world.running)
        fits = {m.name: world.allows(m, node) and min(free[node].values()) >= 0 for m, node in world.running.items()}
        stranded = [at for at, row in self.pods.items() if row["uid"] in self.adopted and not fits[row["pod"]]]
        self.scheduler.forget([self.pods.pop(at) for at in stranded])
        self.settle()

    def schedule(self):
        if self.adopted:
            self.forget_stranded_adoptions()
        fresh, story = self.fresh(), "\n".join(self.log)
        assert unordered(self.scheduler.capacity(SHAPES)) == unordered(fresh.capacity(SHAPES)), story
        found, expected = (decisions(each.schedule(), GANG_COLUMNS) for each in (self.scheduler, fresh))
        inherited = [row for row in found["bindings"] if row["uid"] in self.adopted]
        assert {row["uid"]: (row["node"], row["gpus"]) for row in inherited} == {
            row["uid"]: (row["node"], row["gpus"]) for row in self.pods.values() if row["uid"] in self.adopted
        }, story
        assert [row for row in found["bindings"] if row not in inherited] == expected["bindings"], story
        adopting = {row["gang"] for row in inherited}
        found_gangs, gangs = (
            [row for row in each["gangs"] if row["name"] not in adopting] for each in (found, expected)
        )
        assert found_gangs == gangs, story
        self.adopted.clear()
        for row in expected["bindings"]:
            if row["uid"]:
                self.pods[pod_key(row)] = row
            else:
                self.placeholders[row["gang"], row["rank"]] = row


@pytest.mark.seeds(25)
@pytest.mark.parametrize("dialect", generate.DIALECTS)
def test_any_history_leaves_the_state_of_a_fresh_load(rng, dialect, seed, request):
    if seed % 3 == 0:
        request.getfixturevalue("frequent_sweeps")
    history = History(rng, dialect)
    events = ["add_gang", "add_or_alter_node", "apply_again", "delete_anything", "delete_node", "restore", "bind"]
    events += ["create_job_pods", "forget", "schedule", "schedule", "schedule"]
    for event in ["schedule", *rng.choices(events, k=30), "schedule"]:
        history.log.append(event)
        getattr(history, event)()


@pytest.mark.seeds(8)
@pytest.mark.parametrize("method", ["apply", "replace"])
def test_a_refused_change_changes_nothing(rng, method):
    objects = generate.scenario(rng, rng.choice(generate.DIALECTS))
    scheduler, untouched = loaded(objects), loaded(objects)
    change = [*generate.nodes(rng, 4), *generate.gang(rng, "kubernetes", "new")]
    change += [b.node("bad-memory", memory="lots"), b.pod("bad-cpu", b.spec(1, "many"), on="n0")]
    rng.shuffle(change)
    with pytest.raises(gangpack.InputError) as error:
        getattr(scheduler, method)(change)
    assert "bad-memory" in str(error.value)
    assert "bad-cpu" in str(error.value)
    assert decisions(scheduler.schedule(), GANG_COLUMNS) == decisions(untouched.schedule(), GANG_COLUMNS)


@pytest.mark.seeds(10)
@pytest.mark.parametrize("dialect", generate.DIALECTS)
@pytest.mark.usefixtures("frequent_sweeps")
def test_a_plan_read_late_is_the_plan_that_was_made(rng, dialect):
    objects = generate.scenario(rng, dialect)
    given = deepcopy(objects)
    scheduler, read_at_once = loaded(given), loaded(objects).schedule()
    expected = decisions(read_at_once, ()), read_at_once.warnings.to_pylist(), read_at_once.to_kubernetes()
    plan = scheduler.schedule()
    assert given == objects
    scheduler.delete(rng.sample(objects, len(objects) // 2))
    scheduler.schedule()
    scheduler.replace(generate.scenario(rng, rng.choice(generate.DIALECTS)))
    scheduler.schedule()
    assert (decisions(plan, ()), plan.warnings.to_pylist(), plan.to_kubernetes()) == expected


@pytest.mark.seeds(2)
def test_long_churn_reuses_its_records_and_leaves_the_state_of_a_fresh_load(seed, monkeypatch):
    monkeypatch.setattr("gangpack.engine.cache.garbage._SLACK", -150)
    churn, sizes = Churn(seed), []
    for events in (1500, 3000):
        churn.run_until(events)
        cache = churn.scheduler._engine.cache
        tables = ("tags", "rules", "fits", "options", "requests", "charges", "needs", "pods")
        sizes.append([len(cache.cluster.nodes), *(getattr(cache.arrays, name).size for name in tables)])
    assert churn.evicted
    assert all(late < 1.5 * early for early, late in zip(*sizes, strict=True)), sizes
    soaked, fresh = churn.states()
    assert soaked == fresh


@pytest.mark.seeds(2)
@pytest.mark.usefixtures("frequent_sweeps")
def test_churn_with_a_sweep_after_every_change_makes_the_same_plans(seed):
    swept, plain = Churn(seed), Churn(seed)
    plain.scheduler._engine.compacts = False
    for churn in (swept, plain):
        churn.run_until(700)
    assert swept.objects == plain.objects
    assert swept.states() == plain.states()


@pytest.mark.seeds(1)
@pytest.mark.usefixtures("frequent_sweeps")
def test_a_pod_that_endless_terms_select_keeps_few_tags_and_is_still_avoided(seed):
    scheduler = loaded(b.node("n0"), b.pod("stays", on="n0", labels={"app": "x"}))
    for number in range(60):
        shy = b.pod(
            "shy", b.spec(affinity=b.apart(b.term(b.HOST, {"app": "x"}, namespaces=["default", f"n{number % 30}"])))
        )
        scheduler.apply(shy)
        assert scheduler.schedule().bindings.num_rows == 0
        scheduler.delete(shy)
    assert scheduler._engine.cache.arrays.tags.size < 20
