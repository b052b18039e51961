"""Writes a gang spec into the kernels' records."""

import math
from collections import Counter

import numpy as np

from ...kernels import records
from ..model.rows import Amounts, Gang, Pod, Shape
from ..model.status import Status, first_status
from ..nodes.cluster import Cluster
from ..queues.history import History
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.resources import Resources
from ..storage.store import id_of
from .assumptions import covers
from .costs import Costs
from .flavors import charge_for
from .info import GangInfo, GangStatus
from .members import Member, PodSetMembers, is_unsure
from .names import write_names
from .options import Options, OptionWriter
from .spec import GangSpec
from .structure import Part

_PROMISED = (records.NOMINATED, records.RESERVED)
#: A gang that another controller has admitted owns its quota already, so it has to be charged before others are let in.
_ABOVE_ANY_PRIORITY = 2**32


class Writer(Mutable):
    def __init__(
        self,
        arrays: Arrays,
        cluster: Cluster,
        resources: Resources,
        costs: Costs,
        quota_nodes: QuotaNodes,
        options: OptionWriter,
        history: History,
    ) -> None:
        #: Pod records that have yet to be put on their nodes.
        self.placements: list[tuple[int, Member]] = []
        self._arrays = arrays
        self._cluster = cluster
        self._resources = resources
        self._costs = costs
        self._quota_nodes = quota_nodes
        self._options = options
        self._history = history

    def write(self, spec: GangSpec, info: GangInfo) -> None:
        row = spec.row
        options, pod_sets, status = self._settle(spec)
        unusable = first_status(each for pod_set in spec.pod_sets for each in pod_set.unusable)
        size, unbound = spec.root.size(), any(part.shape for part, _ in spec.parts)
        status = status or (None if unbound else unusable)
        is_empty = not (size or info.pods or row.finished) and spec.objects.status is not None
        waits = unbound or unusable is not None or (is_empty and status is not None and status.reason != "Held")
        desired = max(size + sum(len(pod_set.unusable) for pod_set in spec.pod_sets), spec.root.least())
        info.gang_status = GangStatus(
            info.id,
            row,
            spec.admission,
            spec.root.least(),
            desired,
            status,
            unusable,
            spec.parts,
            options,
            pod_sets,
            spec.objects.workload,
        )
        info.index = spec.previous.index if spec.previous and spec.previous.index >= 0 else self._arrays.gangs.take()
        info.missing = frozenset(spec.missing) if waits else frozenset()
        self._write_parts(spec, info)
        info.succeeded = max(
            sum(pod_set.succeeded for pod_set in spec.pod_sets), spec.previous.succeeded if spec.previous else 0
        )
        short = self._is_short(spec, status, info.succeeded)
        # Pods that only have to be seen bound do not wait, whatever stands in the way of others.
        stuck = waits and (unusable is not None or not size or spec.root.held() < size)
        blocked = 0 if unbound and not status else 1 if stuck else -1
        self._write_gang(spec, info, options, blocked, short)
        if waits or short:
            standing = spec.priority.value + _ABOVE_ANY_PRIORITY * row.admitted
            info.order = (-standing, not spec.is_under_repair(), spec.created, row.name, row.namespace, row.kind)
        if spec.admission.queue and not spec.admission.lending:
            info.demand = self._demand(spec, info.members, running_only=status is not None)
            self._quota_nodes.add_demand(spec.admission.queue, info.demand, 1)

    def _demand(self, spec: GangSpec, members: list[tuple[str, Member]], running_only: bool) -> Amounts:
        total: Counter[str] = Counter()
        for _, member in members:
            if member.node or not running_only:
                for name, amount in self._costs.quota(member.shape, spec.asked):
                    total[name] += amount * len(member.ranks)
        return tuple(total.items())

    def _settle(self, spec: GangSpec) -> tuple[Options, list[str], Status | None]:
        """Build the parts and options, giving up holds that no longer serve."""
        held = (
            [member for pod_set in spec.pod_sets for member in pod_set.members if member.assumed]
            if spec.previous or spec.objects.root.pods
            else []
        )
        is_stale = bool(held) and _placeholders_are_stale(spec, held)
        for member in held:
            if spec.sources.references.nodes.ask(member.node or "", spec.asked) is None or (
                is_stale and not member.pod
            ):
                member.let_go()
        known = len(spec.statuses)
        while True:
            del spec.statuses[known:]
            spec.build()
            options, pod_sets = self._options_for(spec)
            status = first_status(spec.statuses)
            if not any(map(is_unsure, held)) or (
                _only_adopted(spec, held) if status else self._still_serve(spec, options)
            ):
                return options, pod_sets, status
            for member in held:
                if is_unsure(member) or (member.pod is None and not status):
                    member.let_go()

    def _options_for(self, spec: GangSpec) -> tuple[Options, list[str]]:
        if not any(part.shape for part, _ in spec.parts):
            return self._options.idle, []
        outline, pod_sets = spec.outline()
        options = None if any(spec.statuses) else self._options.options(spec.admission, outline, spec.asked)
        if isinstance(options, Options):
            return options, pod_sets
        spec.statuses.append(options)
        return self._options.idle, []

    def _still_serve(self, spec: GangSpec, options: Options) -> bool:
        """Whether each pod that has yet to be told its node still fits the room that is held for it."""
        slots, masks = self._cluster.nodes.slots, self._arrays.masks
        for (part, _), mask in zip(spec.parts, options.options[0].masks, strict=True):
            for member in part.members:
                assumed = member.assumed if is_unsure(member) else None
                if assumed and not (covers(assumed.shape, member.shape) and masks[mask, slots[assumed.node]]):
                    return False
        return True

    def _is_short(self, spec: GangSpec, status: Status | None, succeeded: int) -> bool:
        """Whether it runs under its minimum, so that it may have to be released."""
        root, names = spec.root, spec.sources.config.scheduler_names
        if not spec.objects.root.pods and not spec.objects.root.children:
            return False
        if spec.row.independent or spec.row.finished or (status and status.reason in ("Invalid", "Unsupported")):
            return False
        members = [
            each
            for pod_set in spec.pod_sets
            for each in pod_set.members
            if records.BOUND <= each.state <= records.ASSUMED
        ]
        if not any(each.pod and (not names or each.pod.scheduler in names) for each in members):
            return False
        return not root.is_met(lambda part: part.held() + succeeded) or (
            any(each.state in _PROMISED for pod_set in spec.pod_sets for each in pod_set.members)
            and len(members) + succeeded < root.least()
        )

    def _write_parts(self, spec: GangSpec, info: GangInfo) -> None:
        arrays, parts = self._arrays, spec.parts
        leaving = [(pod_set, member) for pod_set in spec.pod_sets for member in pod_set.leaving]
        info.pod_count = spec.root.size() + len(leaving)
        info.first_pod = pod = arrays.pods.take(info.pod_count)
        info.first_part = first = arrays.parts.take(len(parts))
        ends = list(range(1, len(parts) + 1))
        for place in range(len(parts) - 1, 0, -1):
            ends[parts[place][1]] = max(ends[parts[place][1]], ends[place])
        entries: list[tuple[PodSetMembers, Member, Part | None, int]] = []
        for place, (part, parent) in enumerate(parts):
            size = part.size()
            arrays.parts.rows[first + place] = (
                first + parent if place else -1, first + ends[place], pod, pod + size,
                part.minimum, part.needed_parts(), part.step, pod, 0, size, 0, 0, 0,
            )  # fmt: skip
            if part.pod_set:
                entries += [(part.pod_set, member, part, first + place) for member in part.members]
                pod += size
        self.write_pods(spec, info, entries + [(pod_set, member, None, -1) for pod_set, member in leaving])

    def write_pods(
        self, spec: GangSpec, info: GangInfo, entries: list[tuple[PodSetMembers, Member, Part | None, int]]
    ) -> None:
        arrays, row = self._arrays, spec.row
        tags = [
            part.tagging.carried if part and member.state != records.BOUND else spec.tagging(member).carried
            for _, member, part, _ in entries
        ]
        if any(tags):
            info.mark_count = sum(
                len(carried) * len(entry[1].ranks) for carried, entry in zip(tags, entries, strict=True)
            )
            info.first_mark = arrays.marks.take(info.mark_count)
        first, mark = info.first_pod, info.first_mark
        account = -1
        if spec.admission.queue:
            account = self._history.account("/".join(filter(None, spec.admission.queue)), row.namespace)
        texts, end = arrays.texts, first + info.pod_count
        texts.namespace[first:end], texts.gang[first:end], texts.account[first:end] = row.namespace, row.name, account
        for (pod_set, member, part, index), carried in zip(entries, tags, strict=True):
            end = first + len(member.ranks)
            arrays.pods.rows[first:end] = self._record(spec, info, pod_set, member, index, mark, len(carried))
            if carried:
                mark = self._write_marks(first, end, mark, carried)
            if member.node:
                self.placements.append((first, member))
            write_names(texts, first, member, part.name if part else pod_set.name, pod_set.template, row.name)
            info.members.append((pod_set.name, member))
            first = end

    def _record(
        self, spec: GangSpec, info: GangInfo, pod_set: PodSetMembers, member: Member, part: int, mark: int, marks: int
    ) -> tuple[float, ...]:
        row, pod, assumed = spec.row, member.pod, member.assumed
        priority, charge = spec.priority, -1
        if (
            pod
            and not spec.admission.queue
            and row.disruption != "gang"
            and (pod.priority is not None or pod.priority_class)
        ):
            priority = spec.priority_of(pod)
        if member.node and spec.admission.queue:
            amounts = self._costs.quota(member.shape, spec.asked)
            charge = charge_for(self._quota_nodes, spec.admission, spec.flavors_on_node(pod_set, member.node), amounts)
        flags = records.PLACEHOLDER if pod is None else records.MOVABLE if pod.controlled else 0
        has_no_priority = priority.status is not None and (pod is None or pod.priority is None)
        if has_no_priority or not (row.preemptable and pod_set.preemptable and (pod is None or pod.preemptable)):
            flags |= records.PROTECTED
        if assumed and assumed.unannounced:
            flags |= records.UNANNOUNCED
        started = assumed.started if assumed else math.nan
        if pod and pod.node:
            started = started_at(pod, row.started)
        limits = (_time_left(row, started), pod.run_time if pod else row.pod_run_time)
        run_time = min((each for each in limits if each is not None), default=math.inf)
        budgets, cards = spec.budgets(member), assumed.cards if assumed else 0
        if pod and pod.node and pod.devices:
            cards, flags = sum(1 << index for index in set(pod.devices)), flags | records.PINNED
        elif pod and pod.node and (seat := spec.seats.get(id_of(pod))) and seat[:2] == (pod.uid, pod.node):
            cards, flags = seat[2], flags | records.PINNED * seat[3]
        if cards:
            self._arrays.make_room_for_cards(cards.bit_length())
        return (
            -1, self._costs.request(member.shape, spec.asked), priority.value, records.WAITING, flags, 0,
            info.index, part, charge, mark, marks, self._arrays.list_of(budgets) if budgets else -1,
            assumed.preemptor if assumed else -1, 0, -1, -1, started, run_time, cards,
        )  # fmt: skip

    def _write_marks(self, first: int, end: int, mark: int, tags: tuple[int, ...]) -> int:
        count = (end - first) * len(tags)
        marks = self._arrays.marks.rows[mark : mark + count].view(np.int32).reshape(end - first, len(tags), -1)
        marks[:, :, 0], marks[:, :, 1] = tags, np.arange(first, end)[:, None]
        self._arrays.pods.rows["first_mark"][first:end] = range(mark, mark + count, len(tags))
        return mark + count

    def _write_gang(self, spec: GangSpec, info: GangInfo, options: Options, blocked: int, short: bool) -> None:
        arrays, row, previous, admission = self._arrays, spec.row, spec.previous, spec.admission
        pods = [member.pod for _, member in info.members if member.pod and not member.pod.node]
        assumed_pods = [member.assumed for _, member in info.members if member.assumed]
        may_preempt = row.may_preempt and spec.priority.may_preempt and all(pod.may_preempt for pod in pods)
        traits = (
            options.traits
            | records.MAY_PREEMPT * may_preempt
            | records.EVICTED_WHOLE * (row.disruption == "gang" and not row.independent)
            | records.INDEPENDENT * row.independent
            | records.ADMITTED * row.admitted
        )
        floor = floor_charge = -1
        if row.minimum_resources and not blocked:
            floor = self._resources.request(row.minimum_resources)
            if not admission.lending:
                floor_charge = charge_for(
                    self._quota_nodes, admission, (), self._costs.quota(Shape(row.minimum_resources), spec.asked)
                )
        run_time = run_time_of(row)
        if run_time == math.inf and all(member.pod for _, member in info.members):
            run_time = max(map(run_time_of, pods), default=math.inf)
        thresholds = spec.sources.config.reserve_after
        names = (
            (f"queue/{admission.name}", f"queue/{admission.route}", f"priority-class/{spec.priority.name}")
            if thresholds
            else ()
        )
        waiting_since = spec.created if spec.created < math.inf else previous.waiting_since if previous else math.nan
        short_since = previous.short_since if previous and previous.short_since != math.inf else math.nan
        arrays.gangs.rows[info.index] = (
            info.first_part, options.first, len(options.options), 0,
            self._quota_nodes.queue(admission.queue) if admission.queue else -1, spec.priority.value, traits, blocked,
            floor, floor_charge, max((each.state for each in assumed_pods if each.state in _PROMISED), default=0),
            sum(assumed.unannounced for assumed in assumed_pods), 0, 0, 0, 0, spec.created, run_time, waiting_since,
            short_since if short else math.inf,
            min((thresholds[name] for name in names if name in thresholds), default=math.inf),
            previous.expected_start if previous else math.inf,
        )  # fmt: skip
        arrays.gang_statuses[info.index] = info.gang_status


