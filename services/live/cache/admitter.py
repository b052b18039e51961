"""Who admits the work in Kueue's queues: Kueue's controller if it is installed, and otherwise gangpack."""

from collections.abc import Iterator

from ....adapters.kueue.marks import WORKLOAD
from ....engine.model.rows import Gang, Key, Pod
from .. import logs
from ..apiserver.objects import Details
from .ownership import Ownership

_KUEUE_LABELS = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}


def in_kueue(gang: Gang) -> bool:
    return gang.queue is not None and gang.queue.partition("/")[0].endswith(".kueue.x-k8s.io")


def admitted_workloads(ownership: Ownership, member: Pod | Gang) -> Iterator[Gang]:
    """Those of Kueue's Workloads that hold quota for the pod or job."""
    for key in ownership.ancestry(member):
        for row in (ownership.gangs.get(key), *ownership.children(key)):
            if row and row.kind == WORKLOAD and row.admitted and not row.finished:
                yield row


class Admitter:
    """Owns the record of Kueue's Deployments. Only Kueue's own namespace counts, where no tenant can make one."""

    def __init__(self, choice: str, namespace: str) -> None:
        self._choice, self._namespace = choice, namespace
        self._controllers: set[Key] = set()
        self._strays: set[Key] = set()

    @property
    def is_kueue(self) -> bool:
        return self._choice == "kueue" or (self._choice == "auto" and bool(self._controllers))

    def observe(self, deployment: Key, details: Details | None) -> bool:
        """True if that changes who admits."""
        before, labels = self.is_kueue, (details and details.metadata.labels) or {}
        if not details or not (
            deployment.name == "kueue-controller-manager" or labels.items() >= _KUEUE_LABELS.items()
        ):
            self._controllers.discard(deployment)
            self._strays.discard(deployment)
        elif deployment.namespace == self._namespace:
            self._controllers.add(deployment)
        elif self._choice == "auto" and deployment not in self._strays:
            self._strays.add(deployment)
            advice = "if it is Kueue, name its namespace in kueue_config_map, or pass --admission kueue"
            logs.warning("ignoring a Deployment outside Kueue's namespace", **deployment._asdict(), advice=advice)
        if self.is_kueue != before:
            logs.info("admission changes hands", to="kueue" if self.is_kueue else "gangpack")
        return self.is_kueue != before
