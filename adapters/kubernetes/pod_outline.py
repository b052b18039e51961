"""A pod, decoded only as far as it takes to tell its identity from its template.

The bulky parts of the template stay JSON text. They repeat from pod to pod, so most are never decoded.
"""

import msgspec
from msgspec import Raw, field

from .metadata import Object
from .podspec import Affinity, Container, ContainerStatus, PodSpec, PodStatus


class _Container(Container):
    resources: Raw = Raw()  # type: ignore[assignment]
    ports: Raw = Raw()  # type: ignore[assignment]


class _Affinity(Affinity, omit_defaults=True):
    pod_affinity: Raw = Raw()  # type: ignore[assignment]
    pod_anti_affinity: Raw = Raw()  # type: ignore[assignment]


class _Spec(PodSpec):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    affinity: _Affinity | None = None
    tolerations: Raw = Raw()  # type: ignore[assignment]
    topology_spread_constraints: Raw = Raw()  # type: ignore[assignment]


class _ContainerStatus(ContainerStatus):
    resources: Raw = Raw()  # type: ignore[assignment]
    allocated_resources: Raw = Raw()  # type: ignore[assignment]


class _Status(PodStatus, omit_defaults=True):
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()


class PodOutline(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


OUTLINE = msgspec.json.Decoder(PodOutline)
