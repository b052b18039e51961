"""NVIDIA's ComputeDomain, whose channel lets pods on several nodes share memory over NVLink."""

import msgspec
from msgspec import field

from ...engine.devices.kinds import COMPUTE_DOMAIN
from ...engine.errors import InputError
from ...engine.model.rows import Claim, DeviceRequest, Notice, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Object, identified, readable_metadata

_CHANNEL_CLASS = "compute-domain-default-channel.nvidia.com"


class _Named(Fields):
    name: str = ""


class _Channel(Fields):
    resource_claim_template: _Named = field(default_factory=_Named)


class _Spec(Fields):
    channel: _Channel = field(default_factory=_Channel)


class _Domain(Object):
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_Domain)


def convert(document: Document, context: Context) -> list[Row]:
    """Stands in for the template that its controller makes."""
    domain = decode(document, _DECODER)
    metadata, template = identified(document, domain.metadata), domain.spec.channel.resource_claim_template.name
    if not template:
        raise InputError("spec.channel.resourceClaimTemplate.name: is missing")
    requests = (DeviceRequest("channel", _CHANNEL_CLASS),)
    namespace, name = metadata.namespace, metadata.name
    return [Claim(kind=COMPUTE_DOMAIN, namespace=namespace, name=name, requests=requests, makes=template)]


def salvage(document: Document, context: Context, problem: Problem) -> list[Row]:
    metadata = readable_metadata(document)
    return [Notice(kind=COMPUTE_DOMAIN, namespace=metadata.namespace, name=metadata.name, message=problem.message)]
