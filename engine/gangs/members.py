"""A gang's pods and placeholders, sorted into pod sets and given their ranks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice

from msgspec import Struct

from ...kernels import records
from ..model.rows import Gang, Labels, Locality, Pod, PodSet, Selector, Shape, Slice
from ..model.status import Verdict
from .assumptions import Carried, Hold, Past
from .objects import Section


class Member(Struct, eq=False, gc=False):
    """One pod, or a run of placeholders that wait."""

    ranks: Sequence[int]
    shape: Shape
    labels: Labels
    pod: Pod | None = None
    node: str | None = None
    state: int = records.WAITING
    hold: Hold | None = None

    def hold_room(self, hold: Hold) -> None:
        self.node, self.state, self.hold = hold.node, hold.state, hold

    def let_go(self) -> None:
        self.node, self.state, self.hold = None, records.WAITING, None


@dataclass(slots=True)
class Crew:
    """The members of one pod set."""

    name: str
    template: PodSet | None
    locality: Locality | None
    preemptable: bool = True
    members: list[Member] = field(default_factory=list)
    #: Pods that still hold room but are on their way out.
    leaving: list[Member] = field(default_factory=list)
    #: Pods that wait but cannot be planned.
    unusable: list[Verdict] = field(default_factory=list)
    #: Pods that have succeeded, and those of them whose place its template still counts.
    succeeded: int = 0
    discounted: int = 0


def _free_ranks(template: PodSet) -> Sequence[int]:
    if not template.done:
        return range(template.count)
    ranks: list[int] = []
    start = 0
    for first, last in template.done:
        ranks += range(start, min(first, start + template.count))
        start = max(start, last + 1)
    return [*ranks, *range(start, start + template.count)][: template.count]


def _rank_of(pod: Pod, template: PodSet | None) -> int | None:
    if pod.index is None or template is None:
        return pod.index
    rank = pod.replica * template.replica_size + pod.index - template.first_index
    return rank if 0 <= rank < 2**31 else None


class Roster:
    def __init__(
        self,
        carried: Carried,
        past: Past | None,
        schedulers: tuple[str, ...],
        obstacle: Callable[[Pod], Verdict | None],
        labels_of: Callable[[str], Labels | None],
    ) -> None:
        self._obstacle = obstacle
        self._labels_of = labels_of
        self._holds = carried.pods
        self._placeholders = past.placeholders if past else {}
        self._schedulers = schedulers

    def crews(self, section: Section, prefix: str) -> list[Crew]:
        row = section.row
        crews: dict[tuple[str, Locality | None], tuple[Crew, list[Pod]]] = {
            (each.name, None): (Crew(prefix + each.name, each, each.locality, row.preemptable and each.preemptable), [])
            for each in row.pod_sets
        }
        for pod in section.pods:
            name = pod.pod_set or "main"
            if len(row.pod_sets) == 1 and (name, None) not in crews:
                name = row.pod_sets[0].name
            known = crews.get((name, None))
            key = (name, None if known and known[0].template else pod.locality)
            if key not in crews:
                crews[key] = (Crew(prefix + name, None, pod.locality, row.preemptable), [])
            crews[key][1].append(pod)
        stands_in = row.placeholders and not row.finished and not section.has_strays
        for crew, pods in crews.values():
            taken = self._add_pods(crew, pods, row.finished) if pods else set()
            if crew.template and stands_in and self._is_ours(crew.template.scheduler):
                self._add_placeholders(crew, crew.template, taken)
            if pods:
                self._pass_on_holds(crew)
                crew.members.sort(key=lambda member: member.ranks[0])
        return [crew for crew, _ in crews.values()]

    def _is_ours(self, scheduler: str) -> bool:
        return not self._schedulers or scheduler in self._schedulers

    def _ranked(self, crew: Crew, pods: list[Pod], taken: set[int]) -> Iterator[tuple[Pod, int]]:
        """A pod without an index of its own takes the lowest free rank."""
        unranked = []
        for pod in pods:
            rank = _rank_of(pod, crew.template)
            if rank is None or rank in taken:
                unranked.append(pod)
            else:
                taken.add(rank)
                yield pod, rank
        if unranked and not taken and crew.locality and crew.locality.slices:
            seated = dict(self._seated(unranked, crew.locality.slices))
            taken.update(seated)
            yield from ((pod, rank) for rank, pod in seated.items())
            names = {pod.name for pod in seated.values()}
            unranked = [pod for pod in unranked if pod.name not in names]
        slots = _free_ranks(crew.template) if crew.template else ()
        candidates = (
            rank for run in (slots, count(slots[-1] + 1 if slots else 0)) for rank in run if rank not in taken
        )
        for pod, rank in zip(unranked, candidates, strict=False):
            taken.add(rank)
            yield pod, rank

    def _seated(self, pods: list[Pod], layers: tuple[Slice, ...]) -> Iterator[tuple[int, Pod]]:
        """Ranks for those that have nodes, such that each slice lies in one domain."""
        nodes = ((pod.node or ((hold := self._hold_of(pod)) and hold.node), pod) for pod in pods)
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

    def _hold_of(self, pod: Pod) -> Hold | None:
        hold = self._holds.get((pod.namespace, f"{pod.kind}/{pod.name}")) if self._holds else None
        if hold is None or hold.uid != pod.uid:
            return None
        return hold if not pod.node or (hold.state == records.LEAVING and hold.node == pod.node) else None

    def _add_pods(self, crew: Crew, pods: list[Pod], finished: bool) -> set[int]:
        active, ended = [], set()
        for pod in pods:
            hold = self._hold_of(pod)
            evicted = hold is not None and hold.state == records.LEAVING
            if pod.state == "succeeded":
                crew.succeeded += 1
                ended.add(_rank_of(pod, crew.template))
            elif pod.state != "failed" and (evicted or (pod.state == "terminating" and pod.node)):
                node = hold.node if hold and evicted else pod.node
                crew.leaving.append(Member((0,), pod.shape, pod.labels, pod, node, records.LEAVING, hold))
            elif pod.state == "active" and (pod.node or not finished):
                active.append(pod)
        taken: set[int] = set()
        for pod, rank in self._ranked(crew, active, taken):
            member = Member(
                (rank,), pod.shape, pod.labels, pod, pod.node, records.BOUND if pod.node else records.WAITING
            )
            if not pod.node and not self._is_ours(pod.scheduler):
                continue
            hold = self._hold_of(pod)
            if not pod.node and (verdict := self._obstacle(pod)):
                if hold is None or hold.state != records.ASSUMED or hold.unannounced:
                    crew.unusable.append(verdict)
                    continue
                member.shape = hold.shape  # its binding may be on its way
            if hold:
                member.hold_room(hold)
            crew.members.append(member)
        if crew.template and ended:
            ended = (ended - taken).intersection(_free_ranks(crew.template))
            crew.discounted = len(ended)
            taken.update(rank for rank in ended if rank is not None)
        return taken

    def _add_placeholders(self, crew: Crew, template: PodSet, taken: set[int]) -> None:
        ranks = _free_ranks(template)
        if taken:
            ranks = list(islice((rank for rank in ranks if rank not in taken), max(0, template.count - len(taken))))
        if not taken and not self._placeholders:
            if ranks:
                crew.members.append(Member(ranks, template.shape, template.labels))
            return
        for rank in ranks:
            crew.members.append(Member((rank,), template.shape, template.labels))
            if hold := self._placeholders.pop((crew.name, rank), None):
                crew.members[-1].hold_room(hold)

    def _pass_on_holds(self, crew: Crew) -> None:
        """A real pod inherits the placeholder of its rank or, having no index, any that has lost its place."""
        if not self._placeholders:
            return
        heirs = [member for member in crew.members if member.pod and member.state == records.WAITING]
        for member in heirs:
            if hold := self._placeholders.pop((crew.name, member.ranks[0]), None):
                _inherit(member, hold)
        spare = [key for key in self._placeholders if key[0] == crew.name]
        unindexed = (each for each in heirs if each.pod and each.pod.index is None and each.hold is None)
        for member, key in zip(unindexed, spare, strict=False):
            _inherit(member, self._placeholders.pop(key))


def _inherit(member: Member, hold: Hold) -> None:
    hold.unannounced = hold.state == records.ASSUMED
    member.hold_room(hold)


def is_unsure(member: Member) -> bool:
    """Whether it holds room that no plan has bound it to yet."""
    return member.hold is not None and (member.hold.unannounced or member.state >= records.NOMINATED)


def sites_of(row: Gang, crew: Crew) -> tuple[tuple[Selector, ...], ...]:
    """The limits that another controller's admission sets on the crew's nodes."""
    if not (row.sites and row.admitted) or any(each.state == records.BOUND for each in crew.members):
        return ()
    return tuple(each.any_of for each in row.sites if each.pod_set == crew.name)


def singly(members: list[Member]) -> Iterator[Member]:
    for member in members:
        if len(member.ranks) == 1:
            yield member
        else:
            yield from (Member((rank,), member.shape, member.labels) for rank in member.ranks)
