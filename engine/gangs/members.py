"""A gang's pods and placeholders, sorted into pod sets and given their ranks."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice

from msgspec import Struct
from msgspec.structs import replace

from ...kernels import records
from ..model.rows import UNSTATED, Gang, Labels, Locality, Pod, PodSet, Selector, Shape, Slice
from ..model.status import Status, status_of
from .assumptions import AssumedPod, Assumptions, GangState
from .objects import Subgroup

_DEFAULT_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Member(Struct, eq=False, gc=False):
    """One pod, or a run of placeholders that wait, whose ranks have no gaps."""

    ranks: Sequence[int]
    shape: Shape
    labels: Labels
    pod: Pod | None = None
    node: str | None = None
    state: int = records.WAITING
    assumed: AssumedPod | None = None

    def hold_room(self, assumed: AssumedPod) -> None:
        self.node, self.state, self.assumed = assumed.node, assumed.state, assumed

    def let_go(self) -> None:
        self.node, self.state, self.assumed = None, records.WAITING, None


@dataclass(slots=True)
class PodSetMembers:
    """The members of one pod set."""

    name: str
    template: PodSet | None
    locality: Locality | None
    preemptable: bool = True
    members: list[Member] = field(default_factory=list)
    #: Pods that still hold room but are on their way out.
    leaving: list[Member] = field(default_factory=list)
    #: Pods that wait but cannot be planned.
    unusable: list[Status] = field(default_factory=list)
    #: Pods that have succeeded, and those of them whose place its template still counts.
    succeeded: int = 0
    discounted: int = 0
    #: Its name for another controller's admission.
    admitted_as: str = ""


def _free_ranks(template: PodSet) -> Sequence[int]:
    if not template.done:
        return range(template.count)
    ranks: list[int] = []
    start = 0
    for first, last in template.done:
        ranks += range(start, min(first, start + template.count))
        start = max(start, last + 1)
    return [*ranks, *range(start, start + template.count)][: template.count]


def _runs(ranks: Sequence[int], alone: set[int]) -> Iterator[tuple[bool, Sequence[int]]]:
    """The ranks in ranges without gaps. Each of `alone` is a range of its own, and is marked."""
    first = end = 0
    for rank in ranks:
        if rank != end or rank in alone:
            if first < end:
                yield False, range(first, end)
            first = rank
        end = rank + 1
        if rank in alone:
            yield True, (rank,)
            first = end
    if first < end:
        yield False, range(first, end)


def rank_of(pod: Pod, template: PodSet | None) -> int | None:
    if pod.index is None or template is None:
        return pod.index
    rank = pod.replica * template.replica_size + pod.index - template.first_index
    return rank if 0 <= rank < 2**31 else None


def conforms(shape: Shape, template: Shape) -> bool:
    """Whether a pod is as its template said, but for the tolerations that the API server gives every pod.

    Those let a running pod stay on a node that is not ready. They open no node to a pod that waits.
    """
    if shape == template:
        return True
    added = set(shape.tolerations).difference(template.tolerations)
    return (
        all(each.key in _DEFAULT_TOLERATIONS and each.effect == "NoExecute" for each in added)
        and set(template.tolerations).issubset(shape.tolerations)
        and replace(shape, tolerations=template.tolerations) == template
    )


def too_few_pods(size: int, least: int) -> Status:
    return Status("Incomplete", f"{size} of the {least} pods that it needs exist")


class Roster:
    """Sorts one gang's pods into members. It owns the assumed placeholders that no member has taken yet."""

    def __init__(
        self,
        assumptions: Assumptions,
        previous: GangState | None,
        schedulers: tuple[str, ...],
        labels_of: Callable[[str], Labels | None],
    ) -> None:
        self._labels_of = labels_of
        self._assumed = assumptions.pods
        self._placeholders = dict(previous.placeholders) if previous else {}
        self._schedulers = schedulers

    def pod_sets(self, subgroup: Subgroup, prefix: str) -> list[PodSetMembers]:
        row = subgroup.row
        pod_sets: dict[tuple[str, Locality | None], tuple[PodSetMembers, list[Pod]]] = {
            (each.name, None): (
                PodSetMembers(prefix + each.name, each, each.locality, row.preemptable and each.preemptable),
                [],
            )
            for each in row.pod_sets
        }
        for pod in subgroup.pods:
            name = pod.pod_set or "main"
            if len(row.pod_sets) == 1 and (name, None) not in pod_sets:
                name = row.pod_sets[0].name
            known = pod_sets.get((name, None))
            key = (name, None if known and known[0].template else pod.locality)
            if key not in pod_sets:
                pod_sets[key] = (PodSetMembers(prefix + name, None, pod.locality, row.preemptable), [])
            # A binding that is echoed as a pod has no shape, and must not give its room away.
            template = pod_sets[key][0].template
            pod_sets[key][1].append(replace(pod, shape=template.shape) if template and pod.shape is UNSTATED else pod)
        stands_in = subgroup.has_placeholders()
        for (name, _), (pod_set, pods) in pod_sets.items():
            pod_set.admitted_as = (pod_set.template.admitted_as or pod_set.name) if pod_set.template else name
            taken = self._add_pods(pod_set, pods, row.finished) if pods else set()
            if pod_set.template and stands_in and self._is_ours(pod_set.template.scheduler):
                self._add_placeholders(pod_set, pod_set.template, taken)
            if pods:
                self._adopt_placeholders(pod_set)
                pod_set.members.sort(key=lambda member: member.ranks[0])
        return [pod_set for pod_set, _ in pod_sets.values()]

    def _is_ours(self, scheduler: str) -> bool:
        return not self._schedulers or scheduler in self._schedulers

    def _ranked(self, pod_set: PodSetMembers, pods: list[Pod], taken: set[int]) -> Iterator[tuple[Pod, int]]:
        """A pod without an index of its own takes the lowest free rank."""
        unranked = []
        for pod in pods:
            rank = rank_of(pod, pod_set.template)
            if rank is None or rank in taken:
                unranked.append(pod)
            else:
                taken.add(rank)
                yield pod, rank
        if unranked and not taken and pod_set.locality and pod_set.locality.slices:
            seated = dict(self._seated(unranked, pod_set.locality.slices))
            taken.update(seated)
            yield from ((pod, rank) for rank, pod in seated.items())
            names = {pod.name for pod in seated.values()}
            unranked = [pod for pod in unranked if pod.name not in names]
        slots = _free_ranks(pod_set.template) if pod_set.template else ()
        if self._placeholders and any(pod.node for pod in unranked):
            ranks = dict(self._in_their_places(pod_set, [pod for pod in unranked if pod.node], slots, taken))
            yield from ((pod, ranks[pod.name]) for pod in unranked if pod.name in ranks)
            unranked = [pod for pod in unranked if pod.name not in ranks]
        candidates = (
            rank for run in (slots, count(slots[-1] + 1 if slots else 0)) for rank in run if rank not in taken
        )
        for pod, rank in zip(unranked, candidates, strict=False):
            taken.add(rank)
            yield pod, rank

    def _in_their_places(
        self, pod_set: PodSetMembers, bound: list[Pod], slots: Sequence[int], taken: set[int]
    ) -> Iterator[tuple[str, int]]:
        """A bound pod replaces a placeholder on its own node, or else takes a rank that holds no room."""
        by_node: defaultdict[str | None, list[int]] = defaultdict(list)
        for rank in (each for each in reversed(slots) if each not in taken):
            held = self._placeholders.get((pod_set.name, rank))
            by_node[held.node if held else None].append(rank)
        for pod in sorted(bound, key=lambda pod: pod.node not in by_node):
            here, ending = by_node[pod.node], pod.name.rpartition("-")[2]
            here.sort(key=lambda rank: str(rank) == ending)
            if ranks := here or by_node[None]:
                taken.add(rank := ranks.pop())
                yield pod.name, rank

    def _seated(self, pods: list[Pod], layers: tuple[Slice, ...]) -> Iterator[tuple[int, Pod]]:
        """Ranks for those that have nodes, such that each slice lies in one domain."""
        nodes = ((pod.node or ((assumed := self._assumed_of(pod)) and assumed.node), pod) for pod in pods)
        places = [
            ([(self._labels_of(node) or {}).get(layer.level, "") for layer in layers], pod)
            for node, pod in nodes
            if node
        ]
        rank, last = 0, [""] * len(layers)
        for domains, pod in sorted(places, key=lambda each: each[0]):
            size = next((each.size for each, new, old in zip(layers, domains, last, strict=True) if new != old), 1)
            rank, last = -(-rank // size) * size, domains
            yield rank, pod
            rank += 1

    def _assumed_of(self, pod: Pod) -> AssumedPod | None:
        assumed = self._assumed.get((pod.namespace, f"{pod.kind}/{pod.name}")) if self._assumed else None
        if assumed is None or assumed.uid != pod.uid:
            return None
        return assumed if not pod.node or (assumed.state == records.LEAVING and assumed.node == pod.node) else None

    def _add_pods(self, pod_set: PodSetMembers, pods: list[Pod], finished: bool) -> set[int]:
        active, ended = [], set()
        for pod in pods:
            assumed = self._assumed_of(pod) if self._assumed else None
            evicted = assumed is not None and assumed.state == records.LEAVING
            if pod.state == "succeeded":
                pod_set.succeeded += 1
                ended.add(rank_of(pod, pod_set.template))
            elif pod.state != "failed" and (evicted or (pod.state == "terminating" and pod.node)):
                node = assumed.node if assumed and evicted else pod.node
                pod_set.leaving.append(Member((0,), pod.shape, pod.labels, pod, node, records.LEAVING, assumed))
            elif pod.state == "active" and (pod.node or not finished):
                active.append(pod)
        taken: set[int] = set()
        # A pod that conforms is planned as its placeholder was, so that both lie in one leaf.
        wanted = pod_set.template.shape if pod_set.template else None
        shapes = {pod.shape for pod in active if not pod.node}
        planned = {shape: wanted if wanted and conforms(shape, wanted) else shape for shape in shapes}
        for pod, rank in self._ranked(pod_set, active, taken):
            if pod.node:
                pod_set.members.append(Member((rank,), pod.shape, pod.labels, pod, pod.node, records.BOUND))
                continue
            if not self._is_ours(pod.scheduler):
                continue
            member, assumed = Member((rank,), planned[pod.shape], pod.labels, pod), self._assumed_of(pod)
            if status := status_of(pod.problem):
                if assumed is None or assumed.state != records.ASSUMED or assumed.unannounced:
                    pod_set.unusable.append(status)
                    continue
                member.shape = assumed.shape or member.shape  # its binding may be on its way
            if assumed:
                member.hold_room(assumed)
            pod_set.members.append(member)
        if pod_set.template and ended:
            ended = (ended - taken).intersection(_free_ranks(pod_set.template))
            pod_set.discounted = len(ended)
            taken.update(rank for rank in ended if rank is not None)
        return taken

    def _add_placeholders(self, pod_set: PodSetMembers, template: PodSet, taken: set[int]) -> None:
        ranks = _free_ranks(template)
        if taken:
            ranks = list(islice((rank for rank in ranks if rank not in taken), max(0, template.count - len(taken))))
        held = {rank for name, rank in self._placeholders if name == pod_set.name}
        is_broken = taken or held or template.done
        for is_held, run in _runs(ranks, held) if is_broken else [(False, ranks)] if ranks else []:
            pod_set.members.append(Member(run, template.shape, template.labels))
            if is_held:
                pod_set.members[-1].hold_room(self._placeholders.pop((pod_set.name, run[0])))

    def _adopt_placeholders(self, pod_set: PodSetMembers) -> None:
        """A real pod inherits the placeholder of its rank or, having no index, any that has lost its place."""
        if not self._placeholders:
            return
        adopters = [member for member in pod_set.members if member.pod and member.state == records.WAITING]
        for member in adopters:
            if assumed := self._placeholders.pop((pod_set.name, member.ranks[0]), None):
                _adopt(member, assumed)
        spare = [key for key in self._placeholders if key[0] == pod_set.name]
        unindexed = (each for each in adopters if each.pod and each.pod.index is None and each.assumed is None)
        for member, key in zip(unindexed, spare, strict=False):
            _adopt(member, self._placeholders.pop(key))


def _adopt(member: Member, assumed: AssumedPod) -> None:
    member.hold_room(replace(assumed, unannounced=assumed.state == records.ASSUMED))


def is_unsure(member: Member) -> bool:
    """Whether it holds room that no plan has bound it to yet."""
    return member.assumed is not None and (member.assumed.unannounced or member.state >= records.NOMINATED)


def sites_of(row: Gang, pod_set: PodSetMembers) -> tuple[tuple[Selector, ...], ...]:
    """The limits that another controller's admission sets on the pod set's nodes."""
    if not (row.sites and row.admitted) or any(each.state == records.BOUND for each in pod_set.members):
        return ()
    return tuple(each.any_of for each in row.sites if each.pod_set == pod_set.admitted_as)


def run_time_of(row: Gang | Pod) -> float:
    """The longest that a pod of it would run if it started now."""
    limit = math.inf if row.run_time is None else row.run_time
    return limit if isinstance(row, Pod) or row.pod_run_time is None else min(limit, row.pod_run_time)


def updated(row: Gang, pod_set: PodSetMembers, shape: Shape) -> Shape:
    """The shape with what another controller's admission adds to it."""
    for each in row.updates:
        if each.pod_set in ("", pod_set.admitted_as):
            selector, tolerations = shape.selector + each.selector, shape.tolerations + each.tolerations
            shape = replace(shape, selector=selector, tolerations=tolerations)
    return shape


def singly(members: list[Member]) -> Iterator[Member]:
    for member in members:
        if len(member.ranks) == 1:
            yield member
        else:
            yield from (Member((rank,), member.shape, member.labels) for rank in member.ranks)
