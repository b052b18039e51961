"""What holds in every replay, whatever the policy."""

import gangpack
import pytest
from gangpack.analysis.simulation.replay import Replay

from .replays import HOUR, Outcome, even, job, replay


def random_study(rng):
    config = {
        "hold_preferred": rng.choice([0, 900]),
        "minimum_run_time": rng.choice([0, 600]),
        "fair_sharing": rng.random() < 0.3,
        "history": rng.random() < 0.3,
    }
    policy = {
        "locality": rng.choice(["blind", "prefer", "require"]),
        "level": rng.choice(["host", "rack"]),
        "strict": rng.random() < 0.2,
        "reclaim": rng.random() < 0.5,
        "reserve_after": rng.choice([None, 0, 1200]),
        "reserve_gpus": rng.choice([1, 9]),
        "config": config,
    }
    return {
        "seed": rng.randrange(1000),
        "cluster": even(rng.choice([8, 16, 19])),
        "quotas": rng.choice([{}, {"a": 2, "b": 1, "c": 1}]),
        "generator": {"jobs": 150, "load": 1.5, "elastic": rng.choice([0, 0.5]), "urgent": rng.choice([0, 0.2])},
        "jobs": {"gpus_per_pod": rng.choice([None, 4]), "checkpoint": rng.choice([0, 1000]), "restart": 60},
        "failures": rng.choice([None, {"interval": 100 * HOUR}]),
        "policies": {"only": policy},
    }


@pytest.fixture
def audited(monkeypatch):
    """After every round of planning, count each node's GPUs from the jobs' own lists."""
    plan = Replay._plan

    def plan_and_count(self, now):
        plan(self, now)
        free = self.layout.gpus.tolist()
        for run in self._live.values():
            assert not run.nodes or run.job.ask.min_pods <= len(run.nodes) <= run.job.ask.pods
            for node in run.nodes:
                free[node] -= run.job.ask.gpus_per_pod
        assert min(free) >= 0

    monkeypatch.setattr(Replay, "_plan", plan_and_count)


@pytest.mark.seeds(20)
def test_every_job_finishes_and_time_is_conserved(rng, audited):
    outcome = Outcome(gangpack.simulate(study=random_study(rng)))
    summary, jobs = outcome.summary, outcome.jobs.values()
    assert summary["finished"] == 150
    # The cluster's account is a sum over time, and the others are sums over jobs.
    used = summary["used_gpu_hours"]
    assert sum(each["used_gpu_hours"] for each in jobs) == pytest.approx(used, rel=1e-9)
    parts = [summary[f"{each}_gpu_hours"] for each in ("work", "slowed", "restarting", "lost")]
    assert sum(parts) == pytest.approx(used, rel=1e-9)
    assert min(parts) >= 0
    assert 0 <= summary["reserved_gpu_hours"] <= summary["idle_with_queue_gpu_hours"] + 1e-9
    assert sum(outcome.reasons.values()) == pytest.approx(sum(each["wait"] for each in jobs), rel=1e-9)


@pytest.mark.seeds(5)
def test_the_work_done_is_the_work_of_the_trace(rng):
    trace = [
        job(f"j{index}", rng.randrange(500), rng.randrange(300), rng.choice([1, 8, 16, 32]), priority=rng.randrange(3))
        for index in range(60)
    ]
    trace = [each | {"min_gpus": 8} if each["gpus"] > 8 and rng.random() < 0.5 else each for each in trace]
    outcome = replay(trace, 6, jobs={"communication": 0.3, "checkpoint": 50}, failures={"interval": 500, "repair": 40})
    assert outcome.gpu_seconds("work") == pytest.approx(sum(each["duration"] * each["gpus"] for each in trace))
    assert min(outcome.summary[each] for each in ("preemptions", "down_gpu_hours", "lost_gpu_hours")) > 0


@pytest.mark.seeds(10)
def test_the_engines_shortcuts_change_no_jobs_fate(rng):
    study = random_study(rng)
    policy = study["policies"]["only"]
    study["policies"]["plain"] = policy | {"config": policy["config"] | {"cache": False}}
    jobs = gangpack.simulate(study=study)["jobs"].drop_columns("policy").to_pylist()
    assert jobs[:150] == jobs[150:]


@pytest.mark.seeds(3)
def test_the_seed_alone_decides(rng):
    study = random_study(rng)
    first = gangpack.simulate(study=study)
    assert gangpack.simulate(study=study) == first
    assert gangpack.simulate(study=study | {"seed": study["seed"] + 1})["jobs"] != first["jobs"]


@pytest.mark.seeds(10)
@pytest.mark.parametrize("locality", ["prefer", "require"])
def test_with_true_estimates_a_reserved_start_is_never_later_than_first_promised(rng, locality, monkeypatch):
    plan, promised = Replay._plan, {}

    def plan_and_note(self, now):
        plan(self, now)
        arrays = self.driver._engine.cache.arrays
        for gang in self.driver._listed.tolist():
            if (start := arrays.outcomes["expected_start"][gang]) >= 0:
                promised.setdefault(self.runs[int(arrays.gang_statuses[gang].row.name)].job.name, start)

    monkeypatch.setattr(Replay, "_plan", plan_and_note)
    sizes = [1, 1, 2, 4, 8, 8, 16, 32]
    trace = [job(f"j{index}", 9 * index, rng.randint(1, 200), rng.choice(sizes)) for index in range(120)]
    outcome = replay(trace, 8, {"locality": locality, "reserve_after": 0, "reserve_gpus": 9})
    assert promised
    assert {name: start for name, start in promised.items() if outcome.jobs[name]["start"] > start} == {}


def test_the_generator_gives_the_load_and_large_gangs():
    study = {"cluster": {"nodes": 512}, "generator": {"jobs": 1000, "load": 0.5}, "jobs": {"communication": 0}}
    outcome = Outcome(gangpack.simulate(study=study))
    period = max(each["submit"] for each in outcome.jobs.values())
    assert outcome.gpu_seconds("work") / period / 4096 == pytest.approx(0.5, rel=0.02)
    assert max(each["gpus"] for each in outcome.jobs.values()) >= 256
