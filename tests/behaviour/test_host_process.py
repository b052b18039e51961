"""What a program that embeds gangpack can count on."""

import gc
import subprocess
import sys
import weakref

import pytest
from gangpack.bench import scenarios

from ..reference import build as b
from ..reference.outcome import loaded


def test_a_signal_handler_that_was_installed_from_c_stays():
    script = """
import faulthandler, gangpack, signal, sys
faulthandler.register(signal.SIGINT, sys.stdout)
gangpack.schedule(sys.stdin.buffer.read())
signal.raise_signal(signal.SIGINT)
"""
    objects = scenarios.as_json(scenarios.fleet(32, 1))
    done = subprocess.run([sys.executable, "-P", "-c", script], input=objects, capture_output=True, check=True)
    assert b"most recent call first" in done.stdout


def test_the_collector_stays_on_during_a_large_change():
    states = []

    def note(phase, info):
        states.append(gc.isenabled())

    objects = [b.pod(f"p{index}", on="n") for index in range(5000)]
    scheduler = loaded()
    gc.callbacks.append(note)
    try:
        scheduler.apply(objects)
    finally:
        gc.callbacks.remove(note)
    assert len(states) > 20 and all(states)


@pytest.mark.parametrize("ask", ["gpus", "queues", "capacity", "audit", "defrag"])
def test_a_dropped_scheduler_frees_its_arrays_at_once(ask):
    running = b.running_job("old", ["a1"], b.spec(8, affinity=b.apart(b.term(b.HOST, {"app": "x"}))), queue="main")
    scheduler = loaded(b.racks([8] * 2), b.fabric(), running, b.job("big", 3, b.spec(8), queue="main"))
    gc.disable()
    try:
        plan = scheduler.schedule()
        getattr(scheduler, ask)()
        twin = scheduler.fork()
        arrays = [weakref.ref(each._engine.cache.arrays.free) for each in (scheduler, twin)]
        arrays += [weakref.ref(each._engine.cache.arrays.pods.rows) for each in (scheduler, twin)]
        del scheduler, twin
        assert not [each for each in arrays if each() is not None]
        assert plan.gangs.num_rows == 1
    finally:
        gc.enable()
