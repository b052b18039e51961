"""The smallest change of each kind that lets a gang start. Each is found by trying it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import count, islice

import numpy as np
from msgspec.structs import replace

from ...engine.model.rows import HOSTNAME, Domain, Locality, Row, Shape
from ...engine.plan.messages import level_title
from ...engine.plan.words import counted, some
from ...engine.storage.store import Id, name_in
from ...kernels import records, what_if
from ..defrag.clearing import make_room, victims_among
from ..defrag.moving import Movables, moved
from ..partition import Partition
from ..sandbox import Sandbox, records_of
from . import edits
from .closest import Candidate
from .edits import Remedy, edited, smallest
from .funnel import Funnel

_MOST_RULES, _MOST_FLAVORS, _MOST_NODES = 8, 8, 4096
_POD_RULES = {
    "ports": "host ports",
    "affinity": "pod affinity",
    "anti_affinity": "pod anti-affinity",
    "spread": "topology spread",
}


@dataclass
class Case:
    """A gang at its turn."""

    box: Sandbox
    root: Id
    funnels: list[Funnel]
    closest: list[Candidate]

    def starts_with(self, *remedies: Remedy) -> bool:
        box = self.box
        with edited(box, remedies):
            if self.root not in box.cache.loader.loaded or not box.waits(self.root):
                return False
            snapshot = box.turn([box.info(self.root).index], preempt=box.engine.config.preemption)
        return bool(snapshot.bindings.table.num_rows or snapshot.nominations.table.num_rows)

    def first_that_works(self, remedies: Iterator[Remedy]) -> list[Remedy]:
        return list(islice(filter(self.starts_with, remedies), 1))


def _wider_levels(case: Case) -> list[Remedy]:
    return case.first_that_works(_widenings(case))


def _widenings(case: Case) -> Iterator[Remedy]:
    gang_status, cluster = case.box.info(case.root).gang_status, case.box.cache.cluster
    assert gang_status
    stated = [
        each
        for part, _ in gang_status.parts
        for each in (part.locality, part.pod_set and part.pod_set.locality)
        if each
    ]
    named = dict.fromkeys((level, each.tree) for each in stated for level in _required(each))
    trees = dict.fromkeys(option.tree for option in gang_status.options.options)
    labels = max(([each.name for each in cluster.trees[tree].levels] for tree in trees), key=len)
    ladders = []
    for level, tree in named:
        if tree == "tiers":
            wider = [
                f"tier:{tier}" for tier in cluster.tiers.tiers[: max(0, (cluster.tiers.level_named(level) or 0) - 1)]
            ]
        else:
            wider = labels[: labels.index(level)] if level in labels else []
        ladders.append([(level, each) for each in (*reversed(wider), None)])
    for rung in range(max(map(len, ladders), default=0)):
        for old, new in (ladder[rung] for ladder in ladders if rung < len(ladder)):
            text = f"require one {level_title(new)} ({new}) instead of one" if new else "only prefer one"
            yield Remedy(
                "level", f"{text} {level_title(old)}", edits.of_localities(case.root, partial(_widened, old, new))
            )
    if len(named) > 1 or (stated and case.box.engine.config.hold_preferred):
        yield edits.without_levels(case.root)


def _required(locality: Locality) -> list[str]:
    return [each for each in (locality.required, *(each.level for each in locality.slices if each.required)) if each]


def _widened(old: str, new: str | None, locality: Locality) -> Locality:
    slices = tuple(
        each if each.level != old else replace(each, level=new) if new else replace(each, required=False)
        for each in locality.slices
    )
    if locality.required != old:
        return replace(locality, slices=slices)
    return replace(locality, required=new, preferred=locality.preferred or old, slices=slices)


def _fewer_pods(case: Case) -> list[Remedy]:
    """Off the pod set with most pods waiting."""
    info = case.box.info(case.root)
    assert info.gang_status
    top, record = info.gang_status.parts[0][0], case.box.arrays.parts.rows[info.first_part]
    pod_sets = {id(part.pod_set): part.pod_set for part, _ in info.gang_status.parts if part.pod_set and part.shape}
    if not pod_sets or record["have"] >= top.least():
        return []
    waiting = {
        key: sum(len(each.ranks) for each in pod_set.members if each.state == records.WAITING)
        for key, pod_set in pod_sets.items()
    }
    pod_set = pod_sets[max(waiting, key=waiting.__getitem__)]
    size = sum(len(member.ranks) for member in pod_set.members)
    slices = pod_set.locality.slices if pod_set.locality else ()
    step = int(np.lcm(pod_set.template.step if pod_set.template else 1, slices[0].size if slices else 1))
    sizes = [left for left in range(step, size, step) if size - left < waiting[id(pod_set)]][::-1]

    def remedy(rung: int) -> Remedy:
        left, where = sizes[rung - 1], f" in pod set {pod_set.name}" if len(pod_sets) > 1 else ""
        edit = edits.shrunk(case.root, pod_set, top.size(), size - left)
        return Remedy("pods", f"ask for {counted(left, 'pod')}{where} instead of {size}", edit)

    @cache
    def works(rung: int) -> bool:
        return case.starts_with(remedy(rung))

    if not sizes or not works(len(sizes)):
        return []
    best = case.closest[0] if case.closest else None
    guess = (top.size() - top.least() + best.needed - best.room) // step if best else 1
    rung = smallest(works, guess, len(sizes))
    return [remedy(rung)] if rung else []


def _fewer_rules(case: Case) -> list[Remedy]:
    present = case.box.cache.cluster.nodes.present
    steps = [step for funnel in case.funnels for step in funnel.steps if not step.nodes[present].all()]
    remedies = list({step.remedy.text: step.remedy for step in steps if step.remedy}.values())[:_MOST_RULES]
    for name, title in _POD_RULES.items():
        if any(getattr(funnel.part.shape, name) for funnel in case.funnels):
            remedies.append(Remedy("rule", f"drop its {title}", edits.of_shapes(case.root, partial(_without, name))))
    gang_status = case.box.info(case.root).gang_status
    if gang_status and gang_status.row.anti_affinity:
        remedies.append(edits.without_gang_rules(case.root))
    return [each for each in remedies if case.starts_with(each)]


def _without(name: str, shape: Shape) -> Shape:
    return replace(shape, **{name: ()})


def _pods_ending(case: Case) -> list[Remedy]:
    """Pods that are leaving come first, then those that run, then whole gangs that have only been planned."""
    box, info = case.box, case.box.info(case.root)
    assert info.gang_status
    states = box.pods["state"]
    priorities = np.select(
        [states == records.BOUND, (states > records.BOUND) & (states < records.RESERVED)], [0, 1], -1
    )
    leaving = np.flatnonzero(states == records.LEAVING).tolist()
    gpus, found = box.arrays.requests.rows["gpus"][box.pods["request"]], []
    for option in range(min(_MOST_FLAVORS, len(info.gang_status.options.options))):
        with box.trial():
            box.drop(leaving)
            box.change(what_if.remove_protections)
            box.change(what_if.keep_option, info.index, option)
            victims = victims_among(box, info.index, priorities)
        if victims or leaving:
            found.append(victims)
    found.sort(key=lambda victims: (int(gpus[victims].sum()), len(victims)))
    # It need not wait for those that it may evict.
    unevictable = (box.pods["priority"] >= box.arrays.gangs.rows["priority"][info.index]) | (
        box.pods["flags"] & records.PROTECTED != 0
    )
    for victims in found:
        fewer = [each for each in victims if unevictable[each]]
        if 0 < len(fewer) < len(victims) and case.starts_with(remedy := _ending(box, fewer)):
            return [remedy]
        if victims and case.starts_with(remedy := _ending(box, victims)):
            return [remedy]
        if leaving and case.starts_with(remedy := _ending(box, victims + leaving)):
            needed = smallest(lambda n: case.starts_with(_ending(box, victims + leaving[:n])), 1, len(leaving))  # noqa: B023
            return [_ending(box, victims + leaving[:needed])]
    return []


def _ending(box: Sandbox, victims: list[int]) -> Remedy:
    running = [index for index in victims if box.pods["state"][index] <= records.BOUND]
    pods = sorted(map(box.pod_id, running))
    planned = set(box.pods["gang"][sorted(set(victims).difference(running))].tolist())
    gangs = sorted(root for root, each in box.cache.loader.loaded.items() if each.index in planned) if planned else []

    def edit(trial: Sandbox) -> None:
        owners = {each.id: each for pod in pods if (each := trial.gang_of(trial.engine.store.pods[pod]))}
        ending = set(pods)
        trial.drop(i for each in owners.values() for i, _, _ in records_of(each) if trial.pod_id(i) in ending)
        trial.drop(index for root in gangs for index, _, _ in records_of(trial.info(root)))

    names = [[f"{space}/{name_in(name)}" for space, name in each] for each in (pods, gangs)]
    texts = [
        f"{counted(len(each), noun)} ({some(each)})"
        for each, noun in zip(names, ("pod", "planned gang"), strict=True)
        if each
    ]
    return Remedy("end", f"wait for the end of {' and '.join(texts)}", edit, (*names[0], *names[1]))


def _pods_moving(case: Case) -> list[Remedy]:
    movables = Movables(case.box)
    proposal = make_room(movables, case.root) if movables.mask.any() else None
    if not proposal:
        return []
    pods = {case.box.pod_id(index): movables.row(index) for index in proposal.targets}
    rows = moved(pods, {case.box.pod_id(index): node for index, node in proposal.targets.items()})
    texts = [f"{pod.namespace}/{pod.name} to {pod.node}" for pod in rows]
    subjects = tuple(f"{pod.namespace}/{pod.name}" for pod in rows)
    return [Remedy("move", f"move {counted(len(rows), 'pod')} ({some(texts)})", lambda box: box.put(rows), subjects)]


def _more_nodes(case: Case) -> list[Remedy]:
    """Copies of the largest node that the gang may use in the closest domain."""
    best = max(case.closest, key=lambda each: (each.needed > each.room, -case.closest.index(each)), default=None)
    if best is None:
        return []
    holds = np.where(best.level.of_node == best.domain, best.funnel.capacity, 0)
    if not holds.any():
        return []
    slot, nodes = int(holds.argmax()), case.box.cache.cluster.nodes
    model = nodes.rows[slot]
    finer = (Partition(best.tree, number) for number in range(best.level.number + 1, len(best.tree.levels) + 1))
    own = {HOSTNAME, *(each.name for each in finer if np.count_nonzero(each.of_node == each.of_node[slot]) == 1)}
    home = case.box.cache.cluster.tiers.home_of(slot)
    where = "" if best.level.title in ("cluster", "node") else f" to {best.level.title} {best.level.path(best.domain)}"

    def remedy(amount: int) -> Remedy:
        names = list(islice((name for n in count(1) if (name := f"{model.name}-{n}") not in nodes.slots), amount))
        rows: list[Row] = [
            replace(model, name=name, labels=model.labels | dict.fromkeys(own & model.labels.keys(), name))
            for name in names
        ]
        if isinstance(home, Domain):
            rows.append(replace(home, nodes=(*home.nodes, *names)))
        return Remedy("nodes", f"add {counted(amount, 'node')} like {model.name}{where}", lambda box: box.put(rows))

    @cache
    def works(amount: int) -> bool:
        return case.starts_with(remedy(amount))

    most = min(_MOST_NODES, int(case.box.arrays.parts.rows["waiting"][case.box.info(case.root).first_part]))
    guess = -((best.room - best.needed) // int(holds[slot]))
    amount = smallest(works, guess, most) if works(max(1, guess)) or works(most) else None
    return [remedy(amount)] if amount else []


#: Each with whether it can also end a shortage of quota.
FINDERS: tuple[tuple[Callable[[Case], list[Remedy]], bool], ...] = (
    (_wider_levels, False),
    (_fewer_rules, False),
    (_fewer_pods, True),
    (_pods_moving, False),
    (_pods_ending, True),
    (_more_nodes, False),
)
