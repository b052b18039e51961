"""Ctrl-C at any line of a call, against a Scheduler that is left in peace."""

import sys
from functools import partial
from pathlib import Path

import gangpack
import pytest

from ..reference import build as b
from ..reference import generate
from ..reference.outcome import decisions, loaded

ENGINE = str(Path(gangpack.engine.__file__).parent)


def interrupted_at(line, call):
    """Runs a call, and raises KeyboardInterrupt in it when the engine has run that many lines. Returns their number."""
    seen = 0

    def trace(frame, event, _):
        nonlocal seen
        if not frame.f_code.co_filename.startswith(ENGINE):
            return None
        seen += event == "line"
        if seen == line:
            seen += 1
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(before)
    return seen


class Scene:
    """Assumed pods and placeholders, nominations and victims that are still running."""

    def __init__(self, rng):
        self.rng = rng
        self.nodes = b.racks([8] * 3, [8] * 3)
        low = [b.pod(f"low-{i}", b.spec(4, priorityClassName="low"), on=f"a{i % 3 + 1}", started=i) for i in range(6)]
        self.job = b.job("job", 3, b.spec(4, priorityClassName="high"), queue="main", created=0)
        self.group = b.pod_group("group", 4, b.spec(8), priority="high", created=1)
        base = [*self.nodes, *b.priority_classes(), *b.fabric(), b.budget("few", {"app": "x"}, 1)]
        self.scheduler = loaded(base, low, self.job, self.group, levels=b.LEVELS)
        self.plan = self.scheduler.schedule()
        assert self.plan.bindings.num_rows and self.plan.nominations.num_rows and self.plan.evictions.num_rows

    def change(self):
        shy = b.pod("shy", b.spec(1, affinity=b.apart(b.term(b.HOST, {"job-name": "job"}))))
        rows = [b.job_pod(self.job, 1), shy, b.node("c1", rack="c", block="block1"), *b.queue("other", 8)]
        return self.rng.sample(rows, self.rng.randint(1, len(rows))) + generate.gang(self.rng, "volcano", "new")


def outcome(scheduler):
    plans = [decisions(scheduler.schedule())]
    scheduler.delete([b.pod(f"low-{i}") for i in range(6)])
    return [*plans, decisions(scheduler.schedule())]


def check(scene, call, allowed):
    """Wherever `call` is interrupted, also in the recovery after it, the scheduler ends in one of the allowed ways."""
    lines = interrupted_at(-1, partial(call, scene.scheduler.fork()))
    assert lines > 20
    for line in scene.rng.sample(range(1, lines + 1), 12):
        twin = scene.scheduler.fork()
        interrupted_at(line, partial(call, twin))
        if scene.rng.random() < 0.5:
            interrupted_at(scene.rng.randrange(1, 4000), twin.queues)
        assert outcome(twin) in allowed, f"interrupted at line {line}"


def after(scene, call):
    twin = scene.scheduler.fork()
    call(twin)
    return outcome(twin)


@pytest.mark.seeds(3)
@pytest.mark.parametrize("method", ["apply", "delete", "forget"])
def test_a_change_happens_whole_or_not_at_all(rng, method):
    scene = Scene(rng)
    argument = {
        "apply": scene.change,
        "delete": lambda: [scene.group[1], rng.choice(scene.nodes), b.pod("low-0")],
        "forget": lambda: [scene.plan.nominations.to_pylist()[0], *scene.plan.bindings.to_pylist()],
    }[method]()

    def call(scheduler):
        getattr(scheduler, method)(argument)

    check(scene, call, [after(scene, call), outcome(scene.scheduler.fork())])


@pytest.mark.seeds(3)
def test_a_cycle_is_taken_back(rng):
    scene = Scene(rng)
    scene.scheduler.forget(scene.plan)
    scene.scheduler.apply(scene.change())
    check(scene, gangpack.Scheduler.schedule, [outcome(scene.scheduler.fork())])
