"""What volumes ask of a pod's node."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import asdict

from ..model.rows import Amounts, Selector, Shape, Value
from ..storage.resources import Shared

#: Of each, one selector must hold.
Choices = tuple[tuple[Selector, ...], ...]


class ClaimRule(NamedTuple):
    """The pod carries a tag, and either avoids its other carriers or needs to be with them."""

    kind: int
    tag: Hashable
    #: A label; null is the node itself, and empty the whole cluster.
    level: str | None
    #: A second tag that it carries, whose carriers do not count.
    exempt: Hashable = None


class Needs(Value, frozen=True):
    """It names no claim that only one pod mounts, so that pods whose claims are alike have equal needs."""

    choices: Choices = ()
    rules: tuple[ClaimRule, ...] = ()
    #: What the pod takes of its node's attachments and free volumes.
    amounts: Amounts = ()
    #: Likewise for each claim that it shares with other pods. A node gives this once for all of them.
    shared: Shared = ()
    #: A volume of it is within reach of one node only.
    is_tied: bool = False

    def total(self) -> Amounts:
        total = Counter(dict(self.amounts))
        for _, amounts in self.shared:
            total.update(dict(amounts))
        return tuple(total.items())

    def covers(self, wanted: "Needs") -> bool:
        """Whether room that was found for these needs serves others, leaving aside the node's labels."""
        room = dict(self.total())
        return set(wanted.rules) <= set(self.rules) and all(each <= room.get(name, 0) for name, each in wanted.total())


NO_NEEDS = Needs()


class MountedShape(Shape, frozen=True):
    """A shape with what its claims come to in place of their names."""

    needs: Needs = NO_NEEDS


def with_needs(shape: Shape, needs: Needs) -> MountedShape:
    fields = asdict(shape)
    fields.update(volumes=(), volume_templates=(), needs=needs)
    return MountedShape(**fields)


def needs_of(shape: Shape) -> Needs:
    return shape.needs if type(shape) is MountedShape else NO_NEEDS
