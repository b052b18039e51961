"""One gang's rows and pods, once they are joined."""

from dataclasses import dataclass, field

from ..model.rows import Gang, Pod
from ..model.status import Status
from ..storage.store import Id


@dataclass(slots=True)
class Subgroup:
    """A row with a minimum and locality of its own, and the subgroups and pods directly in it."""

    row: Gang
    pods: list[Pod] = field(default_factory=list)
    children: list["Subgroup"] = field(default_factory=list)
    #: False where placeholders would count pods twice, since some that it made are planned in another gang.
    stands_in: bool = True

    def descendants(self) -> list["Subgroup"]:
        found = list(self.children)
        for subgroup in found:
            found += subgroup.children
        return found

    def has_placeholders(self) -> bool:
        return self.stands_in and self.row.placeholders and not self.row.finished


@dataclass(slots=True)
class GangObjects:
    id: Id
    root: Subgroup
    status: Status | None = None
    #: The object that already asks for its quota.
    workload: str | None = None
    #: The pods that were admitted, if it has grown past those since.
    admitted_pods: int = 0
    #: The rows that it takes templates from.
    templates: tuple[Id, ...] = ()

    def subgroups(self) -> list[Subgroup]:
        return [self.root, *self.root.descendants()]
