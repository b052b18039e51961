"""One seeded gang of up to 4 shapes on up to 32 nodes, placed by gangpack and by the exact solver."""

import random
from collections import Counter
from dataclasses import dataclass

from . import build as b
from .checker import broken_runs, faults
from .outcome import gangs, schedule
from .solver import Undecided, fewest_domains, fits
from .world import World


@dataclass
class Role:
    name: str
    gpus: int
    cpu: int
    count: int
    disk: str | None = None
    port: int | None = None
    avoids: str | None = None
    required: str | None = None
    slice_size: int | None = None

    def job_spec(self, place):
        place = place | b.present(**{b.REQUIRED: self.required})
        if self.slice_size:
            place |= {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: str(self.slice_size)}
        spec = b.spec(
            self.gpus,
            self.cpu,
            port=self.port,
            nodeSelector=self.disk and {"disk": self.disk},
            affinity=self.avoids and b.apart(b.term(b.HOST, {"role": self.avoids})),
        )
        return b.job_spec(self.count, spec, place, {"role": self.name})


def draw_sites(rng):
    """Each node's block and rack. Rack names repeat between blocks."""
    blocks, racks = rng.randint(1, 3), rng.randint(1, 4)
    size = rng.choice([rng.randint(2, 8), rng.randint(6, 16), rng.randint(16, 32)])
    return [(f"b{rng.randrange(blocks)}", f"r{rng.randrange(racks)}") for _ in range(size)]


def draw_roles(rng, node_count):
    names = [f"role{index}" for index in range(rng.choice([1, 2, 2, 3, 3, 4, 4]))]
    roles = []
    for name in names:
        count = rng.choice([1, rng.randint(1, 4), rng.randint(1, max(2, 2 * node_count // len(names)))])
        role = Role(name, rng.choice([0, 1, 1, 2, 2, 3, 4, 5, 8]), rng.choice([1, 2, 4, 7, 12]), count)
        if rng.random() < 0.2:
            role.disk = rng.choice(["ssd", "hdd"])
        if rng.random() < 0.12:
            role.port = 29500
        if rng.random() < 0.12:
            role.avoids = rng.choice(names)
        if rng.random() < 0.25:
            role.required = rng.choice([b.BLOCK, b.RACK])
        if rng.random() < 0.15 and count > 1:
            role.slice_size = rng.choice([2, 2, 3]) if count > 2 else 2
            role.count -= count % role.slice_size
        roles.append(role)
    return roles


def plant(rng, sites, roles, required, disks):
    """What each node would need for one random layout, which follows the rules where that is easy."""

    def narrow(nodes, level):
        depth = b.LEVELS.index(level) + 1 if level else 0
        chosen = sites[rng.choice(nodes)][:depth]
        return [node for node in nodes if sites[node][:depth] == chosen]

    need = [Counter() for _ in sites]
    held = [[] for _ in sites]
    home = narrow(range(len(sites)), required)
    for role in roles:
        region = narrow([node for node in home if role.disk in (None, disks[node])] or home, role.required)
        for rank in range(role.count):
            if rank % (role.slice_size or 1) == 0:
                run = narrow(region, b.RACK if role.slice_size else None)
            peaceful = [
                node
                for node in run
                if role.disk in (None, disks[node])
                and not any(
                    (o.port and role.port) or o.name == role.avoids or role.name == o.avoids for o in held[node]
                )
            ]
            node = rng.choice([each for each in peaceful if need[each]["gpus"] + role.gpus <= 8] or peaceful or run)
            need[node].update(gpus=role.gpus, cpu=role.cpu)
            held[node].append(role)
    return need


def draw_case(seed):
    """The manifests, and the preferred level if there is one.

    In three cases of five the nodes are cut to fit a hidden layout with little or nothing to spare, and in a third
    of those one GPU then moves to another node, which may or may not leave a solution.
    """
    rng = random.Random(seed)
    sites = draw_sites(rng)
    roles = draw_roles(rng, len(sites))
    disks = [rng.choice(["ssd", "ssd", "hdd"]) for _ in sites]
    required = rng.choice([None, None, None, b.BLOCK, b.BLOCK, b.RACK])
    preferred = rng.choice([None, *b.LEVELS[b.LEVELS.index(required) + 1 if required else 0 :], b.HOST])
    style = rng.choice(["random", "random", "exact", "slack", "moved"])
    if style == "random":
        sizes = [Counter(gpus=rng.choice([0, 2, 3, 4, 5, 6, 7, 8, 8, 8]), cpu=rng.randint(8, 64)) for _ in sites]
    else:
        sizes = plant(rng, sites, roles, required, disks)
        for size in sizes:
            if not size:
                size.update(gpus=rng.randint(0, 4), cpu=rng.randint(1, 16))
            elif style != "exact":
                size.update(gpus=rng.choice([0, 0, 1]) if style == "slack" else 0, cpu=rng.choice([0, 1, 3, 20]))
        if style == "moved":
            rng.choice([size for size in sizes if size["gpus"]] or [Counter()])["gpus"] -= 1
            rng.choice(sizes)["gpus"] += 1
    nodes = [
        b.node(f"n{index:02}", size["gpus"], size["cpu"], block=block, rack=rack, labels={"disk": disk})
        for index, ((block, rack), size, disk) in enumerate(zip(sites, sizes, disks, strict=True))
    ]
    levels = b.present(**{b.GANG_REQUIRED: required, b.GANG_PREFERRED: preferred})
    place = {}
    if len(roles) == 1 and preferred and not roles[0].required:
        place = {b.PREFERRED: levels.pop(b.GANG_PREFERRED)}
    rng.shuffle(roles)
    workload = b.job_set("gang", {role.name: role.job_spec(place) for role in roles}, queue="main", annotations=levels)
    return [*nodes, *b.fabric(), workload], preferred


@dataclass
class Trial:
    seed: int
    faults: list
    placed: bool
    reason: str | None
    #: Null if the solver could not tell.
    feasible: bool | None = None
    #: Domains from the widest level down to the preferred one, where there is one and the solver proved its best.
    spans: tuple | None = None
    fewest: tuple | None = None


def run(seed):
    objects, preferred = draw_case(seed)
    world, plan = World(objects), schedule(objects)
    gang, placed = world.gang("gang"), world.placement(plan.bindings)
    trial = Trial(seed, faults(world, plan), bool(placed), gangs(plan)["gang"]["reason"])
    levels = [("path", level) for level in b.LEVELS]
    trial.faults += [f"ranks are not in runs: {each}" for each in broken_runs(world, gang, placed, levels)]
    try:
        trial.feasible = fits(world, gang)
        if preferred and placed:
            levels = levels[: b.LEVELS.index(preferred) + 1]
            trial.fewest = fewest_domains(world, gang, levels)
            trial.spans = tuple(len({world.domain(level, node) for node in placed.values()}) for level in levels)
    except Undecided:
        pass
    if placed and trial.feasible is False:
        trial.faults.append("placed, though the solver finds no placement")
    if trial.feasible and not placed and trial.reason != "SearchLimit":
        trial.faults.append(f"refused for {trial.reason}, though it fits")
    if trial.reason in ("Invalid", "Unsupported"):
        trial.faults.append(gangs(plan)["gang"]["message"])
    return trial
