"""A fork of the engine in which changes can be tried and undone, and chosen gangs can be given a turn alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from ..engine.cache.cache import Cache
from ..engine.engine import Engine
from ..engine.errors import InputError
from ..engine.gangs.info import GangInfo
from ..engine.gangs.members import Member
from ..engine.model.rows import Key, Pod, Row, short_kind, source_key
from ..engine.plan.snapshot import Snapshot, take_snapshot
from ..engine.storage.arrays import Array, Arrays
from ..engine.storage.store import Id, id_of, kind_in
from ..engine.storage.undo import UndoLog
from ..kernels import what_if
from ..kernels.core import Kernel

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Sandbox:
    """Owns a fork, and the log that undoes trials in it. Every change to the fork goes through these methods."""

    def __init__(self, fork: Engine, now: float | None = None) -> None:
        self.engine = fork
        self.engine.compacts = False
        self.cache.loader.stop_updating_in_place()
        self.cache.sync()
        self.engine.advance(now)
        self._log: UndoLog | None = None
        #: The savepoint from which the fork has not changed, if there is one.
        self._savepoint: int | None = None

    def __del__(self) -> None:
        if self._log:
            self._log.close()

    def _start_log(self) -> UndoLog:
        """Undoing reads every array, so the largest are cut to what is in use."""
        self.arrays.pods.trim()
        self.arrays.marks.trim()
        self.engine.reset_kernel(often=True)
        return UndoLog(self.engine)

    @contextmanager
    def trial(self) -> Iterator[Callable[[], None]]:
        """Whatever changes in the block is undone at its end, or earlier by the function that this gives."""
        log = self._log = self._log or self._start_log()
        savepoint = self._savepoint = log.save() if self._savepoint is None else self._savepoint

        def undo() -> None:
            if self._savepoint != savepoint:
                log.restore(savepoint)
                self.engine.reset_kernel(often=True)
                self._savepoint = savepoint

        yield undo
        undo()

    def change(
        self,
        operation: Callable[Concatenate[Kernel, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Run one of the operations of `what_if`."""
        self._savepoint = None
        return operation(self.cache.kernel, *args, **kwargs)

    @property
    def cache(self) -> Cache:
        return self.engine.cache

    @property
    def arrays(self) -> Arrays:
        return self.engine.cache.arrays

    @property
    def pods(self) -> Array:
        """The pod records, to read. Only `what_if` may change them."""
        pods = self.arrays.pods.rows[: self.arrays.pods.size]
        pods.flags.writeable = False
        return pods

    def info(self, root: Id) -> GangInfo:
        return self.cache.loader.loaded[root]

    def pod_id(self, index: int) -> Id:
        texts = self.arrays.texts
        return texts.namespace[index], f"Pod/{texts.name_of(index)}"

    def gang_of(self, pod: Pod) -> GangInfo:
        root = self.cache.loader.root_of_pod(id_of(pod))
        assert root
        return self.info(root)

    def put(self, rows: Iterable[Row] = (), deleted: Iterable[Key] = ()) -> None:
        """Replace single rows, keeping any others that come from the same objects."""
        objects: dict[Key, dict[tuple[type[Row], str], Row]] = {}
        for row in rows:
            key = source_key(row)
            if key not in objects:
                objects[key] = {(type(each), each.name): each for each in self.engine.store.objects.get(key, ())}
            objects[key][type(row), row.name] = row
        self._savepoint = None
        self.engine.change([row for each in objects.values() for row in each.values()], deleted)

    def drop(self, pods: Iterable[int]) -> None:
        """Make pod records vanish without replacements, until their gang is next loaded."""
        self.change(what_if.drop_pods, np.fromiter(pods, np.int32))

    def room(self, request: int, emptied: bool = False) -> Array:
        """How many pods of a request each node holds, going by its resources and cards alone."""
        return what_if.room(self.cache.kernel, request, emptied).astype(np.int64)

    def whole_cycle(self) -> tuple[Array, Array, Array, Array]:
        self.change(what_if.start_over, self.engine.now)
        return self.engine.cycle(None)

    def cycle(self, gangs: Sequence[int] | Array) -> Snapshot:
        """A cycle for these gang records alone."""
        self.change(what_if.start_over, self.engine.now)
        return take_snapshot(self.cache, *self.engine.run(np.array(gangs, np.int32)), self.engine.now)

    def turn(self, gangs: Sequence[int] | Array, preempt: bool = False) -> Snapshot:
        """The same, but no queue is strict, and nothing is reserved or released."""
        settings = self.change(what_if.relax_policy, preempt)
        snapshot = self.cycle(gangs)
        self.change(what_if.restore_policy, settings)
        return snapshot

    def find(self, name: str) -> Id:
        """The gang that `[NAMESPACE/]NAME` stands for: its own name, or that of one of its objects or pods."""
        namespace, _, bare = name.rpartition("/")
        loader = self.cache.loader
        inside = [each for root, each in loader.loaded.items() if not namespace or root[0] == namespace]
        suffix = f"/{bare}"
        found = [each.id for each in inside if each.id[1].endswith(suffix)] or [
            each.id for each in inside if self._has_part(each, bare)
        ]
        waiting = [root for root in found if loader.loaded[root].order]
        found = [root for root in found if root[0] == "default"] or found
        found = [root for root in found if root in waiting] or found
        if not found:
            raise InputError(f"{name}: there is no such gang or pod")
        if len(found) > 1:
            titles = ", ".join(sorted(f"{short_kind(kind_in(each))} {space}/{bare}" for space, each in found)[:5])
            raise InputError(f"{name}: it could mean {titles}; give the namespace, or the name of one of its pods")
        return found[0]

    def _has_part(self, info: GangInfo, name: str) -> bool:
        if any(pod.name == name for pod in info.pods) or any(each.endswith(f"/{name}") for _, each in info.gangs):
            return True
        planned = range(info.first_pod, info.first_pod + info.pod_count) if info.order else ()
        return any(self.pod_id(index)[1] == f"Pod/{name}" for index in planned)

    def waits(self, root: Id) -> bool:
        """Whether a cycle would list the gang."""
        info = self.info(root)
        if not info.order:
            return False
        gang = self.arrays.gangs.rows[info.index]
        return bool(gang["blocked"] > 0 or gang["promised"] or self.arrays.parts.rows["waiting"][gang["root"]])

    def starts(self, root: Id) -> bool:
        """Give a gang a turn. True if any pod of it gets room."""
        return bool(self.turn([self.info(root).index]).bindings.table.num_rows)

    def would_start(self, root: Id) -> bool:
        with self.trial():
            return self.starts(root)


def records_of(info: GangInfo) -> Iterator[tuple[int, str, Member]]:
    """The index, pod set and member of each of a gang's pod records."""
    index = info.first_pod
    for pod_set, member in info.members:
        for _ in member.ranks:
            yield index, pod_set, member
            index += 1
