"""Writes a blueprint into the kernels' records."""

import math
from collections import Counter

import numpy as np

from ...kernels import records
from ..model.rows import Amounts, Gang, Pod, Shape
from ..model.status import Verdict, first_verdict
from ..nodes.cluster import Cluster
from ..queues.history import History
from ..queues.quota import Cells
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.resources import Resources
from ..storage.store import id_of
from .assumptions import covers
from .costs import Costs
from .flavors import charge_for
from .info import Loaded, Summary
from .members import Crew, Member, is_unsure
from .names import write_names
from .options import Options, OptionWriter
from .spec import Blueprint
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
        cells: Cells,
        options: OptionWriter,
        history: History,
    ) -> None:
        #: Pod records that have yet to be put on their nodes.
        self.placements: list[tuple[int, Member]] = []
        self._arrays = arrays
        self._cluster = cluster
        self._resources = resources
        self._costs = costs
        self._cells = cells
        self._options = options
        self._history = history

    def write(self, plan: Blueprint, loaded: Loaded) -> None:
        row = plan.row
        options, pod_sets, verdict = self._settle(plan)
        unusable = first_verdict(each for crew in plan.crews for each in crew.unusable)
        size, unbound = plan.root.size(), any(part.shape for part, _ in plan.parts)
        verdict = verdict or (None if unbound else unusable)
        is_empty = not (size or loaded.pods or row.finished) and plan.family.verdict is not None
        waits = unbound or unusable is not None or (is_empty and verdict is not None and verdict.reason != "Held")
        desired = max(size + sum(len(crew.unusable) for crew in plan.crews), plan.root.least())
        loaded.summary = Summary(
            loaded.id,
            row,
            plan.admission,
            plan.root.least(),
            desired,
            verdict,
            unusable,
            plan.parts,
            options,
            pod_sets,
            plan.family.workload,
        )
        loaded.index = plan.past.index if plan.past and plan.past.index >= 0 else self._arrays.gangs.take()
        loaded.missing = frozenset(plan.missing) if waits else frozenset()
        self._write_parts(plan, loaded)
        loaded.succeeded = max(sum(crew.succeeded for crew in plan.crews), plan.past.succeeded if plan.past else 0)
        short = self._is_short(plan, verdict, loaded.succeeded)
        # Pods that only have to be seen bound do not wait, whatever stands in the way of others.
        stuck = waits and (unusable is not None or not size or plan.root.held() < size)
        blocked = 0 if unbound and not verdict else 1 if stuck else -1
        self._write_gang(plan, loaded, options, blocked, short)
        if waits or short:
            standing = plan.rank.priority + _ABOVE_ANY_PRIORITY * row.admitted
            loaded.order = (-standing, not plan.is_under_repair(), plan.created, row.name, row.namespace, row.kind)
        if plan.admission.queue and not plan.admission.lending:
            loaded.demand = self._demand(plan, loaded.members, running_only=verdict is not None)
            self._cells.add_demand(plan.admission.queue, loaded.demand, 1)

    def _demand(self, plan: Blueprint, members: list[tuple[str, Member]], running_only: bool) -> Amounts:
        total: Counter[str] = Counter()
        for _, member in members:
            if member.node or not running_only:
                for name, amount in self._costs.quota(member.shape, plan.asked):
                    total[name] += amount * len(member.ranks)
        return tuple(total.items())

    def _settle(self, plan: Blueprint) -> tuple[Options, list[str], Verdict | None]:
        """Build the parts and options, giving up holds that no longer serve."""
        held = (
            [member for crew in plan.crews for member in crew.members if member.hold]
            if plan.past or plan.family.root.pods
            else []
        )
        is_stale = bool(held) and _placeholders_are_stale(plan, held)
        for member in held:
            if plan.sources.references.nodes.ask(member.node or "", plan.asked) is None or (
                is_stale and not member.pod
            ):
                member.let_go()
        known = len(plan.verdicts)
        while True:
            del plan.verdicts[known:]
            plan.build()
            options, pod_sets = self._options_for(plan)
            verdict = first_verdict(plan.verdicts)
            if not any(map(is_unsure, held)) or (
                _only_heirs(plan, held) if verdict else self._still_serve(plan, options)
            ):
                return options, pod_sets, verdict
            for member in held:
                if is_unsure(member) or (member.pod is None and not verdict):
                    member.let_go()

    def _options_for(self, plan: Blueprint) -> tuple[Options, list[str]]:
        if not any(part.shape for part, _ in plan.parts):
            return self._options.idle, []
        outline, pod_sets = plan.outline()
        options = None if any(plan.verdicts) else self._options.options(plan.admission, outline, plan.asked)
        if isinstance(options, Options):
            return options, pod_sets
        plan.verdicts.append(options)
        return self._options.idle, []

    def _still_serve(self, plan: Blueprint, options: Options) -> bool:
        """Whether each pod that has yet to be told its node still fits the room that is held for it."""
        slots, masks = self._cluster.nodes.slots, self._arrays.masks
        for (part, _), mask in zip(plan.parts, options.options[0].masks, strict=True):
            for member in part.members:
                hold = member.hold if is_unsure(member) else None
                if hold and not (covers(hold.shape, member.shape) and masks[mask, slots[hold.node]]):
                    return False
        return True

    def _is_short(self, plan: Blueprint, verdict: Verdict | None, succeeded: int) -> bool:
        """Whether it runs under its minimum, so that it may have to be released."""
        root, names = plan.root, plan.sources.config.scheduler_names
        if not plan.family.root.pods and not plan.family.root.sections:
            return False
        if plan.row.independent or plan.row.finished or (verdict and verdict.reason in ("Invalid", "Unsupported")):
            return False
        members = [
            each for crew in plan.crews for each in crew.members if records.BOUND <= each.state <= records.ASSUMED
        ]
        if not any(each.pod and (not names or each.pod.scheduler in names) for each in members):
            return False
        return not root.is_met(lambda part: part.held() + succeeded) or (
            any(each.state in _PROMISED for crew in plan.crews for each in crew.members)
            and len(members) + succeeded < root.least()
        )

    def _write_parts(self, plan: Blueprint, loaded: Loaded) -> None:
        arrays, parts = self._arrays, plan.parts
        leaving = [(crew, member) for crew in plan.crews for member in crew.leaving]
        loaded.pod_count = plan.root.size() + len(leaving)
        loaded.first_pod = pod = arrays.pods.take(loaded.pod_count)
        loaded.first_part = first = arrays.parts.take(len(parts))
        ends = list(range(1, len(parts) + 1))
        for place in range(len(parts) - 1, 0, -1):
            ends[parts[place][1]] = max(ends[parts[place][1]], ends[place])
        entries: list[tuple[Crew, Member, Part | None, int]] = []
        for place, (part, parent) in enumerate(parts):
            size = part.size()
            arrays.parts.rows[first + place] = (
                first + parent if place else -1, first + ends[place], pod, pod + size,
                part.minimum, part.needed_parts(), part.step, pod, 0, size, 0, 0, 0,
            )  # fmt: skip
            if part.crew:
                entries += [(part.crew, member, part, first + place) for member in part.members]
                pod += size
        self.write_pods(plan, loaded, entries + [(crew, member, None, -1) for crew, member in leaving])

    def write_pods(self, plan: Blueprint, loaded: Loaded, entries: list[tuple[Crew, Member, Part | None, int]]) -> None:
        arrays, row = self._arrays, plan.row
        tags = [
            part.tagging.carried if part and member.state != records.BOUND else plan.tagging(member).carried
            for _, member, part, _ in entries
        ]
        if any(tags):
            loaded.mark_count = sum(
                len(carried) * len(entry[1].ranks) for carried, entry in zip(tags, entries, strict=True)
            )
            loaded.first_mark = arrays.marks.take(loaded.mark_count)
        first, mark = loaded.first_pod, loaded.first_mark
        account = -1
        if plan.admission.queue:
            account = self._history.account("/".join(filter(None, plan.admission.queue)), row.namespace)
        texts, end = arrays.texts, first + loaded.pod_count
        texts.namespace[first:end], texts.gang[first:end], texts.account[first:end] = row.namespace, row.name, account
        for (crew, member, part, index), carried in zip(entries, tags, strict=True):
            end = first + len(member.ranks)
            arrays.pods.rows[first:end] = self._record(plan, loaded, crew, member, index, mark, len(carried))
            if carried:
                mark = self._write_marks(first, end, mark, carried)
            if member.node:
                self.placements.append((first, member))
            write_names(texts, first, member, part.name if part else crew.name, crew.template, row.name)
            loaded.members.append((crew.name, member))
            first = end

    def _record(
        self, plan: Blueprint, loaded: Loaded, crew: Crew, member: Member, part: int, mark: int, marks: int
    ) -> tuple[float, ...]:
        row, pod, hold = plan.row, member.pod, member.hold
        rank, charge = plan.rank, -1
        if (
            pod
            and not plan.admission.queue
            and row.disruption != "gang"
            and (pod.priority is not None or pod.priority_class)
        ):
            rank = plan.rank_of(pod)
        if member.node and plan.admission.queue:
            amounts = self._costs.quota(member.shape, plan.asked)
            charge = charge_for(self._cells, plan.admission, plan.flavors_on_node(crew, member.node), amounts)
        flags = records.PLACEHOLDER if pod is None else records.MOVABLE if pod.controlled else 0
        is_unranked = rank.verdict is not None and (pod is None or pod.priority is None)
        if is_unranked or not (row.preemptable and crew.preemptable and (pod is None or pod.preemptable)):
            flags |= records.PROTECTED
        if hold and hold.unannounced:
            flags |= records.UNANNOUNCED
        started = hold.started if hold else math.nan
        if pod and pod.node:
            started = started_at(pod, row.started)
        limits = (_time_left(row, started), pod.run_time if pod else row.pod_run_time)
        run_time = min((each for each in limits if each is not None), default=math.inf)
        budgets, cards = plan.budgets(member), hold.cards if hold else 0
        if pod and pod.node and pod.devices:
            cards, flags = sum(1 << index for index in set(pod.devices)), flags | records.PINNED
        elif pod and pod.node and (seat := plan.seats.get(id_of(pod))) and seat[:2] == (pod.uid, pod.node):
            cards, flags = seat[2], flags | records.PINNED * seat[3]
        if cards:
            self._arrays.make_room_for_cards(cards.bit_length())
        return (
            -1, self._costs.request(member.shape, plan.asked), rank.priority, records.WAITING, flags, 0,
            loaded.index, part, charge, mark, marks, self._arrays.list_of(budgets) if budgets else -1,
            hold.preemptor if hold else -1, 0, -1, -1, started, run_time, cards,
        )  # fmt: skip

    def _write_marks(self, first: int, end: int, mark: int, tags: tuple[int, ...]) -> int:
        count = (end - first) * len(tags)
        marks = self._arrays.marks.rows[mark : mark + count].view(np.int32).reshape(end - first, len(tags), -1)
        marks[:, :, 0], marks[:, :, 1] = tags, np.arange(first, end)[:, None]
        self._arrays.pods.rows["first_mark"][first:end] = range(mark, mark + count, len(tags))
        return mark + count

    def _write_gang(self, plan: Blueprint, loaded: Loaded, options: Options, blocked: int, short: bool) -> None:
        arrays, row, past, admission = self._arrays, plan.row, plan.past, plan.admission
        pods = [member.pod for _, member in loaded.members if member.pod and not member.pod.node]
        holds = [member.hold for _, member in loaded.members if member.hold]
        may_preempt = row.may_preempt and plan.rank.may_preempt and all(pod.may_preempt for pod in pods)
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
                    self._cells, admission, (), self._costs.quota(Shape(row.minimum_resources), plan.asked)
                )
        run_time = run_time_of(row)
        if run_time == math.inf and all(member.pod for _, member in loaded.members):
            run_time = max(map(run_time_of, pods), default=math.inf)
        thresholds = plan.sources.config.reserve_after
        names = (
            (f"queue/{admission.name}", f"queue/{admission.route}", f"priority-class/{plan.rank.name}")
            if thresholds
            else ()
        )
        waiting_since = plan.created if plan.created < math.inf else past.waiting_since if past else math.nan
        short_since = past.short_since if past and past.short_since != math.inf else math.nan
        arrays.gangs.rows[loaded.index] = (
            loaded.first_part, options.first, len(options.options), 0,
            self._cells.queue(admission.queue) if admission.queue else -1, plan.rank.priority, traits, blocked,
            floor, floor_charge, max((hold.state for hold in holds if hold.state in _PROMISED), default=0),
            sum(hold.unannounced for hold in holds), 0, 0, 0, 0, plan.created, run_time, waiting_since,
            short_since if short else math.inf,
            min((thresholds[name] for name in names if name in thresholds), default=math.inf),
            past.expected_start if past else math.inf,
        )  # fmt: skip
        arrays.summaries[loaded.index] = loaded.summary


def _placeholders_are_stale(plan: Blueprint, held: list[Member]) -> bool:
    """Whether the workload has since been suspended, replaced by one of the same name, or made to ask for more."""
    verdict, past, uid = plan.family.verdict, plan.past, plan.row.uid
    if (verdict and verdict.reason == "Held") or (past and past.uid and uid and past.uid != uid):
        return True
    return any(
        each.pod is None and each.hold and each.hold.shape is not each.shape and not covers(each.hold.shape, each.shape)
        for each in held
    )


def _only_heirs(plan: Blueprint, held: list[Member]) -> bool:
    """A gang that could not start now keeps what it was given before, for pods that are as their template said."""
    return not any(crew.unusable for crew in plan.crews) and all(
        member.state == records.ASSUMED and member.hold and member.hold.shape == member.shape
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
