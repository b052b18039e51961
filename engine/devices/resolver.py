"""Stands between the reader and the engine, and does the joins that devices need.

The engine gets no slices, classes or claims: only nodes with devices, and shapes with cards. Each rewritten object
remembers the topics that it read, and is rewritten when one is touched, so order and batching do not matter.
"""

import copy
from collections.abc import Collection, Iterable, KeysView, Mapping, Sequence

from ..model.rows import Claim, DeviceClass, DeviceSlice, DeviceTaint, Gang, Key, Node, Pod, Row, Shape, source_key
from . import mechanisms
from .catalog import SLICES, Catalog, Topic, link, shapes_of, uncovered
from .demand import Demand, Fences, fenced, names_mechanisms, stand_in_key
from .kinds import CLAIM
from .selection import Selection
from .supply import Supply, Test

Objects = Mapping[Key, tuple[Row, ...]]

_CONSUMED = frozenset((Claim, DeviceClass, DeviceSlice, DeviceTaint))
#: A new test rewrites every node, so this many are kept for their next user.
_IDLE_TESTS = 16
_TESTS: Topic = ("tests",)


def _needs_joins(rows: Iterable[Row]) -> bool:
    for row in rows:
        if type(row) is Node:
            if mechanisms.LABEL in row.labels:
                return True
        elif type(row) is Pod:
            if row.shape.claims or (row.shape.cards is not None and row.shape.cards.selector):
                return True
        elif type(row) is Gang:
            for each in row.pod_sets:
                if each.shape.claims or (each.shape.cards is not None and each.shape.cards.selector):
                    return True
        elif type(row) in _CONSUMED:
            return True
    return False


def _may_be_fenced(row: Row) -> bool:
    return any(not names_mechanisms(shape) for shape in shapes_of(row))


def unused(rows: Sequence[Row], gpu: str) -> Sequence[Row]:
    """The engine's rows for a cluster on which nothing runs."""
    return DeviceResolver(gpu).change([row for row in rows if type(row) not in (Pod, Gang, Claim)], (), {})[0]


