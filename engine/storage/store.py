"""Every row that has been applied, and who refers to whom."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ..model.rows import Gang, Key, Node, Notice, PlainKey, Pod, Row, plain_key
from .forking import Mutable

#: A namespace and a reference.
Id = tuple[str, str]
#: The rows of each object.
Objects = dict[PlainKey, tuple[Row, ...]]
Target = TypeVar("Target")
AnyRow = TypeVar("AnyRow", bound=Row)


def id_of(row: Row) -> Id:
    return row.namespace, f"{row.kind}/{row.name}"


def name_in(reference: str) -> str:
    return reference.partition("/")[2]


def kind_in(reference: str) -> str:
    return reference.partition("/")[0]


def link(referrers: dict[Target, set[Id]], target: Target, referrer: Id, present: bool) -> None:
    """Add to, or take from, an index that keeps no empty sets."""
    known = referrers.get(target)
    if known is None:
        if present:
            referrers[target] = {referrer}
    elif present:
        known.add(referrer)
    else:
        known.discard(referrer)
        if not known:
            del referrers[target]


class RowsByTable(NamedTuple):
    """Rows that have entered the store, or rows that have left it."""

    pods: dict[Id, Pod]
    gangs: list[Id]
    nodes: list[Node]
    others: list[Row]
    #: The gangs without a row that these pods were the first, or the last, to describe.
    implied: list[Id]


def by_object(rows: Sequence[Row], deleted: Iterable[Key]) -> Objects:
    keys = list(map(plain_key, rows))
    objects: Objects = dict(zip(keys, zip(rows), strict=True))
    if len(objects) < len(rows):
        objects = {}
        for key, row in zip(keys, rows, strict=True):
            objects[key] = (*objects[key], row) if key in objects else (row,)
    return dict.fromkeys(deleted, ()) | objects if deleted else objects


class Store(Mutable):
    """Owns the rows, by the object that each came from. Everything else in the engine is derived from `objects`."""

    def __init__(self) -> None:
        self.objects: Objects = {}
        self.gangs: dict[Id, Gang] = {}
        self.pods: dict[Id, Pod] = {}
        #: The gang rows and the pods that name a gang, whether it exists or not.
        self.gangs_naming: dict[Id, set[Id]] = {}
        self.pods_naming: dict[Id, set[Id]] = {}
        #: The pods that describe a gang that has no row.
        self.implying: dict[Id, set[Id]] = {}
        self.kinds: Counter[str] = Counter()
        self.notices: set[tuple[str, str, str, str]] = set()
        #: Rises whenever a notice comes or goes.
        self.notices_version = 0
        self._tables: dict[type[Row], dict[Id, Row]] = {}
        self._in_namespace: dict[tuple[type[Row], str], set[Id]] = {}

    def replace(self, objects: Objects) -> tuple[list[Row], list[Row]]:
        """Give objects new rows, or none. Returns the rows that went and those that came, to pass to `index`."""
        known = self.objects
        gone: list[Row] = []
        come: list[Row] = []
        for key, new in objects.items():
            if (old := known.get(key, ())) != new:
                gone += old
                come += new
                if new:
                    known[key] = new
                else:
                    del known[key]
        return gone, come

    def index(self, rows: list[Row], present: bool) -> RowsByTable:
        found = RowsByTable({}, [], [], [], [])
        pods, gangs, nodes, others, _ = found
        for row in rows:
            if type(row) is Pod:
                pods[row.namespace, f"{row.kind}/{row.name}"] = row
            elif type(row) is Node:
                nodes.append(row)
            elif type(row) is Gang:
                gangs.append(identity := id_of(row))
                self._index_gang(identity, row, present)
            else:
                others.append(row)
                self._index_other(row, present)
        if pods:
            self._index_pods(found, present)
        return found

    def _index_gang(self, identity: Id, row: Gang, present: bool) -> None:
        if present:
            self.gangs[identity] = row
        else:
            self.gangs.pop(identity, None)
        for reference in (row.owner, row.group, row.replaces):
            if reference:
                link(self.gangs_naming, (row.namespace, reference), identity, present)

    def _index_pods(self, found: RowsByTable, present: bool) -> None:
        for identity, row in found.pods.items():
            if present:
                self.pods[identity] = row
            else:
                del self.pods[identity]
            if row.group:
                link(self.pods_naming, (row.namespace, row.group), identity, present)
            for reference in row.owners:
                link(self.pods_naming, (row.namespace, reference), identity, present)
            if row.implied:
                existed = (gang := implied_id(row)) in self.implying
                link(self.implying, gang, identity, present)
                if existed != (gang in self.implying):
                    found.implied.append(gang)

    def _index_other(self, row: Row, present: bool) -> None:
        if type(row) is Notice:
            self.notices_version += 1
            (self.notices.add if present else self.notices.discard)((row.kind, row.namespace, row.name, row.message))
            return
        table = self._tables.setdefault(type(row), {})
        self.kinds[row.kind] += 1 if present else -1
        link(self._in_namespace, (type(row), row.namespace), id_of(row), present)
        if present:
            table[id_of(row)] = row
        else:
            table.pop(id_of(row), None)

    def find(self, table: type[AnyRow], namespace: str, reference: str) -> AnyRow | None:
        rows = self._tables.get(table, {})
        row = rows.get((namespace, reference)) or rows.get(("", reference))
        return row if isinstance(row, table) else None

    def all(self, table: type[AnyRow]) -> Iterator[AnyRow]:
        """In the order of their names, so that the order of input never shows."""
        rows = self._tables.get(table, {})
        return (row for identity in sorted(rows) if isinstance(row := rows[identity], table))

    def all_in(self, table: type[AnyRow], namespace: str) -> Iterator[AnyRow]:
        """Those of one namespace, in the same order."""
        identities = sorted(self._in_namespace.get((table, namespace), ()))
        return (row for identity in identities if isinstance(row := self._tables[table][identity], table))


def implied_id(pod: Pod) -> Id:
    if pod.group or not pod.implied:
        return pod.namespace, pod.group or f"{pod.kind}/{pod.name}"
    return pod.namespace, f"{pod.implied.kind}/{pod.implied.name}"
