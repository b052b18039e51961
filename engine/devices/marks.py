"""gangpack's own annotations about single GPUs."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from ..errors import InputError
from ..model.rows import LINKS, MAX_DEVICES, Device
from .mechanisms import with_attributes

REQUIRED_LINK = "gangpack.io/required-gpu-link"
MODELS = "gangpack.io/gpu-models"
HELD = "gangpack.io/gpu-indexes"
POD_KEYS = (REQUIRED_LINK, MODELS, HELD)

UNHEALTHY = "gangpack.io/unhealthy-gpus"
GROUPS = {f"gangpack.io/{link}-groups": link for link in LINKS}
NODE_KEYS = (UNHEALTHY, *GROUPS)

#: The device attribute that holds a card's model.
MODEL = "model"

_RANGE = re.compile(r"\s*([0-9]{1,4})(?:-([0-9]{1,4}))?\s*")


def indexes(text: str, key: str, count: int = MAX_DEVICES) -> tuple[int, ...]:
    """Reads a list such as `0,2,4-7`."""
    found: set[int] = set()
    for part in text.split(",") if text.strip() else ():
        match = _RANGE.fullmatch(part)
        if match is None or not int(match[1]) <= int(match[2] or match[1]) < count:
            raise InputError(f"{key}: {part!r:.40} is neither an index nor a range from 0 to {count - 1}")
        found.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(found))


def marked(devices: tuple[Device, ...], marks: Mapping[str, str]) -> tuple[tuple[Device, ...], list[str]]:
    """The devices with a node's link groups and health, and warnings. What cannot be read is taken at its worst."""
    result, warnings = list(devices), []
    for key, link in GROUPS.items():
        try:
            for index, group in _groups(marks.get(key, ""), key, len(devices)).items():
                result[index] = with_attributes(result[index], {link: str(group)})
        except InputError as error:
            warnings.append(f"{error}; these groups are not used")
    try:
        unhealthy = indexes(marks.get(UNHEALTHY, ""), UNHEALTHY, len(devices))
    except InputError as error:
        warnings.append(f"{error}; none of its GPUs is used")
        unhealthy = tuple(range(len(devices)))
    for index in unhealthy:
        result[index] = replace(result[index], healthy=False)
    return tuple(result), warnings


def _groups(text: str, key: str, count: int) -> dict[int, int]:
    groups: dict[int, int] = {}
    for group, members in enumerate(text.split(";")):
        for index in indexes(members, key, count):
            if groups.setdefault(index, group) != group:
                raise InputError(f"{key}: GPU {index} is in two groups")
    return groups
