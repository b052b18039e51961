"""Takes back assumed bindings, nominations and evictions."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from msgspec import structs

from ...kernels import records
from ..gangs.assumptions import AssumedPod, Assumptions
from ..gangs.info import GangInfo
from ..storage.store import Id, id_of
from .cache import Cache

#: A pod's namespace and name, and the name of its gang if that is known.
PodName = tuple[str, str, str | None]


def _placeholders(cache: Cache, info: GangInfo) -> dict[str, tuple[str, int]]:
    """The pod set and rank of each placeholder, by its name."""
    texts, found, index = cache.arrays.texts, {}, info.first_pod
    for pod_set, member in info.members:
        for rank in member.ranks:
            if member.pod is None:
                found[texts.name_of(index)] = (pod_set, rank)
            index += 1
    return found


def _victims_of(cache: Cache, gangs: set[int]) -> list[Id]:
    pods, texts = cache.arrays.pods.rows, cache.arrays.texts
    victims = np.flatnonzero((pods["state"] == records.LEAVING) & np.isin(pods["preemptor"], list(gangs)))
    return [(texts.namespace[index], f"Pod/{texts.name[index]}") for index in victims]


def forget(cache: Cache, pods: Iterable[PodName]) -> None:
    """A nomination goes as a whole, and those of its victims that are still running stop counting as evicted."""
    loader = cache.loader
    real, placeholders = _find(cache, pods)
    infos = {root: loader.info(root) for root in sorted({*real.values(), *(root for root, _ in placeholders)})}
    for root in infos:
        loader.unload(root)
    known = loader.assumptions
    dropped = [(root, known.pods.get(pod)) for pod, root in real.items()]
    dropped += [(root, known.gangs[root].placeholders.get(key)) for root, key in placeholders]
    withdrawn = {root for root, assumed in dropped if assumed and assumed.state == records.NOMINATED}
    preemptors = {infos[root].index for root in withdrawn}
    for victim in _victims_of(cache, preemptors) if preemptors else ():
        loader.unload(loader.root_of_pod(victim) or victim)
    nominees = {id_of(pod) for root in withdrawn for pod in infos[root].pods}

    def kept(pod: Id, assumed: AssumedPod) -> AssumedPod | None:
        if assumed.state == records.LEAVING and (pod in real or assumed.preemptor in preemptors):
            if loader.is_bound_or_ending(pod):
                return None
            # The binding that an earlier plan gave it still stands.
            return structs.replace(assumed, state=records.ASSUMED, preemptor=-1)
        return None if pod in real or (assumed.state == records.NOMINATED and pod in nominees) else assumed

    kept_pods = {pod: found for pod, assumed in known.pods.items() if (found := kept(pod, assumed))}
    kept_gangs = {
        root: replace(gang, placeholders={
            key: assumed
            for key, assumed in gang.placeholders.items()
            if (root, key) not in placeholders and not (assumed.state == records.NOMINATED and root in withdrawn)
        })
        for root, gang in known.gangs.items()
    }  # fmt: skip
    # In one step, so that an interrupt cannot leave half a nomination.
    loader.assumptions = Assumptions(kept_pods, kept_gangs, known.cards)
    cache.sync()


def _find(cache: Cache, pods: Iterable[PodName]) -> tuple[dict[Id, Id], set[tuple[Id, tuple[str, int]]]]:
    """The pods that exist, each with its gang, and the placeholders, by gang, pod set and rank."""
    loader = cache.loader
    real: dict[Id, Id] = {}
    placeholders = set()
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
                placeholders.add((each, names[each][name]))
    return real, placeholders
