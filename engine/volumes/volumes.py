"""Keeps what claims come to up to date, and sums that up for each pod."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ..model.pins import names_one_node
from ..model.rows import (
    AttachLimits,
    Pod,
    Row,
    Selector,
    Shape,
    StorageCapacity,
    StorageClass,
    Volume,
    VolumeDriver,
    VolumeTemplate,
)
from ..model.status import Status, first_status
from ..nodes.columns import Nodes
from ..storage.forking import Mutable
from ..storage.memo import Dependencies, Dependents, Memo
from ..storage.store import Id, RowsByTable, Store, id_of, name_in
from .catalog import CLAIM, ROWS, VolumeCatalog
from .claims import Claims, Mount, Question, Source
from .needs import Needs
from .pools import PoolName
from .supply import Supply
from .users import Users, claim_of


class Mounted(NamedTuple):
    """What all claims of one pod or placeholder come to."""

    needs: Needs
    status: Status | None
    #: Kinds that the input lacks altogether.
    missing: frozenset[str]


def questions(
    namespace: str, shape: Shape, pod: str, made: tuple[VolumeTemplate, ...] = (), exists: bool = True
) -> list[Question]:
    """One for each claim of a pod. `made` has the templates of its pod set."""
    standing_in = {claim_of(each, pod): each for each in made if not each.ephemeral}
    named = {each: standing_in.get(each) for each in shape.volumes}
    named |= {claim_of(each, pod): each for each in shape.volume_templates if exists or not each.ephemeral}
    unnamed = (Question(namespace, None, each) for each in shape.volume_templates if each.ephemeral and not exists)
    return [*(Question(namespace, *each) for each in named.items()), *unnamed]


class _Answers(Mutable):
    """Owns, for each source, the questions whose answers were derived from it, and the other way round."""

    def __init__(self, claims: Claims) -> None:
        self.readers: Dependents[Source, Question] = Dependents()
        self._claims = claims
        self._sources: dict[Question, tuple[Source, ...]] = {}

    def resolve(self, question: Question) -> Mount:
        self._claims.read = set()
        mount = self._claims.mount(question)
        self.readers.remove(question, self._sources.get(question, ()))
        self._sources[question] = tuple(self._claims.read)
        self.readers.add(question, self._claims.read)
        return mount

    def keep(self, kept: Iterable[Question]) -> None:
        for question in self._sources.keys() - kept:
            self.readers.remove(question, self._sources.pop(question))


class Volumes(Mutable):
    """Owns the storage objects, who mounts what, and the memos of what each claim asks of nodes."""

    def __init__(
        self, store: Store, nodes: Nodes, dependents: Dependents[int, Id], is_unexported: Callable[[str], bool]
    ) -> None:
        self._store = store
        self._catalog = VolumeCatalog()
        self._users = Users(store)
        self._supply = Supply(self._catalog, nodes)
        self._claims = Claims(self._catalog, self._users, is_unexported)
        self._answers = _Answers(self._claims)
        self.mounts = Memo(self._answers.resolve, dependents)
        self._changed: list[Row] = []
        self._limited: frozenset[str] = frozenset()
        self._has_new_nodes = False

    def notice(self, rows: RowsByTable, present: bool) -> None:
        """Call this after the nodes have been given to `Nodes`."""
        self._users.notice(rows, present)
        self._supply.notice_nodes(rows.nodes, present)
        self._has_new_nodes |= bool(rows.nodes)
        for row in rows.others:
            if type(row) in ROWS:
                self._catalog.put(row, present)
                self._supply.notice(row)
                self._changed.append(row)

    def sync(self) -> Dependencies:
        """Give nodes their amounts, and return the answers that are dropped."""
        users = self._users
        if not (self._changed or self._has_new_nodes or users.changed):
            return set()
        changed, self._changed, self._has_new_nodes = self._changed, [], False
        sources = {*self._sources(changed), *self._pools(changed), *self._room(changed)}
        sources.update(("users", each) for each in users.changed)
        users.changed = set()
        self._supply.sync(self._claims.profiles)
        return self.mounts.refresh(self._answers.readers.of(sources))

    def _sources(self, changed: list[Row]) -> Iterator[Source]:
        # The first and the last row of a kind change what it means for any other to be missing.
        for kind, rows in Counter([row.kind for row in changed]).items():
            if self._store.kinds[kind] <= rows:
                yield "kind", kind
        for row in changed:
            if type(row) is Volume:
                yield "volume", *id_of(row)
                if row.holder and row.kind != CLAIM:
                    yield "kept for", row.holder
            elif type(row) is StorageClass:
                yield from (("class", row.name), ("class", None))
            elif type(row) is VolumeDriver:
                self._claims.matches.clear()
                yield "driver", row.name
                yield from (("pool", name) for name in self._catalog.pools)
        if AttachLimits in map(type, changed):
            before, self._limited = self._limited, frozenset(self._catalog.limited)
            yield from (("limit", driver) for driver in before ^ self._limited)

    def _pools(self, changed: list[Row]) -> Iterator[Source]:
        claims, volumes = self._claims, (row for row in changed if type(row) is Volume and row.kind != CLAIM)
        for name in {PoolName.of(row.spec) for row in volumes if row.spec}:
            before = claims.profiles.pop(name, None)
            if pool := self._catalog.pools.get(name):
                claims.profiles[name] = pool.profile()
            if claims.profiles.get(name) != before:
                yield "profile", name
            claims.matches.pop(name, None)
            yield "pool", name

    def _room(self, changed: list[Row]) -> Iterator[Source]:
        """Capacities change with every volume that is made, but seldom pass the size of a claim."""
        passed: set[tuple[str, int, Id, Selector]] = set()
        for row in changed:
            if type(row) is StorageCapacity:
                sizes = self._claims.room.get(row.storage_class, ())
                passed ^= {(row.storage_class, size, id_of(row), row.selector) for size in sizes if size <= row.storage}
        for storage_class, size in {each[:2] for each in passed}:
            del self._claims.room[storage_class][size]
            yield "room", storage_class, size

    def footprint(self) -> int:
        return len(self.mounts) + len(self._answers.readers)

    def prune(self) -> None:
        """Drop the answers that no gang depends on."""
        claims, readers = self._claims, self._answers.readers
        self.mounts.prune()
        self._answers.keep(question for question, _ in self.mounts.items())
        claims.matches.clear()
        claims.room = {
            name: kept
            for name, known in claims.room.items()
            if (kept := {size: nodes for size, nodes in known.items() if ("room", name, size) in readers})
        }

    def of_bound(self, claims: list[Question], asked: Dependencies) -> Needs:
        """Where it may run no longer matters, but what it takes and carries does."""
        return _taken([(question, self.mounts.ask(question, asked)) for question in claims])

    def of_waiting(self, claims: list[Question], pod: Pod | None, asked: Dependencies) -> Mounted:
        """For a pod, or with null for a placeholder."""
        mounts = [(question, self.mounts.ask(question, asked)) for question in claims]
        choices = dict.fromkeys(each for _, mount in mounts for each in mount.choices)
        needs, statuses = replace(_taken(mounts), choices=tuple(choices)), [mount.status for _, mount in mounts]
        if pod:
            statuses += [
                x for asked_of, mount in mounts for x in (mount.status_of_pods, _foreign(asked_of, mount, pod))
            ]
        if len({(each.tag, each.level) for each in needs.rules}) < len(needs.rules):
            statuses.append(Status("Held", "the same free volume is the only one that suits two of its claims"))
        return Mounted(needs, first_status(statuses), frozenset(mount.missing for _, mount in mounts if mount.missing))


def _taken(mounts: list[tuple[Question, Mount]]) -> Needs:
    amounts, shared = Counter[str](), []
    for question, mount in mounts:
        if not mount.is_shared:
            amounts.update(dict(mount.amounts))
        elif mount.amounts:
            shared.append((question[:2], mount.amounts))
    return Needs(
        rules=tuple([each for _, mount in mounts for each in mount.rules]),
        amounts=tuple(sorted(amounts.items())),
        shared=tuple(shared),
        is_tied=any(names_one_node(each) for _, mount in mounts for each in mount.choices),
    )


def _foreign(question: Question, mount: Mount, pod: Pod) -> Status | None:
    if mount.owner is None or (mount.owner[0] == pod.name and (pod.uid is None or mount.owner[1] in (None, pod.uid))):
        return None
    return Status("Held", f"PersistentVolumeClaim {name_in(question.reference or '')} was not made for pod {pod.name}")
