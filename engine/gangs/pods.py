"""Describes a gang's pod records. Like pods share one template, which `pod_ops.expand` turns into records."""

import math
from collections.abc import Hashable, Sequence
from itertools import filterfalse
from typing import NamedTuple

from msgspec import Struct

from ...kernels import pod_ops, queue_ops, records
from ...kernels.core import Kernel
from ..model.pins import names_one_node
from ..model.rows import CARDS, ZONE, Gang, Pod, PodSet, Shape
from ..nodes.cards import demand_of
from ..nodes.columns import Nodes
from ..nodes.holdings import carried_over
from ..queues.history import History
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.store import id_of
from ..volumes.needs import needs_of
from .assumptions import AssumedPod, HeldCards, PodCards
from .costs import Costs
from .flavors import charge_for
from .held_quota import held_by
from .info import GangInfo
from .members import Member, PodSetMembers
from .names import placeholder_names
from .spec import GangSpec, Sources
from .structure import Part


class PodTemplate(Struct, frozen=True, gc=False):
    """What the records of like pods have in common."""

    request: int
    priority: int
    own_priority: int
    flags: int
    tags: tuple[int, ...]
    #: A place in `lists`, or -1.
    budgets: int
    #: Of the usage history, or -1.
    account: int
    namespace: str
    pod_set: str


class PodRun(Struct, gc=False):
    """Neighbouring records of one template: one pod, or a run of placeholders."""

    template: PodTemplate
    first: int
    first_mark: int
    gang_name: str
    ranks: Sequence[int]
    gang: int = -1
    part: int = -1
    charge: int = -1
    #: One name for each, or one text that each follows with its rank plus `first_index`, unless that is null.
    name: str | list[str] = ""
    first_index: int | None = None
    uid: str | None = None
    node: str | None = None
    state: int = records.WAITING
    #: Beside the template's.
    flags: int = 0
    started: float = math.nan
    run_time: float = math.inf
    cards: int = 0
    preemptor: int = -1


class Members(NamedTuple):
    """The members of a leaf, or without one, those of a pod set that are leaving."""

    pod_set: PodSetMembers
    members: list[Member]
    leaf: Part | None = None
    part: int = -1


class PodWriter(Mutable):
    """Owns the runs of pods that have been described and are not written yet."""

    def __init__(
        self, arrays: Arrays, kernel: Kernel, nodes: Nodes, costs: Costs, quota_nodes: QuotaNodes, history: History
    ) -> None:
        self.runs: list[PodRun] = []
        #: The gangs whose held quota is charged before those runs are written.
        self.holders: list[int] = []
        self._arrays = arrays
        self._kernel = kernel
        self._nodes = nodes
        self._costs = costs
        self._quota_nodes = quota_nodes
        self._history = history

    def add_gang(self, spec: GangSpec, info: GangInfo, groups: list[Members]) -> None:
        """Describe the records from `info.first_pod` on, and list their members in `info`."""
        row, first, mark, runs, members = spec.row, info.first_pod, 0, [], []
        for group in groups:
            templates: dict[Hashable, PodTemplate] = {}
            charges: dict[Hashable, int] = {}
            pod_set, by_node = group.pod_set, spec.flavors_depend_on_node(group.pod_set)
            # Held quota covers a pod that ends and its replacement together.
            is_covered = group.leaf is None and held_by(spec)
            for member in group.members:
                if (template := templates.get(key := pod_key(spec.sources, member))) is None:
                    template = templates[key] = self.template(spec, group, member)
                run = run_of(template, member, row, spec.cards, first, mark, pod_set.template)
                run.gang, run.part = info.index, group.part
                if (held := member.assumed) and held.shape and held.shape.cards is not member.shape.cards:
                    run.cards = self._carried_over(held, held.shape, member.shape)
                if group.leaf and group.leaf.shape and spec.creation.counts(member):
                    run.flags |= records.UNCREATED
                if member.node and spec.admission.queue and not (is_covered and member.assumed is None):
                    if (charge := charges.get(key := (member.shape, by_node and member.node))) is None:
                        charge = charges[key] = self._charge(spec, pod_set, member, member.node)
                    run.charge = charge
                first, mark = first + len(run.ranks), mark + len(run.ranks) * len(template.tags)
                runs.append(run)
                members.append((pod_set.name, member))
        info.members = members
        if mark:
            info.first_mark, info.mark_count = self._arrays.marks.take(mark), mark
            for run in runs:
                run.first_mark += info.first_mark
        self.runs += runs

    def template(self, spec: GangSpec, group: Members, member: Member) -> PodTemplate:
        row, pod, queue = spec.row, member.pod, spec.admission.queue
        own = spec.priorities.of_pod(pod, group.pod_set.template)
        if queue is None and row.disruption == "gang" and spec.priorities.is_shared:
            own = spec.priority
        priority = own if queue is None else spec.priority
        has_no_priority = bool(priority.status or own.status) and (pod is None or pod.priority is None)
        budgets = spec.sources.budgets.guarding(row.namespace, member.labels, id_of(pod) if pod else None)
        tagging = group.leaf.tagging if group.leaf and member.state != records.BOUND else spec.tagging(member)
        return PodTemplate(
            request=self._costs.request(member.shape, spec.asked),
            priority=priority.value,
            own_priority=own.value,
            flags=flags_of(pod, row.preemptable and group.pod_set.preemptable and not has_no_priority)
            | records.TIED * _is_tied(member.shape),
            tags=tagging.carried,
            budgets=self._arrays.list_of(budgets) if budgets else -1,
            account=self._history.account("/".join(filter(None, queue)), row.namespace) if queue else -1,
            namespace=row.namespace,
            pod_set=group.leaf.name if group.leaf else group.pod_set.name,
        )

    def _carried_over(self, assumed: AssumedPod, before: Shape, shape: Shape) -> int:
        old, new, nodes = demand_of(before), demand_of(shape), self._nodes
        if old and new and old != new and nodes.exists(assumed.node):
            inventory = nodes.rows[nodes.slots[assumed.node]].inventory
            return carried_over(assumed.cards, old, new, inventory) if inventory else assumed.cards
        return assumed.cards

    def _charge(self, spec: GangSpec, pod_set: PodSetMembers, member: Member, node: str) -> int:
        amounts = self._costs.charged(member.shape, spec.admission.accounting, spec.asked)
        return charge_for(self._quota_nodes, spec.admission, spec.flavors_on_node(pod_set, node), amounts)

    def add_missing_nodes(self) -> None:
        """Pods may be bound to nodes that are not known yet. Those need slots before `write`."""
        for name in sorted(filterfalse(self._nodes.slots.__contains__, {run.node for run in self.runs if run.node})):
            self._nodes.slot(name)

    def write(self) -> None:
        """Write every run that has been described, and put its pods on their nodes."""
        while self.holders:
            queue_ops.hold(self._kernel, self.holders.pop(), 1)
        if self.runs:
            runs, self.runs = self.runs, []
            self._arrays.make_room_for_cards(max([run.cards & CARDS for run in runs]).bit_length())
            pod_ops.expand(self._kernel, runs, self._nodes.slots, self._arrays.texts)


