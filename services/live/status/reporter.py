"""Turns plans into conditions, Events, metrics and log lines."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from gangpack import Config, Plan

from ....engine.model.rows import Gang, Key, Pod, short_kind
from .. import logs
from ..cache.cache import InformerCache
from ..cache.policy import Policy
from ..decisions import Placement
from ..metrics import Metrics
from .conditions import GROUP_KINDS, VOLCANO_GROUP, Conditions
from .events import Events

Verdict = dict[str, Any]

_COLUMNS = ["kind", "namespace", "name", "state", "reason", "message", "running", "minimum"]


class Reporter:
    def __init__(
        self,
        cache: InformerCache,
        policy: Policy,
        conditions: Conditions,
        events: Events,
        config: Config,
        metrics: Metrics,
    ) -> None:
        self._cache, self._policy, self._conditions, self._events = cache, policy, conditions, events
        self._gpu, self._metrics = config.gpu_resource, metrics
        self._reasons: dict[Key, str] = {}
        self._warnings: set[tuple[str, str, str, str]] = set()
        self._counted: set[str] = set()
        #: The uids of pods that are bound, though the watch has not shown it yet. A name may be used again.
        self._just_bound: dict[Key, str | None] = {}

    def bound(self, members: list[Placement], since: float | None) -> None:
        pods = [pod for placement in members if (pod := self._cache.pod(placement.key))]
        if not pods:
            return
        self._just_bound.update((placement.key, placement.uid) for placement in members)
        first = members[0]
        nodes = sorted({placement.node for placement in members})
        message = f"bound {len(members)} pod(s) to {', '.join(nodes[:8])}{', ...' if len(nodes) > 8 else ''}"
        logs.info("bound", namespace=first.namespace, gang=first.gang, pods=len(members), nodes=len(nodes))
        if created := [moment for moment in (since, *(pod.created for pod in pods)) if moment is not None]:
            self._metrics.admission.observe(max(time.time() - min(created), 0.0))
        related = dict.fromkeys(key for pod in pods for key in self._cache.ancestry(pod))
        named = (key for key in related if key.name == first.gang and key in self._cache.entries)
        self._events.emit(next(named, first.key), "Scheduled", message, "Normal")
        for key in related:
            if key.kind in GROUP_KINDS:
                self._conditions.group(key, None, message)

    def report(self, plan: Plan, nominations: Sequence[Placement], holds: Iterable[Placement], busy: set[Key]) -> None:
        """`busy` are the pods that are about to be bound."""
        verdicts = {
            Key(short_kind(row["kind"]), row["namespace"], row["name"]): row
            for row in plan.gangs.select(_COLUMNS).to_pylist()
            if row["reason"] or row["state"] == "Preempting"
        }
        for verdict in verdicts.values():
            if verdict["state"] == "Preempting":
                verdict["reason"], verdict["message"] = "Preempting", verdict["message"] or "its victims are ending"
        waiting = self._cache.waiting
        self._just_bound = {
            key: uid for key, uid in self._just_bound.items() if key in waiting and waiting[key].uid == uid
        }
        self._conditions.prune()
        ours = self._report_pods(verdicts, nominations, busy | self._just_bound.keys())
        ours |= self._report_workloads(verdicts)
        self._log(plan, {key: verdicts[key] for key in ours})
        self._measure([verdicts[key] for key in ours], verdicts, nominations, holds)

    def _gang_of(self, row: Pod | Gang, verdicts: dict[Key, Verdict]) -> Key | None:
        """The name that the plan knows the row's gang by."""
        keys = (Key(short_kind(key.kind), *key[1:]) for key in self._cache.ancestry(row))
        return next((key for key in keys if key in verdicts), None)

    def _report_pods(self, verdicts: dict[Key, Verdict], nominations: Sequence[Placement], busy: set[Key]) -> set[Key]:
        nominated = {placement.key: placement.node for placement in nominations}
        first: dict[Key, Key] = {}
        parents: dict[Key, Key] = {}
        for key, pod in self._cache.waiting.items():
            if key in busy or (gang := self._gang_of(pod, verdicts)) is None:
                continue
            verdict = verdicts[gang]
            self._conditions.pod_waits(key, verdict["reason"], verdict["message"], nominated.get(key))
            first[gang] = min(first.get(gang, key), key)
            parents.update((parent, gang) for parent in self._cache.ancestry(pod) if parent != key)
        for gang, key in first.items():
            self._events.emit(key, verdicts[gang]["reason"], verdicts[gang]["message"])
        for key, gang in parents.items():
            self._tell(key, gang, verdicts[gang])
        return set(first)

    def _report_workloads(self, verdicts: dict[Key, Verdict]) -> set[Key]:
        """Those that may have no pods yet."""
        ours = set()
        for key, row in self._cache.gangs.items():
            entry = self._cache.entries.get(key)
            why_unmanaged = self._policy.why_unmanaged(row, entry.details if entry else None)
            if why_unmanaged and not self._has_owner(row):
                self._events.emit(key, "NotManaged", f"gangpack will not resume it: {why_unmanaged}")
            elif self._is_ours(row):
                if gang := self._gang_of(row, verdicts):
                    ours.add(gang)
                    self._tell(key, gang, verdicts[gang])
                elif key.kind == VOLCANO_GROUP and not any(map(self._cache.has_begun, self._cache.ancestry(row))):
                    self._conditions.enqueue(key)
        return ours

    def _has_owner(self, row: Gang) -> bool:
        _, *parents = map(self._cache.gangs.get, self._cache.ancestry(row))
        return any(parent and not parent.policy for parent in parents)

    def _is_ours(self, row: Gang) -> bool:
        family = map(self._cache.gangs.get, self._cache.ancestry(row)) if row.kind == VOLCANO_GROUP else [row]
        return any(pod_set.scheduler in self._policy.names for gang in family if gang for pod_set in gang.pod_sets)

    def _tell(self, key: Key, gang: Key, verdict: Verdict) -> None:
        if key.kind in GROUP_KINDS and verdict["running"] < verdict["minimum"]:
            self._conditions.group(key, verdict["reason"], verdict["message"])
        if (short_kind(key.kind), key.name) == (gang.kind, gang.name):
            self._events.emit(key, verdict["reason"], verdict["message"])

    def _log(self, plan: Plan, waiting: dict[Key, Verdict]) -> None:
        for key, verdict in waiting.items():
            if self._reasons.get(key) != verdict["reason"]:
                logs.info("waiting", **key._asdict(), reason=verdict["reason"], detail=verdict["message"])
        self._reasons = {key: verdict["reason"] for key, verdict in waiting.items()}
        warnings = {(row["kind"], row["namespace"], row["name"], row["message"]) for row in plan.warnings.to_pylist()}
        for kind, namespace, name, message in warnings - self._warnings:
            logs.warning("warning", kind=kind, namespace=namespace, name=name, detail=message)
        self._warnings = warnings
        for key, node in self._cache.unreadable.items():
            effect = f"nothing is placed on {node}" if node else "it is set aside"
            self._events.emit(key, "Unreadable", f"gangpack cannot read this object, so {effect}; its log says why")

    def _measure(
        self,
        waiting: list[Verdict],
        verdicts: dict[Key, Verdict],
        nominations: Sequence[Placement],
        holds: Iterable[Placement],
    ) -> None:
        counts = Counter(verdict["reason"] for verdict in waiting)
        self._counted |= counts.keys()
        for reason in self._counted:
            self._metrics.waiting.labels(reason).set(counts[reason])
        short = {key: verdict for key, verdict in verdicts.items() if 0 < verdict["running"] < verdict["minimum"]}
        namespaces = {key.namespace for key in short}
        running = self._cache.running.values() if short else ()
        stranded = (pod for pod in running if pod.namespace in namespaces and self._gang_of(pod, short))
        idle = {
            "starting": sum(len(placement.gpus) for placement in holds),
            "nominated": sum(len(placement.gpus) for placement in nominations),
            "under_minimum": sum(len(pod.devices) or dict(pod.shape.requests).get(self._gpu, 0) for pod in stranded),
        }
        for cause, gpus in idle.items():
            self._metrics.idle.labels(cause).set(gpus)
        self._metrics.unreadable.set(len(self._cache.unreadable))
