"""How rows differ when plans are carried out: who gets placeholders, who is held, and who may be evicted."""

from collections.abc import Callable, Sequence

from msgspec import structs

from ....adapters.kueue.marks import QUEUE_NAME, WORKLOAD
from ....engine.devices.mechanisms import FOR_HAMI
from ....engine.model.rows import Flavor, Gang, Key, Pod, Problem, Row, Settings, Toleration
from .. import logs
from ..apiserver.objects import Details
from ..options import Options

JOB = "Job.batch"
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_KUEUE_LABELS = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}


def held(row: Row, message: str) -> Row:
    if isinstance(row, Pod | Gang) and row.problem is None:
        return structs.replace(row, problem=Problem("Held", message))
    return row


def in_kueue(gang: Gang) -> bool:
    return gang.queue is not None and gang.queue.partition("/")[0].endswith(".kueue.x-k8s.io")


class Policy:
    """Owns the record of Kueue's Deployments, which decides who admits queued work."""

    def __init__(self, scheduler_names: Sequence[str], options: Options) -> None:
        self.names = frozenset(scheduler_names)
        self._options = options
        self._controllers: set[Key] = set()

    @property
    def kueue_admits(self) -> bool:
        return self._options.admission == "kueue" or (self._options.admission == "auto" and bool(self._controllers))

    def observe_deployment(self, key: Key, details: Details | None) -> bool:
        """Looks for Kueue's controller. True if that changes who admits."""
        before = self.kueue_admits
        labels = (details and details.metadata.labels) or {}
        if details and (key.name == "kueue-controller-manager" or labels.items() >= _KUEUE_LABELS.items()):
            self._controllers.add(key)
        else:
            self._controllers.discard(key)
        if self.kueue_admits != before:
            logs.info("admission changes hands", to="kueue" if self.kueue_admits else "gangpack")
        return self.kueue_admits != before

    def manages(self, gang: Gang, details: Details | None) -> bool:
        """Whether gangpack suspends and resumes it."""
        return self._queued(gang) and details is not None and self._obstacle(gang, details) is None

    def why_unmanaged(self, gang: Gang, details: Details | None) -> str | None:
        """Why a suspended workload waits in a queue that nobody will take it from."""
        if details is None or not details.suspended or not self._queued(gang) or gang.finished:
            return None
        return self._obstacle(gang, details)

    def adjust(self, row: Row, details: Details | None, begun: Callable[[Key], bool]) -> Row:
        """`begun` tells whether a gang has made a pod that nothing but this scheduler holds back."""
        if type(row) is Pod:
            return self._pod(row, details)
        if type(row) is Gang:
            return self._gang(row, details, begun(Key(row.kind, row.namespace, row.name)))
        if type(row) is Flavor:
            return _without_no_execute(row)
        if type(row) is Settings and row.missing not in (None, f"{row.namespace}/{row.name}"):
            # An export may have left out the scheduler's own ConfigMap. A watch has not, so a copy stops nothing.
            return structs.replace(row, missing=None)
        return row

    def _queued(self, gang: Gang) -> bool:
        return in_kueue(gang) and not self.kueue_admits

    def _obstacle(self, gang: Gang, details: Details) -> str | None:
        if gang.kind != JOB:
            return "it is not a batch/v1 Job, the only kind that gangpack resumes"
        if QUEUE_NAME not in gang.labels:
            return "only its pods name a queue"
        if others := {pod_set.scheduler for pod_set in gang.pod_sets} - self.names:
            return f"its pods are for the scheduler {min(others)}, not for {' or '.join(sorted(self.names))}"
        if details.spec.managed_by not in (None, _JOB_CONTROLLER):
            return f"it is managed by {details.spec.managed_by}"
        if gang.owner and gang.owner.startswith(f"{WORKLOAD}/"):
            return "it names a prebuilt Workload, which only Kueue admits"
        for owner in details.metadata.owner_references or ():
            if owner.controller and owner.kind != "CronJob":
                return f"its {owner.kind} decides when it is suspended"
        return None

    def _pod(self, pod: Pod, details: Details | None) -> Row:
        if pod.preemptable and not pod.controlled and not self._options.delete_bare_pods:
            pod = structs.replace(pod, preemptable=False)
        if pod.implied is not None:
            pod = structs.replace(pod, implied=self._gang(pod.implied, None, False))
        if details is not None and details.spec.scheduling_gates:
            gates = ", ".join(str(gate.get("name")) for gate in details.spec.scheduling_gates)
            return held(pod, f"pod {pod.name} has scheduling gates: {gates}")
        if FOR_HAMI in pod.shape.selector and not pod.node:
            return held(pod, f"pod {pod.name} asks for a share of a card, which only HAMi's scheduler can hand out")
        return pod

    def _gang(self, gang: Gang, details: Details | None, begun: bool) -> Row:
        if in_kueue(gang) and self.kueue_admits:
            gang = structs.replace(gang, admitted=True, may_preempt=False)
        waits = structs.replace(gang, placeholders=False)
        if details is None or not details.suspended:
            # Waiting for all of a staged gang's pods would never end. A template has none, and decides for its users.
            staged = (gang.staged and not gang.independent) or gang.template is not None
            return gang if staged and (begun or gang.finished) else waits
        if not self.manages(gang, details):
            return held(waits, "it is suspended")
        # Resuming before the Job controller has acted would undo an eviction.
        return held(waits, "it is suspended, and its pods are being deleted") if details.status.active else gang


def _without_no_execute(flavor: Flavor) -> Flavor:
    """Only Kueue copies a flavor's tolerations into pods, and a NoExecute taint evicts a pod that lacks its own."""
    kept = tuple(
        Toleration(toleration.key, toleration.value, effect)
        for toleration in flavor.tolerations
        for effect in ("NoSchedule", "PreferNoSchedule")
        if toleration.effect in ("", effect)
    )
    return structs.replace(flavor, tolerations=kept)
