"""How many nodes each rule takes from a pod set. These counts describe; only a real turn decides."""

import heapq
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...engine.gangs.info import GangInfo
from ...engine.gangs.members import sites_of
from ...engine.gangs.structure import Part
from ...engine.model.quantity import quantity
from ...engine.model.rows import ACCELERATOR, CORDON, SERVED_BY, Requirement, Selector, Shape, Taint, Toleration
from ...engine.model.selectors import passes
from ...engine.nodes.cluster import NodeRule
from ...engine.plan.exclusions import requirement_text
from ...engine.queues.admission import Offer
from ...engine.storage.arrays import Array
from ...engine.storage.resources import LARGEST, with_pod
from ...engine.storage.runs import indexes_in
from ...engine.storage.store import name_in
from ...engine.volumes.needs import needs_of
from ...engine.volumes.volumes import questions
from ...kernels import records
from ..sandbox import Sandbox
from .edits import Remedy, of_shapes

_MOST_NAMES = 20
_LIMITS = "its queue's limits in node groups"
_POD_RULES = {
    records.AVOID: "pod anti-affinity",
    records.AVOID_OTHER_GANGS: "anti-affinity between gangs",
    records.SHARE: "topology spreading",
    records.NEED: "pod affinity",
    records.SPREAD: "topology spread",
}


class Step(NamedTuple):
    rule: str
    #: The nodes that the rule allows.
    nodes: Array
    remedy: Remedy | None = None


