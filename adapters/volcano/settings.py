"""The scheduler's ConfigMap."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import field

from ...engine.errors import InputError
from ...engine.model.rows import Notice, Problem, Requirement, Row, Settings
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Object, identified, readable_metadata
from ..kubernetes.selectors import NOTHING
from ..queue_fields import with_notices
from .marks import NODE_GROUP, queue_reference

_KEY = "volcano-scheduler.conf"
_MENTIONS_KEY = re.compile(re.escape(f'"{_KEY}"').encode())

_PREEMPTING = frozenset(("preempt", "gangpreempt"))
_RECLAIMING = frozenset(("reclaim", "gangreclaim"))
#: What gangpack does in any case, so naming it changes nothing and loses nothing.
_BUILT_IN_ACTIONS = frozenset(("enqueue", "allocate", "backfill"))
_BUILT_IN_PLUGINS = frozenset(("priority", "gang", "predicates", "network-topology-aware", "group-topology-affinity"))


class _Data(Fields):
    text: str | None = field(default=None, name=_KEY)


class _ConfigMap(Object):
    data: _Data = field(default_factory=_Data)


class _Tier(Fields):
    plugins: tuple[dict[str, Any], ...] = ()


class _ActionArguments(Fields):
    name: str = ""


class _Conf(Fields):
    actions: str = ""
    tiers: tuple[_Tier, ...] = ()
    configurations: tuple[_ActionArguments, ...] = ()


_CONFIG_MAP = msgspec.json.Decoder(_ConfigMap)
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
        return self.arguments.pop(name) if isinstance(self.arguments.get(name), kind) else None

    def unused(self) -> Iterator[str]:
        for name, value in self.switches.items():
            # Every switch but this one is on by default.
            if value is not (name != "enableHierarchy"):
                yield f"{self.name} {name}"
        for name in self.arguments:
            yield f"{self.name} argument {name}"


def convert(document: Document, context: Context) -> list[Row]:
    if not _MENTIONS_KEY.search(memoryview(document.body)):
        return []
    config_map = decode(document, _CONFIG_MAP)
    if config_map.data.text is None:
        return []
    metadata, conf = identified(document, config_map.metadata), _parse(config_map.data.text)
    actions = dict.fromkeys(filter(None, map(str.strip, conf.actions.split(","))))
    choices: dict[str, Any] = {
        "drf": False,
        "preempt": not _PREEMPTING.isdisjoint(actions),
        "reclaim": not _RECLAIMING.isdisjoint(actions),
    }
    idle = [f"action {name}" for name in actions if name not in _BUILT_IN_ACTIONS | _PREEMPTING | _RECLAIMING]
    idle += [f"arguments of action {each.name}" for each in conf.configurations]
    plugins = [_Plugin(entry) for tier in conf.tiers for entry in tier.plugins]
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
    row = Settings(namespace=metadata.namespace, name=metadata.name, **choices)
    return with_notices(row, [f"{_KEY}: these have no effect here: {', '.join(idle)}"] if idle else [])


def salvage(document: Document, context: Context, problem: Problem) -> list[Notice]:
    metadata = readable_metadata(document)
    message = f"{problem.message}; nothing in it has any effect"
    return [Notice(kind=document.kind, namespace=metadata.namespace, name=metadata.name, message=message)]


def _parse(text: str) -> _Conf:
    # Importing a YAML parser would slow down every run on JSON.
    from ..files.manifests import Manifest
    from ..files.yaml_events import Parser

    origin, data = f"data[{_KEY}]", text.encode()
    parser = Parser(origin, len(data))
    value = next((parsed.value for parsed in parser.parse(data, 1)), None)
    if not isinstance(value, dict):
        raise InputError(f"{origin}: expected an object with actions and tiers")
    return decode(Manifest("", "configuration", msgspec.json.encode(value), origin, marked=parser.marked), _CONF)


def _quota_rules(plugin: _Plugin) -> dict[str, Any]:
    if plugin.name == "capacity" and plugin.switches.get("enableHierarchy") is True:
        del plugin.switches["enableHierarchy"]
    return {"rules": plugin.name}


def _drf(plugin: _Plugin) -> dict[str, Any]:
    return {"drf": plugin.switches.pop("enableJobOrder", True) is not False}


def _node_groups(plugin: _Plugin) -> dict[str, Any]:
    is_strict = plugin.argument("strict", bool) is not False
    return {"unrestricted_nodes": NOTHING if is_strict else (Requirement(NODE_GROUP, "DoesNotExist"),)}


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
    "drf": _drf,
    "nodegroup": _node_groups,
    "fairshare": _fair_share,
}
