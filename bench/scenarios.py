"""Seeded clusters with waiting gangs."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gangpack import Config

from . import objects
from .export import json_pieces
from .objects import GPU, Demand, Object
from .production.cluster import production

DEFAULT_NODES = 10_000
#: Rows of weight, pod counts and GPUs per pod.
GANG_MIX = (
    (500, (1,), (1, 1, 2, 4, 8)),
    (380, (2, 3, 4, 6, 8), (1, 2, 4, 8, 8)),
    (100, (12, 16), (1, 2, 4, 8, 8)),
    (17, (24, 32, 64), (8,)),
    (3, (128, 256), (8,)),
)
TEAMS, DEPARTMENTS = 1000, 25
PORTS = range(29500, 29516)
RUNNING_PRIORITIES = (100, 200, 300)


class Fleet(NamedTuple):
    #: The nodes and their running pods.
    cluster: list[Object]
    free_gpus: int
    demands: list[Demand]


def busy_gpus(rng: random.Random, nodes: int) -> Iterator[tuple[int, int]]:
    """Nodes with their GPUs in use: 30% in all, with some subblocks empty and some crowded."""
    for number in range(nodes):
        if number % 16 == 0:
            crowding = rng.choice((0.0, 0.25, 0.65, 0.95))
        if rng.random() < crowding:
            yield number, rng.choice((1, 2, 4, 8, 8, 8))


def draw_demand(rng: random.Random, number: int) -> Demand:
    _, counts, sizes = rng.choices(GANG_MIX, [row[0] for row in GANG_MIX])[0]
    pods, gpus, mode = rng.choice(counts), rng.choice(sizes), rng.choice(("required", "preferred"))
    return Demand(number, pods, gpus, mode, rng.choice(objects.PRODUCTS) if rng.random() < 0.3 else None)


def draw_fleet(nodes: int, seed: int, load: float = 1.1) -> Fleet:
    """A partly busy cluster, and gangs that ask for `load` times its free GPUs."""
    rng = random.Random(seed)
    busy = dict(busy_gpus(rng, nodes))
    free = 8 * nodes - sum(busy.values())
    demands: list[Demand] = []
    wanted = load * free
    while wanted > 0:
        demands.append(draw_demand(rng, len(demands)))
        wanted -= demands[-1].pods * demands[-1].gpus
    machines = [objects.node(number) for number in range(nodes)]
    rng.shuffle(machines)
    running = [objects.pod(f"running-{n:06d}", gpus, nodeName=objects.node_name(n)) for n, gpus in busy.items()]
    return Fleet(machines + running, free, demands)


def fleet(nodes: int, seed: int, load: float = 1.1) -> list[Object]:
    cluster, _, demands = draw_fleet(nodes, seed, load)
    return [*objects.open_queue(), *cluster, *map(objects.job, demands)]


def backlog(nodes: int, seed: int) -> list[Object]:
    return fleet(nodes, seed, load=10.0)


def unique(nodes: int, seed: int) -> list[Object]:
    """No two gangs share a pod shape, so no cache by shape can help."""
    cluster, _, demands = draw_fleet(nodes, seed)
    return [*objects.open_queue(), *cluster, *(objects.job(d, extra_mib=d.number + 1) for d in demands)]


def rules(nodes: int, seed: int) -> list[Object]:
    """Gangs draw on few host ports, so that they clash with each other too."""
    cluster, _, demands = draw_fleet(nodes, seed)
    return [*objects.open_queue(), *cluster, *(objects.job_set(d, PORTS[d.number % len(PORTS)]) for d in demands)]


def queues(nodes: int, seed: int) -> list[Object]:
    """Teams in departments under one root. Their quota adds up to 90% of the free GPUs, so big gangs must borrow."""
    cluster, free, demands = draw_fleet(nodes, seed)
    tree = [*objects.flavor(), objects.kueue("Cohort", "company")]
    tree += [objects.kueue("Cohort", f"department-{number}", parentName="company") for number in range(DEPARTMENTS)]
    each, spare = divmod(free * 9 // 10, TEAMS)
    for team in range(TEAMS):
        name, gpus = f"team-{team}", each + (team < spare)
        quota = {"cpu": str(24 * gpus), "memory": f"{300 * gpus}Gi", GPU: str(gpus)}
        cohort, sharing = f"department-{team % DEPARTMENTS}", {"weight": str(1 + team % 4)}
        tree.append(objects.cluster_queue(name, quota, cohortName=cohort, fairSharing=sharing))
        tree.append(objects.kueue("LocalQueue", name, clusterQueue=name))
    return [*tree, *cluster, *(objects.job(d, queue=f"team-{d.number % TEAMS}") for d in demands)]


def blocked(nodes: int, seed: int, gangs: int) -> list[Object]:
    """Gangs of whole-node pods. The first take every empty node, and the rest wait beside room for small pods."""
    rng = random.Random(seed)
    demands = (draw_demand(rng, number)._replace(gpus=8) for number in range(gangs))
    return [*fleet(nodes, seed, load=0), *map(objects.job, demands)]


def full(nodes: int, seed: int) -> list[Object]:
    """A running pod on every GPU, at mixed priorities."""
    rng = random.Random(seed)
    running = (
        objects.pod(f"running-{n:06d}-{gpu}", 1, nodeName=objects.node_name(n), priority=rng.choice(RUNNING_PRIORITIES))
        for n in range(nodes)
        for gpu in range(8)
    )
    return [*map(objects.node, range(nodes)), *running]


def as_json(items: Iterable[Object]) -> bytes:
    return b"".join(json_pieces(items))


class Scenario(NamedTuple):
    #: Takes the number of nodes and a seed.
    build: Callable[[int, int], Iterable[Object]]
    config: Config | None = None
    #: Whether its JSON has the order of keys that kubectl prints.
    sort_keys: bool = False


SCENARIOS = {
    "fleet": Scenario(fleet),
    "unique": Scenario(unique),
    "backlog": Scenario(backlog),
    "rules": Scenario(rules),
    "queues": Scenario(queues, Config(fair_sharing=True)),
    "production": Scenario(production, sort_keys=True),
}