class Funnel:
    """Owns the steps that narrow the nodes down for one leaf of a gang, under one choice of flavors."""

    def __init__(self, box: Sandbox, info: GangInfo, option: int, place: int) -> None:
        gang_status, arrays = info.gang_status, box.arrays
        assert gang_status
        self.part: Part = gang_status.parts[place][0]
        assert self.part.shape
        assert self.part.pod_set
        self._box, self._info, self._shape = box, info, self.part.shape
        self._size = len(box.cache.cluster.nodes)
        picked = gang_status.options.options[option].picked[gang_status.pod_sets.index(self.part.pod_set.name)]
        self._offers: list[Offer] = [each for each in picked if each]
        self._queue_nodes = gang_status.admission.nodes
        self._sites = sites_of(gang_status.row, self.part.pod_set)
        self.flavor = ", ".join(name_in(each.reference) for each in self._offers) or None
        self.fit = arrays.fits.rows[arrays.options.rows["first_fit"][gang_status.options.first + option] + place]
        self._rules = arrays.rules.rows[self.fit["first_rule"] : self.fit["first_rule"] + self.fit["rules"]]
        self.usable: Array = arrays.masks[self.fit["mask"], : self._size] != 0
        self._free, self._empty = box.room(self.fit["request"]), box.room(self.fit["request"], emptied=True)
        self.steps = [*self._node_steps(), *self._room_steps(), *self._pod_steps()]
        #: The pods that each node takes now, and that it would take if it were empty.
        self.room = self._limited(self._free * np.all([step.nodes for step in self.steps], axis=0))
        self.capacity = self._limited(self._empty * self.usable)

    def lines(self) -> Iterator[tuple[str, int, int, int, list[str]]]:
        """Each rule that removes any nodes: how many, how many are left, the pods that those take, and some names."""
        left = self._box.cache.cluster.nodes.present
        yield "all nodes", 0, int(left.sum()), int(self._free[left].sum()), []
        for step in self.steps:
            if (removed := left & ~step.nodes).any():
                left = left & step.nodes
                yield step.rule, int(removed.sum()), int(left.sum()), int(self._free[left].sum()), self._names(removed)
        if self.room.sum() < self._free[left].sum():
            nodes, removed = int(np.count_nonzero(self.room)), left & (self.room == 0)
            yield "its pods keep apart", int(left.sum()) - nodes, nodes, int(self.room.sum()), self._names(removed)

    def _names(self, nodes: Array) -> list[str]:
        return heapq.nsmallest(_MOST_NAMES, self._box.arrays.node_names[: self._size][nodes].tolist())

    def _allowed(self, selector: Selector = (), choice: tuple[Selector, ...] | None = None) -> Array:
        rule = NodeRule(selector, () if choice is None else (choice,), ready=False)
        return self._box.cache.cluster.allowed(rule, slice(None))

    def _node_steps(self) -> Iterator[Step]:
        cache, shape, root = self._box.cache, self._shape, self._info.id
        yield Step("not ready", cache.cluster.nodes.ready)
        for offer in self._offers:
            yield Step(f"flavor {name_in(offer.reference)}", self._allowed(offer.selector))
        if self._queue_nodes is not None:
            yield Step("its queue's nodes", self._allowed(choice=self._queue_nodes))
        for site in self._sites:
            yield Step("outside its topologyAssignment", self._allowed(choice=site))
        for each in shape.selector:
            text = f"selector {requirement_text(each)}"
            remedy = Remedy("rule", f"drop the {text}", of_shapes(root, partial(_unselected, each)))
            yield Step(text, self._allowed((each,)), None if each.key in (SERVED_BY, ACCELERATOR) else remedy)
        if shape.any_of is not None:
            remedy = Remedy("rule", "drop its node affinity", of_shapes(root, lambda each: replace(each, any_of=None)))
            yield Step("node affinity", self._allowed(choice=shape.any_of), remedy)
        for choice in needs_of(shape).choices:
            yield Step(self._volume_behind(choice), self._allowed(choice=choice))
        yield from self._taint_steps()
        yield Step(
            "no place in its flavor's topology", self._box.arrays.masks[self.fit["base_mask"], : self._size] != 0
        )
        if suspects := self._box.engine.config.suspect_nodes:
            yield Step("suspect_nodes", self.usable | ~np.isin(self._box.arrays.node_names[: self._size], suspects))
        yield Step("in no domain of a required level", self.usable)

    def _volume_behind(self, choice: tuple[Selector, ...]) -> str:
        assert self.part.pod_set
        pod = next((member.pod for member in self.part.members if member.pod and not member.pod.node), None)
        given, mounts = pod or self.part.pod_set.template, self._box.cache.references.volumes.mounts
        for question in questions(self._info.id[0], given.shape, pod.name if pod else "") if given else ():
            if question.reference and not question.template and choice in mounts.ask(question, set()).choices:
                return f"volume {name_in(question.reference)}"
        return "its volumes"

    def _taint_steps(self) -> Iterator[Step]:
        """Taints that differ only in their value count as one rule."""
        column = self._box.cache.cluster.nodes.taints
        tolerations = self._shape.tolerations + tuple(each for offer in self._offers for each in offer.tolerations)
        barring = [[each for each in taints if not passes(tolerations, (each,))] for taints in column.values]
        keys: dict[str, list[int]] = {}
        for code, taints in enumerate(barring):
            for taint in taints:
                keys.setdefault(taint.key, []).append(code)
        for key, codes in sorted(keys.items()):
            nodes = ~np.isin(column.codes, codes)
            if key == CORDON:
                yield Step("cordoned", nodes, Remedy("nodes", "uncordon the cordoned nodes", _uncordon))
            else:
                edit = of_shapes(self._info.id, partial(_tolerating, key))
                yield Step(f"taint {key}", nodes, Remedy("rule", f"tolerate the taint {key}", edit))

    def _room_steps(self) -> Iterator[Step]:
        arrays, resources = self._box.arrays, self._box.cache.resources
        needs = sorted((resources.index(name), name, amount) for name, amount in with_pod(self._shape.requests))
        for amounts, pods, when in ((arrays.allocatable, self._empty, "in all"), (arrays.free, self._free, "free")):
            for index, name, amount in needs:
                nodes = amounts[index, : self._size] >= min(amount, LARGEST)
                yield Step(f"under {quantity(name, amount)} {name} {when}", nodes)
            yield Step(f"no suitable cards {when}", pods > 0)

    def _values(self, key: int) -> Array:
        """Which nodes count as together."""
        if key < 0:
            return np.arange(self._size) * (key == records.NODE_KEY)
        values: Array = self._box.arrays.keys[key, : self._size]
        return values

    def _carriers(self, tag: int) -> Array:
        """The indexes of the pods on nodes that carry a tag."""
        arrays, found = self._box.arrays, []
        marks, mark = arrays.marks.rows, arrays.tags.rows["head"][tag] if tag >= 0 else -1
        pods, following = marks["pod"], marks["next"]
        while mark >= 0:
            found.append(pods[mark])
            mark = following[mark]
        return np.array(found, np.intp)

    def _pod_steps(self) -> Iterator[Step]:
        """Where the first pod may go."""
        merged: dict[str, Array] = {}
        for rule in self._rules[self._rules["kind"] < records.PREFER]:
            if rule["kind"] == records.LIMIT:
                merged[_LIMITS] = merged.get(_LIMITS, True) & self._under_limit(rule)
                continue
            values = self._values(rule["key"])
            pods = self._box.pods[np.setdiff1d(self._carriers(rule["tag"]), self._carriers(rule["exempt"]))]
            counted = values >= 0
            if rule["kind"] in (records.NEED, records.SPREAD):
                pods = pods[pods["state"] < records.NOMINATED]
            if rule["kind"] == records.SPREAD:
                counted &= self._box.arrays.masks[rule["mask"], : self._size] != 0
            elif rule["kind"] == records.AVOID_OTHER_GANGS:
                pods = pods[pods["gang"] != self._info.index]
            tallies = np.bincount(values[pods["node"][counted[pods["node"]]]], minlength=self._size + 1)
            if rule["kind"] == records.SPREAD:
                domains = np.unique(values[counted])
                least = tallies[domains].min() if len(domains) >= max(1, rule["min_domains"]) else 0
                # Its own pods raise the emptiest domain, and so open others.
                nodes = (values >= 0) & (bool(rule["own"]) | (tallies[values] - least <= rule["amount"]))
            elif rule["kind"] == records.SHARE:
                nodes = 1000 * tallies[values] <= rule["amount"] * tallies.sum()
            elif rule["kind"] == records.NEED:
                nodes = (values >= 0) & ((tallies[values] > 0) | self._brings(rule["tag"], tallies))
            else:
                nodes = tallies[values] == 0
            on_node = rule["kind"] == records.AVOID and rule["key"] == records.NODE_KEY
            name = "host ports" if on_node else _POD_RULES[rule["kind"]]
            name = "a volume in use" if rule["kind"] == records.AVOID and rule["key"] == records.CLUSTER_KEY else name
            merged[name] = merged.get(name, True) & nodes
        return (Step(name, nodes) for name, nodes in merged.items())

    def _under_limit(self, rule: Array) -> Array:
        arrays, pods = self._box.arrays, self._box.pods[self._carriers(int(rule["tag"]))]
        limited = arrays.masks[rule["mask"], : self._size] != 0
        requests = arrays.requests.rows[pods["request"][limited[pods["node"]]]]
        needs = arrays.needs.rows[indexes_in(requests["first"], requests["count"])]
        amounts = (
            requests["thousandths"]
            if rule["resource"] == records.GPU
            else needs["amount"][needs["index"] == rule["resource"]]
        )
        allowed: Array = ~limited | (amounts.sum() <= rule["limit"])
        return allowed

    def _brings(self, tag: int, tallies: Array) -> bool:
        """Whether the gang itself has the pods that an affinity term asks for."""
        assert self._info.gang_status
        carriers = [part for part, _ in self._info.gang_status.parts if tag in part.tagging.carried]
        return any(part is not self.part or not tallies.any() for part in carriers)

    def _limited(self, counts: Array) -> Array:
        """At most one pod wherever its pods have anti-affinity to each other."""
        for rule in self._rules[(self._rules["kind"] == records.AVOID) & (self._rules["own"] != 0)]:
            values, places = self._values(rule["key"]), np.flatnonzero(counts)
            counts = counts * (values < 0)
            inside = places[values[places] >= 0]
            counts[inside[np.unique(values[inside], return_index=True)[1]]] = 1
        return counts


def _unselected(requirement: Requirement, shape: Shape) -> Shape:
    return replace(shape, selector=tuple(each for each in shape.selector if each != requirement))


def _tolerating(key: str, shape: Shape) -> Shape:
    return replace(shape, tolerations=(*shape.tolerations, Toleration(key)))


def _uncordon(box: Sandbox) -> None:
    def kept(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
        return tuple(each for each in taints if each.key != CORDON)

    rows = box.cache.cluster.nodes.rows
    box.put([replace(row, taints=kept(row.taints)) for row in rows if kept(row.taints) != row.taints])


def funnels(box: Sandbox, info: GangInfo, option: int) -> dict[int, Funnel]:
    """By the place of each leaf that has pods waiting. Leaves that ask the same share one."""
    gang_status, found = info.gang_status, {}
    shared: dict[tuple[object, ...], Funnel] = {}
    for place, (part, _) in enumerate(gang_status.parts if gang_status and gang_status.pod_sets else ()):
        assert gang_status
        if part.shape and box.arrays.parts.rows["waiting"][info.first_part + place]:
            key = (part.name, part.shape, part.tagging, part.slices, gang_status.options.options[option].masks[place])
            found[place] = shared[key] = shared.get(key) or Funnel(box, info, option, place)
    return found
