"""How much of the free GPUs one cycle fills, by default and with `repack`, for several mixes of jobs and trees."""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import gangpack
from gangpack.bench.scenarios import GANG_MIX
from ortools.sat.python import cp_model
from pyarrow import csv

Row = dict[str, Any]
#: Rows of weight, pod counts and GPUs per pod.
Mix = Sequence[tuple[int, Sequence[int], Sequence[int]]]

GPUS, LOAD = 8, 1.1
MIXES: dict[str, Mix] = {
    "fleet": GANG_MIX,
    "small pods": ((3, (1,), (1, 1, 2, 4)), (3, (2, 4, 8), (1, 2, 4)), (1, (2, 4), (8,))),
    "whole nodes": ((2, (1, 2), (1, 2, 4)), (5, (1, 2, 4, 8, 16), (8,))),
    "odd sizes": ((1, (1, 2, 3, 5), (1, 2, 3, 5, 6, 8)),),
}


class Case(NamedTuple):
    #: Each node's `gpus` are those that are free.
    nodes: list[Row]
    jobs: list[Row]

    @property
    def free(self) -> int:
        return sum(node["gpus"] for node in self.nodes)


def even_tree(nodes: int, rack: int) -> list[tuple[str, str]]:
    return [(f"b{number // 256}", f"r{number // rack}") for number in range(nodes)]


def lingjun_tree(path: Path) -> list[tuple[str, str]]:
    return sorted((row["PSW"], f"{row['PSW']}-{row['ASW']}") for row in csv.read_csv(path).to_pylist())


def draw(tree: list[tuple[str, str]], mix: Mix, seed: int) -> Case:
    """As in `fleet`, some racks are empty and some crowded. A job names the narrowest level that holds it."""
    rng, sizes = random.Random(seed), Counter(rack for _, rack in tree)
    most_nodes = {"rack": max(sizes.values()), "block": max(Counter(block for block, _ in tree).values()) // 2}
    crowding = {rack: rng.choice((0.0, 0.25, 0.65, 0.95)) for rack in sizes}
    case = Case([], [])
    for number, (block, rack) in enumerate(tree):
        busy = rng.choice((1, 2, 4, 8, 8, 8)) if rng.random() < crowding[rack] else 0
        case.nodes.append({"name": f"n{number}", "gpus": GPUS - busy, "block": block, "rack": rack})
    wanted = LOAD * case.free
    while wanted > 0:
        _, counts, amounts = rng.choices(mix, [row[0] for row in mix])[0]
        pods, gpus, mode = rng.choice(counts), rng.choice(amounts), rng.choice(("required", "preferred"))
        if level := next((name for name, most in most_nodes.items() if pods <= most * (GPUS // gpus)), None):
            case.jobs.append({"name": f"j{len(case.jobs)}", "pods": pods, "gpus": gpus, mode: level})
            wanted -= pods * gpus
    return case


def racks_of_started(case: Case, repack: bool) -> dict[str, int]:
    nodes = [node | {"gpus": GPUS} for node in case.nodes]
    cluster = gangpack.Cluster(nodes, ["block", "rack"], config=gangpack.Config(repack=repack))
    busy = [node for node in case.nodes if node["gpus"] < GPUS]
    if busy:
        cluster.adopt([{"name": x["name"], "pods": 1, "gpus": GPUS - x["gpus"], "nodes": [x["name"]]} for x in busy])
    cluster.submit(case.jobs)
    rack_of, racks = {node["name"]: node["rack"] for node in nodes}, defaultdict(set)
    for row in cluster.schedule().bindings.to_pylist():
        racks[row["gang"]].add(rack_of[row["node"]])
    return {name: len(each) for name, each in racks.items()}


def gpus_of(case: Case, started: dict[str, int]) -> int:
    return sum(job["pods"] * job["gpus"] for job in case.jobs if job["name"] in started)


def most_gpus(case: Case, started: dict[str, int]) -> tuple[int, bool]:
    """A bound for one block, and whether it is reached. Started jobs stay, on no more racks. Others have no order."""
    model, racks = cp_model.CpModel(), sorted({node["rack"] for node in case.nodes})
    loads, total = defaultdict(list), []
    for job in case.jobs:
        starts, uses = model.new_bool_var(""), {rack: model.new_bool_var("") for rack in racks}
        counts = []
        for node in case.nodes:
            most = min(job["pods"], node["gpus"] // job["gpus"])
            counts.append(model.new_int_var(0, most, ""))
            model.add(counts[-1] <= most * uses[node["rack"]])
            loads[node["name"]].append(counts[-1] * job["gpus"])
        model.add(sum(counts) == job["pods"] * starts)
        model.add(starts >= int(job["name"] in started))
        model.add(sum(uses.values()) <= started.get(job["name"], 1 if job.get("required") == "rack" else len(racks)))
        total.append(starts * job["pods"] * job["gpus"])
    for node in case.nodes:
        model.add(sum(loads[node["name"]]) <= node["gpus"])
    model.maximize(sum(total))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = 2, 2
    status = solver.solve(model)
    bound = case.free if status == cp_model.UNKNOWN else min(case.free, int(solver.best_objective_bound))
    return bound, status == cp_model.OPTIMAL


def measure(title: str, cases: list[Case], solves: bool) -> None:
    shares, proven = [], 0
    for case in cases:
        plain, packed = racks_of_started(case, False), racks_of_started(case, True)
        assert all(0 < packed.get(name, 0) <= racks for name, racks in plain.items())
        bound, is_reached = most_gpus(case, plain) if solves else (0, False)
        proven += is_reached
        shares.append([each / case.free for each in (gpus_of(case, plain), gpus_of(case, packed), bound)])
    default, repack, optimum = map(mean, zip(*shares, strict=True))
    solved = f", bound {optimum:.1%} (reached in {proven} of {len(cases)})" if solves else ""
    print(f"{title}: default {default:.1%}, repack {repack:.1%}{solved}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quality.packing", description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--lingjun", type=Path, help="topo.csv of alibaba/alibaba-lingjun-dataset-2023")
    arguments = parser.parse_args()
    trees = {"32 nodes": even_tree(32, 8), "2,048 nodes": even_tree(2048, 16)}
    if arguments.lingjun:
        trees["Lingjun"] = lingjun_tree(arguments.lingjun)
    for title, tree in trees.items():
        for name, mix in MIXES.items():
            measure(f"{title}, {name}", [draw(tree, mix, seed) for seed in range(arguments.seeds)], len(tree) <= 32)


if __name__ == "__main__":
    main()
