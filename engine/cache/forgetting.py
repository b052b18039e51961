"""Takes back assumed bindings, nominations and evictions."""

from collections.abc import Iterable

import numpy as np

from ...kernels import records
from ..gangs.assumptions import AssumedPod
from ..gangs.info import GangInfo
from ..storage.store import Id
from .cache import Cache


def _placeholders(cache: Cache, info: GangInfo) -> dict[str, tuple[str, int]]:
    """The pod set and rank of each placeholder, by its name."""
    texts, found, index = cache.arrays.texts, {}, info.first_pod
    for pod_set, member in info.members:
        for rank in member.ranks:
            if member.pod is None:
                number = texts.number[index]
                found[texts.name[index] + (str(number) if number >= 0 else "")] = (pod_set, rank)
            index += 1
    return found


def _victims_of(cache: Cache, gangs: set[int]) -> list[Id]:
    pods, texts = cache.arrays.pods.rows, cache.arrays.texts
    victims = np.flatnonzero((pods["state"] == records.LEAVING) & np.isin(pods["preemptor"], list(gangs)))
    return [(texts.namespace[index], f"Pod/{texts.name[index]}") for index in victims]


def forget(cache: Cache, pods: Iterable[tuple[str, str, str | None]]) -> None:
    """A nomination goes as a whole, and those of its victims that are still running stop counting as evicted."""
    loader, assumptions = cache.loader, cache.loader.assumptions
    real: dict[Id, Id] = {}
    stand_ins: list[tuple[Id, tuple[str, int]]] = []
    names: dict[Id, dict[str, tuple[str, int]]] = {}
    for namespace, name, gang in pods:
        if root := loader.root_of_pod((namespace, f"Pod/{name}")):
            real[namespace, f"Pod/{name}"] = root
        if gang:
            roots = loader.roots_named(namespace, gang)
        else:
            roots = [] if root else [each for each in loader.loaded if each[0] == namespace]
        for each in roots:
            if each not in names:
                names[each] = _placeholders(cache, loader.info(each))
            if name in names[each]:
                stand_ins.append((each, names[each][name]))
    roots = sorted({*real.values(), *(root for root, _ in stand_ins)})
    members = {root: loader.info(root) for root in roots}
    for root in roots:
        loader.unload(root)
    dropped: list[tuple[Id, AssumedPod | None]] = [
        (root, assumptions.pods.pop(pod, None)) for pod, root in real.items()
    ]
    dropped += [(root, assumptions.gangs[root].placeholders.pop(key, None)) for root, key in stand_ins]
    withdrawn = {root for root, assumed in dropped if assumed and assumed.state == records.NOMINATED}
    for root in withdrawn:
        _drop_nominations(cache, members[root])
    if withdrawn:
        gangs = {members[root].index for root in withdrawn}
        for victim in _victims_of(cache, gangs):
            loader.unload(loader.root_of_pod(victim) or victim)
        assumptions.pods = {
            pod: assumed
            for pod, assumed in assumptions.pods.items()
            if assumed.state != records.LEAVING or assumed.preemptor not in gangs
        }
    cache.sync()


def _drop_nominations(cache: Cache, info: GangInfo) -> None:
    assumptions = cache.loader.assumptions
    previous = assumptions.gangs[info.id]
    previous.placeholders = {
        key: assumed for key, assumed in previous.placeholders.items() if assumed.state != records.NOMINATED
    }
    for pod in info.pods:
        assumed = assumptions.pods.get((pod.namespace, f"Pod/{pod.name}"))
        if assumed and assumed.state == records.NOMINATED:
            del assumptions.pods[pod.namespace, f"Pod/{pod.name}"]