def _placeholders_are_stale(spec: GangSpec, held: list[Member]) -> bool:
    """Whether the workload has since been suspended, replaced by one of the same name, or made to ask for more."""
    status, previous, uid = spec.objects.status, spec.previous, spec.row.uid
    if (status and status.reason == "Held") or (previous and previous.uid and uid and previous.uid != uid):
        return True
    return any(
        each.pod is None
        and each.assumed
        and each.assumed.shape is not each.shape
        and not covers(each.assumed.shape, each.shape)
        for each in held
    )


def _only_adopted(spec: GangSpec, held: list[Member]) -> bool:
    """A gang that could not start now keeps what it was given before, for pods that are as their template said."""
    return not any(pod_set.unusable for pod_set in spec.pod_sets) and all(
        member.state == records.ASSUMED and member.assumed and member.assumed.shape == member.shape
        for member in held
        if is_unsure(member)
    )


def run_time_of(row: Gang | Pod) -> float:
    """The longest that a pod of it would run if it started now."""
    limit = math.inf if row.run_time is None else row.run_time
    return limit if isinstance(row, Pod) or row.pod_run_time is None else min(limit, row.pod_run_time)


def _time_left(row: Gang, started: float) -> float | None:
    """A gang's run time counts from its own start, which a pod may have come long after."""
    if row.run_time is None or row.started is None or not started > row.started:
        return row.run_time
    return max(0.0, row.run_time - (started - row.started))


def started_at(pod: Pod, gang_started: float | None) -> float:
    if pod.started is not None:
        return pod.started
    return gang_started if gang_started is not None else math.nan if pod.created is None else pod.created