class DeviceResolver:
    def __init__(self, gpu: str) -> None:
        self._gpu = gpu
        self._clear()

    def _clear(self) -> None:
        #: The given rows of every object that takes part in a join, or that the engine has in another form.
        self._catalog = Catalog()
        self._watchers: dict[Topic, set[Key]] = {}
        self._watched: dict[Key, frozenset[Topic]] = {}
        #: For each test, the slices in which it selects a device that can be allocated, and those with only others.
        self._tests: dict[Test, tuple[set[str], dict[str, str]]] = {}
        #: The nodes that cannot answer a request for the GPU resource, and those that also answer claims.
        self._foreign: set[Key] = set()
        self._mixed: set[Key] = set()

    def keys(self) -> KeysView[Key]:
        """The objects that it knows, of which the engine may not."""
        return self._catalog.objects.keys()

    def copy(self) -> "DeviceResolver":
        twin = copy.copy(self)
        twin._catalog, twin._watched = self._catalog.copy(), dict(self._watched)
        twin._watchers = {topic: set(keys) for topic, keys in self._watchers.items()}
        twin._tests = {test: (set(good), dict(bad)) for test, (good, bad) in self._tests.items()}
        twin._foreign, twin._mixed = set(self._foreign), set(self._mixed)
        return twin

    def fenced(self, shape: Shape) -> Shape:
        """A shape without claims as the engine would get it in a pod."""
        return fenced(shape, self._gpu, self._fences())

    def change(
        self, rows: Sequence[Row], deleted: Collection[Key], known: Objects
    ) -> tuple[Sequence[Row], Collection[Key]]:
        """The change to give to the engine, whose present objects are `known`."""
        if not self._catalog.objects and not _needs_joins(rows):
            return rows, deleted
        given: dict[Key, tuple[Row, ...]] = dict.fromkeys(deleted, ())
        for row in rows:
            key = source_key(row)
            given[key] = (*given.get(key, ()), row)
        before: dict[Key, tuple[Row, ...]] = {}
        try:
            result = self._changed(given, known, before)
        except BaseException:
            # All else derives from the given rows.
            objects = self._catalog.objects | before
            self._clear()
            self._changed(objects, known, {})
            raise
        return [row for each in result.values() for row in each], [key for key, each in result.items() if not each]

    def _changed(self, given: Objects, known: Objects, before: dict[Key, tuple[Row, ...]]) -> Objects:
        catalog, fences = self._catalog, self._fences()
        result: dict[Key, tuple[Row, ...]] = {}
        stale = set(given)
        touched: set[Topic] = set()

        def original(key: Key) -> tuple[Row, ...]:
            return catalog.objects.get(key) or (given[key] if key in given else known.get(key, ()))

        def rewrite(keys: Iterable[Key], rewriter: Demand | Supply) -> None:
            for key in keys:
                rows = original(key)
                found, is_kept = self._rewritten(key, rows, rewriter)
                result[key] = tuple(row for row in found if key.kind != CLAIM or type(row) is not Pod)
                if key.kind == CLAIM:
                    result[stand_in_key(key)] = tuple(row for row in found if type(row) is Pod)
                if is_kept != (key in catalog.objects):
                    # Such rows are under no topic, so nothing else is affected.
                    before.setdefault(key, catalog.objects.get(key, ()))
                    catalog.put(key, rows if is_kept else ())

        for key, rows in given.items():
            if key in catalog.objects or _needs_joins(rows):
                before[key] = catalog.objects.get(key, ())
                touched.update(catalog.put(key, rows))
        slices = {
            key.name: catalog.get(DeviceSlice, key)
            for key, old in before.items()
            if any(type(row) is DeviceSlice for row in (*old, *given[key]))
        }
        touched.update(self._note_slices(slices))
        for topic in touched:
            stale.update(self._watchers.get(topic, ()))
            if isinstance(topic, tuple) and len(topic) == 2 and topic[0] == "slices of":
                stale.add(Key("Node", "", topic[1]))
        nodes = {key for key in stale if key.kind == "Node"}
        tests = set(self._tests)
        rewrite(sorted(stale - nodes), Demand(catalog, self._gpu, self._use, fences))
        self._forget_idle_tests()
        if tests != self._tests.keys():
            nodes.update(self._watchers.get(_TESTS, ()))
        rewrite(sorted(nodes), Supply(catalog, self._gpu, self._tests))
        if self._fences() != fences:
            # Objects whose shapes already say which nodes serve them, such as stand-ins, do not change.
            users = [key for key in known.keys() | given.keys() if any(map(_may_be_fenced, original(key)))]
            rewrite(sorted(users), Demand(catalog, self._gpu, self._use, self._fences()))
        return result

    def _fences(self) -> Fences:
        return Fences(bool(self._foreign), bool(self._mixed))

    def _rewritten(self, key: Key, rows: tuple[Row, ...], rewriter: Demand | Supply) -> tuple[tuple[Row, ...], bool]:
        """An object's rows for the engine, and whether the given ones must be kept."""
        read: set[Topic] = set()
        self._catalog.read = read
        found: list[Row] = []
        mechanism = None
        for row in rows:
            if type(row) is Node and isinstance(rewriter, Supply):
                found += (made := rewriter.rows(row))
                mechanism = made[0].labels.get(mechanisms.LABEL) if type(made[0]) is Node else None
            elif isinstance(row, Pod | Gang) and isinstance(rewriter, Demand):
                found += rewriter.rows(row)
            elif type(row) is Claim and isinstance(rewriter, Demand):
                found += rewriter.stand_in(key, row)
            elif type(row) not in _CONSUMED:
                found.append(row)
        if isinstance(rewriter, Supply):
            (self._foreign.add if mechanism in mechanisms.WITHOUT_RESOURCE else self._foreign.discard)(key)
            (self._mixed.add if mechanism in mechanisms.MIXED else self._mixed.discard)(key)
            # A node without slices need not watch for them: a slice names its node.
            read.discard(("slices of", key.name))
            if mechanism:
                read.add(_TESTS)
        self._watch(key, frozenset(read))
        return tuple(found), bool(read) or tuple(found) != rows or _needs_joins(rows)

    def _watch(self, key: Key, topics: frozenset[Topic]) -> None:
        old = self._watched.pop(key, frozenset())
        for topic in old ^ topics:
            link(self._watchers, topic, key, topic in topics)
        if topics:
            self._watched[key] = topics

    def _use(self, test: Test) -> str | None:
        if test not in self._tests:
            self._tests[test] = set(), {}
            if isinstance(test, Selection):
                for each in self._catalog.all(DeviceSlice, SLICES):
                    self._note_reach(test, each.name, each)
                self._catalog.read.discard(SLICES)
        self._catalog.read.add(test)
        return self._verdict(test)

    def _verdict(self, test: Test) -> str | None:
        good, bad = self._tests[test]
        return None if good else min(bad.values(), default=None)

    def _note_slices(self, slices: Mapping[str, DeviceSlice | None]) -> list[Topic]:
        """Returns the tests whose verdicts change."""
        changed: list[Topic] = []
        for test in self._tests if slices else ():
            if isinstance(test, Selection):
                verdict = self._verdict(test)
                for name, source in slices.items():
                    self._note_reach(test, name, source)
                if self._verdict(test) != verdict:
                    changed.append(test)
        return changed

    def _note_reach(self, test: Selection, name: str, source: DeviceSlice | None) -> None:
        good, bad = self._tests[test]
        good.discard(name)
        bad.pop(name, None)
        for offer in source.devices if source else ():
            if source and test.selects(source.driver, offer):
                if (cause := uncovered(source, offer)) is None:
                    good.add(name)
                    return
                bad.setdefault(name, cause)

    def _forget_idle_tests(self) -> None:
        idle = [test for test in self._tests if test not in self._watchers]
        for place, test in enumerate(reversed(idle)):
            # Tolerations make tainted cards count, which must not outlast their user.
            if place >= _IDLE_TESTS or (isinstance(test, Selection) and test.tolerations):
                del self._tests[test]
