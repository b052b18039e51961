"""Who mounts each claim."""

from collections.abc import Iterator
from typing import NamedTuple

from ..model.rows import Gang, Pod, VolumeTemplate
from ..storage.forking import Mutable
from ..storage.store import Id, RowsByTable, Store, link
from .catalog import CLAIM, POD, claim_name, has_volumes


def claim_of(template: VolumeTemplate, pod: str) -> str:
    """A reference to the claim that is made for the pod of this name."""
    return f"{CLAIM}/{claim_name(template, pod)}"


def series_of(claim: Id) -> Id:
    """The same for the claims of all pods of a StatefulSet."""
    return claim[0], claim[1].removesuffix("{index}").rstrip("0123456789") + POD


class _Use(NamedTuple):
    claim: Id
    #: How many of a gang's pods will mount it.
    pods: int


def _uses(row: Gang) -> Iterator[_Use]:
    for pod_set in () if row.finished else row.pod_sets:
        if not (pod_set.count and has_volumes(pod_set.shape)):
            continue
        yield from (_Use((row.namespace, each), pod_set.count) for each in pod_set.shape.volumes)
        for template in pod_set.shape.volume_templates:
            claim = (row.namespace, claim_of(template, pod_set.pod_name or ""))
            if POD not in template.claim:
                yield _Use(claim, pod_set.count)
            elif not template.ephemeral:
                yield _Use(series_of(claim), 1)


class Users(Mutable):
    """Owns, for each claim, the pods that mount it and the gangs whose pods will.

    Only claims that several pods share need tags. Without them, pods that each have their own claim stay alike.
    """

    def __init__(self, store: Store) -> None:
        #: The claims whose users have changed.
        self.changed: set[Id] = set()
        self._store = store
        self._pods: dict[Id, set[Id]] = {}
        self._gangs: dict[Id, set[Id]] = {}
        self._uses: dict[Id, tuple[_Use, ...]] = {}

    def notice(self, rows: RowsByTable, present: bool) -> None:
        for identity, pod in rows.pods.items():
            if (pod.shape.volumes or pod.shape.volume_templates) and pod.state in ("active", "terminating"):
                self._put_pod(identity, pod, present)
        gangs = self._store.gangs
        for identity in rows.gangs:
            if not present:
                self._link_gang(identity, self._uses.pop(identity, ()), False)
                continue
            for each in gangs[identity].pod_sets:
                if each.shape.volumes or each.shape.volume_templates:
                    self._uses[identity] = tuple(_uses(gangs[identity]))
                    self._link_gang(identity, self._uses[identity], True)
                    break

    def _put_pod(self, identity: Id, pod: Pod, present: bool) -> None:
        for reference in {*pod.shape.volumes, *(claim_of(each, pod.name) for each in pod.shape.volume_templates)}:
            claim = (pod.namespace, reference)
            link(self._pods, claim, identity, present)
            self.changed.add(claim)

    def _link_gang(self, identity: Id, uses: tuple[_Use, ...], present: bool) -> None:
        for use in uses:
            link(self._gangs, use.claim, identity, present)
            self.changed.add(use.claim)

    @staticmethod
    def read_by(claim: Id) -> tuple[Id, ...]:
        """The entries of `changed` that `is_shared` depends on."""
        return claim, ("", claim[1]), series_of(claim)

    def is_shared(self, claim: Id) -> bool:
        """False only if no two pods or placeholders mount it."""
        pods, gangs = self._pods.get(claim, ()), self._gangs.get(claim, ())
        # A runtime that has no namespace lends its pod sets to any number of gangs.
        if len(pods) > 1 or len(gangs) > 1 or ("", claim[1]) in self._gangs:
            return True
        pod = next((self._store.pods[each] for each in pods), None)
        for gang in gangs:
            row = self._store.gangs[gang]
            if sum(use.pods for use in self._uses[gang] if use.claim == claim) > 1 or not row.placeholders:
                return True
            if pod and not (gang[1] in pod.owners and pod.state == "active" and len(row.pod_sets) == 1):
                return True
        return pod is not None and series_of(claim) in self._gangs and not claim[1].endswith(f"-{pod.name}")
