"""The kinds of dynamic resource allocation."""

from ...engine.devices.kinds import GROUP
from ..kind import Kind
from . import claims, slices

_VERSIONS = ("v1", "v1beta2", "v1beta1")

KINDS = (
    Kind(GROUP, "ResourceSlice", "resourceslices", _VERSIONS, False, slices.convert_slice, slices.salvage_slice),
    Kind(GROUP, "DeviceClass", "deviceclasses", _VERSIONS, False, slices.convert_class, slices.salvage_class),
    Kind(
        GROUP,
        "DeviceTaintRule",
        "devicetaintrules",
        (*_VERSIONS, "v1alpha3"),
        False,
        slices.convert_rule,
        slices.salvage_rule,
    ),
    Kind(GROUP, "ResourceClaim", "resourceclaims", _VERSIONS, True, claims.convert_claim, claims.salvage),
    Kind(
        GROUP,
        "ResourceClaimTemplate",
        "resourceclaimtemplates",
        _VERSIONS,
        True,
        claims.convert_template,
        claims.salvage,
    ),
)
