"""Shows gated pods as this scheduler's, and pinned ones as bound, so that the rest need not know about gates."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Raw, json

from ....adapters.kubernetes.annotations import GATE, MIN_COUNT, NODE, PREFERRED, SUSPENDED
from ....adapters.kueue.marks import GROUP as KUEUE
from ....engine.model.rows import HOSTNAME, MAX_PODS_PER_GANG, Key
from ..options import Options

Json = dict[str, Any]

#: The key of the taint that keeps other schedulers' pods off a nominated node. The Scheduler never sees it.
NOMINATED = "gangpack.io/nominated"
_GKE_GATE = "gke.io/topology-aware-auto-"
_GKE_LEVEL = "cloud.google.com/gce-topology-subblock"
_ADMISSION_GATE = f"{KUEUE}/admission"


class Refusal(NamedTuple):
    """A pod's own scheduler has not taken the node that it is pinned to."""

    since: float
    message: str


class Gates:
    """Owns what the translation hides of each pod."""

    def __init__(self, options: Options, names: tuple[str, ...]) -> None:
        self._names, self._options = names, options
        #: The pods that their own scheduler binds, each with the gates that are still to be lifted.
        self.served: dict[Key, tuple[str, ...]] = {}
        #: The gated pods that name this scheduler, and so are bound once these gates are lifted.
        self.own: dict[Key, tuple[str, ...]] = {}
        #: The pods that are pinned and not bound yet.
        self.pinned: dict[Key, Refusal | None] = {}
        #: The pods that wait for Kueue to admit them, which it does only after gangpack's check.
        self.unadmitted: set[Key] = set()
        #: Any user can write the annotation, so it counts only on the pods that this process has pinned, and on those
        #: that it has found at its start. By pod, its uid.
        self._trusted: dict[Key, str | None] = {}
        #: The pins of the second kind, and when the start ended.
        self.inherited: set[Key] = set()
        self.synced_at: float | None = None
        marks = {"gangpack.io/": options.gates, _GKE_GATE: options.gke_gates, _ADMISSION_GATE: options.admission_check}
        self._marks = [text.encode() for text, is_on in marks.items() if is_on]

    def translated(self, key: Key, body: Raw) -> Raw:
        if not self._marks:
            return body
        before, text = self.pinned.get(key), bytes(body)
        self._clear(key)
        if not any(mark in text for mark in self._marks):
            return body
        manifest = json.decode(text)
        if key.kind == "Pod":
            self._pod(key, manifest, before)
        else:
            self._workload(key, manifest)
        return Raw(json.encode(manifest))

    def hides_gates_of(self, key: Key) -> bool:
        return key in self.served or key in self.own or key in self.unadmitted

    def forget(self, key: Key) -> None:
        self._trusted.pop(key, None)
        self._clear(key)

    def _clear(self, key: Key) -> None:
        self.served.pop(key, None)
        self.own.pop(key, None)
        self.pinned.pop(key, None)
        self.unadmitted.discard(key)

    def pin(self, key: Key, uid: str | None, node: str, hostname: str, annotations: dict[str, str]) -> Json:
        """A strategic merge patch. It narrows and ungates at once, as the selector is frozen afterwards."""
        self._trusted[key] = uid
        return {
            "metadata": {"uid": uid, "annotations": annotations | {NODE: node}},
            "spec": {"nodeSelector": {HOSTNAME: hostname}, "schedulingGates": _deleting(self.served[key])},
        }

    def lifting(self, key: Key, uid: str | None) -> Json:
        """A strategic merge patch for one of `own`."""
        return {"metadata": {"uid": uid}, "spec": {"schedulingGates": _deleting(self.own[key])}}

    def _is_ours(self, gate: str) -> bool:
        return (self._options.gates and gate == GATE) or (self._options.gke_gates and gate.startswith(_GKE_GATE))

    def _take_over(self, template: Json, always: bool = False) -> list[str] | None:
        """Returns the gates that it has taken out, or null if the pod is left as it is."""
        spec = template["spec"]
        ours = [name for name in _gates_of(spec) if self._is_ours(name)]
        if not (ours or always):
            return None
        spec["schedulerName"] = self._names[0]
        _lift(spec, ours)
        if set(ours) - {GATE}:
            _annotate(template, PREFERRED, _GKE_LEVEL)
        return ours

    def _pod(self, key: Key, pod: Json, before: Refusal | None) -> None:
        spec, status = pod["spec"], pod.get("status") or {}
        if self._options.admission_check and _ADMISSION_GATE in _gates_of(spec):
            self.unadmitted.add(key)
            _lift(spec, [_ADMISSION_GATE])
        if spec.get("schedulerName") in self._names:
            if gates := self._take_over(pod):
                self.own[key] = tuple(gates)
            return
        # A copy of a pinned pod has the annotation too, but is gated again.
        node = _annotations(pod).get(NODE) if self._options.gates and not spec.get("schedulingGates") else None
        if node and not spec.get("nodeName") and not self._is_trusted(key, pod):
            node = None
        if (gates := self._take_over(pod, always=bool(node))) is None:
            return
        self.served[key] = tuple(gates)
        spec["tolerations"] = [each for each in spec.get("tolerations") or () if each.get("key") != NOMINATED]
        if node:
            (spec.get("nodeSelector") or {}).pop(HOSTNAME, None)
        if node and not spec.get("nodeName"):
            spec["nodeName"] = node
            if not pod["metadata"].get("deletionTimestamp") and status.get("phase") not in ("Succeeded", "Failed"):
                self.pinned[key] = _refusal(status, before)

    def _is_trusted(self, key: Key, pod: Json) -> bool:
        if self.synced_at is None and HOSTNAME in (pod["spec"].get("nodeSelector") or ()):
            self._trusted[key] = pod["metadata"]["uid"]
            self.inherited.add(key)
        return bool(self._trusted.get(key) == pod["metadata"]["uid"])

    def _workload(self, key: Key, workload: Json) -> None:
        # Its pods got their gates at admission, if gangpack has suspended it.
        was_ours = self._options.gates and SUSPENDED in _annotations(workload)
        for template in _templates(workload.get("spec")):
            if set(self._take_over(template, was_ours) or ()) - {GATE} and key.kind == "Job.batch":
                _annotate(workload, MIN_COUNT, str(MAX_PODS_PER_GANG))


