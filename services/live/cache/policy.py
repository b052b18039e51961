"""How rows differ when plans are carried out: who gets placeholders, who is held, and who may be evicted."""

import socket

from gangpack import Config
from msgspec import structs

from ....adapters.kueue.marks import QUEUE_NAME, WORKLOAD
from ....adapters.registry import registry_of
from ....engine.devices.mechanisms import FOR_HAMI
from ....engine.model.rows import Gang, Key, Pod, PodSet, Problem, Row, Settings, short_kind
from ..apiserver.objects import Details
from ..options import Options
from .admitter import Admitter, admitted_workloads, in_kueue
from .checks import Checks
from .gates import Gates
from .ownership import Ownership, key_of

JOB = "Job.batch"
#: Controllers that set the switch for suspending only when they make an object.
_LEAVE_SUSPENDING = ("CronJob", "RayService")


def held(row: Row, message: str) -> Row:
    if isinstance(row, Pod | Gang) and row.problem is None:
        return structs.replace(row, problem=Problem("Held", message))
    return row


class Policy:
    """Owns the ownership index and the choice of who admits, which its answers depend on."""

    def __init__(self, config: Config, options: Options) -> None:
        self.names = frozenset(config.scheduler_names)
        self.ownership = Ownership()
        self.admitter = Admitter(
            "kueue" if options.admission_check else options.admission, config.kueue_config_map.partition("/")[0]
        )
        self.gates, self.checks = (
            Gates(options, config.scheduler_names),
            Checks(options.admission_check, options.hold_timeout),
        )
        self._name = config.scheduler_names[0]
        #: By kind, the path of the switch for suspending.
        self.switches = {kind.name: kind.suspend for kind in registry_of(config).kinds if kind.suspend}
        self._options = options
        #: In a cluster, the host's name is the pod's. A Deployment's pods differ in the last two parts.
        self._replica = socket.gethostname().rsplit("-", 2)[0]

    def admits(self, gang: Gang) -> bool:
        """Whether it is in a queue that gangpack admits from."""
        return in_kueue(gang) and not self.admitter.is_kueue

    def manages(self, gang: Gang, details: Details | None) -> bool:
        """Whether gangpack resumes it when it is suspended."""
        if details is None or not (self.admits(gang) or details.metadata.annotations.suspended):
            return False
        return self.may_suspend(gang, details)

    def checked_workloads(self, row: Pod | Gang) -> list[Key]:
        """Those of its Workloads that have passed every admission check, but perhaps gangpack's."""
        name = self.checks.name
        return [key_of(x) for x in admitted_workloads(self.ownership, row) if x.checks_passed] if name else []

    def awaits_check(self, row: Pod | Gang) -> bool:
        return bool(self.checks.waiting) and not self.checks.waiting.isdisjoint(self.checked_workloads(row))

    def may_suspend(self, gang: Gang, details: Details) -> bool:
        is_kueues = in_kueue(gang) and self.admitter.is_kueue
        return gang.kind in self.switches and not is_kueues and self._obstacle(gang, details) is None

    def why_unmanaged(self, gang: Gang, details: Details | None) -> str | None:
        """Why a suspended workload waits in a queue that nobody will take it from."""
        if details is None or not gang.suspended or not self.admits(gang) or gang.finished:
            return None
        return self._obstacle(gang, details)

    def is_staged(self, gang: Gang) -> bool:
        """Whether waiting for all its pods might never end."""
        return self.ownership.template(gang).staged and not gang.independent

    def schedulers(self, gang: Gang) -> set[str]:
        if self._is_taken_over(gang):
            return {self._name}
        ownership = self.ownership
        parts = () if gang.pod_sets else (x for x in ownership.children(key_of(gang)) if x.source == gang.name)
        return {pod_set.scheduler for row in (gang, *parts) for pod_set in ownership.template(row).pod_sets}

    def _is_taken_over(self, gang: Gang) -> bool:
        """Its pods may get their gate only when they are created."""
        # Outside a queue, only one that gangpack has suspended is not held for that.
        was_ours = gang.template and gang.suspended and not (gang.problem or in_kueue(gang))
        is_gated = self._options.gates and bool(was_ours or key_of(gang) in self.ownership.active)
        return is_gated or self.awaits_check(gang)

    def holding(self, row: Row) -> Row:
        """The row with placeholders for the pods that are to come."""
        if type(row) is not Gang:
            return row
        is_gated = self._options.gates or self._options.admission_check
        return structs.replace(self._as_ours(row) if is_gated else row, placeholders=True)

    def _as_ours(self, gang: Gang) -> Gang:
        names = {each.name for each in gang.pod_sets}
        unamended = (
            PodSet(name=x.name, count=0) for x in self.ownership.template(gang).pod_sets if x.name not in names
        )
        pod_sets = (
            each if each.scheduler in self.names else structs.replace(each, scheduler=self._name)
            for each in (*gang.pod_sets, *unamended)
        )
        return structs.replace(gang, pod_sets=tuple(pod_sets))

    def _as_admitted(self, gang: Gang) -> Gang:
        """The check passes only with nodes for every pod that Kueue has given quota."""
        workload = self.ownership.gangs[self.checked_workloads(gang)[0]]
        counts = {each.name: each.count for each in workload.pod_sets}
        whole = (
            structs.replace(x, count=min(x.count, counts.get(x.name, x.count)), minimum=None) for x in gang.pod_sets
        )
        return structs.replace(gang, pod_sets=tuple(whole), minimum=None, independent=False)

    def adjust(self, row: Row, details: Details | None) -> Row:
        if type(row) is Pod:
            return self._pod(row, details)
        if type(row) is Gang:
            return self._gang(row, details)
        if type(row) is Settings and row.missing not in (None, f"{row.namespace}/{row.name}"):
            # An export may have left out the scheduler's own ConfigMap. A watch has not, so a copy stops nothing.
            return structs.replace(row, missing=None)
        return row

    def _obstacle(self, gang: Gang, details: Details) -> str | None:
        if in_kueue(gang) and QUEUE_NAME not in gang.labels:
            return "only its pods name a queue"
        lacks_template = gang.template and self.ownership.template(gang) is gang  # which the plan reports
        if not lacks_template and (others := self.schedulers(gang) - self.names):
            sets = self.ownership.template(gang).pod_sets
            theirs = [each.name for each in sets if each.scheduler == min(others)]
            pods = f"the pods of its pod set {theirs[0]}" if 0 < len(theirs) < len(sets) else "its pods"
            return f"{pods} are for the scheduler {min(others)}, not for {' or '.join(sorted(self.names))}"
        if not gang.placeholders:
            return f"it is managed by {details.spec.managed_by or 'another controller'}"
        if gang.owner and gang.owner.startswith(f"{WORKLOAD}/"):
            return "it names a prebuilt Workload, which only Kueue admits"
        for owner in details.metadata.owner_references or ():
            if owner.controller and owner.kind not in _LEAVE_SUSPENDING:
                return f"its {owner.kind} decides when it is suspended"
        return None if gang.kind in self.switches else f"gangpack does not resume a {short_kind(gang.kind)}"

    def _pod(self, pod: Pod, details: Details | None) -> Row:
        if pod.preemptable and (not (pod.controlled or self._options.delete_bare_pods) or self._is_replica(pod)):
            pod = structs.replace(pod, preemptable=False)
        if pod.implied is not None:
            pod = structs.replace(pod, implied=self._gang(pod.implied, None))
        if pod.node or details is None:
            return pod
        if pod.scheduler not in self.names:
            return _where_nominated(pod, details.status.nominated_node_name)
        if details.spec.scheduling_gates:
            gates = ", ".join(str(gate.get("name")) for gate in details.spec.scheduling_gates)
            return held(pod, f"pod {pod.name} has scheduling gates: {gates}")
        is_kueues = key_of(pod) in self.gates.unadmitted or (self.admitter.is_kueue and self.is_queued(pod))
        if is_kueues and not self._is_admitted(pod):
            return held(pod, f"Kueue has not admitted pod {pod.name}")
        if FOR_HAMI in pod.shape.selector:
            return held(pod, f"pod {pod.name} asks for a share of a card, which only HAMi's scheduler can hand out")
        return pod

    def _is_replica(self, pod: Pod) -> bool:
        if pod.namespace != self._options.namespace:
            return False
        return pod.labels.get("app.kubernetes.io/name") == "gangpack" or pod.name.rsplit("-", 2)[0] == self._replica

    def is_queued(self, pod: Pod) -> bool:
        gangs = (pod.implied, *self.ownership.gangs_above(pod))
        return any(gang and in_kueue(gang) for gang in gangs)

    def _is_admitted(self, pod: Pod) -> bool:
        return any(row.checks_passed for row in admitted_workloads(self.ownership, pod))

    def _has_begun(self, gang: Gang, whole: Gang) -> bool:
        """A part has begun once any part of its object has."""
        makers = (key_of(gang),) if whole is gang else self.ownership.gangs_under(key_of(whole)[1:])
        return any(map(self.ownership.has_begun, makers))

    def _gang(self, gang: Gang, details: Details | None) -> Row:
        if in_kueue(gang) and self.admitter.is_kueue:
            # Its pods are held until that is true.
            gang = structs.replace(gang, admitted=True, may_preempt=False)
        if self._is_taken_over(gang):
            gang = self._as_ours(gang)
        if self.awaits_check(gang):
            gang = self._as_admitted(gang)
        if gang.finished or self.ownership.owner(gang):  # It adds no placeholders, but may be a template.
            return gang
        whole, waits = self.ownership.whole(gang), structs.replace(gang, placeholders=False)
        key = key_of(whole)
        if not whole.suspended:
            stands_in = self.awaits_check(gang) and key not in self.ownership.running
            return gang if stands_in or (self.is_staged(whole) and self._has_begun(gang, whole)) else waits
        # Once Kueue has admitted it, it stays suspended for a moment.
        if details is None or not (self.manages(whole, details) or self.checked_workloads(gang)):
            return held(waits, "it is suspended")
        # Resuming before its controller has acted would undo an eviction.
        if key in self.ownership.active or (gang.kind == JOB and details.status.active):
            return held(waits, "it is suspended, and its pods are being deleted")
        return gang


def _where_nominated(pod: Pod, node: str | None) -> Pod:
    """Another scheduler's pod holds the room that it is nominated to."""
    if not node or pod.state != "active":
        return pod
    return structs.replace(pod, node=node, preemptable=False, group=None, owners=(), implied=None, problem=None)
