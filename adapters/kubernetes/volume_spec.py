"""What claims, volumes and claim templates have in common."""

from collections.abc import Iterable, Mapping

from msgspec import field

from ...engine.errors import InputError
from ...engine.model.quantity import Quantities, amounts
from ...engine.model.rows import VolumeSpec, VolumeTemplate
from .metadata import Fields
from .selectors import LabelSelector, label_selector

_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_ACCESS_MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")


class StorageFields(Fields, omit_defaults=True):
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class _Resources(Fields):
    requests: Quantities = field(default_factory=dict)


class ClaimSpec(StorageFields):
    resources: _Resources = field(default_factory=_Resources)
    selector: LabelSelector | None = None
    volume_name: str = ""


class _TemplateMetadata(Fields):
    name: str = ""
    annotations: dict[str, str] = field(default_factory=dict)


class ClaimTemplate(Fields):
    metadata: _TemplateMetadata = field(default_factory=_TemplateMetadata)
    spec: ClaimSpec = field(default_factory=ClaimSpec)


def volume_spec(spec: StorageFields, annotations: Mapping[str, str], sizes: Quantities, at: str) -> VolumeSpec:
    """`at` is the path of `spec`."""
    for mode in spec.access_modes:
        if mode not in _ACCESS_MODES:
            raise InputError(f"{at}.accessModes: {mode!r} is none of {', '.join(_ACCESS_MODES)}")
    if spec.volume_mode not in ("Filesystem", "Block"):
        raise InputError(f"{at}.volumeMode: {spec.volume_mode!r} is neither Filesystem nor Block")
    is_claim = isinstance(spec, ClaimSpec)
    selector = spec.selector if isinstance(spec, ClaimSpec) else None
    return VolumeSpec(
        storage_class=annotations.get(
            _OLD_CLASS, spec.storage_class_name if is_claim else spec.storage_class_name or ""
        ),
        storage=dict(amounts(sizes, f"{at}.{'resources.requests' if is_claim else 'capacity'}")).get("storage", 0),
        access_modes=tuple(sorted(set(spec.access_modes))),
        block=spec.volume_mode == "Block",
        attributes_class=spec.volume_attributes_class_name,
        selector=label_selector(selector, f"{at}.selector") if selector else (),
        volume=spec.volume_name or None if isinstance(spec, ClaimSpec) else None,
    )


def claim_spec(spec: ClaimSpec, annotations: Mapping[str, str], at: str) -> VolumeSpec:
    return volume_spec(spec, annotations, spec.resources.requests, at)


def made_for(owner: str, templates: Iterable[ClaimTemplate], at: str) -> dict[str, VolumeTemplate]:
    """The claims that a controller names after a workload or `{pod}`, by the name of the volume that each becomes."""
    found = {}
    for position, each in enumerate(templates):
        if not (name := each.metadata.name):
            raise InputError(f"{at}[{position}].metadata.name: is missing")
        spec = claim_spec(each.spec, each.metadata.annotations, f"{at}[{position}].spec")
        found[name] = VolumeTemplate(f"{name}-{owner}", spec)
    return found
