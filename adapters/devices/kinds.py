"""The kinds of dynamic resource allocation."""

from ...engine.devices.kinds import GROUP
from ..kind import Kind
from . import claims, compute_domain, numa, slices

_VERSIONS = ("v1", "v1beta2", "v1beta1")

KINDS = (
    numa.KIND,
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
    Kind(
        "resource.nvidia.com",
        "ComputeDomain",
        "computedomains",
        ("v1beta1",),
        True,
        compute_domain.convert,
        compute_domain.salvage,
    ),
)
