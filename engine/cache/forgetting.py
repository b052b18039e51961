"""Takes back assumed bindings, nominations and evictions."""

from collections.abc import Iterable

import numpy as np

from ...kernels import records
from ..gangs.assumptions import Hold
from ..gangs.info import Loaded
from ..storage.store import Id
from .cache import State


def _placeholders(state: State, loaded: Loaded) -> dict[str, tuple[str, int]]:
    """The pod set and rank of each placeholder, by its name."""
    texts, found, index = state.arrays.texts, {}, loaded.first_pod
    for pod_set, member in loaded.members:
        for rank in member.ranks:
            if member.pod is None:
                number = texts.number[index]
                found[texts.name[index] + (str(number) if number >= 0 else "")] = (pod_set, rank)
            index += 1
    return found


def _victims_of(state: State, gangs: set[int]) -> list[Id]:
    pods, texts = state.arrays.pods.rows, state.arrays.texts
    victims = np.flatnonzero((pods["state"] == records.LEAVING) & np.isin(pods["preemptor"], list(gangs)))
    return [(texts.namespace[index], f"Pod/{texts.name[index]}") for index in victims]


def forget(state: State, pods: Iterable[tuple[str, str, str | None]]) -> None:
    """A nomination goes as a whole, and those of its victims that are still running stop counting as evicted."""
    loader, carried = state.loader, state.loader.carried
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
                names[each] = _placeholders(state, loader.loaded[each])
            if name in names[each]:
                stand_ins.append((each, names[each][name]))
    roots = sorted({*real.values(), *(root for root, _ in stand_ins)})
    members = {root: loader.loaded[root] for root in roots}
    for root in roots:
        loader.unload(root)
    dropped: list[tuple[Id, Hold | None]] = [(root, carried.pods.pop(pod, None)) for pod, root in real.items()]
    dropped += [(root, carried.gangs[root].placeholders.pop(key, None)) for root, key in stand_ins]
    withdrawn = {root for root, hold in dropped if hold and hold.state == records.NOMINATED}
    for root in withdrawn:
        _drop_nominations(state, members[root])
    if withdrawn:
        gangs = {members[root].index for root in withdrawn}
        for victim in _victims_of(state, gangs):
            loader.unload(loader.root_of_pod(victim) or victim)
        carried.pods = {
            pod: hold
            for pod, hold in carried.pods.items()
            if hold.state != records.LEAVING or hold.preemptor not in gangs
        }
    state.sync()


def _drop_nominations(state: State, loaded: Loaded) -> None:
    carried = state.loader.carried
    past = carried.gangs[loaded.id]
    past.placeholders = {key: hold for key, hold in past.placeholders.items() if hold.state != records.NOMINATED}
    for pod in loaded.pods:
        hold = carried.pods.get((pod.namespace, f"Pod/{pod.name}"))
        if hold and hold.state == records.NOMINATED:
            del carried.pods[pod.namespace, f"Pod/{pod.name}"]
