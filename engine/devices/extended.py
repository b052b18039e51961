"""The device classes that answer requests for extended resources."""

from ..model.rows import DeviceClass
from .catalog import CLASSES, Catalog
from .selection import fault_in

#: Followed by its name, a resource that every class answers.
IMPLICIT = "deviceclass.resource.kubernetes.io/"


def answering(catalog: Catalog) -> dict[str, DeviceClass]:
    """The class for each resource: the newest, and of those the first by name."""
    classes = catalog.all(DeviceClass, CLASSES)
    found = {IMPLICIT + each.name: each for each in classes}
    for each in sorted(classes, key=lambda each: -(each.created or 0.0)):
        if each.resource:
            found.setdefault(each.resource, each)
    return found


def is_usable(source: DeviceClass) -> bool:
    return not source.problem and not fault_in(source.selectors)