def pod_key(sources: Sources, member: Member) -> tuple[Hashable, ...]:
    """Equal for like members of one leaf, or like lone pods of one namespace. It starts with the selected labels."""
    pod, selected = member.pod, sources.labels.selected(member.labels)
    if pod is None:
        return selected, member.shape
    name = pod.name if sources.budgets.disrupted and id_of(pod) in sources.budgets.disrupted else None
    return selected, member.shape, member.state, pod.priority, pod.priority_class, pod.controlled, pod.preemptable, name


def _is_tied(shape: Shape) -> bool:
    """Whether its selectors or its volumes allow it one node only."""
    return needs_of(shape).is_tied or any(names_one_node(each) for each in ((shape.selector,), shape.any_of) if each)


def flags_of(pod: Pod | None, preemptable: bool) -> int:
    flags = records.PLACEHOLDER if pod is None else records.MOVABLE if pod.controlled else 0
    return flags if preemptable and (pod is None or pod.preemptable) else flags | records.PROTECTED


def run_of(
    template: PodTemplate, member: Member, row: Gang, cards: HeldCards, first: int, mark: int, pod_set: PodSet | None
) -> PodRun:
    """`cards` has the cards that pods held before their gang was unloaded."""
    pod, assumed = member.pod, member.assumed
    run = PodRun(template, first, mark, row.name, member.ranks, node=member.node, state=member.state)
    if assumed:
        run.started, run.cards, run.preemptor = assumed.started, assumed.cards, assumed.preemptor
        run.flags = records.UNANNOUNCED * assumed.unannounced
    if pod is None:
        assert pod_set
        run.name, run.first_index = placeholder_names(pod_set, member.ranks, row.name)
        run.run_time = time_left(row, run.started, row.pod_run_time)
        return run
    run.name, run.uid = pod.name, pod.uid
    if pod.node:
        run.started = started_at(pod, row.started)
        if (named := cards_of(pod) if pod.devices else 0) & CARDS:
            run.cards, run.flags = named, run.flags | records.PINNED
        elif cards and (held := cards.get(id_of(pod))) and _still_holds(pod, held):
            run.cards = with_named(held.cards, named)
            run.flags |= records.PINNED * held.is_known
        elif named:
            run.cards = named
    if row.run_time is not None or pod.run_time is not None:
        run.run_time = time_left(row, run.started, pod.run_time)
    return run


def _still_holds(pod: Pod, held: PodCards) -> bool:
    """Where NUMA zones say which cards are in use, that counts for more than what a plan has chosen."""
    in_zone = pod.shape.cards and pod.shape.cards.linked_by == ZONE and pod.shape.cards.selector
    return (held.uid, held.node) == (pod.uid, pod.node) and not in_zone


def cards_of(pod: Pod) -> int:
    return sum(1 << index for index in set(pod.devices))


def with_named(held: int, named: int) -> int:
    """What a pod holds, once its row names some devices. It keeps its cards, unless those are among them."""
    return named if named & CARDS else held & CARDS | named if named else held


def time_left(row: Gang, started: float, own_limit: float | None) -> float:
    """How long a pod may run. A gang's run time counts from its own start, which the pod may have come long after."""
    limit = math.inf if row.run_time is None else row.run_time
    if row.started is not None and started > row.started:
        limit = max(0.0, limit - (started - row.started))
    return limit if own_limit is None else min(limit, own_limit)


def started_at(pod: Pod, gang_started: float | None) -> float:
    if pod.started is not None:
        return pod.started
    return gang_started if gang_started is not None else math.nan if pod.created is None else pod.created
