"""What the engine keeps about a gang whose records are written. None of it changes until the gang is loaded again."""

from collections.abc import Sequence, Set

from msgspec import Struct

from ..model.rows import Amounts, Gang, Labels, Pod
from ..model.status import Status
from ..queues.admission import Admission
from ..storage.store import Id
from .assumptions import Flavors
from .members import Member
from .options import Options
from .references import Priority
from .structure import Part

#: Priority (negated), not under repair, creation time, position, name, namespace and kind.
OrderKey = tuple[int, bool, float, int, str, str, str]


class GangStatus(Struct, frozen=True, gc=False):
    """What plans say about a gang."""

    id: Id
    row: Gang
    admission: Admission
    minimum: int
    desired: int
    #: Why it cannot be tried at all.
    blocked_by: Status | None
    #: Why some of its pods cannot be planned, though the rest can.
    partly: Status | None
    parts: list[tuple[Part, int]]
    options: Options
    #: The pod set behind each entry of an option's `picked`.
    pod_sets: list[str]
    workload: str | None


class GangInfo(Struct, gc=False):
    """A gang's rows, and where its records lie."""

    id: Id
    gangs: Sequence[Id]
    pods: Sequence[Pod]
    #: The answers of References that it was compiled from.
    asked: Set[int]
    #: The labels of its gang rows and their pod sets.
    labels: Sequence[Labels]
    first_pod: int = 0
    pod_count: int = 0
    first_mark: int = 0
    mark_count: int = 0
    #: Each run of pod records, with its pod set.
    members: Sequence[tuple[str, Member]] = ()
    #: -1 for a lone running pod outside any queue, which needs no gang record.
    index: int = -1
    first_part: int = 0
    gang_status: GangStatus | None = None
    order: OrderKey | None = None
    demand: Amounts = ()
    missing: frozenset[str] = frozenset()
    templates: tuple[Id, ...] = ()
    #: The flavors that cycles gave its pod sets before it was last loaded.
    flavors: Flavors = {}
    succeeded: int = 0
    priority: Priority = Priority()
    #: Its members that are not bound, placeholders included.
    unbound: int = 0
    #: It has no subgroups.
    is_flat: bool = True

    def all_labels(self) -> list[Labels]:
        """What a term or a budget may select it by."""
        return [*self.labels, *[pod.labels for pod in self.pods]]
