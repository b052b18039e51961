"""Changes to one gang's objects, which can be made in any sandbox."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from ...engine.gangs.members import PodSetMembers
from ...engine.model.rows import Gang, Key, Locality, Pod, PodSet, Row, Shape, source_key
from ...engine.storage.store import Id
from ...kernels import records
from ..sandbox import Sandbox

Edit = Callable[[Sandbox], None]


class Remedy(NamedTuple):
    kind: str
    text: str
    edit: Edit
    #: The pods or gangs that it concerns, as `namespace/name`.
    subjects: tuple[str, ...] = ()


@contextmanager
def edited(box: Sandbox, remedies: Iterable[Remedy]) -> Iterator[None]:
    """A trial that begins with some remedies."""
    with box.trial():
        for remedy in remedies:
            remedy.edit(box)
        yield


def smallest(works: Callable[[int], bool], guess: int, most: int) -> int | None:
    """The least positive number that works, if more never hurts. A right guess costs two tries."""
    low, high = 0, max(1, min(guess, most))
    while not works(high):
        if high >= most:
            return None
        low, high = high, min(2 * high, most)
    probe = high - 1
    while high - low > 1:
        low, high = (low, probe) if works(probe) else (probe, high)
        probe = (low + high) // 2
    return high


def of_gang(
    root: Id,
    *,
    gang: Callable[[Gang], Gang] = lambda row: row,
    pod_set: Callable[[PodSet], PodSet] = lambda row: row,
    pod: Callable[[Pod], Pod] = lambda row: row,
) -> Edit:
    """Rewrites the gang's rows and templates, their pod sets, and its pods."""

    def whole(row: Gang) -> Gang:
        return gang(replace(row, pod_sets=tuple(map(pod_set, row.pod_sets))))

    def edit(box: Sandbox) -> None:
        info, known = box.info(root), box.engine.store.gangs
        rows: list[Row] = [whole(known[each]) for each in (*info.gangs, *info.templates) if each in known]
        rows += [pod(replace(each, implied=each.implied and whole(each.implied))) for each in info.pods]
        box.put(rows)

    return edit


def of_shapes(root: Id, change: Callable[[Shape], Shape]) -> Edit:
    return of_gang(
        root,
        pod_set=lambda row: replace(row, shape=change(row.shape)),
        pod=lambda row: row if row.node else replace(row, shape=change(row.shape)),
    )


def of_localities(root: Id, change: Callable[[Locality], Locality]) -> Edit:
    def changed(locality: Locality | None) -> Locality | None:
        return locality and change(locality)

    def gang(row: Gang) -> Gang:
        groups = tuple(replace(each, locality=changed(each.locality)) for each in row.subgroups)
        return replace(row, locality=changed(row.locality), subgroups=groups)

    return of_gang(
        root,
        gang=gang,
        pod_set=lambda row: replace(row, locality=changed(row.locality)),
        pod=lambda row: replace(row, locality=changed(row.locality)),
    )


def without_levels(root: Id) -> Remedy:
    edit = of_localities(root, lambda each: replace(each, required=None, preferred=None, slices=()))
    return Remedy("level", "drop its topology levels", edit)


def without_gang_rules(root: Id) -> Remedy:
    edit = of_gang(root, gang=lambda row: replace(row, anti_affinity=()))
    return Remedy("rule", "drop its anti-affinity to other gangs", edit)


def without_queue(root: Id) -> Remedy:
    edit = of_gang(root, gang=lambda row: replace(row, queue=None, assignments=()))
    return Remedy("spec", "take it out of its queue", edit)


def shrunk(root: Id, pod_set: PodSetMembers, size: int, by: int) -> Edit:
    """Takes `by` waiting pods off one pod set of a gang that has `size` pods in all."""
    subgroup, _, name = pod_set.name.rpartition("/")
    left = sum(len(member.ranks) for member in pod_set.members) - by
    waiting = [member.pod for member in pod_set.members if member.state == records.WAITING for _ in member.ranks]
    deleted: list[Key] = [source_key(pod) for pod in waiting[len(waiting) - by :] if pod]

    def smaller(row: PodSet) -> PodSet:
        minimum = None if row.minimum is None else min(row.minimum, left)
        return (
            replace(row, count=min(row.count, left + pod_set.discounted), minimum=minimum) if row.name == name else row
        )

    def gang(row: Gang) -> Gang:
        mine = not subgroup or row.name == subgroup
        return replace(
            row,
            pod_sets=tuple(map(smaller, row.pod_sets)) if mine else row.pod_sets,
            minimum=row.minimum and min(row.minimum, left if subgroup and mine else size - by),
            set_minimums=tuple((key, min(count, left) if key == name else count) for key, count in row.set_minimums),
            minimum_resources=(),
        )

    def edit(box: Sandbox) -> None:
        of_gang(root, gang=gang)(box)
        box.put(deleted=deleted)

    return edit
