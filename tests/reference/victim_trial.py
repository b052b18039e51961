"""One seeded preemption on a small, nearly full cluster, by gangpack and by the exact solver."""

import random
from dataclasses import dataclass

from . import build as b
from .checker import faults, victims
from .outcome import flatten, schedule
from .solver import cheapest_eviction, eviction_cost, eviction_units, fits
from .world import World

CLASSES = {"p10": 10, "p20": 20, "p30": 30, "urgent": 100, "top": 200}


def draw_running(rng, names):
    free = dict.fromkeys(names, 8)
    running = []
    for index in range(rng.randint(2 * len(names), 5 * len(names))):
        gpus, hosts = rng.choice([1, 2, 2, 3, 4, 4, 8]), []
        for _ in range(rng.choice([1, 1, 1, 2, 3, 4])):
            if roomy := [name for name in names if free[name] >= gpus]:
                hosts.append(rng.choice(roomy))
                free[hosts[-1]] -= gpus
        priority = rng.choice(["p10"] * 5 + ["p20"] * 3 + ["p30", "p30", "urgent", "top"])
        spec = b.spec(gpus, gpus * rng.choice([2, 4, 8]), port=29500 if len(hosts) == 1 and index < 2 else None)
        labels = {"app": rng.choice("abcde")}
        if len(hosts) == 1:
            running.append(b.pod(f"v{index}", spec | {"priorityClassName": priority}, on=hosts[0], labels=labels))
        elif hosts:
            options = {"minimum": rng.randint(1, len(hosts)), "mode": rng.choice(["Pod", "Pod", "PodGroup"])}
            running += b.pod_group(f"v{index}", hosts, spec, priority=priority, labels=labels, **options)
    return running


def draw_case(seed):
    rng = random.Random(seed)
    nodes = b.racks(*([8] * rng.randint(1, 4) for _ in range(rng.randint(2, 3))))
    running = draw_running(rng, [node["metadata"]["name"] for node in nodes])
    budgets = [b.budget(app, {"app": app}, rng.randint(0, 2)) for app in "ab" if rng.random() < 0.4]
    gpus = rng.choice([2, 3, 4, 4, 6, 8, 8])
    spec = b.spec(gpus, gpus * rng.choice([1, 4, 8]), port=29500 if rng.random() < 0.15 else None)
    count, key = rng.choice([1, 2, 2, 3, 4]), rng.choice([None, b.RACK])
    urgent = b.pod_group("urgent", count, spec, key=key, priority="urgent")
    if count > 1 and rng.random() < 0.25:
        urgent[1]["spec"]["containers"] = b.spec(rng.choice([0, 1]), 16)["containers"]
    return flatten(nodes, [b.priority_class(*each) for each in CLASSES.items()], running, budgets, urgent)


@dataclass
class Trial:
    seed: int
    faults: list
    #: Both are null if the gang does not start, and zeros if it needs no victim.
    cost: tuple | None
    cheapest: tuple | None


def run(seed):
    objects = draw_case(seed)
    world, plan = World(objects), schedule(objects, now=3600)
    urgent, gone = world.gang("urgent"), victims(world, plan)
    for member in urgent.members:
        member.pod_set = repr(member.spec["containers"])
    starts = plan.bindings.num_rows + plan.nominations.num_rows > 0
    cost = eviction_cost(world, gone) if starts else None
    trial = Trial(seed, faults(world, plan), cost, cheapest_eviction(world, urgent))
    if gone and not starts:
        trial.faults.append("pods are evicted, but the gang does not start")
    if starts and (trial.cheapest is None or cost < trial.cheapest):
        trial.faults.append(f"{cost} beats the solver's {trial.cheapest}")
    for gang in world.gangs.values():
        for unit in map(set, eviction_units(gang)):
            if not unit & gone:
                continue
            if world.priority(gang) >= world.priority(urgent):
                trial.faults.append(f"{gang.name} has no lower priority")
            if not unit <= gone:
                trial.faults.append(f"{gang.name} must go as a whole")
            if fits(world, urgent, without=[member for member in world.running if member in gone - unit]):
                trial.faults.append(f"{sorted(member.name for member in unit)} could stay")
    return trial
