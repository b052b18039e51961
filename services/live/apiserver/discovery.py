"""Which of the kinds that gangpack reads a cluster serves, and under which paths."""

import asyncio
from collections.abc import Collection
from urllib.parse import quote

from gangpack import Config
from msgspec import Struct, structs

from ....adapters.registry import SETTINGS_FILES, registry_of
from .client import ApiError, Client, decode
from .objects import Part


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
    def title(self) -> str:
        return f"{self.full_kind}/{self.name}" if self.name else self.full_kind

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


async def discover(client: Client, config: Config, known: Collection[str] = ()) -> list[Resource]:
    """The served kinds that are not yet `known`, each in the version that the server prefers among those we read."""
    groups = decode(await client.send_retrying("GET", "/apis"), _Groups).groups
    served = {"": ["v1"]} | {group.name: [entry.version for entry in group.versions] for group in groups}
    candidates = [
        resource
        for entry in registry_of(config).kinds
        for version in served.get(entry.group, ())
        if version in entry.versions
        for resource in [Resource(entry.group, version, entry.kind, entry.plural)]
        if resource.full_kind not in known
    ]
    roots = list({_root(resource.group, resource.version) for resource in candidates})
    plurals = dict(zip(roots, await asyncio.gather(*(_plurals(client, root) for root in roots)), strict=True))
    found: dict[str, Resource] = {}
    for resource in candidates:
        if resource.plural in plurals[_root(resource.group, resource.version)]:
            found.setdefault(resource.full_kind, resource)
    return [each for resource in found.values() for each in _narrowed(resource, config)]


def _narrowed(resource: Resource, config: Config) -> list[Resource]:
    """Asking for ConfigMaps by name keeps unrelated data out of reach. Those in other namespaces get a warning."""
    if resource.kind != "ConfigMap":
        return [resource]
    names = {file.place(config).partition("/")[2] for file in SETTINGS_FILES}
    return [structs.replace(resource, name=name) for name in sorted(names)]


async def _plurals(client: Client, root: str) -> set[str]:
    try:
        return {entry.name for entry in decode(await client.send_retrying("GET", root), _Names).resources or ()}
    except ApiError as error:
        if error.status == 404:
            return set()
        raise
