"""Writes a gang spec into the kernels' records."""

import math
from collections import Counter

from ...kernels import records
from ...kernels.pod_ops import BLOCKED, NOTHING_TO_PLACE, SCHEDULABLE
from ..config import EVERY_GANG
from ..model.rows import Amounts, Shape
from ..model.status import Status, first_status
from ..nodes.cluster import Cluster
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.resources import Resources
from .assumptions import covers
from .costs import Costs
from .flavors import charge_for
from .held_quota import write_held
from .info import GangInfo, GangStatus
from .members import Member, is_unsure
from .options import Options, OptionWriter
from .pods import Members, PodWriter
from .spec import GangSpec

_PROMISED = (records.NOMINATED, records.RESERVED)
#: A gang that another controller has admitted owns its quota already, so it has to be charged before others are let in.
_ABOVE_ANY_PRIORITY = 2**32


class Writer(Mutable):
    """Writes gang and part records, and has their pods described. It keeps nothing between gangs."""

    def __init__(
        self,
        arrays: Arrays,
        cluster: Cluster,
        resources: Resources,
        costs: Costs,
        quota_nodes: QuotaNodes,
        options: OptionWriter,
        pods: PodWriter,
    ) -> None:
        self._arrays = arrays
        self._cluster = cluster
        self._resources = resources
        self._costs = costs
        self._quota_nodes = quota_nodes
        self._options = options
        self._pods = pods

    def write(self, spec: GangSpec, info: GangInfo) -> None:
        row = spec.row
        options, pod_sets, status = self._settle(spec)
        options, option = self._reopened(spec, options) if spec.previous and spec.admission.groups else (options, None)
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
        info.succeeded = max(spec.succeeded(), spec.previous.succeeded if spec.previous else 0)
        short = self._is_short(spec, status, info.succeeded)
        # Pods that only have to be seen bound do not wait, whatever stands in the way of others.
        stuck = waits and (unusable is not None or not size or spec.root.held() < size)
        blocked = SCHEDULABLE if unbound and not status else BLOCKED if stuck else NOTHING_TO_PLACE
        self._write_gang(spec, info, options, option, blocked, short)
        if waits or short:
            standing = spec.priority.value + _ABOVE_ANY_PRIORITY * row.admitted
            info.order = (
                -standing,
                not spec.is_under_repair(),
                spec.created,
                row.position,
                row.name,
                row.namespace,
                row.kind,
            )
        if spec.admission.queue and not spec.admission.lending:
            info.demand = self._demand(spec, info, running_only=status is not None)
            self._quota_nodes.add_demand(spec.admission.queue, info.demand, 1)

    def _demand(self, spec: GangSpec, info: GangInfo, running_only: bool) -> Amounts:
        shapes: Counter[Shape] = Counter()
        for _, member in info.members:
            if member.node or not running_only:
                shapes[member.shape] += len(member.ranks)
        total: Counter[str] = Counter()
        for shape, count in shapes.items():
            for name, amount in self._costs.quota(shape, spec.asked):
                total[name] += amount * count
        return tuple(total.items())

    def _settle(self, spec: GangSpec) -> tuple[Options, list[str], Status | None]:
        """Build the parts and options, giving up assumed room that no longer serves."""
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

    def _reopened(self, spec: GangSpec, options: Options) -> tuple[Options, int | None]:
        """A cycle may take back room that it gave, and all flavors are then open again. So list them all, and return
        the place of those that the room has. Only a bound pod, or another controller, ties a gang for good.
        """
        members = [member for pod_set in spec.pod_sets for member in pod_set.members if member.node]
        is_tied = spec.row.assignments or (not spec.row.independent and any(not each.assumed for each in members))
        if options is self._options.idle or is_tied or all(len(each.offers) == 1 for each in spec.admission.groups):
            return options, None
        outline = spec.outline()[0]
        if all(each.fixed is None for each in outline.wants):
            return options, None
        wants = tuple(each._replace(fixed=None) for each in outline.wants)
        wider = self._options.options(spec.admission, outline._replace(wants=wants), spec.asked)
        if isinstance(wider, Options) and options.options[0] in wider.options:
            return wider, wider.options.index(options.options[0])
        return options, None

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
        if spec.objects.admitted_pods and len(members) + succeeded >= spec.objects.admitted_pods:
            return False
        return not root.is_met(lambda part: part.held() + succeeded) or (
            any(each.state in _PROMISED for pod_set in spec.pod_sets for each in pod_set.members)
            and len(members) + succeeded < root.least()
        )

    def _write_parts(self, spec: GangSpec, info: GangInfo) -> None:
        arrays, parts = self._arrays, spec.parts
        leaving = [Members(pod_set, pod_set.leaving) for pod_set in spec.pod_sets if pod_set.leaving]
        sizes, ends = [part.own_size() for part, _ in parts], list(range(1, len(parts) + 1))
        for place in range(len(parts) - 1, 0, -1):
            parent = parts[place][1]
            sizes[parent], ends[parent] = sizes[parent] + sizes[place], max(ends[parent], ends[place])
        info.pod_count = sizes[0] + sum(len(each.members) for each in leaving)
        info.first_pod = pod = arrays.pods.take(info.pod_count)
        info.first_part = first = arrays.parts.take(len(parts))
        leaves = []
        for place, (part, parent) in enumerate(parts):
            arrays.parts.rows[first + place] = arrays.parts.record(
                parent=first + parent if place else -1,
                end=first + ends[place],
                first_pod=pod,
                end_pod=pod + sizes[place],
                minimum=part.minimum,
                min_parts=part.needed_parts(),
                step=part.step,
                cursor=pod,
                waiting=sizes[place],
                creation=spec.sources.hard_limits.charge(usages)
                if (usages := spec.creation.usages.get(part.shape))
                else -1,
                uncreated=sum(len(each.ranks) for each in part.members if spec.creation.counts(each)) if usages else 0,
            )
            if part.pod_set:
                leaves.append(Members(part.pod_set, part.members, part, first + place))
                pod += sizes[place]
        self._pods.add_gang(spec, info, leaves + leaving)

    def _write_gang(
        self, spec: GangSpec, info: GangInfo, options: Options, option: int | None, blocked: int, short: bool
    ) -> None:
        arrays, row, previous, admission = self._arrays, spec.row, spec.previous, spec.admission
        pods = [member.pod for _, member in info.members if member.pod and not member.pod.node]
        assumed_pods = [member.assumed for _, member in info.members if member.assumed]
        may_preempt = row.may_preempt and spec.own_priority.may_preempt and all(pod.may_preempt for pod in pods)
        traits = (
            options.traits
            | records.MAY_PREEMPT * may_preempt
            | records.EVICTED_WHOLE * (row.disruption == "gang" and not row.independent)
            | records.INDEPENDENT * row.independent
            | records.ADMITTED * row.admitted
            | records.REVOKED * spec.is_revoked
            | records.NO_MINIMUM * row.no_minimum
            | records.HAS_HARD_LIMITS * bool(spec.creation.usages)
        )
        floor = floor_charge = -1
        if row.minimum_resources and blocked == SCHEDULABLE:
            floor = self._resources.request(row.minimum_resources)
            if not admission.lending:
                floor_charge = charge_for(
                    self._quota_nodes, admission, (), self._costs.quota(Shape(row.minimum_resources), spec.asked)
                )
        thresholds = spec.sources.config.reserve_after
        names = (
            (f"queue/{admission.name}", f"queue/{admission.route}", f"priority-class/{spec.priority.name}")
            if thresholds
            else ()
        )
        named_threshold = min([thresholds[name] for name in names if name in thresholds], default=math.inf)
        waiting_since = spec.created if spec.created < math.inf else previous.waiting_since if previous else math.nan
        short_since = previous.short_since if previous and previous.short_since != math.inf else math.nan
        first_held, held = write_held(arrays, self._quota_nodes, spec)
        if held:
            self._pods.holders.append(info.index)
        arrays.gangs.rows[info.index] = arrays.gangs.record(
            root=info.first_part,
            first_option=options.first,
            options=len(options.options),
            option=option or 0,
            touched_in=0 if option is None else -1,
            queue=self._quota_nodes.queue(admission.queue) if admission.queue else -1,
            priority=spec.priority.value,
            own_priority=spec.own_priority.value,
            traits=traits,
            blocked=blocked,
            floor=floor,
            floor_charge=floor_charge,
            first_held=first_held,
            held=held,
            promised=max([each.state for each in assumed_pods if each.state in _PROMISED], default=0),
            unannounced=sum([each.unannounced for each in assumed_pods]),
            evicted_by=previous.evicted_by if previous and previous.priority == spec.priority.value else -1,
            created=spec.created,
            run_time=spec.run_time,
            waiting_since=waiting_since,
            short_since=short_since if short else math.inf,
            reserve_after=min(named_threshold, thresholds.get(EVERY_GANG, math.inf)),
            reserve_quota_after=named_threshold,
            expected_start=previous.expected_start if previous else math.inf,
        )
        arrays.gang_statuses[info.index] = info.gang_status
        if previous and previous.never_fits:
            arrays.outcomes["never"][info.index] = True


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
        member.state == records.ASSUMED and member.assumed and member.assumed.shape in (None, member.shape)
        for member in held
        if is_unsure(member)
    )