def _templates(value: object) -> Iterator[Json]:
    """Whatever has a pod spec as its `spec`."""
    if isinstance(value, dict) and isinstance(spec := value.get("spec"), dict) and "containers" in spec:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _templates(each)


def _gates_of(spec: Json) -> list[str]:
    return [gate["name"] for gate in spec.get("schedulingGates") or ()]


def _lift(spec: Json, names: list[str]) -> None:
    spec["schedulingGates"] = [{"name": name} for name in _gates_of(spec) if name not in names]


def _deleting(gates: tuple[str, ...]) -> list[Json]:
    return [{"name": name, "$patch": "delete"} for name in gates]


def _annotations(manifest: Json) -> dict[str, str]:
    return (manifest.get("metadata") or {}).get("annotations") or {}


def _annotate(manifest: Json, key: str, default: str) -> None:
    manifest["metadata"] = (manifest.get("metadata") or {}) | {"annotations": {key: default} | _annotations(manifest)}


def _refusal(status: Json, before: Refusal | None) -> Refusal | None:
    """A scheduler that preempts for the pod has not refused it."""
    found: Json = next((each for each in status.get("conditions") or () if each["type"] == "PodScheduled"), {})
    if found.get("reason") in (None, "SchedulingGated") or status.get("nominatedNodeName"):
        return None
    return Refusal(before.since if before else time.monotonic(), found.get("message", ""))
