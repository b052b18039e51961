"""Which running pods may be moved, and where the engine would put them again."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property, partial

import numpy as np
from msgspec.structs import replace

from ...engine.gangs.flavors import Picked, flavors_of_running
from ...engine.gangs.info import GangInfo
from ...engine.gangs.structure import Part
from ...engine.model.rows import Pod, Shape
from ...engine.nodes.cluster import NodeRule
from ...engine.storage.arrays import Array
from ...engine.storage.store import Id, id_of
from ...kernels import records, what_if
from ..sandbox import Sandbox, records_of

#: Pods by their identity.
Pods = dict[Id, Pod]


class Movables:
    """The pods of a sandbox that stays as it is, by their records."""

    def __init__(self, box: Sandbox) -> None:
        self.box = box
        pods, arrays, config = box.pods, box.arrays, box.engine.config
        self.gpus: Array = arrays.requests.rows["gpus"][pods["request"]]
        self.mask: Array = (pods["state"] == records.BOUND) & (
            pods["flags"] & (records.MOVABLE | records.PROTECTED) == records.MOVABLE
        )
        if config.minimum_run_time:
            self.mask &= box.engine.now - pods["started"] >= config.minimum_run_time
        lists = np.unique(pods["budgets"][self.mask & (pods["budgets"] >= 0)]).tolist()
        spent = [each for each in lists if (arrays.budgets.rows["allowed"][self._listed(each)] <= 0).any()]
        self.mask &= ~np.isin(pods["budgets"], spent)
        has_gang = (pods["gang"] >= 0) & (pods["state"] >= records.BOUND)
        whole = has_gang & (arrays.gangs.rows["traits"][pods["gang"]] & records.EVICTED_WHOLE != 0)
        self.mask &= ~np.isin(pods["gang"], pods["gang"][whole & ~self.mask])
        self.whole: Array = whole

    @cached_property
    def with_room(self) -> Array:
        """Those that have free room on some node that their own rules allow."""
        box, found = self.box, self.mask.copy()
        has_room = cache(lambda request: box.room(request) > 0)
        allows = cache(lambda rule: box.cache.cluster.allowed(rule, slice(None)))
        known: dict[tuple[int, int], bool] = {}

        def fits(request: int, shape: Shape) -> bool:
            # Equal shapes are mostly one object, and hashing one is slow.
            if (key := (request, id(shape))) not in known:
                allowed = allows(NodeRule.of(shape))
                known[key] = bool(has_room(request)[: len(allowed)][allowed].any())
            return known[key]

        pods = zip(np.flatnonzero(found).tolist(), box.pods["request"][found].tolist(), strict=True)
        found[self.mask] = [fits(request, self.row(index).shape) for index, request in pods]
        return found

    def _listed(self, first: int) -> Array:
        lists = self.box.arrays.lists.rows
        return lists[first + 1 : first + 1 + lists[first]]

    def row(self, index: int) -> Pod:
        return self.box.engine.store.pods[self.box.pod_id(index)]

    def budgets(self, pods: Iterable[int]) -> Counter[int]:
        firsts = self.box.pods["budgets"][list(pods)]
        return Counter(budget for first in firsts[firsts >= 0].tolist() for budget in self._listed(first).tolist())

    def over_budget(self, pods: list[int], spent: Counter[int] | None = None) -> list[int]:
        """Those that no longer fit their disruption budgets, when the smallest go first."""
        used, allowed, refused = Counter(spent), self.box.arrays.budgets.rows["allowed"], []
        guarded = [index for index in pods if self.box.pods["budgets"][index] >= 0]
        for index in sorted(guarded, key=lambda each: self.gpus[each]):
            mine = self.budgets([index])
            if any(used[budget] >= allowed[budget] for budget in mine):
                refused.append(index)
            else:
                used += mine
        return refused

    def companions(self, index: int) -> list[int]:
        """The running members of a pod's gang, itself included."""
        arrays = self.box.arrays
        gang = self.box.pods["gang"][index]
        if gang < 0 or arrays.gangs.rows["traits"][gang] & records.INDEPENDENT:
            return [index]
        root = arrays.parts.rows[arrays.gangs.rows["root"][gang]]
        states = self.box.pods["state"][root["first_pod"] : root["end_pod"]]
        members: list[int] = (root["first_pod"] + np.flatnonzero(states >= records.BOUND)).tolist()
        return members

    def with_gangs(self, pods: Iterable[int], also: Iterable[int] = ()) -> list[int]:
        """The pods, with the rest of every gang that goes only as a whole, and of the gangs of `also`."""
        found = set(pods)
        gangs = {self.box.pods["gang"][each]: each for each in (*(each for each in found if self.whole[each]), *also)}
        return sorted(found.union(*map(self.companions, gangs.values())))

    def could_go_whole(self, index: int) -> bool:
        """Whether moving all of its gang might work where moving the pod does not, as the gang could change domain."""
        members = self.companions(index)
        return len(members) > 1 and bool(self.mask[members].all())

    def stalled(self, pods: Iterable[int]) -> dict[int, int]:
        """The GPUs that stay put but stop working, as their gang falls under its minimum: under its first moved pod."""
        by_gang: dict[int, list[int]] = {}
        for index in pods:
            by_gang.setdefault(int(self.box.pods["gang"][index]), []).append(index)
        found = {}
        for gang, moved in by_gang.items():
            if gang >= 0 and len(members := self.companions(moved[0])) > 1:
                gone = {self.box.pod_id(index) for index in moved}
                if not _runs(self.box.gang_of(self.row(moved[0])), without=gone):
                    found[moved[0]] = int(self.gpus[members].sum() - self.gpus[moved].sum())
        return found


