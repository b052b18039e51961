"""What a plan decided for one gang under quota, for adapters that hand the decision to another controller."""

from msgspec import Struct

from ..model.rows import Amounts


class AdmittedSet(Struct, frozen=True, kw_only=True):
    name: str = "main"
    count: int
    #: Of one pod.
    requests: Amounts = ()
    #: What the queue charges for one pod. Null means its requests.
    usage: Amounts | None = None
    #: A flavor's name for each resource.
    flavors: dict[str, str] = {}
    #: The labels of its topology, widest first. Empty if it has none.
    levels: tuple[str, ...] = ()
    #: For each pod in rank order, its node's value at each level.
    paths: tuple[tuple[str, ...], ...] = ()


class Admitted(Struct, frozen=True, kw_only=True):
    #: As in the model, with its API group.
    kind: str
    namespace: str
    name: str
    uid: str | None = None
    #: The name of the object that already asks for its quota, if there is one.
    workload: str | None = None
    #: Names, not references.
    local_queue: str | None = None
    cluster_queue: str | None = None
    pod_sets: tuple[AdmittedSet, ...]
    #: The plan's time, if it has one.
    time: float | None = None
