"""The scheduler's configuration file."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from ...engine.errors import InputError
from ...engine.model.rows import Requirement
from ..config_maps import SettingsFile
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields
from ..kubernetes.selectors import NOTHING
from ..mark_values import INT32_MAX
from .marks import NODE_GROUP, queue_reference

_KEY = "volcano-scheduler.conf"

#: For each action that evicts, its switch and the plugins that can name victims. Without one of those, it has none.
_EVICTING = {
    "preempt": ("enablePreemptable", {"priority", "gang", "conformance", "drf", "pdb", "cdp", "tdm", "extender"}),
    "reclaim": ("enableReclaimable", {"gang", "conformance", "proportion", "capacity", "pdb", "cdp", "extender"}),
}
#: Those that name victims for `gangpreempt` and `gangreclaim`, which no switch affects.
_GANG_EVICTING = frozenset(("priority", "gang", "conformance", "capacity"))
#: What gangpack does in any case, so naming it changes nothing and loses nothing.
_BUILT_IN_ACTIONS = frozenset(("enqueue", "allocate", "backfill", "preempt", "reclaim", "gangpreempt", "gangreclaim"))
_BUILT_IN_PLUGINS = frozenset(
    ("priority", "conformance", "pdb", "predicates", "network-topology-aware", "group-topology-affinity")
)


class _Tier(Fields):
    plugins: tuple[dict[str, Any], ...] = ()


class _ActionArguments(Fields):
    name: str = ""


class _Conf(Fields):
    actions: str = ""
    tiers: tuple[_Tier, ...] = ()
    configurations: tuple[_ActionArguments, ...] = ()


_CONF = msgspec.json.Decoder(_Conf)


class _Plugin:
    """One entry of a tier. Readers take out the switches and arguments that they use."""

    def __init__(self, entry: dict[str, Any]) -> None:
        self.switches = dict(entry)
        self.name = str(self.switches.pop("name", ""))
        self.arguments = self.switches.pop("arguments", None) or {}
        if not isinstance(self.arguments, dict):
            raise InputError(f"data[{_KEY}]: plugin {self.name}: arguments: expected an object")

    def argument(self, name: str, kind: type) -> Any:
        """Volcano ignores an argument of the wrong type, so such a one stays behind to be reported."""
        return self.arguments.pop(name) if type(self.arguments.get(name)) is kind else None

    def unused(self) -> Iterator[str]:
        for name, value in self.switches.items():
            # Every switch but this one is on by default.
            if value is not (name != "enableHierarchy"):
                yield f"{self.name} {name}"
        for name in self.arguments:
            yield f"{self.name} argument {name}"


def _read(file: Document) -> tuple[dict[str, Any], list[str]]:
    conf = decode(file, _CONF)
    actions = dict.fromkeys(filter(None, map(str.strip, conf.actions.split(","))))
    plugins = [_Plugin(entry) for tier in conf.tiers for entry in tier.plugins]
    choices: dict[str, Any] = {"drf": False, "node_restrictions": "off"}
    idle = [f"action {name}" for name in actions if name not in _BUILT_IN_ACTIONS]
    idle += [f"arguments of action {each.name}" for each in conf.configurations]
    for action, (switch, able) in _EVICTING.items():
        asked = {each.name for each in plugins if each.switches.get(switch) is not False} & able
        by_gang = f"gang{action}" in actions and any(each.name in _GANG_EVICTING for each in plugins)
        choices[action] = by_gang or (action in actions and bool(asked))
        choices[f"{action}_spares_minimum"] = "gang" in asked and not by_gang
        if "pdb" in asked and action in actions:
            choices["keep_budgets"] = True
        if not choices[action] and (action in actions or f"gang{action}" in actions):
            idle.append(f"action {action}, for which no plugin names victims")
    for plugin in plugins:
        if plugin.name in _READERS:
            choices |= _READERS[plugin.name](plugin)
        idle += (
            plugin.unused()
            if plugin.name in _READERS or plugin.name in _BUILT_IN_PLUGINS
            else [f"plugin {plugin.name}"]
        )
    if {"proportion", "capacity"} <= {plugin.name for plugin in plugins}:
        del choices["rules"]
        idle.append("plugins proportion and capacity, which exclude each other")
    return choices, [f"these have no effect here: {', '.join(idle)}"] if idle else []


FILE = SettingsFile("volcano_config_map", _KEY, _read)


def _quota_rules(plugin: _Plugin) -> dict[str, Any]:
    if plugin.name != "capacity":
        return {"rules": plugin.name}
    if plugin.switches.get("enableHierarchy") is True:
        del plugin.switches["enableHierarchy"]
    levels = plugin.argument("ancestorReclaimLevel", int) or 0
    return {"rules": plugin.name, "ancestor_reclaim_level": min(max(0, levels), INT32_MAX)}


def _gang(plugin: _Plugin) -> dict[str, Any]:
    for switch, _ in _EVICTING.values():
        plugin.switches.pop(switch, None)
    return {}


def _drf(plugin: _Plugin) -> dict[str, Any]:
    return {"drf": plugin.switches.pop("enableJobOrder", True) is not False}


def _node_groups(plugin: _Plugin) -> dict[str, Any]:
    if plugin.switches.pop("enablePredicate", True) is False:
        return {}
    is_strict = plugin.argument("strict", bool) is not False
    return {
        "node_restrictions": "inherited" if plugin.switches.pop("enableHierarchy", None) is True else "own",
        "unrestricted_nodes": NOTHING if is_strict else (Requirement(NODE_GROUP, "DoesNotExist"),),
    }


def _fair_share(plugin: _Plugin) -> dict[str, Any]:
    if plugin.switches.pop("enableJobOrder", True) is False:
        return {}
    names = (plugin.argument("fairshare.targetQueues", str) or "").split(",")
    choices = {
        "history": True,
        "history_resource": plugin.argument("fairshare.resourceKey", str) or None,
        "history_queues": tuple(queue_reference(name) for name in map(str.strip, names) if name) or None,
    }
    key = "fairshare.halfLifeMinutes"
    try:
        seconds = float(plugin.arguments[key]) * 60
    except (KeyError, TypeError, ValueError):
        return choices
    return choices | {"history_half_life": seconds} if 0 < seconds < math.inf and plugin.argument(key, str) else choices


_READERS: dict[str, Callable[[_Plugin], dict[str, Any]]] = {
    "proportion": _quota_rules,
    "capacity": _quota_rules,
    "gang": _gang,
    "drf": _drf,
    "nodegroup": _node_groups,
    "fairshare": _fair_share,
}