def _runs(info: GangInfo, *, given: Iterable[Id] = (), without: Iterable[Id] = ()) -> bool:
    """Whether a gang has its minimum, given some more pods and without others."""
    more, less = set(given), set(without)

    def count(part: Part) -> int:
        pods = [id_of(member.pod) for leaf, _ in part.walk() for member in leaf.members if member.pod]
        return part.held() + len(more.intersection(pods)) - len(less.intersection(pods))

    assert info.gang_status
    return info.gang_status.parts[0][0].is_met(count)


def relocate(box: Sandbox, pods: Pods, *, first: Id | None = None, closed: Array | None = None) -> dict[Id, str]:
    """Take pods off their nodes and plan them again, after the gang `first` and away from the `closed` nodes.

    Returns the targets that were found. If all were, the pods are bound there; else all are back where they were.
    """
    flavors = _flavors_in_use(box, pods)
    box.put(replace(pod, node=None, devices=()) for pod in pods.values())
    if first:
        box.turn([box.info(first).index])
    gangs = {each.id: each for each in map(box.gang_of, pods.values())}
    ready = [each for each in gangs.values() if _confine(box, each, pods, flavors.get(each.id, {}))]
    sizes = box.arrays.requests.rows[["gpus", "cpu", "memory"]]
    ready.sort(key=lambda each: sizes[box.pods["request"][each.first_pod]].item(), reverse=True)
    marked = np.zeros(0, np.uint8) if closed is None else closed.view(np.uint8)
    box.change(what_if.close_nodes, marked)
    box.turn([each.index for each in ready])
    box.change(what_if.reopen_nodes, marked)
    targets = {}
    for info in ready:
        assert info.gang_status
        options = info.gang_status.options
        box.change(what_if.restore_options, info.index, options.first, len(options.options))
        for index, _, member in records_of(info):
            if member.pod and id_of(member.pod) in pods and box.pods["state"][index] == records.ASSUMED:
                targets[id_of(member.pod)] = box.arrays.node_names[box.pods["node"][index]]
    box.put(moved(pods, targets) if len(targets) == len(pods) else pods.values())
    return targets


def moved(pods: Pods, targets: dict[Id, str]) -> list[Pod]:
    return [replace(pod, node=targets[identity], devices=()) for identity, pod in pods.items()]


def _flavors_in_use(box: Sandbox, pods: Pods) -> dict[Id, dict[str, Picked]]:
    found: dict[Id, dict[str, Picked]] = {}
    for info in {each.id: each for each in map(box.gang_of, pods.values())}.values():
        gang_status = info.gang_status
        for pod_set, member in info.members if gang_status and gang_status.admission.groups else ():
            assert gang_status
            if member.node and pod_set not in found.setdefault(info.id, {}):
                labels = partial(box.cache.references.nodes.ask, member.node, set())
                remembered = info.flavors.get(pod_set, ())
                found[info.id][pod_set] = flavors_of_running(
                    gang_status.admission, gang_status.row, pod_set, remembered, labels
                )
    return found


def _confine(box: Sandbox, info: GangInfo, pods: Pods, flavors: dict[str, Picked]) -> bool:
    """Let a gang's next turn place only the moving pods, in the flavors that they had. False if it cannot."""
    gang_status = info.gang_status
    if not gang_status or gang_status.blocked_by or not _runs(info, given=pods.keys() & map(id_of, info.pods)):
        return False
    gang = box.arrays.gangs.rows[info.index]
    if gang["blocked"] or gang["promised"]:
        return False
    for number, option in enumerate(gang_status.options.options):
        pairs = (
            pair
            for name, picked in zip(gang_status.pod_sets, option.picked, strict=True)
            for pair in zip(picked, flavors.get(name, picked), strict=True)
        )
        if all(new is None or new == old for new, old in pairs):
            box.change(what_if.keep_option, info.index, number)
            box.drop(
                index
                for index, _, member in records_of(info)
                if member.state == records.WAITING and not (member.pod and id_of(member.pod) in pods)
            )
            return True
    return False
