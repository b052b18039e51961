"""Exact placements and victim sets, from CP-SAT."""

from collections import Counter
from itertools import combinations_with_replacement

from ortools.sat.python import cp_model

from .build import GPU
from .inter_pod import repelling_keys
from .matching import copies, ports_clash, selects

#: In the solver's deterministic seconds, so that results do not depend on the machine.
EFFORT = 20


class Undecided(Exception):
    """The solver proved nothing within its effort."""


class Layout:
    """How many pods of each pod set go to each node. `leaves` holds 1, or a variable, for pods that make way."""

    def __init__(self, world, gang, model=None, leaves=None):
        self.world, self.gang, self.model = world, gang, model or cp_model.CpModel()
        self.sets, self.leaves = gang.pod_sets(), leaves or {}
        staying = {member: node for member, node in world.running.items() if member not in self.leaves}
        free = world.free(staying)
        self.count = {}
        for name, members in self.sets.items():
            for node in world.nodes:
                most = copies(members[0].request, free[node]) if world.allows(members[0], node) else 0
                self.count[name, node] = self.model.new_int_var(0, min(most, len(members)), "")
            self.model.add(self.pods([name], world.nodes) == len(members))
        self.respect_capacity(free)
        self.respect_locality()
        self.respect_conflicts()

    def pods(self, sets, nodes):
        return sum(self.count[name, node] for name in sets for node in nodes)

    def uses(self, sets, nodes):
        used = self.model.new_bool_var("")
        for name in sets:
            self.model.add(self.pods([name], nodes) <= len(self.sets[name]) * used)
        return used

    def respect_capacity(self, free):
        for node in self.world.nodes:
            here = {member: leaves for member, leaves in self.leaves.items() if member.node == node}
            for resource in sorted({resource for member in self.gang.members for resource in member.request}):
                taken = sum(each[0].request[resource] * self.count[name, node] for name, each in self.sets.items())
                kept = sum(member.request[resource] * (1 - leaves) for member, leaves in here.items())
                self.model.add(taken + kept <= max(0, free[node][resource]))

    def respect_locality(self):
        for rule in self.gang.rules:
            sets = sorted({member.pod_set for member in rule.members})
            size, total = rule.size or len(rule.members), len(rule.members)
            assert total % size == 0, "a short last slice is not modelled"
            runs = []
            for nodes in self.world.domains(rule.level).values():
                runs.append(self.model.new_int_var(0, total // size, ""))
                self.model.add(self.pods(sets, nodes) == size * runs[-1])
            self.model.add(sum(runs) == total // size)

    def exclusive_zones(self, one, other):
        """The groups of nodes that cannot hold both pods."""
        zones = [[node] for node in self.world.nodes] if ports_clash(one.spec, other.spec) else []
        for key in sorted(repelling_keys(self.world, one, other)):
            zones += self.world.domains(("label", key)).values()
        return zones

    def respect_conflicts(self):
        for one, other in combinations_with_replacement(self.sets, 2):
            for nodes in self.exclusive_zones(self.sets[one][0], self.sets[other][0]):
                if one == other:
                    self.model.add(self.pods([one], nodes) <= 1)
                else:
                    self.model.add(self.uses([one], nodes) + self.uses([other], nodes) <= 1)
        for name, members in self.sets.items():
            for member, node in self.world.running.items():
                for nodes in self.exclusive_zones(members[0], member):
                    if node in nodes:
                        self.model.add(self.pods([name], nodes) <= len(members) * self.leaves.get(member, 0))


def minimise(model, objectives=()):
    """The lexicographically least values of the objectives, or None if the model has no solution."""
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.max_deterministic_time = EFFORT
    solver.parameters.linearization_level = 2
    best = []
    for objective in objectives or [0]:
        model.minimize(objective)
        status = solver.solve(model)
        if status == cp_model.INFEASIBLE:
            return None
        if status != cp_model.OPTIMAL:
            raise Undecided(solver.status_name(status))
        best.append(round(solver.objective_value))
        model.add(objective <= best[-1])
    return tuple(best)


def fits(world, gang, without=()):
    return minimise(Layout(world, gang, leaves=dict.fromkeys(without, 1)).model) is not None


def fewest_domains(world, gang, levels):
    """The fewest domains at each level in turn, or None if the gang does not fit."""
    layout = Layout(world, gang)
    spans = [sum(layout.uses(layout.sets, nodes) for nodes in world.domains(level).values()) for level in levels]
    return minimise(layout.model, spans)


def eviction_units(gang):
    return [gang.running] if gang.whole else [[member] for member in gang.running]


def budgets(world):
    """Each budget's running pods, and how many of them may go."""
    return [
        (
            [member for member in world.running if selects(budget["spec"]["selector"], member.labels)],
            budget["status"]["disruptionsAllowed"],
        )
        for budget in world.kinds["PodDisruptionBudget"].values()
    ]


def eviction_cost(world, victims):
    """Budgets broken, the highest priority among the victims, GPUs of work lost, and pods."""
    hit = Counter(gang for gang in world.gangs.values() for member in gang.running if member in victims)
    lost = sum(
        member.request[GPU]
        for gang, count in hit.items()
        for member in gang.running
        if member in victims or len(gang.running) - count < gang.minimum
    )
    broken = sum(sum(member in victims for member in members) > allowed for members, allowed in budgets(world))
    return broken, max(map(world.priority, hit), default=0), lost, len(victims)


def cheapest_eviction(world, preemptor):
    """The least `eviction_cost` that lets the gang start, or None. Priorities must not be negative."""
    model = cp_model.CpModel()
    highest = model.new_int_var(0, world.priority(preemptor), "")
    leaves, lost, broken = {}, [], []
    for gang in world.gangs.values():
        if world.priority(gang) >= world.priority(preemptor) or not gang.running:
            continue
        for unit in eviction_units(gang):
            goes = model.new_bool_var("")
            leaves |= dict.fromkeys(unit, goes)
            model.add(highest >= world.priority(gang) * goes)
        breaks = model.new_bool_var("")
        surplus = max(0, len(gang.running) - gang.minimum)
        model.add(sum(leaves[member] for member in gang.running) <= surplus + len(gang.running) * breaks)
        for member in gang.running:
            stops = model.new_bool_var("")
            model.add_max_equality(stops, [leaves[member], breaks])
            lost.append(member.request[GPU] * stops)
    for members, allowed in budgets(world):
        broken.append(model.new_bool_var(""))
        model.add(sum(leaves.get(member, 0) for member in members) <= allowed + len(members) * broken[-1])
    Layout(world, preemptor, model, leaves)
    return minimise(model, [sum(broken), highest, sum(lost), sum(leaves.values())])
