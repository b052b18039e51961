"""Decodes the fields at some dotted paths, as fast as a type written for them would."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import defstruct, field

from ...engine.errors import InputError
from ..kubernetes.metadata import Fields, Object

#: The step that stands for each entry of a list or map.
EACH = "*"


def _attribute(step: str) -> str:
    """A field's name need not be an identifier."""
    return f"_{step.encode().hex()}"


def _struct(types: Mapping[str, Any], base: type = Fields) -> Any:
    steps: dict[str, dict[str, Any]] = {}
    for path, target in types.items():
        step, _, rest = path.partition(".")
        steps.setdefault(step, {})[rest] = target
    fields = []
    for step, inner in steps.items():
        if "" in inner:
            target, default = inner[""] | None, field(default=None, name=step)
        elif all(path.startswith(f"{EACH}.") for path in inner):
            entry = _struct({path.partition(".")[2]: each for path, each in inner.items()})
            target, default = dict[str, entry] | tuple[entry, ...], field(default=(), name=step)  # type: ignore[valid-type]
        else:
            target = _struct(inner)
            default = field(default_factory=target, name=step)
        fields.append((_attribute(step), target, default))
    return defstruct("Declared", fields, bases=(base,), gc=False)


def decoder_of(fields: list[tuple[str, Any]]) -> msgspec.json.Decoder[Any]:
    """For an object's metadata, and for each path as its type. An absent field is null."""
    types = {path: target for path, target in fields if path}
    for path, target in fields:
        if path and (types[path] != target or any(_clash(path, other) for other in types)):
            raise InputError(f"{path}: another path takes this field for something else")
    return msgspec.json.Decoder(_struct(types, Object))


def _clash(path: str, other: str) -> bool:
    entries, each, _ = path.partition(f".{EACH}.")
    return other.startswith(f"{path}.") or (
        bool(each) and other.startswith(f"{entries}.") and not other.startswith(entries + each)
    )


def getter(path: str) -> Callable[[Any], Any]:
    """Reads a decoded object or, if the path goes through entries, one of those. Without a path it gives null."""
    if not path:
        return lambda _: None
    return attrgetter(".".join(map(_attribute, path.rpartition(f"{EACH}.")[2].split("."))))


def entries(found: Any, path: str) -> Iterator[tuple[str, str, Any]]:
    """The key or position, the path and the value of each entry of a decoded list or map."""
    if isinstance(found, dict):
        return ((key, f"{path}.{key}", entry) for key, entry in found.items())
    return ((str(place), f"{path}[{place}]", entry) for place, entry in enumerate(found))
