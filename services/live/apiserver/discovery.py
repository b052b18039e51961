"""Which of the kinds that gangpack reads a cluster serves, and under which paths."""

import asyncio
from collections.abc import Collection
from urllib.parse import quote

from msgspec import Struct

from ....adapters.registry import KINDS
from .client import ApiError, Client, decode
from .objects import Part

#: Kinds of which only one name matters. Asking for no other keeps unrelated data out of reach.
ONLY_NAME = {"ConfigMap": "volcano-scheduler-configmap"}


class Resource(Struct, frozen=True):
    group: str
    version: str
    kind: str
    plural: str
    #: Read only the objects of this name, and only in this namespace.
    name: str | None = None
    namespace: str = ""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def full_kind(self) -> str:
        """As rows have it."""
        return f"{self.kind}.{self.group}" if self.group else self.kind

    @property
    def selection(self) -> dict[str, str | int]:
        return {"fieldSelector": f"metadata.name={self.name}"} if self.name else {}

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        path = f"{_root(self.group, self.version)}{scope}/{self.plural}"
        if name:
            path += f"/{quote(name, safe='')}"
        return f"{path}/{subresource}" if subresource else path


PODS = Resource("", "v1", "Pod", "pods")


class _Version(Part):
    version: str


class _Group(Part):
    name: str
    versions: list[_Version]


class _Groups(Part):
    groups: list[_Group]


class _Name(Part):
    name: str


class _Names(Part):
    resources: list[_Name] | None = None


def _root(group: str, version: str) -> str:
    return f"/apis/{group}/{version}" if group else f"/api/{version}"


async def discover(client: Client, known: Collection[str] = ()) -> list[Resource]:
    """The served kinds that are not yet `known`, each in the version that the server prefers among those we read."""
    groups = decode(await client.send_retrying("GET", "/apis"), _Groups).groups
    served = {"": ["v1"]} | {group.name: [entry.version for entry in group.versions] for group in groups}
    candidates = [
        resource
        for entry in KINDS
        for version in served.get(entry.group, ())
        if version in entry.versions
        for resource in [Resource(entry.group, version, entry.kind, entry.plural, ONLY_NAME.get(entry.kind))]
        if resource.full_kind not in known
    ]
    roots = list({_root(resource.group, resource.version) for resource in candidates})
    plurals = dict(zip(roots, await asyncio.gather(*(_plurals(client, root) for root in roots)), strict=True))
    found: dict[str, Resource] = {}
    for resource in candidates:
        if resource.plural in plurals[_root(resource.group, resource.version)]:
            found.setdefault(resource.full_kind, resource)
    return list(found.values())


async def _plurals(client: Client, root: str) -> set[str]:
    try:
        return {entry.name for entry in decode(await client.send_retrying("GET", root), _Names).resources or ()}
    except ApiError as error:
        if error.status == 404:
            return set()
        raise
